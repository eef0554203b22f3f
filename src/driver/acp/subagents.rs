//! An agent's own sub-agents. Each is a session of its own in ACP, and a tool call in a transcript:
//! its task is the input, what it says is the output, and its own calls name it as their parent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const ID_BYTES: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Subagent {
    pub session: String,
    /// The id of the message that it last spoke in.
    pub message: Option<String>,
}

/// Qwen Code's sub-agents have no session. Their updates name the call that started them instead.
pub fn calling_tool(meta: &Value) -> Option<&str> {
    meta["parentToolCallId"].as_str().filter(|id| id.len() <= ID_BYTES)
}
