//! Committing on a worktree's branch, as the user and through the user's hooks.

use super::{
    files::ScratchIndex,
    git::Git,
    inspect::{Destination, Inspection},
    saved::Saved,
    state::State,
};
use crate::model::{
    Error, Result,
    node::{Checkout, Layer},
};

/// Brings the index up to HEAD if HEAD alone has moved since the state was `saved`, as when a crash
/// cuts [`commit_layers`] short. The next commit from that index would undo the last.
pub async fn catch_index_up(git: &Git, saved: &Saved) -> Result<()> {
    let staged = ScratchIndex::copy(git).await?.staged_tree().await?;
    if staged == Some(git.tree_of(&format!("{}^1", saved.commit)).await?) {
        git.reset("HEAD").await?;
    }
    Ok(())
}

/// Commits each layer that differs from the one before, and returns the last commit made. A hook
/// that refuses leaves the files as they are.
pub async fn commit_layers(
    git: &Git,
    checkout: &Checkout,
    mut layers: Vec<Layer>,
) -> Result<Option<String>> {
    let (state, head, base, as_user) =
        tokio::try_join!(State::read(git), git.commit("HEAD"), git.tree_of("HEAD"), git.as_user())?;
    let Some(Layer { tree: files, .. }) = layers.last() else { return Ok(None) };
    let inspection = Inspection {
        git,
        checkout,
        destination: Destination::Commit,
        allowed: &[],
        worktree: Some((&state, files)),
        base: "HEAD",
        tree: files,
        parents: &head.iter().chain(&state.merging).cloned().collect::<Vec<_>>(),
        target: state.merging.as_deref(),
    };
    inspection.run().await?;
    let mut tree = Some(base).filter(|_| state.merging.is_none());
    // What resolves a conflict is one commit, and that of a merge even if it keeps our side whole.
    if state.unfinished().is_some() {
        layers.drain(..layers.len() - 1);
    }
    layers.retain(|layer| tree.replace(layer.tree.clone()).as_ref() != Some(&layer.tree));
    if layers.is_empty() {
        return Ok(None);
    }
    let index = ScratchIndex::copy(&as_user).await?;
    let mut committed = head.clone();
    let commit_each = async {
        for Layer { tree, message } in &layers {
            index.git.run(&["read-tree", "-i", "--reset", tree]).await?;
            let commit = ["commit", "--quiet", "--cleanup=whitespace", "-m", message];
            let outcome = index.git.run(&commit).await;
            // A `post-commit` hook that is stopped fails the command, and not the commit.
            let now = git.commit("HEAD").await?;
            if std::mem::replace(&mut committed, now) == committed {
                outcome?;
            }
        }
        Ok::<_, Error>(())
    };
    let outcome = commit_each.await;
    if committed != head {
        git.for_tidying().reset("HEAD").await?;
    }
    outcome.map(|()| committed)
}
