//! Layouts and settings that people have. Each works, or is refused with its real cause.

use std::{fs, os::unix::fs::symlink};

use crate::support::{
    BAD_USAGE, FAILED, REFUSED, Sandbox, column, read, system_tool, write_file, write_script,
};

/// Reftables came with git 2.45.
pub fn ref_formats() -> Vec<&'static str> {
    let help =
        std::process::Command::new(system_tool("git")).env_clear().args(["init", "-h"]).output();
    let has_reftable = String::from_utf8_lossy(&help.unwrap().stdout).contains("--ref-format");
    ["files"].into_iter().chain(has_reftable.then_some("reftable")).collect()
}

pub fn with_ref_format(format: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    if format != "files" {
        let init = format!("rm -rf .git; git init -qb main --ref-format={format}");
        sandbox.sh(&sandbox.repo, &format!("{init}; git add .; git commit -qm first"));
    }
    sandbox
}

/// Takes a session through every command that reads or writes its files.
#[track_caller]
fn assert_round_trip(sandbox: &Sandbox, path: &str) {
    let dir =
        sandbox.worked("s", &format!("mkdir -p app docs; echo é 1 > {path}; echo new > README.md"));
    sandbox.works_on("s", &format!("echo 2 > {path}; echo 2 > retracted"));
    sandbox.hostler(&["rewind", "s"]).ok();
    write_file(&dir.join("docs/uncommitted"), "x");
    for command in ["archive", "restore"] {
        sandbox.hostler(&[command, "s"]).ok();
    }
    let mut changed = vec!["README.md", path, "docs/uncommitted"];
    changed.sort_unstable();
    assert_eq!(sandbox.changed(&["s"]), changed);
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(dir.join(path)), "é 1\n");
    assert!(sandbox.paths_in("main").contains(&path.to_owned()));
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());

    sandbox.works_on("s", &format!("rm {path}"));
    assert_eq!(sandbox.changed(&["s"]), [path]);
    sandbox.hostler(&["rm", "s", "--force"]).ok();
}

#[test]
fn a_bare_repository_with_worktrees_beside_it_is_checked_and_listed() {
    let mut sandbox = Sandbox::new();
    sandbox.commit(".hostler.toml", "check = 'test -e .env && ! test -e broken'\ncopy = '.env'");
    sandbox.git(&["config", "--global", "safe.bareRepository", "explicit"]);
    let layout = "git clone -q --bare repo project/.bare; cd project; echo gitdir: ./.bare > .git";
    sandbox
        .sh(&sandbox.root, &format!("{layout}; git worktree add -q main main; echo x > main/.env"));
    let root = sandbox.root.join("project");
    sandbox.repo = root.clone();
    sandbox.hostler(&["run", "say hi"]).exits(REFUSED).stderr_has("main/.hostler.toml");
    sandbox.worked_with("bad", &["--trust"], "write broken 1");
    sandbox.hostler(&["merge", "bad"]).exits(FAILED).stdout_has("failed the check");

    sandbox.repo = root.join("main");
    assert_round_trip(&sandbox, "docs/n.md");
    assert_eq!(sandbox.git(&["status", "--short"]), "?? .env");
    sandbox.repo = root;
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["bad"]);
    sandbox.git(&["worktree", "remove", "--force", "main"]);
    sandbox.hostler(&["merge", "bad"]).exits(FAILED).stdout_has("failed the check");
}

#[test]
fn a_checkout_whose_git_directory_is_elsewhere_follows_a_merge() {
    let sandbox = Sandbox::new();
    sandbox.git(&["init", "--separate-git-dir", "../elsewhere"]);
    assert_round_trip(&sandbox, "docs/n.md");
    assert_eq!(
        (sandbox.git(&["status", "--short"]), read(sandbox.repo.join("README.md"))),
        (String::new(), "new\n".into())
    );
}

