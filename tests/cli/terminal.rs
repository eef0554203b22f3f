//! What a person at a terminal sees and can do.

use super::pty::Terminal;
use crate::support::Sandbox;

#[test]
fn approvals_are_asked_inline() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::run(&sandbox, &["run", "--name", "s", "ask\nask\nask"]);
    terminal.wait_for("Run a guarded action").wait_for("[n] no: ").type_in("\n");
    terminal.wait_for("[n] no: ").type_in("y\n").wait_for("permission: allow");
    terminal.wait_for("[n] no: ").type_in("n\n").wait_for("permission: reject");
    terminal.wait_for("[n] no: ");
    sandbox.hostler(&["approve", "s"]).ok();
    terminal.wait_for("permission: allow").exits(0);
}

#[test]
fn ctrl_c_cancels_the_turn_and_keeps_the_run() {
    let sandbox = Sandbox::new();
    Terminal::run(&sandbox, &["run", "--name", "s", "say going\nsleep 600"])
        .wait_for("going")
        .type_in("\x03")
        .exits(130);
    Terminal::run(&sandbox, &["send", "s", "ask"]).wait_for("[n] no: ").type_in("\x03").exits(130);
    let session = sandbox.show("s");
    assert!(session["status"] == "cancelled" && session["live"] == true, "{session}");
}

#[test]
fn ctrl_c_on_a_queued_prompt_withdraws_only_that() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "ask"]).exits(5);
    Terminal::run(&sandbox, &["send", "s", "say later"])
        .wait_for("queued behind")
        .type_in("\x03")
        .exits(130);
    assert_eq!(sandbox.show("s")["status"], "waiting");
}

#[test]
fn a_spinner_shows_the_time_while_an_agent_starts() {
    let sandbox = Sandbox::new();
    sandbox.configure("close_grace = '100ms'\n[agents.mute]\ncommand = ['sleep', '600']");
    let mut terminal = Terminal::run(&sandbox, &["run", "--agent", "mute", "hi"]);
    terminal.wait_for("starting mute · ").wait_for("s").type_in("\x03").exits(130);
}

#[test]
fn an_agents_control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let hostile = "a\x1b]0;title\x07\x1b[2Jb";
    let prompt = format!("say {hostile}\nwrite {hostile} {hostile}");
    let mut shown = Terminal::run(&sandbox, &["run", "--name", "s", &prompt]).exits(0);
    for args in [
        &["logs", "s"][..],
        &["logs", "s", "--text"],
        &["show", "s"],
        &["ls"],
        &["diff", "s"],
        &["diff", "s", "--stat"],
    ] {
        shown += &Terminal::run(&sandbox, args).exits(0);
    }
    assert!(
        shown.contains("a␛]0;title␇␛[2Jb")
            && !shown.contains("\x1b]")
            && !shown.contains("\x1b[2J"),
        "{shown:?}"
    );
    assert!(
        sandbox.hostler(&["logs", "s", "--text"]).ok().stdout.starts_with(hostile),
        "a pipe gets the bytes"
    );
}

#[test]
fn colour_respects_no_color() {
    let mut sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "write a one"]).ok();
    assert!(Terminal::run(&sandbox, &["diff", "s"]).exits(0).contains("\x1b[32m+one"));
    sandbox.set_env("NO_COLOR", "1");
    for command in ["diff", "show", "logs"] {
        assert!(!Terminal::run(&sandbox, &[command, "s"]).exits(0).contains('\x1b'));
    }
}

#[test]
fn questions_are_asked_inline() {
    let sandbox = Sandbox::new();
    let mut terminal =
        Terminal::run(&sandbox, &["run", "--name", "s", "question\nquestion\nquestion"]);
    terminal.wait_for("Which database?").wait_for("[2] SQLite").wait_for("declines)");
    terminal
        .type_in("oracle\n")
        .wait_for("must be one of pg (Postgres), lite (SQLite)")
        .wait_for("declines)");
    terminal.type_in("2\n").wait_for(r#""db": "lite""#).wait_for("declines)");
    terminal.type_in("/decline\n").wait_for(r#""action": "decline""#).wait_for("declines)");
    sandbox.hostler(&["answer", "s", "pg"]).ok();
    terminal.wait_for(r#""db": "pg""#).exits(0);
}

#[test]
fn wait_logs_and_answer_ask_inline_too() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "question\nask\nquestion\nask\nquestion"]).exits(5);
    let mut following = Terminal::run(&sandbox, &["logs", "-f", "s"]);
    following.wait_for("declines)").type_in("1\n").wait_for("[n] no: ").type_in("y\n");
    following.wait_for("declines)").type_in("\x03").exits(130);
    Terminal::run(&sandbox, &["answer", "s"]).wait_for("declines)").type_in("sqlite\n").exits(0);
    let mut waiting = Terminal::run(&sandbox, &["wait", "s"]);
    waiting.wait_for("[n] no: ").type_in("n\n").wait_for("declines)").type_in("pg\n").exits(0);
    let said = sandbox.text("s");
    assert!(said.contains("permission: allow") && said.contains("lite"), "{said}");
}

#[test]
fn a_secret_is_not_shown_and_ctrl_c_turns_the_echo_back_on() {
    let sandbox = Sandbox::new();
    let field = r#"{"key": {"type": "string", "format": "password"}}"#;
    let prompt =
        format!(r#"question {{"message": "Key?", "requestedSchema": {{"properties": {field}}}}}"#);
    sandbox.hostler(&["run", "--name", "s", &prompt]).exits(5);
    for command in [&["answer", "s"][..], &["wait", "s"], &["logs", "-f", "s"]] {
        let mut terminal = Terminal::run(&sandbox, command);
        assert!(!terminal.wait_for("declines)").echoes());
        terminal.type_in("\x03").exits(130);
        assert!(terminal.echoes(), "{command:?}");
    }
    let mut terminal = Terminal::run(&sandbox, &["answer", "s"]);
    let shown = terminal.wait_for("declines)").type_in("hunter2\n").exits(0);
    assert!(!shown.contains("hunter2"), "{shown}");
}
