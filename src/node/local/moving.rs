//! A worktree that leaves this machine for another node, or comes back.

use super::{
    Job, Serve,
    archive::{discard_saved, save_files},
};
use crate::{
    model::{
        Result,
        node::{
            Checkout, DropWorktree, FillPlace, Filled, FindPlace, ListIgnored, MirrorWork, Warning,
        },
        refs,
    },
    node::remote::read_mirror,
    workspace::{self, Git, Worktree, transfer::Transaction},
};

impl Serve for MirrorWork {
    async fn serve(self, job: &Job) -> Result<Vec<String>> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        workspace::check_movable(&job.whole_root(checkout).await?).await?;
        let mut refs = Transaction::default();
        refs.set(&refs::mirror(&checkout.workspace), &save_files(job, checkout).await?.commit);
        match worktree.tip().await? {
            Some(tip) => refs.set(&refs::agreed(&checkout.workspace), &tip),
            None => refs.delete(&refs::agreed(&checkout.workspace)),
        }
        refs.commit(&worktree.source).await?;
        ListIgnored { checkout: self.checkout }.serve(job).await
    }
}

impl Serve for DropWorktree {
    async fn serve(self, job: &Job) -> Result<()> {
        let Self { checkout, ignored } = self;
        discard_saved(job, &checkout, &refs::mirror(&checkout.workspace), ignored).await?;
        Worktree::of(&checkout, &job.git)?.remove_files().await
    }
}

impl Serve for FillPlace {
    async fn serve(self, job: &Job) -> Result<Filled> {
        let (worktrees, name) = (job.home().worktrees_dir(), self.checkout.name());
        let path = Worktree::path_for(&worktrees, &self.checkout.repository, &name);
        let checkout = Checkout { path: path.clone(), node: None, ..self.checkout };
        let worktree = Worktree::of(&checkout, &job.git)?;
        let mirror = read_mirror(&worktree.source, &checkout).await?;
        let branch = worktree.recreate_from_mirror(&mirror).await?;
        let left = return_to_branch(&worktree.git(), &checkout, &branch).await?;
        let mut copies = workspace::populate(&worktree.source, &path, &self.copy).await?;
        let is_on_another = worktree.git().branch().await? == Some(branch.clone());
        // If the worktree lacks commits of the old branch, the record goes on naming that branch,
        // so that a merge is refused and does not drop them.
        let branch = (is_on_another && left.is_none()).then_some(branch);
        copies.warnings.extend(left);
        copies.warnings.extend(workspace::aside::warning(&worktree.source, &checkout).await?);
        Ok(Filled { path, branch, copies })
    }
}

/// Takes a worktree that had to be made on `another` branch back to its own, if that has only moved
/// on at home. It warns if the worktree is left without commits of its own branch.
async fn return_to_branch(
    git: &Git,
    checkout: &Checkout,
    another: &str,
) -> Result<Option<Warning>> {
    let own = checkout.branch.as_deref().unwrap_or_default();
    let (Some(tip), Some(head)) = (git.tip(own).await?, git.commit("HEAD").await?) else {
        return Ok(None);
    };
    if git.is_ancestor(&tip, &head).await? {
        return Ok(None);
    }
    if git.commit(&refs::agreed(&checkout.workspace)).await?.as_ref() == Some(&head)
        && git.is_ancestor(&head, &tip).await?
        && git.attempt(&["switch", "--quiet", "--", own]).await?.status.success()
    {
        return git.forget(&format!("refs/heads/{another}")).await.map(|()| None);
    }
    let message = format!(
        "the worktree is on `{another}`, and lacks commits of `{own}`; \
         bring the work onto that, and `git switch` to it"
    );
    Ok(Some(Warning::new("other_branch", message)))
}

impl Serve for FindPlace {
    /// It has come back to this machine since the caller looked.
    async fn serve(self, _: &Job) -> Result<()> {
        Ok(())
    }
}
