//! What the store keeps, and the commits that change it.
//!
//! A session's records are all that is needed to carry on after a crash. They are stored as JSON,
//! so a field added later needs a default.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Approval, ApprovalPolicy, Blocked, Cleanup, Code, Context, ContextSwap, Error, EventKind,
    Extras, KnownAgent, LaunchSpec, Need, Oversight, Placement, Prompt, Proof, Question, Response,
    Run, SessionId, SessionStatus, Settings, Time, TokenUsage, ToolPatch, TurnOrigin, TurnStatus,
    Workspace, head,
};

/// Who a session is, and where it works.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// The session.
    pub id: SessionId,
    /// Its name.
    pub name: String,
    /// Its profile.
    pub agent: String,
    /// Its group.
    pub placement: Placement,
    /// The session whose agent started it.
    pub parent: Option<SessionId>,
    /// Where it works.
    pub workspace: Workspace,
}

/// Everything about a session that its lifecycle needs. The transcript is not part of it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The session's own state.
    pub session: SessionRecord,
    /// Its context.
    pub context: Context,
    /// The turns that have not ended, by number.
    pub turns: Vec<TurnRecord>,
    /// The run that has not ended.
    pub run: Option<RunRecord>,
    /// It takes no work until it is restored.
    pub archived: bool,
}

/// A session's own state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SessionRecord {
    /// Its turns wait for a start.
    pub draft: bool,
    /// Its turns wait until these sessions are merged.
    pub needs: Vec<Need>,
    /// Who answers its approvals.
    pub approve: ApprovalPolicy,
    /// The settings that were chosen for it.
    pub settings: Settings,
    /// Those of the last turn, if it ended before its agent could take them. A retry has them.
    pub unapplied: Settings,
    /// The settings as its agent last reported them.
    pub in_force: Settings,
    /// What its agent is given when the conversation is opened.
    pub extras: Extras,
    /// Its policy has become stricter since this turn was accepted. A mode that does not ask may
    /// still be in force, or chosen for the session or for a turn up to this one.
    pub tightening: Option<u32>,
    /// Why its policy does not decide all that its agent does.
    pub unenforced: Option<String>,
    /// What its last run showed of whether its agent asks.
    pub last_agent: Option<LastAgent>,
    /// A stop has cancelled a turn with no word to the agent, which may have saved a goal to go on with.
    pub owes_pause: bool,
    /// The agent's title for the conversation.
    pub title: Option<String>,
    /// The agent's conversation.
    pub conversation: Option<Conversation>,
    /// Its next conversation is a new one that opens with a recap.
    pub begins_anew: bool,
    /// The turn whose checkpoint is still to be made.
    pub unsaved: Option<Unsaved>,
    /// The last turn that was given a checkpoint.
    pub last_saved: Option<u32>,
    /// The session whose conversation it has yet to take over.
    pub follows: Option<SessionId>,
    /// The session that took its conversation over.
    pub moved_to: Option<SessionId>,
    /// Its history is being rewritten, so no prompt is delivered.
    pub fenced: bool,
    /// How far a rewind has got. Until it ends, the session takes no other work.
    pub rewind: Option<RewindStage>,
    /// The key of the last notice that an operation added, so that a retry adds no second one.
    pub last_notice: Option<String>,
    /// What callers have given it to launch with.
    pub launch: LaunchSpec,
    /// A stop is not yet complete.
    pub stopping: bool,
    /// Its queue is paused.
    pub pause: Option<Pause>,
    /// Usage limits waited out since the last completed turn.
    pub limit_waits: u32,
    /// The start of the error of the latest turns, and how many in a row have failed with it.
    pub repeated_error: Option<(String, u32)>,
    /// The last turn to end.
    pub last: Option<LastTurn>,
    /// The turn whose run was lost, if the agent may know more of it than was stored.
    pub cut_short: Option<u32>,
    /// The conversation has gone on outside Hostler, so its next run replays it.
    pub behind: bool,
    /// The approvals that wait for an answer.
    pub pending: Vec<PendingApproval>,
    /// The questions that wait for an answer.
    pub questions: Vec<PendingQuestion>,
    /// The launch that has no outcome yet.
    pub open_launch: Option<u32>,
    /// The launches whose preparation has not been cleaned up.
    pub prepared: Vec<u32>,
    /// The highest numbers given out.
    pub counts: Counts,
}

/// How far a rewind has got with a session's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RewindStage {
    /// The turns still stand.
    Begun,
    /// The turns are retracted.
    Retracted,
}

/// A turn that has ended, and whose files are still to be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unsaved {
    /// Its number.
    pub turn: u32,
    /// Only a completed turn is committed.
    pub completed: bool,
    /// For a turn that the agent began.
    #[serde(default)]
    pub follows: Option<Follows>,
}

/// What stands in for the checkpoint before a turn that the agent began, since none could be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Follows {
    /// The last turn that was saved before it.
    pub turn: u32,
    /// Commits that were made by this time are not its work.
    pub began_at: Time,
}

/// The highest number that a session has given to each kind of thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub struct Counts {
    pub turns: u32,
    pub runs: u32,
    pub launches: u32,
    pub approvals: u32,
    pub questions: u32,
}

/// An agent's conversation, and what is known of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The agent's id for it.
    pub id: String,
    /// The session that began it. Agents' ids alone need not be unique.
    pub origin: SessionId,
    /// Whether the agent can be expected to have it.
    pub evidence: Evidence,
    /// Its first prompt has to bring a recap of what came before.
    pub owes_recap: bool,
}

impl Conversation {
    /// Unique in the home.
    pub fn key(&self) -> String {
        format!("{}:{}", self.origin, self.id)
    }
}

