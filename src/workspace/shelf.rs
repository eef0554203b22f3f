//! Giving a worktree's disk space up: what would be lost with it, and where it goes.

use std::path::{Path, PathBuf};

use super::git::Git;
use crate::{
    model::{Code, Error, Result},
    os,
};

/// The ignored files and directories, which no snapshot has.
pub async fn ignored_paths(git: &Git) -> Result<Vec<String>> {
    // `ls-files --directory` would miss those inside an untracked directory.
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-uall"];
    let entries = git.list(&status).await?;
    Ok(entries.iter().filter_map(|entry| entry.strip_prefix("!! ").map(str::to_owned)).collect())
}

/// Refuses if a repository inside the worktree has work that exists nowhere else: the worktree's
/// `tree` names its commit, and holds none of its files.
pub async fn check_keepable(git: &Git, source: &Path, tree: &str) -> Result<()> {
    let entries = git.list(&["ls-tree", "-r", "-z", tree]).await?;
    let nested =
        entries.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
    for path in nested.filter(|path| git.dir().join(path).join(".git").exists()) {
        let inner = git.in_other_repository(&git.dir().join(path));
        let changes = inner
            .run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
            .await?;
        let has_own_commits = has_own_commits(&inner, &source.join(path)).await?;
        let is_submodule = inner.dir().join(".git").is_file();
        if !changes.is_empty() || has_own_commits || !is_submodule {
            let message =
                format!("not all of the work can be kept: {path} is a repository of its own");
            let hint = format!("push its work, or move it out of {}", git.dir().display());
            return Err(Error::new(Code::UnmergedWork, message).with_hint(hint));
        }
    }
    Ok(())
}

/// Whether it has commits that neither a remote nor the user's own `clone` has.
async fn has_own_commits(git: &Git, clone: &Path) -> Result<bool> {
    const LOOKED_AT: usize = 1000;
    let most = format!("--max-count={LOOKED_AT}");
    let unpushed = git.run(&["rev-list", &most, "--all", "--not", "--remotes", "--tags"]).await?;
    let unpushed: Vec<_> = unpushed.lines().collect();
    if unpushed.is_empty() || unpushed.len() == LOOKED_AT || !clone.join(".git").exists() {
        return Ok(!unpushed.is_empty());
    }
    let find = [&["rev-list", "--no-walk"], &unpushed[..], &["--"]].concat();
    Ok(!git.at(clone).attempt(&find).await?.status.success())
}

fn trash(worktrees: &Path) -> PathBuf {
    worktrees.join(".trash")
}

/// Takes a directory away in one step, so that a crash leaves it whole or gone, and then deletes it.
pub(super) async fn discard(dir: &Path, worktrees: &Path) -> Result<()> {
    if dir.symlink_metadata().is_err() {
        return Ok(());
    }
    os::disk::create_private_dir(&trash(worktrees))?;
    let place = trash(worktrees).join(os::random_hex(8)?);
    tokio::fs::rename(dir, &place)
        .await
        .map_err(|error| Error::io(format_args!("remove {}", dir.display()), error))?;
    if let Err(error) = tokio::fs::remove_dir_all(&place).await {
        tracing::warn!("{} could not be deleted: {error}", place.display());
    }
    Ok(())
}

/// Deletes what a crash left half deleted.
pub async fn empty_trash(worktrees: &Path) {
    for entry in
        std::fs::read_dir(trash(worktrees)).into_iter().flatten().flatten().collect::<Vec<_>>()
    {
        if let Err(error) = tokio::fs::remove_dir_all(entry.path()).await {
            tracing::warn!("{} could not be deleted: {error}", entry.path().display());
        }
    }
}
