//! A working tree's files, tracked and untracked, as a git tree.

use std::{collections::HashSet, fs, io, path::Path};

use tempfile::TempDir;

use super::{
    conflicts::untouched,
    diff::added_paths,
    git::{BATCH, Git, failure, pathspec},
    state::State,
    switch::{Journal, is_file},
};
use crate::{
    model::{Error, Result, limits},
    os,
};

/// Git gives up when a file vanishes under it, as an agent's do.
const READS: usize = 4;
const UNTRACKED: [&str; 4] = ["ls-files", "--others", "--exclude-standard", "-z"];
/// Each is named on git's command line.
const LARGE_FILES_SKIPPED: usize = 500;

pub(super) fn temporary_dir() -> Result<TempDir> {
    tempfile::tempdir().map_err(|error| Error::io("make a temporary directory", error))
}

/// A copy of a working tree's index. The copy spares hashing the files that have not changed.
pub struct ScratchIndex {
    /// Git that uses it.
    pub git: Git,
    _dir: TempDir,
}

impl ScratchIndex {
    pub async fn copy(git: &Git) -> Result<Self> {
        let own = git.own_file("index").await?;
        // To write a split index, git may delete the shared half that the real one needs.
        let git = git.configured(&["core.splitIndex=false", "index.sparse=false"]);
        os::tasks::blocking(move || {
            let dir = temporary_dir()?;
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
                _ => Ok(Self {
                    git: git.with("GIT_INDEX_FILE", &index.to_string_lossy()),
                    _dir: dir,
                }),
            }
        })
        .await
    }

    /// The tree of what is staged; none if the index has conflicts.
    pub async fn staged_tree(&self) -> Result<Option<String>> {
        let written = self.git.attempt(&["write-tree"]).await?;
        Ok(written
            .status
            .success()
            .then(|| String::from_utf8_lossy(&written.stdout).trim().to_owned()))
    }

    /// Under `core.ignoreStat`, git marks every file that it writes as one never to look at again.
    async fn distrust_ignore_stat(&mut self) -> Result<()> {
        self.git = self.git.configured(&["core.ignoreStat=false"]);
        let entries = self.git.list(&["ls-files", "-v", "-z"]).await?;
        let paths: Vec<_> = entries
            .iter()
            .filter_map(|entry| entry.strip_prefix("h "))
            .map(str::to_owned)
            .collect();
        self.git.on_paths(&["update-index", "--no-assume-unchanged"], &paths).await
    }

    /// Takes the `private` paths out, but for files that are in a commit already. A project may
    /// begin to track a file that was copied, and edits to it are then work like any other.
    pub async fn unstage(&self, private: &[String]) -> Result<()> {
        for batch in private.chunks(BATCH) {
            if self.git.list_paths(&["ls-files", "-z"], batch).await?.is_empty() {
                continue;
            }
            let mut specs: Vec<_> = batch.iter().map(|path| pathspec(path)).collect();
            for side in ["HEAD", "MERGE_HEAD"] {
                let Some(side) = self.git.commit(side).await? else { continue };
                let list = ["ls-tree", "-r", "--name-only", "-z", &side];
                let tracked = self.git.list_paths(&list, batch).await?;
                specs.extend(tracked.iter().map(|path| format!(":(exclude,literal){path}")));
            }
            let reset =
                ["reset", "--quiet", "--"].into_iter().chain(specs.iter().map(String::as_str));
            self.git.run(&reset.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    /// Has git look at the files that it was told to assume unchanged, or to skip.
    pub async fn include_hidden_changes(&self) -> Result<()> {
        let entries = self.git.list(&["ls-files", "-v", "-z"]).await?;
        let marked = entries.iter().filter_map(|entry| entry.split_once(' '));
        let paths: Vec<_> = marked
            .filter(|(mark, path)| {
                matches!(*mark, "h" | "s" | "S") && self.git.dir().join(path).is_file()
            })
            .map(|(_, path)| path.to_owned())
            .collect();
        self.git.on_paths(&["update-index", "--no-assume-unchanged"], &paths).await?;
        self.git.on_paths(&["update-index", "--no-skip-worktree"], &paths).await
    }
}

/// The files that are not read, besides the ignored and the private ones.
#[derive(Clone, Copy)]
pub enum Skip<'a> {
    Nothing,
    /// The untracked ones that are too large for a turn's checkpoint.
    Large,
    These(&'a [String]),
}

/// What `git add` needs to know about a working tree first. The lookups only read the index, so
/// they can run beside other commands.
pub(super) struct AddInputs {
    ignores_stat: bool,
    /// Listed only if the large ones are to be skipped.
    untracked: Option<Vec<String>>,
}

impl AddInputs {
    pub(super) async fn of(index: &ScratchIndex, skip: Skip<'_>) -> Result<Self> {
        let untracked = async {
            match skip {
                Skip::Large => index.git.list(&UNTRACKED).await.map(Some),
                Skip::Nothing | Skip::These(_) => Ok(None),
            }
        };
        let (untracked, ignores_stat) =
            tokio::try_join!(untracked, index.git.is_set("core.ignoreStat"))?;
        Ok(Self { ignores_stat, untracked })
    }
}

pub struct Files {
    pub tree: String,
    /// Why some files are not in the tree.
    pub incomplete: Option<Error>,
    /// Those that were skipped on purpose.
    pub skipped: Vec<String>,
    index: ScratchIndex,
}

impl Files {
    /// Reads the files now, but for ignored ones and the `private` paths.
    pub async fn read(git: &Git, private: &[String]) -> Result<Self> {
        Self::read_but(git, private, Skip::Nothing).await
    }

    pub async fn read_but(git: &Git, private: &[String], skip: Skip<'_>) -> Result<Self> {
        let index = ScratchIndex::copy(git).await?;
        let inputs = AddInputs::of(&index, skip).await?;
        Self::add_to(index, inputs, private, skip).await
    }

    pub(super) async fn add_to(
        mut index: ScratchIndex,
        AddInputs { ignores_stat, untracked }: AddInputs,
        private: &[String],
        skip: Skip<'_>,
    ) -> Result<Self> {
        if ignores_stat {
            index.distrust_ignore_stat().await?;
        }
        // `--all` would search every directory for untracked files a second time.
        let which =
            if untracked.as_ref().is_some_and(Vec::is_empty) { "--update" } else { "--all" };
        let skipped = match skip {
            Skip::Nothing | Skip::These([]) => Vec::new(),
            Skip::Large => large_files(&index.git, untracked.unwrap_or_default()).await?,
            Skip::These(paths) => {
                index.git.on_paths(&["update-index", "--force-remove"], paths).await?;
                index.git.list_paths(&UNTRACKED, paths).await?
            }
        };
        let excluded: Vec<_> =
            skipped.iter().map(|path| format!(":(exclude,literal){path}")).collect();
        let mut add =
            vec!["-c", "core.safecrlf=false", "add", which, "--sparse", "--ignore-errors", "--"];
        add.extend(excluded.iter().map(String::as_str));
        let mut added = index.git.attempt(&add).await?;
        for _ in 1..READS {
            if !added.status.success() {
                added = index.git.attempt(&add).await?;
            }
        }
        let incomplete = match added.status.code() {
            Some(0) => None,
            Some(1) => Some(failure(&add, &added)),
            _ => return Err(index.git.name_full_disk(failure(&add, &added))),
        };
        index.unstage(private).await?;
        Ok(Self { tree: index.git.line(&["write-tree"]).await?, incomplete, skipped, index })
    }

    /// What is on disk and was not read, being ignored, where `tree` has a file. Git would overwrite
    /// it without a word.
    pub async fn in_the_way_of(&self, tree: &str) -> Result<Vec<String>> {
        in_the_way(&self.index.git, &self.tree, tree).await
    }

    /// Reads these files too, even if they are ignored.
    pub(super) async fn include(&mut self, paths: &[String]) -> Result<()> {
        self.change(&["-c", "core.safecrlf=false", "add", "--force", "--sparse"], paths).await
    }

    /// Leaves out the files that `tree` ignores. That it lacks them does not say that they were
    /// not there.
    pub(super) async fn spare_ignored_by(&mut self, tree: &str) -> Result<()> {
        let mut spared = added_paths(&self.index.git, tree, &self.tree).await?;
        if spared.is_empty() {
            return Ok(());
        }
        // Git reads the rules from a working tree, so they get one of their own.
        let (dir, then) = (temporary_dir()?, ScratchIndex::copy(&self.index.git).await?);
        let work_tree = dir.path().to_string_lossy();
        then.git.run(&["read-tree", tree]).await?;
        let rules = then.git.list(&["ls-files", "-z", "--", ":(glob)**/.gitignore"]).await?;
        then.git.on_paths(&["checkout-index", &format!("--prefix={work_tree}/")], &rules).await?;
        let list = ["ls-files", "--cached", "--ignored", "--exclude-standard", "-z"];
        let ignored = self.index.git.with("GIT_WORK_TREE", &work_tree).list(&list).await?;
        let ignored: HashSet<_> = ignored.into_iter().collect();
        spared.retain(|path| ignored.contains(path));
        self.change(&["update-index", "--force-remove"], &spared).await
    }

    /// Leaves out the files that only the other side of an unresolved conflict has. An archive or a
    /// fork forgets the merge, so they would look like the session's own choice. Without them, the
    /// next merge finds the conflict again.
    pub(super) async fn leave_out_their_side(&mut self, git: &Git) -> Result<()> {
        let state = State::read(git).await?;
        let mut paths = untouched(git, &state, &self.tree).await?;
        paths.retain(|path| matches!(state.unmerged.get(path), Some([_, None, _])));
        self.change(&["update-index", "--force-remove"], &paths).await
    }

    async fn change(&mut self, command: &[&str], paths: &[String]) -> Result<()> {
        if !paths.is_empty() {
            self.index.git.on_paths(command, paths).await?;
            self.tree = self.index.git.line(&["write-tree"]).await?;
        }
        Ok(())
    }

    /// Changes the files into those of `tree`. Only the ones that differ are written, and if one
    /// of those has changed since it was read, none is.
    pub async fn replace_with(&self, tree: &str) -> Result<()> {
        let (git, journal) = (&self.index.git, Journal::of_worktree(&self.index.git));
        let Err(error) = journal.switch(git, &self.tree, tree).await else {
            return journal.close().await;
        };
        if let Err(error) = journal.undo(&git.for_tidying()).await {
            tracing::warn!("the undo is left to the worktree's next use: {error}");
        }
        Err(error)
    }
}

async fn large_files(git: &Git, mut paths: Vec<String>) -> Result<Vec<String>> {
    let dir = git.dir().to_owned();
    os::tasks::blocking(move || {
        let is_large = |file: fs::Metadata| file.len() > limits::CHECKPOINT_FILE_BYTES as u64;
        paths.retain(|path| dir.join(path).symlink_metadata().is_ok_and(is_large));
        paths.truncate(LARGE_FILES_SKIPPED);
        Ok(paths)
    })
    .await
}

/// The files on disk that `from` lacks, and that a change to `to` would overwrite or delete. Git
/// does that without a word if they are ignored.
pub(super) async fn in_the_way(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    let going: HashSet<_> = added_paths(git, to, from).await?.into_iter().collect();
    let (dir, coming) = (git.dir().to_owned(), added_paths(git, from, to).await?);
    let (mut found, directories) = os::tasks::blocking(move || {
        let (mut files, mut directories) = (Vec::new(), Vec::new());
        for path in coming {
            // A file may also stand where `to` has a directory.
            let mut above = Path::new(&path).ancestors().filter_map(Path::to_str);
            match above.find(|path| is_file(&dir, path)) {
                Some(file) => files.push(file.to_owned()),
                None if dir.join(&path).is_dir() => directories.push(path),
                None => {}
            }
        }
        Ok((files, directories))
    })
    .await?;
    for directory in directories {
        let kind = git.line(&["--literal-pathspecs", "ls-tree", to, "--", &directory]).await?;
        // A submodule leaves its directory as it is.
        if !kind.starts_with("160000") {
            let inside = ["--literal-pathspecs", "ls-files", "--others", "-z", "--", &directory];
            found.extend(git.list(&inside).await?);
        }
    }
    found.retain(|path| !going.contains(path));
    found.dedup();
    Ok(found)
}
