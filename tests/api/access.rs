//! Who may use each route.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{
    document::{Operation, operations},
    tokens::create_token,
};
use crate::support::{Api, Sandbox};

/// It takes a link's code in place of a token.
const SIGN_IN: &str = "POST /v1/sign-in";
/// The routes outside a session that a run's credential may use.
const OPEN_TO_RUNS: &[&str] = &[
    "GET /v1/agents",
    "GET /v1/changes",
    "GET /v1/health",
    "GET /v1/openapi.json",
    "GET /v1/search",
    "GET /v1/sessions",
    "POST /v1/sessions",
];
/// Each tool checks for itself, which tests/edges shows.
const MCP: &[&str] = &["POST /v1/mcp", "POST /v1/mcp/relay"];
/// The reads that take more than the scope `read`.
const GUARDED_READS: &[&str] = &["GET /v1/directories", "GET /v1/project", "GET /v1/tokens"];
/// A push says no more than its token may read.
const PUSH: &[&str] =
    &["POST /v1/push/key", "POST /v1/push/subscribe", "POST /v1/push/unsubscribe"];

/// Runs a session called `name` and returns a client with its run's credential.
pub fn inside(sandbox: &Sandbox, name: &str) -> Api {
    let said = sandbox.hostler(&["run", "--name", name, "env HOSTLER_CREDENTIAL"]).ok().stdout;
    Api::of(sandbox).with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap())
}

/// Tries every route on the session `s`. `refusal` gives the status that each is to be refused
/// with, or none if it is to be let in.
#[track_caller]
fn check(sandbox: &Sandbox, who: &str, client: &Api, refusal: impl Fn(&Operation) -> Option<u16>) {
    let mut wrong = Vec::new();
    for route in operations(&Api::of(sandbox)) {
        let response = client.send(&route.method, &route.path("s"), b"");
        let refused = Some(response.status).filter(|status| matches!(status, 401 | 403));
        if refused != refusal(&route) {
            wrong.push(format!("{route} gave {}, not {:?}", response.status, refusal(&route)));
        } else if let Some(status) = refused {
            let code = if status == 401 { "unauthorized" } else { "forbidden" };
            assert_eq!(response.expect(status)["error"]["code"], code, "{route}");
        }
    }
    assert!(wrong.is_empty(), "for {who} (exceptions are listed atop {}): {wrong:#?}", file!());
}

#[test]
fn every_route_refuses_a_missing_or_dead_token() {
    let sandbox = Sandbox::new();
    let (dead, api) = (inside(&sandbox, "s"), Api::of(&sandbox));
    let revoked = api.with_token(&create_token(&sandbox, "gone", "full"));
    for client in [&dead, &revoked] {
        client.get("/v1/sessions/s").expect(200);
    }
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.hostler(&["token", "revoke", "gone"]).ok();
    for (who, client) in [
        ("no token", api.with("Authorization", "")),
        ("a wrong token", api.with_token("wrong")),
        ("a dead credential", dead),
        ("a revoked token", revoked),
    ] {
        check(&sandbox, who, &client, |_| Some(401));
    }
    for (file, mode) in [("", 0o700), ("token", 0o600)] {
        let found = sandbox.hostler_home.join(file).metadata().unwrap().permissions().mode();
        assert_eq!(found & 0o777, mode);
    }
}

#[test]
fn every_route_refuses_a_foreign_host_or_origin() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    for (header, value) in [
        ("Host", ""),
        ("Host", "rebound.example"),
        ("Host", "127.0.0.1.example"),
        ("Host", "rebound.example@localhost"),
        ("Host", "192.0.2.1"),
        ("Origin", "https://elsewhere.example"),
        ("Origin", "http://127.0.0.1:3000"),
        ("Origin", "null"),
    ] {
        check(&sandbox, &format!("{header}: {value}"), &api.with(header, value), |_| Some(403));
    }
    api.with("Origin", &format!("http://{}", api.address)).get("/v1/sessions").expect(200);
}

#[test]
fn every_route_keeps_another_sessions_credential_out() {
    let sandbox = Sandbox::new();
    let (other, _) = (inside(&sandbox, "other"), inside(&sandbox, "s"));
    check(&sandbox, "another session's credential", &other, |route| match &*route.to_string() {
        SIGN_IN => Some(401),
        route if OPEN_TO_RUNS.contains(&route) || MCP.contains(&route) => None,
        _ => Some(403),
    });
    assert_eq!(sandbox.show("s")["live"], true);
}

#[test]
fn every_route_holds_a_token_to_its_scope() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "say hi"]).ok();
    for scope in ["read", "approve"] {
        let client = Api::of(&sandbox).with_token(&create_token(&sandbox, scope, scope));
        check(&sandbox, scope, &client, |route| match &*route.to_string() {
            SIGN_IN => Some(401),
            "POST /v1/sessions/{id}/approvals/{request}" if scope == "approve" => None,
            "POST /v1/sessions/{id}/questions/{question}" if scope == "approve" => None,
            "POST /v1/sessions/{id}/comments" if scope == "approve" => None,
            route if route.ends_with("/dismissal") && scope == "approve" => None,
            route if MCP.contains(&route) || PUSH.contains(&route) => None,
            route if route.starts_with("GET") && !GUARDED_READS.contains(&route) => None,
            _ => Some(403),
        });
        client.get("/v1/sessions/s/processes?args=true").expect(403);
    }
    assert_eq!(sandbox.show("s")["live"], true);
}

#[test]
fn a_public_url_admits_its_own_name_and_origin_alone() {
    let sandbox = Sandbox::new();
    sandbox.configure("public_url = 'https://Agents.example:443/'");
    let api = Api::of(&sandbox);
    for (host, origin, status) in [
        ("agents.example", "", 200),
        ("agents.example:443", "https://agents.example", 200),
        (&api.address, "https://agents.example", 200),
        ("agents.example", "http://agents.example", 403),
        ("agents.example", "https://agents.example:8443", 403),
        ("other.agents.example", "", 403),
    ] {
        let response = api.with("Host", host).with("Origin", origin).get("/v1/health");
        assert_eq!(response.status, status, "{host} from {origin}");
    }
}

#[test]
fn a_runs_credential_reaches_its_session_and_children_and_no_further() {
    let sandbox = Sandbox::new();
    let (run, _) = (inside(&sandbox, "own"), inside(&sandbox, "other"));
    for (method, path) in [
        ("POST", "/approvals/1"),
        ("DELETE", ""),
        ("GET", "/processes?args=true"),
        ("POST", "/forget-run"),
    ] {
        run.send(method, &format!("/v1/sessions/own{path}"), b"").expect(403);
    }
    for laxer in
        [json!({"prompt": "ask", "approve": "all"}), json!({"prompt": "ask", "mode": "yolo"})]
    {
        run.post("/v1/sessions/own/turns", &laxer).expect(403);
    }
    run.post("/v1/sessions", &json!({"cwd": sandbox.repo, "name": "child", "prompt": "say hi"}))
        .expect(200);
    let listed = run.get("/v1/sessions").expect(200);
    assert_eq!(
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|session| &session["name"])
            .collect::<Vec<_>>(),
        ["child", "own"]
    );

    let mut events = run.stream("/v1/sessions/own/events");
    events.until_kind("checkpoint");
    sandbox.hostler(&["stop", "own"]).ok();
    assert_eq!(events.event(), None, "its streams end with it");
    assert_eq!(sandbox.show("child")["live"], false);
}
