//! "Merged" is a fact about the target now, for `ls`, `diff`, `merge`, `rm` and `prune` alike.

use serde_json::json;

use crate::support::{FAILED, REFUSED, Sandbox, column, eventually, read};

#[test]
fn work_that_the_target_loses_is_unmerged_and_lands_again() {
    for strategy in ["--squash", "--rebase", "--merge-commit"] {
        let sandbox = Sandbox::new();
        sandbox.worked("s", "echo 1 > a");
        sandbox.commit("theirs", "x");
        sandbox.hostler(&["merge", "s", strategy]).ok();
        sandbox.git(&["reset", "--hard", "HEAD~1"]);
        eventually("the listing to follow", || {
            (sandbox.json(&["ls"])[0]["workspace"]["repos"][0]["landed"] == false).then_some(())
        });
        assert_eq!(sandbox.changed(&["s"]), ["a"]);
        sandbox.hostler(&["rm", "s"]).exits(REFUSED);
        sandbox.git(&["reset", "--hard", "ORIG_HEAD"]);
        assert!(sandbox.has_landed("s"), "{strategy}");

        sandbox.git(&["reset", "--hard", "HEAD~2"]);
        sandbox.collect_garbage();
        sandbox.hostler(&["merge", "s", strategy]).ok().stdout_has("merged into main");
        assert_eq!(sandbox.paths_in("main"), ["README.md", "a"], "{strategy}");
        sandbox.hostler(&["rm", "s"]).ok();
    }
}

#[test]
fn several_lost_landings_come_back_without_the_users_dropped_commits() {
    let sandbox = Sandbox::new();
    let start = sandbox.main_tip();
    sandbox.worked("s", "echo 1 > a");
    sandbox.worked("other", "echo 1 > other");
    sandbox.hostler(&["merge", "s", "other"]).ok();
    sandbox.commit("dropped", "x");
    sandbox.works_on("s", "echo 2 >> a; echo 2 > b");
    sandbox.hostler(&["merge", "s"]).ok();
    sandbox.git(&["reset", "--hard", &start]);
    assert_eq!(sandbox.changed(&["s"]), ["a", "b"]);
    sandbox.hostler(&["rm", "other"]).exits(REFUSED);
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a", "b"]);
    assert_eq!(read(sandbox.repo.join("a")), "1\n2\n");

    sandbox.commit("a", "changed since");
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());
}

#[test]
fn a_revert_unmerges_work_and_a_rewritten_history_or_a_later_edit_does_not() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["merge", "s"]).ok();
    sandbox.git(&["revert", "--no-edit", "HEAD"]);
    assert!(!sandbox.has_landed("s"));
    sandbox.hostler(&["rm", "s"]).exits(REFUSED).stderr_has("no longer has");
    sandbox.hostler(&["merge", "s"]).ok().stdout_has("merged into main");

    sandbox.git(&["commit", "--amend", "--message", "Reworded"]);
    assert!(sandbox.has_landed("s"));
    sandbox.commit("a", "edited since\n");
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());
    sandbox.hostler(&["rm", "s"]).ok();
}

#[test]
fn a_prune_spares_what_was_removed_as_merged_and_is_so_no_longer() {
    let sandbox = Sandbox::new();
    for name in ["kept", "lost", "forced"] {
        sandbox.worked(name, &format!("echo 1 > {name}"));
    }
    sandbox.hostler(&["merge", "kept", "lost"]).ok();
    sandbox.hostler(&["rm", "kept", "lost"]).ok();
    sandbox.hostler(&["rm", "forced", "--force"]).ok();
    sandbox.git(&["reset", "--hard", "HEAD~1"]);
    sandbox.hostler(&["prune"]).exits(REFUSED).stderr_has("`lost` was removed as merged");
    assert_eq!(column(&sandbox.json(&["ls", "--removed"]), "name"), ["lost"]);
    sandbox.collect_garbage();
    sandbox.hostler(&["restore", "lost"]).ok();
    sandbox.hostler(&["merge", "lost"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "kept", "lost"]);

    sandbox.hostler(&["rm", "lost"]).ok();
    sandbox.git(&["reset", "--hard", "HEAD~1"]);
    assert_eq!(column(&sandbox.json(&["prune", "--force"]), "name"), ["lost"]);
    assert_eq!(sandbox.git(&["for-each-ref", "refs/hostler"]), "");
}

/// `c` is stacked on `b`, and `b` on `a`. Each changes the line that the one before wrote.
fn stack() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.worked("a", "echo 1 > a; echo a > line");
    for (name, base) in [("b", "hostler/a"), ("c", "hostler/b")] {
        let script = format!("echo 1 > {name}; echo {name} > line");
        sandbox.worked_with(name, &["-a", "shell", "--base", base], &script);
    }
    sandbox
}

