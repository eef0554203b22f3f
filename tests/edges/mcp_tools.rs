//! What the tools do.

use serde_json::{Value, json};

use super::mcp_client::{Mcp, STATELESS};
use crate::support::{Sandbox, each, eventually, write_file};

fn a_session_is_driven_by_tools_alone(sandbox: &Sandbox, mut mcp: Mcp) {
    let tools = mcp.0.call("tools/list", json!({}))["tools"].take();
    assert_eq!(each(&tools, "name").len(), 14);
    for tool in tools.as_array().unwrap() {
        assert!(tool["description"].as_str().unwrap().ends_with('.'), "{tool}");
        for property in tool["inputSchema"]["properties"].as_object().unwrap().values() {
            assert!(property["type"].is_string(), "{tool}");
        }
    }
    let agents = mcp.call("list_agents", json!({}));
    assert!(each(&agents["agents"], "name").contains(&json!("scripted")));

    let started = mcp.start("job", "write new.txt fresh\nsay one");
    assert_eq!(mcp.reply("job"), "wrote new.txtone");
    assert_eq!(started["id"], sandbox.show("job")["id"]);
    let sent = mcp.call("send_message", json!({"session": "job", "prompt": "say two"}));
    assert_eq!(sent["turn"], 2);
    assert_eq!(mcp.reply("job"), "two");

    let read = mcp.call("read_session", json!({"session": "job", "turn": 2}));
    assert_eq!(each(&read["transcript"], "text"), [json!("say two"), json!("two"), Value::Null]);
    let diff = mcp.call("get_diff", json!({"session": "job"}));
    assert_eq!(each(&diff["files"], "path"), ["new.txt"]);
    assert!(diff["patch"].as_str().unwrap().contains("+fresh"));

    mcp.call("add_draft", json!({"agent": "scripted", "name": "later", "prompt": "say three"}));
    let listed = mcp.call("list_sessions", json!({}));
    assert_eq!(each(&listed["sessions"], "status"), ["draft", "completed"]);
    assert_eq!(mcp.call("stop_session", json!({"session": "job"}))["live"], false);
    assert_eq!(sandbox.show("job")["runs"][0]["cleanup"], "confirmed");

    assert_eq!(mcp.refused("read_session", json!({"session": "nobody"})), "not_found");
    assert_eq!(mcp.refused("send_message", json!({"session": 5})), "invalid_request");
    assert_eq!(mcp.0.refused("tools/call", json!({"name": "nothing"}))["code"], -32602);
    mcp.0.script.finish().ok();
}

#[test]
fn on_stdio() {
    let sandbox = Sandbox::with_clients();
    a_session_is_driven_by_tools_alone(&sandbox, Mcp::on_stdio(&sandbox, None));
}

#[test]
fn on_stdio_with_no_handshake() {
    let sandbox = Sandbox::with_clients();
    a_session_is_driven_by_tools_alone(&sandbox, Mcp::on_stdio(&sandbox, STATELESS));
}

#[test]
fn over_http() {
    let sandbox = Sandbox::with_clients();
    a_session_is_driven_by_tools_alone(&sandbox, Mcp::over_http(&sandbox, None, None));
}

#[test]
fn over_http_with_no_handshake() {
    let sandbox = Sandbox::with_clients();
    a_session_is_driven_by_tools_alone(&sandbox, Mcp::over_http(&sandbox, None, STATELESS));
}

#[test]
fn a_session_gets_the_environment_of_a_client_on_stdio() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["ls"]).ok();
    let mut mcp = Mcp::on_stdio(&sandbox, None);
    mcp.start("job", "env FROM_CLIENT");
    assert_eq!(mcp.reply("job"), "FROM_CLIENT=yes");
}

