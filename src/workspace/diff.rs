//! What differs between two commits or trees.

use super::git::Git;
use crate::model::{Code, Diff, DiffSide, Error, FileChange, Result, limits, node::DiffExtent};

/// With no `base`, everything in `to` is new. It uses plumbing, so that no setting of the user's
/// changes the format or runs a program.
pub async fn diff(git: &Git, base: Option<String>, to: &str, extent: &DiffExtent) -> Result<Diff> {
    let base = match base {
        Some(base) => base,
        None => git.line(&["hash-object", "-t", "tree", "/dev/null"]).await?,
    };
    if let Some((path, side)) = &extent.content {
        let tree = if *side == DiffSide::Old { &base } else { to };
        let content = Some(read_file(git, tree, path).await?);
        return Ok(Diff { base, files: Vec::new(), patch: String::new(), stale: false, content });
    }
    let compare = |format| {
        let command =
            ["-c", "core.quotePath=false", "diff-tree", "-r", "-M", format, "-z", &base, to, "--"];
        command.into_iter().chain(extent.paths.iter().map(String::as_str)).collect::<Vec<_>>()
    };
    let (patch, counts) = (compare("--patch"), compare("--numstat"));
    let patch = async { if extent.with_patch { git.run(&patch).await } else { Ok(String::new()) } };
    let (patch, counts) = tokio::try_join!(patch, git.run(&counts))?;
    Ok(Diff { base, files: parse_numstat(&counts), patch, stale: false, content: None })
}

/// As git stores it, so a link gives its target's path and is not followed.
async fn read_file(git: &Git, tree: &str, path: &str) -> Result<Vec<u8>> {
    let list = ["--literal-pathspecs", "ls-tree", "--full-tree", "-l", "-z", tree, "--", path];
    let entry = git.list(&list).await?.into_iter().find_map(|entry| {
        let (about, _) = entry.split_once('\t').filter(|(_, name)| *name == path)?;
        let [_, "blob", id, bytes] = about.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((id.to_owned(), bytes.parse::<usize>().ok()?))
    });
    match entry {
        None => {
            Err(Error::new(Code::NotFound, format!("that side of the diff has no file `{path}`")))
        }
        Some((_, bytes)) if bytes > limits::DIFF_FILE_BYTES => {
            Err(Error::too_large("the file", bytes, limits::DIFF_FILE_BYTES))
        }
        Some((id, _)) => git.bytes(&["cat-file", "blob", &id]).await,
    }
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
