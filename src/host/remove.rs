//! Removing a session, and with its last session a worktree, without losing work.

use super::{Host, to_the_end};
use crate::{
    lifecycle::Request,
    model::{Code, Error, ListSessions, Removed, Result, SessionId, record::Header},
    workspace::{Git, Unmerged, Worktree},
};

impl Host {
    /// Stops a session and deletes it. Unmerged work is refused; with `force` it is kept in a git
    /// ref. The user's own directory is never touched. If any step fails, the session stays.
    pub async fn remove(&self, id: &SessionId, force: bool) -> Result<Removed> {
        let (host, session) = (self.clone(), self.shared.store.header(id).await?);
        to_the_end(async move {
            let (id, shared) = (&session.id, &host.shared);
            let git =
                Git::new(&session.workspace.path, &shared.environments.for_git(Some(id)).await);
            let project = shared.projects.get(&session.placement.key);
            let _exclusive = project.lock().await;
            let users = ListSessions {
                workspace: Some(session.workspace.id.clone()),
                ..ListSessions::default()
            };
            let is_last_user = host.all_sessions(users).await?.len() == 1;
            let worktree = Worktree::of(&session.workspace, &git).filter(|_| is_last_user);
            // A refusal should not cost the session its run.
            if let Some(worktree) = worktree.as_ref().filter(|_| !force) {
                work_to_keep(worktree, &session, force).await?;
            }
            let kept = host.stop_and_delete(&session, worktree, force).await;
            let _ = shared.request(id, Request::EndRemoval { removed: kept.is_ok() }).await;
            shared.bells.get(id).send_replace(());
            Ok(Removed { id: id.clone(), kept: kept? })
        })
        .await
    }

    async fn stop_and_delete(
        &self,
        session: &Header,
        worktree: Option<Worktree<'_>>,
        force: bool,
    ) -> Result<Option<String>> {
        let (id, store) = (&session.id, &self.shared.store);
        match self.stop_family(id, Request::BeginRemoval).await {
            // A session too damaged to load can go too, as long as it has no run.
            Err(error)
                if error.code == Code::StoreFailed
                    && store.open_runs().await?.iter().all(|run| run.0 != *id) => {}
            stopped => stopped?,
        }
        let mut kept = None;
        if let Some(worktree) = &worktree {
            let _quiet = self.shut_gate(&session.workspace.id).await;
            if let Some(work) = work_to_keep(worktree, session, force).await? {
                kept = Some(worktree.keep(&work).await?);
            }
            worktree.remove().await?;
        }
        store.delete(id).await?;
        self.shared.environments.forget(id);
        if worktree.is_some() {
            let _ = store.delete_workspace(&session.workspace.id).await;
        }
        Ok(kept)
    }
}

async fn work_to_keep(
    worktree: &Worktree<'_>,
    session: &Header,
    force: bool,
) -> Result<Option<Unmerged>> {
    match worktree.unmerged().await? {
        Some(work) if !force => {
            let name = &session.name;
            let hint = format!(
                "see it with `hostler diff {name}`; `hostler rm {name} --force` keeps it in a git ref"
            );
            Err(Error::new(Code::UnmergedWork, format!("`{name}` has {}", work.description))
                .with_hint(hint))
        }
        work => Ok(work),
    }
}
