//! One process for each turn, with the prompt as an argument.

use super::profiles::terminals;
use crate::support::CANCELLED;

const ECHO: &str = r#"
[agents.echo]
runtime = "pty"
command = ["sh", "-c", 'printf "%s|" "$@"', "sh", "new", "{{conversation}}", "{{prompt}}"]
resume = ["sh", "-c", 'printf "%s|" "$@"', "sh", "old", "{{conversation}}", "--", "{{prompt}}"]
"#;

#[test]
fn the_exit_status_ends_the_turn_however_long_the_silence() {
    let rig = terminals("");
    let reply =
        rig.run_piped("sh", r"printf '\033[31mred\033[m\n'; sleep 1.5; echo late").ok().stdout;
    assert_eq!(reply, "red\nlate\n");
    rig.send_piped("echo why; exit 7").exits(1).stdout_has("why").stderr_has("status 7");
    rig.send_piped("echo again").ok().stdout_has("again");
    assert_eq!(rig.runs().len(), 3);
}

#[test]
fn much_output_is_kept_exactly() {
    let rig = terminals("");
    let reply = rig.run_piped("sh", "python3 -c 'for n in range(20000): print(n)'").ok().stdout;
    assert!(reply == (0..20000).map(|line| format!("{line}\n")).collect::<String>());
}

#[test]
fn later_turns_use_the_resume_form_and_a_prompt_stays_one_argument() {
    let rig = terminals(ECHO);
    let first = rig.run_piped("echo", "--help").ok().stdout;
    let id = rig.show("s")["conversation_id"].as_str().unwrap().to_owned();
    assert_eq!(first.trim_end(), format!("new|{id}| --help|"));

    let prompt = "-x $(id) '{{conversation}}' {{prompt}}\n\"b\"";
    assert_eq!(rig.send_piped(prompt).ok().stdout.trim_end(), format!("old|{id}|--|{prompt}|"));
}

#[test]
fn a_prompt_too_long_for_an_argument_is_refused() {
    let rig = terminals(ECHO);
    rig.run_piped("echo", &"x".repeat(200 * 1024)).exits(1).stderr_has("passed as an argument");
    rig.send_piped("short").ok().stdout_has("|short|");
}

#[test]
fn cancel_ends_the_process_even_if_it_ignores_ctrl_c() {
    for trap in ["", "trap '' INT;"] {
        let rig = terminals("");
        rig.begin("sh", "s", &format!("{trap} echo began; sleep 120"));
        rig.until_text("began");
        let program = rig.program();
        rig.act("cancel").ok();
        rig.act("wait").exits(CANCELLED);
        program.wait_gone();
        rig.send_piped("echo next").ok().stdout_has("next");
    }
}

#[test]
fn a_profile_that_could_never_get_its_prompt_is_refused() {
    let rig = terminals("[agents.bad]\nruntime = 'pty'\ncommand = 'cat'\ninteractive = false");
    let output = rig.run_piped("bad", "lost").stderr_has("need {{prompt}}");
    assert!(!output.status.success());
}
