//! Making and deleting worktrees.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Result, Workspace,
        node::{
            Copies, CreateWorktree, FindForkPoint, PlanWorktree, PrepareCheckout, RemoveBranch,
            RemoveWorktree, Seed, Start, VerifyCheckout,
        },
        refs,
    },
    workspace::{self, Saved, Skip, Worktree, remote::TargetRef},
};

impl Serve for FindForkPoint {
    async fn serve(self, job: &Job) -> Result<(Start, Seed)> {
        let (checkout, source) = (&self.checkout, job.source(&self.checkout));
        let saved = match self.turn {
            Some(turn) => Saved::find(&source, &refs::after(&self.session, turn)).await?,
            None if checkout.saved_in().is_some() => {
                Saved::find(&source, &checkout.saved_in().unwrap_or_default()).await?
            }
            None => {
                let git = job.whole_root(checkout).await?;
                let skip = if checkout.is_worktree { Skip::Nothing } else { Skip::Large };
                Some(Saved::take_for_fork(&git, &checkout.private, skip).await?)
            }
        };
        let invalid = |message| Error::new(Code::InvalidState, message);
        let saved = saved.ok_or_else(|| invalid("there is no checkpoint to fork from"))?;
        let head = saved
            .head
            .ok_or_else(|| invalid("the repository had no commit to start a worktree from"))?;
        let target =
            checkout.target.clone().or(checkout.branch.clone().filter(|_| !checkout.is_worktree));
        // The fork has the other session's work too, unless that has landed since.
        let commit = match (&checkout.base, &target) {
            (Some(base), _) if checkout.is_worktree && source.is_ancestor(base, &head).await? => {
                base.clone()
            }
            (_, Some(target)) => match TargetRef::find(&source, target).await? {
                Some(target) => {
                    source.ask(&["merge-base", &head, &target.tip]).await?.unwrap_or(head)
                }
                None => head,
            },
            (_, None) => head,
        };
        Ok((
            Start { project: checkout.repository.clone(), commit, target },
            Seed::Checkpoint(saved.commit),
        ))
    }
}

impl Serve for PlanWorktree {
    async fn serve(self, job: &Job) -> Result<Workspace> {
        let (git, worktrees) = (job.git.at(&self.start.project), job.node.home.worktrees_dir());
        Worktree::plan(&git, &self.start, &worktrees, self.id, &self.name, self.branch.as_deref())
            .await
    }
}

impl Serve for CreateWorktree {
    async fn serve(self, job: &Job) -> Result<Copies> {
        let git = match self.seed {
            Seed::AllFiles => job.git.configured(&["core.sparseCheckout=false"]),
            _ => job.git.clone(),
        };
        let (worktree, path) = (Worktree::of(&self.checkout, &git)?, &self.checkout.path);
        worktree.create().await?;
        let copies = workspace::populate(&worktree.source, path, &self.copy).await?;
        let seed = match &self.seed {
            Seed::Nothing | Seed::AllFiles => None,
            Seed::Checkpoint(commit) => {
                Some(super::rewind::checkpoint(&worktree.source, commit).await?)
            }
            Seed::ChangesIn(root) => Some(
                Saved::take_exactly(&git.at(root), &copies.paths(), "Included changes", None)
                    .await?,
            ),
        };
        if let Some(seed) = seed {
            seed.restore(&worktree.git(), &copies.paths()).await?;
        }
        if let Some(dir) = &self.dir {
            let root = workspace::directory(path)?;
            if !workspace::directory(&path.join(dir)).is_ok_and(|dir| dir.starts_with(root)) {
                return Err(workspace::no_such_directory(dir));
            }
        }
        Ok(copies)
    }
}

impl Serve for VerifyCheckout {
    async fn serve(self, job: &Job) -> Result<()> {
        job.root(&self.checkout).map(drop)
    }
}

impl Serve for PrepareCheckout {
    async fn serve(self, job: &Job) -> Result<()> {
        // In the user's own directory an agent can work without git. Its checkpoint says so.
        if !self.checkout.is_worktree && job.root(&self.checkout).is_err() {
            return Ok(());
        }
        job.whole_root(&self.checkout).await?;
        let Some(dir) =
            self.dir.map(|dir| self.checkout.path.join(dir)).filter(|dir| !dir.is_dir())
        else {
            return Ok(());
        };
        let message = format!("{}, where the session works, no longer exists", dir.display());
        Err(Error::new(Code::DirectoryNotFound, message)
            .with_hint("make that directory again; it may be empty"))
    }
}

impl Serve for RemoveWorktree {
    async fn serve(self, job: &Job) -> Result<()> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        if let Some(saved) = self.saved {
            let archive = refs::shelved(&self.checkout.workspace);
            super::archive::discard_saved(job, &self.checkout, &archive, saved.ignored).await?;
        }
        worktree.remove_files().await
    }
}

impl Serve for RemoveBranch {
    async fn serve(self, job: &Job) -> Result<()> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        worktree.remove_branch_at(self.at.as_deref()).await?;
        // Once its name is free, a restore must not count on it.
        if workspace::is_repository(&self.checkout.repository) && worktree.tip().await?.is_none() {
            worktree.source.forget(&refs::agreed(&self.checkout.workspace)).await?;
        }
        Ok(())
    }
}
