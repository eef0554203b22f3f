//! Telling an agent's new messages and notices from those that it continues or repeats.

use serde::{Deserialize, Serialize};

use crate::model::head;

const ID_BYTES: usize = 128;

/// What the agent said last, to tell what is new.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Said {
    /// The id of this turn's last message.
    pub message: Option<String>,
    /// The checksum of the last notice. Codex repeats its warnings with every step.
    pub notice: Option<u32>,
    /// The same for the last compaction's id and status.
    pub compaction: Option<u32>,
    pub is_working: Option<bool>,
}

/// Whether a chunk with this id belongs to another message than the `last`, which it replaces.
pub fn begins_another(last: &mut Option<String>, id: Option<&str>) -> bool {
    let Some(id) = id.map(|id| head(id, ID_BYTES)).filter(|id| last.as_deref() != Some(id)) else {
        return false;
    };
    last.replace(id.to_owned()).is_some()
}
