//! Giving a set-up what the project's last one installed, so that it has little left to do.
//!
//! Each project has one cache of the ignored directories that `reuse` names. It is copied from a
//! worktree whose set-up has just passed, before any agent has worked there. Every worktree gets files
//! of its own, which share their blocks where the file system has reflinks.
//!
//! A copy is made aside and then renamed, so a crash leaves a directory whole or absent.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::{git::Git, shelf::discard};
use crate::{
    model::{Error, Result},
    os::{self, tasks::blocking},
};

const CACHES: &str = ".reuse";
const PARTIAL: &str = "partial.";
const MANIFEST: &str = "manifest.json";
const UNUSED_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const MOST_DIRECTORIES: usize = 200;

#[derive(PartialEq, Serialize, Deserialize)]
struct Manifest {
    patterns: Vec<String>,
    /// Where each of the cache's numbered directories belongs in a worktree.
    paths: Vec<String>,
}

/// One set-up's use of its project's cache.
#[derive(Clone)]
pub struct Reuse {
    cache: PathBuf,
    partial: PathBuf,
    /// At the worktree's root.
    git: Git,
    patterns: Vec<String>,
    interrupt: CancellationToken,
}

impl Reuse {
    /// `job` is a name that no other set-up has.
    pub fn new(
        worktrees: &Path,
        (project, git): (&Path, Git),
        patterns: Vec<String>,
        (job, interrupt): (&str, CancellationToken),
    ) -> Self {
        let (caches, digest) =
            (worktrees.join(CACHES), Sha256::digest(project.as_os_str().as_encoded_bytes()));
        let cache = caches.join(hex::encode(&digest[..8]));
        Self { cache, partial: caches.join(format!("{PARTIAL}{job}")), git, patterns, interrupt }
    }

    /// Copies into the worktree what it lacks of the cache, and returns those paths.
    pub async fn fill(&self) -> Result<Vec<String>> {
        let Ok(cache) = File::open(&self.cache) else { return Ok(Vec::new()) };
        let Some(manifest) = self.manifest() else { return Ok(Vec::new()) };
        let mut wanted = Vec::new();
        for (number, path) in manifest.paths.into_iter().enumerate() {
            if self.has_room_for(&path).await? {
                wanted.push((number.to_string(), path));
            }
        }
        self.with_partial(move |it| it.copy_in(&cache, wanted)).await
    }

    fn copy_in(&self, cache: &File, wanted: Vec<(String, String)>) -> io::Result<Vec<String>> {
        let root = self.git.dir();
        // Build tools go by times, and must take every file of the checkout for newer than these.
        let latest = root.join(".git").metadata()?.modified()? - Duration::from_secs(2);
        for (name, _) in &wanted {
            self.copy(&self.cache.join(name), &self.partial.join(name), latest)?;
        }
        // A cache is renamed before it is deleted, so one that is still in place was read whole.
        if self.cache.metadata()?.ino() != cache.metadata()?.ino() {
            return Err(io::Error::other("another set-up has replaced them meanwhile"));
        }
        cache.set_modified(SystemTime::now())?;
        for (name, path) in &wanted {
            let own = root.join(path);
            fs::create_dir_all(own.parent().unwrap_or(root))?;
            fs::rename(self.partial.join(name), own)?;
        }
        Ok(wanted.into_iter().map(|entry| entry.1).collect())
    }

    /// Makes the worktree's directories the cache, unless that has the same names and sizes.
    pub async fn keep(&self) -> Result<()> {
        let manifest = Manifest { patterns: self.patterns.clone(), paths: self.find().await? };
        let (this, root) = (self.clone(), self.git.dir().to_owned());
        let (manifest, is_current) = blocking(move || {
            let is_same = |(number, path): (usize, &String)| {
                listing(&root.join(path)).eq(listing(&this.cache.join(number.to_string())))
            };
            let is_current = this.manifest().is_some_and(|it| it == manifest)
                && manifest.paths.iter().enumerate().all(is_same);
            Ok((manifest, is_current))
        })
        .await?;
        if is_current || manifest.paths.is_empty() {
            return Ok(());
        }
        self.with_partial(move |it| it.copy_out(&manifest)).await
    }

    fn copy_out(&self, manifest: &Manifest) -> io::Result<()> {
        let new = self.partial.join("new");
        fs::create_dir(&new)?;
        for (number, path) in manifest.paths.iter().enumerate() {
            let to = new.join(number.to_string());
            self.copy(&self.git.dir().join(path), &to, SystemTime::now())?;
        }
        fs::write(new.join(MANIFEST), serde_json::to_vec(manifest)?)?;
        // There may be no old one. If another set-up's gets in first, that is as good as this one.
        fs::rename(&self.cache, self.partial.join("old")).ok();
        fs::rename(&new, &self.cache)
            .or_else(|error| self.cache.metadata().map(drop).or(Err(error)))
    }

    /// A set-up has failed with the `filled` paths. They may be the cause, so the next one has none.
    pub async fn forget(&self, filled: Vec<String>) -> Result<()> {
        discard(&self.cache).await?;
        self.with_partial(move |it| {
            let mut own = filled.iter().filter(|path| !it.passes_a_link(path));
            own.try_for_each(|path| os::disk::remove_tree(&it.git.dir().join(path)))
        })
        .await
    }

