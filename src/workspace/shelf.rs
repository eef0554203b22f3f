//! Giving a worktree's disk space up: what would be lost with it, and where it goes.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::git::Git;
use crate::{
    model::{Error, Result},
    os,
};

/// The ignored files and directories, which no snapshot has.
pub async fn ignored_paths(git: &Git) -> Result<Vec<String>> {
    // `ls-files --directory` would miss those inside an untracked directory.
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignored=matching", "-uall"];
    let entries = git.list(&status).await?;
    Ok(entries.iter().filter_map(|entry| entry.strip_prefix("!! ").map(str::to_owned)).collect())
}

/// Marks the time at which a worktree begins to be saved, by the clock of its own file system.
pub fn mark_saving(dir: &Path) -> Result<()> {
    let link =
        fs::File::open(dir.join(".git")).and_then(|link| link.set_modified(SystemTime::now()));
    link.map_err(|error| Error::io(format_args!("touch .git in {}", dir.display()), error))
}

/// Where a worktree is while it is looked through for the last time. No editor writes there.
fn aside(dir: &Path) -> PathBuf {
    dir.with_extension("archiving")
}

/// Puts back a worktree that a crash has left aside.
pub fn put_back(dir: &Path) -> Result<()> {
    match aside(dir) {
        aside if aside.exists() => fs::rename(&aside, dir)
            .map_err(|error| Error::io(format_args!("move {} back", aside.display()), error)),
        _ => Ok(()),
    }
}

/// Deletes a worktree and returns true, unless something in it, outside the `ignored` paths, has
/// been written since [`mark_saving`].
pub async fn discard_if_unchanged(dir: &Path, ignored: &[String]) -> Result<bool> {
    let aside = aside(dir);
    let renamed = tokio::fs::rename(dir, &aside).await;
    renamed.map_err(|error| Error::io(format_args!("remove {}", dir.display()), error))?;
    let (root, ignored) = (aside.clone(), ignored.iter().map(|path| aside.join(path)).collect());
    let discarded = match os::tasks::blocking(move || Ok(has_changed(&root, &ignored))).await {
        Ok(false) => discard(&aside).await.map(|()| true),
        changed => changed.map(|_| false),
    };
    put_back(dir).and(discarded)
}

fn has_changed(root: &Path, ignored: &std::collections::HashSet<PathBuf>) -> bool {
    // Unlike the time of modification, no program can set this one back.
    let changed_at = |file: &fs::Metadata| (file.ctime(), file.ctime_nsec());
    let link = root.join(".git");
    let Ok(mark) = link.metadata().map(|link| changed_at(&link)) else { return true };
    let mut dirs = vec![root.to_owned()];
    while let Some(dir) = dirs.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let path = entry.path();
            match entry.metadata() {
                _ if path == link || ignored.contains(&path) => {}
                Ok(file) if changed_at(&file) >= mark => return true,
                Ok(file) if file.is_dir() => dirs.push(path),
                _ => {}
            }
        }
    }
    false
}

fn trash(worktrees: &Path) -> PathBuf {
    worktrees.join(".trash")
}

/// Takes a directory away in one step, so that a crash leaves it whole or gone, and then deletes it.
pub async fn discard(dir: &Path) -> Result<()> {
    let worktrees = dir.ancestors().nth(2).unwrap_or(dir);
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
