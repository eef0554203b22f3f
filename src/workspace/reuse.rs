//! Giving a set-up what the project's last one installed, so that it has little left to do.
//!
//! Each project has one cache of the ignored directories that `reuse` names. It is written only by a
//! set-up that has passed on work which has landed, so nothing of one session's reaches another's
//! check. Every worktree gets files of its own, which share their blocks where there are reflinks.
//!
//! A copy is made aside and then renamed, so a crash leaves a directory whole or absent.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use walkdir::DirEntry;

use super::{
    files::Files,
    git::Git,
    layout::own_dir,
    remote::TargetRef,
    shelf::discard,
    trees::{copy_tree, has_same_files},
};
use crate::{
    home::is_long_unused,
    model::{Code, Error, Result, node::Checkout, some_of},
    os::{self, tasks::blocking},
};

const CACHES: &str = ".reuse";
const PARTIAL: &str = "partial.";
const MANIFEST: &str = "manifest.json";
/// In a worktree's git directory, until its set-up has passed: the paths that it was given.
const GIVEN: &str = "hostler-reused.json";
const MOST_DIRECTORIES: usize = 200;

#[derive(PartialEq, Serialize, Deserialize)]
struct Manifest {
    patterns: Vec<String>,
    /// Where each of the cache's numbered directories belongs in a worktree.
    paths: Vec<String>,
}

pub struct Filled {
    pub paths: Vec<String>,
    /// The set-up is about to run on nothing but what has landed, so its result may be the cache.
    pub may_keep: bool,
}

/// One set-up's use of its project's cache.
#[derive(Clone)]
pub struct Reuse {
    cache: PathBuf,
    partial: PathBuf,
    checkout: Checkout,
    /// At the worktree's root.
    git: Git,
    patterns: Vec<String>,
    interrupt: CancellationToken,
}

impl Reuse {
    /// `job` is a name that no other set-up has.
    pub fn new(
        worktrees: &Path,
        (checkout, git): (&Checkout, Git),
        patterns: Vec<String>,
        (job, interrupt): (&str, CancellationToken),
    ) -> Self {
        let digest = Sha256::digest(checkout.repository.as_os_str().as_encoded_bytes());
        let (caches, checkout) = (worktrees.join(CACHES), checkout.clone());
        let partial = caches.join(format!("{PARTIAL}{job}"));
        Self {
            cache: caches.join(hex::encode(&digest[..8])),
            partial,
            checkout,
            git,
            patterns,
            interrupt,
        }
    }

    /// Copies the cache into the worktree.
    pub async fn fill(&self) -> Result<Filled> {
        self.take_back().await?;
        let present = self.find().await?;
        if !present.is_empty() {
            let message = format!(
                "the worktree has {} already, from an earlier set-up or from `copy`",
                some_of(&present, 5)
            );
            return Err(Error::new(Code::InvalidState, message));
        }
        let may_keep = self.has_only_landed_work().await?;
        let (Ok(cache), Some(manifest)) = (File::open(&self.cache), self.manifest()) else {
            return Ok(Filled { paths: Vec::new(), may_keep });
        };
        let mut wanted = Vec::new();
        for (number, path) in manifest.paths.into_iter().enumerate() {
            if self.has_room_for(&path).await? {
                wanted.push((number.to_string(), path));
            }
        }
        let paths = self.with_partial(move |it| it.copy_in(&cache, wanted)).await?;
        Ok(Filled { paths, may_keep })
    }

