use std::fs;

use serde_json::json;

use crate::support::{RESOLVE, Running, Sandbox, eventually, scatter_work, write_file};

const REMOTE: [&str; 2] = ["--target", "origin/main"];

#[test]
fn a_sync_rebases_keeps_uncommitted_work_tells_the_agent_once_and_can_be_undone() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.scripted("s", &REMOTE, "write a one");
    scatter_work(&sandbox, &dir, "mine");
    let (before, theirs) =
        (sandbox.tree_state(&dir), sandbox.teammate_pushes("main", "theirs", "x"));

    let result = &sandbox.json(&["sync", "s"])[0];

    assert_eq!((&result["status"], &result["from_target"]), (&json!("rebased"), &json!(1)));
    assert_eq!(sandbox.git_in(&dir, &["rev-parse", "HEAD^"]), theirs);
    let mut after = sandbox.tree_state(&dir).files;
    assert!(after.remove("theirs").is_some() && after == before.files);
    assert_eq!(sandbox.work("s")["behind"], 0);
    sandbox.hostler(&["sync", "s"]).ok().stdout_has("up to date with origin/main");

    sandbox.hostler(&["sync", "s", "--undo"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);
    assert!(!sandbox.changed(&["s"]).contains(&"theirs".into()));
    sandbox.hostler(&["sync", "s", "--undo"]).exits(3).stderr_has("no sync to undo");

    sandbox.hostler(&["sync", "s", "--merge"]).ok().stdout_has("merged: took in 1 commit");
    assert_eq!(sandbox.git_in(&dir, &["rev-parse", "HEAD^2"]), theirs);
    sandbox.daemon().kill();
    for prompt in ["/compact", "write b two", "say again"] {
        sandbox.works_on("s", prompt);
    }
    let [told] = &sandbox.prompts_with("Since your last turn")[..] else { panic!("not once") };
    assert!(
        told.contains("caught up with `origin/main` (1 new commit), which changed theirs"),
        "{told}"
    );
    assert!(told.contains("was undone") && told.ends_with("write b two"), "{told}");
    sandbox.hostler(&["sync", "s", "--undo"]).exits(3);
}

#[test]
fn a_conflict_changes_nothing_until_the_agent_is_asked() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.scripted("s", &REMOTE, "write README.md mine");
    sandbox.scripted("fine", &REMOTE, "write a one");
    let (before, theirs) =
        (sandbox.tree_state(&dir), sandbox.teammate_pushes("main", "README.md", "theirs"));

    let failed = sandbox.hostler(&["sync", "s", "fine"]).exits(1);
    failed.stderr_has("README.md").stderr_has("--fix").stdout_has("rebased");
    assert_eq!(sandbox.tree_state(&dir), before);

    sandbox.on_prompt(RESOLVE, "say no");
    sandbox.hostler(&["sync", "s", "--fix"]).exits(1).stderr_has("has not resolved them");
    sandbox.hostler(&["sync", "s", "--undo"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);

    sandbox.on_prompt(RESOLVE, "write README.md both");
    sandbox.hostler(&["sync", "s", "--fix"]).ok().stdout_has("after a fix");
    assert_eq!(
        sandbox.git_in(&dir, &["log", "-1", "--format=%s"]),
        "Merge origin/main into hostler/s"
    );
    assert_eq!(sandbox.git_in(&dir, &["rev-parse", "HEAD^2"]), theirs);
    assert_eq!(sandbox.work("s")["conflicts"], json!([]));
    sandbox.hostler(&["sync", "s", "--undo"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);
}

#[test]
fn commits_that_others_pushed_are_taken_in_whichever_side_was_rewritten() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.scripted("s", &REMOTE, "write a one");
    sandbox.hostler(&["push", "s"]).ok();
    let reviewers = sandbox.teammate_pushes("hostler/s", "nit", "x");
    sandbox.works_on("s", "write b two");
    sandbox.teammate_pushes("main", "theirs", "x");

    let result = &sandbox.json(&["sync", "s"])[0];

    // A rebase would rewrite the reviewer's commit.
    assert_eq!((&result["status"], &result["from_others"]), (&json!("merged"), &json!(1)));
    sandbox.git_in(&dir, &["merge-base", "--is-ancestor", &reviewers, "HEAD"]);
    assert_eq!(sandbox.changed(&["s"]), ["a", "b", "nit"]);
    sandbox.hostler(&["push", "s"]).ok();

    let amend = "echo y > nit; git commit -qa --amend --no-edit; git push -qf $url HEAD:hostler/s";
    sandbox.as_teammate("hostler/s", amend);
    sandbox.works_on("s", "write b three");
    sandbox.hostler(&["sync", "s"]).ok();
    let read = |path| fs::read_to_string(dir.join(path)).unwrap();
    assert_eq!([read("nit"), read("b")], ["y\n", "three"]);
    sandbox.hostler(&["push", "s"]).ok();
}

#[test]
fn work_that_was_squashed_upstream_is_merged_and_a_stacked_session_drops_it() {
    let sandbox = Sandbox::with_origin();
    sandbox.scripted("api", &REMOTE, "write api one");
    let dir = sandbox.scripted("ui", &["--base", "hostler/api"], "write ui one");
    sandbox.as_teammate(
        "main",
        "printf one > api; git add api; git commit -qm 'The API'; git push -q $url HEAD:main",
    );

    sandbox.hostler(&["sync", "api"]).ok();
    assert!(sandbox.has_landed("api"));
    sandbox.hostler(&["sync", "ui"]).ok();

    assert_eq!(sandbox.git_in(&dir, &["log", "--format=%s", "-2"]), "write ui one\nThe API");
    assert_eq!(sandbox.changed(&["ui"]), ["ui"]);
    sandbox.hostler(&["rm", "api"]).ok();
}

