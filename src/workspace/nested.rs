//! Repositories inside a worktree. A tree names the commit of one, and holds none of its files.

use std::path::Path;

use super::git::Git;
use crate::model::{Code, Error, Result};

/// The paths at which `to` has another commit than `from`, each with that commit.
pub(super) async fn changed_gitlinks(
    git: &Git,
    from: &str,
    to: &str,
) -> Result<Vec<(String, String)>> {
    let changes =
        git.list(&["diff-tree", "-r", "-z", "--ignore-submodules=none", from, to]).await?;
    let gitlink = |[fields, path]: &[String; 2]| match fields.split(' ').collect::<Vec<_>>()[..] {
        [_, "160000", _, commit, _] => Some((path.clone(), commit.to_owned())),
        _ => None,
    };
    Ok(changes.as_chunks().0.iter().filter_map(gitlink).collect())
}

/// The paths that the `.gitmodules` of `tree` names.
pub(super) async fn submodule_paths(git: &Git, tree: &str) -> Result<Vec<String>> {
    let file = format!("{tree}:.gitmodules");
    let list = ["config", "--blob", &file, "-z", "--get-regexp", r"^submodule\..*\.path$"];
    let entries = git.ask(&list).await?.unwrap_or_default();
    let paths = entries.split('\0').filter_map(|entry| Some(entry.split_once('\n')?.1));
    Ok(paths.map(|path| path.trim_end_matches('/').to_owned()).collect())
}

fn checked_out(git: &Git, path: &str) -> Option<Git> {
    let dir = git.dir().join(path);
    dir.join(".git").exists().then(|| git.in_other_repository(&dir))
}

/// Whether the submodule at `path` has `commit`, and neither a remote nor the user's clone does.
pub(super) async fn is_only_here(
    git: &Git,
    source: &Path,
    path: &str,
    commit: &str,
) -> Result<bool> {
    match checked_out(git, path) {
        Some(inner) if inner.commit(commit).await?.is_some() => {
            has_own_commits(&inner, &source.join(path), commit).await
        }
        _ => Ok(false),
    }
}

/// Whether tracked files of the submodule at `path` have been changed.
pub(super) async fn has_edits(git: &Git, path: &str) -> Result<bool> {
    let Some(inner) = checked_out(git, path) else { return Ok(false) };
    let status = ["status", "--porcelain", "-uno", "--ignore-submodules=untracked"];
    Ok(!inner.run(&status).await?.is_empty())
}

/// The untracked files of the submodules of `tree`.
pub async fn untracked_in_submodules(git: &Git, tree: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    if !git.dir().join(".gitmodules").exists() {
        return Ok(found);
    }
    for path in submodule_paths(git, tree).await? {
        let Some(inner) = checked_out(git, &path) else { continue };
        let names = inner.list(&["ls-files", "--others", "--exclude-standard", "-z"]).await?;
        found.extend(names.iter().map(|name| format!("{path}/{name}")));
    }
    Ok(found)
}

/// Refuses if a repository inside the worktree has work that exists nowhere else: `tree` is
/// the worktree's files.
pub async fn check_keepable(git: &Git, source: &Path, tree: &str) -> Result<()> {
    let entries = git.list(&["ls-tree", "-r", "-z", tree]).await?;
    let nested =
        entries.iter().filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
    for path in nested.filter(|path| git.dir().join(path).join(".git").exists()) {
        let inner = git.in_other_repository(&git.dir().join(path));
        let changes = inner
            .run(&["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"])
            .await?;
        let has_own_commits = has_own_commits(&inner, &source.join(path), "--all").await?;
        let is_submodule = inner.dir().join(".git").is_file();
        if !changes.is_empty() || has_own_commits || !is_submodule {
            let message =
                format!("not all of the work can be kept: {path} is a repository of its own");
            let hint = format!("push its work, or move it out of {}", git.dir().display());
            return Err(Error::new(Code::UnmergedWork, message).with_hint(hint));
        }
    }
    Ok(())
}

/// Whether `tips` reach commits that neither a remote nor the user's own `clone` has.
async fn has_own_commits(git: &Git, clone: &Path, tips: &str) -> Result<bool> {
    const LOOKED_AT: usize = 1000;
    let most = format!("--max-count={LOOKED_AT}");
    let unpushed = git.run(&["rev-list", &most, tips, "--not", "--remotes", "--tags"]).await?;
    let unpushed: Vec<_> = unpushed.lines().collect();
    if unpushed.is_empty() || unpushed.len() == LOOKED_AT || !clone.join(".git").exists() {
        return Ok(!unpushed.is_empty());
    }
    let find = [&["rev-list", "--no-walk"], &unpushed[..], &["--"]].concat();
    Ok(!git.at(clone).attempt(&find).await?.status.success())
}
