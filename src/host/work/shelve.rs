//! Putting sessions away.
//!
//! A worktree goes in three steps: its state is saved in a ref, it is put on record as shelved, and
//! its directory is renamed away. So after a crash its files are whole on disk, or in the ref.

use super::{review, update, users};
use crate::{
    host::{Host, Lock, to_the_end},
    lifecycle::Request,
    model::{
        Code, Error, Result, SessionId, Shelf, Shelved, Workspace, WorkspaceState, counted,
        record::Header,
    },
    os,
    store::Shelving,
    workspace::{self, Saved, Worktree, refs},
};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Archive,
    Remove { force: bool },
}

impl Host {
    /// Stops a session and puts it away. If it is the last in its worktree, all of the work there is
    /// kept in a git ref and the directory is deleted, with its ignored files.
    pub async fn archive(&self, id: &SessionId) -> Result<Shelved> {
        self.put_away(id, Fate::Archive).await
    }

    /// As [`archive`](Self::archive), and deletes its branch and hides it. It can be restored until
    /// it is pruned. Unmerged work is refused without `force`. The user's own directory is never touched.
    pub async fn remove(&self, id: &SessionId, force: bool) -> Result<Shelved> {
        self.put_away(id, Fate::Remove { force }).await
    }

    /// What archiving or removing the session would delete for good. It changes nothing.
    pub async fn would_shelve(&self, id: &SessionId) -> Result<Shelved> {
        let session = self.shared.store.header(id).await?;
        let git = self.shared.git(&session.workspace.path, Some(id)).await;
        let mut ignored = Vec::new();
        if session.workspace.worktree
            && git.dir().is_dir()
            && self.is_last_user(&session, Shelf::Current).await?
        {
            ignored = workspace::ignored_paths(&git).await.unwrap_or_default();
            ignored.extend(session.workspace.private.iter().cloned());
        }
        Ok(Shelved { session: session.id, name: session.name, kept: None, ignored })
    }

    async fn is_last_user(&self, session: &Header, shelf: Shelf) -> Result<bool> {
        Ok(users(&self.shared, &session.workspace, shelf)
            .await?
            .iter()
            .all(|user| user.id == session.id))
    }

    async fn put_away(&self, id: &SessionId, fate: Fate) -> Result<Shelved> {
        let (host, id) = (self.clone(), id.clone());
        to_the_end(async move {
            let shared = &host.shared;
            let session = shared.store.header(&id).await?;
            // Those who wait for it must learn that it has landed while that can still be seen.
            host.release_dependants().await;
            let _exclusive = shared.hold(Lock::Project(session.placement.key.clone())).await;
            // A refusal should not cost the session its run.
            host.check_merged(&shared.store.header(&id).await?, fate).await?;
            let shelved = host.stop_and_shelve(&id, fate).await;
            if shelved.is_ok() && fate == Fate::Archive {
                let _ = shared.request(&id, Request::Archived(true)).await;
            }
            let removed = shelved.is_ok() && fate != Fate::Archive;
            let _ = shared.request(&id, Request::EndRemoval { removed }).await;
            shared.bells.get(&id).send_replace(());
            shelved
        })
        .await
    }

