//! Questions and steering.

use serde_json::json;

use super::{agent::Agent, mocked::Mocked};
use crate::support::{NEEDS_A_PERSON, SESSION};

pub fn a_question_is_answered_after_a_kill(rig: &Mocked) {
    let options =
        json!([{"label": "pg", "description": "a"}, {"label": "lite", "description": "b"}]);
    let mut question = json!({"question": "Which one?", "header": "DB", "options": options});
    let (tool, field, value, flags) = match rig.agent {
        Agent::Codex => {
            ("request_user_input", "id", json!("db"), &["--set", "collaboration_mode=plan"][..])
        }
        Agent::Claude => ("AskUserQuestion", "multiSelect", json!(false), &[][..]),
        _ => ("ask_user_question", "multiSelect", json!(false), &[][..]),
    };
    question[field] = value;
    let prompt = format!("MCP {tool} {}", json!({"questions": [question]}));
    let flags = [flags, &["--approve", "all"]].concat();
    rig.run(&flags, &prompt).exits(NEEDS_A_PERSON).stderr_has("Which one?");

    rig.daemon().kill();
    rig.hostler(&["answer", SESSION, "lite"]).ok();

    rig.act("wait").ok();
    let reply = rig.text();
    assert!(reply.contains("RESULT") && reply.contains("lite") && !reply.contains("pg"), "{reply}");
    assert_eq!(rig.runs().len(), 1);
}

pub fn it_offers_its_model_no_way_to_ask(rig: &Mocked) {
    let tools = rig.run(&[], "TOOLS").ok().stdout_has("TOOLS [").stdout.to_lowercase();
    assert!(!tools.contains("question") && !tools.contains("ask_user"), "{tools}");
}

pub fn a_prompt_is_steered_or_said_to_be_queued(rig: &Mocked) {
    rig.run(&["--detach"], "SLOW 4").ok();
    rig.until_text(".");

    let sent = rig.send(&["--steer"], "SAY steered").ok().stdout_has("steered");

    let is_steered = matches!(rig.agent, Agent::Codex | Agent::Claude);
    assert_eq!(sent.stderr.contains("cannot be steered"), !is_steered, "{sent}");
    assert_eq!(rig.turn(2)["steered_into"] == 1, is_steered);
    assert_eq!(rig.statuses(SESSION), ["completed"; 2]);
    assert_eq!(rig.text().matches("steered").count(), 1);
}
