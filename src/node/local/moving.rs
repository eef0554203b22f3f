//! A worktree that leaves this machine for another node, or comes back.

use super::{
    Job, Serve,
    archive::{discard_saved, save_files},
};
use crate::{
    model::{
        Result,
        node::{Checkout, DropWorktree, FillPlace, Filled, FindPlace, ListIgnored, MirrorWork},
        refs,
    },
    node::remote::read_mirror,
    workspace::{self, Recreated, Worktree, transfer::Transaction},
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
        let Recreated { branch, warning } = worktree.recreate_from_mirror(&mirror).await?;
        let mut copies = workspace::populate(&worktree.source, &path, &self.copy).await?;
        copies.warnings.extend(warning);
        copies.warnings.extend(workspace::aside::warning(&worktree.source, &checkout).await?);
        Ok(Filled { path, branch: Some(branch), copies })
    }
}

impl Serve for FindPlace {
    /// It has come back to this machine since the caller looked.
    async fn serve(self, _: &Job) -> Result<()> {
        Ok(())
    }
}
