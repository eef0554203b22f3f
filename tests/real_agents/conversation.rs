//! The everyday flow: commands, approvals, cancel, stop and resume.

use std::fs;

use super::{
    agent::Agent,
    mocked::{Mocked, shell},
};
use crate::support::{CANCELLED, NEEDS_A_PERSON, Process, SESSION, count, fixture};

pub fn a_command_writes_a_file(rig: &Mocked) {
    let prompt = shell("echo written > made.txt; cat README.md");
    rig.run(&["--approve", "all"], &prompt).ok().stdout_has("# Test");

    let made = rig.sandbox.workspace(SESSION).join("made.txt");
    assert_eq!(fs::read_to_string(made).unwrap(), "written\n");
    assert!(!rig.sandbox.repo.join("made.txt").exists(), "the user's checkout was written to");
    rig.act("diff").ok().stdout_has("made.txt").stdout_has("+written");
    assert!(rig.sandbox.events(SESSION).iter().any(|event| event["kind"] == "tool"));
    assert_eq!(rig.session()["status"], "completed");
}

pub fn approvals_reach_the_user(rig: &Mocked) {
    rig.run(&["--approve", "ask"], &shell("echo yes > approved.txt")).exits(NEEDS_A_PERSON);
    let session = rig.session();
    assert_eq!(session["status"], "waiting", "{session:#}");
    assert_eq!(count(&session["pending"]), 1, "{session:#}");
    let workspace = rig.sandbox.workspace(SESSION);
    assert!(!workspace.join("approved.txt").exists(), "the command ran before its approval");

    rig.act("approve").ok();
    rig.act("wait").ok();
    assert_eq!(fs::read_to_string(workspace.join("approved.txt")).unwrap(), "yes\n");

    // In a new run, because some agents forget their mode when they resume.
    rig.act("stop").ok();
    rig.send(&[], &shell("echo no > denied.txt")).exits(NEEDS_A_PERSON);
    rig.act("deny").ok();
    // Codex's only way to refuse is to cancel the turn.
    rig.act("wait").exits(if rig.agent == Agent::Codex { CANCELLED } else { 0 });
    assert!(!workspace.join("denied.txt").exists(), "the denied command ran");
    assert_eq!(count(&rig.session()["pending"]), 0);
}

pub fn cancel_ends_the_turn_and_keeps_the_run(rig: &Mocked) {
    rig.run(&["--detach"], "SLOW 600").ok();
    // Two of the mock's dots: one could be the end of a warning.
    rig.sandbox.follow(SESSION).until_text("..");
    let agent = Process::of(&rig.session()["runs"][0]["pid"]);

    rig.act("cancel").ok();
    rig.act("wait").exits(CANCELLED);
    rig.send(&[], "SAY still here").ok().stdout_has("still here");

    let session = rig.session();
    assert_eq!(session["turns"][0]["status"], "cancelled", "{session:#}");
    assert_eq!(count(&session["runs"]), 1, "{session:#}");
    assert!(agent.is_alive());
}

pub fn stop_ends_a_detached_job(rig: &Mocked) {
    let sandbox = &rig.sandbox;
    sandbox.commit("job.py", fs::read(fixture("detached_job.py")).unwrap());
    let ours = sandbox.processes();
    let prompt = shell(&format!("python3 job.py {}", sandbox.tag));
    rig.run(&["--approve", "all"], &prompt).ok().stdout_has("detached");
    assert_eq!(sandbox.tagged().len(), 1, "the job should outlive its turn");

    let keeper = Process::of(&rig.session()["runs"][0]["keeper_pid"]);
    rig.act("stop").ok();

    // The keeper exits after its receipt, so it may outlast the stop by a moment.
    let mut left = sandbox.left_running();
    left.retain(|process| !ours.contains(process) && *process != keeper);
    let left: Vec<_> = left.into_iter().map(Process::arguments).collect();
    assert!(left.is_empty(), "still running: {left:#?}");
    keeper.wait_gone();
    let session = rig.session();
    assert_eq!(session["live"], false, "{session:#}");
    assert_eq!(session["runs"][0]["cleanup"], "confirmed", "{session:#}");
    assert_eq!(session["runs"][0]["proof"], "kernel", "{session:#}");
}

pub fn context_is_recalled_after_stop(rig: &Mocked) {
    rig.run(&[], "SAY marmalade").ok().stdout_has("marmalade");
    let conversation = rig.session()["conversation_id"].take();
    assert!(conversation.is_string());
    rig.act("stop").ok();

    rig.send(&[], "RECALL").ok().stdout_has(r#"RECALLED ["SAY marmalade"]"#);

    let session = rig.session();
    assert_eq!(session["conversation_id"], conversation, "{session:#}");
    assert_eq!(count(&session["runs"]), 2, "{session:#}");
    // Once said and once recalled. A third would be replayed history, stored again.
    let text = rig.sandbox.hostler(&["logs", SESSION, "--text"]).ok().stdout;
    assert_eq!(text.matches("marmalade").count(), 2, "{text}");
}
