//! A step that is cut short or fails half way is finished or undone, and nothing builds on it.

use std::fs;

use serde_json::json;

use crate::support::{Api, Latch, REFUSED, Sandbox, column, files_in, read, write_file};

/// Checking out `m.slow` waits at the latch, in a directory whose path has `place`.
fn slow_checkout_in(place: &str) -> (Sandbox, Latch) {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("smudge");
    let script = format!("case $PWD in {place}) {};; esac; cat", latch.script());
    sandbox.git(&["config", "filter.slow.smudge", &script]);
    sandbox.commit(".gitattributes", "*.slow filter=slow\n");
    (sandbox, latch)
}

/// Git writes files in the order of their names, so it hangs with some written and some not.
const AROUND_A_SLOW_FILE: &str = "echo new > README.md; echo 1 > a; echo 2 > m.slow; echo 3 > z";

fn cancel(sandbox: &Sandbox, operation: &serde_json::Value) -> serde_json::Value {
    sandbox.json(&["ops", "cancel", operation["id"].as_str().unwrap()])
}

#[test]
fn a_cancel_in_the_middle_of_the_users_checkout_puts_its_files_back() {
    let (sandbox, latch) = slow_checkout_in("*/repo");
    sandbox.worked("s", AROUND_A_SLOW_FILE);
    write_file(&sandbox.repo.join("mine"), "untracked\n");
    let before = sandbox.tree_state(&sandbox.repo);
    let merge = sandbox.json(&["merge", "s", "--detach"]);
    latch.reached();
    assert_eq!(read(sandbox.repo.join("README.md")), "new\n");
    assert_eq!(cancel(&sandbox, &merge)["status"], "cancelled");
    assert_eq!(sandbox.tree_state(&sandbox.repo), before);
    latch.open();
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.git(&["status", "--short"]), "?? mine");
}

#[test]
fn a_restart_in_the_middle_of_the_users_checkout_finishes_the_merge() {
    let (sandbox, latch) = slow_checkout_in("*/repo");
    let dir = sandbox.worked("s", AROUND_A_SLOW_FILE);
    let merge = sandbox.json(&["merge", "s", "--detach"]);
    let filter = latch.reached();
    // As a full disk would leave it.
    write_file(&sandbox.repo.join("README.md"), "ne");
    sandbox.daemon().kill();
    sandbox.hostler(&["ops"]).ok();
    filter.wait_gone();
    latch.open();
    sandbox.hostler(&["ops", "wait", merge["id"].as_str().unwrap()]).ok();
    assert_eq!(files_in(&sandbox.repo), files_in(&dir));
    assert_eq!(sandbox.git(&["status", "--short"]), "");
}

#[test]
fn what_the_user_edits_in_a_half_written_checkout_stays() {
    let (sandbox, latch) = slow_checkout_in("*/repo");
    sandbox.worked("s", AROUND_A_SLOW_FILE);
    let merge = sandbox.json(&["merge", "s", "--detach"]);
    latch.reached();
    write_file(&sandbox.repo.join("README.md"), "new, and mine\n");
    cancel(&sandbox, &merge);
    assert_eq!(sandbox.git(&["status", "--short"]).trim(), "M README.md");
    assert_eq!(read(sandbox.repo.join("README.md")), "new, and mine\n");
}

#[test]
fn a_move_that_a_hook_refuses_leaves_nothing_staged() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo new > README.md; mkdir d; echo 1 > d/a");
    sandbox.on_ref_update("refs/heads/main", "exit 1");
    let before = sandbox.tree_state(&sandbox.repo);
    sandbox.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("aborted by hook");
    assert_eq!(sandbox.tree_state(&sandbox.repo), before);
}

#[test]
fn a_restart_while_the_worktree_follows_its_target_leaves_it_whole() {
    let (sandbox, latch) = slow_checkout_in("*/worktrees/*");
    let dir = sandbox.worked("s", "echo 1 > own");
    for name in ["a", "m.slow", "z"] {
        sandbox.commit(name, "theirs\n");
    }
    let merge = sandbox.json(&["merge", "s", "--detach"]);
    let filter = latch.reached();
    sandbox.hostler(&["daemon", "restart"]).ok();
    filter.wait_gone();
    latch.open();
    sandbox.hostler(&["ops", "wait", merge["id"].as_str().unwrap()]).ok();
    assert_eq!(files_in(&dir), files_in(&sandbox.repo));
    assert_eq!(sandbox.changed(&["s"]), [""; 0]);
}