#[track_caller]
fn assert_all_on_main_and_removable(sandbox: &Sandbox) {
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a", "b", "c", "line"]);
    assert_eq!(read(sandbox.repo.join("line")), "c\n");
    for name in column(&sandbox.json(&["ls"]), "name") {
        assert!(sandbox.has_landed(&name), "{name}");
        sandbox.hostler(&["rm", &name]).ok();
    }
    sandbox.hostler(&["prune"]).ok();
}

#[test]
fn a_stack_follows_its_parent_to_main_in_any_order_and_by_any_strategy() {
    for strategy in ["--squash", "--rebase", "--merge-commit"] {
        let sandbox = stack();
        let dry = sandbox.json(&["merge", "a", "b", "c", "--dry-run", strategy]);
        assert_eq!(column(&dry, "target"), ["main"; 3]);
        assert_eq!(
            column(&sandbox.json(&["merge", "a", "b", "c", strategy]), "target"),
            ["main"; 3]
        );
        assert_all_on_main_and_removable(&sandbox);
    }
    let sandbox = stack();
    let merged = sandbox.json(&["merge", "c", "b", "a"]);
    assert_eq!(column(&merged, "target"), ["hostler/b", "hostler/a", "main"]);
    assert_all_on_main_and_removable(&sandbox);
}

#[test]
fn a_stack_follows_a_parent_that_is_merged_by_hand_or_is_gone() {
    let sandbox = stack();
    sandbox.hostler(&["rm", "a"]).exits(REFUSED).stderr_has("1 unmerged commit");
    sandbox.sh(&sandbox.repo, "git merge -q --squash hostler/a; git commit -qm a");
    eventually("a new target", || {
        (sandbox.show("b")["workspace"]["repos"][0]["target"] == "main").then_some(())
    });
    for command in [&["merge", "b"][..], &["rm", "b"], &["prune"], &["merge", "c"]] {
        sandbox.hostler(command).ok();
    }
    assert_all_on_main_and_removable(&sandbox);
}

#[test]
fn work_that_landed_on_a_parent_which_is_then_thrown_away_is_not_merged() {
    let sandbox = stack();
    sandbox.hostler(&["merge", "b"]).ok().stdout_has("merged into hostler/a");
    sandbox.hostler(&["rm", "a", "--force"]).ok();
    assert!(!sandbox.has_landed("b"));
    sandbox.hostler(&["rm", "b"]).exits(REFUSED);
}

#[test]
fn keep_going_passes_a_failure_and_skips_what_is_stacked_on_it() {
    let sandbox = stack();
    sandbox.worked("apart", "echo 1 > apart");
    sandbox.commit("line", "theirs\n");
    let results = sandbox
        .hostler(&["merge", "a", "b", "c", "apart", "--keep-going", "--json"])
        .exits(FAILED)
        .json();
    assert_eq!(column(&results, "status"), ["conflict", "skipped", "skipped", "merged"]);
    assert_eq!(results[0]["error"]["files"], json!(["line"]));
    let again = sandbox.hostler(&["merge", "a", "b", "--keep-going"]).exits(FAILED);
    again.stderr_has("a: these files conflict").stderr_has("b: it is stacked on `a`");
    assert_eq!(sandbox.paths_in("hostler/a"), ["README.md", "a", "line"]);
}

#[test]
fn after_a_squash_upstream_the_diff_and_the_next_merge_have_only_new_work() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    sandbox.works_on("s", "echo 2 > a; echo 2 > b");
    sandbox.commit("earlier", "x");
    sandbox.sh(&sandbox.repo, "git merge -q --squash hostler/s; git commit -qm 'A pull request'");
    assert!(sandbox.has_landed("s") && sandbox.changed(&["s"]).is_empty());

    sandbox.works_on("s", "echo 3 > a");
    assert_eq!(
        (sandbox.changed(&["s"]), &sandbox.work("s")["conflicts"]),
        (vec!["a".into()], &json!([]))
    );
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(sandbox.repo.join("a")), "3\n");
}

#[test]
fn a_change_that_differs_from_the_targets_only_in_white_space_is_not_merged() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo '    x' > README.md");
    sandbox.commit("README.md", "  x\n");
    assert!(!sandbox.has_landed("s"));
    sandbox.hostler(&["merge", "s"]).exits(FAILED);
}

#[test]
fn work_that_has_landed_on_its_target_can_still_go_to_another_branch() {
    let sandbox = Sandbox::new();
    sandbox.git(&["branch", "release"]);
    sandbox.commit("feature", "only on main");
    sandbox.worked("s", "echo 1 > fix");
    sandbox.hostler(&["merge", "s"]).ok();
    sandbox.hostler(&["merge", "s", "--into", "release"]).ok().stdout_has("merged into release");
    assert_eq!(sandbox.paths_in("release"), ["README.md", "fix"]);
    assert!(sandbox.has_landed("s"));
}

