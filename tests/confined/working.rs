//! A sandboxed session does what any other does.

use serde_json::json;

use super::world::World;
use crate::support::{column, eventually, fixture, read, write_file};

#[test]
fn git_works_inside_and_changes_only_the_sessions_branch_at_home() {
    let world = World::of_ordinary_user();
    world.install_git_submodule();
    world.sh(
        &world.root,
        "git init -q part; cd part; echo 1 > inner; git add .; git commit -qm part",
    );
    world.git(&["-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../part"]);
    world.git(&["commit", "--message", "Add part"]);
    world.confined("s", &[], "echo 1 > a");
    world.commit("users", "1");
    let refs = || {
        world.git(&[
            "for-each-ref",
            "refs/heads/main",
            "refs/heads/side",
            "refs/tags",
            "refs/stash",
        ])
    };
    let before = refs();
    let script = "set -e; echo 2 > b; git stash -qu; git rebase -q main; git stash pop >/dev/null; git add b
                  git commit -qm Mine; git tag v9; git branch side; git update-ref refs/heads/main HEAD~
                  git status --short; git submodule --quiet foreach 'cat inner'; cat users";
    assert_eq!(world.works_on("s", script).trim(), "1\n1");
    assert_eq!(refs(), before);
    world.hostler(&["merge", "s"]).ok();
    assert_eq!(read(world.repo.join("b")), "2\n");
}

#[test]
fn a_gc_at_home_breaks_nothing_inside() {
    let world = World::new();
    world.commit("doomed", "1");
    world.git(&["tag", "--annotate", "--message", "One", "v1"]);
    world.confined("s", &[], "git branch old; echo 1 > a; git stash -qu; echo 2 > b");
    world.commit("later", "1");
    world.works_on("s", "git branch later main");
    world.git(&["tag", "--delete", "v1"]);
    world.git(&["reset", "--hard", "main~2"]);
    world.collect_garbage();
    let script = "set -e; git fsck --full --no-dangling --no-progress; git describe old
                  git show later:later; git stash pop >/dev/null; cat doomed a";
    assert_eq!(world.works_on("s", script), "v1\n111\n");
    // It has copied none of the history.
    assert_eq!(world.sh(&world.sandboxes()[0], "ls node/places/own/source/.git/objects/pack"), "");
}

#[test]
fn the_files_that_are_checked_out_are_not_stored_again_and_a_quick_edit_is_seen() {
    let world = World::new();
    world.commit("same", "1\n");
    world.commit("edited", "2\n");
    world.confined("s", &[], "echo 3 > edited");
    world.checkpointed("s");
    assert_eq!(world.git(&["show", "hostler/s:edited"]), "3");
    let id = world.git(&["rev-parse", "main:same"]);
    let objects = world.sandboxes()[0].join("node/places/own/source/.git/objects");
    assert!(objects.exists() && !objects.join(&id[..2]).join(&id[2..]).exists());
}

#[test]
fn a_commit_that_the_user_has_destroyed_does_not_keep_it_from_being_archived() {
    let world = World::new();
    let commit = world.git(&["commit-tree", "-m", "Unwanted", "HEAD^{tree}"]);
    world.confined("s", &[], &format!("git branch keep {commit}; echo 1 > a"));
    world.checkpointed("s");
    world.collect_garbage();
    world.hostler(&["archive", "s"]).ok();
    world.hostler(&["restore", "s"]).ok();
    assert_eq!(world.works_on("s", "cat a"), "1\n");
}

#[test]
fn a_partial_clone_that_lacks_files_is_named_as_the_cause() {
    let world = World::new();
    world.commit("sub/file", "1");
    world.git(&["config", "uploadpack.allowFilter", "true"]);
    world.sh(&world.root, "git clone -q --filter=blob:none --sparse file://$PWD/repo partial");
    let run = ["-C", "../partial", "run", "--sandbox", "-a", "shell", "cat sub/file"];
    world.hostler(&run).exits(1).stderr_has("git sparse-checkout disable");
    world.sh(&world.root, "git -C partial sparse-checkout disable");
    world.hostler(&run).ok().stdout_has("1");
}

