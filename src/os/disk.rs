//! Directories and disk space.

use std::{
    fs::{DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::system;
use crate::model::{Error, Result};

/// A shell leaves `~` alone in quotes, and after `@` or `=`.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Creates a directory, and its parents, for the owner alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| Error::io(format_args!("create {}", path.display()), error))
}

pub fn free_bytes(dir: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(dir)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The kind of `dir`'s file system, if it is one that another machine serves.
#[cfg(feature = "cli")]
pub fn network_file_system(dir: &Path) -> Option<&'static str> {
    system::network_file_system(&rustix::fs::statfs(dir).ok()?)
}

/// Sets disk space aside without changing the file's size. Where that is not offered, it does
/// nothing.
pub fn set_aside(file: &File, offset: u64, bytes: u64) -> io::Result<()> {
    system::set_aside(file, offset, bytes)
}

/// Holds some disk space in the file `path` while there is plenty, and gives it up when there is
/// none. Opening a database needs a little, and a host that cannot start cannot stop a run.
pub fn balance_reserve(path: &Path) {
    const RESERVE: u64 = 2 * 1024 * 1024;
    let Some(Ok(free)) = path.parent().map(free_bytes) else { return };
    if free < RESERVE {
        let _ = std::fs::remove_file(path);
    } else if free > 4 * RESERVE {
        let _ = File::create_new(path).and_then(|file| set_aside(&file, 0, RESERVE));
    }
}

/// Frees the disk space of a file's first `bytes`, where the file system can.
pub fn free_start(file: &File, bytes: u64) {
    system::free_start(file, bytes);
}

/// The text of a file that is written once, by whoever first finds it missing.
pub fn read_or_create(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    let failed = |error| Error::io(format_args!("use {}", path.display()), error);
    if !path.exists() {
        let mut file =
            tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(failed)?;
        io::Write::write_all(&mut file, make()?.as_bytes()).map_err(failed)?;
        file.as_file().sync_all().map_err(failed)?;
        // If another process was first, its text is the one that is read.
        file.persist_noclobber(path).ok();
    }
    std::fs::read_to_string(path).map_err(failed)
}

pub fn is_readable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

/// Deletes whatever is at `path`, directories that cannot be written included. It follows no link,
/// as long as nobody changes the tree meanwhile.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            open_up(path);
            std::fs::remove_dir_all(path)
        }),
        _ => std::fs::remove_file(path),
    };
    removed
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn open_up(root: &Path) {
    let mut dirs = vec![root.to_owned()];
    while let Some(dir) = dirs.pop() {
        std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o700)).ok();
        let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
        dirs.extend(
            entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()),
        );
    }
}

/// The disk space of all that is under `dir`, as `du -x` counts it: no link is followed, and a file
/// with several names counts once. What cannot be read counts as nothing.
pub fn used_bytes(dir: &Path) -> u64 {
    const BLOCK_BYTES: u64 = 512;
    let entries = walkdir::WalkDir::new(dir).same_file_system(true).into_iter().flatten();
    let mut linked = std::collections::HashSet::new();
    let files = entries.filter_map(|entry| entry.metadata().ok());
    let files =
        files.filter(|file| file.is_dir() || file.nlink() == 1 || linked.insert(file.ino()));
    files.map(|file| file.blocks() * BLOCK_BYTES).sum()
}
