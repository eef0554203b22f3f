//! Putting a working tree back to a checkpoint.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Result, head,
        node::{KeepFiles, PlanRewind, ResetFiles},
        refs,
    },
    workspace::{Files, Git, Saved},
};

/// The checkpoint that a ref or a commit holds, which must exist.
pub(super) async fn checkpoint(git: &Git, name: &str) -> Result<Saved> {
    let gone = || Error::new(Code::GitFailed, format!("the repository no longer has {name}"));
    Saved::find(git, name).await?.ok_or_else(gone)
}

impl Serve for PlanRewind {
    async fn serve(self, job: &Job) -> Result<String> {
        let refuse = |why: &str| {
            Err(Error::new(Code::InvalidState, format!("the files cannot be put back: {why}")))
        };
        let (checkout, session, git) =
            (&self.checkout, &self.session, job.root(&self.checkout).await?);
        if let Some((name, _)) = self.neighbours.iter().find(|other| other.1.starts_with(git.dir()))
        {
            return refuse(&format!("`{name}` works in the same directory"));
        }
        let first = self.turns.first().copied().unwrap_or_default();
        let Some(before) = Saved::find(&git, &refs::before(session, first)).await? else {
            return refuse(&format!("turn {first} has no checkpoint"));
        };
        if checkout.is_worktree {
            let is_on_its_branch = git.branch().await? == checkout.branch;
            return if is_on_its_branch {
                Ok(before.commit)
            } else {
                refuse("the worktree is on another branch")
            };
        }
        // The directory is the user's own, so all that has changed must be these turns' doing.
        let mut tree = before.tree;
        for &turn in &self.turns {
            if git.tree_of(&refs::before(session, turn)).await? != tree {
                return refuse("they were edited between the turns");
            }
            tree = git.tree_of(&refs::after(session, turn)).await?;
        }
        if Files::read(&git.leaving_no_objects().await?, &[]).await?.tree != tree {
            refuse("they have been edited since")
        } else if git.commit("HEAD").await? != before.head {
            refuse("your branch has moved since")
        } else {
            Ok(before.commit)
        }
    }
}

impl Serve for KeepFiles {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.whole_root(&self.checkout).await?;
        let (coming, message) =
            (checkpoint(&git, &self.to).await?.tree, "Work that a rewind retracted");
        let now = Saved::take_exactly(&git, &self.checkout.private, message, Some(&coming)).await?;
        match Saved::find(&git, &self.name).await? {
            None => git.keep(&self.name, &now.commit).await,
            Some(_) => {
                git.keep(&format!("{}-{}", self.name, head(&now.commit, 8)), &now.commit).await
            }
        }
    }
}

impl Serve for ResetFiles {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.whole_root(&self.checkout).await?;
        checkpoint(&git, &self.to).await?.go_back(&git, &self.checkout.private).await
    }
}
