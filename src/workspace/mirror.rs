//! The mirror of a worktree that is on another node: one [`Saved`] commit, from which the worktree
//! can be read at home and made again anywhere. A merge in progress is its third parent.

use serde::{Deserialize, Serialize};

use super::{Git, Recreated, Saved, Worktree, state::State};
use crate::model::{Code, Error, Result};

const MESSAGE: &str = "Work on a node";

/// How much of a worktree to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extent {
    /// What a checkpoint has. A merge with open conflicts is left out, since a worktree that is made
    /// from the mirror would no longer know of them.
    Checkpoint,
    /// All that would land.
    Whole,
    /// Byte for byte, since the worktree is about to be deleted.
    Exact,
}

/// Fails in the middle of a rebase or the like, since a mirror has only the commits made so far.
pub async fn check_movable(git: &Git) -> Result<()> {
    let state = State::read(git).await?;
    let Some(what) = state.operation.and(state.unfinished()) else { return Ok(()) };
    let message = format!("the worktree is in the middle of {what}, which cannot go along");
    Err(Error::new(Code::InvalidState, message).with_hint("have the agent finish or abort that"))
}

impl Saved {
    #[cfg(feature = "cli")]
    pub async fn take_mirror(git: &Git, private: &[String], extent: Extent) -> Result<Self> {
        use super::Skip;
        let mut merging = git.commit("MERGE_HEAD").await?;
        let saved = match extent {
            Extent::Checkpoint => {
                if merging.is_some() && !git.run(&["ls-files", "--unmerged"]).await?.is_empty() {
                    merging = None;
                }
                Self::take_for_fork(git, private, Skip::Large).await?
            }
            Extent::Whole => match Self::take(git, private, Skip::Nothing, MESSAGE).await? {
                (_, Some(error)) => return Err(error.context("not every file can be read")),
                (saved, None) => saved,
            },
            Extent::Exact => return Self::take_exactly(git, private, MESSAGE, None).await,
        };
        let (Some(head), Some(merging)) = (&saved.head, merging) else { return Ok(saved) };
        let index = format!("{}^1", saved.commit);
        let commit = git.record(&saved.tree, &[&index, head, &merging], MESSAGE).await?;
        Ok(Self { commit, ..saved })
    }

    /// The commit that was being merged in.
    pub async fn merging(&self, git: &Git) -> Result<Option<String>> {
        git.commit(&format!("{}^3", self.commit)).await
    }

    /// The same worktree once its branch has been moved `from` one commit `to` another, as when a
    /// stacked session lands on it. Work that is in no commit cannot follow without its files.
    pub async fn after_move(self, git: &Git, from: &str, to: &str) -> Result<Self> {
        let follows = from != to
            && self.head.as_deref() == Some(from)
            && git.tree_of(from).await? == self.tree
            && git.is_ancestor(from, to).await?;
        if follows { Self::of_clean(git, to, MESSAGE).await } else { Ok(self) }
    }

    pub async fn mirror_of_clean(git: &Git, head: &str) -> Result<Self> {
        Self::of_clean(git, head, MESSAGE).await
    }
}

impl Worktree<'_> {
    /// As [`recreate`](Self::recreate), with the merge that was in progress.
    pub async fn recreate_from_mirror(&self, mirror: &Saved) -> Result<Recreated> {
        if !self.is_mounted() {
            self.remove_files().await?;
        }
        let (recreated, git) = (self.recreate(mirror).await?, self.git());
        if let Some(merging) = mirror.merging(&git).await? {
            let file = git.own_file("MERGE_HEAD").await?;
            tokio::fs::write(&file, format!("{merging}\n"))
                .await
                .map_err(|error| Error::io(format_args!("write {}", file.display()), error))?;
        }
        Ok(recreated)
    }
}
