use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Approval, ApprovalOption, Attachment, Error, OfferedSetting, Proof, Question, ResponseAction,
    SessionId, Time, TokenUsage, Tool, TurnStatus,
};

/// One entry of a session's transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Event {
    /// The session that it belongs to.
    pub session: SessionId,
    /// The cursor just after it. It rises within a session; text advances it by its length.
    pub seq: u64,
    /// When it was stored.
    pub at: Time,
    /// The turn that it belongs to, if any.
    pub turn: Option<u32>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum EventKind {
    /// A turn was accepted.
    TurnQueued,
    /// A turn's prompt. It stands where the agent got it, or just before the end if it never did.
    #[non_exhaustive]
    Prompt { text: String, attachments: Vec<Attachment> },
    /// The prompt is on its way to the agent.
    TurnStarted,
    /// A turn ended. Every turn has exactly one of these.
    #[non_exhaustive]
    TurnEnded {
        status: TurnStatus,
        stop_reason: Option<String>,
        error: Option<Error>,
        usage: Option<TokenUsage>,
        /// What this turn cost, if its agent says. A `usage` event has the whole conversation's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost: Option<Cost>,
    },
    /// Part of the agent's reply.
    Text { text: String },
    /// The text that follows is another message than the text before.
    MessageBreak,
    /// A picture in the agent's reply. Its `data` is in base64.
    #[non_exhaustive]
    Image { mime_type: String, data: String },
    /// Part of the agent's reasoning.
    Thought { text: String },
    /// The whole state of a tool call. It replaces the earlier one with the same `first_seq`,
    /// which is where the call began.
    #[non_exhaustive]
    Tool { tool: Tool, first_seq: u64 },
    /// More `text` at the end of the output of the call with this `id` and `first_seq`. Only a
    /// reader that asks for pieces gets these.
    #[non_exhaustive]
    ToolOutput { id: String, first_seq: u64, text: String },
    /// The agent shortens its conversation. The `status` is `in_progress`, `completed`, `failed`
    /// or `cancelled`, and `text` is the summary or the error.
    #[non_exhaustive]
    Compaction { id: String, status: String, text: Option<String> },
    /// The agent's whole plan.
    Plan { entries: Vec<PlanEntry> },
    /// Tokens `used` of a context window of `size`, and the conversation's cost so far.
    Usage { used: u64, size: u64, cost: Option<Cost> },
    /// The slash commands that the agent takes.
    Commands { commands: Vec<Command> },
    /// The agent's modes and models.
    Options { mode: Option<Choices>, model: Option<Choices> },
    /// All the other settings that the agent offers.
    #[non_exhaustive]
    Settings { settings: Vec<OfferedSetting> },
    /// The agent asks a question.
    QuestionAsked(Question),
    /// A question was settled: by a `person`, by the `agent` itself, or by `cancel`.
    #[non_exhaustive]
    QuestionAnswered {
        id: String,
        action: ResponseAction,
        #[cfg_attr(feature = "server", schema(value_type = Object))]
        content: serde_json::Map<String, Value>,
        by: String,
    },
    /// The agent asks for permission.
    ApprovalRequested(Approval),
    /// A request was settled: by a `person`, by `policy`, or with no option by `cancel`.
    #[non_exhaustive]
    ApprovalAnswered { id: String, option: Option<ApprovalOption>, by: String },
    /// Something that Hostler has to tell the reader, or with a `code` that begins with `agent_`,
    /// something that the agent has.
    Notice { code: String, message: String },
    /// What the agent wrote to stderr, or to stdout outside the protocol.
    Diagnostic { text: String },
    /// A run is being started.
    #[non_exhaustive]
    RunStarted { run: u32 },
    /// A run is gone, and that is on record.
    #[non_exhaustive]
    RunEnded { run: u32, proof: Proof },
    /// Output of the repository's `setup` or `check` script.
    #[non_exhaustive]
    Script { script: String, text: String },
    /// A turn's files are saved. It has this many `files_changed`, and may have a `commit`.
    #[non_exhaustive]
    Checkpoint { files_changed: usize, commit: Option<String> },
    /// The turns `from` one `through` another are retracted. A git ref has `kept` their files.
    #[non_exhaustive]
    Rewound { from: u32, through: u32, kept: Option<String> },
    /// The session branched off a `source` of this `name`, and its agent gets this `recap`.
    #[non_exhaustive]
    Forked { source: SessionId, name: String, recap: String },
    /// An update that Hostler has no kind for, as the agent sent it.
    Raw { update: Value },
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

impl EventKind {
    /// A notice with a `code` to match on.
    pub fn notice(code: &str, message: impl Into<String>) -> Self {
        Self::Notice { code: code.to_owned(), message: message.into() }
    }
}

/// One step of a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PlanEntry {
    /// The step.
    pub content: String,
    /// `pending`, `in_progress` or `completed`.
    pub status: String,
    /// `high`, `medium` or `low`.
    pub priority: String,
}

/// An amount of money.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Cost {
    /// How much.
    pub amount: f64,
    /// An ISO 4217 code.
    pub currency: String,
}

/// A slash command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Command {
    /// Without the slash.
    pub name: String,
    /// What it does.
    pub description: String,
}

/// A setting of the agent's, with the values on offer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Choices {
    /// The id of the value in force.
    pub current: String,
    /// The values on offer.
    pub available: Vec<Choice>,
}

/// One value of a setting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Choice {
    /// What `--mode`, `--model` or `--set` takes.
    pub id: String,
    /// The agent's label for it.
    pub name: String,
}
