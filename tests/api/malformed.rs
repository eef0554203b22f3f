//! Requests that are malformed or too large.

use serde_json::json;

use super::document::operations;
use crate::support::{Api, Sandbox};

#[test]
fn a_malformed_request_gets_a_typed_error() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "say hi"]).ok();
    let api = Api::of(&sandbox);
    let turns = "/v1/sessions/s/turns";
    let huge = |bytes| json!({"prompt": "x".repeat(bytes)}).to_string();
    for (method, path, body, status, code) in [
        ("POST", turns, "{".to_owned(), 400, "invalid_request"),
        ("POST", turns, r#"{"prompt": "hi", "kye": "k"}"#.into(), 400, "invalid_request"),
        (
            "POST",
            turns,
            r#"{"prompt": [{"type": "image", "data": "!", "mimeType": "image/png"}]}"#.into(),
            400,
            "invalid_request",
        ),
        ("POST", turns, r#"{"prompt": "hi", "env": {"A=B": ""}}"#.into(), 400, "invalid_request"),
        (
            "POST",
            turns,
            format!(r#"{{"prompt": "hi", "overlay": {{"a": {}}}}}"#, "[".repeat(5000)),
            400,
            "invalid_request",
        ),
        ("POST", turns, huge(33 << 20), 413, "too_large"),
        ("POST", turns, huge(70 << 20), 413, "too_large"),
        ("POST", "/v1/sessions", r#"{"cwd": "relative"}"#.into(), 400, "invalid_request"),
        ("POST", "/v1/sessions", r#"{"cwd": "/no/such/place"}"#.into(), 400, "directory_not_found"),
        ("GET", "/v1/sessions/s/events?after=x", String::new(), 400, "invalid_request"),
        ("GET", "/v1/sessions/s/turns/x", String::new(), 400, "invalid_request"),
        ("GET", "/v1/sessions/%25", String::new(), 404, "not_found"),
        ("GET", "/v1/nothing", String::new(), 404, "not_found"),
        ("PATCH", "/v1/sessions", String::new(), 405, "invalid_request"),
    ] {
        assert_eq!(
            api.send(method, path, body.as_bytes()).expect(status)["error"]["code"],
            code,
            "{method} {path}"
        );
    }
    assert_eq!(sandbox.show("s")["turns"].as_array().unwrap().len(), 1);
}

#[test]
fn every_route_with_a_body_refuses_a_bad_one_and_harms_no_session() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "ask"]).exits(5);
    let (api, before) = (Api::of(&sandbox), sandbox.show("s"));
    let long = json!({"x".repeat(1000): "x".repeat(1000)}).to_string();
    let mut routes = operations(&api);
    // JSON-RPC has errors of its own.
    routes.retain(|route| route.has_body && route.template != "/v1/mcp");
    assert!(routes.len() > 10);
    for route in routes {
        for body in [b"{".as_slice(), b"[]", b"7", b"{\"\xff\": 1}", b"{} {}", long.as_bytes()] {
            let response = api.send(&route.method, &route.path("s"), body);
            assert_eq!(response.status, 400, "{route}: {}", String::from_utf8_lossy(body));
            assert_eq!(response.expect(400)["error"]["code"], "invalid_request", "{route}");
        }
    }
    let after = sandbox.show("s");
    for field in ["status", "pending", "turns", "runs"] {
        assert_eq!(after[field], before[field]);
    }
}

#[test]
fn an_error_does_not_send_a_long_value_back() {
    let sandbox = Sandbox::new();
    let body = json!({"draft": "x".repeat(1 << 20)});
    let error = Api::of(&sandbox).post("/v1/sessions", &body).expect(400);
    assert!(error.to_string().len() < 2000);
}

#[test]
fn a_stranger_may_send_only_a_small_body() {
    let sandbox = Sandbox::new();
    let stranger = Api::of(&sandbox).with("Authorization", "");
    let error = stranger.post("/v1/sign-in", &json!({"code": "x".repeat(5000)})).expect(413);
    assert_eq!(error["error"]["code"], "too_large");
}
