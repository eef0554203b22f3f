//! A transcript's events, in ACP's words.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::model::{
    Approval, Code, Error, EventKind, OptionKind, Result, Tool, ToolContent, TurnStatus,
};

/// Past this many calls, an update to an earlier one announces it again.
const REMEMBERED_CALLS: usize = 4096;

#[derive(Default)]
pub struct Updates {
    /// The `first_seq` of each call that the editor has been told of.
    announced: HashSet<u64>,
}

impl Updates {
    /// The `session/update` for an event, if ACP has one.
    pub fn of(&mut self, event: &EventKind) -> Option<Value> {
        let (name, mut update) = match event {
            EventKind::Prompt { text, attachments } => {
                let names = attachments.iter().map(|attached| format!("\n[{}]", attached.name));
                ("user_message_chunk", chunk(&(text.clone() + &names.collect::<String>())))
            }
            EventKind::Text { text } => ("agent_message_chunk", chunk(text)),
            EventKind::Thought { text } => ("agent_thought_chunk", chunk(text)),
            EventKind::Tool { tool, first_seq } => {
                if self.announced.len() >= REMEMBERED_CALLS {
                    self.announced.clear();
                }
                let is_new = self.announced.insert(*first_seq);
                (if is_new { "tool_call" } else { "tool_call_update" }, tool_call(tool))
            }
            EventKind::Plan { entries } => ("plan", json!({"entries": entries})),
            EventKind::Usage { used, size, cost } => {
                ("usage_update", json!({"used": used, "size": size, "cost": cost}))
            }
            EventKind::Commands { commands } => {
                ("available_commands_update", json!({"availableCommands": commands}))
            }
            _ => return None,
        };
        update["sessionUpdate"] = name.into();
        Some(update)
    }
}

fn chunk(text: &str) -> Value {
    json!({"content": {"type": "text", "text": text}})
}

fn tool_call(tool: &Tool) -> Value {
    let content = tool.content.iter().filter_map(|content| match content {
        ToolContent::Text { text } => {
            Some(json!({"type": "content", "content": {"type": "text", "text": text}}))
        }
        ToolContent::Diff { path, old_text, new_text } => {
            Some(json!({"type": "diff", "path": path, "oldText": old_text, "newText": new_text}))
        }
        // A terminal would be one that the editor never made.
        ToolContent::Other { value } => (value["type"] == "content").then(|| value.clone()),
    });
    let mut call = json!({
        "toolCallId": tool.id,
        "title": tool.title,
        "kind": tool.kind,
        "status": tool.status,
        "content": content.collect::<Value>(),
        "locations": tool.locations.iter().map(|path| json!({"path": path})).collect::<Value>(),
    });
    for (name, value) in [("rawInput", &tool.input), ("rawOutput", &tool.output)] {
        if let Some(value) = value {
            call[name] = value.clone();
        }
    }
    call
}

/// The parameters of `session/request_permission`.
pub fn question(session: &str, approval: &Approval) -> Value {
    let known = approval.options.iter().filter(|option| option.kind != OptionKind::Other);
    let options: Value = known
        .map(|option| json!({"optionId": option.id, "name": option.name, "kind": option.kind}))
        .collect();
    json!({"sessionId": session, "toolCall": tool_call(&approval.tool), "options": options})
}

/// The answer to `session/prompt`. A refusal and a token limit fail a turn here, and end one there.
pub fn ending(
    status: TurnStatus,
    stop_reason: Option<&str>,
    error: Option<Error>,
) -> Result<Value> {
    let reason = match (status, stop_reason) {
        (TurnStatus::Cancelled, _) => "cancelled",
        (_, Some(reason @ ("max_tokens" | "max_turn_requests" | "refusal"))) => reason,
        (TurnStatus::Completed, _) => "end_turn",
        _ => return Err(error.unwrap_or_else(|| Error::new(Code::AgentError, "the turn failed"))),
    };
    Ok(json!({"stopReason": reason}))
}
