//! Jobs of several steps, and the reasons for which a session or a job waits.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckState, CheckStatus, Error, Merged, SessionId, Synced, Time};

/// An operation's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(transparent)]
pub struct OperationId(String);

impl OperationId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for OperationId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for OperationId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A job of several steps, such as a merge. It goes on without its caller and across a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema), schema(as = HostOperation))]
#[non_exhaustive]
pub struct Operation {
    /// Unique in the home.
    pub id: OperationId,
    /// What it does.
    pub kind: OperationKind,
    /// Whether it has ended, and how.
    pub status: OperationStatus,
    /// The sessions that it works on. A session that is being created does not exist yet.
    pub sessions: Vec<SessionName>,
    /// The one of them that its current step is for. None once it has ended.
    #[serde(default)]
    pub current: Option<SessionName>,
    /// The key of its sessions' placement. None if it has no session.
    #[serde(default)]
    pub placement: Option<String>,
    /// The idempotency key that it was started with.
    pub key: Option<String>,
    /// What it is doing or waiting for. None once it has ended.
    pub activity: Option<Activity>,
    /// It was asked to cancel, and has not ended yet.
    pub cancelling: bool,
    /// Why it failed. While it runs: why its current step is being retried.
    pub error: Option<Error>,
    /// For a merge or a check, the result of each session so far.
    pub merged: Vec<Merged>,
    /// For a sync, the result of each session so far.
    #[serde(default)]
    pub synced: Vec<Synced>,
    /// When it was started.
    pub created_at: Time,
    /// When it ended.
    pub ended_at: Option<Time>,
}

/// A session's id with its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SessionName {
    /// The id.
    pub id: SessionId,
    /// The name.
    pub name: String,
}

/// The kinds of [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OperationKind {
    /// Creates a session and its worktree.
    Create,
    /// Adopts a conversation that an agent had without Hostler.
    Import,
    /// Runs the repository's set-up command.
    Setup,
    /// Saves a turn's files, and commits them.
    Checkpoint,
    /// Lands sessions on their targets.
    Merge,
    /// Runs the repository's check on sessions' merged results, and lands nothing.
    Check,
    /// Pushes a session's branch.
    Push,
    /// Retracts turns and puts the files back.
    Rewind,
    /// Archives a session.
    Archive,
    /// Removes a session.
    Remove,
    /// Brings an archived or removed session back, or repairs a worktree.
    Restore,
    /// Deletes removed sessions for good.
    Prune,
    /// Brings the work that a session waited for into its worktree, and lets it start.
    Unblock,
    /// Brings sessions up to date with their targets and their remote branches.
    Sync,
    /// Writes the title and description of a session's work.
    Describe,
    /// Pushes a session's branch, and opens or updates its pull request.
    PullRequest,
    /// Hands a pull request's failed checks, comments and conflicts to the agent.
    Watch,
    /// Checks a session's work after each turn, and hands failures to its agent.
    Goal,
    /// Has a second agent read a session's work.
    Review,
    /// Waits for several attempts at a task, checks them, and lands the best.
    Attempts,
    /// Keeps one attempt, and archives the others.
    Pick,
    /// Starts a session at set times.
    Schedule,
    /// Accepts or dismisses the comments that were held for a person.
    Comments,
    /// Gives a workspace a directory, container or pod on its node.
    Provision,
    /// Moves a workspace to another node, or releases its idle container or pod.
    Move,
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

/// The stages of an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OperationStatus {
    /// It has not ended.
    Running,
    /// It did all that was asked.
    Succeeded,
    /// It ended with an error.
    Failed,
    /// It was cancelled before it had done all that was asked.
    Cancelled,
}

/// What Hostler is doing for a session or an operation, or what that waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Activity {
    /// What to match on.
    pub kind: ActivityKind,
    /// When it began.
    pub since: Time,
    /// The same in words, such as "waiting for the merge of `fix`".
    pub message: String,
    /// The operation that is at work, or that is waited for.
    pub operation: Option<OperationId>,
}

/// The kinds of [`Activity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActivityKind {
    /// A turn waits for a slot under `max_running`.
    AwaitingSlot,
    /// Something else is using the workspace.
    AwaitingWorkspace,
    /// Another operation holds the session, its name or its target.
    AwaitingOperation,
    /// A step failed, and is tried again after a pause.
    Retrying,
    /// The session or its worktree is being made.
    Creating,
    /// The repository's set-up command is running.
    SettingUp,
    /// A turn's files are being saved and committed.
    Checkpointing,
    /// The work is being merged.
    Merging,
    /// The repository's check is running on the merged result.
    Checking,
    /// The agent is fixing a merge or a sync that failed.
    Fixing,
    /// The branch is being pushed.
    Pushing,
    /// Turns are being retracted.
    Rewinding,
    /// The session is being archived or removed.
    Archiving,
    /// The session is being restored.
    Restoring,
    /// Removed sessions are being deleted.
    Pruning,
    /// The worktree is being brought up to its target.
    Syncing,
    /// The work is being given a title and a description.
    Describing,
    /// The pull request is being opened or updated.
    Publishing,
    /// A second agent is reading the work.
    Reviewing,
    /// Its node does not answer. A turn that is running goes on there.
    NodeUnreachable,
    /// Its container, pod or directory on a node is being made.
    Provisioning,
    /// Its workspace is leaving its node.
    Moving,
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

/// How a worktree's work stood to its target when Hostler last measured it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct WorkState {
    /// Files changed by the work that has not landed.
    pub files_changed: usize,
    /// Lines that it adds.
    pub insertions: u64,
    /// Lines that it removes.
    pub deletions: u64,
    /// Commits of the target that the worktree lacks.
    pub behind: u64,
    /// The first of the files that conflict with the target, or whose conflicts are not resolved.
    pub conflicts: Vec<String>,
    /// The disk space that the worktree takes, with its ignored files. None on another node. For a
    /// large one it can be a minute or two old.
    #[serde(default)]
    pub disk_bytes: Option<u64>,
    /// The repository's check. None if it has not been run.
    #[serde(default)]
    pub check: Option<CheckState>,
    /// What else is wrong: something that a merge would refuse, a commit that a hook refused, or a
    /// damaged worktree.
    #[serde(default)]
    pub problem: Option<Error>,
}

impl WorkState {
    /// Whether it has a conflict, a failed check or another problem.
    pub fn needs_person(&self) -> bool {
        !self.conflicts.is_empty()
            || self.problem.is_some()
            || self.check.as_ref().is_some_and(|check| check.status == CheckStatus::Failed)
    }
}
