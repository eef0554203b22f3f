//! What an editor gets beyond prompts and replies.

use serde_json::{Value, json};

use super::editor::Editor;
use crate::support::{CANCELLED, Sandbox, column, each, read, update_of, updates};

/// With a new session of a scripted agent that has these flags.
fn capable_editor(sandbox: &Sandbox, flags: &[&str]) -> Editor {
    sandbox.configure(&sandbox.scripted_profile("mine", flags));
    let can = json!({
        "auth": {"terminal": true},
        "elicitation": {"form": {}, "url": {}},
        "session": {"notices": {}, "compaction": {}},
        "_meta": {"terminal_output_delta": true},
    });
    let mut editor = Editor::that_can(sandbox, "mine", can);
    editor.create(json!([]));
    editor
}

#[test]
fn a_question_is_put_to_the_editor_and_withdrawn_if_answered_elsewhere() {
    let sandbox = Sandbox::with_clients();
    let mut editor = capable_editor(&sandbox, &[]);
    let turn = editor.send("question");
    let form = editor.until(|report| report["form"].is_object())["form"].take();
    assert_eq!(form["requestedSchema"]["required"], json!(["db"]));
    sandbox.daemon().kill();
    editor.call("fill", json!({"action": "accept", "content": {"db": "lite"}}));
    editor.result(turn);
    assert!(editor.text("agent_message_chunk").contains(r#""db": "lite""#));

    editor.seen.clear();
    let turn = editor.send("question");
    editor.until(|report| report["form"].is_object());
    sandbox.hostler(&["answer", &editor.session, "pg"]).ok();
    editor.until(|report| report["withdrawn"] == "Which database?");
    editor.result(turn);

    editor.seen.clear();
    editor.send("question");
    editor.until(|report| report["form"].is_object());
    editor.call("fill", json!({"action": "cancel"}));
    editor.until_text("Answer with `hostler answer");
    assert_eq!(sandbox.responses().len(), 2);
    editor.quit();
}

#[test]
fn an_editor_that_takes_no_questions_is_told_where_to_answer() {
    let sandbox = Sandbox::with_clients();
    let mut editor = Editor::new(&sandbox);
    let turn = editor.send("question");
    editor.until_text("Answer with `hostler answer");
    sandbox.hostler(&["answer", &editor.session, "pg"]).ok();
    assert_eq!(editor.result(turn)["stopReason"], "end_turn");
}

#[test]
fn steering_settings_and_the_agents_own_work_pass_through() {
    let sandbox = Sandbox::with_clients();
    let mut editor =
        capable_editor(&sandbox, &["--steers", "--config-options", "--option", "effort=high,low"]);
    let (session, gate, wake) =
        (editor.session.clone(), sandbox.latch("gate"), sandbox.latch("wake"));
    let steer = json!({"sessionId": session, "prompt": [{"type": "text", "text": "say steered."}]});
    assert_eq!(editor.call("_session/steering", steer.clone())["outcome"], "promptRequired");

    let turn = editor.send(&format!("say begun.\nawait {}", gate.0.display()));
    editor.until_text("begun.");
    assert_eq!(editor.call("_session/steering", steer)["outcome"], "injected");
    gate.open();
    editor.result(turn);
    assert_eq!(editor.text("agent_message_chunk"), "begun.steered.");

    let choice = json!({"sessionId": session, "configId": "effort", "value": "low"});
    let options = editor.call("session/set_config_option", choice);
    assert!(column(&options["configOptions"], "id").contains(&"effort".into()));
    let script =
        format!("later {} working yes ;; say unasked ;; sleep 600\nsettings", wake.0.display());
    assert_eq!(editor.prompt(&script), "effort=low");
    wake.open();
    editor.until_text("unasked");
    let queued = editor.send("say never");
    editor.call("session/cancel", json!({"sessionId": session}));
    assert_eq!(editor.result(queued)["stopReason"], "cancelled");
    sandbox.hostler(&["wait", &session]).exits(CANCELLED);
    editor.quit();
}

#[test]
fn a_prompt_stays_open_while_a_stricter_policy_carries_it_on() {
    let sandbox = Sandbox::with_clients();
    let codex =
        ["--name", "@agentclientprotocol/codex-acp", "--modes", "read-only,workspace-write"];
    let (mut editor, gate) = (capable_editor(&sandbox, &codex), sandbox.latch("gate"));
    let session = editor.session.clone();
    let policy = |value| json!({"sessionId": session, "configId": "approve", "value": value});
    editor.call("session/set_config_option", policy("all"));
    let turn = editor.send(&format!("settings\nawait {}", gate.0.display()));
    editor.until_text("mode=workspace-write");
    editor.call("session/set_config_option", policy("ask"));
    editor.until_text("mode=read-only");
    gate.open();
    assert_eq!(editor.result(turn)["stopReason"], "end_turn");
}

#[test]
fn output_comes_once_and_messages_keep_their_bounds() {
    let sandbox = Sandbox::with_clients();
    let mut editor = capable_editor(&sandbox, &[]);
    let message = |id, content| json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": content});
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    let script = updates(&[
        message("a", json!({"type": "text", "text": "First."})),
        message("b", json!({"type": "text", "text": "Second."})),
        message("b", image.clone()),
        json!({"sessionUpdate": "session_info_update", "title": "Its own title"}),
    ]);
    let turn = editor.send(&format!("print 150 2000 10\n{script}"));
    editor.result(turn);
    editor.until(|report| report["update"]["title"] == "Its own title");

    let delta =
        |update: &&Value| update["_meta"]["terminal_output_delta"]["data"].as_str().map(str::len);
    assert_eq!(editor.updates("tool_call_update").iter().filter_map(delta).sum::<usize>(), 300_000);
    assert!(json!(editor.seen).to_string().len() < 600_000);
    let chunks = editor.updates("agent_message_chunk");
    assert_ne!(chunks[0]["messageId"], chunks[1]["messageId"]);
    assert_eq!(chunks[2]["content"], image);
    editor.quit();
}

#[test]
fn a_sub_agent_is_a_session_of_its_own_only_to_an_editor_that_takes_them() {
    let state = |state| json!({"sessionUpdate": "subagent_update", "sessionId": "kid", "title": "Look", "state": {"state": state}});
    let text = json!({"type": "text", "text": "Found it."});
    let script = [
        updates(&[state("running")]),
        update_of("kid", json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "List files", "status": "completed"})),
        update_of("kid", json!({"sessionUpdate": "agent_message_chunk", "content": text})),
        updates(&[state("idle")]),
        "say Done.".into(),
    ]
    .concat();
    let sandbox = Sandbox::with_clients();

    let mut plain = Editor::new(&sandbox);
    assert_eq!(plain.prompt(&script), "Done.");
    assert!(plain.updates("subagent_update").is_empty());
    assert!(json!(plain.seen).to_string().contains("Found it."));
    plain.quit();

    let mut editor = Editor::that_can(&sandbox, "scripted", json!({"subagents": {}}));
    editor.create(json!([]));
    editor.prompt(&script);
    let states = editor.updates("subagent_update");
    let child = &states[0]["sessionId"];
    assert_eq!(states.last().unwrap()["state"]["state"], "idle");
    let place_of = |text: &str| {
        let has_it = |report: &&Value| report["update"].to_string().contains(text);
        editor.seen.iter().find(has_it).map(|report| report["sessionId"].clone())
    };
    assert_eq!(place_of("List files").as_ref(), Some(child));
    assert_eq!(place_of("Found it.").as_ref(), Some(child));
    assert_eq!(place_of("Done."), Some(json!(editor.session)));
    editor.quit();
}