#[test]
fn a_file_outside_a_sparse_checkout_is_saved_checked_and_landed() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let sandbox = Sandbox::new();
        sandbox.commit("app/a", "x");
        sandbox.commit("docs/old", "x");
        sandbox.repo_settings("check = 'cat docs/n.md docs/old'");
        sandbox.git(&["sparse-checkout", "set", index, "app"]);
        assert_round_trip(&sandbox, "docs/n.md");
        assert!(
            !sandbox.repo.join("docs").exists()
                && sandbox.paths_in("main").contains(&"docs/old".into())
        );
        assert_eq!(sandbox.git(&["status", "--short"]), "");
    }
}

#[test]
fn settings_that_change_how_git_reads_and_writes_change_nothing() {
    for format in ref_formats() {
        let sandbox = with_ref_format(format);
        let settings = [
            ("core.ignoreStat", "true"),
            ("core.splitIndex", "true"),
            ("splitIndex.sharedIndexExpire", "now"),
            ("splitIndex.maxPercentChange", "0"),
            ("merge.verifySignatures", "true"),
            ("i18n.logOutputEncoding", "ISO-8859-1"),
            ("i18n.commitEncoding", "ISO-8859-1"),
            ("color.ui", "always"),
            ("status.short", "true"),
        ];
        for (name, value) in settings {
            sandbox.git(&["config", name, value]);
        }
        sandbox.commit("later", "x");
        sandbox.worked_with("here", &["--here"], "write later edited");
        assert_eq!(sandbox.changed(&["here"]), ["later"]);
        sandbox.git(&["ls-files"]);
        assert_round_trip(&sandbox, "app/a");
        assert!(sandbox.git(&["log", "-1", "--encoding=UTF-8"]).contains("echo é 1"));

        sandbox.worked_with("clash", &[], "write README.md ours");
        sandbox.sh(&sandbox.repo, "echo x > README.md; git update-index --no-assume-unchanged README.md; git commit -qm x README.md");
        sandbox.hostler(&["merge", "clash", "--fix"]).exits(FAILED).stderr_has("conflict markers");
    }
}

#[test]
fn a_filter_with_its_key_in_the_git_directory_works_and_no_plain_text_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.install("tr", &system_tool("tr"));
    // As git-crypt does, it looks in the working tree's own git directory.
    let filter = "test -e $(git rev-parse --git-dir)/git-crypt/keys/default && tr a-z n-za-m";
    write_file(&sandbox.repo.join(".git/git-crypt/keys/default"), "key");
    for (key, value) in [("clean", filter), ("smudge", filter), ("required", "true")] {
        sandbox.git(&["config", &format!("filter.git-crypt.{key}"), value]);
    }
    sandbox.commit(".gitattributes", "*.secret filter=git-crypt\n");
    sandbox.commit("a.secret", "plain\n");
    sandbox.repo_settings("check = 'test $(cat a.secret) = plain'");
    assert_round_trip(&sandbox, "b.secret");

    sandbox.worked_with("here", &["-a", "shell", "--here"], "echo plainer > a.secret");
    sandbox.hostler(&["rewind", "here"]).ok();
    assert_eq!(read(sandbox.repo.join("a.secret")), "plain\n");
    let objects =
        sandbox.sh(&sandbox.repo, "git cat-file --batch-all-objects --batch | tr -cd 'a-z\n'");
    assert!(objects.contains("\ncynvare\n") && !objects.contains("\nplain"));
}

#[test]
fn untracked_hooks_run_in_a_worktree_or_a_notice_says_why_not() {
    let sandbox = Sandbox::new();
    write_script(&sandbox.repo.join(".husky/_/pre-commit"), "echo the hook ran; exit 1");
    write_file(&sandbox.repo.join(".husky/_/.gitignore"), "*");
    sandbox.git(&["config", "core.hooksPath", ".husky/_"]);
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["logs", "s"]).ok().stdout_has("the hook ran");
    assert_eq!(sandbox.changed(&["s"]), ["a"]);

    fs::create_dir(sandbox.root.join("hooks")).unwrap();
    sandbox.git(&["config", "core.hooksPath", "../hooks"]);
    sandbox.hostler(&["run", "say hi"]).ok().stderr_has("hooks do not run");
}

