//! An agent's questions: each waits for a person, and gets exactly one answer.

use serde_json::{Value, json};

use crate::support::{Api, BAD_USAGE, NEEDS_A_PERSON, REFUSED, Rig, SESSION, column, count};

const ACCEPTED: &str = r#"answer: {"action": "accept", "content": {"db": "pg"}}"#;

fn asking(flags: &[&str], prompt: &str) -> Rig {
    let rig = Rig::new(&[]);
    rig.run(flags, prompt).exits(NEEDS_A_PERSON).stderr_has("hostler answer s");
    rig
}

fn form(properties: Value, required: &[&str]) -> String {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    format!("question {}", json!({"mode": "form", "message": "Set up", "requestedSchema": schema}))
}

#[test]
fn no_policy_answers_a_question() {
    for policy in ["all", "deny", "edits"] {
        let rig = asking(&["--approve", policy], "question");
        let session = rig.session();
        assert_eq!(session["status"], "waiting");
        let question = &session["questions"][0];
        assert_eq!(json!([question["id"], question["message"]]), json!(["1", "Which database?"]));
        assert_eq!(question["schema"]["required"], json!(["db"]));
        assert_eq!(rig.needing_me(), [SESSION]);
        rig.act("approve").exits(REFUSED);
        assert!(rig.responses().is_empty());
    }
}

#[test]
fn a_question_outlives_the_daemon_and_is_answered_once() {
    let rig = asking(&[], "question");
    rig.daemon().kill();
    rig.act("wait").exits(NEEDS_A_PERSON).stderr_has("Which database?");

    let answer = || rig.spawn(&["answer", SESSION, "--question", "1", "Postgres", "--json"]);
    let mut answers = [answer(), answer(), answer()].map(|answering| answering.finish());
    answers.sort_by_key(|answer| answer.status.code());
    assert!(answers[0].status.success(), "{}", answers[0]);
    assert!(answers[1..].iter().all(|late| late.error()["code"] == "already_answered"));

    rig.act("wait").ok();
    assert_eq!((rig.text().as_str(), rig.responses().len()), (ACCEPTED, 1));
    let answered = rig.events_of("question_answered");
    assert_eq!(json!([answered.len(), answered[0]["by"]]), json!([1, "person"]));
    rig.act("logs").ok().stdout_has("Which database?").stdout_has("was answered: pg");
}

#[test]
fn an_answer_that_does_not_fit_leaves_the_question_waiting() {
    let properties = json!({
        "port": {"type": "integer", "maximum": 65535},
        "tls": {"type": "boolean", "default": false},
        "extras": {"type": "array", "items": {"enum": ["a", "b", "c"]}},
        "note": {"type": "string"},
    });
    let rig = asking(&[], &form(properties, &["port"]));
    let answer = |values: &[&str]| rig.hostler(&[&["answer", SESSION], values].concat());
    answer(&[]).exits(BAD_USAGE).stderr_has("port=VALUE");
    answer(&["80"]).exits(BAD_USAGE).stderr_has("several fields");
    answer(&["prot=80"]).exits(BAD_USAGE).stderr_has("did you mean `port`?");
    answer(&["port=99999"]).exits(BAD_USAGE).stderr_has("at most 65535");
    answer(&["note=x"]).exits(BAD_USAGE).stderr_has("`port` needs a value");
    answer(&["--question", "7", "port=1"]).stderr_has("there is no question 7");
    Api::of(&rig)
        .post("/v1/sessions/s/questions/1", &json!({"content": {"port": "80"}}))
        .expect(400);
    assert!(rig.responses().is_empty());

    answer(&["port=80", "extras=a,c", "note=x=\"y\""]).ok();
    rig.act("wait").ok();
    let content = json!({"port": 80, "tls": false, "extras": ["a", "c"], "note": "x=\"y\""});
    assert_eq!(rig.responses()[0]["result"], json!({"action": "accept", "content": content}));
}

