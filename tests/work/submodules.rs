//! Repositories with submodules.

use std::path::PathBuf;

use crate::support::{Sandbox, read, write_file};

/// A submodule at a commit that only the user's own clone has, and on no branch.
fn with_submodule() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    sandbox.install_git_submodule();
    sandbox.git(&["clone", "--quiet", ".", "../upstream"]);
    sandbox.git(&["-c", "protocol.file.allow=always", "submodule", "add", "../upstream", "lib"]);
    let lib = sandbox.repo.join("lib");
    sandbox.git_in(&lib, &["switch", "--quiet", "--detach"]);
    bump(&sandbox, "one");
    (sandbox, lib)
}

fn bump(sandbox: &Sandbox, version: &str) {
    let lib = sandbox.repo.join("lib");
    write_file(&lib.join("README.md"), version);
    sandbox.git_in(&lib, &["commit", "--all", "--message", version]);
    sandbox.git(&["commit", "--all", "--message", version]);
}

#[test]
fn they_are_checked_out_and_archived_unless_they_have_work_of_their_own() {
    let (sandbox, _) = with_submodule();
    let dir = sandbox.worked("s", "cat lib/README.md > seen");
    assert_eq!(read(dir.join("seen")), "one");
    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(read(dir.join("lib/README.md")), "one");

    for work in ["echo x > lib/new", "cd lib; git add new; git commit -qm new"] {
        sandbox.works_on("s", work);
        sandbox.hostler(&["archive", "s"]).exits(3).stderr_has("lib is a repository of its own");
    }
}

#[test]
fn a_session_that_goes_on_does_not_undo_the_targets_newer_commit_of_one() {
    let (sandbox, lib) = with_submodule();
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["run", "-a", "shell", "-n", "next", "-d", "--needs", "s", "echo 3 > c"]).ok();
    bump(&sandbox, "two");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.works_on("s", "echo 2 > b; cat lib/README.md"), "two");
    sandbox.hostler(&["wait", "next"]).ok();
    sandbox.hostler(&["merge", "s", "next"]).ok();
    assert_eq!(
        sandbox.git(&["rev-parse", "main:lib"]),
        sandbox.git_in(&lib, &["rev-parse", "HEAD"])
    );
}

#[test]
fn a_merge_names_the_new_files_that_it_leaves_in_a_submodule() {
    let (sandbox, _) = with_submodule();
    sandbox.worked("s", "echo 1 > lib/new; echo 1 > a");
    sandbox.hostler(&["merge", "s"]).ok().stderr_has("do not land: lib/new");
}
