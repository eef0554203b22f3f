//! What callers read of sessions and agents.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Activity, Approval, ApprovalPolicy, Attempt, Budget, Code, Comment, Context, Goal,
    LaunchTotals, Overlap, PullRequest, Question, ReviewComments, Run, Runtime, Time, Turn, Usage,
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
    /// Its latest pull request.
    #[serde(default)]
    pub pull_request: Option<PullRequest>,
    /// Comments from the forge that wait for a person, because their authors have no write access.
    #[serde(default)]
    pub held_comments: Vec<Comment>,
    /// What its own agent has used. Its children have their own figures.
    #[serde(default)]
    pub usage: Usage,
    /// The most that it may use, with its children and reviewers.
    #[serde(default)]
    pub budget: Option<Budget>,
    /// Its latest goal.
    #[serde(default)]
    pub goal: Option<Goal>,
    /// Set if it is one of several attempts at a task.
    #[serde(default)]
    pub attempt: Option<Attempt>,
    /// The session whose work it was started to review.
    #[serde(default)]
    pub reviews: Option<SessionId>,
    /// The name of the schedule that started it.
    #[serde(default)]
    pub schedule: Option<String>,
    /// The node that it works on.
    #[serde(default = "local_node")]
    pub node: String,
    /// Whether it is confined, which it is on the node `sandbox`.
    #[serde(default)]
    pub sandbox: bool,
    /// The hosts that a person has allowed its sandbox to connect to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_hosts: Vec<String>,
    /// Its turns wait for a start. A session that only waits for its `needs` is no draft.
    #[serde(default)]
    pub draft: bool,
    /// It is idle after a turn that its agent gave up by itself, or that began after its work landed.
    #[serde(default)]
    pub awaits_reply: bool,
    /// A person has seen how its last turn ended, and wants no reminder. The next turn undoes that.
    #[serde(default)]
    pub dismissed: bool,
    /// The comments on its diff that have not been sent to its agent.
    #[serde(default)]
    pub review_comments: Option<ReviewComments>,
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
            && self.activity.is_none()
            && !self.goal.as_ref().is_some_and(Goal::is_running);
        let has_landed = self.workspace.own_repo().is_some_and(|repo| repo.landed);
        let has_fallen_short = self.goal.as_ref().is_some_and(Goal::needs_person) && !has_landed;
        let has_forge_trouble = !self.held_comments.is_empty()
            || self.pull_request.as_ref().is_some_and(PullRequest::needs_person);
        let has_work_trouble = is_idle && self.work.as_ref().is_some_and(WorkState::needs_person);
        ((self.turn_needs_person() || has_work_trouble) && !self.dismissed)
            || self.pending.iter().any(|approval| approval.host.is_some())
            || ((has_forge_trouble || has_fallen_short) && self.archived_at.is_none())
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
            // The goal's next round follows whatever has become of the last turn.
            None if self.goal.as_ref().is_some_and(Goal::is_running) => {
                self.status == SessionStatus::Waiting
            }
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
    /// If a failed turn has paused it, the first line of that turn's error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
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

fn local_node() -> String {
    super::LOCAL_NODE.to_owned()
}
