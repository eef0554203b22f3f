//! Changing a working tree's files from one tree to another, so that a failure can be undone.
//!
//! Git writes the files one by one. A full disk, a failing filter or a kill leaves some of them new,
//! some missing and one cut off, and nothing says that this was not a person's doing. So the two
//! trees are first written to a journal file, which is deleted when the change is whole.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    diff::changed_paths,
    files::{ScratchIndex, temporary_dir},
    git::Git,
    layout::own_dir,
};
use crate::{
    model::{Error, Result},
    os::tasks::blocking,
};

/// The file that says which change of a working tree has begun and not ended.
pub struct Journal(PathBuf);

#[derive(Serialize, Deserialize)]
struct Entry {
    dir: PathBuf,
    head: Option<String>,
    from: String,
    to: String,
    /// Git changes the working tree's own index too, and not a copy.
    is_staged: bool,
    /// It is a `git merge`, which began from a clean index.
    #[serde(default)]
    is_merge: bool,
}

impl Journal {
    /// For what Hostler changes in git's working tree through a copy of the index.
    pub fn of_worktree(git: &Git) -> Self {
        Self(own_dir(git.dir()).join("hostler-switch"))
    }

    /// For the checkout that moves with `branch`, wherever that is.
    pub async fn of_branch(repository: &Git, branch: &str) -> Result<Self> {
        let name = format!("hostler-landing-{}", hex::encode(&Sha256::digest(branch)[..8]));
        repository.own_file(&name).await.map(Self)
    }

    /// Changes the files and git's index. Only those that differ are written, and if one of them is
    /// not as `from` has it, none is. The change can be undone until it is [closed](Self::close).
    pub async fn switch(&self, git: &Git, from: &str, to: &str) -> Result<()> {
        let mut read_tree = vec!["read-tree", "--no-recurse-submodules", "-m", "-u"];
        // A file that a sparse checkout took off the disk would count as deleted in the real index.
        read_tree.extend(git.has_scratch_index().then_some("--no-sparse-checkout"));
        // An undo relies on this: whatever it finds in these files, nobody's edit was there before.
        git.run(&[&read_tree[..], &["--dry-run", from, to]].concat()).await?;
        self.open(git, (from, to), false).await?;
        git.run(&[&read_tree[..], &[from, to]].concat()).await.map(drop)
    }

    /// For a `git merge` in a clean working tree, which will write the files of the tree `to`.
    pub async fn open_for_merge(&self, git: &Git, to: &str) -> Result<()> {
        self.open(git, (&git.tree_of("HEAD").await?, to), true).await
    }

    async fn open(&self, git: &Git, (from, to): (&str, &str), is_merge: bool) -> Result<()> {
        let entry = Entry {
            dir: git.dir().to_owned(),
            head: git.commit("HEAD").await?,
            from: from.to_owned(),
            to: to.to_owned(),
            is_staged: !git.has_scratch_index(),
            is_merge,
        };
        let text = serde_json::to_vec(&entry).map_err(|error| Error::io("encode JSON", error))?;
        let written = tokio::fs::write(&self.0, text).await;
        written.map_err(|error| Error::io(format_args!("write {}", self.0.display()), error))
    }

    pub async fn close(&self) -> Result<()> {
        match tokio::fs::remove_file(&self.0).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io(format_args!("delete {}", self.0.display()), error))
            }
            _ => Ok(()),
        }
    }

    /// Takes back the change that was not closed, if there is one. A file that someone has edited
    /// or committed since stays as it is.
    pub async fn undo(&self, git: &Git) -> Result<()> {
        let text = match tokio::fs::read(&self.0).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => {
                read.map_err(|error| Error::io(format_args!("read {}", self.0.display()), error))?
            }
        };
        // An entry that is cut off was being written, so its change had not begun.
        if let Ok(entry) = serde_json::from_slice::<Entry>(&text)
            && entry.dir.is_dir()
            && let git = git.with_own_index().at(&entry.dir)
            && let Some(paths) = entry.paths_to_undo(&git).await?
        {
            let half_written = format!("{} is half written", entry.dir.display());
            entry.undo(&git, paths).await.map_err(|error| error.context(half_written))?;
        }
        self.close().await
    }
}

impl Entry {
    /// None if HEAD has moved on with the change, which then stands.
    async fn paths_to_undo(&self, git: &Git) -> Result<Option<Vec<String>>> {
        let head = git.commit("HEAD").await?;
        if head == self.head {
            return changed_paths(git, &self.from, &self.to).await.map(Some);
        }
        let is_landing = self.is_staged && !self.is_merge;
        let Some(head) = head.filter(|head| is_landing && *head != self.to) else {
            return Ok(None);
        };
        // The user has committed other files, or checked out another commit, during a landing.
        let mut paths = changed_paths(git, &self.from, &self.to).await?;
        let committed = path_set(git, &self.from, &head).await?;
        paths.retain(|path| !committed.contains(path));
        Ok((!paths.is_empty()).then_some(paths))
    }

