//! The values that calls to a node take and return.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{
    CheckKey, CheckOutcome, Code, DiffSide, Error, RefusedCommit, RemoteBranch, Repo, RepoSettings,
    Result, WorkState, Workspace, WorkspaceState, refs,
};

/// One repository's working tree in a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    /// The id of its workspace.
    pub workspace: String,
    /// The repository's main checkout.
    pub repository: PathBuf,
    pub path: PathBuf,
    pub branch: Option<String>,
    /// The commit that the work began from.
    pub base: Option<String>,
    pub target: Option<String>,
    pub landed: bool,
    /// It was made for a draft, and is yet to catch up with its target.
    #[serde(default)]
    pub is_draft: bool,
    /// That catch-up has begun, and its end is not on record.
    #[serde(default)]
    pub is_catching_up: bool,
    /// It is a worktree of Hostler's, not the user's own directory.
    pub is_worktree: bool,
    pub state: WorkspaceState,
    /// Copied files and directories, which stay out of every snapshot.
    pub private: Vec<String>,
    pub checked: Option<CheckOutcome>,
    pub refused_commit: Option<RefusedCommit>,
    pub upstream: Option<RemoteBranch>,
    /// The node that `path` is on, unless that is the machine which has the repository.
    #[serde(default)]
    pub node: Option<String>,
    /// The checkpoint that stands in for its files, where they are on another node.
    #[serde(skip)]
    pub saved: Option<String>,
}

impl Checkout {
    /// Whether it is the worktree of a check, which belongs to no session.
    pub fn is_scratch(&self) -> bool {
        self.is_worktree && self.branch.is_none()
    }

    /// The ref or commit that has its files, if they are not to be looked for on disk.
    pub fn saved_in(&self) -> Option<String> {
        self.is_archived().then(|| refs::shelved(&self.workspace)).or(self.saved.clone())
    }

    /// The name of its directory, which is the same on every node.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The branch that the caller named with `--into`, or else the checkout's own target.
    pub fn target_or_own(&self, into: Option<String>) -> Result<String> {
        into.or(self.target.clone()).ok_or_else(|| {
            Error::new(Code::InvalidState, "the session began on no branch, so it has no target")
                .with_hint("name one with `--into`")
        })
    }

    /// Whether its files are in a git ref, and not on disk.
    pub fn is_archived(&self) -> bool {
        matches!(self.state, WorkspaceState::Shelved | WorkspaceState::Restoring)
    }
}

impl Workspace {
    pub(crate) fn checkouts(&self) -> impl Iterator<Item = Checkout> {
        self.repos.iter().map(|repo| Checkout {
            workspace: self.id.clone(),
            repository: repo.source.clone(),
            path: self.path.clone(),
            branch: repo.branch.clone(),
            base: repo.base_commit.clone(),
            target: repo.target.clone(),
            landed: repo.landed,
            is_draft: repo.is_draft,
            is_catching_up: repo.is_catching_up,
            is_worktree: self.worktree,
            state: self.state,
            private: [&self.private[..], &self.copied].concat(),
            checked: repo.checked.clone(),
            refused_commit: repo.refused_commit.clone(),
            upstream: repo.upstream.clone(),
            node: self.node.clone(),
            saved: None,
        })
    }

    /// The checkout, for what works on one repository at a time.
    pub(crate) fn checkout(&self) -> Result<Checkout> {
        self.checkouts().next().ok_or_else(|| {
            let message = format!("{} is not in a git repository", self.path.display());
            Error::new(Code::InvalidState, message)
        })
    }

    /// As [`checkout`](Self::checkout), but the user's own directory is refused.
    pub(crate) fn own_worktree(&self) -> Result<Checkout> {
        self.checkouts().find(|checkout| checkout.is_worktree).ok_or_else(|| {
            let message = format!(
                "the session works in {} itself, and has no branch of its own",
                self.path.display()
            );
            Error::new(Code::InvalidState, message)
        })
    }

    /// The record of the checkout that [`own_worktree`](Self::own_worktree) gives.
    pub(crate) fn own_repo(&self) -> Option<&Repo> {
        self.repos.first().filter(|_| self.worktree)
    }

    /// What is known of its pull request, beyond what callers see.
    pub(crate) fn tracking(&self) -> Option<&crate::model::forge::Tracking> {
        self.own_repo()?.tracking.as_deref()
    }

    pub(crate) fn check_not_archived(&self) -> Result<()> {
        let error = Error::new(Code::InvalidState, "the workspace is archived");
        match self.is_archived() {
            true => Err(error.with_hint("`hostler restore` brings it back")),
            false => Ok(()),
        }
    }
}

/// The working tree that a directory is in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub root: PathBuf,
    /// The directory is that of a bare repository, so `root` has no files.
    pub is_bare: bool,
    /// The root of the repository's main working tree.
    pub project: PathBuf,
    /// None before the first commit.
    pub head: Option<String>,
    /// None when HEAD is detached.
    pub branch: Option<String>,
}

/// Where a new worktree's work begins, and where it is to go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub project: PathBuf,
    pub commit: String,
    pub target: Option<String>,
}

