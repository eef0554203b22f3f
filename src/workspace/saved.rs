//! The whole state of a working tree as one commit: its files, its index and its HEAD.
//!
//! The commit's tree is the files. Its first parent's tree is the index, and its second parent is
//! HEAD, if there is one. The index's commit may have a parent in turn, whose tree has the exact
//! bytes of the changed files that git would convert, as it does line endings.

use std::fs;

use super::{
    diff::changed_paths,
    files::{Files, ScratchIndex},
    git::{BATCH, Git},
};
use crate::model::{Error, Result};

#[derive(Clone, Debug)]
pub struct Saved {
    pub commit: String,
    pub tree: String,
    pub head: Option<String>,
}

impl Saved {
    /// Saves the state as git sees it. It returns why some files are left out, if any are.
    pub async fn take(
        git: &Git,
        private: &[String],
        message: &str,
    ) -> Result<(Self, Option<Error>)> {
        Self::take_with(git, private, message, false, None).await
    }

    /// Saves, byte for byte, a working tree that is about to be deleted or overwritten. That
    /// includes the ignored files which the tree that is `coming` would replace.
    pub async fn take_exactly(
        git: &Git,
        private: &[String],
        message: &str,
        coming: Option<&str>,
    ) -> Result<Self> {
        match Self::take_with(git, private, message, true, coming).await? {
            (saved, None) => Ok(saved),
            (_, Some(error)) => Err(error.context("not every file can be saved")),
        }
    }

    async fn take_with(
        git: &Git,
        private: &[String],
        message: &str,
        exactly: bool,
        coming: Option<&str>,
    ) -> Result<(Self, Option<Error>)> {
        let (index, head) = tokio::try_join!(ScratchIndex::copy(git), git.commit("HEAD"))?;
        // An index in the middle of a merge is no tree. The files then stand in for it.
        let staged = index.staged_tree().await?;
        if exactly {
            index.include_hidden_changes().await?;
        }
        let mut files = Files::add_to(index, private).await?;
        if let Some(coming) = coming {
            files.include(&files.in_the_way_of(coming).await?).await?;
        }
        let Files { tree, incomplete, .. } = files;
        let bytes = match head.as_deref().filter(|_| exactly) {
            Some(head) => exact_bytes(git, head, &tree).await?,
            None => None,
        };
        let staged = git
            .record(staged.as_ref().unwrap_or(&tree), bytes.as_deref().as_slice(), "Index")
            .await?;
        let parents: Vec<_> = [&staged].into_iter().chain(&head).map(String::as_str).collect();
        Ok((Self { commit: git.record(&tree, &parents, message).await?, tree, head }, incomplete))
    }

    /// The state of a working tree that has `head` checked out, and nothing else.
    pub async fn of_clean(git: &Git, head: &str, message: &str) -> Result<Self> {
        let tree = git.tree_of(head).await?;
        let staged = git.record(&tree, &[], "Index").await?;
        let commit = git.record(&tree, &[&staged, head], message).await?;
        Ok(Self { commit, tree, head: Some(head.to_owned()) })
    }

    /// The state that a ref or a commit holds, if there is such a thing.
    pub async fn find(git: &Git, name: &str) -> Result<Option<Self>> {
        let Some(commit) = git.commit(name).await? else { return Ok(None) };
        let head = format!("{commit}^2");
        let (tree, head) = tokio::try_join!(git.tree_of(&commit), git.commit(&head))?;
        Ok(Some(Self { commit, tree, head }))
    }

    /// Puts the files, the index and the current branch back. Doing it twice does no harm.
    pub async fn restore(&self, git: &Git, private: &[String]) -> Result<()> {
        self.replace(git, Files::read(git, private).await?).await
    }

    /// As [`restore`](Self::restore), in the working tree that it was saved from. What was ignored
    /// then stays, whatever has become of the rules.
    pub async fn go_back(&self, git: &Git, private: &[String]) -> Result<()> {
        let mut files = Files::read(git, private).await?;
        files.spare_ignored_by(&self.tree).await?;
        self.replace(git, files).await
    }

    async fn replace(&self, git: &Git, files: Files) -> Result<()> {
        files.replace_with(&self.tree).await?;
        git.run(&["merge", "--quit"]).await?;
        if let Some(head) = &self.head {
            git.run(&["update-ref", "-m", "hostler: restore", "HEAD", head]).await?;
        }
        // An undo must succeed when a lock on the index was what failed the change.
        let staged = git.tree_of(&format!("{}^1", self.commit)).await?;
        if ScratchIndex::copy(git).await?.staged_tree().await?.as_ref() != Some(&staged) {
            git.run(&["read-tree", "--reset", &staged]).await?;
        }
        let Some(bytes) = git.commit(&format!("{}^1^1", self.commit)).await? else { return Ok(()) };
        for path in git.list(&["ls-tree", "-r", "--name-only", "-z", &bytes]).await? {
            // Through a file, since it may be of any size.
            let unpacked = git.line(&["unpack-file", &format!("{bytes}:{path}")]).await?;
            let (unpacked, file) = (git.dir().join(unpacked), git.dir().join(&path));
            fs::metadata(&file)
                .and_then(|converted| fs::set_permissions(&unpacked, converted.permissions()))
                .and_then(|()| fs::rename(&unpacked, &file))
                .map_err(|error| Error::io(format_args!("write {path}"), error))?;
        }
        Ok(())
    }
}

/// A commit of the changed files that a checkout of `tree` would not bring back as they are.
async fn exact_bytes(git: &Git, head: &str, tree: &str) -> Result<Option<String>> {
    let mut paths = changed_paths(git, head, tree).await?;
    paths.retain(|path| git.dir().join(path).symlink_metadata().is_ok_and(|file| file.is_file()));
    let converts_all =
        git.ask(&["config", "--get", "core.autocrlf"]).await?.is_some_and(|value| value != "false");
    let index = ScratchIndex::copy(git).await?;
    index.git.run(&["read-tree", "--empty"]).await?;
    let mut any = false;
    for batch in paths.chunks(BATCH) {
        let mut batch: Vec<_> = batch.iter().map(String::as_str).collect();
        if !converts_all {
            // Only a file with attributes can be converted. Each is listed as path, name, value.
            let listed = git
                .list(&[&["check-attr", "--all", "-z", "--"], batch.as_slice()].concat())
                .await?;
            batch.retain(|path| listed.iter().step_by(3).any(|own| own == path));
        }
        if batch.is_empty() {
            continue;
        }
        let blobs = git
            .run(&[&["hash-object", "-w", "--no-filters", "--"], batch.as_slice()].concat())
            .await?;
        let mut add = vec!["update-index", "--add"];
        add.extend(
            blobs.lines().zip(batch).flat_map(|(blob, path)| ["--cacheinfo", "100644", blob, path]),
        );
        index.git.run(&add).await?;
        any = true;
    }
    if !any {
        return Ok(None);
    }
    git.record(&index.git.line(&["write-tree"]).await?, &[], "Exact bytes").await.map(Some)
}
