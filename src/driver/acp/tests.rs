//! The connection as a value: what it sends is ACP, and a restart changes nothing.

use agent_client_protocol_schema::v1 as acp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    agreement::Agreement,
    connection::{Connection, State},
    frames,
    handshake::Setup,
    lines::Line,
};
use crate::{
    driver::{LostTurn, Message},
    model::{
        McpServer, Time,
        record::{Conversation, Evidence, Setting},
        report::Report,
    },
};

const NOW: i64 = 1_800_000_000_000;

/// What a run is opened with, and all that its agent says.
struct Story {
    setup: Setup,
    lost: Option<LostTurn>,
    lines: Vec<Value>,
}

impl Story {
    fn new(evidence: Option<Evidence>, lost: bool, handshake: Vec<Value>) -> Self {
        let pair = || [("NAME".to_owned(), "value".to_owned())].into();
        let http = McpServer::Http { url: "http://127.0.0.1:9/mcp".into(), headers: pair() };
        let stdio = McpServer::Stdio { command: vec!["/bin/mcp".into(), "-v".into()], env: pair() };
        let resume = evidence.map(|evidence| Conversation {
            micro_usd: 0,
            id: "c".into(),
            origin: String::from("s").into(),
            evidence,
            owes_recap: false,
        });
        let setup = Setup {
            cwd: "/".into(),
            mcp: [("http".into(), http), ("stdio".into(), stdio)].into(),
            resume,
            wants_replay: lost,
            ..Setup::default()
        };
        let lost = lost.then(|| LostTurn {
            number: 1,
            prompt: "asked".into(),
            text: "shown".into(),
            ..LostTurn::default()
        });
        Self { setup, lost, lines: [handshake, turns()].concat() }
    }

    fn connect(&self, state: State) -> Connection {
        let replay = super::Replay::wanted(crate::driver::Opening {
            lost: self.lost.clone(),
            ..Default::default()
        });
        Connection::new(state, Some(self.setup.clone()), replay, Time::from_millis(NOW))
    }

    /// Reads on from `line`, taking a checkpoint wherever the pump could.
    fn play(&self, state: State, line: usize) -> Vec<Step> {
        let mut connection = self.connect(state);
        let step = |line: &Value| {
            match line.as_str() {
                Some(stderr) => connection.on_stderr(stderr.as_bytes()),
                None => connection.on_line(Line::Whole(line.to_string().as_bytes())),
            }
            let checkpoint = serde_json::to_string(&connection.state).unwrap();
            Step {
                checkpoint: connection.can_checkpoint().then_some(checkpoint),
                reports: std::mem::take(&mut connection.reports),
                frames: std::mem::take(&mut connection.outbox),
            }
        };
        self.lines[line..].iter().map(step).collect()
    }

    fn agreement(&self) -> Agreement {
        let last = self.play(State::default(), 0).pop().unwrap();
        serde_json::from_str::<State>(&last.checkpoint.unwrap()).unwrap().agreement
    }
}

#[derive(Debug)]
struct Step {
    checkpoint: Option<String>,
    reports: Vec<Report>,
    frames: Vec<(u64, Vec<u8>)>,
}

fn result(id: u64, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn update(update: Value) -> Value {
    let params = json!({"sessionId": "c", "update": update});
    json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
}

fn chunk(speaker: &str, text: &str) -> Value {
    let content = json!({"type": "text", "text": text});
    update(json!({"sessionUpdate": format!("{speaker}_message_chunk"), "content": content}))
}

fn greeting(loads: bool, resumes: bool) -> Value {
    let can = json!({
        "loadSession": loads,
        "sessionCapabilities": {"resume": resumes.then(|| json!({}))},
        "mcpCapabilities": {"http": true},
        "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
    });
    result(4, json!({"protocolVersion": 1, "agentCapabilities": can}))
}

fn opened(id: u64) -> Value {
    let modes = json!({"currentModeId": "a", "availableModes": [{"id": "a"}, {"id": "b"}]});
    let model = json!({"id": "llm", "category": "model", "currentValue": "x",
                       "options": [{"value": "x"}, {"value": "y"}]});
    result(id, json!({"sessionId": "c", "modes": modes, "configOptions": [model]}))
}

/// Two turns in which each outcome depends on something said earlier.
fn turns() -> Vec<Value> {
    let options = json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]);
    let limit = json!({"_claude/rateLimit": {"status": "rejected", "resetsAt": 1_900_000_000}});
    let status = json!({"codex": {"threadStatus": {"type": "systemError"}}});
    vec![
        json!("a warning on stderr"),
        update(json!({"sessionUpdate": "tool_call", "toolCallId": "t", "kind": "edit",
                      "title": "Edit", "locations": [{"path": "/a"}]})),
        json!({"jsonrpc": "2.0", "id": "r", "method": "novel"}),
        json!({"jsonrpc": "2.0", "id": 0, "method": "session/request_permission",
               "params": {"toolCall": {"toolCallId": "t"}, "options": options}}),
        json!({"jsonrpc": "2.0", "id": 1, "method": "session/request_permission"}),
        update(json!({"sessionUpdate": "session_info_update", "_meta": status})),
        chunk("agent", "bad gateway"),
        result(9, json!({"stopReason": "end_turn"})),
        update(json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "_meta": limit})),
        json!({"jsonrpc": "2.0", "id": 13, "error": {"code": -32603, "message": "Sorry"}}),
    ]
}