    /// Whether its files are those of a commit that the user's checkout, or a remote target, has. A
    /// local target does not count, since it may be another session's branch.
    async fn has_only_landed_work(&self) -> Result<bool> {
        let (git, source) = (&self.git, self.git.at(&self.checkout.repository));
        let mut tips = Vec::from_iter(source.commit("HEAD").await?);
        if let Some(target) = &self.checkout.target {
            let remote = TargetRef::find(&source, target).await?.filter(TargetRef::is_remote);
            tips.extend(remote.map(|found| found.tip));
        }
        for tip in tips {
            if git.is_ancestor("HEAD", &tip).await? {
                let files = Files::read(git, &self.checkout.private).await?;
                return Ok(files.tree == git.tree_of("HEAD").await?);
            }
        }
        Ok(false)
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
        let paths: Vec<_> = wanted.iter().map(|entry| entry.1.clone()).collect();
        fs::write(self.given(), serde_json::to_vec(&paths)?)?;
        for (name, path) in &wanted {
            let own = root.join(path);
            fs::create_dir_all(own.parent().unwrap_or(root))?;
            fs::rename(self.partial.join(name), own)?;
        }
        Ok(paths)
    }

    /// Makes the worktree's directories the cache, unless that has the same files.
    pub async fn keep(&self) -> Result<()> {
        let manifest = Manifest { patterns: self.patterns.clone(), paths: self.find().await? };
        let (this, root) = (self.clone(), self.git.dir().to_owned());
        let (manifest, is_current) = blocking(move || {
            let is_same = |(number, path): (usize, &String)| {
                has_same_files(&root.join(path), &this.cache.join(number.to_string()))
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

    fn given(&self) -> PathBuf {
        own_dir(self.git.dir()).join(GIVEN)
    }

    /// Deletes the worktree's copies from the cache, if its set-up failed or was cut short.
    pub async fn take_back(&self) -> Result<()> {
        let Ok(given) = fs::read(self.given()) else { return Ok(()) };
        let mut paths: Vec<String> = serde_json::from_slice(&given).unwrap_or_default();
        let ignored = self.find().await?;
        paths.retain(|path| ignored.iter().any(|outer| Path::new(path).starts_with(outer)));
        self.with_partial(move |it| {
            let mut own = paths.iter().filter(|path| !it.passes_a_link(path));
            own.try_for_each(|path| os::disk::remove_tree(&it.git.dir().join(path)))
        })
        .await?;
        self.hand_over()
    }

    /// Deletes the list of copied paths, so that `take_back` leaves them alone.
    pub fn hand_over(&self) -> Result<()> {
        os::disk::remove_tree(&self.given())
            .map_err(|error| Error::io(format_args!("delete {GIVEN}"), error))
    }

    pub async fn discard_cache(&self) -> Result<()> {
        discard(&self.cache).await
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

    fn copy(&self, from: &Path, to: &Path, latest: SystemTime) -> io::Result<()> {
        copy_tree(from, to, latest, &self.interrupt, |entry| {
            if !self.is_tied_to_worktree(entry) {
                return Ok(());
            }
            let name = entry.path().strip_prefix(self.git.dir()).unwrap_or(entry.path()).display();
            Err(io::Error::other(format!("{name} works only in its own worktree")))
        })
    }

    /// A copy of a Python environment, or of an absolute link, would run this worktree's code elsewhere.
    fn is_tied_to_worktree(&self, entry: &DirEntry) -> bool {
        entry.file_name() == "pyvenv.cfg"
            || (entry.path_is_symlink()
                && fs::read_link(entry.path()).is_ok_and(|to| to.starts_with(self.git.dir())))
    }
}

/// Deletes the caches that have long been unused, and the copies that a crash left unfinished. The
/// names of the running host's own jobs have `own_mark` in them.
pub async fn tidy_caches(worktrees: &Path, own_mark: &str) {
    let entries = fs::read_dir(worktrees.join(CACHES)).into_iter().flatten().flatten();
    for entry in entries.collect::<Vec<_>>() {
        let is_due = match entry.file_name().to_string_lossy().strip_prefix(PARTIAL) {
            Some(job) => !job.contains(own_mark),
            None => is_long_unused(&entry.path()),
        };
        if is_due && let Err(error) = discard(&entry.path()).await {
            tracing::warn!("{} could not be deleted: {error}", entry.path().display());
        }
    }
}