#[test]
fn a_projects_worktree_sessions_are_listed() {
    let sandbox = Sandbox::with_clients();
    sandbox.worked_with("elsewhere", &[], "write a.txt a");
    let mut editor = Editor::start(&sandbox, "scripted");
    let listed = editor.call("session/list", json!({"cwd": sandbox.repo}));
    let id = sandbox.show("elsewhere")["id"].take();
    assert_eq!(each(&listed["sessions"], "sessionId"), [id.as_str().unwrap()]);
    editor.open("session/load", id.as_str().unwrap(), json!([]));
    assert_eq!(editor.prompt("write b.txt b"), "wrote b.txt");
    assert_eq!(read(sandbox.workspace("elsewhere").join("b.txt")), "b");
}

#[test]
fn a_login_is_offered_and_run_by_the_editor() {
    let sandbox = Sandbox::with_clients();
    let login = sandbox.root.join("login").display().to_string();
    let profile = sandbox.scripted_profile("mine", &["--login", &login]);
    sandbox.configure(&format!("{profile}login = 'echo own > {login}'"));
    let hello = json!({"protocolVersion": 1, "clientCapabilities": {"auth": {"terminal": true}}});
    let mut editor = Editor::that_can(&sandbox, "mine", hello["clientCapabilities"].clone());
    let method = editor.call("initialize", hello)["authMethods"][0].take();
    let place = json!({"cwd": sandbox.repo, "mcpServers": []});
    assert_eq!(editor.refused("session/new", place)["code"], -32000);

    sandbox.hostler(&["acp", "--agent", "mine", method["args"][0].as_str().unwrap()]).ok();
    editor.call("authenticate", json!({"methodId": method["id"]}));

    editor.create(json!([]));
    assert_eq!(editor.prompt("say in"), "in");
}
