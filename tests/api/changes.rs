//! The stream of changes to all sessions.

use serde_json::{Value, json};

use super::access::inside;
use crate::support::{Api, Response, Sandbox};

fn follow(api: &Api) -> Response {
    let mut changes = api.stream("/v1/changes");
    assert_eq!(changes.change(), Some(json!({"kind": "reset"})));
    changes
}

fn until(changes: &mut Response, matches: impl Fn(&Value) -> bool) -> Value {
    std::iter::from_fn(|| changes.change()).find(matches).expect("the stream ended")
}

#[test]
fn it_shows_each_step_of_a_sessions_life() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let id =
        sandbox.json(&["run", "--draft", "--name", "s", "write a.txt a\nask"])["session"]["id"]
            .take();
    for (command, field, value) in [
        (&["run", "--draft", "--name", "new", "say hi"][..], "/name", json!("new")),
        (&["start", "s"], "/status", json!("waiting")),
        (&["approve", "s"], "/status", json!("completed")),
        (&["stop", "s"], "/live", json!(false)),
        (&["merge", "s"], "/workspace/repos/0/landed", json!(true)),
    ] {
        // A stream of its own, so that no earlier step's change can stand in for this one's.
        let mut changes = follow(&api);
        sandbox.hostler(command).ok();
        until(&mut changes, |change| change["session"].pointer(field) == Some(&value));
    }
    for (command, is_archived) in [("archive", true), ("restore", false)] {
        let mut changes = follow(&api);
        sandbox.hostler(&[command, "s"]).ok();
        until(&mut changes, |change| change["session"]["archived_at"].is_string() == is_archived);
    }
    let mut changes = follow(&api);
    sandbox.hostler(&["rm", "s"]).ok();
    assert_eq!(until(&mut changes, |change| change["kind"] == "removed")["id"], id);
    sandbox.hostler(&["daemon", "stop"]).ok();
    changes.wait_for_end();
}

#[test]
fn a_session_that_is_still_being_created_is_not_reported_as_removed() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("checkout");
    sandbox.git_hook("post-checkout", &format!("case $PWD in *slow*) {};; esac", latch.script()));
    let mut changes = follow(&Api::of(&sandbox));
    let mut with_operations = Api::of(&sandbox).stream("/v1/changes?operations=true");
    assert_eq!(with_operations.change(), Some(json!({"kind": "reset"})));
    let run = sandbox.spawn(&["run", "--draft", "--name", "slow", "say hi"]);
    latch.reached();
    assert_eq!(with_operations.change(), Some(json!({"kind": "operations"})));
    // Whatever was said of `slow` comes no later than the batch that has this one.
    sandbox.hostler(&["run", "--name", "quick", "say hi"]).ok();
    let mut until_shown = |name: &str, status: &str| {
        until(&mut changes, |change| {
            assert_eq!(change["kind"], "session", "{change}");
            change["session"]["name"] == name && change["session"]["status"] == status
        })
    };
    until_shown("quick", "completed");
    latch.open();
    run.finish().ok();
    until_shown("slow", "draft");
}

#[test]
fn a_run_sees_only_the_sessions_that_it_reaches() {
    let sandbox = Sandbox::new();
    let mut changes = follow(&inside(&sandbox, "own"));
    sandbox.hostler(&["run", "--name", "other", "say hi"]).ok();
    sandbox.hostler(&["rm", "other"]).ok();
    sandbox.hostler(&["send", "own", "ask"]).exits(5);
    until(&mut changes, |change| {
        assert_eq!(change["session"]["name"], "own", "{change}");
        change["session"]["status"] == "waiting"
    });
}
