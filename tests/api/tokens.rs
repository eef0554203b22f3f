//! Named tokens and sign-in links.

use serde_json::{Value, json};

use crate::support::{Api, Sandbox};

/// Returns its secret.
pub fn create_token(sandbox: &Sandbox, name: &str, scope: &str) -> String {
    sandbox.hostler(&["token", "create", name, "--scope", scope]).ok().stdout.trim().to_owned()
}

fn holder(api: &Api, issued: &Value) -> Api {
    api.with_token(issued["secret"].as_str().unwrap())
}

/// The body that signs in with a new link of `maker`'s.
fn link(maker: &Api) -> Value {
    json!({"code": maker.post("/v1/sign-in-links", &json!({})).expect(200)["code"]})
}

#[test]
fn each_scope_does_what_it_names() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "ask"]).exits(5);
    let api = Api::of(&sandbox);
    let [read, approve, full] = ["read", "approve", "full"]
        .map(|scope| api.with_token(&create_token(&sandbox, scope, scope)));
    let session = read.get("/v1/sessions/s").expect(200);
    let approval =
        format!("/v1/sessions/s/approvals/{}", session["pending"][0]["id"].as_str().unwrap());
    read.post(&approval, &json!({"option": "reject"})).expect(403);
    approve.post(&approval, &json!({"option": "allow"})).expect(200);
    approve.post("/v1/sessions/s/turns", &json!({"prompt": "say no"})).expect(403);
    full.post("/v1/sessions/s/turns", &json!({"prompt": "say !"})).expect(200);
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.hostler(&["logs", "s", "--text"]).ok().stdout, "permission: allow!");

    full.post("/v1/tokens", &json!({"name": "heir", "scope": "full"})).expect(403);
    full.get("/v1/tokens").expect(403);
    full.send("DELETE", "/v1/tokens/read", b"").expect(403);
    read.send("DELETE", "/v1/tokens/read", b"").expect(200);
    read.get("/v1/health").expect(401);
}

#[test]
fn tokens_and_revocations_outlive_the_daemon_and_no_secret_is_stored() {
    let sandbox = Sandbox::new();
    let [kept, revoked] = ["kept", "revoked"].map(|name| create_token(&sandbox, name, "read"));
    sandbox.hostler(&["token", "create", "kept"]).exits(3);
    sandbox.hostler(&["token", "create", "two words"]).exits(2);
    sandbox.hostler(&["token", "create", "stillborn", "--expires", "0s"]).exits(2);
    sandbox.hostler(&["token", "revoke", "revoked"]).ok();
    sandbox.hostler(&["token", "revoke", "revoked"]).exits(4);
    sandbox.daemon().kill();

    let api = Api::of(&sandbox);
    api.with_token(&kept).get("/v1/health").expect(200);
    api.with_token(&revoked).get("/v1/health").expect(401);
    let listed = sandbox.json(&["token", "ls"]);
    assert_eq!((&listed[0]["name"], &listed[1]), (&json!("kept"), &Value::Null));
    assert!(!listed.to_string().contains(&kept));
    for file in sandbox.hostler_home.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = std::fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(&kept), "{file:?}");
    }
}

#[test]
fn revoking_a_token_ends_its_streams_and_no_others() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "say one"]).ok();
    let api = Api::of(&sandbox);
    let [phone, desk] =
        ["phone", "desk"].map(|name| api.with_token(&create_token(&sandbox, name, "read")));
    let streams = ["/v1/sessions/s/events", "/v1/changes"].map(|path| phone.stream(path));
    let mut other = desk.stream("/v1/sessions/s/events");
    other.until_kind("turn_ended");
    sandbox.hostler(&["token", "revoke", "phone"]).ok();
    // The name is free again, and means another token.
    create_token(&sandbox, "phone", "read");
    for stream in streams {
        stream.wait_for_end();
    }
    phone.get("/v1/health").expect(401);
    sandbox.hostler(&["send", "s", "say two"]).ok();
    assert_eq!(other.until_kind("text")["text"], "two");
}

#[test]
fn an_expiry_ends_a_token_its_streams_and_its_browsers() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let issued = sandbox.json(&["token", "create", "brief", "--scope", "full", "--expires", "4s"]);
    let brief = holder(&api, &issued);
    let (stream, unused) = (brief.stream("/v1/changes"), link(&brief));
    let browser = api.post("/v1/sign-in", &link(&brief)).expect(200);
    assert_eq!(browser["expires_at"], issued["expires_at"]);
    stream.wait_for_end();
    brief.get("/v1/health").expect(401);
    holder(&api, &browser).get("/v1/health").expect(401);
    api.post("/v1/sign-in", &unused).expect(401);
}

#[test]
fn a_sign_in_link_works_once() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let made = api.post("/v1/sign-in-links", &json!({})).expect(200);
    let code = made["code"].as_str().unwrap();
    assert_eq!(made["url"], format!("http://{}/#sign-in={code}", api.address));
    api.with_token(code).get("/v1/health").expect(401);

    let (stranger, body) = (api.with("Authorization", ""), json!({"code": code}));
    stranger.post("/v1/sign-in", &json!({"code": "guess"})).expect(401);
    stranger.with("Origin", "https://elsewhere.example").post("/v1/sign-in", &body).expect(403);
    let issued = stranger.post("/v1/sign-in", &body).expect(200);
    stranger.post("/v1/sign-in", &body).expect(401);
    assert!(issued["expires_at"].is_string());
    holder(&api, &issued).post("/v1/sessions", &json!({"cwd": sandbox.repo})).expect(200);
}

#[test]
fn revoking_a_token_revokes_all_that_its_links_made() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let laptop = api.with_token(&create_token(&sandbox, "laptop", "full"));
    let sign_in = |maker: &Api| holder(&api, &api.post("/v1/sign-in", &link(maker)).expect(200));
    let (child, unrelated) = (sign_in(&laptop), sign_in(&api));
    let (grandchild, unused) = (sign_in(&child), link(&child));
    let stream = grandchild.stream("/v1/changes");
    sandbox.hostler(&["token", "revoke", "laptop"]).ok();
    stream.wait_for_end();
    child.get("/v1/health").expect(401);
    grandchild.get("/v1/health").expect(401);
    api.post("/v1/sign-in", &unused).expect(401);
    unrelated.get("/v1/health").expect(200);
}
