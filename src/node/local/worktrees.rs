//! Making and deleting worktrees.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Result, Workspace,
        node::{
            CreateWorktree, FindForkPoint, PlanWorktree, RemoveBranch, RemoveWorktree, Seed, Start,
        },
        refs,
    },
    workspace::{self, Saved, Worktree},
};

impl Serve for FindForkPoint {
    async fn serve(self, job: &Job) -> Result<(Start, Seed)> {
        let (checkout, source) = (&self.checkout, job.source(&self.checkout));
        let saved = match self.turn {
            Some(turn) => Saved::find(&source, &refs::after(&self.session, turn)).await?,
            None if checkout.is_archived() => {
                Saved::find(&source, &refs::shelved(&checkout.workspace)).await?
            }
            None => {
                Some(Saved::take(&job.root(checkout).await?, &checkout.private, "Fork").await?.0)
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
            (_, Some(target)) => source
                .ask(&["merge-base", &head, &format!("refs/heads/{target}")])
                .await?
                .unwrap_or(head),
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
    async fn serve(self, job: &Job) -> Result<Vec<String>> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        worktree.create().await?;
        let private =
            workspace::populate(&worktree.source, &self.checkout.path, &self.copy).await?;
        let seed = match &self.seed {
            Seed::Nothing => return Ok(private),
            Seed::Checkpoint(commit) => super::rewind::checkpoint(&worktree.source, commit).await?,
            Seed::ChangesIn(root) => {
                Saved::take_exactly(&job.git.at(root), &private, "Included changes", None).await?
            }
        };
        seed.restore(&worktree.git(), &private).await.map(|()| private)
    }
}

impl Serve for RemoveWorktree {
    async fn serve(self, job: &Job) -> Result<()> {
        Worktree::of(&self.checkout, &job.git)?.remove_files().await
    }
}

impl Serve for RemoveBranch {
    async fn serve(self, job: &Job) -> Result<()> {
        Worktree::of(&self.checkout, &job.git)?.remove_branch_at(self.at.as_deref()).await
    }
}
