//! A working tree's files, tracked and untracked, as a git tree.

use std::{fs, io};

use tempfile::TempDir;

use super::git::{Git, failure};
use crate::model::{Error, Result};

/// A copy of a working tree's index. The copy spares hashing the files that have not changed.
pub struct ScratchIndex {
    /// Git that uses it.
    pub git: Git,
    _dir: TempDir,
}

impl ScratchIndex {
    pub async fn copy(git: &Git) -> Result<Self> {
        let own = git.own_file("index").await?;
        let dir =
            tempfile::tempdir().map_err(|error| Error::io("make a temporary directory", error))?;
        let index = dir.path().join("index");
        // Git trusts an index by its time, so that is kept.
        let copied = fs::metadata(&own).and_then(|metadata| {
            fs::copy(&own, &index)?;
            fs::File::options().write(true).open(&index)?.set_modified(metadata.modified()?)
        });
        match copied {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("copy git's index", error))
            }
            _ => Ok(Self { git: git.with("GIT_INDEX_FILE", &index.to_string_lossy()), _dir: dir }),
        }
    }
}

pub struct Files {
    pub tree: String,
    /// Why some files are not in the tree.
    pub incomplete: Option<Error>,
    index: ScratchIndex,
}

impl Files {
    /// Reads the files now, but for ignored ones and the `private` paths.
    pub async fn read(git: &Git, private: &[String]) -> Result<Self> {
        Self::add_to(ScratchIndex::copy(git).await?, private).await
    }

    pub(super) async fn add_to(index: ScratchIndex, private: &[String]) -> Result<Self> {
        let add = ["-c", "core.safecrlf=false", "add", "--all", "--ignore-errors"];
        let added = index.git.attempt(&add).await?;
        let incomplete = match added.status.code() {
            Some(0) => None,
            Some(1) => Some(failure(&add, &added)),
            _ => return Err(failure(&add, &added)),
        };
        if !private.is_empty() {
            let mut unstage = vec!["--literal-pathspecs", "reset", "--quiet", "--"];
            unstage.extend(private.iter().map(String::as_str));
            index.git.run(&unstage).await?;
        }
        Ok(Self { tree: index.git.line(&["write-tree"]).await?, incomplete, index })
    }

    /// Changes the files into those of `tree`. Only the ones that differ are written, and if one
    /// of those has changed since it was read, none is.
    pub async fn replace_with(&self, tree: &str) -> Result<()> {
        self.index
            .git
            .run(&["read-tree", "--no-recurse-submodules", "-m", "-u", &self.tree, tree])
            .await
            .map(drop)
    }
}
