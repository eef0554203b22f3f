//! The one inspection that work passes before it is committed, landed or pushed.
//!
//! Each refusal says what is wrong, how to go on, and which `--allow` overrides it.

use super::{
    base::has_lost_its_parent,
    conflicts::{self, conflict},
    diff::changed_paths,
    git::Git,
    nested,
    state::State,
    target::Target,
};
use crate::model::{Allow, Code, Error, Result, Strategy, node::Checkout, some_of, word};

/// Where the work is going.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Destination {
    /// Onto the session's own branch. What only matters once the work leaves is let through.
    Commit,
    /// Onto the target, as one commit.
    Squash,
    /// Onto the target, with its history.
    History,
    /// To a remote, with its history.
    Remote,
}

impl Destination {
    pub fn of(strategy: Strategy) -> Self {
        match strategy {
            Strategy::Squash => Self::Squash,
            Strategy::Rebase | Strategy::Merge => Self::History,
        }
    }
}

pub struct Inspection<'a> {
    /// Git in the worktree, or in the repository if that is archived.
    pub git: &'a Git,
    pub checkout: &'a Checkout,
    pub destination: Destination,
    pub allowed: &'a [Allow],
    /// What git is doing in the worktree, with its files as a tree. None if it is archived.
    pub worktree: Option<(&'a State, &'a str)>,
    /// The work is the change from `base` to `tree`, and has the history of `parents`.
    pub base: &'a str,
    pub tree: &'a str,
    pub parents: &'a [String],
    /// The target's tip.
    pub target: Option<&'a str>,
}

