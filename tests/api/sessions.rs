//! Driving and paging sessions.

use serde_json::{Value, json};

use crate::support::{Api, Sandbox};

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
