//! The state of the work is measured when it changes, and reading it changes nothing.

use std::fs;

use serde_json::Value;

use crate::support::{
    Api, Sandbox, eventually, files_in, read, system_tool, write_file, write_script,
};

fn listed_work(sandbox: &Sandbox) -> Value {
    sandbox.json(&["ls"])[0]["work"].clone()
}

#[test]
fn a_listing_shows_the_work_and_runs_no_git_in_a_worktree() {
    let sandbox = Sandbox::new();
    let (git, log) = (sandbox.bin.join("git"), sandbox.root.join("git.log"));
    fs::remove_file(&git).unwrap();
    let real = system_tool("git");
    write_script(
        &git,
        &format!("echo $PWD $* >> {}; exec {} \"$@\"", log.display(), real.display()),
    );
    sandbox.worked("s", "echo 1 > a; echo 2 > README.md");
    eventually("a measurement", || (listed_work(&sandbox)["files_changed"] == 2).then_some(()));
    sandbox.commit("README.md", "theirs");
    eventually("another", || (listed_work(&sandbox)["behind"] == 1).then_some(()));
    assert_eq!(listed_work(&sandbox)["conflicts"][0], "README.md");

    write_file(&log, "");
    assert_eq!(Api::of(&sandbox).get("/v1/sessions").expect(200)["items"][0]["name"], "s");
    sandbox.hostler(&["ls"]).ok();
    assert_eq!(read(&log), "");
}

#[test]
fn no_read_adds_an_object_to_the_repository() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let objects = || files_in(&sandbox.repo.join(".git/objects"));
    let before = objects();
    for round in 0..2 {
        write_file(&dir.join("growing"), "x".repeat(1000 << round));
        sandbox.hostler(&["ls"]).ok();
        assert_eq!(sandbox.changed(&["s"]), ["a", "growing"]);
        let reviewed = Api::of(&sandbox).get("/v1/sessions?review=true").expect(200);
        assert_eq!(reviewed["items"][0]["work"]["files_changed"], 2);
    }
    assert_eq!(objects(), before);
}

#[test]
fn a_merge_by_hand_starts_the_session_that_needs_it_with_nobody_looking() {
    let sandbox = Sandbox::new();
    let started = sandbox.latch("started");
    sandbox.worked("a", "echo 1 > a");
    let prompt = format!("test -e a && {}", started.open_command());
    sandbox.hostler(&["run", "-a", "shell", "-n", "b", "--needs", "a", "--detach", &prompt]).ok();
    sandbox.git(&["merge", "hostler/a"]);
    started.until_open();
}

#[test]
fn a_review_knows_of_a_merge_by_hand_at_once() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "echo 1 > a");
    let api = Api::of(&sandbox);
    sandbox.git(&["merge", "hostler/s"]);
    let reviewed = api.get("/v1/sessions/s?review=true").expect(200);
    assert_eq!(reviewed["workspace"]["repos"][0]["landed"], true);
}

#[test]
fn a_measurement_that_fails_is_tried_again() {
    let sandbox = Sandbox::new();
    let (fault, failed) = (sandbox.root.join("fault"), sandbox.latch("failed"));
    sandbox.commit(".gitattributes", "a filter=flaky\n");
    let clean =
        format!("if [ -e {} ]; then {}; exit 1; fi; cat", fault.display(), failed.open_command());
    for (key, value) in [("clean", &*clean), ("smudge", "cat"), ("required", "true")] {
        sandbox.git(&["config", &format!("filter.flaky.{key}"), value]);
    }
    let dir = sandbox.worked("first", "echo 1 > a");
    sandbox.hostler(&["run", "-a", "shell", "-n", "next", "--needs", "first", "true"]).ok();
    crate::support::write_file(&fault, "");
    crate::support::write_file(&dir.join("a"), "1\n");
    sandbox.git(&["update-ref", "refs/heads/main", "hostler/first"]);
    failed.until_open();
    crate::support::eventually("the measurement to fail", || {
        let log = crate::support::read(sandbox.hostler_home.join("daemon.log"));
        log.contains("measuring the work: ").then_some(())
    });
    std::fs::remove_file(fault).unwrap();
    crate::support::eventually("the session to start", || {
        (sandbox.show("next")["status"] == "completed").then_some(())
    });
}
