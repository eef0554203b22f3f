//! What an agent says besides plain text and tool calls.

use serde_json::{Value, json};

use crate::support::{Rig, update_of, updates};

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn message(id: &str, words: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": text(words)})
}

#[test]
fn messages_are_kept_apart_and_notices_out_of_the_reply() {
    let rig = Rig::new(&[]);
    let warning = json!({"sessionUpdate": "notice", "severity": "warning", "title": "Odd model"});
    let script = [
        warning.clone(),
        warning,
        message("a", "Fir"),
        message("a", "st."),
        message("b", "Second."),
    ];
    let run = rig.run(&[], &updates(&script)).ok().stderr_has("Odd model");
    assert_eq!(run.stdout.trim_end(), "First.\n\nSecond.");
    assert_eq!(rig.turn(1)["reply"], "Second.");
    assert_eq!(rig.text(), "First.\n\nSecond.");
    assert_eq!(rig.notices("agent_warning"), ["Odd model"]);
    assert_eq!(rig.send(&[], &updates(&[message("c", "Third.")])).ok().stdout.trim_end(), "Third.");
}

#[test]
fn images_compaction_and_the_title_are_kept() {
    let rig = Rig::new(&[]);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    let compaction = |status, summary| json!({"sessionUpdate": "compaction_update", "compactionId": "c", "status": status, "summary": summary});
    let script = [
        json!({"sessionUpdate": "agent_message_chunk", "content": image}),
        compaction("in_progress", Value::Null),
        compaction("completed", json!([text("So far")])),
        json!({"sessionUpdate": "session_info_update", "title": "Mend\nthe parser"}),
    ];
    rig.run(&[], &updates(&script)).ok();

    assert_eq!(rig.events_of("image")[0]["data"], "AAAA");
    let compactions = rig.events_of("compaction");
    assert_eq!(json!([compactions.len(), compactions[1]["text"]]), json!([2, "So far"]));
    assert_eq!(rig.session()["agent_title"], "Mend the parser");
    rig.act("show").ok().stdout_has("Mend the parser");
    rig.act("logs").ok().stdout_has("image/png").stdout_has("compact");
}

#[test]
fn a_sub_agent_is_nested_with_its_text() {
    let rig = Rig::new(&[]);
    let state = |state| {
        updates(&[
            json!({"sessionUpdate": "subagent_update", "sessionId": "kid", "title": "Look", "state": {"state": state}}),
        ])
    };
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "List files", "status": "completed"});
    let script = [
        state("running"),
        update_of("kid", message("a", "Looking.")),
        update_of("kid", call),
        update_of("kid", message("b", "Found it.")),
        state("idle"),
        "say Done.".into(),
    ];
    assert_eq!(rig.run(&[], &script.concat()).ok().stdout.trim_end(), "Done.");

    let tools: Vec<_> =
        rig.events_of("tool").iter_mut().map(|event| event["tool"].take()).collect();
    let [call, subagent] = tools.as_slice() else { panic!("{tools:?}") };
    assert_eq!(json!([subagent["subagent"], subagent["status"]]), json!([true, "completed"]));
    assert_eq!(subagent["content"][0]["text"], "Looking.\n\nFound it.");
    assert_eq!(call["parent"], subagent["id"]);
    rig.act("logs").ok().stdout_has("Look").stdout_has("Found it.").stdout_has("List files");
}

#[test]
fn two_sub_agents_may_give_their_calls_one_id() {
    let rig = Rig::new(&[]);
    let of = |child: &str, kind: &str, output: &str| {
        let meta = json!({"terminal_output_delta": {"data": output}});
        let update = json!({"sessionUpdate": kind, "toolCallId": "1", "_meta": meta});
        update_of(child, update) + "sleep 0.15\n"
    };
    let script = [
        updates(&["a", "b"].map(|id| json!({"sessionUpdate": "subagent_update", "sessionId": id}))),
        of("a", "tool_call", "a1"),
        of("b", "tool_call", "b1"),
        of("a", "tool_call_update", "a2"),
        of("b", "tool_call_update", "b2"),
    ];
    rig.run(&[], &script.concat()).ok();
    let calls = rig.events_of("tool").into_iter().filter(|event| event["tool"]["id"] == "1");
    let outputs: Vec<_> = calls.map(|event| event["tool"]["content"][0]["text"].clone()).collect();
    assert_eq!(outputs, ["a1a2", "b1b2"]);
}
