//! A run's record, and the orders that it is given.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Error, Extras, KnownAgent, Oversight, Response, Run, Settings, Time};

/// A run's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// What callers see.
    #[serde(flatten)]
    pub run: Run,
    /// The launch that spawned it.
    pub launch: u32,
    /// The turn that it was spawned for.
    pub turn: Option<u32>,
    /// How its driver finds it again. Only the driver reads this.
    pub identity: Value,
    /// The hash of its credential.
    pub credential: String,
    /// The conversation that it holds, in a form unique in the home.
    pub conversation: Option<String>,
    /// What it may be used for.
    pub tenure: Tenure,
    /// Whether the agent can resume; none until its handshake is done.
    pub resumable: Option<bool>,
    /// The settings that its profile asks for.
    pub defaults: Settings,
    /// The mode to use instead of the default one while the approval policy allows everything.
    pub editing_mode: Option<String>,
    /// The settings that it has been given.
    pub applied: Settings,
    /// The most memory that its tree may use.
    pub max_memory: Option<u64>,
    /// When it got its first prompt.
    pub first_prompt_at: Option<Time>,
    /// The highest order number given out.
    pub orders: u64,
    /// The orders that it may not have got, oldest first.
    pub owed: Vec<(u64, Order)>,
    /// The setting that it has not answered yet.
    pub setting: Option<(Setting, String)>,
    /// The same for a setting other than the mode and the model: its key and value.
    #[serde(default)]
    pub option: Option<(String, String)>,
    /// What is known of its agent.
    #[serde(default)]
    pub agent: AgentRecord,
    /// Where its driver reads on from. It is committed with the events that came before.
    #[serde(skip)]
    pub checkpoint: Option<Arc<str>>,
}

/// What is known of a run's agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AgentRecord {
    /// Whether it asks before it acts.
    pub oversight: Option<Oversight>,
    /// The agents that it may be, until it has said its name.
    pub may_be: BTreeMap<String, KnownAgent>,
    /// What it was given when its conversation was opened.
    pub extras: Extras,
    /// It takes a prompt into a turn in progress.
    pub steers: bool,
    /// It takes instructions for its system prompt.
    pub takes_instructions: bool,
    /// If it does not: the turn whose prompt brings them.
    pub instructed_in: Option<u32>,
    /// What it last said of whether it is at work. None for an agent that never says.
    pub working: Option<bool>,
    /// It said that it had begun to work while a launch kept that from becoming a turn.
    pub unclaimed: bool,
    /// For an agent that never says, how long it is silent before its own work counts as over.
    pub quiet_after: Option<Duration>,
    /// For such an agent, the tool calls of its own work that have not ended.
    pub open_calls: Vec<String>,
    /// What has gone wrong with its own work.
    pub failure: Option<Error>,
}

/// What a run may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tenure {
    /// Any turn.
    Lasting,
    /// The turn that lent it an overlay.
    OneTurn(u32),
    /// Nothing, until the context that it was prepared from is committed.
    Provisional,
}

/// Something to tell a run. Its number and meaning are committed before it is sent, and a run
/// takes each number once, so after a crash it is simply sent again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Order {
    /// Deliver a turn's prompt, after a `preface` of Hostler's.
    Prompt { turn: u32, preface: Option<Preface> },
    /// End the turn in progress.
    Cancel,
    /// Answer a `request` with an `option`, or as cancelled.
    Answer { request: String, option: Option<String> },
    /// Change a setting.
    Set { setting: Setting, value: String },
    /// Change the setting with this `key`, which is neither the mode nor the model.
    SetOption { key: String, value: String },
    /// Answer a question's `request` with a `response`, worded by its `form`.
    Respond { request: String, form: Value, response: Response },
    /// Put the prompt of this `turn` into the turn in progress.
    Steer { turn: u32 },
    /// Begin no further work unasked.
    Pause,
}

/// What Hostler says to the agent ahead of a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preface {
    /// What was said in the conversation that this one replaces.
    Recap,
    /// That the prompt was given before, and is to be carried on with.
    CarryOn,
}

/// One of the agent's [`Settings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields of Settings")]
pub enum Setting {
    Model,
    Mode,
}

impl Setting {
    pub(crate) fn with_key(key: &str) -> Option<Self> {
        [Self::Model, Self::Mode].into_iter().find(|setting| setting.key() == key)
    }

    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Model => Settings::MODEL,
            Self::Mode => Settings::MODE,
        }
    }
}

/// How a launch was resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LaunchOutcome {
    /// It started a run.
    Spawned,
    /// The live run took its turn.
    Reused,
    /// Neither.
    NoChild,
}
