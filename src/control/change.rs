//! The changes that operations make to a workspace's record.

use std::path::PathBuf;

use crate::model::{
    BeforeSync, CheckOutcome, DescribedBy, Description, LOCAL_NODE, Place, RefusedCommit,
    Workspace, WorkspaceState,
    forge::PullChange,
    node::{Copies, Filled},
};

/// A change to a workspace's record. A checkout is named by its repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WorkspaceChange {
    State(WorkspaceState),
    Landed {
        repository: PathBuf,
        landed: bool,
    },
    /// A turn has changed its files, or a rewind that `is_retracted` has.
    Edited {
        repository: PathBuf,
        is_retracted: bool,
        /// During a round of a watch, the key of the turn or of the one that it retries.
        key: Option<String>,
    },
    /// With a `before`, that is what an undo goes back to from now on.
    Synced {
        repository: PathBuf,
        base: Option<String>,
        before: Option<BeforeSync>,
        is_undone: bool,
    },
    Described {
        repository: PathBuf,
        description: Description,
    },
    /// It starts from the issue that a pull request refers to in this way.
    FromIssue(String),
    /// It is made for a draft that names no base.
    ForDraft,
    /// The draft's branch is about to move to its target.
    CatchingUp {
        repository: PathBuf,
    },
    /// The draft has started, from this `base`.
    CaughtUp {
        repository: PathBuf,
        base: String,
    },
    /// A workspace has one pull request, in its first repository.
    PullRequest(Box<PullChange>),
    /// The worktree now begins at `base`, and with a `landed_on` its work is on that branch.
    Rebased {
        repository: PathBuf,
        base: String,
        landed_on: Option<String>,
    },
    Restored {
        repository: PathBuf,
        branch: Option<String>,
        copies: Copies,
        state: WorkspaceState,
    },
    Checked {
        repository: PathBuf,
        outcome: CheckOutcome,
    },
    Committed {
        repository: PathBuf,
        refused: Option<RefusedCommit>,
    },
    /// Puts the workspace on `node`, in `place`. It is ignored unless the workspace is still on the
    /// node and in the place that `from` gives.
    Placed {
        from: (Option<String>, Option<Place>),
        node: String,
        place: Option<Place>,
    },
    /// Its worktree has been made in `place`, unless it has left that meanwhile.
    Filled {
        place: Place,
        filled: Filled,
        state: WorkspaceState,
    },
    /// The session that it is stacked on has landed, so its target goes `from` that one's branch
    /// `to` that one's target.
    Retargeted {
        repository: PathBuf,
        from: String,
        to: String,
    },
}

impl From<PullChange> for WorkspaceChange {
    fn from(change: PullChange) -> Self {
        Self::PullRequest(Box::new(change))
    }
}

impl WorkspaceChange {
    pub fn apply(self, workspace: &mut Workspace) {
        let Workspace { repos, state: stored_state, .. } = workspace;
        let first = repos.first().map(|repo| repo.source.clone());
        let mut repos = repos.iter_mut();
        let mut repo_of = |repository: PathBuf| repos.find(|repo| repo.source == repository);
        match self {
            Self::Edited { repository, is_retracted, key } => {
                if let Some(repo) = repo_of(repository) {
                    (repo.landed, repo.before_sync) = (false, None);
                    repo.description.take_if(|it| is_retracted && it.by != DescribedBy::Person);
                    repo.description.iter_mut().for_each(|description| description.stale = true);
                    repo.tracking.iter_mut().for_each(|it| it.note_edit(key.as_deref()));
                }
            }
            Self::Synced { repository, base, before, is_undone } => {
                if let Some(repo) = repo_of(repository) {
                    repo.base_commit = base;
                    repo.before_sync = before.or(repo.before_sync.take()).filter(|_| !is_undone);
                }
            }
            Self::Described { repository, description } => {
                if let Some(repo) = repo_of(repository) {
                    repo.description = Some(description);
                }
            }
            Self::FromIssue(issue) => {
                if let Some(repo) = first.and_then(repo_of) {
                    repo.issue = Some(issue);
                }
            }
            Self::ForDraft => workspace
                .repos
                .iter_mut()
                .for_each(|repo| repo.is_draft = repo.base_commit.is_some()),
            Self::CatchingUp { repository } => {
                if let Some(repo) = repo_of(repository) {
                    repo.is_catching_up = true;
                }
            }
            Self::CaughtUp { repository, base } => {
                if let Some(repo) = repo_of(repository) {
                    (repo.base_commit, repo.before_sync) = (Some(base), None);
                    (repo.is_draft, repo.is_catching_up) = (false, false);
                }
            }
            Self::PullRequest(change) => {
                if let Some(repo) = first.and_then(repo_of) {
                    change.apply(repo);
                }
            }
            Self::State(state) => {
                *stored_state = state;
                workspace.place.take_if(|_| state == WorkspaceState::Shelved);
            }
            Self::Placed { from, node, place } => {
                if (&workspace.node, &workspace.place) == (&from.0, &from.1) {
                    (workspace.node, workspace.place) = (Some(node), place);
                }
            }
            Self::Filled { place, filled: Filled { path, branch, copies }, state } => {
                if workspace.place.as_ref().is_some_and(|own| own.id == place.id) {
                    if let Some(repo) = first.and_then(repo_of) {
                        repo.branch = branch.or(repo.branch.take());
                    }
                    let place = Some(place).filter(|place| place.node != LOCAL_NODE);
                    workspace.node = place.as_ref().map(|place| place.node.clone());
                    (workspace.path, workspace.place, workspace.state) = (path, place, state);
                    copies.add_to(workspace);
                }
            }
            Self::Landed { repository, landed } => {
                if let Some(repo) = repo_of(repository) {
                    // It describes work that has not landed.
                    repo.description.take_if(|_| landed && !repo.landed);
                    repo.landed = landed;
                }
            }
            Self::Rebased { repository, base, landed_on } => {
                if let Some(repo) = repo_of(repository) {
                    repo.base_commit = Some(base);
                    repo.landed |= landed_on.is_some();
                    repo.before_sync = None;
                    if landed_on.is_some() {
                        (repo.description, repo.issue) = (None, None);
                        PullChange::Unwatched.apply(repo);
                    }
                    repo.target = landed_on.or(repo.target.take());
                }
            }
            Self::Restored { repository, branch, copies, state } => {
                *stored_state = state;
                if let Some(repo) = repo_of(repository) {
                    repo.branch = branch;
                }
                copies.add_to(workspace);
            }
            Self::Checked { repository, outcome } => {
                if let Some(repo) = repo_of(repository) {
                    repo.checked = Some(outcome);
                }
            }
            Self::Committed { repository, refused } => {
                if let Some(repo) = repo_of(repository) {
                    repo.refused_commit = refused;
                }
            }
            Self::Retargeted { repository, from, to } => {
                if let Some(repo) = repo_of(repository).filter(|repo| repo.target == Some(from)) {
                    repo.target = Some(to);
                }
            }
        }
    }
}
