//! Two commands that want the same workspace, each caught at a known step by a latch.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Api, Latch, REFUSED, Sandbox, count, read};

/// A latch that holds the first git command to change a ref whose name has `part`.
fn hold_ref_update(sandbox: &Sandbox, part: &str) -> Latch {
    let latch = sandbox.latch("ref");
    sandbox.on_ref_update(&format!("*{part}*"), &latch.script());
    latch
}

fn checked_by_latch() -> (Sandbox, Latch) {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}'", latch.script()));
    (sandbox, latch)
}

#[test]
fn a_rewind_during_a_merge_is_refused_and_changes_nothing() {
    let (sandbox, latch) = checked_by_latch();
    let dir = sandbox.worked("s", "echo 1 > a");
    let merge = sandbox.spawn(&["merge", "s"]);
    latch.reached();
    let before = sandbox.tree_state(&dir);
    sandbox.hostler(&["rewind", "s", "echo 2 > b"]).exits(REFUSED).stderr_has("merge");
    assert_eq!(sandbox.tree_state(&dir), before);
    latch.open();
    merge.finish().ok();
    let turns = &sandbox.show("s")["turns"];
    assert_eq!((count(turns), &turns[0]["retracted"]), (1, &json!(false)));
    assert_eq!(read(sandbox.repo.join("a")), "1\n");
}

#[test]
fn a_prompt_and_an_archive_wait_for_a_merge_and_say_so() {
    let (sandbox, latch) = checked_by_latch();
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["run", "-a", "shell", "-n", "beside", "--workspace", "s", "true"]).ok();
    sandbox.checkpointed("beside");
    let merge = sandbox.spawn(&["merge", "s"]);
    latch.reached();
    let send = sandbox.spawn(&["send", "beside", "echo 2 > b"]);
    let waiting = sandbox.until_activity("beside", "awaiting_workspace");
    assert!(waiting["message"].as_str().unwrap().contains("merge of `s`"), "{waiting}");
    let archive = sandbox.spawn(&["archive", "s"]);
    sandbox.until_operation("archive", "awaiting_operation");
    latch.open();
    for command in [merge, send, archive] {
        command.finish().ok();
    }
    assert!(sandbox.repo.join("a").exists() && !sandbox.repo.join("b").exists());
    sandbox.checkpointed("beside");
    assert_eq!(sandbox.changed(&["beside"]), ["b"]);
}

#[test]
fn a_merge_that_waited_for_a_rewind_lands_nothing_retracted() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > stands");
    sandbox.works_on("s", "echo 2 > retracted");
    let latch = hold_ref_update(&sandbox, "retracted");
    let api = Api::of(&sandbox);
    std::thread::scope(|scope| {
        scope.spawn(|| api.post("/v1/sessions/s/rewind", &json!({})).expect(200));
        latch.reached();
        let merge = sandbox.spawn(&["merge", "s"]);
        sandbox.until_operation("merge", "awaiting_operation");
        latch.open();
        merge.finish().ok();
    });
    assert!(sandbox.repo.join("stands").exists() && !sandbox.repo.join("retracted").exists());
}

#[test]
fn an_archive_waits_for_a_rewind_and_the_session_works_after_a_restore() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let latch = hold_ref_update(&sandbox, "retracted");
    let rewind = sandbox.spawn(&["rewind", "s", "--detach", "true"]);
    latch.reached();
    let archive = sandbox.spawn(&["archive", "s"]);
    sandbox.until_operation("archive", "awaiting_operation");
    latch.open();
    rewind.finish().ok();
    archive.finish().ok();
    sandbox.hostler(&["restore", "s"]).ok();
    assert!(!dir.join("a").exists());
    assert_eq!(sandbox.works_on("s", "echo on"), "on\n");
}

#[test]
fn a_rewind_during_an_archive_is_refused_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let latch = hold_ref_update(&sandbox, "shelved");
    let archive = sandbox.spawn(&["archive", "s"]);
    latch.reached();
    sandbox.hostler(&["rewind", "s", "echo 2 > b"]).exits(REFUSED);
    latch.open();
    archive.finish().ok();
    sandbox.hostler(&["restore", "s"]).ok();
    sandbox.hostler(&["daemon", "restart"]).ok();
    assert_eq!(sandbox.works_on("s", "cat a"), "1\n");
    assert!(!dir.join("b").exists());
    assert_eq!(sandbox.statuses("s"), ["completed", "completed"]);
}

#[test]
fn a_rewind_completes_although_a_run_is_asked_for_meanwhile() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let latch = hold_ref_update(&sandbox, "retracted");
    let rewind = sandbox.spawn(&["rewind", "s", "echo 2 > b"]);
    latch.reached();
    let api = Api::of(&sandbox);
    std::thread::scope(|scope| {
        scope.spawn(|| api.post("/v1/sessions/s/ensure", &json!({})).expect(200));
        latch.open();
    });
    rewind.finish().ok();
    assert!(!dir.join("a").exists() && dir.join("b").exists());
    assert_eq!(sandbox.show("s")["turns"][0]["retracted"], true);
}

