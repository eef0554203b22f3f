//! Where sessions work, and that removing one loses nothing.

use std::fs;

use serde_json::json;

use crate::support::{Running, Sandbox, files_in, scatter_work, write_file};

fn shell(sandbox: &Sandbox, name: &str, script: &str) {
    sandbox.hostler(&["run", "--agent", "shell", "--no-auto-commit", "--name", name, script]).ok();
}

#[test]
fn the_diff_has_committed_staged_and_untracked_work_and_leaves_the_index_alone() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "ignored\n");
    let work = "echo c > committed; git add .; git commit -qm c; git mv README.md é.md; echo u > untracked; echo i > ignored";
    shell(&sandbox, "s", work);
    sandbox.commit("later", "the base branch moves on");
    let status =
        || sandbox.git(&["-C", sandbox.workspace("s").to_str().unwrap(), "status", "--short"]);
    let before = status();
    let diff = sandbox.json(&["diff", "s"]);
    let files: Vec<_> =
        diff["files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect();
    assert_eq!(files, ["committed", "untracked", "é.md"]);
    assert_eq!(status(), before);
}

#[test]
fn rm_refuses_unmerged_work_and_with_force_keeps_it() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "s", "echo c > committed; git add .; git commit -qm c; echo u > untracked");
    let path = sandbox.workspace("s");
    sandbox.hostler(&["rm", "s"]).exits(3).stderr_has("1 unmerged commit").stderr_has("--force");
    assert_eq!(sandbox.show("s")["live"], true, "a refusal costs nothing");

    let kept = sandbox.json(&["rm", "s", "--force"])["kept"].as_str().unwrap().to_owned();
    sandbox.git(&["reflog", "expire", "--expire=now", "--all"]);
    sandbox.git(&["gc", "--quiet", "--prune=now"]);
    assert_eq!(
        sandbox.git(&["show", &format!("{kept}:untracked"), &format!("{kept}^2:committed")]),
        "u\nc"
    );
    assert!(!path.exists());
    assert_eq!(sandbox.git(&["branch", "--format=%(refname:short)"]), "main");
    sandbox.hostler(&["show", "s"]).exits(4);
    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn rm_takes_merged_work_and_a_vanished_worktree_but_no_nested_repository() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "merged", "echo c > c; git add .; git commit -qm c");
    sandbox.git(&["merge", "--quiet", "hostler/merged"]);
    sandbox.hostler(&["rm", "merged"]).ok();

    shell(&sandbox, "gone", "true");
    sandbox.hostler(&["stop", "gone"]).ok();
    fs::remove_dir_all(sandbox.workspace("gone")).unwrap();
    sandbox.hostler(&["send", "gone", "true"]).exits(1).stderr_has("does not exist");
    sandbox.hostler(&["rm", "gone"]).ok();
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);

    shell(
        &sandbox,
        "nested",
        "git init -q inner; cd inner; echo x > x; git add .; git commit -qm x",
    );
    sandbox
        .hostler(&["rm", "nested", "--force"])
        .exits(3)
        .stderr_has("inner is a repository of its own");
    sandbox.hostler(&["send", "nested", "cat inner/x"]).ok();
}

#[test]
fn here_and_outside_git_a_session_works_in_place_and_rm_leaves_the_files() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--here", "--name", "here", "write a one"]).ok();
    sandbox.hostler(&["diff", "here"]).ok().stdout_has("+one");
    let outside = Running::spawn(sandbox.command("hostler").current_dir(&sandbox.home).args([
        "run",
        "-n",
        "loose",
        "write b two",
    ]));
    outside.finish().ok();
    sandbox.hostler(&["diff", "loose"]).exits(3).stderr_has("not in a git repository");
    for name in ["here", "loose"] {
        sandbox.hostler(&["rm", name]).ok();
    }
    assert!(sandbox.repo.join("a").exists() && sandbox.home.join("b").exists());
}

