//! A turn's record.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, Prompt, Settings, Time, TokenUsage, TurnOrigin, TurnStatus, head};

/// A prompt that is meant for the turn in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steer {
    /// That turn.
    pub into: u32,
    /// The agent may have it, so it is never sent again unless the agent says that it has not.
    pub sent: bool,
}

/// A turn's state. Its prompt is stored beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TurnRecord {
    /// From 1.
    pub number: u32,
    /// Who began it.
    pub origin: TurnOrigin,
    /// The settings that it asks for.
    pub settings: Settings,
    /// The effort that its prompt sets by a command, which the agent may or may not know.
    pub effort: Option<String>,
    /// Its prompt begins with a slash, and would be no command with other text ahead of it.
    pub is_command: bool,
    /// The session's news that goes ahead of its prompt.
    pub news: Vec<String>,
    /// The queued turn that it goes ahead of.
    pub ahead_of: Option<u32>,
    /// Its prompt goes into another turn, if the agent takes it there.
    pub steer: Option<Steer>,
    /// How long it may take.
    pub timeout: Option<Duration>,
    /// It may run only with the overlay that came with it.
    pub lent: bool,
    /// It begins a new conversation.
    pub fresh: bool,
    /// The turn that it retries. It goes ahead of the queue.
    pub retry_of: Option<u32>,
    /// The agent has seen its prompt before, in the turn that it retries.
    pub continues: bool,
    /// Only version 0.1 wrote this: the run that may have got the prompt without a synced record.
    pub meant_for: Option<u32>,
    /// When it left the queue.
    pub started_at: Option<Time>,
    /// Its prompt is in the transcript.
    pub shown: bool,
    /// The agent got its prompt, or may have.
    pub delivered: bool,
    /// How it ends, unless the agent finishes it first.
    pub verdict: Option<Outcome>,
    /// How and when it ended.
    pub ended: Option<(Outcome, Time)>,
}

impl TurnRecord {
    /// How far it is.
    pub fn status(&self) -> TurnStatus {
        match (&self.ended, self.started_at) {
            (Some((outcome, _)), _) => outcome.status,
            (None, Some(_)) => TurnStatus::Running,
            (None, None) => TurnStatus::Queued,
        }
    }

    /// Whether its prompt was sent into another turn, and has not been given back.
    pub fn is_steered(&self) -> bool {
        self.steer.is_some_and(|steer| steer.sent)
    }

    /// A turn that failed before delivery frees its key, so the same request can be made again.
    pub fn frees_key(&self) -> bool {
        self.status() == TurnStatus::Failed && !self.delivered
    }
}

/// How a turn ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// One of the four endings.
    pub status: TurnStatus,
    /// The agent's reason.
    pub stop_reason: Option<String>,
    /// Why it did not complete.
    pub error: Option<Error>,
    /// The tokens that the agent reported.
    pub usage: Option<TokenUsage>,
}

impl Outcome {
    /// An ending with nothing more to say.
    pub fn plain(status: TurnStatus) -> Self {
        Self { status, stop_reason: None, error: None, usage: None }
    }

    /// An ending with its cause.
    pub fn because(status: TurnStatus, error: Error) -> Self {
        Self { error: Some(error), ..Self::plain(status) }
    }
}

/// The start of a prompt, on one line.
pub fn title_of(prompt: &Prompt) -> String {
    const TITLE_BYTES: usize = 120;
    let text = prompt.text();
    let words: Vec<_> = head(text.trim_start(), 4 * TITLE_BYTES).split_whitespace().collect();
    head(&words.join(" "), TITLE_BYTES).to_owned()
}
