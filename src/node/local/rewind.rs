//! Putting a working tree back to a checkpoint.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Result, head,
        node::{KeepFiles, PlanRewind, ResetFiles},
        refs,
    },
    workspace::{Files, Git, Saved, Skip},
};

/// The checkpoint that a ref or a commit holds, which must exist.
pub(in crate::node) async fn checkpoint(git: &Git, name: &str) -> Result<Saved> {
    let gone = || Error::new(Code::GitFailed, format!("the repository no longer has {name}"));
    Saved::find(git, name).await?.ok_or_else(gone)
}

impl Serve for PlanRewind {
    async fn serve(self, job: &Job) -> Result<String> {
        let refuse = |why: &str| {
            Err(Error::new(Code::InvalidState, format!("the files cannot be put back: {why}")))
        };
        let (checkout, session, git) = (&self.checkout, &self.session, job.root(&self.checkout)?);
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
        let files_of =
            async |saved: &Saved| Ok::<_, Error>((saved.tree.clone(), saved.skipped(&git).await?));
        let mut files = files_of(&before).await?;
        for &turn in &self.turns {
            if files_of(&checkpoint(&git, &refs::before(session, turn)).await?).await? != files {
                return refuse("they were edited between the turns");
            }
            files = files_of(&checkpoint(&git, &refs::after(session, turn)).await?).await?;
        }
        let now = Files::read_but(&git.leaving_no_objects().await?, &[], Skip::Large).await?;
        if (now.tree, now.skipped) != files {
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
        let (coming, message) = (checkpoint(&git, &self.to).await?, "Work that a rewind retracted");
        let now = Saved::take_exactly(&git, &self.checkout.private, message, Some(&coming)).await?;
        match Saved::find(&git, &self.name).await? {
            None => git.keep(&self.name, &now.commit).await,
            Some(_) => keep_beside(&git, &self.name, &now.commit).await,
        }
    }
}

impl Serve for ResetFiles {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.whole_root(&self.checkout).await?;
        let to = checkpoint(&git, &self.to).await?;
        let files = to.files_to_replace(&git, &self.checkout.private).await?;
        if let Some(name) = &self.kept {
            let kept = checkpoint(&git, name).await?;
            let written =
                ["diff-tree", "-r", "--name-only", "--diff-filter=d", &kept.tree, &files.tree];
            let head = git.commit("HEAD").await?;
            if head != kept.head || !git.run(&written).await?.is_empty() {
                let parents = Vec::from_iter(head.as_deref());
                let late = git
                    .record(&files.tree, &parents, "Work that was saved during a rewind")
                    .await?;
                keep_beside(&git, name, &late).await?;
            }
        }
        to.replace(&git, files).await
    }
}

async fn keep_beside(git: &Git, name: &str, commit: &str) -> Result<()> {
    git.keep(&format!("{name}-{}", head(commit, 8)), commit).await
}
