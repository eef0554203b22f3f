//! Reading a session from its end, and what a new one can start from.

use serde_json::{Value, json};

use crate::support::{Api, Sandbox};

fn items(page: &Value) -> Vec<Value> {
    page["items"].as_array().unwrap().clone()
}

#[test]
fn pages_read_backwards_make_the_same_transcript() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "long", "say één\ntool 9 3\nstream 3000\ntool 5"]).ok();
    sandbox.hostler(&["stop", "long"]).ok();
    let api = Api::of(&sandbox);
    let whole = items(&api.get("/v1/sessions/long/events").expect(200));

    let (mut read, mut query) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/v1/sessions/long/tail?limit=7{query}")).expect(200);
        assert!(items(&page).len() <= 7);
        read.splice(..0, items(&page));
        let Some(next) = page["next"].as_u64() else { break };
        query = format!("&before={next}");
    }
    assert_eq!(read, whole);

    let word = whole.iter().find(|event| event["text"] == "één").unwrap();
    let inside = word["seq"].as_u64().unwrap() - 1;
    let page = api.get(&format!("/v1/sessions/long/tail?limit=1&before={inside}")).expect(200);
    assert_eq!(page["items"][0]["text"], "éé");
    assert_eq!(page["items"][0]["seq"], inside);
}

#[test]
fn only_the_latest_of_each_standing_kind_is_given() {
    let sandbox = Sandbox::new();
    let usage = |used| json!({"sessionUpdate": "usage_update", "used": used, "size": 9});
    let plan = json!({"sessionUpdate": "plan", "entries": []});
    let prompt = format!("update {}\nupdate {plan}\nupdate {}\nsay done", usage(1), usage(2));
    sandbox.hostler(&["run", "--name", "s", &prompt]).ok();
    let api = Api::of(&sandbox);
    let standing = api.get("/v1/sessions/s/standing").expect(200);
    let seen =
        standing.as_array().unwrap().iter().map(|event| json!([event["kind"], event["used"]]));
    assert_eq!(seen.collect::<Value>(), json!([["plan", null], ["usage", 2]]));
    assert_eq!(api.get("/v1/sessions/s/turns/1/prompt").expect(200)[0]["text"], prompt);
    api.get("/v1/sessions/s/turns/2/prompt").expect(404);
}

#[test]
fn a_project_shows_its_branches_and_settings_before_they_are_trusted() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.repo.join(".hostler.toml"), "check = 'make test'").unwrap();
    let api = Api::of(&sandbox);
    let project = api.get(&format!("/v1/project?cwd={}", sandbox.repo.display())).expect(200);
    assert_eq!(project["branches"], json!(["main"]));
    assert_eq!(project["settings"]["check"], "make test");
    api.get("/v1/project?cwd=relative").expect(400);
}