#[test]
fn a_cancel_outlives_the_daemon_while_the_check_is_slow_to_end() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = \"trap '' TERM; {}\"", latch.script()));
    sandbox.worked("s", "echo 1 > a");
    let (tip, merge) = (sandbox.main_tip(), sandbox.json(&["merge", "s", "--detach"]));
    let id = merge["id"].as_str().unwrap();
    latch.reached();
    let cancelling = sandbox.spawn(&["ops", "cancel", id]);
    crate::support::eventually("the cancel to be stored", || {
        let query = "SELECT body FROM notes WHERE kind = 'operation' AND key = ?";
        let body: String = sandbox.database().query_row(query, [id], |row| row.get(0)).ok()?;
        body.contains(r#""cancelled":true"#).then_some(())
    });
    drop(cancelling);
    sandbox.daemon().kill();
    latch.open();
    assert_eq!(sandbox.hostler(&["ops", "wait", id, "--json"]).json()["status"], "cancelled");
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn a_stop_in_a_post_commit_hook_leaves_the_commit_and_a_clean_index() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("hook");
    sandbox.git_hook("post-commit", &latch.script());
    sandbox.hostler(&["run", "-a", "shell", "-n", "s", "--detach", "echo 1 > a"]).ok();
    latch.reached();
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.checkpointed("s");
    assert_eq!(sandbox.git_in(&sandbox.workspace("s"), &["status", "--short"]), "");
    assert!(sandbox.events("s").iter().all(|event| event["code"] != "commit_failed"));
}

#[test]
fn a_rewind_that_meets_a_stale_index_lock_fails_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let lock = sandbox.git_in(&dir, &["rev-parse", "--git-path", "index.lock"]);
    write_file(lock.as_ref(), "");
    let before = sandbox.tree_state(&dir);
    let failed = sandbox.hostler(&["rewind", "s", "true"]);
    assert!(!failed.status.success() && failed.stderr.contains("index.lock"), "{}", failed.stderr);
    sandbox.until_no_operation();
    assert_eq!(sandbox.tree_state(&dir), before);
    fs::remove_file(lock).unwrap();
    assert_eq!(sandbox.works_on("s", "cat a"), "1\n");
}

#[test]
fn an_operation_that_keeps_failing_is_named_holds_up_nobody_and_can_be_given_up() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    // The branch can be moved neither back nor forth.
    let hook = sandbox.on_ref_update("refs/heads/hostler/s", "exit 1");
    let failed = sandbox.hostler(&["rewind", "s", "true"]);
    assert!(!failed.status.success() && failed.stderr.contains("gives it up"), "{}", failed.stderr);
    let stuck = sandbox.until_operation("rewind", "retrying");
    sandbox.hostler(&["rm", "s", "--force"]).exits(REFUSED).stderr_has("keeps failing");
    assert!(sandbox.hostler(&["doctor"]).stdout.contains("hostler ops cancel"));

    let ended = cancel(&sandbox, &stuck);
    assert!(ended["error"]["hint"].as_str().unwrap().contains("refs/hostler/"), "{ended}");
    fs::remove_file(hook).unwrap();
    assert_eq!(sandbox.works_on("s", "cat a"), "1\n");
}

#[test]
fn a_refused_archive_leaves_the_turn_running() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "git init -q inner; git -C inner commit -qm x --allow-empty");
    let latch = sandbox.latch("turn");
    sandbox.enqueue("s", &latch.script());
    let turn = latch.reached();
    sandbox.hostler(&["archive", "s"]).exits(REFUSED).stderr_has("inner");
    assert!(turn.is_alive());
    assert_eq!(sandbox.statuses("s"), ["completed", "running"]);
}

#[test]
fn a_prune_that_is_cancelled_half_way_through_a_session_finishes_that_one() {
    let sandbox = Sandbox::quick("");
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    let latch = sandbox.latch("ref");
    sandbox.on_ref_update("*/before", &latch.script());
    let api = Api::of(&sandbox);
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.hostler(&["prune"]));
        let hook = latch.reached();
        let id = column(&api.get("/v1/operations").expect(200), "id").remove(0);
        scope.spawn(move || api.post(&format!("/v1/operations/{id}/cancel"), &json!({})));
        hook.wait_gone();
        latch.open();
    });
    sandbox.until_no_operation();
    assert_eq!(sandbox.git(&["for-each-ref", "refs/hostler"]), "");
    assert!(!sandbox.hostler(&["restore", "s"]).status.success());
}
