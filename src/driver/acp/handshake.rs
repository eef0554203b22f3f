//! What a handshake begins with, and its phases.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::edit_check::Launched;
use crate::{
    driver::Opening,
    model::{Extras, McpServer, Prepared, record::Conversation},
};

pub const PROTOCOL_VERSION: u64 = 1;
/// What Codex's adapter calls itself.
pub const CODEX: &str = "@agentclientprotocol/codex-acp";

/// The parameters of `initialize`.
pub fn hello() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "clientInfo": {"name": "hostler", "version": env!("CARGO_PKG_VERSION")},
        "clientCapabilities": {
            "auth": {"terminal": true},
            "elicitation": {"form": {}, "url": {}},
            "session": {"notices": {}, "compaction": {}, "configOptions": {"boolean": {}}},
            "subagents": {},
            "_meta": {"terminal_output_delta": true},
        },
    })
}

/// What the handshake needs. It may hold secrets, so the keeper holds it in memory.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub cwd: PathBuf,
    pub mcp: BTreeMap<String, McpServer>,
    pub resume: Option<Conversation>,
    pub wants_replay: bool,
    pub login: Option<String>,
    pub auth_method: Option<String>,
    pub extras: Extras,
    pub session_name: String,
    pub agent_name: String,
    pub launched: Launched,
}

impl Setup {
    pub fn new(prepared: &Prepared, opening: &Opening) -> Self {
        Self {
            cwd: prepared.cwd.clone(),
            mcp: prepared.mcp.clone(),
            resume: opening.resume.clone(),
            wants_replay: opening.lost.is_some() || opening.known.is_some(),
            login: prepared.login.clone(),
            auth_method: prepared.auth_method.clone(),
            extras: opening.extras.clone(),
            session_name: opening.session_name.clone(),
            agent_name: opening.agent_name.clone(),
            launched: Launched::new(prepared),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Silent,
    Greeting,
    Authenticating,
    Creating,
    /// Whatever the agent says of the conversation now is a replay.
    Resuming,
    /// The agent has answered a load without replaying anything, so its replay may be late.
    AwaitingReplay,
    Ready,
    Failed,
}
