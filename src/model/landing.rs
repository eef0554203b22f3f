//! Checking, landing and pushing a session's work: what callers send, and what they get back.

use serde::{Deserialize, Serialize};

use super::{Environment, Error, SessionId, Time};

/// How a session's work goes onto its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// As one commit.
    #[default]
    Squash,
    /// Commit by commit.
    Rebase,
    /// With a merge commit.
    Merge,
}

/// Sessions to land, in order.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Merge {
    /// In order.
    pub sessions: Vec<SessionId>,
    /// The branch to land on. Default: each session's target.
    pub into: Option<String>,
    /// The message of a squash or merge commit.
    pub message: Option<String>,
    /// How to land.
    #[serde(default)]
    pub strategy: Strategy,
    /// Do everything, the check too, but move no branch.
    #[serde(default)]
    pub dry_run: bool,
    /// Hand a conflict or a failed check to the session's agent, and try once more.
    #[serde(default)]
    pub fix: bool,
    /// Someone will answer the approvals of a fix. Otherwise the first one ends the queue.
    #[serde(default)]
    pub attended: bool,
    /// First have the agent describe the work, for the commit's message.
    #[serde(default)]
    pub describe: bool,
    /// Go on past a session that cannot land.
    #[serde(default)]
    pub keep_going: bool,
    /// Check the sessions at once, and move the target once. A failure is narrowed to its session.
    #[serde(default)]
    pub together: bool,
    /// What not to refuse.
    #[serde(default)]
    pub allow: Vec<Allow>,
    /// A repeat with this key joins the first merge, and starts no other.
    pub key: Option<String>,
    /// The caller's whole environment, as for a turn.
    pub environment: Option<Environment>,
}

/// What became of one session in a [`Merge`] or a [`Check`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Merged {
    /// The session.
    pub session: SessionId,
    /// Its name.
    pub name: String,
    /// How it went.
    pub status: MergeStatus,
    /// The branch.
    pub target: Option<String>,
    /// The commit that the branch moved to, or would.
    pub commit: Option<String>,
    /// Whether its agent was asked for a fix.
    pub fixed: bool,
    /// Why it did not land. A conflict has `files`; a failed check has the end of its output.
    pub error: Option<Error>,
    /// What may not be as the caller expects, such as a hook that did not run.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// How a session's merge went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MergeStatus {
    /// It landed.
    Merged,
    /// In a dry run or a check: it would land.
    Mergeable,
    /// The target has all of its work already.
    UpToDate,
    /// It conflicts with the target.
    Conflict,
    /// The repository's set-up or check failed on the result.
    CheckFailed,
    /// Something else was in the way.
    Failed,
    /// The queue ended before it, or the session that it is stacked on did not land.
    Skipped,
}

/// A branch that was pushed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Pushed {
    /// Where to.
    pub remote: String,
    /// Its name there.
    pub branch: String,
    /// What the remote said, such as where to open a pull request.
    pub message: String,
    /// The worktree has changes that are in no commit, and so were not pushed.
    pub uncommitted: bool,
    /// The first of the files that have such changes.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// Why they are in no commit, if an automatic commit was refused.
    #[serde(default)]
    pub refusal: Option<Error>,
    /// The commit that the remote's branch is now at.
    #[serde(default)]
    pub commit: String,
}

/// What Hostler refuses to land or push, unless the request allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Allow {
    /// Unresolved conflicts, and conflict markers.
    Conflicts,
    /// A rebase, cherry-pick, revert, `git am` or bisect that is in progress.
    Unfinished,
    /// Copied files, such as `.env`, that were committed.
    Private,
    /// A repository inside the worktree, whose files would be left behind.
    Nested,
    /// A worktree that has left the session's branch.
    Branch,
    /// A target that is a remote's branch, which a merge moves by pushing to it.
    Push,
    /// Changes to the target's files that `protect` names.
    Protected,
}

/// Sessions to run the repository's check on, each merged with its target. Nothing lands.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Check {
    /// Each is checked by itself, whatever becomes of the others.
    pub sessions: Vec<SessionId>,
    /// The branch to merge with. Default: each session's target.
    pub into: Option<String>,
    /// Hand a conflict or a failed check to the session's agent, and check once more.
    #[serde(default)]
    pub fix: bool,
    /// Someone will answer the approvals of a fix. Otherwise the first one fails the check.
    #[serde(default)]
    pub attended: bool,
    /// What not to refuse.
    #[serde(default)]
    pub allow: Vec<Allow>,
    /// A repeat with this key joins the first check, and starts no other.
    pub key: Option<String>,
    /// The caller's whole environment, as for a turn.
    pub environment: Option<Environment>,
}

impl From<Check> for Merge {
    /// The dry run that goes through the same steps.
    fn from(Check { sessions, into, fix, attended, allow, key, environment }: Check) -> Self {
        let rest = Self { dry_run: true, keep_going: true, ..Self::default() };
        Self { sessions, into, fix, attended, allow, key, environment, ..rest }
    }
}

/// What a check ran on. Its outcome holds for this alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CheckKey {
    /// The id of the merged tree.
    pub tree: String,
    /// A digest of `check`, `setup` and `copy` in `.hostler.toml`.
    pub settings: String,
}

/// The last check of a worktree that ran to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CheckOutcome {
    /// What it ran on.
    pub key: CheckKey,
    /// When it ended.
    pub at: Time,
    /// Why it failed, with the lines of its output that matter. None if it passed.
    pub error: Option<Error>,
    /// It passed in a [`Check`], so a merge with the same key does not run it again.
    pub is_reusable: bool,
}

/// How the repository's check stands for a session's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CheckState {
    /// What it says of the work as it is now.
    pub status: CheckStatus,
    /// When it ended, or began if it is running.
    pub at: Time,
}

/// The states of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// It is in progress.
    Running,
    /// It passed on the tree that a merge would land now.
    Passed,
    /// It failed on that tree.
    Failed,
    /// The work, the target or the command has changed since.
    Stale,
}

/// An automatic commit that a hook, or the state of the worktree, refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct RefusedCommit {
    /// The commit that it would have followed.
    pub head: Option<String>,
    /// Why.
    pub error: Error,
}

/// How to push a session's branch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Push {
    /// The name of a remote. Default: the usual one.
    pub remote: Option<String>,
    /// Replace the remote's branch, unless someone else has pushed to it.
    pub force: bool,
    /// What not to refuse.
    pub allow: Vec<Allow>,
}
