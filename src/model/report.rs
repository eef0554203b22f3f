//! What a driver says about a run, in no protocol's terms.
//!
//! This module is provisional: any release may change it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    ApprovalOption, Error, EventKind, Question, Quota, Result, Settings, Tool, ToolPatch,
    record::Outcome,
};

/// A run whose processes can be found and ended, though it runs nothing yet.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reserved {
    /// How the driver finds it again, after any restart.
    pub identity: Value,
    /// The process that will own the run's tree.
    pub keeper_pid: Option<u32>,
}

/// Reports that are committed together.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// In the order they happened.
    pub reports: Vec<Report>,
    /// Where the driver reads on from after a restart, once these are committed.
    pub checkpoint: Option<Arc<str>>,
    /// The driver is about to discard its own copy, so the commit must survive a power cut.
    pub sync: bool,
}

/// One thing that happened in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Report {
    /// An adopted run is alive and not closing.
    Attached,
    /// The agent's process exists. The `identity` replaces the reserved one.
    Started { pid: u32, identity: Value },
    /// The agent has answered for the first time.
    Greeted,
    /// The agent's `name` for itself, whether it `steers`, and whether it `takes_instructions`
    /// for its system prompt.
    #[non_exhaustive]
    Introduced { name: String, steers: bool, takes_instructions: bool },
    /// The handshake is done. The `conversation` was `resumed` or is new, and is `resumable` or
    /// not; the agent says that the `current` settings are in force.
    Ready { conversation: String, resumed: bool, resumable: bool, current: Settings },
    /// The handshake failed.
    Refused(Error),
    /// The agent's answer to the setting that was ordered.
    Set(Result<()>),
    /// The agent changed its own mode.
    ModeChanged(String),
    /// The settings in force: all of the `options`, and the mode and model if the agent names them.
    InForce(Settings),
    /// The agent's title for the conversation.
    Titled(String),
    /// The agent says that it has begun to work, or that it has stopped.
    Working(bool),
    /// The work in progress has gone wrong. A prompt's answer says so too.
    Failing(Error),
    /// Something for the transcript.
    Event(EventKind),
    /// A tool call changed.
    Tool(ToolPatch),
    /// What a replay adds to a `turn` whose run was lost: `text`, and `tools`.
    Recovered { turn: u32, text: String, tools: Vec<ToolPatch> },
    /// The agent asks to use a `tool`, and offers `options`. An answer names the `request`.
    /// With `within_workspace` it only reads or edits, and only there.
    Asked { request: String, tool: Box<Tool>, options: Vec<ApprovalOption>, within_workspace: bool },
    /// The agent has a `question`. An answer names the `request`, and is worded by its `form`.
    Questioned { request: String, form: Value, question: Box<Question> },
    /// What the question with this `form` sent the person to do is done.
    Fulfilled { form: Value },
    /// Whether the agent has taken the prompt of `turn` into the turn in progress.
    Steered { turn: u32, taken: bool },
    /// The agent no longer wants an answer to this `request`.
    Withdrawn { request: String },
    /// The agent answered a `turn`'s prompt, with this `outcome`.
    Answered { turn: u32, outcome: Box<Outcome> },
    /// The run has begun to close.
    Closing,
    /// Nothing follows. The `cause` has the code `interrupted` unless the agent failed by itself;
    /// `stderr` is the end of what it wrote there.
    Ended { cause: Error, stderr: String },
    /// How one of the account's limits stands. The store fills in the agent and the time.
    Quota(Box<Quota>),
    /// The run's node does not answer, for this reason. The run may well be going on.
    Unreachable(String),
    /// It answers again.
    Reachable,
    /// The program has exited by itself, with this status. `Ended` follows.
    Exited(i32),
}
