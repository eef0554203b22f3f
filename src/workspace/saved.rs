//! The whole state of a working tree as one commit: its files, its index and its HEAD.
//!
//! The commit's tree is the files. Its first parent's tree is the index, and its second parent is
//! HEAD, if there is one. The index's commit may have a parent in turn, whose tree has the exact
//! bytes of the changed files that git would convert, as it does line endings.

use std::fs;

use super::{
    diff::changed_paths,
    files::{AddInputs, Files, ScratchIndex, Skip, temporary_dir},
    git::{BATCH, Git},
    switch::is_start_of,
};
use crate::{
    model::{Error, Result},
    os::tasks::blocking,
};

#[derive(Clone, Debug)]
pub struct Saved {
    pub commit: String,
    pub tree: String,
    pub head: Option<String>,
}

#[derive(Clone, Copy)]
enum How<'a> {
    AsGitSeesIt(Skip<'a>),
    ForFork(Skip<'a>),
    Exactly { coming: Option<&'a Saved> },
}

/// How the line of a commit's message begins that lists, in JSON, the files that were skipped.
const SKIPPED: &str = "Skipped: ";

impl Saved {
    /// Saves the state as git sees it. It returns why some files could not be read, if so.
    pub async fn take(
        git: &Git,
        private: &[String],
        skip: Skip<'_>,
        message: &str,
    ) -> Result<(Self, Option<Error>)> {
        Self::take_with(git, private, message, How::AsGitSeesIt(skip)).await
    }

    /// As [`take`](Self::take), for another worktree to begin from.
    pub async fn take_for_fork(git: &Git, private: &[String], skip: Skip<'_>) -> Result<Self> {
        Ok(Self::take_with(git, private, "Fork", How::ForFork(skip)).await?.0)
    }

    /// Saves, byte for byte, a working tree that is about to be deleted, or to be put back to the
    /// state that is `coming`. That includes the ignored files which would be replaced.
    pub async fn take_exactly(
        git: &Git,
        private: &[String],
        message: &str,
        coming: Option<&Self>,
    ) -> Result<Self> {
        match Self::take_with(git, private, message, How::Exactly { coming }).await? {
            (saved, None) => Ok(saved),
            (_, Some(error)) => Err(error.context("not every file can be saved")),
        }
    }

    async fn take_with(
        git: &Git,
        private: &[String],
        message: &str,
        how: How<'_>,
    ) -> Result<(Self, Option<Error>)> {
        let (index, head) = tokio::try_join!(ScratchIndex::copy(git), git.commit("HEAD"))?;
        index.unstage(private).await?;
        let skip = match how {
            How::AsGitSeesIt(skip) | How::ForFork(skip) => skip,
            How::Exactly { coming: Some(coming) } => Skip::These(&coming.skipped(git).await?),
            How::Exactly { coming: None } => Skip::Nothing,
        };
        // An index in the middle of a merge is no tree. The files then stand in for it.
        let (staged, inputs) = tokio::join!(index.staged_tree(), AddInputs::of(&index, skip));
        let (staged, inputs) = (staged?, inputs?);
        if matches!(how, How::Exactly { .. }) {
            index.include_hidden_changes().await?;
        }
        let mut files = Files::add_to(index, inputs, private, skip).await?;
        if let How::Exactly { coming: Some(coming) } = how {
            files.include(&files.in_the_way_of(&coming.tree).await?).await?;
        }
        if staged.is_none() && matches!(how, How::ForFork(_) | How::Exactly { coming: None }) {
            files.leave_out_their_side(git).await?;
        }
        let Files { tree, incomplete, skipped, .. } = files;
        let bytes = match (how, &head) {
            (How::Exactly { .. }, Some(head)) => exact_bytes(git, head, &tree).await?,
            _ => None,
        };
        let staged = git
            .record(staged.as_ref().unwrap_or(&tree), bytes.as_deref().as_slice(), "Index")
            .await?;
        let parents: Vec<_> = [&staged].into_iter().chain(&head).map(String::as_str).collect();
        let commit = git.record(&tree, &parents, &with_skipped(message, skipped)).await?;
        Ok((Self { commit, tree, head }, incomplete))
    }

    /// The files that were there, and were left out for their size.
    pub async fn skipped(&self, git: &Git) -> Result<Vec<String>> {
        let commit = git.run(&["cat-file", "commit", &self.commit]).await?;
        let listed = commit.lines().find_map(|line| line.strip_prefix(SKIPPED));
        Ok(listed.and_then(|listed| serde_json::from_str(listed).ok()).unwrap_or_default())
    }

    /// The same files, once they are all in the commit `head`.
    pub async fn committed_as(&self, git: &Git, head: &str, message: &str) -> Result<Self> {
        Self::of_clean(git, head, &with_skipped(message, self.skipped(git).await?)).await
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
        let show = [
            "rev-list",
            "--no-walk",
            "--ignore-missing",
            "--no-commit-header",
            "--format=%H %T %P",
        ];
        let shown = git.line(&[&show[..], &["--end-of-options", name, "--"]].concat()).await?;
        let mut fields = shown.split_whitespace().map(str::to_owned);
        let (commit, tree, head) = (fields.next(), fields.next(), fields.nth(1));
        Ok(commit.zip(tree).map(|(commit, tree)| Self { commit, tree, head }))
    }

    /// Puts the files, the index and the current branch back. Doing it twice does no harm.
    pub async fn restore(&self, git: &Git, private: &[String]) -> Result<()> {
        self.replace(git, Files::read(git, private).await?).await
    }

    /// The files that going back to this state would replace, in the working tree that it was saved
    /// from. What was ignored or skipped then is not among them, whatever has become of it.
    pub async fn files_to_replace(&self, git: &Git, private: &[String]) -> Result<Files> {
        let mut files =
            Files::read_but(git, private, Skip::These(&self.skipped(git).await?)).await?;
        files.spare_ignored_by(&self.tree).await.map(|()| files)
    }

    /// As [`restore`](Self::restore), over `files` that have been read already.
    pub async fn replace(&self, git: &Git, files: Files) -> Result<()> {
        files.replace_with(&self.tree).await?;
        git.run(&["merge", "--quit"]).await?;
        if let Some(head) = &self.head {
            git.run(&["update-ref", "-m", "hostler: restore", "HEAD", head]).await?;
        }
        // An undo must succeed when a lock on the index was what failed the change.
        let staged = git.tree_of(&format!("{}^1", self.commit)).await?;
        if ScratchIndex::copy(git).await?.staged_tree().await?.as_ref() != Some(&staged) {
            git.run(&["read-tree", "-i", "--reset", &staged]).await?;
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

fn with_skipped(message: &str, skipped: Vec<String>) -> String {
    match skipped.is_empty() {
        true => message.to_owned(),
        false => format!("{message}\n\n{SKIPPED}{}", serde_json::Value::from(skipped)),
    }
}

/// A commit of the changed files that a checkout of `tree` would not bring back as they are. A file
/// that a filter encrypts comes back the same, so its plain text is never stored.
async fn exact_bytes(git: &Git, head: &str, tree: &str) -> Result<Option<String>> {
    let mut paths = changed_paths(git, head, tree).await?;
    paths.retain(|path| git.dir().join(path).symlink_metadata().is_ok_and(|file| file.is_file()));
    let converts_all =
        git.ask(&["config", "--get", "core.autocrlf"]).await?.is_some_and(|value| value != "false");
    if !converts_all {
        // Only a file with attributes can be converted. Each is listed as path, name, value.
        let listed = git.list_paths(&["check-attr", "--all", "-z"], &paths).await?;
        paths = listed.into_iter().step_by(3).collect();
        paths.dedup();
    }
    if paths.is_empty() {
        return Ok(None);
    }
    let (index, copies) = (ScratchIndex::copy(git).await?, temporary_dir()?);
    index.git.run(&["read-tree", tree]).await?;
    let paths = index.git.list_paths(&["ls-files", "-z"], &paths).await?;
    let prefix = format!("--prefix={}/", copies.path().display());
    index.git.on_paths(&["checkout-index", &prefix], &paths).await?;
    let dir = git.dir().to_owned();
    let differing = blocking(move || {
        let is_same = |path: &String| {
            let (file, copy) = (dir.join(path), copies.path().join(path));
            let length = |file: &std::path::Path| file.metadata().ok().map(|file| file.len());
            length(&file) == length(&copy) && is_start_of(&file, &copy).unwrap_or(false)
        };
        Ok(paths.into_iter().filter(|path| !is_same(path)).collect::<Vec<_>>())
    });
    let differing = differing.await?;
    if differing.is_empty() {
        return Ok(None);
    }
    index.git.run(&["read-tree", "--empty"]).await?;
    for batch in differing.chunks(BATCH) {
        let batch: Vec<_> = batch.iter().map(String::as_str).collect();
        let blobs = git
            .run(&[&["hash-object", "-w", "--no-filters", "--"], batch.as_slice()].concat())
            .await?;
        let mut add = vec!["update-index", "--add"];
        add.extend(
            blobs.lines().zip(batch).flat_map(|(blob, path)| ["--cacheinfo", "100644", blob, path]),
        );
        index.git.run(&add).await?;
    }
    git.record(&index.git.line(&["write-tree"]).await?, &[], "Exact bytes").await.map(Some)
}
