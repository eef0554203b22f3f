//! Rubbish, strangers and giants on an agent's stdout.

use serde_json::json;

use crate::support::{FAILED, Rig};

const MIB: usize = 1 << 20;

fn diagnostics(rig: &Rig) -> String {
    rig.events_of("diagnostic").iter().map(|event| event["text"].as_str().unwrap()).collect()
}

fn text_frame(text: &str) -> String {
    let content = json!({"type": "text", "text": text});
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
    json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}).to_string()
}

#[test]
fn rubbish_between_frames_goes_to_diagnostics() {
    let rig = Rig::new(&[]);
    let script = [
        r"raw Welcome!\n\n\r\n",
        "say 1",
        r"raw \x1b[32mgreen\x1b[0m\n\xff\xfe bytes\n",
        "garbage",
        r#"frame {"level":"info","method":"GET","id":7}"#,
        "frame [1, 2]",
        "stderr a warning",
        r"raw \x1b[2K",
        "say 2",
        "raw loading {50%}",
        "say 3",
        &format!(r"raw {}\x1b[0m\r\n", text_frame("4")),
    ];
    rig.run(&[], &script.join("\n")).ok();
    // Stderr is a pipe of its own, so only the end of the run puts it in order.
    rig.act("stop").ok();

    assert_eq!(rig.text(), "1after garbage234");
    let diagnostics = diagnostics(&rig);
    for part in ["Welcome!", "green", "\u{fffd} bytes", "not JSON", "GET", "[1, 2]", "a warning"] {
        assert!(diagnostics.contains(part), "no {part:?} in {diagnostics:?}");
    }
    assert!(rig.responses().is_empty(), "a log line was answered");
}

#[test]
fn broken_characters_inside_a_frame_cost_only_themselves() {
    let rig = Rig::new(&[]);
    let frame = text_frame("a@b#c").replace('@', r"\xff").replace('#', r"\\ud83d");
    rig.run(&[], &format!(r"raw {frame}\n")).ok();
    assert_eq!(rig.text(), "a\u{fffd}b\u{fffd}c");
}

#[test]
fn unknown_messages_do_no_harm() {
    let rig = Rig::new(&[]);
    let script = [
        r#"frame {"jsonrpc":"2.0","method":"novel/notification","params":[1]}"#,
        r#"frame {"jsonrpc":"2.0","method":"session/update"}"#,
        r#"frame {"jsonrpc":"2.0","id":4,"result":{}}"#,
        r#"frame {"jsonrpc":"2.0","id":397,"result":{"stopReason":"refusal"}}"#,
        r#"frame {"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
        r#"frame {"jsonrpc":"2.0","id":0,"method":"novel/request"}"#,
        "call fs/write_text_file {}",
        "end novel_reason",
    ];
    rig.run(&[], &script.join("\n")).ok();

    assert_eq!(rig.turn(1)["stop_reason"], "novel_reason");
    let responses = rig.responses();
    let codes: Vec<_> = responses.iter().map(|response| &response["error"]["code"]).collect();
    assert_eq!(codes, [-32601, -32601]);
    assert_eq!(responses[0]["id"], 0);
    rig.send(&[], "say fine").ok().stdout_has("fine");
    assert_eq!(rig.runs().len(), 1);
}

#[test]
fn a_huge_tool_result_leaves_the_session_usable_live_and_in_a_replay() {
    let rig = Rig::new(&["--no-resume"]);
    let output = rig.run(&[], &format!("tool {}\nsay 1", 32 * MIB)).ok();
    assert!(output.stderr.len() < MIB, "the whole result was printed");
    rig.act("stop").ok();
    rig.send(&[], "say 2").ok();

    let peak = rig.daemon_peak_mib();
    assert!(peak < 10 * 32, "the daemon took {peak} MiB");
    assert_eq!(rig.text(), "12");
    let tool = rig.events_of("tool").pop().unwrap();
    assert_eq!(tool["turn"], 1);
    assert_eq!(tool["tool"]["content"][0]["text"].as_str().unwrap().len(), 32 * MIB);
}

#[test]
fn a_frame_over_the_limit_is_skipped_in_bounded_memory() {
    let rig = Rig::new(&["--save-after-eof", "0.01"]);
    rig.run(&[], &format!("tool {}\nsay after", 160 * MIB)).ok().stderr_has("more than 64 MiB");
    assert_eq!(rig.text(), "after");
    let peak = rig.daemon_peak_mib();
    assert!(peak < 160, "the daemon took {peak} MiB");
}

#[test]
fn deep_json_is_dropped_and_the_transcript_stays_readable() {
    let rig = Rig::new(&[]);
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let frame = |update: String| {
        let head = r#"{"jsonrpc":"2.0","method":"session/update""#;
        format!("frame {head},\"params\":{{\"update\":{update}}}}}\n")
    };
    let mut script = String::new();
    for depth in [99, 124, 10_000] {
        let value = nested(depth);
        script += &frame(format!(r#"{{"sessionUpdate":"novel","value":{value}}}"#));
        script += &frame(format!(
            r#"{{"sessionUpdate":"tool_call","toolCallId":"{depth}","rawInput":{value}}}"#
        ));
    }
    rig.run(&[], &format!("{script}say after")).ok();

    assert_eq!(rig.text(), "after");
    assert_eq!((rig.events_of("raw").len(), rig.events_of("tool").len()), (2, 2));
    assert_eq!(rig.notices("frame_skipped").len(), 2);

    // The id of the request that carries the second turn.
    let answer = format!(r#"frame {{"jsonrpc":"2.0","id":9,"result":{}}}"#, nested(10_000));
    rig.send(&[], &answer).exits(FAILED).stderr_has("cannot be read");
}

#[test]
fn endless_rubbish_is_cut_off() {
    let rig = Rig::new(&[]);
    rig.launch_after(r#"python3 -c "print('noise\n' * 200000)""#);
    rig.run(&[], "say fine").ok().stdout_has("fine");
    let diagnostics = diagnostics(&rig);
    assert!(diagnostics.len() < MIB / 2 && diagnostics.ends_with("is not stored]\n"));
}