    async fn stop_and_shelve(&self, id: &SessionId, fate: Fate) -> Result<Shelved> {
        let (shared, store) = (&self.shared, &self.shared.store);
        match self.stop_family(id, Request::BeginRemoval).await {
            // A session too damaged to load can go too, as long as it has no run.
            Err(error)
                if error.code == Code::StoreFailed
                    && store.open_runs().await?.iter().all(|run| run.0 != *id) => {}
            stopped => stopped?,
        }
        let session = store.header(id).await?;
        let is_last = self.is_last_user(&session, Shelf::Current).await?;
        let git = shared.git(&session.workspace.path, Some(id)).await;
        let worktree = Worktree::of(&session.workspace, &git);
        let mut _quiet = None;
        if is_last {
            _quiet = Some(self.shut_gate(&session.workspace.id).await);
            self.end_services(&session.workspace.id).await?;
        }
        self.check_merged(&store.header(id).await?, fate).await?;
        let mut shelved = self.would_shelve(id).await?;
        let was_archived = store.snapshot(id).await.is_ok_and(|stored| stored.archived);
        let leaving = worktree.as_ref().filter(|worktree| is_last && worktree.repo.source.is_dir());
        let _files = match leaving {
            Some(_) => Some(shared.hold(Lock::Files(session.workspace.id.clone())).await),
            None => None,
        };
        let saved = match leaving {
            Some(worktree) => save(worktree, &session.workspace).await?,
            None => None,
        };
        store.shelve(id, Shelving::Archive(os::now())).await?;
        if let Some(worktree) = leaving {
            let state =
                if saved.is_some() { WorkspaceState::Shelved } else { session.workspace.state };
            let leave = async {
                update(shared, &session.workspace.id, |workspace| workspace.state = state).await?;
                worktree.remove_files().await
            };
            if let Err(error) = leave.await {
                if !was_archived {
                    update(shared, &session.workspace.id, |workspace| {
                        workspace.state = session.workspace.state
                    })
                    .await?;
                    store.shelve(id, Shelving::Restore(session.name)).await?;
                }
                return Err(error);
            }
            shelved.kept = saved.as_ref().map(|_| refs::shelved(&session.workspace.id));
        }
        if fate != Fate::Archive {
            if let Some((worktree, saved)) = leaving.zip(saved)
                && self.is_last_user(&session, Shelf::Kept).await?
            {
                worktree.remove_branch_at(saved.head.as_deref()).await;
            }
            store.shelve(id, Shelving::Remove(os::now())).await?;
        }
        shared.environments.forget(id);
        Ok(shelved)
    }

    async fn check_merged(&self, session: &Header, fate: Fate) -> Result<()> {
        let (workspace, name) = (&session.workspace, &session.name);
        let git = self.shared.git(&workspace.path, Some(&session.id)).await;
        let Some(worktree) =
            Worktree::of(workspace, &git).filter(|_| fate == Fate::Remove { force: false })
        else {
            return Ok(());
        };
        if !worktree.repo.source.is_dir() || !self.is_last_user(session, Shelf::Kept).await? {
            return Ok(());
        }
        let saved = if workspace.is_away() {
            Saved::find(&worktree.source, &refs::shelved(&workspace.id)).await?
        } else if worktree.exists() {
            Some(Saved::take(&git, &workspace.private, "Unmerged").await?.0)
        } else {
            None
        };
        let landed = match saved {
            Some(_) => review::standing(&self.shared, &session.id, workspace).await?.landed,
            None => worktree.repo.landed,
        };
        let head = saved.as_ref().and_then(|saved| saved.head.clone());
        let is_dirty = match (&saved, &head) {
            (Some(saved), Some(head)) => worktree.source.tree_of(head).await? != saved.tree,
            _ => false,
        };
        let tips: Vec<_> = head.into_iter().chain(worktree.tip().await?).collect();
        let what = match (worktree.own_commits(&tips).await?, is_dirty) {
            _ if landed => return Ok(()),
            (0, false) => return Ok(()),
            (0, true) => "uncommitted changes".to_owned(),
            (commits, false) => counted(commits, "unmerged commit"),
            (commits, true) => {
                format!("{} and uncommitted changes", counted(commits, "unmerged commit"))
            }
        };
        let hint = format!(
            "see it with `hostler diff {name}`; `hostler rm {name} --force` keeps it until `hostler prune`"
        );
        Err(Error::new(Code::UnmergedWork, format!("`{name}` has {what}")).with_hint(hint))
    }
}

/// Saves all that the worktree has in its ref. None if there is nothing left of it.
async fn save(worktree: &Worktree<'_>, workspace: &Workspace) -> Result<Option<Saved>> {
    let (name, message) = (refs::shelved(&workspace.id), "Work of an archived Hostler session");
    let is_whole = match workspace.state {
        WorkspaceState::Restoring => false,
        _ => worktree.exists(),
    };
    let saved = match worktree.tip().await? {
        _ if is_whole => {
            let git = worktree.git();
            let saved = Saved::take_exactly(&git, &workspace.private, message, None).await?;
            workspace::check_keepable(&git, &worktree.repo.source, &saved.tree).await?;
            saved
        }
        _ if workspace.is_away() => return Saved::find(&worktree.source, &name).await,
        Some(tip) => Saved::of_clean(&worktree.source, &tip, message).await?,
        None => return Ok(None),
    };
    worktree.source.keep(&name, &saved.commit).await.map(|()| Some(saved))
}