/// An id proves nothing by itself: most agents save a conversation with its first answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// No prompt was delivered.
    None,
    /// A prompt was delivered.
    Prompted,
    /// A prompt was answered, other than as cancelled.
    Answered,
}

/// A queue paused by a failed turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// The turn that failed.
    pub turn: u32,
    /// The kind of failure.
    pub code: Code,
    /// When to retry unasked.
    pub until: Option<Time>,
}

/// The last turn to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastTurn {
    /// Its number.
    pub number: u32,
    /// How it ended.
    pub status: TurnStatus,
    /// Whether the agent got its prompt.
    pub delivered: bool,
    /// Whether it had an overlay.
    pub lent: bool,
    /// Whether it had yet to begin a new conversation.
    pub fresh: bool,
    /// How long it was allowed.
    pub timeout: Option<Duration>,
    /// Who began it.
    #[serde(default)]
    pub origin: TurnOrigin,
}

/// An approval, with what is needed to answer it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingApproval {
    /// What the person sees.
    pub approval: Approval,
    /// The driver's name for the request.
    pub request: String,
    /// It only reads or edits, and only inside the workspace.
    pub within_workspace: bool,
}

/// What a session remembers of its agent, to say whether a policy will hold in its next run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LastAgent {
    /// Whether it asks before it acts.
    pub oversight: Option<Oversight>,
    /// The mode that it is given unless the session has chosen one.
    pub mode: Option<String>,
}

/// A question, with what is needed to answer it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingQuestion {
    /// What the person sees.
    pub question: Question,
    /// The driver's name for the request.
    pub request: String,
    /// How the driver is to word the answer. Only the driver reads this.
    pub form: Value,
}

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
    /// The id of the approval that waits. With neither this nor a question, the turn has ended.
    pub approval: Option<String>,
    /// The id of the question that waits.
    #[serde(default)]
    pub question: Option<String>,
}

impl Announcement {
    /// The kind of note that holds one.
    pub const KIND: &str = "announcement";

    /// Unique in the home.
    pub fn id(&self) -> String {
        match (&self.approval, &self.question) {
            (Some(approval), _) => format!("{}-approval-{approval}", self.session),
            (_, Some(question)) => format!("{}-question-{question}", self.session),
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

impl SessionRecord {
    /// Whether an approval or a question waits.
    pub fn awaits_person(&self) -> bool {
        !self.pending.is_empty() || !self.questions.is_empty()
    }

    /// The state of the work, given the turns that have not ended. It is derived and never
    /// stored, so it cannot be stale.
    pub fn status(&self, running: bool, queued: bool) -> SessionStatus {
        match self.last.map(|last| last.status) {
            _ if self.stopping => SessionStatus::Stopping,
            _ if self.awaits_person() => SessionStatus::Waiting,
            _ if running => SessionStatus::Running,
            _ if self.draft || !self.needs.is_empty() => SessionStatus::Draft,
            _ if self.pause.is_some() => SessionStatus::Failed,
            _ if queued => SessionStatus::Queued,
            Some(TurnStatus::Completed) => SessionStatus::Completed,
            Some(TurnStatus::Failed) => SessionStatus::Failed,
            Some(TurnStatus::Interrupted) => SessionStatus::Interrupted,
            Some(_) => SessionStatus::Cancelled,
            None if self
                .conversation
                .as_ref()
                .is_some_and(|known| known.evidence == Evidence::Answered) =>
            {
                SessionStatus::Completed
            }
            None => SessionStatus::Draft,
        }
    }

    /// Why the queue is not moving, given the `run` that has not ended.
    pub fn blocked(&self, name: &str, run: Option<&Run>) -> Option<Blocked> {
        let cause = run.and_then(|run| run.error.as_deref()).unwrap_or_default();
        let (code, message, hint) = match (run.map(|run| run.cleanup), &self.pause) {
            (Some(Cleanup::Quarantined), _) => {
                (Code::RunQuarantined, cause.to_owned(), "see `hostler doctor`".to_owned())
            }
            (Some(Cleanup::Failed), _) => (
                Code::RuntimeCleanupPending,
                cause.to_owned(),
                format!("Hostler keeps trying; `hostler stop {name}` tries now"),
            ),
            _ if run.is_some_and(|run| run.takeover) => (
                Code::TakenOver,
                "its agent's own interface is open".to_owned(),
                format!("`hostler attach {name}` returns to it; leaving it releases the queue"),
            ),
            (_, Some(Pause { turn, code: Code::PolicyChanged, until: Some(_) })) => (
                Code::PolicyChanged,
                format!("turn {turn} is about to be carried on under the new policy"),
                format!("`hostler wait {name}` waits for that"),
            ),
            (_, Some(pause)) => (
                pause.code,
                format!("the queue is paused because turn {} failed", pause.turn),
                format!("`hostler retry {name}` or a new `hostler send {name}` releases it"),
            ),
            (_, None) if self.needs.is_empty() => return None,
            (_, None) => {
                let names: Vec<_> = self.needs.iter().map(|need| need.name.as_str()).collect();
                (
                    Code::NeedsUnmet,
                    format!("it waits for `{}` to be merged", names.join("`, `")),
                    format!("`hostler needs {name} --none` lets it go ahead without"),
                )
            }
        };
        let until = self.pause.as_ref().and_then(|pause| pause.until);
        Some(Blocked { code, message, hint: Some(hint), until })
    }
}

/// The start of a prompt, on one line.
pub fn title_of(prompt: &Prompt) -> String {
    const TITLE_BYTES: usize = 120;
    let text = prompt.text();
    let words: Vec<_> = head(text.trim_start(), 4 * TITLE_BYTES).split_whitespace().collect();
    head(&words.join(" "), TITLE_BYTES).to_owned()
}
