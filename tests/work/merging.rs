//! Landing sessions on a branch that moves, and that people have checked out.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, column, read, write_file};

#[test]
fn a_squash_takes_uncommitted_work_onto_a_moved_base_and_the_session_goes_on() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    write_file(&dir.join("uncommitted"), "x");
    sandbox.commit("later", "the base moves on");
    let before = sandbox.main_tip();
    sandbox.git(&["switch", "--quiet", "--create", "elsewhere"]);
    sandbox.hostler(&["merge", "s", "-m", "Add a"]).ok().stdout_has("merged into main");
    assert_eq!(sandbox.subjects(&format!("{before}..main")), ["Add a"]);
    assert_eq!(sandbox.git(&["diff", "--name-only", &before, "main"]), "a\nuncommitted");
    assert_eq!(sandbox.git(&["rev-parse", "HEAD"]), before);
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());
    assert_eq!(sandbox.json(&["merge", "s"])[0]["status"], "up_to_date");

    sandbox.works_on("s", "cat later && echo 2 > a");
    assert!(!sandbox.has_landed("s"));
    assert_eq!(sandbox.changed(&["s"]), ["a"]);
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.git(&["show", "main:a"]), "2");
}

#[test]
fn a_rebase_keeps_each_commit_and_a_merge_commit_both_parents() {
    let sandbox = Sandbox::new();
    sandbox.worked("r", "echo 1 > a; git add a; git commit -qm One --author 'Ada <a@b>'");
    sandbox.works_on("r", "echo 2 > b");
    sandbox.worked("m", "echo 3 > c");
    sandbox.commit("later", "x");
    sandbox.hostler(&["merge", "r", "--rebase"]).ok();
    let log = sandbox.git(&["log", "-3", "--format=%an: %s"]);
    assert_eq!(log, "Test: echo 2 > b\nAda: One\nTest: Write later");

    let parents = sandbox.git(&["rev-parse", "main", "hostler/m"]);
    sandbox.hostler(&["merge", "m", "--merge-commit"]).ok();
    assert_eq!(sandbox.git(&["rev-parse", "main^1", "main^2"]), parents);
    assert_eq!(read(sandbox.repo.join("c")), "3\n");
}

#[test]
fn into_another_branch_takes_only_the_sessions_work_and_claims_no_more() {
    let sandbox = Sandbox::new();
    sandbox.git(&["branch", "release"]);
    sandbox.commit("feature", "only on main");
    sandbox.worked("s", "echo 1 > fix");
    sandbox.hostler(&["merge", "s", "--into", "nowhere"]).exits(4);
    sandbox.hostler(&["merge", "s", "--into", "release", "--merge-commit"]).ok();
    assert_eq!(sandbox.git(&["ls-tree", "--name-only", "release"]), "README.md\nfix");
    assert_eq!(sandbox.subjects("release..main"), ["Write feature"]);
    assert_eq!(sandbox.changed(&["s"]), ["fix"], "it has yet to land on its own target");
}

#[test]
fn the_targets_checkout_follows_it_or_the_merge_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo new > README.md");
    let other = sandbox.root.join("other");
    sandbox.git(&["switch", "--quiet", "--detach"]);
    sandbox.git(&["worktree", "add", "--quiet", other.to_str().unwrap(), "main"]);
    write_file(&other.join("README.md"), "in the way");
    write_file(&other.join("notes"), "not in the way");
    let before = sandbox.tree_state(&other);
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("README.md").stderr_has("/other");
    assert_eq!(sandbox.tree_state(&other), before);

    sandbox.git_in(&other, &["restore", "README.md"]);
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(other.join("README.md")), "new\n");
    assert_eq!(sandbox.git_in(&other, &["status", "--short"]), "?? notes");
}

#[test]
fn no_ignored_file_is_overwritten_on_either_side() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "*.local\n");
    sandbox.worked("forced", "echo theirs > a.local; git add -f a.local");
    let dir = sandbox.worked("s", "echo mine > a.local; echo 1 > b");
    write_file(&sandbox.repo.join("a.local"), "the user's");
    sandbox.hostler(&["merge", "forced"]).exits(3).stderr_has("a.local");
    assert_eq!(read(sandbox.repo.join("a.local")), "the user's");

    fs::remove_file(sandbox.repo.join("a.local")).unwrap();
    sandbox.hostler(&["merge", "forced", "s"]).ok();
    assert_eq!(read(dir.join("a.local")), "mine\n");
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());
}

