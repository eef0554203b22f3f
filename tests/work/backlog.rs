//! Sessions that wait: for a person, for others' merges, or for a place.

use serde_json::json;

use crate::support::{Sandbox, column, write_file};

#[test]
fn a_session_starts_from_the_result_once_all_that_it_needs_are_merged() {
    let sandbox = Sandbox::new();
    sandbox.worked("a", "echo 1 > a");
    sandbox.worked("b", "echo 2 > b");
    sandbox.worked("idle", "true");
    let needs = ["--needs", "a", "--needs", "b", "--needs", "idle"];
    sandbox
        .hostler(&[&["run", "-a", "shell", "-n", "c", "-d", "cat a b > c"], &needs[..]].concat())
        .ok();
    sandbox.hostler(&["ls"]).ok().stdout_has("needs a, b, idle");
    sandbox.hostler(&["merge", "a", "idle"]).ok();
    sandbox.daemon().kill();
    let waiting = sandbox.show("c");
    assert_eq!(column(&waiting["needs"], "name"), ["b"]);
    assert_eq!(
        (&waiting["blocked"]["code"], &waiting["runs"]),
        (&json!("needs_unmet"), &json!([]))
    );

    sandbox.hostler(&["merge", "b"]).ok();
    sandbox.hostler(&["wait", "c"]).ok();
    assert_eq!(sandbox.changed(&["c"]), ["c"]);
}

#[test]
fn work_that_is_merged_by_hand_releases_it_but_an_agent_that_catches_up_does_not() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("go");
    sandbox.worked("a", "true");
    sandbox.commit("later", "x");
    sandbox.hostler(&["run", "-a", "shell", "-n", "b", "-d", "--needs", "a", "cat a"]).ok();
    let work = format!("git merge -q main; {}; echo 1 > a", latch.script());
    let turn = sandbox.spawn(&["send", "a", &work]);
    latch.reached();
    sandbox.hostler(&["ls"]).ok();
    assert_eq!(column(&sandbox.show("b")["needs"], "name"), ["a"]);

    latch.open();
    turn.finish().ok();
    sandbox.checkpointed("a");
    sandbox.git(&["merge", "--quiet", "hostler/a"]);
    sandbox.hostler(&["ls"]).ok();
    sandbox.hostler(&["wait", "b"]).ok();
}

#[test]
fn cycles_and_needs_that_cannot_be_met_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "a", "--draft", "say a"]).ok();
    sandbox.hostler(&["run", "-n", "b", "-d", "--needs", "a", "say b"]).ok();
    sandbox.hostler(&["run", "-n", "c", "-d", "--needs", "b", "say c"]).ok();
    sandbox.hostler(&["needs", "a", "c"]).exits(2).stderr_has("cycle");
    sandbox.hostler(&["run", "-n", "d", "--needs", "d", "say d"]).exits(2).stderr_has("cycle");
    sandbox.hostler(&["run", "--needs", "nobody", "say d"]).exits(4);
    sandbox.hostler(&["run", "-n", "here", "--here", "--draft", "say here"]).ok();
    sandbox.hostler(&["needs", "a", "here"]).exits(2).stderr_has("never be merged");
    sandbox.hostler(&["merge", "a"]).ok();
    assert_eq!(column(&sandbox.show("b")["needs"], "name"), ["a"], "a draft has not landed");
    assert!(sandbox.trace().is_empty());

    sandbox.hostler(&["rm", "b"]).ok();
    sandbox.hostler(&["show", "c"]).ok().stdout_has("hostler needs c --none");
    sandbox.hostler(&["needs", "c", "--none"]).ok();
    sandbox.hostler(&["wait", "c"]).ok();
}

#[test]
fn a_draft_waits_for_its_start_and_turns_for_a_place_in_order() {
    let sandbox = Sandbox::new();
    sandbox.configure("max_running = 1");
    let go = sandbox.root.join("go");
    sandbox.hostler(&["run", "-n", "draft", "--draft", "say draft"]).ok();
    let first = format!("say begun\nawait {}", go.display());
    sandbox.hostler(&["run", "-n", "first", "-d", &first]).ok();
    sandbox.follow("first").until_text("begun");
    sandbox.hostler(&["run", "-n", "second", "-d", "say second"]).ok();
    assert_eq!(column(&sandbox.json(&["ls"]), "status"), ["queued", "running", "draft"]);
    sandbox.hostler(&["start", "draft"]).ok();
    write_file(&go, "");
    sandbox.hostler(&["wait", "first", "second", "draft"]).ok();
    let prompts = sandbox.received("session/prompt");
    let prompts: Vec<_> = prompts.iter().map(|call| &call["prompt"][0]["text"]).collect();
    assert_eq!(prompts, [&first, "say second", "say draft"]);
}
