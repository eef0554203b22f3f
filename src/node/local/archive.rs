//! Keeping a worktree's work in a ref, and bringing it back from there.

use super::{Job, Serve, reading::measure, rewind::checkpoint};
use crate::{
    model::{
        Code, Error, Result, WorkspaceState, counted,
        node::{
            Archived, CheckKeepable, DeleteRefs, FindUnmerged, ListIgnored, PlanRestore,
            RestoreWorktree, Restored, SaveWorktree,
        },
        refs,
    },
    workspace::{self, Files, Saved, Worktree},
};

impl Serve for FindUnmerged {
    async fn serve(self, job: &Job) -> Result<Option<String>> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        if !checkout.repository.is_dir() {
            return Ok(None);
        }
        let saved = if checkout.is_archived() {
            Saved::find(&worktree.source, &refs::shelved(&checkout.workspace)).await?
        } else if worktree.exists() {
            let git = worktree.git().leaving_no_objects().await?;
            Some(Saved::take(&git, &checkout.private, "Unmerged").await?.0)
        } else {
            None
        };
        let landed = match saved {
            Some(_) => measure(&job.git, checkout, false).await?.landed,
            None => checkout.landed,
        };
        let head = saved.as_ref().and_then(|saved| saved.head.clone());
        let is_dirty = match (&saved, &head) {
            (Some(saved), Some(head)) => worktree.source.tree_of(head).await? != saved.tree,
            _ => false,
        };
        let tips: Vec<_> = head.into_iter().chain(worktree.tip().await?).collect();
        Ok(match (worktree.own_commits(&tips).await?, is_dirty) {
            _ if landed => None,
            (0, false) => None,
            (0, true) => Some("uncommitted changes".to_owned()),
            (commits, false) => Some(counted(commits, "unmerged commit")),
            (commits, true) => {
                Some(format!("{} and uncommitted changes", counted(commits, "unmerged commit")))
            }
        })
    }
}

impl Serve for CheckKeepable {
    async fn serve(self, job: &Job) -> Result<()> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        if checkout.is_archived() || !worktree.exists() || !checkout.repository.is_dir() {
            return Ok(());
        }
        let git = worktree.git().leaving_no_objects().await?;
        let files = Files::read(&git, &checkout.private).await?;
        workspace::check_keepable(&git, &checkout.repository, &files.tree).await
    }
}

impl Serve for ListIgnored {
    async fn serve(self, job: &Job) -> Result<Vec<String>> {
        if !self.checkout.path.is_dir() {
            return Ok(Vec::new());
        }
        // The failure is logged. A damaged worktree must not keep its session from being archived.
        let ignored =
            workspace::ignored_paths(&job.git.at(&self.checkout.path)).await.unwrap_or_default();
        Ok(ignored.into_iter().chain(self.checkout.private).collect())
    }
}

impl Serve for SaveWorktree {
    async fn serve(self, job: &Job) -> Result<Option<Archived>> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        if !checkout.repository.is_dir() {
            return Ok(None);
        }
        let ignored = ListIgnored { checkout: checkout.clone() }.serve(job).await?;
        let (name, message) =
            (refs::shelved(&checkout.workspace), "Work of an archived Hostler session");
        let saved = if checkout.state != WorkspaceState::Restoring && worktree.exists() {
            let git = job.whole_root(checkout).await?;
            let saved = Saved::take_exactly(&git, &checkout.private, message, None).await?;
            workspace::check_keepable(&git, &checkout.repository, &saved.tree).await?;
            Some(saved)
        } else if checkout.is_archived() {
            Saved::find(&worktree.source, &name).await?
        } else if let Some(tip) = worktree.tip().await? {
            Some(Saved::of_clean(&worktree.source, &tip, message).await?)
        } else {
            None
        };
        let Some(Saved { commit, head, .. }) = saved else {
            return Ok(Some(Archived { ignored, ..Archived::default() }));
        };
        worktree.source.keep(&name, &commit).await?;
        Ok(Some(Archived { kept: Some(name), head, ignored }))
    }
}

impl Serve for PlanRestore {
    async fn serve(self, job: &Job) -> Result<bool> {
        let checkout = &self.checkout;
        if checkout.state != WorkspaceState::Shelved || !checkout.path.exists() {
            return checkpoint(&job.source(checkout), &refs::shelved(&checkout.workspace))
                .await
                .map(|_| true);
        }
        // The directory was never deleted, unless something else has been put there.
        if checkout.path.join(".git").is_file() {
            return Ok(false);
        }
        let error =
            Error::new(Code::InvalidState, format!("{} is in the way", checkout.path.display()));
        Err(error.with_hint("move it, and restore again"))
    }
}

impl Serve for RestoreWorktree {
    async fn serve(self, job: &Job) -> Result<Restored> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        let saved = checkpoint(&worktree.source, &refs::shelved(&self.checkout.workspace)).await?;
        worktree.remove_files().await?;
        let branch = Some(worktree.recreate(&saved).await?);
        let private =
            workspace::populate(&worktree.source, &self.checkout.path, &self.copy).await?;
        Ok(Restored { branch, private })
    }
}

impl Serve for DeleteRefs {
    async fn serve(self, job: &Job) -> Result<()> {
        // The refs of a repository that is gone have gone with it.
        for prefix in self.prefixes.iter().filter(|_| self.repository.is_dir()) {
            job.git.at(&self.repository).forget(prefix).await?;
        }
        Ok(())
    }
}