#[test]
fn a_conflict_names_its_files_and_ends_the_queue_in_a_dry_run_too() {
    let sandbox = Sandbox::new();
    sandbox.worked("one", "echo 1 > shared");
    let two = sandbox.worked("two", "echo 2 > shared; echo 2 > own");
    sandbox.worked("three", "echo 3 > apart");
    sandbox.hostler(&["show", "two"]).ok().stdout_has("shared");
    let overlaps = &sandbox.show("one")["overlaps"];
    assert_eq!(
        (column(overlaps, "name"), &overlaps[0]["files"]),
        (vec!["two".into()], &json!(["shared"]))
    );
    assert_eq!(sandbox.show("three")["overlaps"], json!([]));
    let listing = sandbox.hostler(&["ls"]).ok().stdout;
    assert!(listing.lines().any(|line| line.contains("one") && line.contains("two")), "{listing}");

    let (tip, before) = (sandbox.main_tip(), sandbox.tree_state(&two));
    let queue = ["merge", "one", "two", "three", "--json"];
    let dry = sandbox.hostler(&[&queue[..], &["--dry-run"]].concat()).exits(1).json();
    assert_eq!(column(&dry, "status"), ["mergeable", "conflict", "skipped"]);
    assert_eq!(sandbox.main_tip(), tip);
    let results = sandbox.hostler(&queue).exits(1).json();
    assert_eq!(column(&results, "status"), ["merged", "conflict", "skipped"]);
    assert_eq!(results[1]["error"]["files"], json!(["shared"]));
    assert_eq!(results[0]["commit"], sandbox.main_tip());
    assert_eq!(sandbox.tree_state(&two), before);
}

#[test]
fn of_merges_at_once_each_lands_or_names_its_conflict() {
    let sandbox = Sandbox::new();
    for (name, file) in [("a", "shared"), ("b", "shared"), ("c", "apart")] {
        sandbox.worked(name, &format!("echo {name} > {file}"));
    }
    let merges = ["a", "b", "c"].map(|name| sandbox.spawn(&["merge", name, "--json"]));
    let [a, b, c] = merges.map(|merge| merge.finish().json()[0].take());
    let (won, lost) = if a["status"] == "merged" { (a, b) } else { (b, a) };
    assert_eq!((&won["status"], &c["status"]), (&json!("merged"), &json!("merged")));
    assert_eq!(lost["error"]["files"], json!(["shared"]));
    assert_eq!(won["name"], read(sandbox.repo.join("shared")).trim());
    assert_eq!(read(sandbox.repo.join("apart")), "c\n");
    assert_eq!(sandbox.git(&["status", "--short"]), "");
}

#[test]
fn conflict_markers_never_land_even_if_the_agent_commits_them() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked_with("s", &[], "write README.md ours");
    sandbox.commit("README.md", "theirs");
    let tip = sandbox.main_tip();
    let fix = sandbox.hostler(&["merge", "s", "--fix"]).exits(1);
    fix.stdout_has("\ns  conflicts with main").stderr_has("conflict markers: README.md");
    assert_eq!(sandbox.received("session/prompt").len(), 2, "a fix is tried once");
    sandbox.git_in(&dir, &["commit", "--all", "--message", "Resolved"]);
    sandbox.hostler(&["merge", "s"]).exits(1).stderr_has("conflict markers: README.md");
    assert_eq!(sandbox.main_tip(), tip);
}

#[test]
fn a_session_at_work_is_not_merged() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "s", "--detach", "write a half\nsay begun\nsleep 600"]).ok();
    sandbox.follow("s").until_text("begun");
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("turn in progress");
    assert!(!sandbox.repo.join("a").exists());
}

#[test]
fn a_pushed_branch_that_is_squashed_outside_counts_as_landed() {
    let sandbox = Sandbox::new();
    let remote = sandbox.root.join("remote.git");
    for name in ["open", "shelved"] {
        sandbox.worked(name, &format!("echo 1 > {name}"));
        sandbox.works_on(name, &format!("echo 2 >> {name}"));
    }
    sandbox.hostler(&["push", "open"]).exits(4).stderr_has("git remote add");
    sandbox.git(&["init", "--bare", remote.to_str().unwrap()]);
    sandbox.git(&["remote", "add", "forge", remote.to_str().unwrap()]);
    sandbox.hostler(&["push", "open"]).ok().stdout_has("pushed hostler/open to forge");
    assert_eq!(sandbox.git_in(&remote, &["show", "hostler/open:open"]), "1\n2");

    sandbox.hostler(&["archive", "shelved"]).ok();
    assert!(!sandbox.has_landed("open"));
    for name in ["open", "shelved"] {
        sandbox.git(&["merge", "--squash", &format!("hostler/{name}")]);
        sandbox.git(&["commit", "--message", "A pull request"]);
        sandbox.commit(name, "changed again since");
    }
    assert!(sandbox.has_landed("open"));
    assert_eq!(sandbox.json(&["merge", "open"])[0]["status"], "up_to_date");
    for name in ["open", "shelved"] {
        sandbox.hostler(&["rm", name]).ok();
    }
}

#[test]
fn it_needs_no_user_name_and_asks_a_detached_head_for_a_target() {
    let sandbox = Sandbox::new();
    write_file(&sandbox.home.join(".gitconfig"), "[user]\nuseConfigOnly = true\n");
    sandbox.git(&["switch", "--quiet", "--detach"]);
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("--into");
    sandbox.hostler(&["merge", "s", "--into", "main"]).ok();
    assert_eq!(sandbox.git(&["log", "-1", "--format=%an: %s", "main"]), "Hostler: echo 1 > a");
}
