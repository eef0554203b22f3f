//! An agent that delegates through Hostler's own MCP server.

use serde_json::json;

use super::mocked::Mocked;
use crate::support::{NEEDS_A_PERSON, SESSION};

pub fn a_child_is_started_and_its_answer_read(rig: &Mocked) {
    let sandbox = &rig.sandbox;
    let child = json!({"agent": "shell", "name": "child", "prompt": "echo $((6 * 7000 + 42))"});
    // A child can run any command, so starting one must not get around the policy.
    rig.run(&["--approve", "edits"], &format!("MCP start_session {child}")).exits(NEEDS_A_PERSON);
    sandbox.hostler(&["show", "child"]).exits(4);
    rig.act("approve").ok();
    rig.act("wait").ok();
    assert_eq!(sandbox.show("child")["parent"], rig.session()["id"]);

    let wait = format!("MCP wait_for_session {}", json!({"session": "child"}));
    sandbox.hostler(&["send", SESSION, "--approve", "all", &wait]).ok().stdout_has("42042");

    // Every user of the machine can read a command line.
    let processes = sandbox.json(&["ps", SESSION, "--args"]).to_string();
    assert!(processes.contains("--in-run") && !processes.contains("hrun_"), "{processes}");

    assert_eq!(sandbox.show("child")["live"], true);
    rig.act("stop").ok();
    assert_eq!(sandbox.show("child")["live"], false);
}
