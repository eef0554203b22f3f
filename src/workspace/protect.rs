//! The files that `protect` names, and a merged result with those as its target has them.

use std::collections::BTreeSet;

use super::{
    files::ScratchIndex,
    git::{BATCH, Git, pathspec},
};
use crate::{
    config::REPO_FILE,
    model::{Code, Error, Result, node::Protection},
};

const LISTED: usize = 50;

/// `git` is in a worktree, and `merged` is the commit that its target's `tip` would move to.
pub async fn protection(
    git: &Git,
    patterns: &[String],
    tip: &str,
    merged: &str,
) -> Result<Protection> {
    if patterns.is_empty() {
        return Ok(Protection::default());
    }
    let index = ScratchIndex::copy(&git.configured(&["core.sparseCheckout=false"])).await?;
    let git = &index.git;
    git.run(&["read-tree", tip]).await?;
    // Otherwise one merge could lift the protection for the next.
    let with_settings = [patterns, &[format!("/{REPO_FILE}")]].concat();
    let on_target = matching(git, &with_settings).await?;
    let mut unmatched = Vec::new();
    for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
        if matching(git, std::slice::from_ref(pattern)).await?.is_empty() {
            unmatched.push(pattern.clone());
        }
    }
    git.run(&["read-tree", merged]).await?;
    let in_result = matching(git, patterns).await?;
    let (mut changed, mut added) = (differing(git, tip, merged).await?, Vec::new());
    added.extend(changed.extract_if(.., |path| !on_target.contains(path)));
    added.retain(|path| in_result.contains(path));
    let restored = take_from_target(git, tip, &changed).await?;
    let without_added = take_from_target(git, tip, &added).await?;
    changed.truncate(LISTED);
    added.truncate(LISTED);
    Ok(Protection { changed, added, restored, without_added, unmatched })
}

/// The paths in the index that the patterns name. No `.gitignore` has a say.
async fn matching(git: &Git, patterns: &[String]) -> Result<BTreeSet<String>> {
    let excludes: Vec<_> = patterns.iter().map(|pattern| format!("--exclude={pattern}")).collect();
    let mut args = vec!["ls-files", "--cached", "--ignored", "-z"];
    args.extend(excludes.iter().map(String::as_str));
    Ok(git.list(&args).await?.into_iter().collect())
}

/// `.gitmodules` could otherwise hide a submodule that was moved.
async fn differing(git: &Git, from: &str, to: &str) -> Result<Vec<String>> {
    git.list(&["diff-tree", "-r", "--name-only", "--ignore-submodules=none", "-z", from, to]).await
}

/// Makes `paths` in the index as `tip` has them, and returns a commit of the result, if there are
/// any. Whatever is in their way goes, such as a link that has replaced their directory.
async fn take_from_target(git: &Git, tip: &str, paths: &[String]) -> Result<Option<String>> {
    if paths.is_empty() {
        return Ok(None);
    }
    for batch in paths.chunks(BATCH) {
        let specs: Vec<_> = batch.iter().map(|path| pathspec(path)).collect();
        let mut args = vec!["reset", "--quiet", "--no-refresh", tip, "--"];
        args.extend(specs.iter().map(String::as_str));
        git.run(&args).await?;
    }
    let tree = git.line(&["write-tree"]).await?;
    let left: BTreeSet<_> = differing(git, tip, &tree).await?.into_iter().collect();
    if let Some(path) = paths.iter().find(|path| left.contains(*path)) {
        let message = format!("the protected file {path} could not be taken from the target");
        return Err(Error::new(Code::GitFailed, message));
    }
    git.record(&tree, &[tip], "The merged work, with protected files from its target")
        .await
        .map(Some)
}