impl Inspection<'_> {
    pub async fn run(&self) -> Result<()> {
        use Allow::*;
        for kind in [Unfinished, Conflicts, Branch, Private, Nested] {
            let found = match (kind, self.destination) {
                _ if self.allowed.contains(&kind) => None,
                (Push | Protected, _) | (Branch | Private, Destination::Commit) => None,
                (Unfinished, _) => self.unfinished_operation(),
                (Conflicts, _) => self.conflicts().await?,
                (Branch, _) => self.other_branch().await?.or(self.lost_parent().await?),
                (Private, _) => self.private_files().await?,
                (Nested, _) => self.nested_repositories().await?,
            };
            match found {
                Some(error) if self.destination == Destination::Commit => return Err(error),
                Some(error) => {
                    let hint = format!("`--allow {}` overrides this", word(&kind));
                    return Err(Error { allow: Some(kind), ..error.and_hint(&hint) });
                }
                None => {}
            }
        }
        Ok(())
    }

    fn unfinished_operation(&self) -> Option<Error> {
        let (state, _) = self.worktree?;
        let (command, what) = (state.operation?, state.unfinished()?);
        let hint = match command {
            "bisect" => "end it there with `git bisect reset`".to_owned(),
            _ => format!("end it there with `git {command} --continue` or `--abort`"),
        };
        Some(refusal(format!("the worktree is in the middle of {what}"), hint))
    }

    async fn conflicts(&self) -> Result<Option<Error>> {
        let (git, mut marked, mut untouched) = (self.git, Vec::new(), Vec::new());
        let mut is_merging = false;
        if let Some((state, files)) = self.worktree {
            let unmerged: Vec<_> = state.unmerged.keys().cloned().collect();
            untouched = conflicts::untouched(git, state, files).await?;
            let had = conflicts::count_markers(git, "HEAD", &unmerged).await?;
            let mut counts = conflicts::count_markers(git, files, &unmerged).await?;
            counts.retain(|path, count| untouched.contains(path) || had.get(path) < Some(count));
            marked.extend(counts.into_keys());
            is_merging = state.merging.is_some();
        }
        // A commit cannot be told to allow markers, and an edit may add some on purpose.
        if self.destination != Destination::Commit || is_merging {
            let sides = (self.base, self.target);
            marked.extend(conflicts::with_new_markers(git, sides, self.parents, self.tree).await?);
        }
        let what = match untouched.iter().all(|path| marked.contains(path)) {
            true => "still have conflict markers",
            false => "have unresolved conflicts",
        };
        let mut files = [marked, untouched].concat();
        files.sort();
        files.dedup();
        let hint = "resolve them in the worktree, and `git add` any that is right as it is";
        Ok((!files.is_empty()).then(|| conflict(files, what).with_hint(hint)))
    }

    async fn other_branch(&self) -> Result<Option<Error>> {
        let (git, Some(own), Some(_)) = (self.git, &self.checkout.branch, self.worktree) else {
            return Ok(None);
        };
        let current = git.branch().await?;
        if current.as_ref() == Some(own) {
            return Ok(None);
        }
        let (Some(tip), Some(head)) = (git.tip(own).await?, git.commit("HEAD").await?) else {
            return Ok(None);
        };
        // A merge takes what the worktree has, and a push what the branch has.
        let (kept, left, lacks) = match self.destination {
            Destination::Remote => (&tip, &head, format!("`{own}` lacks its commits")),
            _ => (&head, &tip, format!("lacks commits of `{own}`")),
        };
        let place = current.map_or("no branch".to_owned(), |branch| format!("`{branch}`"));
        let message = format!("the worktree is on {place}, and {lacks}");
        let hint = format!("bring the work onto `{own}` there, and `git switch` to it");
        Ok((!git.is_ancestor(left, kept).await?).then(|| refusal(message, hint)))
    }

    async fn lost_parent(&self) -> Result<Option<Error>> {
        let (git, checkout) = (self.git, self.checkout);
        let Some(target) = self.target.filter(|_| self.destination != Destination::Remote) else {
            return Ok(None);
        };
        if git.is_ancestor(self.base, target).await? {
            return Ok(None);
        }
        let own = Target::tip_for(git, checkout).await?;
        let targets: Vec<_> = own.as_deref().into_iter().chain([target]).collect();
        let message = "it is built on another session's work, whose merge has been undone";
        let is_lost = has_lost_its_parent(git, checkout, &targets).await?;
        Ok(is_lost.then(|| refusal(message.into(), "merge that session again first".into())))
    }

    async fn private_files(&self) -> Result<Option<Error>> {
        let (git, private) = (self.git, &self.checkout.private);
        let known = self.target.unwrap_or(self.base);
        let tracked =
            git.list_paths(&["ls-tree", "-r", "--name-only", "-z", known], private).await?;
        let mut files =
            git.list_paths(&["ls-tree", "-r", "--name-only", "-z", self.tree], private).await?;
        files.retain(|path| !tracked.contains(path));
        let mut hint = "they come from your checkout; untrack them there with `git rm --cached`";
        if files.is_empty() && self.destination != Destination::Squash && !private.is_empty() {
            let mut log = vec!["log", "--format=", "--name-only", "-z", "--full-history", "-m"];
            log.extend(["--no-renames", "--no-show-signature", "--no-follow", "--diff-filter=A"]);
            log.extend(self.parents.iter().map(String::as_str).chain(["--not", known]));
            files = git.configured(&["log.diffMerges=separate"]).list_paths(&log, private).await?;
            files.retain(|path| !tracked.contains(path));
            hint = "an earlier commit has them; squash the branch, as a plain `hostler merge` does";
        }
        files.sort();
        files.dedup();
        let message = format!("these copied files have been committed: {}", some_of(&files, 20));
        Ok((!files.is_empty()).then(|| Error { files, ..refusal(message, hint.to_owned()) }))
    }

    async fn nested_repositories(&self) -> Result<Option<Error>> {
        let git = self.git;
        let changed = nested::changed_gitlinks(git, self.base, self.tree).await?;
        let is_leaving = self.destination != Destination::Commit && self.worktree.is_some();
        let has_submodules = is_leaving && git.dir().join(".gitmodules").exists();
        if changed.is_empty() && !has_submodules {
            return Ok(None);
        }
        let submodules = nested::submodule_paths(git, self.tree).await?;
        // What a merge of the target has brought in is not the session's doing.
        let ours = match self.target {
            Some(target) => Some(changed_paths(git, target, self.tree).await?),
            None => None,
        };
        for (path, commit) in
            changed.iter().filter(|it| ours.as_ref().is_none_or(|ours| ours.contains(&it.0)))
        {
            if !submodules.contains(path) {
                let message = format!(
                    "{path} is a repository of its own, so git would keep none of its files"
                );
                let hint = format!(
                    "delete {path}/.git and run `git rm --cached --ignore-unmatch {path}`, or make it a submodule"
                );
                return Ok(Some(Error { files: vec![path.clone()], ..refusal(message, hint) }));
            }
            if is_leaving
                && nested::is_only_here(git, &self.checkout.repository, path, commit).await?
            {
                let message =
                    format!("the submodule {path} is at a commit that only this worktree has");
                return Ok(Some(refusal(message, "push that commit first".to_owned())));
            }
        }
        for path in
            submodules.iter().filter(|_| is_leaving && self.destination != Destination::Remote)
        {
            if nested::has_edits(git, path).await? {
                let message =
                    format!("the submodule {path} has uncommitted changes, which would not land");
                return Ok(Some(refusal(message, "commit and push them, or undo them".to_owned())));
            }
        }
        Ok(None)
    }
}

fn refusal(message: String, hint: String) -> Error {
    Error::new(Code::InvalidState, message).with_hint(hint)
}
