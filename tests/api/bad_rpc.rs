//! Malformed and oversized input to the MCP server and the ACP face.

use serde_json::{Value, json};

use crate::support::{Api, Running, Sandbox};

const MIB: usize = 1024 * 1024;

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).to_string()
}

/// Sends a line, and returns the next answer.
#[track_caller]
fn exchange(server: &mut Running, line: &str) -> Value {
    server.write_line(line);
    let mut messages = std::iter::repeat_with(|| server.line().parse::<Value>().unwrap());
    messages.find(|message| message["method"].is_null()).unwrap()
}

#[track_caller]
fn assert_refused(server: &mut Running, line: &str, number: i64, code: &str) {
    let error = &exchange(server, line)["error"];
    assert_eq!((&error["code"], &error["data"]["code"]), (&json!(number), &json!(code)), "{error}");
}

fn assert_bad_lines_are_refused(server: &mut Running) {
    assert_refused(server, "not json", -32700, "invalid_request");
    assert_refused(server, &"[".repeat(100_000), -32700, "invalid_request");
    for line in [
        "[]",
        "5",
        r#"{"id": 1, "method": "ping"}"#,
        r#"{"jsonrpc": "2.0", "id": {}, "method": "x"}"#,
    ] {
        assert_refused(server, line, -32600, "invalid_request");
    }
    assert_refused(server, &"x".repeat(65 * MIB), -32600, "too_large");
    assert_eq!(exchange(server, &request("no/such", json!({})))["error"]["code"], -32601);
}

#[test]
fn mcp_on_stdio_refuses_bad_input_and_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "job", "say one"]).ok();
    let mut server = sandbox.spawn(&["mcp"]);
    assert_bad_lines_are_refused(&mut server);
    for params in [json!(5), json!({"name": 5}), json!({"name": "get_diff", "arguments": []})] {
        let answer = exchange(&mut server, &request("tools/call", params));
        assert!(answer["id"] == 7 && answer["error"]["code"].is_i64(), "{answer}");
    }
    let mut send = |prompt: String| {
        let call =
            json!({"name": "send_message", "arguments": {"session": "job", "prompt": prompt}});
        exchange(&mut server, &request("tools/call", call))["result"]["structuredContent"].take()
    };
    assert_eq!(send("x".repeat(32 * MIB + 1))["error"]["code"], "too_large");
    assert_eq!(send("say two".into())["turn"], 2);
    server.finish().ok();
    sandbox.hostler(&["wait", "job"]).ok();
}

#[test]
fn a_cancelled_mcp_request_frees_its_place_and_gets_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "job", "--detach", "sleep 600"]).ok();
    let mut server = sandbox.spawn(&["mcp"]);
    let wait = json!({"name": "wait_for_session", "arguments": {"session": "job"}});
    let ids = 100..164;
    for id in ids.clone() {
        server.write_line(
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": wait}),
        );
    }
    assert_refused(&mut server, &request("tools/list", json!({})), -32603, "busy");
    for id in ids {
        let params = json!({"requestId": id});
        server.write_line(
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}),
        );
    }
    assert!(exchange(&mut server, &request("tools/list", json!({})))["result"]["tools"].is_array());
    sandbox.hostler(&["cancel", "job"]).ok();
    assert_eq!(server.finish().ok().stdout.lines().count(), 2);
}

#[test]
fn a_runs_mcp_server_never_acts_as_the_owner() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["mcp", "--in-run"]).exits(1).stderr_has("credential");
    sandbox.hostler(&["daemon", "status"]).exits(3);
}

#[test]
fn mcp_over_http_refuses_bad_input_in_the_apis_shape() {
    let sandbox = Sandbox::new();
    let bare = Api::of(&sandbox).with("Content-Type", "application/json");
    let api = bare.with("Accept", "application/json, text/event-stream");
    let list = request("tools/list", json!({}));
    for (client, body, status, code) in [
        (&api, "not json", 400, "invalid_request"),
        (&bare, &list, 400, "invalid_request"),
        (&api, &"x".repeat(70 * MIB), 413, "too_large"),
    ] {
        let refusal = client.send("POST", "/v1/mcp", body.as_bytes()).expect(status);
        assert_eq!(refusal["error"]["code"], code);
    }
    assert!(api.send("POST", "/v1/mcp", b"[]").expect(400)["error"].is_object());
    api.get("/v1/mcp").expect(405);
    assert!(api.send("POST", "/v1/mcp", list.as_bytes()).expect(200)["result"]["tools"].is_array());
}

#[test]
fn the_acp_face_refuses_bad_input_and_goes_on() {
    let sandbox = Sandbox::new();
    let mut face = sandbox.spawn(&["acp", "--agent", "scripted"]);
    let new = |servers| request("session/new", json!({"cwd": sandbox.repo, "mcpServers": servers}));
    let session = exchange(&mut face, &new(json!([])))["result"]["sessionId"].take();
    let prompt =
        |blocks| request("session/prompt", json!({"sessionId": session, "prompt": blocks}));
    let text = |text: &str| json!([{"type": "text", "text": text}]);

    assert_bad_lines_are_refused(&mut face);
    for (line, code) in [
        (request("initialize", json!(5)), "invalid_request"),
        (request("session/new", json!({"cwd": "relative"})), "invalid_request"),
        (request("session/list", json!({"cursor": "x"})), "invalid_request"),
        (new(json!([{"name": "a"}])), "invalid_request"),
        (new(json!([{"type": "sse", "name": "a", "url": "x"}])), "unsupported"),
        (new(json!([{"name": "a", "command": "x".repeat(MIB)}])), "too_large"),
        (prompt(json!([{"type": "smell"}])), "invalid_request"),
        (prompt(json!([])), "invalid_request"),
        (prompt(text(&"x".repeat(32 * MIB + 1))), "too_large"),
    ] {
        assert_refused(&mut face, &line, -32602, code);
    }
    let stray = request("session/prompt", json!({"sessionId": "nobody", "prompt": text("hi")}));
    assert_refused(&mut face, &stray, -32002, "not_found");

    assert_eq!(exchange(&mut face, &prompt(text("say hi")))["result"]["stopReason"], "end_turn");
    face.finish().ok();
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().len(), 1);
}
