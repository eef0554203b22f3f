//! What becomes of a session that was put away: it comes back, or goes for good.

use super::{scripts, update, users};
use crate::{
    host::{Host, Lock, to_the_end},
    lifecycle::Request,
    model::{
        Code, Error, ListSessions, Result, Session, SessionId, Shelf, Workspace, WorkspaceState,
    },
    os,
    store::Shelving,
    workspace::{self, Saved, Worktree, refs},
};

impl Host {
    /// Brings an archived or removed session back, with its worktree at the same path. If its name
    /// has been taken meanwhile, it gets a number.
    pub async fn restore(&self, id: &SessionId) -> Result<Session> {
        let (host, id) = (self.clone(), id.clone());
        to_the_end(async move {
            let (shared, store) = (&host.shared, &host.shared.store);
            if store.header(&id).await.is_err() {
                store.shelve(&id, Shelving::Archive(os::now())).await?;
            }
            let _exclusive =
                shared.hold(Lock::Project(store.header(&id).await?.placement.key)).await;
            let session = host.session(&id).await?;
            if session.archived_at.is_some() {
                host.bring_files_back(&id, &session.workspace).await?;
                store
                    .shelve(
                        &id,
                        Shelving::Restore(host.free_name(&session.name, &session.placement).await?),
                    )
                    .await?;
                shared.request(&id, Request::Archived(false)).await?;
            }
            host.session(&id).await
        })
        .await
    }

    async fn bring_files_back(&self, id: &SessionId, workspace: &Workspace) -> Result<()> {
        let shared = &self.shared;
        let git = shared.git(&workspace.path, Some(id)).await;
        let Some(worktree) = Worktree::of(workspace, &git).filter(|_| workspace.is_away()) else {
            return Ok(());
        };
        let settings = scripts::settings(shared, &worktree.repo.source)?;
        let (mut branch, mut private) = (worktree.repo.branch.clone(), workspace.private.clone());
        if workspace.state == WorkspaceState::Shelved && workspace.path.exists() {
            // A crash came before its removal, unless something else has been put there.
            if !workspace.path.join(".git").is_file() {
                let message = format!("{} is in the way", workspace.path.display());
                return Err(
                    Error::new(Code::InvalidState, message).with_hint("move it, and restore again")
                );
            }
        } else {
            let name = refs::shelved(&workspace.id);
            let saved = Saved::find(&worktree.source, &name).await?;
            let saved = saved.ok_or_else(|| {
                Error::new(Code::GitFailed, format!("the repository no longer has {name}"))
            })?;
            update(shared, &workspace.id, |workspace| workspace.state = WorkspaceState::Restoring)
                .await?;
            worktree.remove_files().await?;
            let make = async {
                branch = Some(worktree.recreate(&saved).await?);
                workspace::furnish(&worktree.source, &workspace.path, &settings.copy).await
            };
            private = match make.await {
                Ok(private) => private,
                // The next restore would delete what anyone did in half a worktree.
                Err(error) => return worktree.remove_files().await.and(Err(error)),
            };
        }
        update(shared, &workspace.id, |workspace| {
            workspace.state = if settings.setup.is_some() {
                WorkspaceState::Unprepared
            } else {
                WorkspaceState::Ready
            };
            workspace.private = private;
            workspace.repos.iter_mut().for_each(|repo| repo.branch.clone_from(&branch));
        })
        .await
    }

    /// Deletes removed sessions for good, with their history and the refs that keep their work:
    /// those of one `placement`, or all. Returns them.
    pub async fn prune(
        &self,
        placement: Option<String>,
        older_than: std::time::Duration,
    ) -> Result<Vec<Session>> {
        let host = self.clone();
        to_the_end(async move {
            let (shared, mut pruned) = (&host.shared, Vec::new());
            for session in shared
                .every(ListSessions { placement, shelf: Shelf::Removed, ..ListSessions::default() })
                .await?
            {
                let _exclusive = shared.hold(Lock::Project(session.placement.key.clone())).await;
                let users = users(shared, &session.workspace, Shelf::Any).await?;
                let removed_at =
                    users.iter().find(|user| user.id == session.id).and_then(|own| own.removed_at);
                if removed_at.is_none_or(|at| os::now().since(at) < older_than) {
                    continue;
                }
                if let Some(repo) =
                    session.workspace.repos.first().filter(|repo| repo.source.is_dir())
                {
                    let git = shared.git(&repo.source, None).await;
                    git.forget(&refs::of_session(&session.id)).await?;
                    if users.len() == 1 {
                        git.forget(&refs::of_workspace(&session.workspace.id)).await?;
                    }
                }
                shared.store.delete(&session.id).await?;
                shared.store.delete_workspace(&session.workspace.id).await?;
                pruned.push(session);
            }
            Ok(pruned)
        })
        .await
    }
}