#[test]
fn a_session_is_created_once_when_the_daemon_is_terminated_in_a_hook() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("hook");
    sandbox.git_hook("post-checkout", &latch.script());
    let run = sandbox.spawn(&["run", "-a", "shell", "-n", "s", "echo once >> a"]);
    let (hook, daemon) = (latch.reached(), sandbox.daemon());
    daemon.signal(Signal::TERM);
    daemon.wait_gone();
    assert!(!hook.is_alive());
    latch.open();
    run.finish().ok();
    assert_eq!(count(&sandbox.json(&["ls"])), 1);
    assert_eq!(read(sandbox.workspace("s").join("a")), "once\n");
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 2);
    assert_eq!(sandbox.git(&["branch", "--list", "hostler/*"]).lines().count(), 1);
}

#[test]
fn a_merge_goes_on_after_a_kill_with_nobody_waiting_and_lands_each_session_once() {
    let (sandbox, latch) = checked_by_latch();
    let base = sandbox.main_tip();
    sandbox.worked("a", "echo 1 > a");
    sandbox.worked("b", "echo 2 > b");
    let request = json!({"sessions": ["a", "b"], "key": "k"});
    let id = Api::of(&sandbox).post("/v1/merges/start", &request).expect(200)["id"].clone();
    let check = latch.reached();
    sandbox.daemon().kill();
    check.wait_gone();
    latch.open();
    sandbox.hostler(&["ls"]).ok();
    sandbox.until_no_operation();
    let ended = Api::of(&sandbox).post("/v1/merges/start", &request).expect(200);
    assert_eq!((&ended["id"], &ended["status"]), (&id, &json!("succeeded")));
    assert_eq!(ended["merged"][1]["commit"], sandbox.main_tip());
    assert_eq!(sandbox.subjects(&format!("{base}..main")).len(), 2);
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 3);
}

#[test]
fn merges_into_one_target_check_at_the_same_time_and_all_land() {
    let sandbox = Sandbox::new();
    let (names, root) = (["a", "b", "c", "d", "e"], sandbox.root.display().to_string());
    let all_began = names.map(|name| format!("[ -e {root}/began-{name} ]")).join(" && ");
    let mark = format!("for f in *.work; do : > {root}/began-${{f%.work}}; done");
    sandbox.repo_settings(&format!("check = '{mark}; until {all_began}; do sleep 0.02; done'"));
    for name in names {
        sandbox.worked(name, &format!("echo 1 > {name}.work"));
    }
    for merge in names.map(|name| sandbox.spawn(&["merge", name])) {
        merge.finish().ok();
    }
    assert!(names.iter().all(|name| sandbox.repo.join(format!("{name}.work")).exists()));
    assert_eq!(sandbox.git(&["status", "--short"]), "");
}

#[test]
fn a_merge_into_another_sessions_branch_needs_that_workspace_too() {
    let sandbox = Sandbox::new();
    let parent = sandbox.worked("a", "echo 1 > a");
    sandbox.worked_with("b", &["-a", "shell", "--base", "hostler/a"], "echo 2 > b");
    let latch = sandbox.latch("turn");
    sandbox.enqueue("a", &latch.script());
    latch.reached();
    sandbox.hostler(&["merge", "b"]).exits(REFUSED).stderr_has("`a` has a turn in progress");
    latch.open();
    sandbox.hostler(&["wait", "a"]).ok();
    sandbox.hostler(&["archive", "a"]).ok();
    sandbox.hostler(&["merge", "b"]).exits(REFUSED).stderr_has("hostler restore a");
    sandbox.hostler(&["restore", "a"]).ok();
    sandbox.hostler(&["merge", "b"]).ok();
    assert_eq!(read(parent.join("b")), "2\n");
}

#[test]
fn a_session_that_waits_in_a_merge_cannot_be_rewound_and_a_stop_takes_it_out() {
    let (sandbox, latch) = checked_by_latch();
    for name in ["a", "b"] {
        sandbox.worked(name, &format!("echo 1 > {name}"));
    }
    let merge = sandbox.spawn(&["merge", "a", "b"]);
    latch.reached();
    sandbox.hostler(&["rewind", "b", "true"]).exits(REFUSED).stderr_has("merge");
    sandbox.hostler(&["stop", "b"]).ok();
    latch.open();
    let ended = merge.finish();
    assert!(ended.stderr.contains("the merge of `b` was cancelled"), "{}", ended.stderr);
    assert!(sandbox.repo.join("a").exists() && !sandbox.repo.join("b").exists());
}
