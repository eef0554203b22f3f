//! Merging trees without a working tree, and telling whether a target has a change.

use super::git::{Git, failure};
use crate::model::Result;

/// The tree that has both `ours` and what `theirs` changed since `base`, or the paths that
/// conflict. It touches no working tree.
pub async fn three_way(
    git: &Git,
    base: &str,
    ours: &str,
    theirs: &str,
) -> Result<Result<String, Vec<String>>> {
    let (tree, conflicts) = merge_from(git, base, ours, theirs).await?;
    Ok(conflicts.map_or(Ok(tree), Err))
}

/// As [`three_way`], with the tree that has the conflicts marked.
pub(super) async fn merge_from(
    git: &Git,
    base: &str,
    ours: &str,
    theirs: &str,
) -> Result<(String, Option<Vec<String>>)> {
    let [base, ours, theirs] = git.trees_of([base, ours, theirs]).await?;
    if base == ours || ours == theirs {
        return Ok((theirs, None));
    } else if base == theirs {
        return Ok((ours, None));
    }
    // Stand-ins with only this base in common, since `--merge-base` needs a later git.
    let base = git.record(&base, &[], "Base").await?;
    let parents = [base.as_str()];
    let (ours, theirs) = tokio::try_join!(
        git.record(&ours, &parents, "Ours"),
        git.record(&theirs, &parents, "Theirs")
    )?;
    merge_tree(git, &ours, &theirs).await
}

/// The tree that `git merge` would write for two commits, and its conflicts if it has any.
pub(super) async fn merge_tree(
    git: &Git,
    ours: &str,
    theirs: &str,
) -> Result<(String, Option<Vec<String>>)> {
    let args = ["merge-tree", "--write-tree", "--name-only", "-z", ours, theirs];
    let output = git.attempt(&args).await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let (files, messages) = printed.split_once("\0\0").unwrap_or((&printed, ""));
    let mut entries = files.split_terminator('\0').map(str::to_owned);
    match (output.status.code(), entries.next()) {
        (Some(0), Some(tree)) => Ok((tree, None)),
        (Some(1), Some(tree)) => {
            // A file that had to make way for a directory is listed with a side's name added.
            let own_name = |path: String| {
                let ends = [ours, theirs].map(|side| path.strip_suffix(&format!("~{side}")));
                ends.into_iter().flatten().next().unwrap_or(&path).to_owned()
            };
            let mut paths: Vec<_> = entries.map(own_name).collect();
            // A directory that was renamed in two ways has no such file. Its message names it.
            if paths.is_empty() {
                paths.extend(messages.split('\0').nth(1).map(str::to_owned));
            }
            paths.dedup();
            Ok((tree, Some(paths)))
        }
        _ => Err(git.name_full_disk(failure(&args, &output))),
    }
}

/// Whether `target` has all that `work` changed since `base`: merged, rebased or squashed.
pub async fn is_in(git: &Git, (base, work): (&str, &str), target: &str) -> Result<bool> {
    match three_way(git, base, target, work).await? {
        Ok(merged) => Ok(merged == git.tree_of(target).await?),
        Err(_) => was_taken(git, (base, work), target).await,
    }
}

/// For work that conflicts with `target`: whether a commit there took all of it, and later ones
/// changed the same lines again.
pub async fn was_taken(git: &Git, (base, work): (&str, &str), target: &str) -> Result<bool> {
    let squashed = git.record(&format!("{work}^{{tree}}"), &[base], "Squashed").await?;
    let both = format!("{target}...{squashed}");
    let alike = ["rev-list", "--cherry-mark", "--left-only", "--no-merges", &both, "--not", base];
    for commit in git.run(&alike).await?.lines().filter_map(|line| line.strip_prefix('=')) {
        // Git's comparison of patches ignores white space.
        if three_way(git, base, commit, work).await? == Ok(git.tree_of(commit).await?) {
            return Ok(true);
        }
    }
    Ok(false)
}
