//! Listing, following and cancelling operations, and the reasons that commands give for a wait.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{CANCELLED, Latch, REFUSED, Running, Sandbox, column, eventually, read};

const NOT_FOUND: i32 = 4;
const TIMED_OUT: i32 = 124;

/// Two finished sessions, `a` and `b`, whose check waits at the latch and then runs `rest`.
fn with_held_check(rest: &str) -> (Sandbox, Latch) {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("check");
    sandbox.repo_settings(&format!("check = '{}; {rest}'", latch.script()));
    sandbox.worked("a", "echo 1 > a");
    sandbox.worked("b", "echo 2 > b");
    (sandbox, latch)
}

fn hanging_hook(sandbox: &Sandbox, name: &str) -> Latch {
    let latch = sandbox.latch(name);
    sandbox.git_hook(name, &latch.script());
    latch
}

fn interrupt(command: &Running) {
    command.process().signal(Signal::INT);
}

#[track_caller]
fn assert_nothing_was_created(sandbox: &Sandbox) {
    assert_eq!(sandbox.json(&["ls", "--all"]), json!([]));
    assert_eq!(sandbox.json(&["ops"]), json!([]));
    assert_eq!(sandbox.git(&["branch", "--format=%(refname:short)"]), "main");
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_detached_merge_is_listed_and_followed_to_its_end() {
    let (sandbox, latch) = with_held_check("echo passed");
    let id = sandbox.hostler(&["merge", "a", "b", "--detach"]).ok().stdout.trim().to_owned();
    latch.reached();

    let listed = sandbox.json(&["ops"]);
    assert_eq!(column(&listed, "id"), [id.as_str()]);
    assert_eq!(listed[0]["kind"], "merge");
    assert_eq!(listed[0]["activity"]["kind"], "checking");
    sandbox.hostler(&["ops"]).ok().stdout_has("a, b").stdout_has("running the check, for ");
    let ls = sandbox.hostler(&["ls"]).ok();
    ls.stdout_has("completed, checking").stdout_has("completed, waiting for an operation");
    sandbox.hostler(&["show", "a"]).ok().stdout_has("running the check").stdout_has(&id);
    sandbox.hostler(&["ops", "wait", &id, "--timeout", "10ms"]).exits(TIMED_OUT);

    let mut watching = sandbox.spawn(&["ops", "wait", &id[..8]]);
    watching.until_stderr("running the check");
    latch.open();
    watching.finish().ok().stderr_has("passed").stdout_has("b  merged into main");
    let ended = sandbox.json(&["ops", "wait", &id]);
    assert_eq!(column(&ended["merged"], "status"), ["merged", "merged"]);
    assert_eq!(ended["merged"][1]["commit"], sandbox.main_tip());

    assert_eq!(sandbox.json(&["ops"]), json!([]));
    sandbox.hostler(&["ops", "--all"]).ok().stdout_has(&id).stdout_has("succeeded");
    sandbox.hostler(&["ops", "cancel", &id]).ok().stdout_has("already ended");
    for unknown in ["nope", "", ".."] {
        sandbox.hostler(&["ops", "cancel", unknown]).exits(NOT_FOUND);
    }
}

#[test]
fn a_detached_merge_that_is_refused_at_once_fails() {
    let sandbox = Sandbox::quick("");
    let latch = sandbox.latch("turn");
    sandbox.hostler(&["run", "-a", "shell", "-n", "s", "--detach", &latch.script()]).ok();
    latch.reached();
    sandbox.hostler(&["merge", "s", "--detach"]).exits(REFUSED).stderr_has("a turn in progress");
}

#[test]
fn a_cancel_ends_the_check_and_lands_nothing() {
    let (sandbox, latch) = with_held_check("true");
    let tip = sandbox.main_tip();
    let started = sandbox.json(&["merge", "a", "b", "--detach"]);
    let (id, check) = (started["id"].as_str().unwrap(), latch.reached());
    sandbox.hostler(&["ops", "cancel", id]).ok().stdout_has("the merge of a, b was cancelled");
    assert!(!check.is_alive());
    sandbox.hostler(&["ops", "wait", id]).exits(CANCELLED).stdout_has("b  skipped");
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn a_merge_gives_its_result_and_keeps_its_environment_across_a_restart_or_a_kill() {
    for how in ["restart", "kill"] {
        let (sandbox, latch) = with_held_check("test \"$CALLER\" = mine");
        let base = sandbox.main_tip();
        let mut command = sandbox.command("hostler");
        let merge =
            Running::spawn(command.args(["merge", "a", "b", "--json"]).env("CALLER", "mine"));
        let first_check = latch.reached();
        match how {
            "restart" => drop(sandbox.hostler(&["daemon", "restart"]).ok()),
            _ => sandbox.daemon().kill(),
        }
        first_check.wait_gone();
        latch.open();
        let merge = merge.finish().ok();
        assert_eq!(column(&merge.json(), "status"), ["merged", "merged"], "{how}");
        assert_eq!(merge.stderr, "", "{how}");
        assert_eq!(sandbox.subjects(&format!("{base}..main")).len(), 2, "{how}");
        let kinds = column(&sandbox.json(&["ops", "--all"]), "kind");
        assert_eq!(kinds.iter().filter(|kind| *kind == "merge").count(), 1, "{how}");
    }
}

#[test]
fn ctrl_c_cancels_a_merge_whose_hook_hangs() {
    let (sandbox, _check) = with_held_check("true");
    let (tip, latch) = (sandbox.main_tip(), hanging_hook(&sandbox, "post-checkout"));
    let mut merge = sandbox.spawn(&["merge", "a", "b"]);
    let hook = latch.reached();
    merge.until_stderr("making a worktree for the check");
    interrupt(&merge);
    merge
        .finish()
        .exits(CANCELLED)
        .stdout_has("a  not merged")
        .stderr_has("the merge was cancelled");
    assert!(!hook.is_alive());
    assert_eq!((sandbox.main_tip(), sandbox.json(&["ops"])), (tip, json!([])));
}

#[test]
fn a_second_ctrl_c_leaves_while_the_cancel_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.configure("close_grace = '1h'");
    let (latch, signalled) = (sandbox.latch("check"), sandbox.latch("signalled"));
    let check = format!("trap '{}' TERM; {}", signalled.open_command(), latch.script());
    sandbox.repo_settings(&format!("check = \"{check}\""));
    sandbox.worked("a", "echo 1 > a");
    let merge = sandbox.spawn(&["merge", "a"]);
    latch.reached();
    interrupt(&merge);
    signalled.until_open();
    interrupt(&merge);
    merge.finish().exits(CANCELLED).stderr_has("may not have ended yet");
    sandbox.hostler(&["ops"]).ok().stdout_has("cancelling");
    let id = column(&sandbox.json(&["ops"]), "id").remove(0);
    latch.open();
    sandbox.hostler(&["ops", "wait", &id]).exits(CANCELLED);
    assert!(!sandbox.has_landed("a"));
}

#[test]
fn a_signal_cancels_a_creation_whose_hook_hangs() {
    let cases = [(&[][..], Signal::INT), (&["--detach"], Signal::INT), (&["--once"], Signal::TERM)];
    for (flags, signal) in cases {
        let sandbox = Sandbox::quick("");
        let latch = hanging_hook(&sandbox, "post-checkout");
        let mut run = sandbox.spawn(&[&["run", "-n", "s", "say hi"], flags].concat());
        let hook = latch.reached();
        run.until_stderr("s: making the worktree");
        run.process().signal(signal);
        let run = run.finish().exits(CANCELLED).stderr_has("the creation was cancelled");
        assert_eq!(run.stderr.matches("s: making the worktree").count(), 1, "{run}");
        assert!(!hook.is_alive(), "{flags:?}");
        assert_nothing_was_created(&sandbox);
    }
}

#[test]
fn a_session_that_is_being_created_is_mentioned_and_can_be_stopped() {
    let sandbox = Sandbox::quick("");
    let elsewhere = sandbox.home.to_str().unwrap();
    sandbox.hostler(&["run", "-C", elsewhere, "-n", "s", "say a namesake"]).ok();
    let latch = hanging_hook(&sandbox, "post-checkout");
    let run = sandbox.spawn(&["run", "-n", "s", "say hi"]);
    let hook = latch.reached();
    sandbox.hostler(&["ls"]).ok().stdout_has("creating: s (making the worktree, for ");
    assert_eq!(sandbox.json(&["ls"]), json!([]));
    assert!(!sandbox.hostler(&["ls", "-C", elsewhere]).ok().stdout.contains("creating"));

    sandbox.hostler(&["stop", "S"]).ok().stdout_has("the creation of s was cancelled");
    assert!(!hook.is_alive());
    run.finish().exits(CANCELLED);
    assert_eq!(sandbox.json(&["ls"]), json!([]));
    assert_eq!(sandbox.show("s")["live"], true, "the other project's session was stopped");
}

#[test]
fn ctrl_c_cancels_a_push_whose_hook_hangs() {
    let sandbox = Sandbox::quick("");
    let remote = sandbox.root.join("remote.git");
    sandbox.git(&["init", "--bare", remote.to_str().unwrap()]);
    sandbox.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
    sandbox.worked("s", "echo 1 > a");
    let latch = hanging_hook(&sandbox, "pre-push");
    let push = sandbox.spawn(&["push", "s"]);
    let hook = latch.reached();
    interrupt(&push);
    push.finish().exits(CANCELLED).stderr_has("the push was cancelled");
    assert!(!hook.is_alive());
    assert_eq!(sandbox.git_in(&remote, &["for-each-ref"]), "");
}

#[test]
fn ctrl_c_cancels_a_restore_whose_hook_hangs() {
    let sandbox = Sandbox::quick("");
    let dir = sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["archive", "s"]).ok();
    let latch = hanging_hook(&sandbox, "post-checkout");
    let restore = sandbox.spawn(&["restore", "s"]);
    let hook = latch.reached();
    interrupt(&restore);
    restore.finish().exits(CANCELLED);
    assert!(!hook.is_alive() && sandbox.show("s")["archived_at"].is_string());
    latch.open();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(read(dir.join("a")), "1\n");
}

