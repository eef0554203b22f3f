//! Pull requests: what callers send, and what they read.

use serde::{Deserialize, Serialize};

use super::{Allow, Environment, Error, Strategy};

/// A session's pull request, as Hostler last saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct PullRequest {
    /// Its page.
    pub url: String,
    /// Its number in its repository.
    pub number: u64,
    /// Whether it is open.
    pub state: PullRequestState,
    /// Whether it is marked as not ready.
    pub draft: bool,
    /// How the forge's checks stand on its head.
    pub checks: ChecksStatus,
    /// What its reviewers have decided.
    pub review: ReviewStatus,
    /// The commit at its head.
    pub head: String,
    /// The branch that it is to be merged into, by the forge's name for it.
    pub base: String,
    /// How Hostler answers what happens to it. None if it only shows that.
    pub watch: Option<Watch>,
    /// Why the forge cannot be asked now, such as an expired login.
    pub problem: Option<Error>,
}

impl PullRequest {
    /// Whether its watch has paused, or the forge cannot be asked until a person acts.
    pub fn needs_person(&self) -> bool {
        self.state == PullRequestState::Open
            && (self.watch.as_ref().is_some_and(|watch| watch.paused.is_some())
                || self.problem.as_ref().is_some_and(|problem| !problem.retryable))
    }
}

/// The states of a [`PullRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PullRequestState {
    /// It is neither merged nor closed.
    Open,
    /// The forge has merged it.
    Merged,
    /// It was closed, and not merged.
    Closed,
}

/// How a forge's checks stand on one commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChecksStatus {
    /// None has been reported.
    #[default]
    None,
    /// Some have not ended, and none has failed.
    Pending,
    /// All have passed or were skipped.
    Passed,
    /// At least one has failed.
    Failed,
}

/// What the reviewers of a pull request have decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReviewStatus {
    /// Nothing yet.
    #[default]
    None,
    /// One has approved, and none asks for changes.
    Approved,
    /// One asks for changes.
    ChangesRequested,
}

/// That Hostler hands a pull request's failed checks, comments and conflicts to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Watch {
    /// How many rounds have begun since a person last asked for the watch.
    pub rounds: u32,
    /// After this many, it pauses.
    pub max_rounds: u32,
    /// How to merge the pull request once it is ready. None unless a person asked for that.
    pub merge: Option<Strategy>,
    /// Why it waits for a person.
    pub paused: Option<Error>,
}

/// A comment on a pull request or an issue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Comment {
    /// Unique in its repository.
    pub id: String,
    /// The login of who wrote it.
    pub author: String,
    /// The file that it is about.
    pub path: Option<String>,
    /// The line of that file.
    pub line: Option<u64>,
    /// What it says, bounded.
    pub text: String,
}

/// What to do with comments that are held because their authors have no write access.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SettleComments {
    /// The ids of those to give to the agent.
    #[serde(default)]
    pub accept: Vec<String>,
    /// The ids of those to drop.
    #[serde(default)]
    pub dismiss: Vec<String>,
}

/// How to open or update a session's pull request.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OpenPullRequest {
    /// Open it as a draft. One that is open already stays as it is.
    #[serde(default)]
    pub draft: bool,
    /// Hand its failed checks, comments and conflicts to the agent, and push the results.
    #[serde(default)]
    pub watch: bool,
    /// How many rounds the watch may begin. Default: 10.
    pub max_rounds: Option<u32>,
    /// Watch it, and merge it in this way once its checks have passed.
    pub merge: Option<Strategy>,
    /// Your own title. Default: the session's description, which its agent writes.
    pub title: Option<String>,
    /// Your own description.
    pub body: Option<String>,
    /// The branch to merge into, such as `upstream/main`. Default: the session's target.
    pub into: Option<String>,
    /// The remote to push to. Default: the usual one.
    pub remote: Option<String>,
    /// Hand a conflict with what others have pushed to the agent.
    #[serde(default)]
    pub fix: bool,
    /// Someone will answer the agent's approvals. Otherwise the first one fails the request.
    #[serde(default)]
    pub attended: bool,
    /// What not to refuse.
    #[serde(default)]
    pub allow: Vec<Allow>,
    /// A repeat with this key joins the first request, and starts no other.
    pub key: Option<String>,
    /// The caller's whole environment, for git and the forge. The agent does not get it.
    pub environment: Option<Environment>,
}
