//! A worktree's work, committed or not, and how it stands to the branch that it is meant for.

use super::{
    diff::changed_paths,
    files::Files,
    git::{Git, failure},
};
use crate::model::{Code, Error, Result, node::Checkout, some_of};

/// Something that git is in the middle of.
pub enum Unfinished {
    /// A merge of this commit, whose conflicts are resolved.
    Merge(String),
    Conflicts(Vec<String>),
    Other(&'static str),
}

impl Unfinished {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Merge(_) | Self::Conflicts(_) => "a merge",
            Self::Other(what) => what,
        }
    }
}

impl From<Unfinished> for Error {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::Conflicts(paths) => conflict(paths, "still have conflict markers"),
            Unfinished::Merge(_) => {
                Self::new(Code::InvalidState, "the worktree is in the middle of a merge")
            }
            Unfinished::Other(what) => {
                Self::new(Code::InvalidState, format!("the worktree is in the middle of {what}"))
            }
        }
    }
}

pub fn conflict(files: Vec<String>, what: &str) -> Error {
    let message = format!("these files {what}: {}", some_of(&files, 20));
    Error { files, ..Error::new(Code::MergeConflict, message) }
}

pub async fn unfinished(git: &Git) -> Result<Option<Unfinished>> {
    let merge_head = git.own_file("MERGE_HEAD").await?;
    let others = [
        ("rebase-merge", "a rebase"),
        ("rebase-apply", "a rebase"),
        ("CHERRY_PICK_HEAD", "a cherry-pick"),
        ("REVERT_HEAD", "a revert"),
    ];
    if let Some((_, what)) =
        others.into_iter().find(|(file, _)| merge_head.with_file_name(file).exists())
    {
        return Ok(Some(Unfinished::Other(what)));
    }
    if !merge_head.exists() {
        return Ok(None);
    }
    // By their content: an agent may resolve a file and not stage it, or stage it unresolved.
    let mut paths = git.list(&["diff-index", "--name-only", "-z", "HEAD", "--"]).await?;
    let dir = git.dir().to_owned();
    let mut paths = crate::os::tasks::blocking(move || {
        paths.retain(|path| {
            let text = std::fs::read(dir.join(path)).unwrap_or_default();
            text.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< HEAD"))
        });
        Ok(paths)
    })
    .await?;
    paths.dedup();
    Ok(if paths.is_empty() {
        git.commit("MERGE_HEAD").await?.map(Unfinished::Merge)
    } else {
        Some(Unfinished::Conflicts(paths))
    })
}

pub struct Work {
    /// Git in the working tree.
    pub git: Git,
    pub files: Files,
    /// HEAD, and the other side of a merge that is resolved but not committed.
    pub parents: Vec<String>,
    /// Where the work that has not landed begins.
    pub base: Option<String>,
}

impl Work {
    /// The work in the working tree as it is now, measured against the commit `target`.
    pub async fn read(git: &Git, checkout: &Checkout, target: Option<&str>) -> Result<Self> {
        let git = git.at(&checkout.path).at_root().await?;
        let (files, head, merging) = tokio::try_join!(
            Files::read(&git, &checkout.private),
            git.commit("HEAD"),
            git.commit("MERGE_HEAD")
        )?;
        let parents: Vec<_> = head.into_iter().chain(merging).collect();
        let base = Self::base(&git, checkout, &parents, target).await?;
        Ok(Self { git, files, parents, base })
    }

    /// The recorded base, unless the work has since taken in more of its target, or left that
    /// base behind.
    pub async fn base(
        git: &Git,
        checkout: &Checkout,
        tips: &[String],
        target: Option<&str>,
    ) -> Result<Option<String>> {
        let (Some(recorded), Some(target), Some(head)) = (&checkout.base, target, tips.first())
        else {
            return Ok(checkout.base.clone());
        };
        let mut args = vec!["merge-base", target];
        args.extend(tips.iter().map(String::as_str));
        let Some(shared) = git.ask(&args).await? else { return Ok(checkout.base.clone()) };
        let is_later =
            git.is_ancestor(recorded, &shared).await? || !git.is_ancestor(recorded, head).await?;
        Ok(Some(if is_later { shared } else { recorded.clone() }))
    }
}

/// Whether `target` has all that `tree` changed since `base`: merged, rebased or squashed.
/// `merged` is the tree that merging them gives, unless they conflict.
pub async fn is_in(
    git: &Git,
    (base, tree): (&str, &str),
    merged: Option<&str>,
    target: &str,
) -> Result<bool> {
    if merged == Some(&git.tree_of(target).await?) {
        return Ok(true);
    }
    // The target may have changed the same lines again since it took the work.
    let squashed = git.record(tree, &[base], "Squashed").await?;
    Ok(git.run(&["cherry", target, &squashed, base]).await?.starts_with('-'))
}

/// The files of `tree` that differ from `target` and have the markers of a merge of a commit id,
/// which is how [`Work::merge_in`] merges.
pub async fn marked_files(git: &Git, target: &str, tree: &str) -> Result<Vec<String>> {
    let grep = ["grep", "--no-color", "-I", "-l", "-z", "-E", "^>>>>>>> [0-9a-f]{40}", tree, "--"];
    let Some(found) = git.ask(&grep).await? else { return Ok(Vec::new()) };
    let mut paths = changed_paths(git, target, tree).await?;
    paths.retain(|path| found.contains(&format!("{tree}:{path}\0")));
    Ok(paths)
}

/// The tree that has both `ours` and what `theirs` changed since `base`, or the paths that
/// conflict. It touches no working tree.
pub async fn three_way(
    git: &Git,
    base: &str,
    ours: &str,
    theirs: &str,
) -> Result<Result<String, Vec<String>>> {
    // Stand-ins with only this base in common, since `--merge-base` needs a later git.
    let tree = |name: &str| format!("{name}^{{tree}}");
    let base = git.record(&tree(base), &[], "Base").await?;
    let ours = git.record(&tree(ours), &[&base], "Ours").await?;
    let theirs = git.record(&tree(theirs), &[&base], "Theirs").await?;
    let args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", &ours, &theirs];
    let output = git.attempt(&args).await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut entries = printed.split('\0').filter(|entry| !entry.is_empty()).map(str::to_owned);
    match (output.status.code(), entries.next()) {
        (Some(0), Some(tree)) => Ok(Ok(tree)),
        (Some(1), Some(_)) => Ok(Err(entries.collect())),
        _ => Err(failure(&args, &output).with_hint("merging needs git 2.38 or later")),
    }
}
