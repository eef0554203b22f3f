//! One long run that prompts are pasted into.

use super::profiles::{let_it_read, long_prompt, terminals, typed};
use crate::support::CANCELLED;

#[test]
fn one_run_serves_many_turns_and_its_logs_are_plain_text() {
    let rig = terminals("");
    rig.run_piped("tui", "one").ok().stdout_has("got 3 bytes");
    rig.send_piped("three").ok().stdout_has("got 5 bytes");

    assert_eq!(rig.text().trim_end(), "scripted terminal\ngot 3 bytes\ngot 5 bytes");
    let [run] = &rig.runs()[..] else { panic!("more than one run") };
    assert_eq!(run["runtime"], "pty");
}

#[test]
fn a_shell_keeps_its_state_and_has_a_terminal() {
    let rig = terminals("");
    rig.run_piped("bash", "kept=$((6 * 7))").ok();
    rig.send_piped("[ -t 0 ] && : </dev/tty &&\necho \"$kept $TERM\"").ok();
    rig.until_text("42 xterm-256color");
}

#[test]
fn a_long_prompt_arrives_whole_and_once() {
    let (rig, prompt) = (terminals(""), long_prompt());
    assert!(prompt.len() > 20 * 1024);
    rig.run_piped("tui", &prompt).ok();
    rig.send_piped("next").ok();
    assert_eq!(typed(&rig, 2), [&*prompt, "next"]);
}

#[test]
fn enter_waits_until_the_program_has_read_the_paste() {
    let rig = terminals("");
    rig.run_piped("tui", "deaf").ok();
    rig.enqueue("s", "unread");
    // Far longer than the pause before Enter and `quiet_after` together.
    rig.hostler(&["wait", "s", "--timeout", "2s"]).exits(124);
    let_it_read(&rig);
    rig.act("wait").ok();
    assert_eq!(typed(&rig, 2), ["deaf", "unread"]);
}

#[test]
fn control_characters_neither_end_the_paste_nor_act_as_keys() {
    let rig = terminals("");
    rig.run_piped("tui", "a\x1b[201~\rexit 3\r\n\x03\x04\x7f\u{9b}b").ok();
    rig.send_piped("--help").ok();
    assert_eq!(typed(&rig, 2), ["a[201~\nexit 3\nb", "--help"]);
}

#[test]
fn the_first_prompt_can_be_an_argument_and_the_rest_are_pasted() {
    let rig = terminals("");
    rig.run_piped("first", "--help").ok();
    rig.send_piped("second").ok();
    assert_eq!(typed(&rig, 2), [" --help", "second"]);
    assert_eq!(rig.program().arguments().last().unwrap(), " --help");
}

#[test]
fn cancel_ends_the_turn_and_keeps_the_program() {
    let rig = terminals("");
    rig.begin("tui", "s", "spin");
    typed(&rig, 1);
    let program = rig.program();

    rig.act("cancel").ok();
    rig.act("wait").exits(CANCELLED);
    rig.send_piped("after").ok().stdout_has("got 5 bytes");

    assert_eq!(rig.program(), program);
    assert!(rig.text().contains("interrupted"));
}

#[test]
fn an_exit_ends_the_turn_by_its_status_and_the_next_starts_anew() {
    let rig = terminals("");
    rig.run_piped("tui", "exit 3").exits(1).stderr_has("status 3");
    rig.send_piped("exit 0").ok();
    rig.send_piped("again").ok().stdout_has("got 5 bytes");
    assert_eq!(rig.runs().len(), 3);
}

#[test]
fn a_question_to_the_terminal_is_answered_once() {
    let rig = terminals("");
    rig.run_piped("tui", "ask").ok();
    rig.until_text("the terminal answered");
    rig.daemon().kill();
    rig.send_piped("next").ok().stdout_has("got 4 bytes");
    assert_eq!(rig.text().matches("the terminal answered").count(), 1);
}

#[test]
fn what_a_terminal_cannot_take_is_refused() {
    let rig = terminals("");
    rig.run_piped("tui", "one").ok();
    rig.commit("picture.png", b"\x89PNG\r\n\x1a\n");
    for flags in [["--attach", "picture.png"], ["--model", "large"]] {
        let sent = rig.hostler(&[&["send", "s", "refused", "--json"], &flags[..]].concat());
        assert_eq!(sent.error()["code"], "unsupported");
    }
    rig.send_piped("two").ok();
    assert_eq!(typed(&rig, 2), ["one", "two"]);
}
