//! Usage limits: telling them apart, pausing, and carrying on.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FAILED, NEEDS_A_PERSON, Rig, SESSION, USAGE_LIMIT, assert_has, write_file};

/// An agent that fails every prompt with `message`, once the file `gate` exists and until lifted.
fn limited(settings: &str, message: &str) -> Rig {
    let rig = Rig::new(&[]);
    let limit = format!("say limited.\nawait {}\nfail 429 {message}", rig.file("gate"));
    write_file(&rig.root.join("limit"), limit);
    rig.reconfigure(settings, &["--prelude", &rig.file("limit")], "");
    rig
}

fn lift(rig: &Rig) {
    fs::remove_file(rig.file("limit")).unwrap();
}

/// The first turn has met the limit, and a second is queued behind it.
fn paused() -> Rig {
    let rig = limited("", "Too many requests");
    rig.run(&["--detach"], "say one").ok();
    rig.send(&["--detach"], "say two").ok();
    rig.touch("gate");
    rig.act("wait").exits(NEEDS_A_PERSON).stderr_has("hostler retry");
    assert_eq!(rig.session()["blocked"]["code"], "usage_limit");
    assert_eq!(rig.turn(2)["status"], "queued");
    lift(&rig);
    rig
}

fn rate_limit(status: &str) -> Value {
    let limit = json!({"status": status, "resetsAt": 4_102_444_800_u64});
    json!({"sessionUpdate": "usage_update", "used": 1, "size": 2,
           "_meta": {"_claude/rateLimit": limit}})
}

#[test]
fn each_sign_of_a_limit_exits_75_with_any_reset_time() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say ready").ok();
    let codex = json!({"code": -32603, "message": "Internal error", "data": {
        "message": "You’ve hit your usage limit. Try again at Jun 15th, 2100 12:30 PM.",
        "codexErrorInfo": "usageLimitExceeded",
    }});
    let claude =
        json!({"code": -32603, "message": "Rejected", "data": {"errorKind": "rate_limit"}});
    let signs = [
        (format!("fail {codex}"), Some("2100-06-1")),
        (format!("fail {claude}"), None),
        (format!("update {}\nfail -32603 Sorry", rate_limit("rejected")), Some("2100-01-01T00:00")),
        ("fail 429 You have exhausted your daily quota on this model.".into(), None),
    ];
    for (number, (script, reset)) in (2..).zip(signs) {
        rig.send(&[], &script).exits(USAGE_LIMIT);
        let error = &rig.turn(number)["error"];
        assert_eq!(error["code"], "usage_limit");
        match reset {
            Some(reset) => assert_has(&error["resets_at"], reset),
            None => assert_eq!(error["resets_at"], Value::Null),
        }
    }
    rig.act("wait").exits(USAGE_LIMIT);
}

#[test]
fn a_limit_that_has_lifted_is_not_blamed_for_another_error() {
    let rig = Rig::new(&[]);
    let (reached, lifted) = (rate_limit("rejected"), rate_limit("allowed"));
    rig.run(&[], &format!("update {reached}\nupdate {lifted}\nfail -32603 Sorry")).exits(FAILED);
}

#[test]
fn retry_repeats_the_turn_and_releases_the_queue() {
    let rig = paused();
    rig.hostler(&["daemon", "restart"]).ok();
    assert_eq!(rig.prompts(), ["say one"]);
    rig.act("retry").ok();
    rig.act("wait").ok();
    assert_eq!(rig.prompts(), ["say one", "say one", "say two"]);
    assert_eq!(rig.session()["blocked"], Value::Null);
}

#[test]
fn a_new_prompt_releases_the_queue() {
    let rig = paused();
    rig.send(&[], "say three").ok();
    assert_eq!(rig.prompts(), ["say one", "say two", "say three"]);
}

#[test]
fn on_limit_wait_carries_on_after_the_reset() {
    let rig = limited("on_limit = 'wait'", "Try again in 1s.");
    rig.run(&["--detach"], "say one").ok();
    rig.send(&["--detach"], "say two").ok();
    let mut events = rig.follow(SESSION);
    events.until_text("limited.");
    lift(&rig);

    rig.touch("gate");
    let ended = events.until_kind("turn_ended");
    let resumed = events.until_kind("turn_started");
    rig.act("wait").ok();

    assert!(resumed["at"].as_str() > ended["error"]["resets_at"].as_str(), "{ended} {resumed}");
    assert_eq!(rig.prompts(), ["say one", "say one", "say two"]);
}

#[test]
fn on_limit_wait_does_not_outlast_a_stop() {
    let rig = limited("on_limit = 'wait'", "Try again in 1 hour.");
    rig.touch("gate");
    rig.run(&["--detach"], "say one").ok();
    rig.follow(SESSION).until(|event| event["code"] == "waiting_for_limit");
    rig.hostler(&["daemon", "restart"]).ok();
    assert!(rig.session()["blocked"]["until"].is_string());

    rig.act("stop").ok();
    rig.hostler(&["daemon", "restart"]).ok();

    let session = rig.session();
    assert_eq!(session["blocked"]["until"], Value::Null, "{session:#}");
    assert_eq!(rig.prompts(), ["say one"]);
}

#[test]
fn on_limit_wait_gives_up_in_the_end() {
    let rig = limited("on_limit = 'wait'", "Try again in 200ms.");
    rig.touch("gate");
    rig.run(&["--detach"], "say one").ok();
    rig.follow(SESSION).until(|event| event["kind"] == "turn_ended" && event["turn"] == 6);
    let blocked = &rig.session()["blocked"];
    assert_eq!(json!([blocked["code"], blocked["until"]]), json!(["usage_limit", null]));
}
