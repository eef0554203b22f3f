//! A conversation that one agent begins and another carries on.

use std::fs;

use super::{
    agent::Agent,
    mocked::{Mocked, shell},
};
use crate::support::{SESSION, json_lines};

#[test]
fn claude_hears_what_was_said_to_codex_and_finds_its_files() {
    let mut rig = Mocked::new(Agent::Codex);
    Agent::Claude.set_up(&mut rig.rig, &rig.model_url);
    rig.run(&["--approve", "all"], &shell("echo from-codex > made.txt; echo $((6 * 7))-marmots"))
        .ok();
    rig.send(&[], "SAY the plan is quince").ok();

    let handoff = ["handoff", SESSION, "--agent", "claude", "RUN cat made.txt"];
    rig.sandbox.hostler(&handoff).ok().stdout_has("RESULT from-codex");
    assert_eq!(rig.session()["agent"], "claude");

    let log = json_lines(&fs::read_to_string(rig.sandbox.root.join("model.jsonl")).unwrap());
    let mut requests = log.iter().map(ToString::to_string);
    let first = requests
        .find(|request| request.contains("RUN cat made.txt") && request.contains("input_schema"));
    let first = first.expect("Claude Code did not call the model");
    // The number is only in what Codex answered.
    for said in ["/messages", "echo from-codex", "42-marmots", "SAY the plan is quince"] {
        assert!(first.contains(said), "no {said:?} in {first}");
    }
}
