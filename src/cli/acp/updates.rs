//! A transcript's events, in ACP's words.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::requests::Editor;
use crate::model::{
    Approval, Code, Error, EventKind, OptionKind, Question, Result, Tool, ToolContent, ToolKind,
    ToolStatus, TurnStatus,
};

/// Past this many calls, an update to an earlier one announces it again.
const REMEMBERED_CALLS: usize = 4096;

/// A `session/update`, and the sub-agent whose session it is for, unless it is for the agent's own.
pub type Update = (Option<String>, Value);

#[derive(Default)]
pub struct Updates {
    /// The `first_seq` of each call that the editor has been told of.
    announced: HashSet<u64>,
    /// The calls that grow in pieces, by `first_seq`.
    growing: HashMap<u64, Growing>,
    /// Numbers the agent's messages.
    messages: u64,
}

struct Growing {
    parent: Option<String>,
    is_subagent: bool,
    /// How much of its text the editor has.
    sent_bytes: usize,
}

impl Updates {
    /// What ACP has for an event.
    pub fn of(&mut self, event: &EventKind, editor: Editor) -> Vec<Update> {
        let (name, mut update) = match event {
            EventKind::Prompt { text, attachments } => {
                let names = attachments.iter().map(|attached| format!("\n[{}]", attached.name));
                ("user_message_chunk", chunk(&(text.clone() + &names.collect::<String>())))
            }
            EventKind::TurnStarted | EventKind::MessageBreak => {
                self.messages += 1;
                return Vec::new();
            }
            EventKind::Text { text } => ("agent_message_chunk", chunk(text)),
            EventKind::Image { mime_type, data } => {
                let image = json!({"type": "image", "mimeType": mime_type, "data": data});
                ("agent_message_chunk", json!({"content": image}))
            }
            EventKind::Thought { text } => ("agent_thought_chunk", chunk(text)),
            EventKind::Tool { tool, first_seq } => return self.of_call(tool, *first_seq, editor),
            EventKind::ToolOutput { id, first_seq, text } => {
                return self.of_piece(id, *first_seq, text).into_iter().collect();
            }
            EventKind::Compaction { id, status, text } if editor.compaction => {
                let mut update = json!({"compactionId": id, "status": status});
                match text {
                    Some(text) if status == "failed" => update["error"] = text.as_str().into(),
                    Some(text) => update["summary"] = json!([{"type": "text", "text": text}]),
                    None => {}
                }
                ("compaction_update", update)
            }
            EventKind::Plan { entries } => ("plan", json!({"entries": entries})),
            EventKind::Usage { used, size, cost } => {
                ("usage_update", json!({"used": used, "size": size, "cost": cost}))
            }
            EventKind::Commands { commands } => {
                ("available_commands_update", json!({"availableCommands": commands}))
            }
            _ => return Vec::new(),
        };
        update["sessionUpdate"] = name.into();
        if name == "agent_message_chunk" {
            update["messageId"] = self.messages.to_string().into();
        }
        vec![(None, update)]
    }

    fn of_call(&mut self, tool: &Tool, first_seq: u64, editor: Editor) -> Vec<Update> {
        if self.announced.len() >= REMEMBERED_CALLS {
            self.announced.clear();
            self.growing.clear();
        }
        let is_new = self.announced.insert(first_seq);
        let parent = tool.parent.clone().filter(|_| editor.subagents);
        let is_subagent = tool.subagent && editor.subagents;
        let mut update = if is_subagent { subagent(tool) } else { tool_call(tool) };
        if !is_subagent {
            update["sessionUpdate"] = if is_new { "tool_call" } else { "tool_call_update" }.into();
        }
        let text = match tool.content.as_slice() {
            [ToolContent::Text { text }] => Some(text.as_str()),
            content => content.is_empty().then_some(""),
        };
        let grows = is_subagent || (editor.pieces && tool.kind == ToolKind::Execute);
        let Some(text) = text.filter(|_| grows) else { return vec![(parent, update)] };
        let sent_bytes = self.growing.remove(&first_seq).map_or(0, |it| it.sent_bytes);
        self.growing.insert(first_seq, Growing { parent: parent.clone(), is_subagent, sent_bytes });
        if !is_subagent {
            update["content"] = json!([{"type": "terminal", "terminalId": tool.id}]);
            update["_meta"] = json!({"terminal_info": {"terminal_id": tool.id}});
        }
        let rest = text.get(sent_bytes..).filter(|rest| !rest.is_empty());
        let rest = rest.and_then(|rest| self.of_piece(&tool.id, first_seq, rest));
        // Output comes after the call is announced, and before it is said to have ended.
        match is_new {
            true => [Some((parent, update)), rest],
            false => [rest, Some((parent, update))],
        }
        .into_iter()
        .flatten()
        .collect()
    }

    /// Any other call's output is sent with its next whole state.
    fn of_piece(&mut self, id: &str, first_seq: u64, text: &str) -> Option<Update> {
        let growing = self.growing.get_mut(&first_seq)?;
        growing.sent_bytes += text.len();
        if growing.is_subagent {
            let mut update = chunk(text);
            update["sessionUpdate"] = "agent_message_chunk".into();
            return Some((Some(id.to_owned()), update));
        }
        let meta = json!({"terminal_output_delta": {"terminal_id": id, "data": text}});
        let update = json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "_meta": meta});
        Some((growing.parent.clone(), update))
    }
}

fn subagent(tool: &Tool) -> Value {
    let state = match tool.status {
        ToolStatus::Completed => json!({"state": "idle", "stopReason": "end_turn"}),
        ToolStatus::Failed => json!({"state": "idle", "stopReason": "cancelled"}),
        _ => json!({"state": "running"}),
    };
    json!({"sessionUpdate": "subagent_update", "sessionId": tool.id, "title": tool.title, "state": state})
}

/// The parameters of `elicitation/create`. `id` names the request.
pub fn elicitation(
    session: &str,
    id: &str,
    Question { message, schema, url, .. }: &Question,
) -> Value {
    let mut params = match url {
        Some(url) => json!({"mode": "url", "url": url, "elicitationId": id}),
        None => json!({"mode": "form", "requestedSchema": schema}),
    };
    (params["sessionId"], params["message"]) = (session.into(), message.as_str().into());
    params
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
pub fn permission_request(session: &str, approval: &Approval) -> Value {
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
