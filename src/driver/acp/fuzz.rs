//! What must hold for any output of an agent's.

use serde_json::json;

use super::{
    Setup,
    connection::{Connection, State},
    lines::{Lines, Position},
};
use crate::model::Time;

/// The reports and the frames do not depend on how the output is cut, and the state can be stored.
pub fn acp(output: &[u8]) {
    let read = |record_bytes: usize| {
        let mut connection =
            Connection::new(State::default(), Some(Setup::default()), None, Time::default());
        let (mut lines, mut offset) = (Lines::from(Position::default()), 0);
        for record in output.chunks(record_bytes) {
            lines.feed(offset..offset + record.len() as u64, record, |line| {
                connection.on_line(line)
            });
            offset += record.len() as u64;
        }
        let stored = serde_json::to_string(&connection.state).expect("a state can be written");
        serde_json::from_str::<State>(&stored).expect("and read back");
        (format!("{:?}", connection.reports), connection.outbox, stored)
    };
    assert_eq!(read(usize::MAX), read(1 + output.len() % 61));
}

pub fn acp_samples() -> Vec<Vec<u8>> {
    let update = |update| json!({"method": "session/update", "params": {"sessionId": "s", "update": update}});
    let call = json!({"toolCallId": "t", "kind": "edit", "locations": [{"path": "/a/../b"}]});
    let endings = [
        json!({"id": 5, "result": {"stopReason": "end_turn"}}),
        json!({"id": 5, "error": {"code": 429, "message": "usage limit reached, resets 3:30pm (Europe/Paris)"}}),
    ];
    let conversation = |ending| {
        let frames = [
            json!({"id": 4, "result": {"protocolVersion": 1}}),
            json!({"id": 8, "result": {"sessionId": "s", "modes": {"currentModeId": "a", "availableModes": []}}}),
            update(
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "é\u{1}"}}),
            ),
            update(
                json!({"sessionUpdate": "tool_call", "toolCallId": "t", "content": [{"type": "diff", "path": "a", "newText": ""}]}),
            ),
            update(json!({"sessionUpdate": "usage_update", "used": 1, "size": 2})),
            json!({"id": "r", "method": "session/request_permission", "params": {"sessionId": "s", "toolCall": call, "options": []}}),
            ending,
        ];
        let line = |mut frame: serde_json::Value| {
            frame["jsonrpc"] = "2.0".into();
            format!("{frame}\n")
        };
        format!("banner \\ud83d\n{}", frames.map(line).concat()).into_bytes()
    };
    endings.map(conversation).into()
}
