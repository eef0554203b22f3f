//! A place has a repository of its own, so its branches and the project's can part.

use std::fs;

use super::Far;
use crate::support::{REFUSED, write_file, write_script};

const COMMIT: &str = "git add -A; git commit -qm work";

fn lose_places(far: &Far, session: &str) {
    far.hostler(&["stop", session]).ok();
    far.places().into_iter().for_each(|place| fs::remove_dir_all(place).unwrap());
}

#[test]
fn an_agent_on_the_target_does_not_undo_its_new_commits() {
    let far = Far::new();
    far.worked_there("s", "shell", "! git checkout -q main");
    far.works_on("s", "git checkout -q --ignore-other-worktrees main");
    far.commit("users", "1");
    far.works_on("s", "echo 1 > agents");
    far.hostler(&["merge", "s"]).ok();
    assert_eq!(far.paths_in("main"), ["README.md", "agents", "users"]);
}

#[test]
fn what_landed_on_its_branch_while_it_had_no_place_moves_with_it() {
    let far = Far::new();
    let prompt = format!("echo 1 > done; {COMMIT}; echo 1 > dirty");
    far.worked_with("s", &["--agent", "shell", "--no-auto-commit"], &prompt);
    let stacked = ["--agent", "shell", "--base", "hostler/s", "--target", "hostler/s"];
    far.worked_with("child", &stacked, "echo 1 > childs");
    far.hostler(&["move", "s", "--to", "far"]).ok();
    far.hostler(&["merge", "child"]).ok();
    far.hostler(&["move", "s", "--to", "local"]).ok();
    assert_eq!(far.works_on("s", "git branch --show-current"), "hostler/s\n");
    far.hostler(&["merge", "s"]).ok();
    assert_eq!(far.paths_in("main"), ["README.md", "childs", "dirty", "done"]);
}

#[test]
fn commits_that_it_cannot_follow_keep_it_from_landing_wherever_it_goes() {
    let far = Far::new();
    far.worked_with("s", &["--on", "far", "--agent", "shell", "--no-auto-commit"], "echo 1 > both");
    far.git(&["switch", "--quiet", "hostler/s"]);
    far.commit("both", "2");
    far.git(&["switch", "--quiet", "main"]);
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("has commits here");
    far.hostler(&["archive", "s"]).ok();
    far.hostler(&["restore", "s"]).ok();
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("has commits here");
    far.hostler(&["move", "s", "--to", "local"]).ok();
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("lacks commits of `hostler/s`");
}

#[test]
fn half_of_a_rebase_neither_moves_nor_lands() {
    let far = Far::new();
    far.worked_there("s", "shell", "echo 1 > first");
    far.works_on("s", "echo 1 > second");
    far.commit("users", "1");
    far.works_on("s", "! git rebase main -x false");
    far.hostler(&["move", "s", "--to", "local"]).exits(REFUSED).stderr_has("middle of a rebase");
    lose_places(&far, "s");
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("lacks commits of `hostler/s`");
    far.hostler(&["move", "s", "--to", "local"]).ok();
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("lacks commits of `hostler/s`");
}

#[test]
fn stashes_and_other_branches_outlive_their_place() {
    let far = Far::new();
    let prompt = format!(
        "git switch -qc part; echo 1 > part; {COMMIT}; git switch -q -
         for it in older newer; do echo $it > stashed; git stash -qu; done"
    );
    far.worked_there("s", "shell", &prompt);
    far.hostler(&["archive", "s"]).ok();
    far.hostler(&["restore", "s"]).ok();
    let found = far.works_on("s", "git show part:part; git stash pop >/dev/null; cat stashed");
    assert_eq!(found, "1\nnewer\n");

    far.hostler(&["move", "s", "--to", "local"]).ok();
    assert!(far.notices("s").contains(&"kept_aside".to_owned()));
    let kept = far.git(&["for-each-ref", "--format=%(parent)", "refs/hostler/workspaces/*/aside"]);
    assert_eq!(kept.split_whitespace().count(), 2);
}