/// What a new worktree gets on top of its base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seed {
    Nothing,
    /// Every file, even where the user's checkout is sparse.
    AllFiles,
    /// What is not committed in the working tree at this path.
    ChangesIn(PathBuf),
    /// The files of this checkpoint.
    Checkpoint(String),
}

/// A worktree that has been made on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filled {
    pub path: PathBuf,
    /// Set if it could not have its former branch.
    pub branch: Option<String>,
    pub copies: Copies,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedTurn {
    pub files_changed: usize,
    /// Why some files are not in the checkpoint.
    pub incomplete: Option<Error>,
    /// The files that are too large for it, unless the turn before had them too.
    pub too_large: Vec<String>,
    pub head: Option<String>,
}

/// What a new worktree has been given from the user's checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    /// Those that git does not ignore there.
    pub visible: Vec<String>,
    pub ignored: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl Copies {
    pub fn paths(&self) -> Vec<String> {
        [&self.visible[..], &self.ignored].concat()
    }

    /// Earlier copies stay on record, since a commit may still have them.
    pub fn add_to(self, workspace: &mut Workspace) {
        for (new, known) in
            [(self.visible, &mut workspace.private), (self.ignored, &mut workspace.copied)]
        {
            let new: Vec<_> = new.into_iter().filter(|path| !known.contains(path)).collect();
            known.extend(new);
        }
    }
}

/// Something that the user should know, and that stops nothing. It becomes a notice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: String) -> Self {
        Self { code: code.to_owned(), message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedCommit {
    pub tree: String,
    pub turn: u32,
    /// It holds what a person edited before the turn, not the turn's own work.
    pub is_before_turn: bool,
    /// The files that it changes.
    pub files: Vec<String>,
}

/// The files at some moment, and the commit message for the step that led there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    pub tree: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    pub landed: bool,
    pub work: WorkState,
    /// The first of the paths that the unlanded work changes.
    pub paths: BTreeSet<String>,
    /// If adding up its disk use was slow, when that is worth doing again.
    #[serde(default)]
    pub disk_due: Option<crate::model::Time>,
}

/// What the message of a squash or merge commit is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeMessage {
    /// The caller's own message, which wins.
    pub given: Option<String>,
    /// The session's description, which has to pass the `commit-msg` hook.
    pub described: Option<String>,
    pub session_name: String,
    pub session_title: String,
}

/// A merge that is built, and has moved nothing yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    /// Where the target was.
    pub tip: String,
    /// Where it is to move. None if it has all of the work already.
    pub commit: Option<String>,
    pub work: Snapshot,
    pub settings: RepoSettings,
    /// The work changes `.hostler.toml`. Only a batch needs to know, so otherwise this is false.
    #[serde(default)]
    pub changes_settings: bool,
    pub key: CheckKey,
    /// What to say in any case, before the check runs, and before the commit lands.
    #[serde(default)]
    pub target_warnings: Vec<Warning>,
    pub check_warnings: Vec<Warning>,
    pub commit_warnings: Vec<Warning>,
    /// The worktree in which to check `commit`. It is not made yet.
    pub scratch: Checkout,
    #[serde(default)]
    pub protection: Protection,
}

/// What a merge does to the files that `protect` names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    /// The first of the target's that it changes or removes.
    pub changed: Vec<String>,
    /// The first of those that it adds.
    pub added: Vec<String>,
    /// The merged result with the `changed` files as the target has them, if there are any.
    pub restored: Option<String>,
    /// The same without the `added` files, if there are any.
    pub without_added: Option<String>,
    /// The patterns that name none of the target's files.
    pub unmatched: Vec<String>,
}

/// A worktree's work as a merge read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// HEAD, or a commit on top of it with what was not committed.
    pub commit: String,
    pub tree: String,
    pub head: Option<String>,
    /// The commit that the work is a change to.
    pub base: String,
    /// The refs of earlier landings that the target has lost, and whose work this has too.
    pub replaces: Vec<String>,
    /// The session changed nothing at all.
    pub is_empty: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    /// Where the worktree's later work begins.
    pub base: String,
    /// Why the worktree was not wholly moved.
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archived {
    /// The ref that has the work. None if nothing was left of the worktree or its branch.
    pub kept: Option<String>,
    pub head: Option<String>,
    /// What goes for good with the directory.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restored {
    /// A new one, if the former branch has moved or is checked out elsewhere.
    pub branch: Option<String>,
    pub copies: Copies,
}

/// How a script ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptEnd {
    /// None if it ran out of time.
    pub exit_code: Option<i32>,
    /// The lines of its output that tell most about a failure.
    pub excerpt: String,
    /// How many lines it printed, if the excerpt does not have them all.
    pub lines: Option<usize>,
}

/// How much of a diff is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffExtent {
    pub with_patch: bool,
    /// Git's pathspecs, from the root. With none, every file.
    pub paths: Vec<String>,
    /// The file whose bytes the answer is to have as its `content`.
    pub content: Option<(String, DiffSide)>,
}
