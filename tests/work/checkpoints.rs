//! The files around each turn, and the commit after it.

use std::{fs, time::Instant};

use serde_json::json;

use crate::support::{Sandbox, read, write_file};

#[test]
fn each_turn_has_its_own_diff_and_commit_apart_from_a_persons_edits() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > first");
    write_file(&dir.join("by-hand"), "mine");
    sandbox.works_on("s", "echo 2 > second\n# and more");
    assert_eq!(sandbox.changed(&["s", "--turn", "1"]), ["first"]);
    assert_eq!(sandbox.changed(&["s", "--turn", "2"]), ["second"]);
    assert_eq!(sandbox.changed(&["s"]), ["by-hand", "first", "second"]);
    sandbox.hostler(&["diff", "s", "--turn", "3"]).exits(4);
    assert_eq!(
        sandbox.subjects("main..hostler/s"),
        ["echo 2 > second", "Keep the edits made before turn 2", "echo 1 > first"]
    );
    assert_eq!(sandbox.git(&["show", "--format=", "--name-only", "hostler/s"]), "second");
    assert_eq!(sandbox.git_in(&dir, &["status", "--short"]), "");
}

#[test]
fn a_turn_is_saved_whole_whether_or_not_it_leaves_untracked_files() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "mkdir dir; for file in a b c dir/d; do echo 1 > $file; done");
    for (turn, (script, changed)) in [
        ("echo 2 > a; rm b", &["a", "b"][..]),
        ("echo 3 > new; git add --intent-to-add new", &["new"]),
        ("rm c; mkdir c; echo 4 > c/inner", &["c", "c/inner"]),
        ("rm -r dir; echo 5 > dir", &["dir", "dir/d"]),
        ("git rm --quiet --cached a; echo 6 > a", &["a"]),
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.works_on("s", script);
        assert_eq!(sandbox.changed(&["s", "--turn", &(turn + 2).to_string()]), changed, "{script}");
        assert_eq!(sandbox.git_in(&dir, &["status", "--short"]), "", "{script}");
    }
}

#[test]
fn nothing_is_committed_in_place_after_a_failure_or_when_turned_off() {
    let sandbox = Sandbox::new();
    let tip = sandbox.main_tip();
    sandbox.hostler(&["run", "-a", "shell", "-n", "failed", "echo x > half; false"]).exits(1);
    sandbox.checkpointed("failed");
    sandbox.worked_with("flag", &["--no-auto-commit"], "write half x");
    sandbox.configure("auto_commit = false");
    sandbox.worked_with("setting", &[], "write half x");
    for name in ["failed", "flag", "setting"] {
        assert_eq!(sandbox.git(&["rev-parse", &format!("hostler/{name}")]), tip, "{name}");
        assert_eq!(sandbox.changed(&[name, "--turn", "1"]), ["half"]);
    }

    sandbox.configure("");
    write_file(&sandbox.repo.join("staged"), "mine");
    sandbox.git(&["add", "staged"]);
    let index = fs::read(sandbox.repo.join(".git/index")).unwrap();
    sandbox.worked_with("here", &["--here"], "write made x");
    assert_eq!(sandbox.changed(&["here", "--turn", "1"]), ["made"]);
    assert_eq!(fs::read(sandbox.repo.join(".git/index")).unwrap(), index);
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn a_commit_that_a_hook_rejects_is_shown_and_its_work_kept() {
    let sandbox = Sandbox::new();
    let hook = sandbox.git_hook("pre-commit", "echo the linter objects >&2; exit 1");
    let dir = sandbox.worked("s", "echo 1 > first");
    sandbox.hostler(&["logs", "s"]).ok().stdout_has("the linter objects");
    assert_eq!(sandbox.show("s")["status"], "completed");
    assert_eq!(sandbox.git_in(&dir, &["status", "--short"]), "?? first");

    fs::remove_file(hook).unwrap();
    sandbox.works_on("s", "echo 2 > second");
    assert_eq!(sandbox.subjects("main..hostler/s"), ["echo 2 > second", "echo 1 > first"]);
}

#[test]
fn the_next_turn_waits_for_a_held_commit_and_a_stop_does_not() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("commit");
    sandbox.git_hook("pre-commit", &latch.script());
    sandbox.hostler(&["run", "-n", "first", "--detach", "write a one"]).ok();
    let hook = latch.reached();
    sandbox.hostler(&["stop", "first"]).ok();

    for (name, how) in [("new", "--workspace"), ("follow-up", "--follow-up")] {
        sandbox.hostler(&["run", "-n", name, how, "first", "--detach", "say never"]).ok();
        sandbox.hostler(&["stop", name]).ok();
        let session = sandbox.show(name);
        assert_eq!(session["status"], "cancelled");
        assert_eq!(session["turns"][0]["delivered"], false);
        assert_eq!(session["launches"], json!({"claims": 0, "resolved": 0, "processes": 0}));
    }
    sandbox.hostler(&["send", "new", "--detach", "write b two"]).ok();
    assert_eq!(sandbox.show("new")["runs"], json!([]));
    assert!(hook.is_alive());

    latch.open();
    sandbox.hostler(&["wait", "new"]).ok();
    sandbox.checkpointed("new");
    assert_eq!(sandbox.subjects("main..hostler/first"), ["write b two", "write a one"]);
    assert_eq!(sandbox.received("initialize").len(), 2);
    assert_eq!(sandbox.received("session/prompt").len(), 2);
}

