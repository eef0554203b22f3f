//! Models, modes and policies.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{
    agent::Agent,
    mocked::{Mocked, shell},
};
use crate::support::{NEEDS_A_PERSON, SESSION, json_lines, write_file};

/// Codex offers an effort only for a model that it knows.
const CODEX_MODEL: &str = "gpt-6.2-sol";

/// The last request to the model that was no side call.
fn last_request(rig: &Mocked) -> Value {
    let log = json_lines(&fs::read_to_string(rig.sandbox.root.join("model.jsonl")).unwrap());
    // Codex lists a model's tools elsewhere if it knows the model, and asks another for a title.
    let is_main = |body: &Value| body["tools"][0].is_object() || body["model"] == CODEX_MODEL;
    log.into_iter().rfind(|request| is_main(&request["body"])).unwrap()
}

pub fn effort_survives_a_stop(rig: &Mocked) {
    let (model, field) = match rig.agent {
        Agent::Claude => ("opus", "/body/output_config/effort"),
        _ => (CODEX_MODEL, "/body/reasoning/effort"),
    };
    rig.run(&["--model", model, "--set", "effort=low"], "SAY one").ok();
    rig.act("stop").ok();
    rig.send(&[], "SAY two").ok();
    assert_eq!(last_request(rig).pointer(field), Some(&json!("low")));
    assert_eq!(rig.session()["settings"]["effort"], "low");
}

pub fn what_its_commands_set_survives_a_stop(rig: &Mocked) {
    rig.run(&[], "/model sonnet").ok();
    rig.send(&[], "/effort low").ok();
    rig.act("stop").ok();
    rig.send(&[], "SAY two").ok();
    let request = last_request(rig)["body"].take();
    assert!(request["model"].to_string().contains("sonnet"), "{}", request["model"]);
    assert_eq!(request["output_config"]["effort"], "low");
    assert_eq!(rig.session()["settings"]["effort"], "low");
}

pub fn it_takes_instructions_and_says_what_else_it_has(rig: &Mocked) {
    let extra = rig.root.join("extra");
    fs::create_dir(&extra).unwrap();
    let flags = ["--instructions", "Answer in rhyme.", "--add-dir", extra.to_str().unwrap()];
    let run = rig.run(&flags, "SAY one").ok();

    assert!(last_request(rig).to_string().contains("Answer in rhyme."));
    let (takes_directories, settings, login): (_, &[&str], _) = match rig.agent {
        Agent::Codex => (true, &["collaboration_mode", "mode", "model"], "api-key"),
        Agent::Claude => (true, &["effort", "fast", "mode", "model", "ultracode"], "console-login"),
        Agent::Gemini => (false, &["mode", "model"], "gemini-api-key"),
        Agent::OpenCode => (false, &["mode", "model"], "opencode-login"),
        Agent::Qwen => (false, &["mode", "model"], "openai"),
    };
    assert_eq!(last_request(rig).to_string().contains("/extra"), takes_directories);
    assert_eq!(run.stderr.contains("further directories are left out"), !takes_directories);
    assert_eq!(Vec::from_iter(rig.session()["settings"].as_object().unwrap().keys()), settings);
    rig.hostler(&["login", rig.agent.name(), "--method", "?"])
        .stderr_has(&format!("--method {login} "));
}

pub fn a_copied_profile_is_held_to_the_policy(rig: &Mocked) {
    rig.configure("[agents.codex-work]\ncommand = ['codex-acp']");
    let prompt = "RUN echo unasked > unasked.txt";
    rig.hostler(&["run", "-a", "codex-work", "-n", SESSION, "--approve", "deny", prompt]).ok();
    assert!(!rig.workspace(SESSION).join("unasked.txt").exists());
    assert_eq!(rig.session()["settings"]["mode"], "read-only");
}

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
    let request = last_request(rig);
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
