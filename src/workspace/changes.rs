//! What has changed in a workspace, committed or not. The user's index is never touched.

use std::{fs, io};

use super::git::{Git, failure};
use crate::model::{Code, Diff, Error, FileChange, Result, Workspace};

/// The files of a working tree, tracked and untracked, as a git tree.
pub struct Snapshot {
    pub tree: String,
    /// Why some files are not in it.
    pub incomplete: Option<Error>,
}

pub async fn snapshot(git: &Git) -> Result<Snapshot> {
    let own_index =
        git.line(&["rev-parse", "--path-format=absolute", "--git-path", "index"]).await?;
    let scratch =
        tempfile::tempdir().map_err(|error| Error::io("make a temporary directory", error))?;
    let index = scratch.path().join("index");
    // The copy spares hashing unchanged files. Git trusts it by its time, so that is kept.
    let copied = fs::metadata(&own_index).and_then(|own| {
        fs::copy(&own_index, &index)?;
        fs::File::options().write(true).open(&index)?.set_modified(own.modified()?)
    });
    if let Some(error) = copied.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        return Err(Error::io("copy git's index", error));
    }
    let git = git.with("GIT_INDEX_FILE", &index.to_string_lossy());
    let add = ["add", "--all", "--ignore-errors"];
    let added = git.attempt(&add).await?;
    let incomplete = match added.status.code() {
        Some(0) => None,
        Some(1) => Some(failure(&add, &added)),
        _ => return Err(failure(&add, &added)),
    };
    Ok(Snapshot { tree: git.line(&["write-tree"]).await?, incomplete })
}

/// Everything that differs from where the session's work began.
pub async fn diff(git: &Git, workspace: &Workspace) -> Result<Diff> {
    let Some(repo) = workspace.repos.first() else {
        let message = format!("{} is not in a git repository", workspace.path.display());
        return Err(Error::new(Code::InvalidState, message));
    };
    let base = match &repo.base_commit {
        Some(base) => base.clone(),
        None => git.line(&["hash-object", "-t", "tree", "/dev/null"]).await?,
    };
    let tree = snapshot(git).await?.tree;
    // Plumbing, so that no setting of the user's changes the format or runs a program.
    let git = git.at(git.line(&["rev-parse", "--show-toplevel"]).await?.as_ref());
    let compare = |format| {
        ["-c", "core.quotePath=false", "diff-tree", "-r", "-M", format, "-z", &base, &tree]
    };
    let (patch, counts) = (compare("--patch"), compare("--numstat"));
    let (patch, counts) = tokio::try_join!(git.run(&patch), git.run(&counts))?;
    Ok(Diff { base, files: parse_numstat(&counts), patch })
}

/// Each entry is `added TAB removed TAB path NUL`. A rename has no path there, and two after it.
fn parse_numstat(output: &str) -> Vec<FileChange> {
    let mut fields = output.split('\0');
    let mut next = || {
        let mut entry = fields.next()?.splitn(3, '\t');
        let (added, removed) = (entry.next()?.parse().ok(), entry.next()?.parse().ok());
        let (old_path, path) = match entry.next()? {
            "" => (Some(fields.next()?.to_owned()), fields.next()?),
            path => (None, path),
        };
        Some(FileChange { path: path.to_owned(), old_path, added, removed })
    };
    std::iter::from_fn(&mut next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renames_binaries_and_odd_names_are_read() {
        let files = parse_numstat("1\t2\ta\tb\n\0-\t-\tpic\x000\t0\t\0old\0new\0");
        let read: Vec<_> =
            files.iter().map(|file| (&*file.path, file.old_path.as_deref(), file.added)).collect();
        assert_eq!(
            read,
            [("a\tb\n", None, Some(1)), ("pic", None, None), ("new", Some("old"), Some(0))]
        );
    }
}
