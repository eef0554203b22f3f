//! The values of the calls that sync with a remote, and that publish to one.

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::model::{BeforeSync, Error, RemoteBranch};

/// A branch on a remote, with the remote's URL. That has no password or token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Located {
    pub at: RemoteBranch,
    pub url: String,
}

/// The two ends of a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ends {
    pub head: Located,
    pub base: Located,
}

/// When a sync takes in its target. It always takes in what others pushed to its own branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncWhen {
    Always,
    /// If the branch has commits under its own that the target lacks, which a push would publish.
    OffTarget,
    /// As `OffTarget`, and if the work conflicts with the target.
    InConflict,
}

/// What a fetch before a sync found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// The branch to take in. It is the target's upstream if the target is only behind that.
    pub target: Option<String>,
    /// Where the session's own remote branch is, if there is one.
    pub remote_tip: Option<String>,
    /// What the checkout had of that branch before the fetch. A push since then outdates `remote_tip`.
    pub had: Option<String>,
    /// Why a remote could not be reached.
    pub failure: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SyncPlan {
    UpToDate,
    Move(Box<SyncMove>),
    Conflict {
        before: Box<BeforeSync>,
        /// The commit that the work conflicts with, and what to call it.
        commit: String,
        name: String,
        is_target: bool,
        commits: u64,
        error: Error,
    },
}

/// A sync that is built as objects, and has moved nothing yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncMove {
    pub before: BeforeSync,
    /// HEAD and the tree of the files, as they are and as they are to be.
    pub from: (String, String),
    pub to: (String, String),
    /// Where the work then begins.
    pub base: Option<String>,
    pub has_merge_commit: bool,
    pub from_target: u64,
    pub from_others: u64,
    /// It follows a change to the remote branch, which may only have lost commits.
    pub follows_remote: bool,
    /// The first of the files that change.
    pub files: Vec<String>,
    /// Set if the target has all of the work already.
    pub landing: Option<Snapshot>,
}

impl SyncPlan {
    pub fn follows_remote(&self) -> bool {
        match self {
            Self::UpToDate => false,
            Self::Move(plan) => plan.follows_remote,
            Self::Conflict { is_target, .. } => !is_target,
        }
    }
}

/// What a message has to follow, and what there is to describe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conventions {
    /// The target's template for pull requests.
    pub template: Option<String>,
    /// The subjects of the target's latest commits.
    pub recent: Vec<String>,
    /// The subjects of the session's commits, oldest first.
    pub subjects: Vec<String>,
    pub has_changes: bool,
    pub is_pushed: bool,
    /// Some work that has not been pushed is in no commit, or in an automatic one.
    pub needs_message: bool,
}

/// How a program that the caller named has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}
