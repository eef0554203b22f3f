//! Turns, as an editor sees them.

use serde_json::{Value, json};

use super::editor::Editor;
use crate::support::{Sandbox, each, write_file};

#[test]
fn a_turn_works_in_the_editors_directory_and_shows_in_the_cli() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let plan = json!([{"content": "Step", "status": "pending", "priority": "high"}]);
    let diff = json!([{"type": "diff", "path": "/a", "oldText": "1", "newText": "2"}]);
    let commands = json!([{"name": "review", "description": "Reviews"}]);
    let passed_on = [
        json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": "hm"}}),
        json!({"sessionUpdate": "plan", "entries": plan}),
        json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 0.5, "currency": "EUR"}}),
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "kind": "edit", "status": "completed",
               "content": diff, "locations": [{"path": "/a"}], "rawInput": {"n": 1}}),
    ];
    let script: String = passed_on.iter().map(|update| format!("update {update}\n")).collect();
    assert_eq!(
        editor.prompt(&format!("{script}write note.txt here\nsay done")),
        "wrote note.txtdone"
    );

    for update in &passed_on {
        assert_eq!(editor.updates(update["sessionUpdate"].as_str().unwrap())[0], update);
    }
    assert_eq!(editor.text("user_message_chunk"), "");
    assert_eq!(std::fs::read_to_string(sandbox.repo.join("note.txt")).unwrap(), "here");
    assert_eq!(each(&sandbox.json(&["ls"]), "id"), [editor.session.as_str()]);

    editor.seen.clear();
    sandbox.hostler(&["send", &editor.session, "say from the terminal"]).ok();
    editor.until_text("from the terminal");
    assert_eq!(editor.text("user_message_chunk"), "say from the terminal");
    editor.quit();
}

#[test]
fn a_long_stream_arrives_whole_and_before_the_answer() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let text = editor.prompt("stream 20000");
    assert_eq!(text.lines().count(), 20_000);
    assert_eq!(text, sandbox.hostler(&["logs", &editor.session, "--text"]).ok().stdout);
}

#[test]
fn cancel_ends_the_turn_and_withdraws_the_one_behind_it() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let turns = [editor.send("say started\nsleep 600"), editor.send("say never")];
    editor.until_text("started");
    let cancel = json!({"sessionId": editor.session});
    editor.call("session/cancel", cancel);
    for turn in turns {
        assert_eq!(editor.result(turn)["stopReason"], "cancelled");
    }
    assert_eq!(editor.text("agent_message_chunk"), "started");
    assert_eq!(editor.prompt("say again"), "again");
}

#[test]
fn each_ending_is_told_in_acps_terms() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    for reason in ["max_tokens", "max_turn_requests", "refusal"] {
        let turn = editor.send(&format!("end {reason}"));
        assert_eq!(editor.result(turn)["stopReason"], reason);
    }
    for (script, number, code) in
        [("fail -32000 log in", -32000, "auth_required"), ("crash", -32603, "agent_exited")]
    {
        let turn = editor.send(script);
        let error = editor.error(turn);
        assert_eq!((&error["code"], &error["data"]["code"]), (&json!(number), &json!(code)));
    }

    let gate = sandbox.root.join("gate");
    let failing = editor.send(&format!("await {}\nfail -32603 broken", gate.display()));
    let behind = editor.send("say held");
    sandbox
        .follow(&editor.session)
        .until(|event| event["kind"] == "turn_queued" && event["turn"] == 7);
    write_file(&gate, "");
    assert_eq!(editor.error(failing)["data"]["code"], "agent_error");
    assert_eq!(editor.error(behind)["data"]["code"], "needs_person");
    editor.seen.clear();
    editor.prompt("say held");
    assert_eq!(editor.text("agent_message_chunk"), "held");
    assert_eq!(sandbox.show(&editor.session)["turns"][6]["status"], "cancelled");
}

#[test]
fn an_approval_is_answered_in_the_editor_or_withdrawn_from_it() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let turn = editor.send("ask");
    let question = editor.until(|report| report["question"].is_object())["question"].take();
    assert_eq!(question["toolCall"]["title"], "Run a guarded action");
    assert_eq!(each(&question["options"], "kind"), ["allow_once", "reject_once"]);
    editor.call("choose", json!({"option": "reject"}));
    editor.result(turn);
    assert_eq!(editor.text("agent_message_chunk"), "permission: reject");
    assert_eq!(editor.updates("tool_call").len(), 1);
    assert_eq!(editor.updates("tool_call_update").last().unwrap()["status"], "failed");

    editor.seen.clear();
    let turn = editor.send("ask");
    editor.until(|report| report["question"].is_object());
    sandbox.hostler(&["approve", &editor.session]).ok();
    editor.until(|report| report["withdrawn"].is_string());
    editor.result(turn);
    assert_eq!(editor.text("agent_message_chunk"), "permission: allow");
}

fn current(answer: &Value) -> Vec<Value> {
    each(&answer["configOptions"], "currentValue")
}

fn modes_and_options_reach_the_agent_and_last(flags: &[&str]) {
    let sandbox = Sandbox::with_clients();
    let flags = [&["--modes", "plan,build", "--models", "small,large"], flags].concat();
    sandbox.configure(&sandbox.scripted_profile("picky", &flags));
    let mut editor = Editor::start(&sandbox, "picky");
    let opened = editor.create(json!([]));
    assert_eq!(each(&opened["modes"]["availableModes"], "id"), ["plan", "build"]);
    assert_eq!(current(&opened), ["plan", "small", "ask"]);

    let session = editor.session.clone();
    let option = |id, value| json!({"sessionId": session, "configId": id, "value": value});
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "build"}));
    editor.call("session/set_config_option", option("model", "large"));
    let set = editor.call("session/set_config_option", option("approve", "all"));
    assert_eq!(current(&set), ["build", "large", "all"]);
    assert_eq!(
        editor.refused("session/set_config_option", option("model", "huge"))["code"],
        -32602
    );
    assert_eq!(editor.prompt("settings\nask"), "mode=build model=largepermission: allow");
    assert!(editor.seen.iter().all(|report| report["question"].is_null()));

    sandbox.hostler(&["send", &session, "--mode", "plan", "say hi"]).ok();
    editor.until(|report| report["update"]["currentModeId"] == "plan");
    editor.quit();
    sandbox.hostler(&["stop", &session]).ok();
    let resumed = Editor::start(&sandbox, "picky").open("session/resume", &session, json!([]));
    assert_eq!(current(&resumed), ["plan", "large", "all"]);
}

#[test]
fn settings_of_an_agent_with_modes() {
    modes_and_options_reach_the_agent_and_last(&[]);
}

#[test]
fn settings_of_an_agent_with_config_options() {
    modes_and_options_reach_the_agent_and_last(&["--config-options"]);
}

#[test]
fn a_prompt_rides_out_a_killed_daemon_and_fails_with_a_stopped_one() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let gate = sandbox.root.join("gate");
    let turn = editor.send(&format!("say before\nawait {}\nsay after", gate.display()));
    editor.until_text("before");
    sandbox.daemon().kill();
    write_file(&gate, "");
    assert_eq!(editor.result(turn)["stopReason"], "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), "beforeafter");

    let turn = editor.send("say asleep\nsleep 600");
    editor.until_text("asleep");
    sandbox.hostler(&["daemon", "stop"]).ok();
    editor.error(turn);
    assert_eq!(editor.prompt("say awake"), "awake");
}
