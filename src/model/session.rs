//! What callers read.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Activity, Approval, ApprovalPolicy, Code, Context, Error, Overlap, Question, Runtime, Time,
    WorkState, Workspace,
};

/// A session's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(transparent)]
pub struct SessionId(String);

impl SessionId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for SessionId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One conversation with its transcript. It outlives every process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Session {
    /// Unique in the home.
    pub id: SessionId,
    /// Unique in its placement.
    pub name: String,
    /// The profile that it runs.
    pub agent: String,
    /// The state of the work.
    pub status: SessionStatus,
    /// Whether an agent process serves it.
    pub live: bool,
    /// That of its latest run.
    pub runtime: Option<Runtime>,
    /// Why its queue is not moving.
    pub blocked: Option<Blocked>,
    /// The approvals that wait for an answer.
    pub pending: Vec<Approval>,
    /// The questions that wait for an answer.
    #[serde(default)]
    pub questions: Vec<Question>,
    /// The agent's own id for it.
    pub conversation_id: Option<String>,
    /// What its launches are prepared from.
    #[cfg_attr(feature = "server", schema(value_type = Object))]
    pub context: Context,
    /// Who answers its approvals.
    pub approve: ApprovalPolicy,
    /// Why `approve` does not decide all that the agent does, such as a mode in which it does not ask.
    #[serde(default)]
    pub unenforced: Option<String>,
    /// The model chosen for it.
    pub model: Option<String>,
    /// The mode chosen for it.
    pub mode: Option<String>,
    /// Every setting by its key, as the agent last reported it or, until then, as chosen.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Directories that its agent may use besides its own.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Vec<String>))]
    pub add_dirs: Vec<PathBuf>,
    /// Text that is added to its agent's system prompt.
    #[serde(default)]
    pub instructions: Option<String>,
    /// The start of its first prompt.
    pub title: String,
    /// The agent's own title for the conversation.
    #[serde(default)]
    pub agent_title: Option<String>,
    /// The group that it is listed under.
    pub placement: Placement,
    /// The session whose agent started it.
    pub parent: Option<SessionId>,
    /// How many turns wait.
    pub queued: u32,
    /// The cursor at the end of its transcript.
    pub last_seq: u64,
    /// While a turn runs, the time of the latest event.
    pub quiet_since: Option<Time>,
    /// When it was created.
    pub created_at: Time,
    /// When it last changed.
    pub updated_at: Time,
    /// When it was archived.
    pub archived_at: Option<Time>,
    /// When it was removed. It can be restored until it is pruned.
    pub removed_at: Option<Time>,
    /// Where it works.
    pub workspace: Workspace,
    /// The sessions that must be merged before it starts.
    pub needs: Vec<Need>,
    /// Its last turn's files are being saved and committed.
    pub checkpointing: bool,
    /// Other sessions that change the same files.
    pub overlaps: Vec<Overlap>,
    /// What Hostler is doing for it besides running its agent, or what it waits for.
    #[serde(default)]
    pub activity: Option<Activity>,
    /// How its worktree stands to its target, once that has been measured.
    #[serde(default)]
    pub work: Option<WorkState>,
    /// Its turns, by number. Not in listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Vec<Turn>>,
    /// Its runs, by number. Not in listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<Run>>,
    /// Its launch ledger. Not in listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launches: Option<LaunchTotals>,
}

impl Session {
    /// Whether nothing more happens until a person acts.
    pub fn needs_person(&self) -> bool {
        // An agent at work, or an operation, may yet mend what is wrong with the work.
        let is_idle = matches!(self.status, SessionStatus::Completed | SessionStatus::Cancelled)
            && self.activity.is_none();
        self.turn_needs_person()
            || (is_idle && self.work.as_ref().is_some_and(WorkState::needs_person))
    }

    /// The turn that answers the prompt of turn `number`. That is another if the prompt was steered,
    /// or is carried on under a new policy; and none for the moment until that one is accepted.
    pub fn answering_turn(&self, mut number: u32) -> Option<u32> {
        let turns = || self.turns.iter().flatten();
        while let Some(turn) = turns().rfind(|turn| turn.number == number) {
            let next = match (turn.stop_reason.as_deref(), turn.error.as_ref().map(|it| it.code)) {
                (Some(Turn::STEERED), _) => turn.steered_into,
                (_, Some(Code::PolicyChanged)) => {
                    let retry = turns().find(|retry| retry.retry_of == Some(number));
                    let is_due =
                        self.blocked.as_ref().is_some_and(|it| it.code == Code::PolicyChanged);
                    if retry.is_none() && is_due {
                        return None;
                    }
                    retry.map(|retry| retry.number)
                }
                _ => None,
            };
            let Some(next) = next else { break };
            number = next;
        }
        Some(number)
    }

