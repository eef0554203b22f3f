//! What differs between two commits or trees.

use super::git::Git;
use crate::model::{Diff, FileChange, Result};

/// With no `base`, everything in `to` is new. It uses plumbing, so that no setting of the user's
/// changes the format or runs a program.
pub async fn diff(git: &Git, base: Option<String>, to: &str, with_patch: bool) -> Result<Diff> {
    let base = match base {
        Some(base) => base,
        None => git.line(&["hash-object", "-t", "tree", "/dev/null"]).await?,
    };
    let compare =
        |format| ["-c", "core.quotePath=false", "diff-tree", "-r", "-M", format, "-z", &base, to];
    let (patch, counts) = (compare("--patch"), compare("--numstat"));
    let patch = async { if with_patch { git.run(&patch).await } else { Ok(String::new()) } };
    let (patch, counts) = tokio::try_join!(patch, git.run(&counts))?;
    Ok(Diff { base, files: parse_numstat(&counts), patch, stale: false })
}

pub async fn changed_paths(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    git.list(&["diff-tree", "-r", "--name-only", "-z", from, to]).await
}

/// The paths that `to` has and `from` has not.
pub(super) async fn added_paths(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    git.list(&["diff-tree", "-r", "--name-only", "--diff-filter=A", "-z", from, to]).await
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

/// Whatever is read reads the same when it is written as git would.
#[cfg(any(test, fuzzing))]
pub fn fuzz_numstat(output: &[u8]) {
    let files = parse_numstat(&String::from_utf8_lossy(output));
    let count = |lines: Option<u64>| lines.map_or("-".to_owned(), |lines| lines.to_string());
    let entry = |file: &FileChange| {
        let from = file.old_path.as_ref().map(|old| format!("\0{old}\0")).unwrap_or_default();
        format!("{}\t{}\t{from}{}\0", count(file.added), count(file.removed), file.path)
    };
    assert_eq!(parse_numstat(&files.iter().map(entry).collect::<String>()), files);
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
