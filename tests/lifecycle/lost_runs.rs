//! What a replay may add to a turn whose run was lost.

use std::{fs, io::Write};

use super::rig::*;
use crate::support::Process;

const LOST: &str = "write notes.txt hello\nask";

/// Makes a tool call of each message that the agent replays with the role `tool`.
const REPLAY_TOOLS: &str = r#"
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    update = message.get("params", {}).get("update", {})
    if update.get("sessionUpdate") == "tool_message_chunk":
        update.update(sessionUpdate="tool_call", title="Replayed", status="completed")
        update["toolCallId"] = update.pop("content")["text"]
    print(json.dumps(message), flush=True)
"#;

/// A session whose keeper was killed during turn 2.
async fn interrupted(rig: &Rig) -> SessionId {
    let filter = json!(["sh", "-c", r#""$@" | python3 -c "$0""#, REPLAY_TOOLS]).to_string();
    let filtered = format!("command = {},", filter.trim_end_matches(']'));
    let profile = rig.sandbox.scripted_profile("replaying", &[]).replace("command = [", &filtered);
    rig.sandbox.configure(&profile);
    let id = rig.create(|new| new.agent = Some("replaying".into())).await;
    rig.complete(&id, "say first").await;
    rig.host.send(&id, NewTurn::new(LOST)).await.unwrap();
    rig.until_asked(&id, 2).await;
    Process::find(rig.run(&id, 1).await.keeper_pid.unwrap()).unwrap().kill();
    assert_eq!(rig.host.wait(&id, 2).await.unwrap().status, TurnStatus::Interrupted);
    id
}

async fn add_to_agents_record(rig: &Rig, id: &SessionId, entries: &[(&str, &str)]) {
    let mut file = fs::File::options().append(true).open(rig.agents_record(id).await).unwrap();
    for (role, text) in entries {
        writeln!(file, "{}", json!({"role": role, "text": text})).unwrap();
    }
}

/// The id and title of each tool call.
async fn tools(rig: &Rig, id: &SessionId) -> Vec<(String, String)> {
    let tools = rig.events(id).await.into_iter().filter_map(|event| match event.kind {
        EventKind::Tool { tool, .. } => Some((tool.id, tool.title)),
        _ => None,
    });
    tools.collect()
}

#[test]
fn a_replay_adds_what_the_lost_turn_lacks_ahead_of_the_new_prompt() {
    scenario(async |rig| {
        let id = interrupted(rig).await;
        let mut expected = tools(rig, &id).await;
        let unseen = [("tool", &*expected[0].0), ("tool", "unseen"), ("agent", ", and more")];
        add_to_agents_record(rig, &id, &unseen).await;

        assert_eq!(rig.complete(&id, "say next").await, "next");
        assert_eq!(rig.asked("session/load"), [rig.conversation(&id).await]);
        assert!(rig.asked("session/resume").is_empty());
        assert_eq!(rig.probe.last_open().1.boundary.unwrap().text(), "say next");
        assert_eq!(rig.asked("session/prompt").len(), 3);

        assert_eq!(rig.text(&id, 1).await, "first");
        assert_eq!(rig.text(&id, 2).await, "wrote notes.txt, and more");
        expected.push(("unseen".into(), "Replayed".into()));
        assert_eq!(tools(rig, &id).await, expected);
        let events = rig.events(&id).await;
        let recovered = events.iter().rposition(|event| event.turn == Some(2));
        let boundary =
            events.iter().rposition(|event| matches!(event.kind, EventKind::Prompt { .. }));
        assert!(recovered < boundary);
        assert!(!rig.notices(&id).await.contains(&"history_mismatch".into()));
    });
}

#[test]
fn a_replay_that_ends_with_another_prompt_adds_only_a_notice() {
    scenario(async |rig| {
        let id = interrupted(rig).await;
        let (known_tools, mut notices) = (tools(rig, &id).await, rig.notices(&id).await);
        let other = [("user", "something else"), ("tool", "unseen"), ("agent", "its answer")];
        add_to_agents_record(rig, &id, &other).await;

        assert_eq!(rig.complete(&id, "say next").await, "next");
        assert_eq!(rig.text(&id, 2).await, "wrote notes.txt");
        assert_eq!(rig.text(&id, 3).await, "next");
        assert_eq!(tools(rig, &id).await, known_tools);
        notices.push("history_mismatch".into());
        assert_eq!(rig.notices(&id).await, notices);
    });
}

#[test]
fn a_replay_whose_text_differs_adds_only_a_notice() {
    scenario(async |rig| {
        let id = interrupted(rig).await;
        let known_tools = tools(rig, &id).await;
        add_to_agents_record(rig, &id, &[("user", LOST), ("agent", "something else")]).await;

        rig.complete(&id, "say next").await;
        assert_eq!(rig.text(&id, 2).await, "wrote notes.txt");
        assert_eq!(tools(rig, &id).await, known_tools);
        assert!(rig.notices(&id).await.contains(&"history_mismatch".into()));
    });
}
