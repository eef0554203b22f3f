//! The HTTP API, and who may use it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::{http::Api, support::Sandbox};

/// Every method and path of the API, with `session` for each id.
fn routes(api: &Api, session: &str) -> Vec<(String, String)> {
    let document = api.get("/v1/openapi.json").expect(200);
    let mut routes = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let parts = path.split('/').map(|part| {
            if part == "{id}" {
                session
            } else if part.starts_with('{') {
                "1"
            } else {
                part
            }
        });
        let path = parts.collect::<Vec<_>>().join("/");
        routes.extend(
            item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())),
        );
    }
    assert!(routes.len() > 20, "{routes:?}");
    routes
}

/// Runs a session called `name` and returns a client with its run's credential.
fn inside(sandbox: &Sandbox, name: &str) -> Api {
    let said = sandbox.hostler(&["run", "--name", name, "env HOSTLER_CREDENTIAL"]).ok().stdout;
    Api::of(sandbox).with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap())
}

#[test]
fn a_session_is_driven_over_http_alone() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let new =
        json!({"agent": "scripted", "cwd": sandbox.repo, "prompt": "ask", "context": {"a": 1}});
    let path = format!(
        "/v1/sessions/{}",
        api.post("/v1/sessions", &new).expect(200)["id"].as_str().unwrap()
    );
    let mut events = api.stream(&format!("{path}/events"));
    assert!(events.until_kind("notice")["message"].as_str().unwrap().contains("the daemon's"));
    let approval = format!(
        "{path}/approvals/{}",
        events.until_kind("approval_requested")["id"].as_str().unwrap()
    );
    assert_eq!(
        api.post(&format!("{path}/reprepare"), &json!({})).expect(409)["error"]["code"],
        "session_active"
    );
    api.post(&approval, &json!({"option": "allow"})).expect(200);
    api.post(&approval, &json!({"option": "reject"})).expect(409);
    let ended = events.until_kind("turn_ended");

    let blocks = json!({"prompt": [{"type": "text", "text": "say two"}]});
    assert_eq!(api.post(&format!("{path}/turns"), &blocks).expect(200)["number"], 2);
    let mut resumed = api
        .with("Last-Event-ID", &ended["seq"].to_string())
        .stream(&format!("{path}/events?after=0"));
    assert_eq!(resumed.until_kind("text")["text"], "two");
    resumed.until_kind("turn_ended");
    let act = |verb: &str| api.send("POST", &format!("{path}/{verb}"), b"").expect(200);
    let live = [
        "cancel",
        "stop",
        "ensure",
        "runs/1/release",
        "runs/1/cleanup",
        "reprepare",
        "runs/3/release",
    ]
    .map(|verb| act(verb)["live"] == true);
    assert_eq!(live, [true, false, true, true, true, true, false]);
    let workspace = act("ensure")["workspace"]["id"].as_str().unwrap().to_owned();
    api.send("POST", &format!("/v1/workspaces/{workspace}/disconnect"), b"").expect(204);
    assert_eq!(api.get(&path).expect(200)["live"], false);

    api.send("PUT", &format!("{path}/fence"), br#"{"fenced": true}"#).expect(200);
    assert_eq!(
        api.post(&format!("{path}/turns"), &blocks).expect(409)["error"]["code"],
        "edit_retry_in_progress"
    );
}

#[test]
fn pages_cover_a_list_exactly() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    for name in ["a", "b", "c"] {
        sandbox.hostler(&["run", "--here", "--name", name, "say hi"]).ok();
    }
    let all = |path: &str| {
        let mut pages = vec![api.get(&format!("{path}?limit=2")).expect(200)];
        while let Some(next) = pages.last().unwrap()["next"].as_u64() {
            pages.push(api.get(&format!("{path}?limit=2&after={next}")).expect(200));
        }
        pages
            .iter()
            .flat_map(|page| page["items"].as_array().unwrap().clone())
            .collect::<Vec<Value>>()
    };
    assert_eq!(
        all("/v1/sessions").iter().map(|session| &session["name"]).collect::<Vec<_>>(),
        ["c", "b", "a"]
    );
    assert_eq!(all("/v1/sessions/a/events"), sandbox.events("a"));
}

#[test]
fn every_route_refuses_a_missing_or_dead_token_and_a_foreign_host_or_origin() {
    let sandbox = Sandbox::new();
    let dead = inside(&sandbox, "s");
    sandbox.hostler(&["stop", "s"]).ok();
    let api = Api::of(&sandbox);
    for (method, path) in routes(&api, "s") {
        for (client, status) in [
            (api.with("Authorization", ""), 401),
            (api.with_token("wrong"), 401),
            (dead.clone(), 401),
            (api.with("Host", "rebound.example"), 403),
            (api.with("Host", "127.0.0.1.example"), 403),
            (api.with("Origin", "https://elsewhere.example"), 403),
            (api.with("Origin", "http://127.0.0.1:3000"), 403),
            (api.with("Origin", "null"), 403),
        ] {
            assert!(
                client.send(&method, &path, b"").expect(status)["error"]["code"].is_string(),
                "{method} {path}"
            );
        }
    }
    api.with("Origin", &format!("http://{}", api.address)).get("/v1/sessions").expect(200);
    for (file, mode) in [("", 0o700), ("token", 0o600)] {
        assert_eq!(
            sandbox.hostler_home.join(file).metadata().unwrap().permissions().mode() & 0o777,
            mode
        );
    }
}

#[test]
fn a_runs_credential_reaches_its_session_and_children_and_no_further() {
    let sandbox = Sandbox::new();
    let (run, _) = (inside(&sandbox, "own"), inside(&sandbox, "other"));
    for (method, path) in routes(&run, "other")
        .iter()
        .filter(|route| route.1.contains("/other") || route.1.contains("/daemon"))
    {
        run.send(method, path, b"").expect(403);
    }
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
fn the_openapi_document_defines_all_that_it_refers_to() {
    let sandbox = Sandbox::new();
    let document = Api::of(&sandbox).get("/v1/openapi.json").expect(200);
    assert_eq!(document["openapi"], "3.1.0");
    let text = document.to_string();
    let references: Vec<_> =
        text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.contains(&"/components/schemas/Block"));
    references
        .iter()
        .for_each(|reference| assert!(document.pointer(reference).is_some(), "{reference}"));
}
