//! Landing work on a branch. The result is built as objects alone, so until the one step that
//! moves the branch, nothing has changed.

use super::{
    base::Outcome,
    commit::commit_layers,
    conflicts::{conflict, untouched},
    files::Files,
    git::{Git, failure},
    history::{commit, replay},
    merged::merge_tree,
    state::State,
    switch::Journal,
    target::Target,
    work::Work,
};
use crate::model::{
    Code, Result, Strategy,
    node::{Checkout, Layer, Snapshot},
};

/// A worktree's work as a commit, on its way to a target.
pub struct Landing {
    work: Work,
    base: String,
    /// HEAD, or a commit on top of it with what is not committed.
    pub commit: String,
}

impl Landing {
    /// The subject of the commit that holds what was not committed.
    pub const UNCOMMITTED: &str = "Uncommitted changes";

    /// The work must have passed its inspection.
    pub async fn of(work: Work) -> Result<Self> {
        let base = work.base()?.commit.clone();
        let parents: Vec<_> = work.parents.iter().map(String::as_str).collect();
        let commit = match parents[..] {
            [head] if work.git.tree_of(head).await? == work.tree => head.to_owned(),
            _ => {
                commit(&work.git.as_user().await?, &work.tree, &parents, Self::UNCOMMITTED).await?
            }
        };
        Ok(Self { work, base, commit })
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let (tree, head) = (self.work.tree.clone(), self.work.parents.first().cloned());
        let (base, replaces) =
            self.work.base().map(|base| (base.start.clone(), base.lost.clone()))?;
        let is_empty = self.work.git.tree_of(&base).await? == tree;
        Ok(Snapshot { commit: self.commit.clone(), tree, head, base, replaces, is_empty })
    }

    /// The subjects of its commits, oldest first.
    pub async fn subjects(&self) -> Result<Vec<String>> {
        let range = format!("{}..{}", self.base, self.commit);
        let log = [
            "rev-list",
            "--reverse",
            "--no-merges",
            "--max-count=50",
            "--no-commit-header",
            "--format=%s",
            &range,
        ];
        Ok(self.work.git.run(&log).await?.lines().map(str::to_owned).collect())
    }

    /// The commit that the target would move to; none if it has all of the work already.
    pub async fn result(
        &self,
        target: &Target,
        strategy: Strategy,
        message: &str,
    ) -> Result<Option<String>> {
        let git = self.work.git.as_user().await?;
        let conflicts = |files| conflict(files, &format!("conflict with `{}`", target.branch));
        let tree = match self.work.base()?.merge(&git, &target.tip, &self.commit).await? {
            Outcome::UpToDate => return Ok(None),
            Outcome::Tree(tree) => tree,
            Outcome::Conflicts(files) => return Err(conflicts(files)),
            Outcome::Undoes(files) => {
                let what = format!("undo a change that `{}` has too", target.branch);
                let hint = "if that is meant, merge the target into the worktree and undo it again";
                return Err(conflict(files, &what).with_hint(hint));
            }
        };
        let range = format!("{}..{}", self.base, self.commit);
        let is_linear = git.is_ancestor(&self.base, &self.commit).await?
            && git.run(&["rev-list", "--merges", "--max-count=1", &range]).await?.is_empty();
        let squash = async || commit(&git, &tree, &[&target.tip], message).await;
        let rebase = async || match replay(&git, &range, &target.tip).await? {
            Ok(tip) if git.tree_of(&tip).await? == tree => Ok(tip),
            Err(files) if is_linear && strategy == Strategy::Rebase => Err(conflicts(files)),
            // A branch with merge commits, or with commits that have partly landed, is squashed.
            _ => squash().await,
        };
        match strategy {
            Strategy::Squash => squash().await,
            Strategy::Rebase => rebase().await,
            Strategy::Merge => {
                // The commits under a base that the target lacks would count as merged, though
                // their changes are not.
                let side = match git.is_ancestor(&self.base, &target.tip).await? {
                    true => self.commit.clone(),
                    false => rebase().await?,
                };
                commit(&git, &tree, &[&target.tip, &side], message).await
            }
        }
        .map(Some)
    }
}

/// Moves the worktree's branch and files on to `landed`, so that later work starts there. Returns
/// false, and changes nothing, if the worktree has changed since its `work` was read, or an ignored
/// file is in the way. A move that was cut short is completed.
pub async fn catch_up(
    git: &Git,
    checkout: &Checkout,
    work: &Snapshot,
    landed: &str,
) -> Result<bool> {
    let (now, head, branch, landed_tree) = tokio::try_join!(
        Files::read(git, &checkout.private),
        git.commit("HEAD"),
        git.branch(),
        git.tree_of(landed)
    )?;
    if head.as_deref() == Some(landed) && head != work.head {
        return Ok(true);
    }
    if ![&work.tree, &landed_tree].contains(&&now.tree)
        || head != work.head
        || branch != checkout.branch
        || !now.in_the_way_of(landed).await?.is_empty()
    {
        return Ok(false);
    }
    now.replace_with(landed).await?;
    git.run(&["merge", "--quit"]).await?;
    git.reset(landed).await.map(|()| true)
}

/// Commits the work and begins to merge `target` into it, leaving the conflicts for an agent to
/// resolve. The commit after its turn concludes the merge.
pub async fn merge_in(git: &Git, checkout: &Checkout, target: &Target) -> Result<()> {
    let (state, files) = tokio::try_join!(State::read(git), Files::read(git, &checkout.private))?;
    // Conflicts are waiting for the agent, or this merge was begun just before a restart.
    if !untouched(git, &state, &files.tree).await?.is_empty()
        || state.merging.as_ref() == Some(&target.tip)
    {
        return Ok(());
    }
    let message = format!("Save work before merging {}", target.branch);
    match commit_layers(git, checkout, vec![Layer { tree: files.tree, message }]).await {
        // The agent has these to resolve first.
        Err(error) if error.code == Code::MergeConflict => return Ok(()),
        committed => committed?,
    };
    let journal = Journal::of_worktree(git);
    journal.open_for_merge(git, &merge_tree(git, "HEAD", &target.tip).await?.0).await?;
    let merge = [
        "merge",
        "--quiet",
        "--no-commit",
        "--ff",
        "--no-squash",
        "--no-autostash",
        "--no-overwrite-ignore",
        "--no-verify-signatures",
        &target.tip,
    ];
    let error = match git.as_user().await?.attempt(&merge).await {
        Ok(merged) if merged.status.success() => return journal.close().await,
        Ok(merged)
            if merged.status.code() == Some(1) && git.commit("MERGE_HEAD").await?.is_some() =>
        {
            return journal.close().await;
        }
        Ok(merged) => git.name_full_disk(failure(&merge, &merged)),
        Err(error) => error,
    };
    if let Err(error) = journal.undo(&git.for_tidying()).await {
        tracing::warn!("the undo is left to the worktree's next use: {error}");
    }
    Err(error)
}