#[test]
fn awkward_repositories_work_or_say_why_not() {
    let mut sandbox = Sandbox::new();
    sandbox.repo = sandbox.root.join("my répo -x");
    fs::create_dir(&sandbox.repo).unwrap();
    sandbox.git(&["init", "--initial-branch=main"]);
    sandbox.hostler(&["run", "say hi"]).exits(3).stderr_has("no commit").stderr_has("--here");
    sandbox.hostler(&["run", "--here", "--name", "unborn", "write a one"]).ok();
    sandbox.hostler(&["diff", "unborn"]).ok().stdout_has("+one");

    sandbox.commit("a", "one");
    sandbox.git(&["branch", "hostler/taken"]);
    sandbox.git(&["checkout", "--quiet", "--detach"]);
    sandbox.hostler(&["run", "--name", "taken", "write b two"]).ok();
    let repo = &sandbox.show("taken")["workspace"]["repos"][0];
    assert!(
        repo["branch"].as_str().unwrap().starts_with("hostler/taken-") && repo["target"].is_null(),
        "{repo}"
    );
}

#[test]
fn a_failed_checkout_starts_no_agent_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.git_hook("post-checkout", "echo the hook says no >&2; exit 1");
    sandbox.hostler(&["run", "say hi"]).exits(1).stderr_has("the hook says no");
    assert_eq!((sandbox.json(&["ls"]), sandbox.trace()), (json!([]), vec![]));
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(sandbox.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn the_base_names_the_start_and_the_target_and_an_existing_branch_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.git(&["branch", "release"]);
    sandbox.commit("later", "only on main");
    let dir = sandbox.worked_with("s", &["--base", "release", "--branch", "fix/it"], "write a one");
    assert!(!dir.join("later").exists());
    assert_eq!(sandbox.git_in(&dir, &["branch", "--show-current"]), "fix/it");
    sandbox.hostler(&["merge", "s"]).ok().stdout_has("merged into release");
    sandbox
        .hostler(&["run", "--branch", "release", "say hi"])
        .exits(3)
        .stderr_has("--base release");
}

#[test]
fn uncommitted_changes_are_named_or_brought_along() {
    let sandbox = Sandbox::new();
    scatter_work(&sandbox, &sandbox.repo, "x");
    let before = sandbox.tree_state(&sandbox.repo);
    let plain = sandbox.hostler(&["run", "-n", "plain", "say hi"]).ok();
    plain.stderr_has("README.md").stderr_has("--include-changes");
    assert!(sandbox.changed(&["plain"]).is_empty());
    let dir = sandbox.worked_with("with", &["--include-changes"], "say hi");
    assert_eq!(files_in(&dir), before.files);
    assert_eq!(sandbox.tree_state(&sandbox.repo), before);
}

#[test]
fn copied_files_reach_the_agent_and_the_check_but_no_commit() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "*.local\n");
    sandbox.commit(".worktreeinclude", "keys/*.local\n");
    sandbox.repo_settings("copy = ['.env']\ncheck = 'cat .env keys/a.local'");
    for file in [".env", "keys/a.local", "other.local"] {
        write_file(&sandbox.repo.join(file), "secret");
    }
    sandbox.worked("s", "cat .env keys/a.local && ! test -e other.local && echo 1 > a");
    assert_eq!(sandbox.changed(&["s"]), ["a"]);
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.json(&["archive", "s"])["ignored"], json!(["keys/a.local", ".env"]));
    assert!(!sandbox.git(&["rev-list", "--all", "--objects"]).contains(".env"));
    sandbox.hostler(&["restore", "s"]).ok();
    sandbox.works_on("s", "cat .env keys/a.local");
}

#[test]
fn a_failed_filter_fails_the_creation_too() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitattributes", "README.md filter=broken\n");
    for (key, value) in [("smudge", "false"), ("clean", "cat"), ("required", "true")] {
        sandbox.git(&["config", &format!("filter.broken.{key}"), value]);
    }
    sandbox.hostler(&["run", "say hi"]).exits(1).stderr_has("smudge filter broken failed");
    assert_eq!((sandbox.json(&["ls"]), sandbox.trace()), (json!([]), vec![]));
}
