//! Carrying a conversation on in a new run.

use std::fs;

use serde_json::json;

use crate::support::{FAILED, Rig, SESSION, assert_has, updates};

fn five_rounds_add_nothing_twice(flags: &[&str], method: &str) {
    let rig = Rig::new(flags);
    // Its entry has a new credential in each round.
    rig.reconfigure("", flags, "hostler_mcp = false");
    let tool = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "status": "completed"});
    let plan = json!({"sessionUpdate": "plan", "entries": []});
    let novel = json!({"sessionUpdate": "novel"});
    rig.run(&[], &format!("{}say 0", updates(&[tool, plan, novel]))).ok();
    for round in 1..=5 {
        rig.act("stop").ok();
        assert_eq!(rig.send(&[], &format!("say {round}")).ok().stdout.trim(), round.to_string());
    }

    assert_eq!(rig.text(), "012345");
    for kind in ["tool", "plan", "raw"] {
        assert_eq!(rig.events_of(kind).len(), 1, "{kind}");
    }
    assert_eq!(rig.events_of("prompt").len(), 6);
    assert_eq!(rig.received("session/new").len(), 1);
    let place = json!({
        "sessionId": rig.session()["conversation_id"],
        "cwd": rig.workspace(SESSION),
        "mcpServers": [],
    });
    assert_eq!(rig.received(method), vec![place; 5]);
}

#[test]
fn resume_is_preferred() {
    five_rounds_add_nothing_twice(&[], "session/resume");
}

#[test]
fn load_serves_without_resume_and_its_replay_is_dropped() {
    five_rounds_add_nothing_twice(&["--no-resume"], "session/load");
}

#[test]
fn a_replay_on_resume_is_dropped_too() {
    five_rounds_add_nothing_twice(&["--replay-on-resume"], "session/resume");
}

#[test]
fn load_after_a_lost_run_adds_only_what_is_new() {
    let rig = Rig::new(&[]);
    let tool = |id| json!({"sessionUpdate": "tool_call", "toolCallId": id, "status": "completed"});
    rig.run(&[], "say earlier.").ok();
    let (seen, unseen) = (tool("seen"), tool("unseen"));
    let lost = format!("say shown.\nupdate {seen}\nunsent {unseen}\nunsent saved.\ncrash");
    rig.send(&[], &lost).exits(FAILED);

    assert_eq!(rig.send(&[], "say next.").ok().stdout.trim(), "next.");
    rig.act("stop").ok();
    rig.send(&[], "say last.").ok();

    assert_eq!(rig.text(), "earlier.shown.saved.next.last.");
    let tools = rig.events_of("tool");
    let tools: Vec<_> = tools.iter().map(|it| json!([it["turn"], it["tool"]["id"]])).collect();
    assert_eq!(tools, [json!([2, "seen"]), json!([2, "unseen"])]);
    assert_eq!(rig.notices("history_mismatch"), [""; 0]);
    assert_eq!((rig.received("session/load").len(), rig.received("session/resume").len()), (1, 1));
}

#[test]
fn a_replay_that_differs_from_the_transcript_adds_no_text() {
    let rig = Rig::new(&[]);
    let content = json!({"type": "text", "text": "shown."});
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
    let unsaved =
        json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}});
    rig.run(&[], &format!("frame {unsaved}\nunsent other.\ncrash")).exits(FAILED);
    rig.send(&[], "say next.").ok();
    assert_eq!(rig.text(), "shown.next.");
    assert_eq!(rig.notices("history_mismatch").len(), 1);
}

#[test]
fn stop_gives_an_agent_time_to_save() {
    let rig = Rig::new(&["--save-after-eof", "1"]);
    rig.run(&[], "say one").ok();
    rig.act("stop").ok();
    rig.send(&[], "recall").ok().stdout_has(r#"["say one"]"#);
}

#[test]
fn a_first_turn_that_was_never_saved_gives_way_to_a_new_conversation() {
    let rig = Rig::new(&[]);
    rig.run(&["--detach"], "say begun\nawait never").ok();
    rig.follow(SESSION).until_text("begun");
    rig.act("stop").ok();
    let unsaved = rig.session()["conversation_id"].take();
    fs::remove_dir_all(rig.file("scripted")).unwrap();

    rig.send(&[], "say again").ok().stdout_has("again").stderr_has("a new one begins");

    assert_ne!(rig.session()["conversation_id"], unsaved);
}

#[test]
fn a_conversation_that_the_agent_has_lost_is_replaced_only_on_request() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say marmalade").ok();
    rig.act("stop").ok();
    fs::remove_dir_all(rig.file("scripted")).unwrap();

    rig.send(&[], "say two").exits(FAILED).stderr_has("session not found").stderr_has("--fresh");
    assert_eq!(rig.turn(2)["error"]["code"], "resume_failed");
    assert_eq!(rig.received("session/new").len(), 1);

    rig.send(&["--fresh"], "say three").ok();
    let recap = &rig.received("session/prompt")[1]["prompt"][0]["text"];
    assert_has(recap, "> say marmalade");
}

#[test]
fn an_agent_that_cannot_resume_says_so() {
    let rig = Rig::new(&["--no-resume", "--no-load"]);
    rig.run(&[], "say one").ok();
    rig.act("stop").ok();
    rig.send(&[], "say two").exits(FAILED).stderr_has("neither resume nor load");
    rig.send(&["--fresh"], "say three").ok().stdout_has("three");
}

#[test]
fn a_login_needed_on_resume_does_not_cost_the_conversation() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say one").ok();
    rig.act("stop").ok();
    rig.reconfigure("", &["--refuse", "session/resume", "-32000 Authentication required"], "");
    rig.send(&[], "say two").exits(FAILED).stderr_has("needs a login");
    rig.reconfigure("", &[], "");
    rig.send(&[], "recall").ok().stdout_has(r#"["say one"]"#);
}