fn stories() -> Vec<Story> {
    let known = Some(Evidence::Answered);
    let replayed = |greeting| {
        vec![greeting, chunk("user", "asked"), chunk("agent", "shown and more"), opened(8)]
    };
    let unknown = json!({"jsonrpc": "2.0", "id": 8, "error": {"code": -32002, "message": "No"}});
    vec![
        Story::new(None, false, vec![json!("starting"), greeting(true, true), opened(8)]),
        Story::new(known, false, replayed(greeting(true, true))),
        Story::new(known, false, replayed(greeting(true, false))),
        Story::new(known, true, [vec![json!("starting")], replayed(greeting(true, true))].concat()),
        Story::new(known, true, vec![greeting(false, true), opened(8)]),
        Story::new(Some(Evidence::Prompted), true, vec![greeting(true, true), unknown, opened(12)]),
    ]
}

#[test]
fn a_restart_from_any_checkpoint_gives_the_same_reports_and_frames() {
    for (number, story) in stories().iter().enumerate() {
        let whole = story.play(State::default(), 0);
        let answers = whole.iter().flat_map(|step| &step.reports);
        assert_eq!(answers.filter(|report| matches!(report, Report::Answered { .. })).count(), 2);
        for (line, step) in whole.iter().enumerate() {
            let Some(checkpoint) = &step.checkpoint else { continue };
            let rest = story.play(serde_json::from_str(checkpoint).unwrap(), line + 1);
            let (rest, expected) = (format!("{rest:?}"), format!("{:?}", &whole[line + 1..]));
            assert_eq!(rest, expected, "story {number}, restarted after line {line}");
        }
    }
}

/// The schema's types pass over what they cannot read, so all that we sent must also come back.
#[track_caller]
fn assert_is<T: Serialize + DeserializeOwned>(sent: &Value) {
    fn holds(whole: &Value, part: &Value) -> bool {
        match part {
            Value::Object(fields) => fields.iter().all(|(name, part)| holds(&whole[name], part)),
            Value::Array(items) => {
                items.iter().enumerate().all(|(at, part)| holds(&whole[at], part))
            }
            _ => whole == part,
        }
    }
    let read = json!(T::deserialize(sent).unwrap_or_else(|error| panic!("{error} in {sent}")));
    assert!(holds(&read, sent), "{sent} was read as {read}");
}

/// Returns the frame's method, or else whether it is a result or an error.
fn check_against_schema(frame: &[u8]) -> String {
    assert_eq!(frame.iter().position(|&byte| byte == b'\n'), Some(frame.len() - 1));
    let frame: Value = serde_json::from_slice(frame).unwrap();
    assert_eq!(frame["jsonrpc"], "2.0");
    let response = if frame["error"].is_null() { "result" } else { "error" };
    let (name, params) = (frame["method"].as_str().unwrap_or(response), &frame["params"]);
    assert_eq!(frame["id"].is_null(), name == "session/cancel", "{frame}");
    match name {
        "initialize" => assert_is::<acp::InitializeRequest>(params),
        "session/new" => assert_is::<acp::NewSessionRequest>(params),
        "session/load" => assert_is::<acp::LoadSessionRequest>(params),
        "session/resume" => assert_is::<acp::ResumeSessionRequest>(params),
        "session/prompt" => assert_is::<acp::PromptRequest>(params),
        "session/cancel" => assert_is::<acp::CancelNotification>(params),
        "session/set_mode" => assert_is::<acp::SetSessionModeRequest>(params),
        "session/set_config_option" => assert_is::<acp::SetSessionConfigOptionRequest>(params),
        "result" => assert_is::<acp::RequestPermissionResponse>(&frame["result"]),
        "error" => assert_is::<acp::Error>(&frame["error"]),
        _ => panic!("{frame} is not in the schema"),
    }
    name.to_owned()
}

#[test]
fn the_connections_own_frames_are_the_schemas() {
    let sent = |story: &Story| {
        let frames = story.play(State::default(), 0).into_iter().flat_map(|step| step.frames);
        frames.map(|(_, frame)| check_against_schema(&frame)).collect::<Vec<_>>().join(" ")
    };
    let openings = ["new", "resume", "load", "load", "resume", "load session/new"];
    let expected = openings.map(|opening| format!("initialize session/{opening} error error"));
    assert_eq!(stories().iter().map(sent).collect::<Vec<_>>(), expected);
}

#[test]
fn the_frames_of_orders_are_the_schemas() {
    let prompt = serde_json::from_value(json!([
        {"type": "text", "text": "two\nlines"},
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
        {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "file:///a", "name": "a"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "b"}},
        {"type": "resource", "resource": {"uri": "file:///c", "blob": "AA==", "mimeType": "x/y"}},
    ]));
    let prompt =
        Message::Prompt { turn: 1, preface: Some("recap".into()), prompt: prompt.unwrap() };
    let agreement = stories()[0].agreement();
    for (message, expected) in [
        (prompt, "session/prompt"),
        (Message::Cancel, "session/cancel"),
        (Message::Answer { request: "0".into(), option: Some("y".into()) }, "result"),
        (Message::Answer { request: r#""r""#.into(), option: None }, "result"),
        (Message::Set { setting: Setting::Mode, value: "b".into() }, "session/set_mode"),
        (Message::Set { setting: Setting::Model, value: "y".into() }, "session/set_config_option"),
    ] {
        let frame = frames::of_message(1, message, &agreement).unwrap();
        assert_eq!(check_against_schema(&frame), expected);
    }
}
