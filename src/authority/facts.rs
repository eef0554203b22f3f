//! What a run's request is judged on. A person's request needs no facts.

use std::path::Path;

use super::edits;
use crate::model::{ApprovalPolicy, SessionId, Workspace};

/// What is known about a run's request. The default knows nothing, and so allows nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// Of the sessions that the request names, those that are the run's own or descend from it.
    pub in_scope: Vec<SessionId>,
    /// The id of the subject session's workspace.
    pub workspace: Option<String>,
    /// The subject is the run's own session, and that has a goal which has not ended.
    pub is_own_goal: bool,
    /// The run that asks.
    pub run: Option<Run>,
    /// What the subject session could do once the request is carried out.
    pub subject: Option<Powers>,
    /// A child's `cwd`, unless another session gives it its workspace.
    pub directory: Option<Directory>,
    /// A child's `base`.
    pub base: Option<Base>,
    /// Whether the child gets a new worktree in which the project's set-up command runs.
    pub runs_setup: bool,
}

/// The run that makes a request.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// Its session's policy.
    pub policy: ApprovalPolicy,
    /// Whether its agent runs commands without asking Hostler.
    pub never_asks: bool,
    /// Whether a person has allowed the command or tool call that it is making.
    pub is_approved: bool,
    /// Whether its workspace commits each turn, which runs git's hooks.
    pub auto_commit: bool,
}

/// What a session can do without a person.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Powers {
    /// Its policy, unless the request sets another.
    pub policy: ApprovalPolicy,
    /// Whether its agent runs commands without asking Hostler.
    pub never_asks: bool,
    /// Where it works.
    pub location: Location,
}

/// Where a session works, as seen from the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// In the run's workspace.
    OwnWorkspace,
    /// In another worktree of the run's project, whose changes land only by a merge.
    OwnProject,
    /// Anywhere else.
    #[default]
    Elsewhere,
}

impl Location {
    /// Of a session that works in the directory `dir` itself. A directory such as `.husky` is
    /// elsewhere: seen from inside it, its files look like any others.
    pub(crate) fn of_directory(dir: &Path, own: &Workspace) -> Self {
        match dir.strip_prefix(&own.path) {
            Ok(inside) if !edits::has_protected_name(inside) => Self::OwnWorkspace,
            _ => Self::Elsewhere,
        }
    }

    pub(crate) fn of_workspace(other: &Workspace, own: &Workspace) -> Self {
        let project = |workspace: &Workspace| Some(workspace.repos.first()?.source.clone());
        if other.id == own.id {
            Self::OwnWorkspace
        } else if !other.worktree {
            Self::of_directory(&other.path, own)
        } else if project(other).is_some_and(|other| Some(other) == project(own)) {
            Self::OwnProject
        } else {
            Self::Elsewhere
        }
    }
}

/// Whose a child's directory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directory {
    /// A worktree that only sessions outside the run's scope use.
    OutOfScope,
    /// Any other directory.
    Open,
}

/// Whose work a child's `base` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Base {
    /// The branch of a session outside the run's scope, or a commit that only such sessions have.
    OutOfScope,
    /// Any other commit.
    Open,
}

impl Base {
    /// `name` is the base's full ref name, if it has one. `containing` lists the branches and tags
    /// that contain its commit, and `HEAD` if that does. `foreign` lists the branches of sessions
    /// outside the run's scope.
    pub(crate) fn of(name: &str, containing: &[String], foreign: &[String]) -> Self {
        let is_foreign = |name: &str| {
            let pushed = || Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
            let branch = name.strip_prefix("refs/heads/").or_else(pushed);
            branch.is_some_and(|branch| foreign.iter().any(|foreign| foreign == branch))
        };
        if is_foreign(name) || containing.iter().all(|name| is_foreign(name)) {
            Self::OutOfScope
        } else {
            Self::Open
        }
    }
}
