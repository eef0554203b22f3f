//! Archiving, removing, restoring and exporting lose nothing.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, column, read, scatter_work, write_file};

#[test]
fn a_restore_brings_back_the_same_bytes_at_the_same_path_and_the_conversation() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "*.log\n");
    sandbox.commit(".gitattributes", "*.txt text\n");
    for file in ["deleted", "assumed", "skipped"] {
        sandbox.commit(file, "old");
    }
    let dir = sandbox.worked_with("s", &[], "write committed one");
    scatter_work(&sandbox, &dir, "x");
    fs::remove_file(dir.join("deleted")).unwrap();
    sandbox.git_in(&dir, &["update-index", "--assume-unchanged", "assumed"]);
    sandbox.git_in(&dir, &["update-index", "--skip-worktree", "skipped"]);
    for file in ["assumed", "skipped", "converted.txt"] {
        write_file(&dir.join(file), "mixed\r\nendings\n");
    }
    let before = sandbox.tree_state(&dir);
    write_file(&dir.join("new dir/debug.log"), "ignored");

    sandbox
        .hostler(&["archive", "s", "--dry-run"])
        .ok()
        .stderr_has("new dir/debug.log")
        .stderr_has("ignored files of s");
    assert_eq!(sandbox.show("s")["live"], true);
    sandbox
        .hostler(&["archive", "s"])
        .ok()
        .stderr_has("new dir/debug.log")
        .stderr_has("ignored files of s");
    assert!(!dir.exists());
    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.json(&["ls"]), json!([]));
    assert!(sandbox.changed(&["s"]).contains(&"tool".to_owned()));
    sandbox.hostler(&["send", "s", "say hi"]).exits(3).stderr_has("restore");

    sandbox.collect_garbage();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);
    assert_eq!(sandbox.works_on("s", "recall").trim(), r#"["write committed one"]"#);
    assert_eq!(sandbox.received("session/resume")[0]["cwd"], json!(dir));
}

#[test]
fn a_file_that_git_converts_comes_back_whatever_its_size() {
    let sandbox = Sandbox::new();
    sandbox.commit(".gitattributes", "*.big filter=pointer\n");
    sandbox.git(&["config", "filter.pointer.clean", "cat > /dev/null; echo pointer"]);
    sandbox.git(&["config", "core.compression", "0"]);
    let file = sandbox.worked("s", "true").join("model.big");
    fs::File::create(&file).unwrap().set_len(65 << 20).unwrap();
    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(file.metadata().unwrap().len(), 65 << 20);
}

#[test]
fn a_removed_session_can_be_restored_until_it_is_pruned() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    scatter_work(&sandbox, &dir, "x");
    let before = sandbox.tree_state(&dir);
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    assert_eq!(column(&sandbox.json(&["ls", "--removed"]), "name"), ["s"]);
    assert_eq!(sandbox.json(&["prune", "--older-than", "1d"]), json!([]));
    sandbox.collect_garbage();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(sandbox.tree_state(&dir), before);

    sandbox.hostler(&["archive", "s"]).ok();
    assert_eq!(sandbox.json(&["prune"]), json!([]));
    sandbox.hostler(&["rm", "s"]).exits(3).stderr_has("unmerged");
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    assert_eq!(column(&sandbox.json(&["prune"]), "name"), ["s"]);
    sandbox.hostler(&["restore", "s"]).exits(4);
    assert_eq!(sandbox.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn edits_after_a_merge_are_unmerged_work_in_the_archive_too() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["merge", "s"]).ok();
    write_file(&dir.join("a"), "by hand");
    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.hostler(&["rm", "s"]).exits(3).stderr_has("uncommitted changes");
}

#[test]
fn a_restore_takes_neither_a_name_nor_a_branch_that_has_moved_on() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo old > a");
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    sandbox.worked("s", "echo new > a");
    assert_eq!(sandbox.json(&["restore", "s"])["name"], "s-2");
    assert_eq!(read(dir.join("a")), "old\n");
    assert_eq!(sandbox.git(&["show", "hostler/s:a"]), "new");
    sandbox.hostler(&["merge", "s-2"]).ok();
    assert_eq!(read(sandbox.repo.join("a")), "old\n");
}

