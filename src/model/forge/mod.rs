//! What the host asks of a forge, such as GitHub, and what it keeps of a pull request.

mod address;
pub mod quote;
mod tracking;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    address::Address,
    tracking::{PullChange, Round, Tracking, WATCH_KEY},
};
use super::{ChecksStatus, Comment, PullRequestState, ReviewStatus, Strategy, calls::calls};

calls! {
    ForgeCall:

    /// The repository that a git remote with this `url` is. It fails without a login there.
    FindRepo { url: String } -> ForgeRepo;
    /// The pull requests from `head`, in any state.
    FindPull { repo: ForgeRepo, head: Head } -> Vec<Pull>;
    OpenPull { repo: ForgeRepo, head: Head, base: String, text: PullText, draft: bool } -> Pull;
    ReadPull { repo: ForgeRepo, number: u64 } -> Pull;
    EditPull { repo: ForgeRepo, pull: Pull, text: Option<PullText>, base: Option<String> } -> Pull;
    /// The forge refuses if the head is no longer `commit`.
    MergePull { repo: ForgeRepo, number: u64, commit: String, strategy: Strategy } -> ();
    /// With `comments`, it also reads those that are new.
    Observe { repo: ForgeRepo, number: u64, comments: Option<CommentFilter>, cache: Cache }
        -> Box<Observation>;
    /// The end of each check's log, where the forge has one.
    ReadLogs { repo: ForgeRepo, checks: Vec<Check> } -> Vec<Option<String>>;
    /// An issue or, if it `is_pull`, a pull request, with its comments.
    ReadTopic { repo: ForgeRepo, number: u64, is_pull: bool, trusted: Vec<String> } -> Box<Topic>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    #[serde(alias = "forgejo")]
    Gitea,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgeRepo {
    pub kind: ForgeKind,
    /// The host as the git remote names it, under which the configuration lists the forge.
    pub host: String,
    /// The root of the forge's pages, such as `https://github.com`.
    pub url: String,
    /// Such as `owner/name`.
    pub path: String,
}

impl ForgeRepo {
    /// The ref in which the repository has a pull request's head, even one from a fork.
    pub fn ref_of_pull(&self, number: u64) -> String {
        match self.kind {
            ForgeKind::GitLab => format!("refs/merge-requests/{number}/head"),
            ForgeKind::GitHub | ForgeKind::Gitea => format!("refs/pull/{number}/head"),
        }
    }
}

/// The branch that a pull request comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The path of its repository, which may be a fork. Empty if that has been deleted.
    pub repo: String,
    pub branch: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullText {
    pub title: String,
    pub body: String,
}

impl PullText {
    /// White space at the ends of lines does not count, since it is changed on the way.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.title.trim() == other.title.trim()
            && self.body.trim().lines().map(str::trim).eq(other.body.trim().lines().map(str::trim))
    }
}

/// A pull request as its forge has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub draft: bool,
    /// Its title lacks the prefix by which some forges mark a draft.
    pub text: PullText,
    pub head: Head,
    pub commit: String,
    pub base: String,
    /// Set if the forge says that it cannot be merged: a value that changes when the base does.
    /// Forges say so for other reasons too, so git has the last word.
    pub conflict: Option<String>,
    /// The commit that the base moved to, once it is merged.
    pub merged_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: ChecksStatus,
    pub summary: String,
    /// The API path of its log.
    pub log: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommentFilter {
    /// The ids of the comments to leave out.
    pub handled: Vec<String>,
    /// Logins that count as having write access.
    pub trusted: Vec<String>,
}

/// Comments, by whether their authors may direct an agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comments {
    pub trusted: Vec<Comment>,
    pub untrusted: Vec<Comment>,
}

/// The last answer to each request, with its ETag. GitHub does not count a request whose answer
/// has not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cache(pub BTreeMap<String, Arc<Cached>>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Cached {
    pub etag: String,
    pub body: Value,
    pub has_next_page: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub pull: Pull,
    pub checks: Vec<Check>,
    pub review: ReviewStatus,
    pub comments: Comments,
    /// For the next call.
    pub cache: Cache,
    /// How many of its requests count against an hourly quota.
    pub cost: u32,
}

impl Observation {
    pub fn checks_status(&self) -> ChecksStatus {
        use ChecksStatus::*;
        let has = |status: &ChecksStatus| self.checks.iter().any(|check| check.status == *status);
        [Failed, Pending, Passed].into_iter().find(has).unwrap_or_default()
    }
}

/// What a new session can start from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub url: String,
    pub text: PullText,
    pub author: String,
    pub is_trusted: bool,
    pub comments: Comments,
    pub pull: Option<Pull>,
}
