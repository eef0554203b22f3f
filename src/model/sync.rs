//! Bringing a session up to date with its remotes: what callers send, and what they get back.

use serde::{Deserialize, Serialize};

use super::{Environment, Error, SessionId};

/// The branch on a remote that a session's work is pushed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RemoteBranch {
    /// The name of a remote, or the URL of a fork that the repository has no remote for.
    pub remote: String,
    /// The branch's name there.
    pub branch: String,
}

/// How a sync takes in new commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SyncStrategy {
    /// Replay the session's commits on top of them.
    Rebase,
    /// Add a merge commit, and rewrite nothing.
    Merge,
}

/// Sessions to bring up to date with their targets and their own remote branches.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SyncSessions {
    /// Each is synced in turn, whatever becomes of the others.
    pub sessions: Vec<SessionId>,
    /// Default: the project's, or else a rebase unless the branch has other people's commits.
    pub strategy: Option<SyncStrategy>,
    /// Hand a conflict to the session's agent.
    #[serde(default)]
    pub fix: bool,
    /// Someone will answer the approvals of a fix. Otherwise the first one fails the sync.
    #[serde(default)]
    pub attended: bool,
    /// Take the last sync back instead.
    #[serde(default)]
    pub undo: bool,
    /// A repeat with this key joins the first sync, and starts no other.
    pub key: Option<String>,
    /// The caller's whole environment, for git.
    pub environment: Option<Environment>,
}

/// What became of one session in a [`SyncSessions`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Synced {
    /// The session.
    pub session: SessionId,
    /// Its name.
    pub name: String,
    /// How it went.
    pub status: SyncStatus,
    /// The branch that it was held against.
    pub target: Option<String>,
    /// How many commits it took from the target.
    pub from_target: u64,
    /// How many commits it took that others had pushed to its branch.
    pub from_others: u64,
    /// Whether its agent was asked to resolve a conflict.
    pub fixed: bool,
    /// After an undo, the git ref that keeps the files as the undo found them.
    pub kept: Option<String>,
    /// Why it failed. A conflict has `files`.
    pub error: Option<Error>,
    /// What may not be as the caller expects, such as a remote that could not be reached.
    pub warnings: Vec<String>,
}

/// How a session's sync went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SyncStatus {
    /// It has the new commits, with no merge commit.
    Rebased,
    /// It has the new commits, by a merge commit.
    Merged,
    /// There was nothing to take in.
    UpToDate,
    /// The last sync was taken back.
    Undone,
    /// The new commits conflict with its work.
    Conflict,
    /// Something else was in the way.
    Failed,
    /// The sync has not reached it.
    Skipped,
}

/// A worktree as it was before its last sync, while that can be undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BeforeSync {
    /// The checkpoint that has its files, its index and its `HEAD`.
    pub checkpoint: String,
    /// The commit that its work began from.
    pub base: Option<String>,
    /// The last commit that it had of its remote branch.
    pub had: Option<String>,
    /// Where that branch was during the sync.
    pub remote_tip: Option<String>,
}