#[test]
fn a_wait_says_why_it_returned() {
    let sandbox = Sandbox::with_clients();
    let mut mcp = Mcp::on_stdio(&sandbox, None);
    mcp.start("job", "ask\nsay  and on");
    let waited = mcp.call("wait_for_session", json!({"session": "job"}));
    assert_eq!(waited["outcome"], "needs_person");
    assert_eq!(waited["session"]["pending"], json!(["Run a guarded action"]));
    let patient =
        |seconds| json!({"session": "job", "wait_for_person": true, "timeout_seconds": seconds});
    assert_eq!(mcp.call("wait_for_session", patient(0))["outcome"], "timeout");

    let waiting = mcp.begin("wait_for_session", patient(50));
    sandbox.hostler(&["approve", "job"]).ok();
    assert_eq!(mcp.answer(waiting)["turn"]["status"], "completed");
}

#[test]
fn a_wait_rides_out_a_restart_and_a_kill() {
    let sandbox = Sandbox::with_clients();
    let mut mcp = Mcp::on_stdio(&sandbox, None);
    let gate = sandbox.root.join("gate");
    mcp.start("job", &format!("await {}\nsay through", gate.display()));
    sandbox.follow("job").until_kind("turn_started");
    let waiting = mcp.begin("wait_for_session", json!({"session": "job"}));
    // Calls are taken in order, so the wait is on its way.
    mcp.call("list_sessions", json!({}));
    sandbox.hostler(&["daemon", "restart"]).ok();
    mcp.call("list_sessions", json!({}));
    sandbox.daemon().kill();
    write_file(&gate, "");
    assert_eq!(mcp.answer(waiting)["turn"]["reply"], "through");

    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(each(&mcp.call("list_sessions", json!({}))["sessions"], "name"), ["job"]);
}

#[test]
fn pages_of_a_transcript_and_a_diff_add_up_exactly() {
    let sandbox = Sandbox::with_clients();
    let mut mcp = Mcp::on_stdio(&sandbox, None);
    let long = "é€x".repeat(20_000);
    mcp.start("job", &format!("write long.txt {long}\nsay {long}"));
    mcp.reply("job");
    let mut pages_of = |tool| {
        let mut pages = vec![mcp.call(tool, json!({"session": "job"}))];
        while let Some(next) = pages.last().unwrap()["next"].as_u64() {
            pages.push(mcp.call(tool, json!({"session": "job", "after": next})));
        }
        assert!(pages.iter().all(|page| page.to_string().len() < 32 * 1024));
        pages
    };
    let entries = pages_of("read_session");
    let entries = entries.iter().flat_map(|page| page["transcript"].as_array().unwrap());
    let texts = entries.filter(|entry| entry["kind"] == "text");
    assert_eq!(
        texts.map(|entry| entry["text"].as_str().unwrap()).collect::<String>(),
        format!("wrote long.txt{long}")
    );
    let patch: String =
        pages_of("get_diff").iter().map(|page| page["patch"].as_str().unwrap()).collect();
    assert_eq!(patch, sandbox.json(&["diff", "job"])["patch"]);
}

#[test]
fn a_run_controls_the_services_of_its_workspace() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "parent", "--approve", "all", "say hi"]).ok();
    let mut mcp = Mcp::as_agent_of(&sandbox, "parent");
    let command = ["sh", "-c", "echo on $PORT; exec sleep 600"];
    let started = mcp.call("start_service", json!({"name": "web", "command": command}));
    let said = format!("on {}\n", started["port"]);
    let log = eventually("the service's output", || {
        Some(mcp.call("read_service_log", json!({"name": "web"}))).filter(|log| log["text"] == said)
    });
    let later = mcp.call("read_service_log", json!({"name": "web", "after": log["next"]}));
    assert_eq!(later["text"], "");
    assert_eq!(each(&sandbox.json(&["service", "ls", "parent"]), "status"), ["running"]);
    mcp.call("stop_service", json!({"name": "web"}));
    assert_eq!(each(&mcp.call("list_services", json!({}))["services"], "status"), ["stopped"]);

    mcp.start("child", "say hi");
    assert_eq!(mcp.refused("list_services", json!({"session": "child"})), "forbidden");
}