#[test]
fn a_branch_that_is_moved_back_at_home_does_not_land_what_was_taken_off() {
    let far = Far::new();
    far.worked_there("s", "shell", "echo 1 > wanted");
    far.works_on("s", "echo 1 > secret");
    far.git(&["branch", "--force", "hostler/s", "hostler/s~"]);
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("moved back");
    far.works_on("s", "git reset -q --hard home/hostler/s");
    far.hostler(&["merge", "s"]).ok();
    assert_eq!(far.paths_in("main"), ["README.md", "wanted"]);
}

#[test]
fn a_branch_that_the_agent_has_renamed_is_not_pushed_as_it_was() {
    let far = Far::new();
    far.git(&["init", "--quiet", "--bare", "../origin"]);
    far.git(&["remote", "add", "origin", "../origin"]);
    far.worked_there("s", "shell", "echo 1 > a");
    far.works_on("s", "git branch -m other; echo 2 > a");
    far.hostler(&["push", "s"]).exits(4).stderr_has("no branch `hostler/s`");
}

#[test]
fn a_merge_from_a_lost_place_says_so() {
    let far = Far::new();
    far.worked_there("s", "shell", "echo 1 > a");
    lose_places(&far, "s");
    far.hostler(&["merge", "s"]).ok().stderr_has("its last checkpoint");
}

#[test]
fn ignore_rules_tags_and_a_hooks_helper_go_along() {
    let far = Far::new();
    let rules = far.root.join("ignore");
    write_file(&rules, "*.secret");
    far.git(&["config", "core.excludesFile", rules.to_str().unwrap()]);
    far.git(&["tag", "--annotate", "--message", "one", "v1"]);
    write_file(&far.repo.join(".git/hooks/common.sh"), "true");
    write_script(&far.repo.join(".git/hooks/pre-commit"), r#". "${0%/*}/common.sh""#);
    far.worked_there("s", "shell", "echo 1 > a.secret; git describe > version");
    assert_eq!(far.paths_in("hostler/s"), ["README.md", "version"]);
    assert_eq!(far.git(&["show", "hostler/s:version"]).trim(), "v1");
    far.hostler(&["doctor"]).ok();
}

#[test]
fn a_hook_that_a_node_has_written_lands_only_once_it_is_allowed() {
    let far = Far::new();
    far.git(&["config", "core.hooksPath", ".githooks"]);
    far.worked_there("s", "shell", "mkdir .githooks; echo true > .githooks/post-merge");
    far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has(".githooks/post-merge");
    far.hostler(&["merge", "s", "--allow", "protected"]).ok();
}

#[test]
fn history_that_a_shallow_clone_gains_reaches_the_node() {
    let far = Far::new();
    far.commit("a", "1");
    far.commit("b", "1");
    let (url, clone) = (format!("file://{}", far.repo.display()), far.root.join("clone"));
    let clone = clone.to_str().unwrap();
    far.git(&["clone", "--quiet", "--depth", "1", &url, clone]);
    let count = |name: &str| {
        let run = ["-C", clone, "run", "--on", "far", "-a", "shell", "-n", name];
        far.hostler(&[&run[..], &["git rev-list --count HEAD"]].concat())
            .ok()
            .stdout
            .trim()
            .to_owned()
    };
    assert_eq!(count("first"), "1");
    far.git(&["-C", clone, "fetch", "--quiet", "--unshallow"]);
    assert_eq!(count("second"), far.git(&["rev-list", "--count", "HEAD"]));
}

#[test]
fn so_does_a_hook_that_git_finds_by_an_absolute_path_or_a_link() {
    for set_up in [
        "git config core.hooksPath $PWD/hooks",
        "rm -rf .git/hooks; /bin/ln -s ../hooks .git/hooks",
        "mkdir -p .git/hooks; /bin/ln -s ../../hooks/reference-transaction .git/hooks",
    ] {
        let far = Far::new();
        far.sh(&far.repo, set_up);
        far.worked_there("s", "shell", "mkdir hooks; echo true > hooks/reference-transaction");
        far.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("they are git hooks");
        far.worked_there("t", "shell", "echo 1 > a");
        far.hostler(&["merge", "t"]).ok();
    }
}