#[test]
fn a_question_can_be_declined_and_ends_with_its_turn() {
    let rig = asking(&[], "question\nquestion");
    let mut events = rig.follow(SESSION);
    rig.hostler(&["answer", SESSION, "--decline"]).ok().stdout_has("declined");
    events.until(|event| event["kind"] == "question_asked" && event["id"] == "2");
    assert_eq!(rig.text(), r#"answer: {"action": "decline"}"#);

    rig.act("cancel").ok();
    assert_eq!(events.until_kind("turn_ended")["status"], "cancelled");
    assert_eq!(rig.session()["questions"], json!([]));
    assert_eq!(rig.events_of("question_answered")[1]["by"], "cancel");

    rig.send(&[], "question").exits(NEEDS_A_PERSON);
    rig.act("stop").ok();
    assert_eq!(rig.session()["questions"], json!([]));
}

#[test]
fn a_secret_reaches_the_agent_and_not_the_transcript() {
    let rig = Rig::new(&[]);
    let schema = json!({"properties": {"key": {"type": "string", "format": "password"}}});
    let params = json!({"message": "Key?", "requestedSchema": schema});
    let frame =
        json!({"jsonrpc": "2.0", "id": 9, "method": "elicitation/create", "params": params});
    rig.run(&[], &format!("frame {frame}\nawait {}", rig.file("gate"))).exits(NEEDS_A_PERSON);

    rig.hostler(&["answer", SESSION, "hunter2"]).ok();

    rig.until_traced(|entry| entry["message"]["result"]["content"]["key"] == "hunter2");
    assert_eq!(rig.events_of("question_answered")[0]["content"], json!({"key": "(hidden)"}));
}

#[test]
fn a_link_is_shown_and_only_a_web_address_is_taken() {
    let link = |url: &str| {
        let params = json!({"mode": "url", "message": "Sign in", "url": url, "elicitationId": "e"});
        format!("question {params}")
    };
    let rig = asking(&[], &link("https://example.invalid/a?b"));
    rig.act("show").ok().stdout_has("https://example.invalid/a?b");
    rig.hostler(&["answer", SESSION, "--accept"]).ok();
    rig.act("wait").ok();
    assert_eq!(rig.text(), r#"answer: {"action": "accept"}"#);

    rig.send(&[], &link("javascript://%0aalert(1)")).ok().stdout_has("answer: null");
    assert_eq!(rig.events_of("question_asked").len(), 1);

    let done = json!({"method": "elicitation/complete", "params": {"elicitationId": "e"}});
    let later = format!("later {} frame {done}\n", rig.file("gate"));
    rig.send(&[], &(later + &link("https://example.invalid/"))).exits(NEEDS_A_PERSON);
    rig.touch("gate");
    let is_second = |event: &Value| event["kind"] == "question_answered" && event["id"] == "2";
    assert_eq!(rig.follow(SESSION).until(is_second)["by"], "agent");
}

#[test]
fn only_so_many_questions_wait() {
    let rig = Rig::new(&[]);
    let params = json!({"message": "Well?", "requestedSchema": {"type": "object"}});
    let frame = |id| json!({"id": id, "method": "elicitation/create", "params": params});
    let script: String = (0..17).map(|id| format!("frame {}\n", frame(id))).collect();
    rig.run(&["--detach"], &format!("{script}sleep 600")).ok();

    let refused = rig.until_traced(|entry| entry["message"]["result"]["action"] == "cancel");

    assert_eq!(refused["message"]["id"], 16);
    assert_eq!(count(&rig.session()["questions"]), 16);
    rig.hostler(&["answer", SESSION, "--accept"]).stderr_has("has 16 questions waiting");
}

#[test]
fn fields_keep_the_agents_order() {
    let properties = r#"{"zeta": {}, "q_2": {}, "q_10": {}}"#;
    let params =
        format!(r#"{{"message": "?", "requestedSchema": {{"properties": {properties}}}}}"#);
    let rig = asking(&[], &format!("question {params}"));
    assert_eq!(column(&rig.session()["questions"][0]["fields"], "name"), ["zeta", "q_2", "q_10"]);
}
