//! A git hook or a filter that hangs holds up its own session alone, and can be ended.

use serde_json::json;

use crate::support::{Api, Latch, Sandbox, count, read, write_file};

/// The hook hangs only in the worktree of the session `hangs`.
fn hanging(hook: &str) -> (Sandbox, Latch) {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("never");
    let script = format!("case $PWD in *hangs*) {};; esac", latch.script());
    sandbox.git_hook(hook, &script);
    (sandbox, latch)
}

fn others_work_land_and_go(sandbox: &Sandbox) {
    sandbox.worked("other", "echo 1 > other");
    sandbox.hostler(&["merge", "other"]).ok();
    sandbox.hostler(&["archive", "other"]).ok();
}

#[test]
fn a_creation_that_hangs_in_a_hook_is_shown_and_cancelled_and_leaves_nothing() {
    let (sandbox, latch) = hanging("post-checkout");
    let run = sandbox.spawn(&["run", "-a", "shell", "-n", "hangs", "true"]);
    let hook = latch.reached();
    others_work_land_and_go(&sandbox);
    let creation = sandbox.until_operation("create", "creating");
    assert_eq!(creation["sessions"][0]["name"], "hangs");

    let cancel = format!("/v1/operations/{}/cancel", creation["id"].as_str().unwrap());
    assert_eq!(Api::of(&sandbox).post(&cancel, &json!({})).expect(200)["status"], "cancelled");
    assert!(!hook.is_alive() && !run.finish().status.success());
    assert_eq!(count(&sandbox.json(&["ls"])), 0);
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(sandbox.git(&["branch", "--list", "hostler/hangs*"]), "");
}

#[test]
fn a_commit_that_hangs_in_a_hook_is_shown_and_ends_with_a_stop() {
    let (sandbox, latch) = hanging("pre-commit");
    sandbox.hostler(&["run", "-a", "shell", "-n", "hangs", "--detach", "echo 1 > a"]).ok();
    let hook = latch.reached();
    others_work_land_and_go(&sandbox);
    sandbox.until_activity("hangs", "checkpointing");
    sandbox.hostler(&["stop", "hangs"]).ok();
    hook.wait_gone();
    sandbox.checkpointed("hangs");
    assert_eq!(sandbox.changed(&["hangs"]), ["a"]);
    latch.open();
    sandbox.works_on("hangs", "echo 2 > b");
    assert_eq!(sandbox.git_in(&sandbox.workspace("hangs"), &["status", "--short"]), "");
}

#[test]
fn no_hook_outlives_the_daemon() {
    for (hook, how) in [("post-checkout", "stop"), ("pre-commit", "stop"), ("pre-commit", "kill")] {
        let (sandbox, latch) = hanging(hook);
        let run = sandbox.spawn(&["run", "-a", "shell", "-n", "hangs", "echo 1 > a"]);
        let hook = latch.reached();
        drop(run);
        if how == "stop" {
            sandbox.hostler(&["daemon", "stop"]).ok();
            assert!(!hook.is_alive());
        } else {
            sandbox.daemon().kill();
            hook.wait_gone();
        }
    }
}

#[test]
fn a_filter_that_hangs_does_not_hold_up_a_listing() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("never");
    sandbox.commit(".gitattributes", "*.slow filter=slow\n");
    sandbox.git(&["config", "filter.slow.clean", &format!("{}; cat", latch.script())]);
    let dir = sandbox.worked("s", "echo 1 > a");
    write_file(&dir.join("x.slow"), "x");
    // The target moves, so the worktree is measured again.
    sandbox.commit("theirs", "x");
    let filter = latch.reached();
    assert_eq!(count(&sandbox.json(&["ls"])), 1);
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert!(!filter.is_alive());
}

