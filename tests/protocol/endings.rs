//! The ways in which a turn ends short of an answer.

use serde_json::json;

use crate::support::{CANCELLED, FAILED, Process, Rig, SESSION, assert_has};

#[test]
fn cancel_ends_the_turn_and_keeps_the_run() {
    let rig = Rig::new(&[]);
    rig.run(&["--detach"], "say begun\nawait never").ok();
    rig.follow(SESSION).until_text("begun");
    rig.act("cancel").ok();
    rig.act("wait").exits(CANCELLED);
    rig.send(&[], "say next").ok();
    assert_eq!((rig.received("session/cancel").len(), rig.runs().len()), (1, 1));
}

#[test]
fn an_unheeded_cancel_closes_the_run_and_the_next_prompt_resumes() {
    let rig = Rig::new(&[]);
    rig.reconfigure("cancel_grace = '200ms'\nclose_grace = '200ms'", &[], "");
    rig.run(&["--detach"], "hang").ok();
    rig.follow(SESSION).until_text("hanging");
    let agent = Process::of(&rig.session()["runs"][0]["pid"]);
    rig.send(&["--detach"], "recall").ok();

    rig.act("cancel").ok();
    rig.act("wait").ok();

    assert!(!agent.is_alive());
    assert_eq!(rig.turn(1)["status"], "cancelled");
    assert_eq!(rig.turn(2)["reply"], r#"["hang"]"#);
    assert_eq!(rig.notices("cancel_escalated").len(), 1);
    assert_eq!(rig.prompts(), ["hang", "recall"]);
}

#[test]
fn a_refusal_or_a_token_limit_fails_the_turn() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say ready").ok();
    let endings = [
        ("refusal", "refusal"),
        ("max_tokens", "token_limit"),
        ("max_turn_requests", "token_limit"),
    ];
    for (number, (reason, code)) in (2..).zip(endings) {
        rig.send(&[], &format!("say partial\nend {reason}")).exits(FAILED).stdout_has("partial");
        let turn = rig.turn(number);
        let ending = json!([turn["status"], turn["stop_reason"], turn["error"]["code"]]);
        assert_eq!(ending, json!(["failed", reason, code]));
    }
    assert_eq!(rig.runs().len(), 1);
}

#[test]
fn an_error_shows_its_cause_wherever_the_agent_put_it() {
    let rig = Rig::new(&[]);
    let error = json!({"code": -32603, "message": "Internal error", "data": {"details": "no GPU"}});
    rig.run(&[], &format!("fail {error}")).exits(FAILED).stderr_has("no GPU");
    assert_eq!(rig.turn(1)["error"]["code"], "agent_error");
    rig.send(&[], "fail 507").exits(FAILED).stderr_has("error 507");
}

#[test]
fn an_error_passed_off_as_a_normal_end_fails_the_turn() {
    let rig = Rig::new(&[]);
    let status = json!({"codex": {"threadStatus": {"type": "systemError"}}});
    let sign = json!({"sessionUpdate": "session_info_update", "_meta": status});
    rig.run(&[], &format!("say working\nupdate {sign}\nsay bad gateway")).exits(FAILED);
    assert_eq!(rig.turn(1)["error"]["message"], "bad gateway");
    rig.send(&[], "say an essay on the usage limit and on rate limits").ok();
}

#[test]
fn a_crash_keeps_what_was_said_and_shows_stderr() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say so far\ncrash").exits(FAILED).stdout_has("so far").stderr_has("status 70");
    assert_has(&rig.turn(1)["error"]["message"], "crashing on request");
    rig.send(&[], "say next").ok();
    assert_eq!(rig.text(), "so farnext");
}
