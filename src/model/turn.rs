//! A turn, as callers read it.

use serde::{Deserialize, Serialize};

use super::{Error, Time};

/// One prompt and its answer, or work that the agent began by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Turn {
    /// From 1, in order of acceptance.
    pub number: u32,
    /// How far it is.
    pub status: TurnStatus,
    /// Who began it.
    #[serde(default)]
    pub origin: TurnOrigin,
    /// The start of its prompt.
    pub title: String,
    /// Its idempotency key.
    pub key: Option<String>,
    /// The agent's reason for ending it.
    pub stop_reason: Option<String>,
    /// Why it did not complete.
    pub error: Option<Error>,
    /// The agent's final message, bounded.
    pub reply: Option<String>,
    /// The tokens that the agent reported with its answer.
    pub usage: Option<TokenUsage>,
    /// Whether the agent got the prompt, or may have.
    pub delivered: bool,
    /// The turn that this one retries.
    pub retry_of: Option<u32>,
    /// The queued turn that this one went ahead of.
    #[serde(default)]
    pub ahead_of: Option<u32>,
    /// The turn that took this one's prompt while it ran, and so has its answer and its changes.
    #[serde(default)]
    pub steered_into: Option<u32>,
    /// The request repeated a key, so this is the first request's turn, and nothing was sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// A rewind has taken it back.
    pub retracted: bool,
    /// The cursor before its first event.
    pub after_seq: u64,
    /// When it left the queue.
    pub started_at: Option<Time>,
    /// When it ended.
    pub ended_at: Option<Time>,
}

/// Who began a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnOrigin {
    /// A caller, with a prompt.
    #[default]
    User,
    /// The agent, by itself. The turn has no prompt.
    Agent,
}

impl Turn {
    /// The `stop_reason` of a turn whose prompt the agent took into another.
    pub const STEERED: &str = "steered";

    /// Puts turns that are in order of number into the order in which they run. A retry has the
    /// next number, but runs after the turn that it retries, ahead of the queue.
    pub(crate) fn in_run_order<'a>(turns: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut ordered = Vec::<&Self>::new();
        for turn in turns {
            let find = |number| ordered.iter().rposition(|other| other.number == number);
            let place = match (turn.ahead_of.and_then(find), turn.retry_of) {
                (Some(overtaken), _) => overtaken,
                (None, Some(retried)) => {
                    let next = find(retried).map_or(0, |at| at + 1);
                    // These did not wait for the failure to be dealt with.
                    let ran_meanwhile = |other: &&&Self| {
                        other.origin == TurnOrigin::Agent || other.steered_into.is_some()
                    };
                    next + ordered[next..].iter().take_while(ran_meanwhile).count()
                }
                (None, None) => ordered.len(),
            };
            ordered.insert(place, turn);
        }
        ordered
    }

    /// Whether the agent worked on it as a turn of its own, so that it has checkpoints.
    pub(crate) fn has_run(&self) -> bool {
        self.delivered && self.steered_into.is_none()
    }
}

/// The stages of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnStatus {
    /// Accepted, and waiting.
    Queued,
    /// Being launched or answered.
    Running,
    /// Answered.
    Completed,
    /// Ended by an error.
    Failed,
    /// Ended by a cancel, a stop or its time limit.
    Cancelled,
    /// Its run was lost.
    Interrupted,
}

impl TurnStatus {
    /// Whether the turn is over.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// Tokens, as the agent counts them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
#[expect(missing_docs, reason = "ACP's own words")]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    pub thought_tokens: Option<u64>,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
}
