//! A session says what is so, however its agent behaves.

use std::time::Duration;

use serde_json::json;

use crate::support::{Sandbox, elusive_child, keepers_proof};

#[test]
fn an_ignored_cancel_closes_the_run_and_the_next_prompt_resumes_once() {
    let sandbox = Sandbox::quick("cancel_grace = '200ms'");
    sandbox.begin("scripted", "s", "hang");
    sandbox.follow("s").until_text("hanging");
    let tree = sandbox.tree("s");

    sandbox.hostler(&["cancel", "s"]).ok();

    assert!(!tree.agent.is_alive());
    assert_eq!(sandbox.reply("s", "recall"), r#"["hang"]"#);
    assert_eq!(sandbox.prompts(), ["hang", "recall"]);
    assert_eq!(sandbox.statuses("s"), ["cancelled", "completed"]);
    assert!(sandbox.events("s").iter().any(|event| event["code"] == "cancel_escalated"));
}

#[test]
fn an_agent_that_exits_while_idle_takes_its_children_and_gets_a_new_run() {
    let sandbox = Sandbox::quick("");
    let script = sandbox.spawning(&[elusive_child()]);
    sandbox.complete("scripted", "s", &script);

    sandbox.tree("s").agent.kill();

    sandbox.follow("s").until_kind("run_ended");
    sandbox.assert_only_the_daemon_runs();
    let session = sandbox.show("s");
    assert_eq!((&session["status"], &session["live"]), (&json!("completed"), &json!(false)));
    assert_eq!(sandbox.reply("s", "recall"), json!([script]).to_string());
    assert_eq!(sandbox.proofs("s"), [json!(keepers_proof()), json!(null)]);
}

#[test]
fn an_answer_after_a_silence_longer_than_every_timeout_is_kept() {
    const LONGEST_TIMEOUT: Duration = Duration::from_secs(3);
    let sandbox = Sandbox::quick(
        "start_timeout = '3s'\nidle_after = '100ms'\norphan_after = '100ms'\ncancel_grace = '100ms'",
    );
    let (_, latch) = sandbox.begin_held("s");
    let last_word = sandbox.events("s").pop().unwrap()["at"].take();

    std::thread::sleep(LONGEST_TIMEOUT + Duration::from_millis(500));

    let session = sandbox.show("s");
    assert_eq!((&session["status"], &session["quiet_since"]), (&json!("running"), &last_word));
    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.text("s"), "held\ndone\n");
}

#[test]
fn a_session_removed_during_a_slow_start_stays_removed() {
    let sandbox = Sandbox::new();
    let started = sandbox.latch("started");
    let command = json!(["sh", "-c", format!("{}; sleep 120", started.open_command())]);
    sandbox.configure_quick(&format!("[agents.slow]\ncommand = {command}"));
    sandbox.hostler(&["run", "--detach", "-a", "slow", "-n", "s", "never"]).ok();
    let worktree = sandbox.workspace("s");
    started.until_open();

    sandbox.hostler(&["rm", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
    sandbox.daemon().kill();
    assert_eq!(sandbox.json(&["ls", "--all"]), json!([]));
    sandbox.assert_only_the_daemon_runs();
    assert!(!worktree.exists());
}
