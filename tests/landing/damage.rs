//! A workspace is verified before it is used, and git never finds another repository for it.

use std::fs;

use serde_json::json;

use crate::support::{FAILED, REFUSED, Sandbox, eventually, files_in, read, write_file};

#[test]
fn a_worktree_whose_files_are_gone_is_refused_and_comes_back_from_its_checkpoint() {
    for is_left_empty in [true, false] {
        let sandbox = Sandbox::new();
        let dir = sandbox.worked_with("s", &["-a", "shell", "--no-auto-commit"], "echo 1 > a");
        let before = sandbox.tree_state(&dir);
        sandbox.works_on("s", "echo 2 > retracted");
        sandbox.hostler(&["rewind", "s"]).ok();
        fs::remove_dir_all(&dir).unwrap();
        if is_left_empty {
            fs::create_dir(&dir).unwrap();
        }
        sandbox
            .hostler(&["send", "s", "echo x > made"])
            .exits(FAILED)
            .stderr_has("hostler restore");
        assert!(!dir.join("made").exists() && !sandbox.hostler(&["merge", "s"]).status.success());
        sandbox.hostler(&["restore", "s"]).ok();
        assert_eq!(sandbox.tree_state(&dir), before);
        assert_eq!(sandbox.works_on("s", "cat a"), "1\n");
    }
}

#[test]
fn git_never_finds_the_repository_above_a_worktree_that_has_lost_its_link() {
    let sandbox = Sandbox::new();
    sandbox.git_in(&sandbox.root, &["init"]);
    let outer = || files_in(&sandbox.root.join(".git"));
    let before = outer();
    let dir = sandbox.worked("s", "echo 1 > a; rm .git; ! git add -A");
    for command in [
        &["send", "s", "true"][..],
        &["merge", "s"],
        &["diff", "s"],
        &["fork", "s"],
        &["rewind", "s"],
    ] {
        let refused = sandbox.hostler(command).stderr_has("no longer a worktree");
        assert!(!refused.status.success(), "{refused}");
    }
    sandbox.hostler(&["rm", "s"]).exits(REFUSED);
    sandbox.hostler(&["doctor"]).exits(FAILED).stdout_has("hostler restore");
    assert_eq!(outer(), before);

    sandbox.sh(&dir, "git init -q");
    sandbox.hostler(&["restore", "s"]).stderr_has("another `.git`");
    fs::remove_dir_all(dir.join(".git")).unwrap();
    sandbox.hostler(&["restore", "s"]).ok();
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(sandbox.repo.join("a")), "1\n");
}

#[test]
fn a_checkpoint_in_place_does_not_go_to_the_repository_above() {
    let sandbox = Sandbox::new();
    sandbox.git_in(&sandbox.root, &["init"]);
    let before = files_in(&sandbox.root.join(".git"));
    sandbox.worked_with("s", &["-a", "shell", "--here"], "rm -rf .git");
    sandbox.works_on("s", "echo 1 > a");
    assert_eq!(files_in(&sandbox.root.join(".git")), before);
    sandbox.hostler(&["logs", "s"]).ok().stdout_has("were not saved");
}

#[test]
fn a_repository_that_was_moved_is_named_and_its_work_is_not_taken() {
    let mut sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let doomed = sandbox.worked("doomed", "echo 2 > b");
    let (old, new) = (sandbox.repo.clone(), sandbox.root.join("renamed"));
    fs::rename(&old, &new).unwrap();
    sandbox.repo = new.clone();
    sandbox.hostler(&["ls"]).ok().stderr_has("has been moved or deleted");
    sandbox.hostler(&["doctor"]).exits(FAILED).stdout_has("symbolic link");
    sandbox.hostler(&["rm", "s"]).exits(REFUSED).stderr_has("no longer at");
    sandbox.hostler(&["rm", "doomed", "--force"]).ok().stderr_has("stays until you delete it");
    assert_eq!(read(doomed.join("b")), "2\n");

    std::os::unix::fs::symlink(&new, &old).unwrap();
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!((read(new.join("a")), read(dir.join("a"))), ("1\n".into(), "1\n".into()));
}

#[test]
fn a_repository_that_was_cloned_again_takes_its_worktrees_back() {
    let sandbox = Sandbox::new();
    sandbox.git(&["clone", "--quiet", "--bare", ".", "../upstream"]);
    sandbox.worked("s", "echo 1 > a");
    sandbox.sh(&sandbox.root, "rm -rf repo; git clone -q upstream repo");
    eventually("the listing to say so", || (sandbox.needing_me() == ["s"]).then_some(()));
    assert_eq!(sandbox.work("s")["problem"]["code"], json!("directory_not_found"));
    sandbox.hostler(&["rm", "s"]).exits(REFUSED);
    sandbox.hostler(&["restore", "s"]).ok();
    write_file(&sandbox.workspace("s").join("b"), "2");
    sandbox.works_on("s", "git status");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a", "b"]);
    sandbox.hostler(&["rm", "s"]).ok();
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn work_that_only_a_checkpoint_has_is_unmerged_and_comes_back() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked_with("s", &["-a", "shell", "--no-auto-commit"], "echo 1 > a");
    std::fs::remove_dir_all(&dir).unwrap();
    sandbox.hostler(&["rm", "s"]).exits(REFUSED).stderr_has("uncommitted changes");
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(read(dir.join("a")), "1\n");
}

#[test]
fn a_subdirectory_that_the_target_has_renamed_is_named() {
    let sandbox = Sandbox::new();
    sandbox.commit("app/file", "x");
    let dir = sandbox.worked_with("s", &["-a", "shell", "--dir", "app"], "echo 1 > ../a");
    sandbox.sh(&sandbox.repo, "git mv app web; git commit -qm renamed");
    sandbox.hostler(&["merge", "s"]).ok();
    sandbox
        .hostler(&["send", "s", "true"])
        .exits(FAILED)
        .stderr_has("app, where the session works");
    std::fs::create_dir(dir.join("app")).unwrap();
    sandbox.works_on("s", "true");
}