    /// Whether its turns are held up by an approval, a question or a failure.
    pub(crate) fn turn_needs_person(&self) -> bool {
        match &self.blocked {
            Some(blocked) => blocked.until.is_none() && blocked.code != Code::NeedsUnmet,
            None => matches!(
                self.status,
                SessionStatus::Waiting | SessionStatus::Failed | SessionStatus::Interrupted
            ),
        }
    }
}

/// A session that another waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Need {
    /// That session.
    pub session: SessionId,
    /// Its name.
    pub name: String,
}

/// The state of a session's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionStatus {
    /// Not started.
    Draft,
    /// A turn waits for its place.
    Queued,
    /// A turn is in progress.
    Running,
    /// An approval or a question waits for a person.
    Waiting,
    /// A stop is not yet confirmed.
    Stopping,
    /// The last turn completed.
    Completed,
    /// The last turn failed.
    Failed,
    /// The last turn was cancelled.
    Cancelled,
    /// The last turn's run was lost.
    Interrupted,
}

/// Why a session's queue is not moving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Blocked {
    /// The kind of cause.
    pub code: Code,
    /// The cause, for a person.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// When Hostler tries again by itself.
    pub until: Option<Time>,
}

/// The group that a session is listed under, fixed at creation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Placement {
    /// A project, or loose conversations.
    pub kind: PlacementKind,
    /// The project's main checkout, with links resolved.
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub project: Option<PathBuf>,
    /// The same for all sessions of the group.
    pub key: String,
}

/// The kinds of [`Placement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlacementKind {
    /// A git repository.
    Project,
    /// Everything outside git.
    Loose,
}

impl Placement {
    /// The placement of a project, or with none that of loose conversations.
    pub fn of(project: Option<PathBuf>) -> Self {
        match &project {
            Some(path) => {
                let key = format!("project:{}", path.display());
                Self { kind: PlacementKind::Project, project, key }
            }
            None => Self { kind: PlacementKind::Loose, project, key: "loose".into() },
        }
    }
}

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

/// One life of an agent's process tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Run {
    /// From 1.
    pub number: u32,
    /// How it is spoken to.
    #[serde(default)]
    pub runtime: Runtime,
    /// It is the agent's own terminal interface, in a person's hands.
    #[serde(default)]
    pub takeover: bool,
    /// The agent's process.
    pub pid: Option<u32>,
    /// The keeper's process.
    pub keeper_pid: Option<u32>,
    /// How far its removal is.
    pub cleanup: Cleanup,
    /// What shows that it is gone.
    pub proof: Option<Proof>,
    /// How many tries at cleanup failed.
    pub attempts: u32,
    /// Why the last one did, until one succeeds.
    pub error: Option<String>,
    /// When it was started.
    pub started_at: Time,
    /// When it was confirmed gone, or forgotten.
    pub ended_at: Option<Time>,
}

/// The stages of a run's removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cleanup {
    /// In use.
    Active,
    /// Being closed.
    Pending,
    /// The last try failed; another follows.
    Failed,
    /// Gone, on record.
    Confirmed,
    /// Its identity is unusable: it is never signalled and never counted as clean.
    Quarantined,
}

/// What shows that a run's processes are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Proof {
    /// The kernel told the keeper that it has no descendants.
    Kernel,
    /// The machine has been restarted.
    Reboot,
    /// A search of all processes found none that is the run's.
    Sweep,
}

/// The sums of a session's launch ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LaunchTotals {
    /// Attempts.
    pub claims: u32,
    /// Attempts with an outcome.
    pub resolved: u32,
    /// Attempts that started a process.
    pub processes: u32,
}

/// One process of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's.
    pub parent: u32,
    /// The program's name.
    pub name: String,
    /// Resident memory.
    pub memory_bytes: u64,
    /// Processor time used so far.
    pub cpu_ms: u64,
    /// When it started.
    pub started_at: Time,
    /// Its arguments, which can hold secrets: only for the owner, on request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
}

/// The run that makes a session live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ensured {
    /// The run's number.
    pub run: u32,
    /// Whether the agent says that it can resume the conversation.
    pub resumable: bool,
}

/// Part of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Page<T> {
    /// This part.
    pub items: Vec<T>,
    /// The `after` that gives the next part; none at the end.
    pub next: Option<u64>,
}

/// An agent profile, and whether it can run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AgentInfo {
    /// What `--agent` takes.
    pub name: String,
    /// What it is.
    pub description: String,
    /// Whether it is installed.
    pub state: AgentState,
    /// The program that would run.
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub path: Option<PathBuf>,
    /// Whether it is used when no agent is named.
    pub default: bool,
    /// What is missing, and how to get it.
    pub hint: Option<String>,
}

/// Whether an agent is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentState {
    /// Its program was found.
    Ready,
    /// The agent is installed, but its ACP adapter is not.
    AdapterMissing,
    /// Its program was not found.
    NotInstalled,
}