#[test]
fn ctrl_c_ends_a_hook_under_archive_rm_and_rewind_and_spares_the_other_sessions() {
    for command in [&["archive", "a", "b"][..], &["rm", "-f", "a", "b"], &["rewind", "a"]] {
        let sandbox = Sandbox::quick("");
        let dir = sandbox.worked("a", "echo 1 > a");
        sandbox.worked("b", "echo 2 > b");
        fs::write(dir.join("unsaved"), "x").unwrap();
        let latch = hanging_hook(&sandbox, "reference-transaction");
        let running = sandbox.spawn(command);
        let hook = latch.reached();
        // Only that one call hangs, and not those that tidy up after it.
        fs::remove_file(sandbox.repo.join(".git/hooks/reference-transaction")).unwrap();
        interrupt(&running);
        running.finish().exits(CANCELLED).stderr_has(" was cancelled");
        assert!(!hook.is_alive(), "{command:?}");
        assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["b", "a"], "{command:?}");
        assert_eq!((read(dir.join("a")), read(dir.join("unsaved"))), ("1\n".into(), "x".into()));
    }
}

#[test]
fn a_set_up_and_a_wait_for_a_slot_are_shown() {
    let sandbox = Sandbox::quick("max_running = 1");
    let latch = sandbox.latch("setup");
    sandbox.repo_settings(&format!("setup = '{}'", latch.script()));
    sandbox.hostler(&["run", "-n", "first", "--detach", "say one"]).ok();
    latch.reached();
    let ls = sandbox.hostler(&["ls"]).ok().stdout_has("setting up");
    assert!(!ls.stdout.contains("queued"), "{ls}");
    assert_eq!(sandbox.json(&["ls"])[0]["activity"]["kind"], "setting_up");

    let mut run = sandbox.spawn(&["run", "-n", "second", "say two"]);
    run.until_stderr("second: waiting for a slot");
    let mut wait = sandbox.spawn(&["wait", "second"]);
    wait.until_stderr("second: waiting for a slot");
    sandbox.hostler(&["ls"]).ok().stdout_has("queued, waiting for a slot");
    latch.open();
    let run = run.finish().ok();
    assert_eq!((run.stdout.trim(), run.stderr.matches("for a slot").count()), ("two", 1), "{run}");
    wait.finish().ok();
}

#[test]
fn ls_shows_pending_work_overlaps_and_what_was_merged_by_hand() {
    let sandbox = Sandbox::new();
    sandbox.worked("a", "echo one > README.md; echo new > new");
    sandbox.worked("b", "echo two > README.md");
    let until = |what: &str, is_so: &dyn Fn(&Value) -> bool| {
        eventually(what, || is_so(&sandbox.json(&["ls"])).then_some(()));
    };
    until("the overlap", &|listed| listed[0]["overlaps"][0]["files"] == json!(["README.md"]));
    sandbox.hostler(&["ls"]).ok().stdout_has("2 files +2 -1").stdout_has("both change README.md");

    sandbox.git(&["merge", "--ff-only", "hostler/a"]);
    until("the merge", &|listed| {
        listed[1]["workspace"]["repos"][0]["landed"] == true && listed[0]["work"]["behind"] == 1
    });
    sandbox.hostler(&["ls"]).ok().stdout_has("1 file +1 -1, 1 behind, conflicts");

    fs::write(sandbox.workspace("b").join("by hand"), "x").unwrap();
    assert_eq!(sandbox.json(&["ls", "--review"])[0]["work"]["files_changed"], 2);
}