#[test]
fn a_branch_that_the_user_makes_as_a_merge_lands_does_not_move() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    let (tip, latch) = (sandbox.main_tip(), sandbox.latch("files"));
    let once = format!(
        "[ $PWD = {} -a -e a ] || exit 0; rm $0; {}",
        sandbox.repo.display(),
        latch.script()
    );
    sandbox.git_hook("post-index-change", &once);
    let merge = sandbox.spawn(&["merge", "s"]);
    latch.reached();
    sandbox.git(&["checkout", "-b", "feature"]);
    latch.open();
    merge.finish().ok();
    assert_eq!(
        (sandbox.git(&["rev-parse", "feature"]), sandbox.git(&["status", "--short"])),
        (tip, String::new())
    );
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a"]);
}

#[test]
fn a_commit_that_the_user_makes_as_a_merge_lands_is_built_on() {
    for passes_again in [true, false] {
        let sandbox = Sandbox::new();
        let check = if passes_again { "true" } else { "test ! -e mine" };
        sandbox.commit(".hostler.toml", format!("check = '{check}'"));
        sandbox.hostler(&["trust"]).ok();
        sandbox.worked("s", "echo 1 > a; echo 2 > README.md");
        let (repo, latch) = (&sandbox.repo, sandbox.latch("files"));
        let once =
            format!("[ $PWD = {} -a -e a ] || exit 0; rm $0; {}", repo.display(), latch.script());
        sandbox.git_hook("post-index-change", &once);
        let merge = sandbox.spawn(&["merge", "s"]);
        latch.reached();
        sandbox.sh(repo, "echo > mine; git add mine; git commit -qm mine mine");
        latch.open();
        merge.finish().exits(if passes_again { 0 } else { FAILED });

        assert_eq!(sandbox.git(&["status", "--short"]), "");
        assert!(repo.join("mine").exists());
        assert_eq!(
            (repo.join("a").exists(), sandbox.has_landed("s")),
            (passes_again, passes_again)
        );
    }
}

#[test]
fn to_undo_a_change_that_the_target_has_too_is_a_conflict() {
    let sandbox = Sandbox::new();
    let lines = |first, last| format!("printf '{first}\\n2\\n3\\n4\\n{last}\\n' > f");
    sandbox.commit("f", "1\n2\n3\n4\n5\n");
    sandbox.worked("a", &lines("one", "5"));
    sandbox.worked("b", &lines("one", "5"));
    sandbox.works_on("b", &lines("1", "five"));
    sandbox.hostler(&["merge", "a", "b"]).exits(FAILED).stderr_has("undo a change");
    assert_eq!(sandbox.work("b")["conflicts"], json!(["f"]));

    sandbox.works_on("b", "git merge -q --no-edit main");
    sandbox.hostler(&["merge", "b"]).ok();
    assert_eq!(read(sandbox.repo.join("f")), "one\n2\n3\n4\nfive\n");
}

#[test]
fn an_edit_during_the_check_of_uncommitted_work_is_new_work() {
    for strategy in ["--squash", "--rebase", "--merge-commit"] {
        let sandbox = Sandbox::new();
        let options = ["-a", "shell", "--no-auto-commit"];
        let dir = sandbox.worked_with("s", &options, "echo 1 > README.md; echo 1 > debug");
        let edit = format!("cd {}; rm -f debug; echo 2 > README.md", dir.display());
        sandbox.repo_settings(&format!("check = '{edit}'"));
        sandbox.hostler(&["merge", "s", strategy]).ok();
        assert_eq!(sandbox.changed(&["s"]), ["README.md", "debug"], "{strategy}");

        sandbox.sh(&dir, "git commit -qam later");
        sandbox.hostler(&["merge", "s", strategy]).ok();
        assert!(!sandbox.repo.join("debug").exists(), "{strategy}");
        assert_eq!(read(sandbox.repo.join("README.md")), "2\n");
    }
}

#[test]
fn a_stack_follows_a_parent_that_is_merged_by_hand_and_removed_at_once() {
    let sandbox = stack();
    sandbox.hostler(&["daemon", "stop"]).ok();
    sandbox.sh(&sandbox.repo, "git merge -q --squash hostler/a; git commit -qm a");
    for command in [&["rm", "a"][..], &["prune"], &["merge", "b", "c"]] {
        sandbox.hostler(command).ok();
    }
    assert_all_on_main_and_removable(&sandbox);
}

#[test]
fn a_stacked_session_does_not_land_alone_once_its_parents_merge_is_undone() {
    let sandbox = Sandbox::new();
    sandbox.worked("a", "echo 1 > a");
    sandbox.worked_with("b", &["-a", "shell", "--base", "hostler/a"], "echo 1 > b");
    sandbox.hostler(&["merge", "a"]).ok();
    eventually("a new target", || {
        (sandbox.show("b")["workspace"]["repos"][0]["target"] == "main").then_some(())
    });
    sandbox.git(&["reset", "--hard", "HEAD~1"]);
    sandbox.hostler(&["merge", "b"]).exits(REFUSED).stderr_has("whose merge has been undone");
    sandbox.hostler(&["merge", "a", "b", "--dry-run"]).ok();
    sandbox.hostler(&["merge", "a", "b"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a", "b"]);
}
