//! Copying and comparing directories of many thousands of files, such as installed packages.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::SystemTime,
};

use tokio_util::sync::CancellationToken;
use walkdir::{DirEntry, WalkDir};

use super::switch::is_start_of;

const MOST_THREADS: usize = 8;
/// A thread takes this many neighbouring files at once, since two that write in one directory wait
/// for its lock.
const BATCH_FILES: usize = 64;

/// Copies a directory with its times, of which none is then after `latest`. `check` sees each entry
/// before any file is copied, and may refuse the whole.
pub(super) fn copy_tree(
    from: &Path,
    to: &Path,
    latest: SystemTime,
    interrupt: &CancellationToken,
    check: impl Fn(&DirEntry) -> io::Result<()>,
) -> io::Result<()> {
    let go_on = || match interrupt.is_cancelled() {
        true => Err(io::Error::from(io::ErrorKind::Interrupted)),
        false => Ok(()),
    };
    let (mut dirs, mut files) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        go_on().and_then(|()| check(&entry))?;
        let (original, kind) = (entry.path(), entry.file_type());
        let own = to.join(original.strip_prefix(from).unwrap_or(original));
        if kind.is_dir() {
            fs::create_dir(&own)?;
            dirs.push((own, entry.metadata()?));
        } else if kind.is_symlink() {
            symlink(fs::read_link(original)?, &own)?;
        } else if kind.is_file() {
            files.push((entry.into_path(), own));
        }
    }
    in_parallel(&files, |(original, own): &(PathBuf, PathBuf)| {
        go_on()?;
        fs::copy(original, own)?;
        File::open(own)?.set_modified(original.metadata()?.modified()?.min(latest))
    })?;
    dirs.into_iter().try_for_each(|(dir, original)| {
        fs::set_permissions(&dir, fs::Permissions::from_mode(original.mode() | 0o700))?;
        File::open(dir)?.set_modified(original.modified()?.min(latest))
    })
}

/// Copying small files is the kernel's work rather than the disk's, so more cores make it quicker.
fn in_parallel<T: Sync>(items: &[T], each: impl Fn(&T) -> io::Result<()> + Sync) -> io::Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(batch) = items.chunks(BATCH_FILES).nth(next.fetch_add(1, Ordering::Relaxed))
        {
            batch.iter().try_for_each(&each)?;
        }
        Ok(())
    };
    let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    thread::scope(|scope| {
        let threads = (0..count).map(|_| thread::Builder::new().spawn_scoped(scope, work));
        let threads: Vec<_> = threads.collect::<io::Result<_>>()?;
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Compares two directories. A file is read only if its two modification times differ.
pub(super) fn has_same_files(ours: &Path, theirs: &Path) -> bool {
    let walk = |dir| WalkDir::new(dir).min_depth(1).sort_by_file_name().into_iter().flatten();
    let is_same = |ours: &DirEntry, theirs: &DirEntry| {
        let name = |it: &DirEntry| (it.depth(), it.file_name().to_owned(), it.file_type());
        let stamp =
            |it: &DirEntry| it.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        name(ours) == name(theirs)
            && match ours.file_type() {
                kind if kind.is_symlink() => {
                    fs::read_link(ours.path()).ok() == fs::read_link(theirs.path()).ok()
                }
                kind if kind.is_file() && stamp(ours) != stamp(theirs) => {
                    stamp(ours).map(|it| it.0) == stamp(theirs).map(|it| it.0)
                        && is_start_of(ours.path(), theirs.path()).unwrap_or(false)
                }
                _ => true,
            }
    };
    let mut others = walk(theirs);
    walk(ours).all(|entry| others.next().is_some_and(|other| is_same(&entry, &other)))
        && others.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn many_files(dir: &Path) {
        for number in 0..5 * BATCH_FILES + 1 {
            let file = dir.join(format!("{}/{number}", number % 7));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, number.to_string()).unwrap();
        }
    }

    #[test]
    fn every_file_of_every_batch_is_copied_and_none_is_newer_than_the_limit() {
        let dir = tempfile::tempdir().unwrap();
        let (from, to) = (dir.path().join("from"), dir.path().join("to"));
        many_files(&from);
        let latest = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000);

        copy_tree(&from, &to, latest, &CancellationToken::new(), |_| Ok(())).unwrap();

        assert!(has_same_files(&from, &to));
        for entry in WalkDir::new(&to) {
            assert_eq!(entry.unwrap().metadata().unwrap().modified().unwrap(), latest);
        }
        fs::write(to.join("3/3"), "4").unwrap();
        assert!(!has_same_files(&from, &to));
    }

    #[test]
    fn one_failure_on_any_thread_fails_the_whole() {
        let numbers: Vec<_> = (0..5 * BATCH_FILES).collect();
        for bad in [0, BATCH_FILES, numbers.len() - 1] {
            let each = |it: &usize| if *it == bad { Err(io::Error::other("bad")) } else { Ok(()) };
            assert_eq!(in_parallel(&numbers, each).unwrap_err().to_string(), "bad");
        }
    }
}
