//! What an agent goes on to do after its answer.

use serde_json::json;

use super::{agent::Agent, mocked::Mocked};
use crate::support::{REFUSED, SESSION, column, write_file};

pub fn its_own_work_is_seen_kept_from_merging_and_cancelled(rig: &Mocked) {
    rig.run(&["--approve", "all"], "RUN echo first > first.txt").ok();
    let (wake, mut events) = (rig.latch("wake"), rig.follow(SESSION));
    // The model reads the description, or the goal, when the agent calls it unasked.
    let prompt = match rig.agent {
        Agent::Claude => {
            let call = json!({"command": wake.script(), "run_in_background": true, "description": "x\nSLOW 600\n"});
            format!("MCP Bash {call}")
        }
        _ => "/goal keep going".into(),
    };
    rig.send(&[], &prompt).ok();
    wake.open();

    let turn = events.until(|event| event["code"] == "began_by_itself")["turn"].take();
    events.until(|event| event["kind"] == "text" && event["turn"] == turn);
    write_file(&rig.workspace(SESSION).join("half.txt"), "");
    assert_eq!(
        json!([rig.session()["status"], rig.turn(3)["origin"]]),
        json!(["running", "agent"])
    );
    rig.act("merge").exits(REFUSED);

    rig.act("cancel").ok();

    let ended = events.until_kind("turn_ended");
    assert_eq!(json!([ended["turn"], ended["status"]]), json!([3, "cancelled"]));
    assert!(rig.notices("cancel_escalated").is_empty());
    rig.hostler(&["merge", SESSION, "--dry-run"]).ok().stderr_has("may be half done");
    // A goal that had only been interrupted would take this turn over, or follow it.
    assert_eq!(rig.reply(SESSION, "SAY over"), "over");
    assert_eq!(rig.statuses(SESSION), ["completed", "completed", "cancelled", "completed"]);
}

pub fn a_stop_pauses_its_goal(rig: &Mocked) {
    rig.run(&["--approve", "all"], "/goal keep going").ok();
    let mut events = rig.follow(SESSION);
    events.until(|event| event["kind"] == "text" && event["turn"] == 2);
    rig.act("stop").ok();

    for prompt in ["SLOW 1", "SLOW 1"] {
        rig.send(&[], prompt).ok();
    }
    assert_eq!(rig.statuses(SESSION), ["completed", "cancelled", "completed", "completed"]);

    rig.send(&[], "/goal resume").ok();
    events.until(|event| event["code"] == "began_by_itself");
}

pub fn it_has_no_goals(rig: &Mocked) {
    let tools = rig.run(&[], "TOOLS").ok().stdout_has("TOOLS [").stdout;
    let commands = rig.follow(SESSION).until_kind("commands")["commands"].take();
    assert!(!tools.contains("goal") && !column(&commands, "name").contains(&"goal".into()));
}

pub fn a_sub_agent_is_nested(rig: &Mocked) {
    let task = "RUN echo from-inside";
    let call = match rig.agent {
        Agent::Qwen => {
            let task = json!({"description": "look", "prompt": task, "run_in_background": false});
            format!("MCP agent {task}")
        }
        Agent::Codex => format!("MCP spawn_agent {}", json!({"message": task})),
        _ => {
            let task =
                json!({"description": "look", "prompt": task, "subagent_type": "general-purpose"});
            format!("MCP Agent {task}")
        }
    };
    rig.run(&["--approve", "all"], &call).ok();
    let is_done = |event: &serde_json::Value| {
        event["tool"]["subagent"] == true && event["tool"]["status"] == "completed"
    };
    let subagent = rig.follow(SESSION).until(is_done)["tool"].take();
    assert!(subagent["content"].to_string().contains("from-inside"), "{subagent}");
    assert!(rig.events_of("tool").iter().any(|event| event["tool"]["parent"] == subagent["id"]));
}

pub fn it_cannot_leave_for_a_worktree_of_its_own(rig: &Mocked) {
    let tools = rig.run(&[], "TOOLS").ok().stdout_has("TOOLS [").stdout.to_lowercase();
    assert!(!tools.contains("worktree"), "{tools}");
}

pub fn a_sub_agent_is_one_tool_call(rig: &Mocked) {
    let task = "SAY from-inside";
    let (tool, call) = match rig.agent {
        Agent::Gemini => ("invoke_agent", json!({"agent_name": "generalist", "prompt": task})),
        _ => ("task", json!({"description": "look", "prompt": task, "subagent_type": "general"})),
    };
    rig.run(&["--approve", "all"], &format!("MCP {tool} {call}")).ok().stdout_has("RESULT");
    let calls = rig.events_of("tool");
    assert!(!calls.is_empty() && calls.iter().all(|event| event["tool"]["subagent"].is_null()));
}