#[test]
fn a_filter_that_hangs_in_the_users_checkout_holds_a_creation_that_can_be_stopped() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("never");
    sandbox.commit(".gitattributes", "README.md filter=hangs\n");
    let size = crate::support::read(sandbox.repo.join("README.md")).len();
    // Of the same size, or git would know that it has changed without reading it.
    write_file(&sandbox.repo.join("README.md"), "x".repeat(size));
    sandbox.git(&["config", "filter.hangs.clean", &latch.script()]);
    let run = sandbox.spawn(&["run", "-a", "shell", "-n", "s", "true"]);
    let filter = latch.reached();
    sandbox.hostler(&["stop", "s"]).ok();
    assert!(!filter.is_alive() && !run.finish().status.success());
    assert_eq!(count(&sandbox.json(&["ls"])), 0);
}

#[test]
fn a_post_merge_hook_that_hangs_holds_up_no_other_merge() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("never");
    sandbox.git_hook("post-merge", &format!("test -e other || {{ {}; }}", latch.script()));
    sandbox.worked("hangs", "echo 1 > a");
    let merge = sandbox.spawn(&["merge", "hangs"]);
    latch.reached();
    others_work_land_and_go(&sandbox);
    sandbox.hostler(&["stop", "hangs"]).ok();
    merge.finish().ok();
    assert!(sandbox.has_landed("hangs"));
}

#[test]
fn a_post_merge_hook_that_a_kill_cuts_short_is_not_run_again() {
    let sandbox = Sandbox::quick("");
    let (latch, runs) = (sandbox.latch("hook"), sandbox.root.join("runs"));
    sandbox.git_hook("post-merge", &format!("echo ran >> {runs:?}; {}", latch.script()));
    for name in ["a", "b"] {
        sandbox.worked(name, &format!("echo 1 > {name}"));
    }
    let merge = sandbox.spawn(&["merge", "a", "b", "--json"]);
    latch.reached();
    sandbox.daemon().kill();
    latch.open();
    sandbox.hostler(&["ls"]).ok();
    let results = merge.finish().ok().json();
    assert_eq!(read(runs), "ran\nran\n", "once for each session");
    assert!(results[0]["warnings"].to_string().contains("hook may not have finished"), "{results}");
    assert!(!results[1]["warnings"].to_string().contains("hook"), "{results}");
    assert!(sandbox.has_landed("a") && sandbox.has_landed("b"));
}

#[test]
fn a_post_merge_hook_is_shown_under_its_own_session_and_its_failure_is_a_warning() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("hook");
    sandbox.git_hook("post-merge", &format!("{}; echo no-deploy >&2; exit 1", latch.script()));
    for name in ["a", "b"] {
        sandbox.worked(name, &format!("echo 1 > {name}"));
    }
    let merge = sandbox.spawn(&["merge", "a", "b"]);
    latch.reached();

    let running = sandbox.json(&["ops"]);
    let running = running.as_array().unwrap().iter().find(|it| it["kind"] == "merge").unwrap();
    assert_eq!(running["merged"][0]["status"], "merged");
    assert_eq!(running["current"]["name"], "a");
    latch.open();
    merge.finish().ok().stderr_has("post-merge hook did not succeed").stderr_has("no-deploy");
    assert!(sandbox.has_landed("a") && sandbox.has_landed("b"));
}

#[test]
fn a_session_whose_start_is_cancelled_in_a_hook_is_not_taken_for_merged() {
    let (sandbox, latch) = hanging("post-merge");
    sandbox.worked("first", "echo 1 > a");
    let turn = sandbox.latch("turn");
    let script = turn.script();
    sandbox.hostler(&["run", "-a", "shell", "-n", "hangs", "--needs", "first", &script]).ok();
    sandbox.hostler(&["run", "-a", "shell", "-n", "last", "--needs", "hangs", "true"]).ok();
    sandbox.hostler(&["merge", "first"]).ok();
    latch.reached();
    let start = sandbox.until_operation("unblock", "syncing");
    sandbox.hostler(&["ops", "cancel", start["id"].as_str().unwrap()]).ok();
    turn.reached();
    assert!(!sandbox.has_landed("hangs"));
    assert_eq!(sandbox.show("last")["status"], "draft");
}