#[test]
fn half_of_a_rebase_does_not_land_after_a_restore() {
    for shelve in [&["archive", "s"][..], &["rm", "s", "--force"]] {
        let sandbox = Sandbox::new();
        sandbox.worked("s", "echo 1 > first");
        sandbox.works_on("s", "echo 1 > second");
        sandbox.commit("users", "1");
        sandbox.works_on("s", "! git rebase main -x false");
        sandbox.hostler(shelve).ok();
        sandbox.hostler(&["restore", "s"]).ok();
        sandbox.hostler(&["merge", "s"]).exits(3).stderr_has("lacks commits of `hostler/s`");

        sandbox.works_on("s", "git switch -q hostler/s");
        sandbox.hostler(&["merge", "s"]).ok();
        assert_eq!(read(sandbox.repo.join("second")), "1\n");
    }
}

#[test]
fn a_restore_that_fails_leaves_no_half_worktree_and_can_be_repeated() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["archive", "s"]).ok();
    let hook = sandbox.git_hook("post-checkout", "echo not now >&2; exit 1");
    sandbox.hostler(&["restore", "s"]).exits(1).stderr_has("not now");
    assert!(!dir.exists());
    fs::remove_file(hook).unwrap();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(read(dir.join("a")), "1\n");
}

#[test]
fn a_writer_is_stopped_before_its_files_are_saved_and_a_failed_removal_keeps_the_record() {
    let sandbox = Sandbox::new();
    sandbox.configure("close_grace = '1s'");
    let latch = sandbox.latch("never");
    let writer = format!("trap 'echo last words > out; exit' TERM; {}", latch.script());
    write_file(&sandbox.root.join("writer"), writer);
    let start = format!("setsid sh {}/writer > /dev/null 2>&1 &", sandbox.root.display());
    let dir = sandbox.worked("s", &start);
    let writer = latch.reached();
    // With a file here, the worktree cannot be moved away.
    let trash = sandbox.hostler_home.join("worktrees/.trash");
    write_file(&trash, "");
    sandbox.hostler(&["rm", "s", "--force"]).exits(1);
    assert!(!writer.is_alive());
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["s"]);
    assert_eq!(sandbox.git(&["show", &format!("{}:out", shelved_ref(&sandbox))]), "last words");
    assert_eq!(sandbox.works_on("s", "cat out"), "last words\n");

    fs::remove_file(trash).unwrap();
    sandbox.hostler(&["rm", "s", "--force"]).ok();
    assert!(!dir.exists());
}

fn shelved_ref(sandbox: &Sandbox) -> String {
    sandbox.git(&["for-each-ref", "--format=%(refname)", "refs/hostler/workspaces/*/shelved"])
}

#[test]
fn a_shared_worktree_goes_with_its_last_session_and_comes_back_with_any() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("one", "echo 1 > a");
    assert_eq!(sandbox.worked_with("two", &["-a", "shell", "--workspace", "one"], "cat a"), dir);
    sandbox.hostler(&["archive", "one"]).ok();
    sandbox.works_on("two", "echo 2 > b");
    sandbox.hostler(&["rm", "two"]).ok();
    assert!(!dir.exists());
    sandbox.hostler(&["prune"]).ok();
    sandbox.collect_garbage();
    sandbox.hostler(&["restore", "one"]).ok();
    assert_eq!(sandbox.works_on("one", "cat a b"), "1\n2\n");
}

#[test]
fn an_export_has_the_whole_conversation() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("s", &[], "write a one\nsay first answer");
    sandbox.works_on("s", "say second answer");
    sandbox.hostler(&["rewind", "s"]).ok();
    sandbox.hostler(&["archive", "s"]).ok();
    let page = sandbox.hostler(&["export", "s"]).ok().stdout;
    let parts =
        ["## Turn 1\n\n> write a one", "```tool", "\nwrote afirst answer", "## Turn 2 (retracted)"];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no {part} in {page}")));
    assert!(places.is_sorted(), "{page}");

    sandbox.hostler(&["export", "s", "--output", "../s.json"]).ok();
    let document: serde_json::Value = read(sandbox.root.join("s.json")).parse().unwrap();
    assert_eq!(document["session"]["name"], "s");
    assert_eq!(document["events"], json!(sandbox.events("s")));
}