#[test]
fn it_is_forked_rewound_moved_archived_and_restored() {
    let world = World::new();
    world.worked("s", "echo 1 > a");
    world.hostler(&["move", "s", "--to", "sandbox"]).ok();
    world.works_on("s", "echo $HOSTLER_SANDBOX > inside");
    world.works_on("s", "echo 1 > unwanted");
    world.hostler(&["rewind", "s"]).ok();
    world.hostler(&["fork", "s", "-n", "fork", "ls"]).ok().stdout_has("a\ninside\n");
    world.hostler(&["fork", "s", "-n", "free", "--no-sandbox", "true"]).ok();
    let is_confined = |name| world.show(name)["sandbox"] == true;
    assert_eq!(["s", "fork", "free"].map(is_confined), [true, true, false]);
    world.hostler(&["ls"]).ok().stdout_has("shell in a sandbox");

    write_file(&world.workspace("s").join("edited"), "by hand\n");
    world.hostler(&["archive", "s", "fork"]).ok();
    eventually("their directories to go", || world.sandboxes().is_empty().then_some(()));
    assert_eq!(world.running("sandbox-proxy"), []);
    world.hostler(&["restore", "s"]).ok();
    assert_eq!(world.works_on("s", "cat edited inside"), "by hand\n1\n");
    world.hostler(&["move", "s", "--to", "local"]).ok();
    assert_eq!(read(world.workspace("s").join("edited")), "by hand\n");
}

#[test]
fn the_default_confines_and_the_node_can_be_tried() {
    let world = World::new();
    world.configure("sandbox = true");
    world.worked("s", "true");
    assert_eq!(
        (&world.show("s")["node"], &world.show("s")["sandbox"]),
        (&json!("sandbox"), &json!(true))
    );
    let nodes = world.json(&["nodes"]);
    assert_eq!(
        (column(&nodes, "kind"), &nodes[1]["default"]),
        (vec!["local".into(), "sandbox".into()], &json!(true))
    );
    world.hostler(&["nodes", "check", "sandbox"]).ok().stdout_has("shell");
    world.hostler(&["doctor"]).ok().stdout_has("bwrap can make one");
    world.hostler(&["run", "-a", "shell", "--sandbox", "--on", "local", "true"]).exits(2);
}

#[test]
fn goals_attempts_and_schedules_that_approve_all_warn_unless_they_are_confined() {
    let world = World::new();
    world.configure(&format!("[nodes.sandbox]\nread = [{:?}]", fixture("scripted")));
    let goal = ["run", "-a", "scripted", "--until", "test -e a", "write a 1"];
    let every = ["--every", "1d", "-a", "scripted", "write a 1"];
    for (index, (flags, warns)) in [
        (&["--approve", "all"][..], true),
        (&["--approve", "all", "--sandbox"], false),
        (&["--approve", "edits"], false),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("nightly-{index}");
        let attempts = [&goal[..], &["--attempts", "2"]].concat();
        for command in [&goal[..], &attempts, &[&["schedule", "add", &name], &every[..]].concat()] {
            let output = world.hostler(&[command, flags].concat()).ok();
            assert_eq!(output.stderr.contains("no sandbox"), warns, "{output}");
        }
    }
    let fired = world.json(&["schedule", "run", "nightly-1"]);
    assert_eq!(world.show(fired["last"]["session"]["id"].as_str().unwrap())["sandbox"], true);
}

#[test]
fn a_timeout_that_a_sandbox_would_ignore_is_refused() {
    let world = World::new();
    world.configure("[nodes.sandbox]\norphan_after = '1h'");
    world.hostler(&["ls"]).exits(2).stderr_has("uses the top-level `orphan_after`");
}

#[test]
fn what_a_set_up_installs_is_reused_neither_from_a_sandbox_nor_in_one() {
    let world = World::new();
    world.commit(".gitignore", "deps/\n");
    world.repo_settings("setup = 'mkdir -p deps; echo ran >> deps/log'\nreuse = 'deps'");
    assert_eq!(world.confined("first", &[], "cat deps/log").trim(), "ran");
    assert_eq!(read(world.worked("outside", "true").join("deps/log")), "ran\n");
    assert_eq!(read(world.worked("reusing", "true").join("deps/log")), "ran\nran\n");
    assert_eq!(world.confined("second", &[], "cat deps/log").trim(), "ran");
}
