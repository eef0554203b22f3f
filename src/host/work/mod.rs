//! A session's files, from its first checkpoint to its merge. No step here may lose work: each
//! saves what it is about to overwrite, and can be repeated after a crash.

pub mod checkpoint;
mod fix;
mod merge;
mod needs;
mod restore;
mod review;
mod rewind;
pub mod scripts;
mod shelve;

use super::{Host, Lock, Shared};
use crate::{
    model::{Code, Error, ListSessions, Repo, Result, Session, SessionStatus, Shelf, Workspace},
    workspace::{self, Git, Worktree},
};

pub fn repo_of(workspace: &Workspace) -> Result<&Repo> {
    let message = format!("{} is not in a git repository", workspace.path.display());
    workspace.repos.first().ok_or_else(|| Error::new(Code::InvalidState, message))
}

pub fn worktree_of<'a>(workspace: &'a Workspace, git: &Git) -> Result<Worktree<'a>> {
    Worktree::of(workspace, git).ok_or_else(|| {
        let message = format!(
            "the session works in {} itself, and has no branch of its own",
            workspace.path.display()
        );
        Error::new(Code::InvalidState, message)
    })
}

pub fn check_present(workspace: &Workspace) -> Result<()> {
    let error = Error::new(Code::InvalidState, "the workspace is archived");
    if workspace.is_away() {
        Err(error.with_hint("`hostler restore` brings it back"))
    } else {
        Ok(())
    }
}

pub async fn users(shared: &Shared, workspace: &Workspace, shelf: Shelf) -> Result<Vec<Session>> {
    shared
        .every(ListSessions {
            workspace: Some(workspace.id.clone()),
            shelf,
            ..ListSessions::default()
        })
        .await
}

/// The sessions whose agents may be changing the workspace's files.
async fn at_work(shared: &Shared, workspace: &Workspace) -> Result<Vec<Session>> {
    let mut users = users(shared, workspace, Shelf::Current).await?;
    users.retain(|user| {
        matches!(
            user.status,
            SessionStatus::Running | SessionStatus::Waiting | SessionStatus::Stopping
        )
    });
    Ok(users)
}

async fn update(shared: &Shared, id: &str, change: impl FnOnce(&mut Workspace)) -> Result<()> {
    let _exclusive = shared.hold(Lock::Record(id.to_owned())).await;
    let before = shared.store.workspace(id).await?;
    let mut after = before.clone();
    change(&mut after);
    if after != before {
        shared.store.put_workspace(&after).await?;
        shared.tell_watchers_of_workspace(id).await;
    }
    Ok(())
}

async fn update_repo(shared: &Shared, id: &str, change: impl FnOnce(&mut Repo)) -> Result<()> {
    update(shared, id, |workspace| workspace.repos.first_mut().map_or((), change)).await
}

impl Host {
    /// Finishes, or takes back, what a crash cut short. It reads what that is, and does not wait.
    pub(super) async fn recover_work(&self) {
        let shared = &self.shared;
        let unused = shared.store.unused_workspaces().await.unwrap_or_default();
        let scripts = shared.scripts.job_names("");
        let scripts: Vec<_> =
            scripts.iter().filter_map(|name| shared.scripts.job::<()>(name)).collect();
        self.resume_rewinds().await;
        let host = Self { shared: shared.clone(), _owner: None };
        shared.chore(async move {
            for script in scripts {
                let _ = script.close().await;
            }
            for workspace in &unused {
                host.discard_if_unused(&host.shared.git(&workspace.path, None).await, workspace)
                    .await;
            }
            host.release_dependants().await;
            workspace::empty_trash(&host.shared.home.worktrees_dir()).await;
        });
    }
}
