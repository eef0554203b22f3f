//! Updates that come from an agent's sub-agents.

use serde_json::{Value, json};

use super::Connection;
use crate::{
    driver::acp::{
        messages,
        subagents::{ID_BYTES, Subagent},
        tools,
    },
    model::{ToolKind, ToolPatch, ToolStatus},
};

/// Past this many, the updates of the oldest are kept as the agent sent them.
const KNOWN_SUBAGENTS: usize = 64;

fn call_of(session: &str) -> String {
    format!("subagent:{session}")
}

fn patch_for(session: &str) -> ToolPatch {
    ToolPatch { id: call_of(session), subagent: true, ..ToolPatch::default() }
}

impl Connection {
    pub(super) fn on_update_under_call(&mut self, call: String, update: Value) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default().to_owned();
        let caller = ToolPatch { id: call.clone(), subagent: true, ..ToolPatch::default() };
        match (kind.as_str(), update["content"]["text"].as_str()) {
            _ if !self.is_live() => {}
            ("agent_message_chunk", Some(text)) => {
                self.on_tool(ToolPatch { appended: text.into(), ..caller }, true);
            }
            ("tool_call" | "tool_call_update", _) => {
                if kind == "tool_call" {
                    self.on_tool(caller, true);
                }
                self.on_call_of(call, &kind, update);
            }
            _ => self.keep_raw(update),
        }
    }

    fn on_call_of(&mut self, parent: String, kind: &str, mut update: Value) {
        let is_readable = tools::has_readable_paths(&update);
        match tools::patch(&mut update, kind == "tool_call") {
            Some(patch) => self.on_tool(ToolPatch { parent: Some(parent), ..patch }, is_readable),
            None => self.keep_raw(update),
        }
    }

    pub(super) fn is_subagent(&self, session: &str) -> bool {
        self.state.subagents.iter().any(|known| known.session == session)
    }

    /// `parent` is the sub-agent that the update came from, unless it came from the agent itself.
    pub(super) fn on_subagent_update(&mut self, parent: Option<&str>, update: Value) {
        let Some(session) = update["sessionId"].as_str().filter(|id| id.len() <= ID_BYTES) else {
            return self.keep_raw(update);
        };
        let announces = !self.is_subagent(session);
        if announces {
            self.state.subagents.truncate(KNOWN_SUBAGENTS - 1);
            self.state.subagents.insert(0, Subagent { session: session.into(), message: None });
        }
        let state = &update["state"];
        let status = match (state["state"].as_str(), state["stopReason"].as_str()) {
            (Some("idle"), None | Some("end_turn")) => Some(ToolStatus::Completed),
            (Some("idle"), _) => Some(ToolStatus::Failed),
            (Some("running" | "requires_action"), _) => Some(ToolStatus::InProgress),
            _ => None,
        };
        let title = update["title"].as_str().or(announces.then_some("Sub-agent"));
        let patch = ToolPatch {
            announces,
            status,
            title: title.map(str::to_owned),
            kind: Some(ToolKind::Think),
            parent: parent.map(call_of),
            ..patch_for(session)
        };
        self.on_tool(patch, true);
    }

    pub(super) fn on_update_of_subagent(&mut self, session: &str, update: Value) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "subagent_update" => self.on_subagent_update(Some(session), update),
            "tool_call" | "tool_call_update" => self.on_call_of(call_of(session), &kind, update),
            "agent_message_chunk" if update["content"]["text"].is_string() => {
                let text = update["content"]["text"].as_str().unwrap_or_default();
                let known = self.state.subagents.iter_mut().find(|known| known.session == session);
                let is_new = known.is_some_and(|known| {
                    messages::begins_another(&mut known.message, update["messageId"].as_str())
                });
                let appended = [if is_new { "\n\n" } else { "" }, text].concat();
                self.on_tool(ToolPatch { appended, ..patch_for(session) }, true);
            }
            "session_message" if update["recipientSessionId"] == session => {
                let blocks = update["content"].as_array().into_iter().flatten();
                let task: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
                let input = Some(json!({"prompt": task.join("\n")}));
                self.on_tool(ToolPatch { input, ..patch_for(session) }, true);
            }
            _ => self.keep_raw(update),
        }
    }
}
