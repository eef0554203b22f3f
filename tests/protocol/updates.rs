//! What an agent reports becomes events.

use serde_json::{Value, json};

use crate::support::{Rig, SESSION, updates};

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": format!("{kind}_chunk"), "content": {"type": "text", "text": text}})
}

#[test]
fn only_the_reply_is_on_stdout() {
    let rig = Rig::new(&[]);
    let script = updates(&[
        chunk("user_message", "an echo"),
        chunk("agent_thought", "pondering"),
        chunk("agent_message", ""),
        chunk("agent_message", "the "),
        chunk("agent_message", "answer\n"),
    ]);
    assert_eq!(rig.run(&[], &script).ok().stdout, "the answer\n");
    assert_eq!(rig.events_of("thought")[0]["text"], "pondering");
    assert_eq!(rig.turn(1)["reply"], "the answer\n");
}

#[test]
fn a_tool_call_gathers_its_updates() {
    let rig = Rig::new(&[]);
    let diff = json!({"type": "diff", "path": "/a.txt", "oldText": "one\n", "newText": "two\n"});
    let script = updates(&[
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "kind": "edit",
               "rawInput": {"path": "a.txt"}, "locations": [{"path": "/a.txt", "line": 1}]}),
        chunk("agent_thought", "between"),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "t", "title": "Edit a.txt",
               "status": "completed", "content": [diff], "rawOutput": "done"}),
    ]);
    rig.run(&[], &script).ok().stderr_has("Edit a.txt");
    let expected = json!({
        "id": "t", "title": "Edit a.txt", "kind": "edit", "status": "completed",
        "content": [{"type": "diff", "path": "/a.txt", "old_text": "one\n", "new_text": "two\n"}],
        "locations": ["/a.txt"], "input": {"path": "a.txt"}, "output": "done",
    });
    assert_eq!(rig.events_of("tool").last().unwrap()["tool"], expected);
}

#[test]
fn terminal_output_that_comes_in_pieces_is_joined() {
    let rig = Rig::new(&[]);
    let piece = |data, status| {
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "t", "status": status,
               "_meta": {"terminal_output_delta": {"data": data}}})
    };
    let script = updates(&[
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "make",
               "content": [{"type": "terminal", "terminalId": "t"}]}),
        piece("one\n", "in_progress"),
        chunk("agent_thought", "between"),
        piece("two\n", "failed"),
    ]);
    rig.run(&[], &script).ok();
    let tool = rig.events_of("tool").pop().unwrap()["tool"].take();
    assert_eq!(tool["content"], json!([{"type": "text", "text": "one\ntwo\n"}]));
    assert_eq!(tool["status"], "failed");
}

#[test]
fn plans_commands_usage_and_cost_are_kept() {
    let rig = Rig::new(&[]);
    let entries =
        json!([{"content": "Read the code", "status": "in_progress", "priority": "high"}]);
    let commands = json!([{"name": "review", "description": "Review the changes"}]);
    let cost = json!({"amount": 0.25, "currency": "USD"});
    let script = updates(&[
        json!({"sessionUpdate": "plan", "entries": entries}),
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
        json!({"sessionUpdate": "usage_update", "used": 1200, "size": 200_000, "cost": cost}),
    ]);
    let usage = json!({"inputTokens": 7, "outputTokens": 3, "totalTokens": 10});
    let end = json!({"stopReason": "end_turn", "usage": usage});

    rig.run(&[], &format!("{script}end {end}")).ok().stderr_has("Read the code");

    assert_eq!(rig.events_of("plan")[0]["entries"], entries);
    assert_eq!(rig.events_of("commands")[0]["commands"], commands);
    let event = &rig.events_of("usage")[0];
    assert_eq!(json!([event["used"], event["size"], event["cost"]]), json!([1200, 200_000, cost]));
    let usage = &rig.turn(1)["usage"];
    assert_eq!(json!([usage["input_tokens"], usage["output_tokens"]]), json!([7, 3]));
}

#[test]
fn updates_outside_a_prompt_are_stored_and_shown() {
    let rig = Rig::new(&[]);
    let frame = json!({"jsonrpc": "2.0", "method": "session/update",
                       "params": {"update": chunk("agent_message", "early.")}});
    // Said ahead of the handshake, so it is certain to come before the prompt.
    rig.launch_after(&format!("echo '{frame}'"));
    rig.run(&[], &format!("later {} say late.\nsay reply.", rig.file("gate"))).ok();
    let mut events = rig.follow(SESSION);
    events.until_kind("turn_ended");

    rig.touch("gate");
    events.until_text("late.");

    let texts = rig.events_of("text");
    let texts: Vec<_> = texts.iter().map(|event| json!([event["turn"], event["text"]])).collect();
    assert_eq!(texts, [json!([null, "early."]), json!([1, "reply."]), json!([2, "late."])]);
    assert_eq!(rig.turn(1)["reply"], "reply.");
    assert_eq!(rig.turn(2)["origin"], "agent");
    rig.act("logs").ok().stdout_has("early.").stdout_has("late.");
}

#[test]
fn what_cannot_be_read_is_kept_as_it_came() {
    let rig = Rig::new(&[]);
    let odd = [
        json!({"sessionUpdate": "weather", "sky": ["clear"]}),
        json!({"sessionUpdate": "usage_update", "used": "plenty"}),
        json!({"sessionUpdate": "tool_call", "title": "no id"}),
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "hologram"}}),
    ];
    rig.run(&[], &format!("{}say fine", updates(&odd))).ok();
    let kept: Vec<_> = rig.events_of("raw").iter_mut().map(|it| it["update"].take()).collect();
    assert_eq!(kept, odd);
    assert_eq!(rig.text(), "fine");
}

#[test]
fn the_text_of_a_sub_agent_is_no_part_of_the_reply() {
    let rig = Rig::new(&[]);
    let params = json!({"sessionId": "other", "update": chunk("agent_message", "aside")});
    let frame = json!({"jsonrpc": "2.0", "method": "session/update", "params": params});
    rig.run(&[], &format!("frame {frame}\nsay fine")).ok();
    assert_eq!(rig.text(), "fine");
    assert_eq!(rig.events_of("raw").len(), 1);
}
