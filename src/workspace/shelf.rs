//! Giving a worktree's disk space up: what would be lost with it, and where it goes.

use std::path::{Path, PathBuf};

use super::git::Git;
use crate::{
    model::{Code, Error, Result},
    os,
};

/// The ignored files and directories, which no snapshot has.
pub async fn ignored_paths(git: &Git) -> Result<Vec<String>> {
    git.list(&[
        "ls-files",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
        "-z",
    ])
    .await
}

/// Refuses if a repository inside the worktree has work that exists nowhere else: the worktree's
/// `tree` names its commit, and holds none of its files.
pub async fn check_keepable(git: &Git, tree: &str) -> Result<()> {
    let entries = git.list(&["ls-tree", "-r", "-z", tree]).await?;
    let nested =
        entries.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
    for path in nested.filter(|path| git.dir().join(path).join(".git").exists()) {
        let inner = git.at(&git.dir().join(path));
        let changes = inner
            .run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
            .await?;
        let unpushed = inner
            .run(&["rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags"])
            .await?;
        let is_submodule = inner.dir().join(".git").is_file();
        if !changes.is_empty() || !unpushed.is_empty() || !is_submodule {
            let message =
                format!("not all of the work can be kept: {path} is a repository of its own");
            let hint = format!("push its work, or move it out of {}", git.dir().display());
            return Err(Error::new(Code::UnmergedWork, message).with_hint(hint));
        }
    }
    Ok(())
}

fn trash(worktrees: &Path) -> PathBuf {
    worktrees.join(".trash")
}

/// Takes a directory away in one step, so that a crash leaves it whole or gone, and then deletes it.
pub(super) async fn discard(dir: &Path, worktrees: &Path) -> Result<()> {
    if dir.symlink_metadata().is_err() {
        return Ok(());
    }
    os::create_private_dir(&trash(worktrees))?;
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
        let _ = tokio::fs::remove_dir_all(entry.path()).await;
    }
}