    async fn undo(&self, git: &Git, paths: Vec<String>) -> Result<()> {
        let (from, to) = (self.from.as_str(), self.to.as_str());
        let (dir, all) = (self.dir.clone(), paths.clone());
        let (present, mut missing): (Vec<_>, Vec<_>) =
            blocking(move || Ok(all.into_iter().partition(|path| is_file(&dir, path)))).await?;

        // A tree that is `from`, but has these paths as they are on disk.
        let scratch = ScratchIndex::copy(&git.leaving_no_objects().await?).await?;
        let index = &scratch.git;
        // What a sparse checkout leaves out is not missing.
        let listed = index.list_paths(&["ls-files", "-t", "-z"], &missing).await?;
        let skipped: HashSet<_> =
            listed.iter().filter_map(|entry| entry.strip_prefix("S ")).collect();
        missing.retain(|path| !skipped.contains(path.as_str()));
        index.run(&["read-tree", "-i", "--reset", from]).await?;
        index.on_paths(&["update-index", "--force-remove"], &missing).await?;
        let add = ["-c", "core.safecrlf=false", "update-index", "--add", "--replace"];
        index.on_paths(&add, &present).await?;
        let on_disk = index.line(&["write-tree"]).await?;

        let is_not_old = path_set(index, from, &on_disk).await?;
        let is_not_new = path_set(index, to, &on_disk).await?;
        let mut edited = present;
        edited.retain(|path| is_not_old.contains(path) && is_not_new.contains(path));
        let edited = self.without_cut_off_files(index, edited).await?;
        index.on_paths(&["reset", "--quiet", from], &edited).await?;
        let ours = index.line(&["write-tree"]).await?;
        let back = [
            "read-tree",
            "--no-recurse-submodules",
            "--no-sparse-checkout",
            "-m",
            "-u",
            &ours,
            from,
        ];
        index.run(&back).await?;

        if self.is_merge {
            git.reset("HEAD").await?;
        } else if self.is_staged {
            let differing = ["diff-index", "--cached", "--name-only", "-z", to, "--"];
            let is_not_new: HashSet<_> = git.list(&differing).await?.into_iter().collect();
            let staged: Vec<_> =
                paths.into_iter().filter(|path| !is_not_new.contains(path)).collect();
            git.on_paths(&["reset", "--quiet", from], &staged).await?;
        }
        Ok(())
    }

    /// A file that holds only the start of its new content is git's doing, not a person's.
    async fn without_cut_off_files(
        &self,
        git: &Git,
        mut paths: Vec<String>,
    ) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let (whole, index) = (temporary_dir()?, ScratchIndex::copy(git).await?);
        index.git.run(&["read-tree", &self.to]).await?;
        let known: HashSet<_> = index.git.list(&["ls-files", "-z"]).await?.into_iter().collect();
        let new: Vec<_> = paths.iter().filter(|path| known.contains(*path)).cloned().collect();
        let prefix = format!("--prefix={}/", whole.path().display());
        index.git.on_paths(&["checkout-index", &prefix], &new).await?;
        let dir = self.dir.clone();
        blocking(move || {
            // What cannot be compared is left alone.
            paths.retain(|path| {
                !is_start_of(&dir.join(path), &whole.path().join(path)).unwrap_or(false)
            });
            Ok(paths)
        })
        .await
    }
}

async fn path_set(git: &Git, from: &str, to: &str) -> Result<HashSet<String>> {
    Ok(changed_paths(git, from, to).await?.into_iter().collect())
}

/// As git sees it: a link counts as a file, and nothing is behind one.
pub(super) fn is_file(dir: &Path, path: &str) -> bool {
    let is_dir = |path: &Path| dir.join(path).symlink_metadata().ok().map(|file| file.is_dir());
    let mut ancestors = Path::new(path).ancestors();
    ancestors.next().and_then(is_dir) == Some(false)
        && ancestors.all(|above| is_dir(above) == Some(true))
}

pub(super) fn is_start_of(part: &Path, whole: &Path) -> io::Result<bool> {
    if !(part.symlink_metadata()?.is_file() && whole.symlink_metadata()?.is_file()) {
        return Ok(false);
    }
    let mut part = BufReader::new(fs::File::open(part)?);
    let mut whole = BufReader::new(fs::File::open(whole)?);
    loop {
        let (ours, theirs) = (part.fill_buf()?, whole.fill_buf()?);
        let shared = ours.len().min(theirs.len());
        if shared == 0 || ours[..shared] != theirs[..shared] {
            return Ok(ours.is_empty());
        }
        part.consume(shared);
        whole.consume(shared);
    }
}