    fn manifest(&self) -> Option<Manifest> {
        let manifest: Manifest =
            serde_json::from_slice(&fs::read(self.cache.join(MANIFEST)).ok()?).ok()?;
        (manifest.patterns == self.patterns).then_some(manifest)
    }

    /// The outermost directories that the patterns name and that git ignores.
    async fn find(&self) -> Result<Vec<String>> {
        let rules: Vec<_> = self.patterns.iter().map(|it| format!("--exclude={it}")).collect();
        let mut list = vec!["ls-files", "--others", "--ignored", "--directory", "-z"];
        list.extend(rules.iter().map(String::as_str));
        let (listed, mut paths) = (self.git.list(&list).await?, Vec::<String>::new());
        for path in listed.iter().filter_map(|it| it.strip_suffix('/')).take(MOST_DIRECTORIES) {
            let is_inner = paths.iter().any(|outer| Path::new(path).starts_with(outer));
            if !is_inner && self.is_ignored(path).await? {
                paths.push(path.to_owned());
            }
        }
        Ok(paths)
    }

    async fn is_ignored(&self, dir: &str) -> Result<bool> {
        Ok(self.git.ask(&["check-ignore", "--", &format!("./{dir}/")]).await?.is_some())
    }

    /// The repository could point a link anywhere, so nothing is changed through one.
    fn passes_a_link(&self, path: &str) -> bool {
        Path::new(path)
            .ancestors()
            .skip(1)
            .any(|above| !above.as_os_str().is_empty() && self.git.dir().join(above).is_symlink())
    }

    /// This worktree may be on a branch that tracks the path, or lacks the package that it is in.
    async fn has_room_for(&self, path: &str) -> Result<bool> {
        let root = self.git.dir();
        if self.passes_a_link(path) || root.join(path).symlink_metadata().is_ok() {
            return Ok(false);
        }
        let parent =
            path.rsplit_once('/').map(|parts| parts.0).filter(|it| !root.join(it).is_dir());
        self.is_ignored(parent.unwrap_or(path)).await
    }

    /// Runs `work` with the directory for unfinished copies, and then deletes that.
    async fn with_partial<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || {
            os::disk::create_private_dir(&this.partial)?;
            let done = work(&this);
            let removed = os::disk::remove_tree(&this.partial);
            removed.and(done).map_err(|error| Error::io("copy what `reuse` names", error))
        })
        .await
    }

    /// Copies a directory with its times, of which none is then after `latest`.
    fn copy(&self, from: &Path, to: &Path, latest: SystemTime) -> io::Result<()> {
        let mut dirs = Vec::new();
        for entry in WalkDir::new(from).follow_root_links(false) {
            let entry = entry?;
            let (original, kind) = (entry.path(), entry.file_type());
            let own = to.join(original.strip_prefix(from).unwrap_or(original));
            let time = entry.metadata()?.modified()?.min(latest);
            if self.interrupt.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            } else if self.is_tied_to_worktree(&entry) {
                let name = original.strip_prefix(self.git.dir()).unwrap_or(original).display();
                return Err(io::Error::other(format!("{name} works only in its own worktree")));
            } else if kind.is_dir() {
                fs::create_dir(&own)?;
                dirs.push((own, time));
            } else if kind.is_symlink() {
                symlink(fs::read_link(original)?, &own)?;
            } else if kind.is_file() {
                fs::copy(original, &own)?;
                File::open(&own)?.set_modified(time)?;
            }
        }
        dirs.into_iter().try_for_each(|(dir, time)| File::open(dir)?.set_modified(time))
    }

    /// A copy of a Python environment, or of an absolute link, would run this worktree's code elsewhere.
    fn is_tied_to_worktree(&self, entry: &walkdir::DirEntry) -> bool {
        entry.file_name() == "pyvenv.cfg"
            || (entry.path_is_symlink()
                && fs::read_link(entry.path()).is_ok_and(|to| to.starts_with(self.git.dir())))
    }
}

/// The name of everything under `dir`, in order, with the size of each file.
fn listing(dir: &Path) -> impl Iterator<Item = (Option<PathBuf>, Option<u64>)> {
    WalkDir::new(dir).sort_by_file_name().into_iter().flatten().map(move |entry| {
        let size = entry.metadata().ok().filter(|it| !it.is_dir()).map(|it| it.len());
        (entry.path().strip_prefix(dir).ok().map(Path::to_owned), size)
    })
}

/// Deletes the caches that have long been unused, and the copies that a crash left unfinished. The
/// names of the running host's own jobs have `own_mark` in them.
pub async fn tidy_caches(worktrees: &Path, own_mark: &str) {
    let entries = fs::read_dir(worktrees.join(CACHES)).into_iter().flatten().flatten();
    for entry in entries.collect::<Vec<_>>() {
        let used = entry.metadata().and_then(|it| it.modified());
        let is_due = match entry.file_name().to_string_lossy().strip_prefix(PARTIAL) {
            Some(job) => !job.contains(own_mark),
            None => used.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > UNUSED_FOR)),
        };
        if is_due && let Err(error) = discard(&entry.path()).await {
            tracing::warn!("{} could not be deleted: {error}", entry.path().display());
        }
    }
}
