//! The commits that change a session's records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{LaunchOutcome, RunRecord, SessionRecord, TurnRecord};
use crate::model::{
    Charge, ContextSwap, Error, EventKind, Prompt, Proof, Quota, SessionId, Time, ToolPatch,
};

/// One transaction on one session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// When it was made.
    pub at: Time,
    /// Facts, in order. If the commit fails they are offered again.
    pub changes: Vec<Change>,
    /// Applied after the changes. It is tried once, and holds only if the store says so.
    pub proposal: Option<Proposal>,
    /// The session has work for the next host to pick up.
    pub busy: bool,
    /// It must survive a power cut.
    pub sync: bool,
}

/// A fact to store.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Change {
    /// Replace the session's state.
    Session(Box<SessionRecord>),
    /// Replace a turn's state.
    Turn(Box<TurnRecord>),
    /// Add a turn that the agent has begun. Its prompt is empty.
    AgentTurn(Box<TurnRecord>),
    /// Add or replace a run's state, but for its checkpoint.
    Run(Box<RunRecord>),
    /// Replace a run's checkpoint.
    Checkpoint { run: u32, checkpoint: Arc<str> },
    /// Add a launch to the ledger.
    Claim { launch: u32, turn: Option<u32> },
    /// Give a launch its outcome.
    Resolve { launch: u32, outcome: LaunchOutcome },
    /// Append to the transcript.
    Event { turn: Option<u32>, kind: Arc<EventKind> },
    /// Append a tool call's new state, and drop its former one.
    Tool { turn: Option<u32>, patch: Arc<ToolPatch> },
    /// Append a turn's prompt to the transcript.
    ShowPrompt { turn: u32 },
    /// Mark the turns `from` one `through` another as retracted.
    Retract { from: u32, through: u32 },
    /// Give the session another agent.
    Agent(String),
    /// Add a note of the kind [`Announcement::KIND`].
    Announce(Announcement),
    /// Add to the ledger of what the session has used.
    Charge(Charge),
    /// Replace the note of the kind [`Quota::KIND`] for the session's agent and this window.
    Quota(Box<Quota>),
}

/// Something that a person who is not attached may want to be told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Announcement {
    /// Where it happened.
    pub session: SessionId,
    /// When.
    pub at: Time,
    /// The turn that ended, or that asks.
    pub turn: Option<u32>,
    /// The id of the approval that waits. With no approval, question or notice, the turn has ended.
    pub approval: Option<String>,
    /// The id of the question that waits.
    #[serde(default)]
    pub question: Option<String>,
    /// The key and the code of a notice that calls for a person.
    #[serde(default)]
    pub notice: Option<(String, String)>,
    /// The name of a schedule that could not make its session, and why. `session` is then empty.
    #[serde(default)]
    pub schedule: Option<Box<(String, Error)>>,
}

impl Announcement {
    /// The kind of note that holds one.
    pub const KIND: &str = "announcement";
    /// The kind of note that holds a browser's subscription to them.
    pub(crate) const SUBSCRIPTION_KIND: &str = "push_subscription";

    pub(crate) fn new(session: SessionId, at: Time) -> Self {
        let (turn, approval, question, notice, schedule) = Default::default();
        Self { session, at, turn, approval, question, notice, schedule }
    }

    /// Unique in the home.
    pub fn id(&self) -> String {
        match (&self.approval, &self.question, &self.notice) {
            (Some(approval), ..) => format!("{}-approval-{approval}", self.session),
            (_, Some(question), _) => format!("{}-question-{question}", self.session),
            (.., Some((key, _))) => format!("{}-{}", self.session, key.replace('/', "-")),
            _ => format!("{}-turn-{}", self.session, self.turn.unwrap_or_default()),
        }
    }
}

/// A change that is true only once it is stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Proposal {
    /// Add a `turn`, unless its `key` is taken, and with it replace the `session`'s state. With
    /// no `prompt` it has that of the turn that it retries.
    Accept {
        turn: Box<TurnRecord>,
        prompt: Option<Arc<Prompt>>,
        key: Option<String>,
        session: Box<SessionRecord>,
    },
    /// Record that a run is gone: replace its state, and append `run_ended`.
    Confirm { run: Box<RunRecord>, proof: Proof },
    /// Replace the context, if it is the expected one.
    Swap(ContextSwap),
}
