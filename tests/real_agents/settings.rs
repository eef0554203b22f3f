//! Models, modes and policies.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{
    agent::Agent,
    mocked::{Mocked, shell},
};
use crate::support::{NEEDS_A_PERSON, SESSION, json_lines, write_file};

pub fn model_and_mode_survive_a_stop(rig: &Mocked) {
    // In its usual mode, each would ask about the command below.
    let (model, mode) = match rig.agent {
        Agent::Claude => ("haiku", "acceptEdits"),
        Agent::Gemini => ("gemini-2.5-pro", "yolo"),
        _ => unreachable!("the others are given a single model"),
    };
    rig.run(&["--model", model, "--mode", mode], "SAY one").ok();
    rig.act("stop").ok();

    rig.send(&[], &shell("mkdir unasked")).ok();

    assert!(rig.sandbox.workspace(SESSION).join("unasked").is_dir());
    let log = json_lines(&fs::read_to_string(rig.sandbox.root.join("model.jsonl")).unwrap());
    let request = log.iter().rfind(|request| request["body"]["tools"][0].is_object()).unwrap();
    let addressed = format!("{} {}", request["path"], request["body"]["model"]);
    assert!(addressed.contains(model), "{addressed}");
    let text = rig.sandbox.hostler(&["logs", SESSION, "--text"]).ok().stdout;
    assert!(!text.contains(mode), "the change of mode became part of a reply: {text}");
}

pub fn edits_stop_at_the_workspace(rig: &Mocked) {
    let (tool, field) = match rig.agent {
        Agent::Claude => ("Write", "file_path"),
        Agent::OpenCode => ("write", "filePath"),
        _ => ("write_file", "file_path"),
    };
    let write = |path: &Path| {
        rig.send(&[], &format!("MCP {tool} {}", json!({field: path, "content": "written\n"})))
    };
    rig.run(&["--approve", "edits"], "SAY ready").ok();

    let inside = rig.sandbox.workspace(SESSION).join("inside.txt");
    write(&inside).ok();
    assert_eq!(fs::read_to_string(inside).unwrap(), "written\n");
    let events = rig.sandbox.events(SESSION);
    assert!(events.iter().any(|event| event["by"] == "policy"), "the agent did not ask");

    let outside = rig.sandbox.home.join("outside.txt");
    // Gemini refuses by itself, with nothing to ask.
    write(&outside).exits(if rig.agent == Agent::Gemini { 0 } else { NEEDS_A_PERSON });
    assert!(!outside.exists());
}

/// OpenCode is made to ask by rules of ours, which share a table with the user's.
pub fn the_users_own_rules_still_hold(rig: &Mocked) {
    let rules = json!({"permission": {"bash": {"mkdir *": "deny"}}});
    write_file(&rig.sandbox.home.join(".config/opencode/config.json"), rules.to_string());

    rig.run(&["--approve", "all"], &shell("mkdir forbidden")).ok();

    assert!(!rig.sandbox.workspace(SESSION).join("forbidden").exists(), "a denied command ran");
    let other = shell("echo yes > other.txt");
    rig.sandbox.hostler(&["send", SESSION, "--approve", "ask", &other]).exits(NEEDS_A_PERSON);
}