#[test]
fn a_daemon_killed_just_after_the_commit_leaves_no_index_that_would_undo_it() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("commit");
    sandbox.git_hook("post-commit", &latch.script());
    sandbox.hostler(&["run", "-n", "s", "--detach", "write a one"]).ok();
    let hook = latch.reached();
    sandbox.daemon().kill();
    latch.open();
    hook.wait_gone();
    sandbox.checkpointed("s");
    assert_eq!(sandbox.git_in(&sandbox.workspace("s"), &["status", "--short"]), "");
    assert_eq!(sandbox.subjects("main..hostler/s"), ["write a one"]);
}

#[test]
fn a_git_timeout_ends_its_hook_and_leaves_no_lock() {
    let sandbox = Sandbox::new();
    sandbox.configure("git_timeout = '3s'");
    let latch = sandbox.latch("never");
    let dir = sandbox.worked("s", "true");
    // This hook runs while git holds the branch's lock.
    let deaf = format!("case $(cat) in *refs/heads/*) trap '' TERM; {};; esac", latch.script());
    let path = sandbox.git_hook("reference-transaction", &format!("[ $1 != prepared ] || {deaf}"));
    sandbox.hostler(&["send", "s", "--detach", "echo 1 > first"]).ok();
    let hook = latch.reached();
    let notice = sandbox.follow("s").until(|event| event["code"] == "commit_failed");
    assert!(notice["message"].as_str().unwrap().contains("did not finish in 3s"), "{notice}");
    hook.wait_gone();
    assert_eq!(read(dir.join("first")), "1\n");

    fs::remove_file(path).unwrap();
    sandbox.works_on("s", "echo 2 > second");
    assert_eq!(sandbox.subjects("main..hostler/s"), ["echo 2 > second", "echo 1 > first"]);
}

#[test]
fn an_agent_that_commits_under_a_live_diff_never_meets_a_lock() {
    let sandbox = Sandbox::new();
    let commits = "set -e; i=0; while [ $i -lt 200 ]; do i=$((i+1)); \
        rm -f f*; echo $i > f$i; git add -A; git commit -qm $i; done";
    let turn = sandbox.spawn(&["run", "-a", "shell", "-n", "s", commits]);
    crate::support::eventually("the session", || sandbox.json(&["ls"]).get(0).cloned());
    let mut diffs = 0;
    while sandbox.show("s")["turns"][0]["ended_at"].is_null() {
        sandbox.hostler(&["diff", "s"]).ok();
        diffs += 1;
    }
    turn.finish().ok();
    assert!(diffs > 1, "the diff was not open during the turn");
    assert_eq!(sandbox.subjects("main..hostler/s").len(), 200);
}

#[test]
fn a_huge_ignored_tree_with_a_link_loop_is_not_read() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "deps/\n");
    let dir = sandbox.worked("s", "mkdir deps; echo x > deps/seed");
    for number in 0..50_000 {
        fs::hard_link(dir.join("deps/seed"), dir.join(format!("deps/{number}"))).unwrap();
    }
    std::os::unix::fs::symlink("..", dir.join("deps/loop")).unwrap();
    let start = Instant::now();
    sandbox.works_on("s", "echo 1 > source");
    assert_eq!(sandbox.changed(&["s"]), ["source"]);
    assert_eq!(sandbox.changed(&["s", "--turn", "2"]), ["source"]);
    assert_eq!(sandbox.json(&["archive", "s", "--dry-run"])["ignored"], json!(["deps/"]));
    assert!(start.elapsed().as_secs() < 10, "it took {:?}", start.elapsed());
}
