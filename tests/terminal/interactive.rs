//! One long run that prompts are pasted into.

use crate::rig::{CANCELLED, Rig, long_prompt};

#[test]
fn one_run_serves_many_turns_and_its_logs_are_plain_text() {
    let rig = Rig::new();
    rig.run("tui", "one").ok().stdout_has("got 3 bytes");
    rig.send("three").ok().stdout_has("got 5 bytes");

    assert_eq!(rig.text().trim_end(), "scripted terminal\ngot 3 bytes\ngot 5 bytes");
    let [run] = &rig.runs()[..] else { panic!("more than one run") };
    assert_eq!(run["runtime"], "pty");
}

#[test]
fn a_shell_keeps_its_state_and_has_a_terminal() {
    let rig = Rig::new();
    rig.run("bash", "kept=$((6 * 7))").ok();
    rig.send("[ -t 0 ] && : </dev/tty &&\necho \"$kept $TERM\"").ok();
    rig.until_text("42 xterm-256color");
}

#[test]
fn a_long_prompt_arrives_whole_and_once() {
    let (rig, prompt) = (Rig::new(), long_prompt());
    assert!(prompt.len() > 20 * 1024);
    rig.run("tui", &prompt).ok();
    rig.send("next").ok();
    assert_eq!(rig.typed(2), [&*prompt, "next"]);
}

#[test]
fn enter_waits_until_the_program_has_read_the_paste() {
    let rig = Rig::new();
    rig.run("tui", "deaf").ok();
    rig.enqueue("unread");
    // Far longer than the pause before Enter and `quiet_after` together.
    rig.hostler(&["wait", "s", "--timeout", "2s"]).exits(124);
    rig.let_it_read();
    rig.on("wait").ok();
    assert_eq!(rig.typed(2), ["deaf", "unread"]);
}

#[test]
fn control_characters_neither_end_the_paste_nor_act_as_keys() {
    let rig = Rig::new();
    rig.run("tui", "a\x1b[201~\rexit 3\r\n\x03\x04\x7f\u{9b}b").ok();
    rig.send("--help").ok();
    assert_eq!(rig.typed(2), ["a[201~\nexit 3\nb", "--help"]);
}

#[test]
fn the_first_prompt_can_be_an_argument_and_the_rest_are_pasted() {
    let rig = Rig::new();
    rig.run("first", "--help").ok();
    rig.send("second").ok();
    assert_eq!(rig.typed(2), [" --help", "second"]);
    assert_eq!(rig.program().arguments().last().unwrap(), " --help");
}

#[test]
fn cancel_ends_the_turn_and_keeps_the_program() {
    let rig = Rig::new();
    rig.begin("tui", "spin");
    rig.typed(1);
    let program = rig.program();

    rig.on("cancel").ok();
    rig.on("wait").exits(CANCELLED);
    rig.send("after").ok().stdout_has("got 5 bytes");

    assert_eq!(rig.program(), program);
    assert!(rig.text().contains("interrupted"));
}

#[test]
fn an_exit_ends_the_turn_by_its_status_and_the_next_starts_anew() {
    let rig = Rig::new();
    rig.run("tui", "exit 3").exits(1).stderr_has("status 3");
    rig.send("exit 0").ok();
    rig.send("again").ok().stdout_has("got 5 bytes");
    assert_eq!(rig.runs().len(), 3);
}

#[test]
fn a_question_to_the_terminal_is_answered_once() {
    let rig = Rig::new();
    rig.run("tui", "ask").ok();
    rig.until_text("the terminal answered");
    rig.daemon().kill();
    rig.send("next").ok().stdout_has("got 4 bytes");
    assert_eq!(rig.text().matches("the terminal answered").count(), 1);
}

#[test]
fn what_a_terminal_cannot_take_is_refused() {
    let rig = Rig::new();
    rig.run("tui", "one").ok();
    rig.commit("picture.png", b"\x89PNG\r\n\x1a\n");
    for flags in [["--attach", "picture.png"], ["--model", "large"]] {
        let sent = rig.hostler(&[&["send", "s", "refused", "--json"], &flags[..]].concat());
        assert_eq!(sent.error()["code"], "unsupported");
    }
    rig.send("two").ok();
    assert_eq!(rig.typed(2), ["one", "two"]);
}
