//! Sessions that outlive the editor, and what an editor gives them.

use serde_json::{Value, json};

use super::{editor::Editor, mcp_client::Mcp};
use crate::support::{Sandbox, each, write_file};

#[test]
fn a_turn_outlives_the_editor_and_the_next_one_picks_it_up() {
    let sandbox = Sandbox::with_clients();
    let mut first = Editor::new(&sandbox);
    first.prompt("say one");
    first.send("say two\nask");
    first.until(|report| report["question"].is_object());
    let session = first.quit();
    assert_eq!(sandbox.show(&session)["status"], "waiting");

    let mut second = Editor::start(&sandbox, "scripted");
    second.open("session/load", &session, json!([]));
    assert_eq!(second.text("user_message_chunk"), "say onesay two\nask");
    assert_eq!(second.text("agent_message_chunk"), "onetwo");
    second.until(|report| report["question"].is_object());
    second.call("choose", json!({"option": "allow"}));
    second.until_text("permission: allow");
    assert_eq!(second.prompt("recall"), r#"["say one", "say two\nask"]"#);
    assert_eq!(sandbox.received("initialize").len(), 1, "the agent was started again");

    second.seen.clear();
    second.open("session/load", &session, json!([]));
    assert_eq!(
        second.text("agent_message_chunk"),
        sandbox.hostler(&["logs", &session, "--text"]).stdout
    );
    second.quit();
}

#[test]
fn resume_replays_nothing_and_keeps_the_conversation() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--here", "--name", "job", "say one"]).ok();
    sandbox.hostler(&["stop", "job"]).ok();
    let mut editor = Editor::start(&sandbox, "scripted");
    editor.open("session/resume", "job", json!([]));
    assert_eq!(editor.text("agent_message_chunk"), "");
    assert_eq!(editor.prompt("recall"), r#"["say one"]"#);
}

#[test]
fn the_list_has_this_agents_sessions_in_the_directory_and_its_worktrees() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--here", "--agent", "scripted", "--name", "here", "say hi"]).ok();
    sandbox.hostler(&["run", "--agent", "scripted", "--name", "apart", "say hi"]).ok();
    sandbox.hostler(&["run", "--here", "--agent", "shell", "echo hi"]).ok();
    let mut editor = Editor::start(&sandbox, "scripted");
    let mut titles = |params| each(&editor.call("session/list", params)["sessions"], "title");
    assert_eq!(titles(json!({"cwd": sandbox.repo})), ["apart: say hi", "here: say hi"]);
    assert_eq!(titles(json!({"cwd": sandbox.workspace("apart")})), ["apart: say hi"]);
    assert_eq!(titles(json!({})), ["apart: say hi", "here: say hi"]);
    assert_eq!(titles(json!({"cwd": sandbox.root.join("nowhere")})), [""; 0]);
}

fn with_secret(secret: &str) -> Value {
    json!([
        {"name": "files", "command": "/bin/cat", "args": ["-u"], "env": [{"name": "KEY", "value": secret}]},
        {"type": "http", "name": "tracker", "url": "http://127.0.0.1:9/mcp",
         "headers": [{"name": "Authorization", "value": secret}]},
    ])
}

/// What the latest agent to start was given, besides Hostler's own server.
fn given(sandbox: &Sandbox) -> Value {
    let mut trace = sandbox
        .trace()
        .into_iter()
        .map(|mut entry| entry["message"]["params"]["mcpServers"].take());
    let mut servers = trace.rfind(Value::is_array).unwrap();
    servers.as_array_mut().unwrap().retain(|server| server["name"] != "hostler");
    servers
}

#[test]
fn the_editors_servers_reach_every_run_and_are_never_stored() {
    let sandbox = Sandbox::with_clients();
    let (first, second) = ("secret-51c7e0", "secret-9ab44d");
    let mut editor = Editor::start(&sandbox, "scripted");
    editor.create(with_secret(first));
    editor.prompt("say on-record");
    assert_eq!(given(&sandbox), with_secret(first));

    let mut agent = Mcp::as_agent_of(&sandbox, &editor.session);
    agent.start("child", "say hi");
    agent.reply("child");
    assert_eq!(given(&sandbox), json!([]), "a child got them");

    sandbox.hostler(&["stop", &editor.session]).ok();
    sandbox.hostler(&["daemon", "restart"]).ok();
    editor.prompt("say hi");
    assert_eq!(given(&sandbox), with_secret(first));
    let session = editor.quit();

    let mut editor = Editor::start(&sandbox, "scripted");
    let runs = || each(&sandbox.show(&session)["runs"], "number").len();
    editor.open("session/resume", &session, with_secret(first));
    assert_eq!(runs(), 2);
    editor.open("session/resume", &session, with_secret(second));
    editor.prompt("say hi");
    assert_eq!((runs(), given(&sandbox)), (3, with_secret(second)));

    assert!(sandbox.stores("on-record"));
    assert!(!sandbox.stores(first) && !sandbox.stores(second));
}

#[test]
fn what_a_launch_leaves_out_is_a_notice() {
    let sandbox = Sandbox::with_clients();
    sandbox.configure(&sandbox.scripted_profile("plain", &["--no-http-mcp"]));
    let mut editor = Editor::start(&sandbox, "plain");
    editor.create(with_secret("x"));
    let notice = editor.until(|report| report["update"]["sessionUpdate"] == "notice");
    assert!(notice["update"]["title"].as_str().unwrap().contains("`tracker` is left out"));
}

#[test]
fn an_agent_that_cannot_start_leaves_no_session_and_the_directory_as_it_was() {
    let sandbox = Sandbox::with_clients();
    sandbox.configure(
        &sandbox.scripted_profile("locked", &["--refuse", "session/new", "-32000 log in"]),
    );
    write_file(&sandbox.repo.join("unsaved.txt"), "mine");
    let mut editor = Editor::start(&sandbox, "locked");
    let error = editor.refused("session/new", json!({"cwd": sandbox.repo, "mcpServers": []}));
    assert_eq!(error["code"], -32000);
    assert_eq!(sandbox.json(&["ls"]), json!([]));
    assert_eq!(sandbox.git(&["status", "--short", "--branch"]), "## main\n?? unsaved.txt");

    let unknown = json!({"sessionId": "nobody", "cwd": sandbox.repo, "mcpServers": []});
    assert_eq!(editor.refused("session/load", unknown)["code"], -32002);
}
