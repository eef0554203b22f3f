//! A worktree's work, committed or not, on disk or archived.

use super::{
    base::Base,
    conflicts::untouched,
    files::{Files, Skip},
    git::Git,
    inspect::{Destination, Inspection},
    saved::Saved,
    state::State,
    verify::verify,
};
use crate::model::{Allow, Code, Error, Result, node::Checkout};

pub struct Work {
    /// Git in the working tree, or in the repository if the work is archived.
    pub git: Git,
    pub tree: String,
    /// Why some files are not in the tree.
    pub incomplete: Option<Error>,
    /// HEAD, and the other side of a merge that is not committed.
    pub parents: Vec<String>,
    /// None if the repository had no commit.
    pub base: Option<Base>,
    /// The tip that it is measured against.
    pub target: Option<String>,
    /// It was read from a ref, so git's state in the worktree is not known.
    is_archived: bool,
}

impl Work {
    /// The work as it is now, measured against the commit `target`.
    pub async fn read(git: &Git, checkout: &Checkout, target: Option<String>) -> Result<Self> {
        let source = git.at(&checkout.repository);
        let archive = match checkout.saved_in() {
            Some(name) => Saved::find(&source, &name).await?,
            None => None,
        };
        let is_archived = archive.is_some();
        let (git, tree, incomplete, parents): (_, _, _, Vec<_>) = match archive {
            Some(saved) => {
                let merging = saved.merging(&source).await?;
                (source, saved.tree, None, saved.head.into_iter().chain(merging).collect())
            }
            None => {
                let git = git.at(&verify(checkout)?);
                // Nothing lands from the user's own directory, where a large file is often data.
                let skip = if checkout.is_worktree { Skip::Nothing } else { Skip::Large };
                let (files, head, merging) = tokio::try_join!(
                    Files::read_but(&git, &checkout.private, skip),
                    git.commit("HEAD"),
                    git.commit("MERGE_HEAD")
                )?;
                (git, files.tree, files.incomplete, head.into_iter().chain(merging).collect())
            }
        };
        let base = Base::find(&git, checkout, &parents, target.as_deref()).await?;
        Ok(Self { git, tree, incomplete, parents, base, target, is_archived })
    }

    pub fn base(&self) -> Result<&Base> {
        self.base
            .as_ref()
            .ok_or_else(|| Error::new(Code::InvalidState, "the session has no base commit"))
    }

    /// Whether a merge in progress has a conflict that nobody has dealt with.
    pub async fn is_in_conflict(&self) -> Result<bool> {
        Ok(self.parents.len() > 1
            && !self.is_archived
            && !untouched(&self.git, &State::read(&self.git).await?, &self.tree).await?.is_empty())
    }

    /// Fails unless the work is fit to go there.
    pub async fn inspect(
        &self,
        checkout: &Checkout,
        destination: Destination,
        allowed: &[Allow],
    ) -> Result<()> {
        let git = &self.git;
        let state = if self.is_archived { None } else { Some(State::read(git).await?) };
        let worktree = state.as_ref().map(|state| (state, self.tree.as_str()));
        let (base, target) = (&self.base()?.start, self.target.as_deref());
        let (tree, parents) = (&self.tree, &self.parents);
        Inspection { git, checkout, destination, allowed, worktree, base, tree, parents, target }
            .run()
            .await?;
        match &self.incomplete {
            Some(error) => Err(error.clone().context("not every file can be read")),
            None => Ok(()),
        }
    }
}