#[test]
fn copied_links_and_repositories_can_be_read_and_never_land() {
    let sandbox = Sandbox::new();
    sandbox.repo_settings("copy = ['.env', 'shared', 'vendor']");
    write_file(&sandbox.root.join("outside/env"), "secret\n");
    symlink("../outside/env", sandbox.repo.join(".env")).unwrap();
    symlink("../outside", sandbox.repo.join("shared")).unwrap();
    sandbox.sh(
        &sandbox.repo,
        "git init -q vendor; cd vendor; echo 1 > lib; git add .; git commit -qm x",
    );
    sandbox.worked("s", "cat .env shared/env vendor/lib > a");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.paths_in("main"), [".hostler.toml", "README.md", "a"]);
    sandbox.hostler(&["rm", "s"]).ok();
    assert_eq!(read(sandbox.root.join("outside/env")), "secret\n");
}

#[test]
fn a_worktreeinclude_is_read_as_editors_save_it() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "*.local\n");
    write_file(&sandbox.repo.join("é.local"), "x");
    let text = "\u{feff}# keys\r\né.local\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("wide", utf16), ("marked", text.into())] {
        write_file(&sandbox.repo.join(".worktreeinclude"), bytes);
        sandbox.worked(name, "cat é.local");
    }
    write_file(&sandbox.repo.join(".worktreeinclude"), b"\xe9.local\n");
    sandbox.hostler(&["run", "say hi"]).exits(BAD_USAGE).stderr_has("line 1 is not UTF-8");
}

#[test]
fn names_that_clash_with_a_branch_are_told_apart_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.git(&["tag", "main"]);
    sandbox.commit("later", "x");
    sandbox.git(&["symbolic-ref", "refs/heads/master", "refs/heads/main"]);
    sandbox.worked_with("s", &["-a", "shell", "--base", "main"], "cat later > a");
    sandbox.hostler(&["merge", "s", "--into", "master"]).ok();
    assert_eq!(
        (read(sandbox.repo.join("a")), sandbox.git(&["status", "--short"])),
        ("x".into(), String::new())
    );
    for branch in ["main/x", "hostler"] {
        sandbox
            .hostler(&["run", "--branch", branch, "say hi"])
            .exits(REFUSED)
            .stderr_has("beside the branch");
    }
}

#[test]
fn an_agent_starts_in_the_directory_that_is_named_and_a_notice_says_when_it_does_not() {
    let sandbox = Sandbox::new();
    sandbox.commit("packages/app/a", "x");
    sandbox.hostler(&["-C", "packages/app", "run", "say hi"]).ok().stderr_has("--dir packages/app");
    sandbox.worked_with("s", &["--dir", "./packages/app/"], "write b 1");
    sandbox.hostler(&["fork", "s", "-n", "fork", "write c 1"]).ok();
    assert_eq!(sandbox.changed(&["fork"]), ["packages/app/b", "packages/app/c"]);
    for dir in ["nowhere", "../repo", "/", "README.md"] {
        sandbox.hostler(&["run", "--dir", dir, "say hi"]).exits(BAD_USAGE).stderr_has(dir);
    }
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 4);
}

#[test]
fn a_git_that_is_too_old_is_named() {
    let sandbox = Sandbox::new();
    let git = sandbox.bin.join("git");
    fs::remove_file(&git).unwrap();
    write_script(&git, "case $* in *version) echo git version 2.34.1;; *) exit 129;; esac");
    sandbox
        .hostler(&["run", "say hi"])
        .exits(FAILED)
        .stderr_has("2.34.1 is too old: Hostler needs 2.38");
}

#[test]
fn the_targets_check_is_run_while_the_checkout_is_on_a_branch_from_before_it() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    sandbox.commit(".hostler.toml", "setup = 'true'");
    sandbox.git(&["branch", "old"]);
    sandbox.commit(".hostler.toml", "check = 'false'");
    sandbox.git(&["switch", "old"]);
    sandbox.hostler(&["merge", "s", "--trust"]).exits(FAILED).stderr_has("failed with status 1");
}
