//! Sessions that outlive the editor, and what an editor gives them.

use serde_json::{Value, json};

use crate::editor::Editor;
use crate::mcp_client::Mcp;
use crate::rig::{Rig, each};
use crate::support::write_file;

#[test]
fn a_turn_outlives_the_editor_and_the_next_one_picks_it_up() {
    let rig = Rig::new();
    let mut first = Editor::new(&rig);
    first.prompt("say one");
    first.send("say two\nask");
    first.until(|report| report["question"].is_object());
    let session = first.quit();
    assert_eq!(rig.show(&session)["status"], "waiting");

    let mut second = Editor::start(&rig, "scripted");
    second.open("session/load", &session, json!([]));
    assert_eq!(second.text("user_message_chunk"), "say onesay two\nask");
    assert_eq!(second.text("agent_message_chunk"), "onetwo");
    second.until(|report| report["question"].is_object());
    second.call("choose", json!({"option": "allow"}));
    second.until_text("permission: allow");
    assert_eq!(second.prompt("recall"), r#"["say one", "say two\nask"]"#);
    assert_eq!(rig.received("initialize").len(), 1, "the agent was started again");

    second.seen.clear();
    second.open("session/load", &session, json!([]));
    assert_eq!(
        second.text("agent_message_chunk"),
        rig.hostler(&["logs", &session, "--text"]).stdout
    );
    second.quit();
}

#[test]
fn resume_replays_nothing_and_keeps_the_conversation() {
    let rig = Rig::new();
    rig.hostler(&["run", "--here", "--name", "job", "say one"]).ok();
    rig.hostler(&["stop", "job"]).ok();
    let mut editor = Editor::start(&rig, "scripted");
    editor.open("session/resume", "job", json!([]));
    assert_eq!(editor.text("agent_message_chunk"), "");
    assert_eq!(editor.prompt("recall"), r#"["say one"]"#);
}

#[test]
fn the_list_has_this_agents_sessions_in_the_directory() {
    let rig = Rig::new();
    rig.hostler(&["run", "--here", "--agent", "scripted", "--name", "here", "say hi"]).ok();
    rig.hostler(&["run", "--agent", "scripted", "--name", "apart", "say hi"]).ok();
    rig.hostler(&["run", "--here", "--agent", "shell", "echo hi"]).ok();
    let mut editor = Editor::start(&rig, "scripted");
    let mut titles = |params| each(&editor.call("session/list", params)["sessions"], "title");
    assert_eq!(titles(json!({"cwd": rig.repo})), ["here: say hi"]);
    assert_eq!(titles(json!({})), ["apart: say hi", "here: say hi"]);
    assert_eq!(titles(json!({"cwd": rig.root.join("nowhere")})), [""; 0]);
}

fn with_secret(secret: &str) -> Value {
    json!([
        {"name": "files", "command": "/bin/cat", "args": ["-u"], "env": [{"name": "KEY", "value": secret}]},
        {"type": "http", "name": "tracker", "url": "http://127.0.0.1:9/mcp",
         "headers": [{"name": "Authorization", "value": secret}]},
    ])
}

/// What the latest agent to start was given, besides Hostler's own server.
fn given(rig: &Rig) -> Value {
    let mut trace =
        rig.trace().into_iter().map(|mut entry| entry["message"]["params"]["mcpServers"].take());
    let mut servers = trace.rfind(Value::is_array).unwrap();
    servers.as_array_mut().unwrap().retain(|server| server["name"] != "hostler");
    servers
}

#[test]
fn the_editors_servers_reach_every_run_and_are_never_stored() {
    let rig = Rig::new();
    let (first, second) = ("secret-51c7e0", "secret-9ab44d");
    let mut editor = Editor::start(&rig, "scripted");
    editor.create(with_secret(first));
    editor.prompt("say on-record");
    assert_eq!(given(&rig), with_secret(first));

    let mut agent = Mcp::as_agent_of(&rig, &editor.session);
    agent.start("child", "say hi");
    agent.reply("child");
    assert_eq!(given(&rig), json!([]), "a child got them");

    rig.hostler(&["stop", &editor.session]).ok();
    rig.hostler(&["daemon", "restart"]).ok();
    editor.prompt("say hi");
    assert_eq!(given(&rig), with_secret(first));
    let session = editor.quit();

    let mut editor = Editor::start(&rig, "scripted");
    let runs = || each(&rig.show(&session)["runs"], "number").len();
    editor.open("session/resume", &session, with_secret(first));
    assert_eq!(runs(), 2);
    editor.open("session/resume", &session, with_secret(second));
    editor.prompt("say hi");
    assert_eq!((runs(), given(&rig)), (3, with_secret(second)));

    assert!(rig.stores("on-record"));
    assert!(!rig.stores(first) && !rig.stores(second));
}

#[test]
fn what_a_launch_leaves_out_is_a_notice() {
    let rig = Rig::new();
    rig.configure(&rig.scripted_profile("plain", &["--no-http-mcp"]));
    let mut editor = Editor::start(&rig, "plain");
    editor.create(with_secret("x"));
    let notice = editor.until(|report| report["update"]["sessionUpdate"] == "notice");
    assert!(notice["update"]["title"].as_str().unwrap().contains("`tracker` is left out"));
}

#[test]
fn an_agent_that_cannot_start_leaves_no_session_and_the_directory_as_it_was() {
    let rig = Rig::new();
    rig.configure(&rig.scripted_profile("locked", &["--refuse", "session/new", "-32000 log in"]));
    write_file(&rig.repo.join("unsaved.txt"), "mine");
    let mut editor = Editor::start(&rig, "locked");
    let error = editor.refused("session/new", json!({"cwd": rig.repo, "mcpServers": []}));
    assert_eq!(error["code"], -32000);
    assert_eq!(rig.json(&["ls"]), json!([]));
    assert_eq!(rig.git(&["status", "--short", "--branch"]), "## main\n?? unsaved.txt");

    let unknown = json!({"sessionId": "nobody", "cwd": rig.repo, "mcpServers": []});
    assert_eq!(editor.refused("session/load", unknown)["code"], -32002);
}