#[test]
fn a_sync_is_refused_during_a_turn_and_finished_after_a_kill() {
    let sandbox = Sandbox::with_origin();
    let (turn, hook) = (sandbox.latch("turn"), sandbox.latch("hook"));
    let dir = sandbox.scripted("s", &REMOTE, "write a one");
    let theirs = sandbox.teammate_pushes("main", "theirs", "x");
    sandbox.enqueue("s", &format!("say held\nawait {}", turn.0.display()));
    sandbox.follow("s").until_text("held");
    sandbox.hostler(&["sync", "s"]).exits(3).stderr_has("has a turn in progress");
    turn.open();
    sandbox.hostler(&["wait", "s"]).ok();

    sandbox.on_ref_update("refs/heads/hostler/s", &hook.script());
    sandbox.hostler(&["sync", "s", "--detach"]).ok();
    hook.reached();
    sandbox.daemon().kill();
    hook.open();

    eventually("the sync", || {
        (sandbox.show("s")["workspace"]["repos"][0]["base_commit"] == *theirs).then_some(())
    });
    assert_eq!(sandbox.git_in(&dir, &["status", "--porcelain"]), "");
    assert_eq!(sandbox.changed(&["s"]), ["a"]);
}

#[test]
fn a_commit_that_someone_took_off_the_remote_branch_is_not_pushed_back() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.worked("s", "echo a > a");
    sandbox.works_on("s", "echo key > secret");
    sandbox.hostler(&["push", "s"]).ok();
    sandbox.as_teammate("hostler/s", "git push -qf $url HEAD^:refs/heads/hostler/s");
    sandbox.works_on("s", "echo b > b");

    sandbox.hostler(&["push", "s", "--force"]).exits(1).stderr_has("hostler sync");
    sandbox.hostler(&["sync", "s", "--merge"]).ok();
    sandbox.hostler(&["push", "s"]).ok();

    assert!(!dir.join("secret").exists());
    assert_eq!(sandbox.pushed_subjects("hostler/s"), ["echo b > b", "echo a > a"]);
    sandbox.hostler(&["sync", "s", "--undo"]).ok();
    assert!(dir.join("secret").exists());
}

#[test]
fn a_submodules_own_commit_is_not_dropped() {
    let sandbox = Sandbox::with_origin();
    sandbox.install_git_submodule();
    let add = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m One
        git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" lib; git commit -qm Lib; git push -q";
    sandbox.sh(&sandbox.repo, add);
    let dir = sandbox.worked_with("s", &["--agent", "shell", "--target", "origin/main"], "true");
    sandbox.sh(&dir.join("lib"), "echo x > new; git add new; git commit -qm Two");
    sandbox.teammate_pushes("main", "theirs", "x");

    sandbox.hostler(&["sync", "s"]).exits(3).stderr_has("the submodule `lib`");
    sandbox.git_in(&dir, &["commit", "-qam", "Move lib"]);
    sandbox.hostler(&["sync", "s"]).ok();

    assert!(dir.join("lib/new").exists() && dir.join("theirs").exists());
}

#[test]
fn a_conflict_with_a_rewritten_remote_branch_is_never_merged_and_its_hint_works() {
    for theirs in ["true", "echo theirs > f; git commit -qam Theirs"] {
        let sandbox = Sandbox::with_origin();
        let dir = sandbox.worked("s", "echo 1 > f");
        sandbox.works_on("s", "echo key > secret; echo 2 > f");
        sandbox.hostler(&["push", "s"]).ok();
        let rewrite = format!(
            "git reset -q --hard HEAD^; {theirs}; git push -qf $url HEAD:refs/heads/hostler/s"
        );
        sandbox.as_teammate("hostler/s", &rewrite);
        sandbox.works_on("s", "echo 3 > f");

        let error = sandbox.hostler(&["sync", "s", "--fix", "--json"]).exits(5).error();
        let rebase = error["hint"].as_str().unwrap().split('`').nth(1).unwrap();
        sandbox.sh(&dir, &format!("{rebase} -X theirs"));
        sandbox.hostler(&["sync", "s"]).ok();
        sandbox.hostler(&["push", "s"]).ok();

        let pushed = sandbox.as_teammate("hostler/s", "cat f; git log --oneline -- secret");
        assert_eq!(pushed, "3");
    }
}

#[test]
fn a_push_during_a_syncs_fetch_is_not_taken_for_a_cut() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.worked("s", "echo a > a");
    sandbox.hostler(&["push", "s"]).ok();
    sandbox.works_on("s", "echo b > b");
    sandbox.git(&["branch", "--unset-upstream", "main"]);
    let (fetched, latch) = (sandbox.root.join("fetched"), sandbox.root.join("latch"));
    let slow = format!(
        "f() {{ git upload-pack \"$@\"; : > {}; until test -e {}; do sleep 0.05; done; }}; f",
        fetched.display(),
        latch.display()
    );
    sandbox.git(&["config", "remote.origin.uploadpack", &slow]);

    let sync = Running::spawn(sandbox.command("hostler").args(["sync", "s"]));
    eventually("the fetch", || fetched.exists().then_some(()));
    sandbox.hostler(&["push", "s"]).ok();
    write_file(&latch, "");
    sync.finish().ok();

    assert!(dir.join("b").exists());
    assert_eq!(sandbox.changed(&["s"]), ["a", "b"]);
}
