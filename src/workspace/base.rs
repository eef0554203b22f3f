//! Where a worktree's unlanded work begins, given what its target has now.
//!
//! After a merge the worktree goes on from the commit that landed. If the target later loses that
//! commit, as by a reset, the work in it is unlanded again. So each landing is recorded in a ref,
//! and is held against the target whenever the work is read.

use std::collections::HashSet;

use super::{
    diff::changed_paths,
    git::Git,
    landing::Landing,
    merged::{is_in, merge_from, three_way, was_taken},
    remote::TargetRef,
};
use crate::model::{
    Result,
    node::{Checkout, Snapshot},
    refs,
};

/// How many of a worktree's latest landings are held against its target.
const LANDINGS: usize = 50;
/// How many of its latest commits are looked for among those that the target took by other means.
const COMMITS: usize = 10;
/// Through how many stacked sessions a commit is followed to a target.
const STACK_DEPTH: usize = 4;

pub struct Base {
    /// The work that the target lacks is the change from this commit.
    pub commit: String,
    /// As `commit`, but before the commits that the target has taken by other means.
    pub start: String,
    /// The refs of the landings that the target has lost.
    pub lost: Vec<String>,
    /// The target still has some landing.
    pub has_landed: bool,
}

/// What merging the work into a target gives.
pub enum Outcome {
    /// The target has all of the work already.
    UpToDate,
    Tree(String),
    Conflicts(Vec<String>),
    /// The merge is clean, but would undo a change of the target's in these files.
    Undoes(Vec<String>),
}

/// A landing of some work on a target, stored as a commit whose subject names these four commits.
/// They are its parents too, so that garbage collection spares them.
struct Record {
    name: String,
    /// The work was the change from `base` to `work`.
    base: String,
    work: String,
    /// The target moved between these. They are the same if it had the work already.
    from: String,
    landed: String,
}

impl Record {
    /// Newest first.
    async fn list(git: &Git, filter: &[&str]) -> Result<Vec<Self>> {
        let count = format!("--count={LANDINGS}");
        let list = ["for-each-ref", "--sort=-refname", &count, "--format=%(refname) %(subject)"];
        let record = |line: &str| match <[String; 5]>::try_from(
            line.split(' ').map(str::to_owned).collect::<Vec<_>>(),
        ) {
            Ok([name, base, work, from, landed]) => Some(Self { name, base, work, from, landed }),
            Err(_) => None,
        };
        Ok(git.run(&[&list, filter].concat()).await?.lines().filter_map(record).collect())
    }

    async fn is_on(&self, git: &Git, target: &str) -> Result<bool> {
        if has_commit(git, target, &self.landed, STACK_DEPTH).await? {
            let revert = format!("--grep=This reverts commit {}", self.landed);
            let reverts =
                ["rev-list", "--max-count=1", "-F", &revert, target, "--not", &self.landed];
            if target == self.landed || git.run(&reverts).await?.is_empty() {
                return Ok(true);
            }
        }
        is_in(git, (&self.base, &self.work), target).await
    }

    /// What HEAD was in the worktree. Uncommitted work lands as a commit on top of that.
    async fn committed_work(&self, git: &Git) -> Result<String> {
        let show = ["rev-list", "--no-walk", "--no-commit-header", "--format=%s", &self.work];
        let was_committed = git.line(&show).await? != Landing::UNCOMMITTED;
        Ok(if was_committed { self.work.clone() } else { format!("{}^", self.work) })
    }

    /// A commit that is `base` without this landing's work.
    async fn taken_out_of(&self, git: &Git, base: &str) -> Result<String> {
        if base == self.landed && self.from != self.landed {
            return Ok(self.from.clone());
        }
        match three_way(git, &self.work, base, &self.base).await? {
            Ok(tree) if tree == git.tree_of(base).await? => Ok(base.to_owned()),
            Ok(tree) => git.record(&tree, &[&self.from], "Without a landing that was undone").await,
            Err(_) => Ok(self.base.clone()),
        }
    }
}

/// Whether `target` has `commit`, or has taken the work of a session whose branch had it.
async fn has_commit(git: &Git, target: &str, commit: &str, depth: usize) -> Result<bool> {
    if git.is_ancestor(commit, target).await? {
        return Ok(true);
    }
    let all = format!("{}/*", refs::landings("*"));
    for other in
        Record::list(git, &["--contains", commit, &all]).await?.iter().filter(|_| depth > 0)
    {
        if other.landed != commit
            && git.is_ancestor(commit, &other.work).await?
            && !git.is_ancestor(commit, &other.base).await?
            && Box::pin(has_commit(git, target, &other.landed, depth - 1)).await?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Records that the target moved `from` one commit to `landed`, and so has the `work`. A repeat
/// records nothing.
pub async fn record_landing(
    git: &Git,
    workspace: &str,
    work: &Snapshot,
    (from, landed): (&str, &str),
) -> Result<()> {
    let prefix = refs::landings(workspace);
    let last = Record::list(git, &[&prefix]).await?.into_iter().next();
    if last.as_ref().is_none_or(|last| last.work != work.commit || last.landed != landed) {
        let number = last.and_then(|last| last.name.rsplit('/').next()?.parse::<u32>().ok());
        let parents = [&work.base, &work.commit, from, landed];
        let record = git.record(&work.tree, &parents, &parents.join(" ")).await?;
        git.keep(&format!("{prefix}/{:06}", number.unwrap_or(0) + 1), &record).await?;
    }
    // The lost landings will never be in the target, and the new record covers their work.
    for name in &work.replaces {
        git.forget(name).await?;
    }
    git.keep(&refs::landed(workspace, &work.commit), &work.commit).await
}

impl Base {
    /// `tips` are HEAD, and the other side of a merge in progress. None before the first commit.
    pub async fn find(
        git: &Git,
        checkout: &Checkout,
        tips: &[String],
        target: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(recorded) = &checkout.base else { return Ok(None) };
        let (mut start, mut lost) = (recorded.clone(), Vec::new());
        let (Some(target), Some(head)) = (target, tips.first()) else {
            return Ok(Some(Self { commit: start.clone(), start, lost, has_landed: false }));
        };
        let merge_base =
            [&["merge-base", target][..], &tips.iter().map(String::as_str).collect::<Vec<_>>()]
                .concat();
        let prefix = [&*refs::landings(&checkout.workspace)];
        let (shared, records) = tokio::try_join!(git.ask(&merge_base), Record::list(git, &prefix))?;
        let stayed_behind = records.first().filter(|last| last.work == *recorded);
        let (in_worktree, in_target) = match stayed_behind {
            // The worktree was edited during that merge, so it could not be moved on to the target.
            Some(last) => (last.committed_work(git).await?, &last.landed),
            None => (recorded.clone(), recorded),
        };
        if let Some(shared) = shared
            // The work has since taken in more of its target, or has left the recorded base behind.
            && (git.is_ancestor(in_target, &shared).await?
                || !git.is_ancestor(&in_worktree, head).await?
                || (records.is_empty() && has_unrecorded_landing(git, checkout).await?))
        {
            start = shared;
        }
        if start != *head
            && let Some(shared) = shared_with_upstream(git, checkout, tips).await?
            && git.is_ancestor(&start, &shared).await?
        {
            start = shared;
        }
        for record in &records {
            if !record.is_on(git, target).await? {
                start = record.taken_out_of(git, &start).await?;
                lost.push(record.name.clone());
            }
        }
        let commit = last_taken(git, &start, head, target).await?.unwrap_or(start.clone());
        Ok(Some(Self { commit, start, has_landed: lost.len() < records.len(), lost }))
    }

    /// Merges `work`, a commit or a tree, into the commit `target`. `merge`, `ls` and `rm` all ask this.
    pub async fn merge(&self, git: &Git, target: &str, work: &str) -> Result<Outcome> {
        Ok(match three_way(git, &self.commit, target, work).await? {
            Ok(tree) if tree == git.tree_of(target).await? => Outcome::UpToDate,
            Ok(tree) => {
                let undone = self.undone_files(git, (target, work), &tree).await?;
                if undone.is_empty() { Outcome::Tree(tree) } else { Outcome::Undoes(undone) }
            }
            Err(_) if was_taken(git, (&self.commit, work), target).await? => Outcome::UpToDate,
            Err(files) => Outcome::Conflicts(files),
        })
    }

    /// The files in which `merged` undoes a change that git's own merge of `work` would keep.
    ///
    /// This happens when the target has the same change as an early commit of the session, and a later
    /// commit undoes it. The undo should land if the target took that commit, and should not if
    /// someone else made the change there. Git cannot tell which, so a person must.
    async fn undone_files(
        &self,
        git: &Git,
        (target, work): (&str, &str),
        merged: &str,
    ) -> Result<Vec<String>> {
        if self.commit == self.start {
            return Ok(Vec::new());
        }
        let (plain, conflicts) = merge_from(git, &self.start, target, work).await?;
        let mut paths = changed_paths(git, &plain, merged).await?;
        let by_work = changed_paths(git, target, merged).await?;
        paths.retain(|path| {
            by_work.contains(path) && !conflicts.iter().flatten().any(|it| it == path)
        });
        Ok(paths)
    }
}

/// The last commit that the work has of its target's upstream, if the target is behind that. Those
/// commits are the team's, although the target lacks them.
async fn shared_with_upstream(
    git: &Git,
    checkout: &Checkout,
    tips: &[String],
) -> Result<Option<String>> {
    let Some(target) = &checkout.target else { return Ok(None) };
    let Some(target) = TargetRef::find(git, target).await? else { return Ok(None) };
    let Some(upstream) = target.newer_upstream_tip(git).await? else { return Ok(None) };
    let mut merge_base = vec!["merge-base", &upstream];
    merge_base.extend(tips.iter().map(String::as_str));
    git.ask(&merge_base).await
}

/// Whether the checkout began from another session's work, which has landed and is now in none of
/// the `targets`.
pub(super) async fn has_lost_its_parent(
    git: &Git,
    checkout: &Checkout,
    targets: &[&str],
) -> Result<bool> {
    let Some(base) = &checkout.base else { return Ok(false) };
    let (all, own) = (format!("{}/*", refs::landings("*")), refs::landings(&checkout.workspace));
    let mut has_landed = false;
    for record in Record::list(git, &["--contains", base, &all]).await? {
        if record.name.starts_with(&own)
            || !git.is_ancestor(base, &record.work).await?
            || git.is_ancestor(base, &record.base).await?
        {
            continue;
        }
        for target in targets {
            if git.is_ancestor(base, target).await? || record.is_on(git, target).await? {
                return Ok(false);
            }
        }
        has_landed = true;
    }
    Ok(has_landed)
}

/// Version 0.1 kept the work that it landed, and not where the target had been.
async fn has_unrecorded_landing(git: &Git, checkout: &Checkout) -> Result<bool> {
    let prefix = refs::landed(&checkout.workspace, "");
    Ok(!git.run(&["for-each-ref", "--count=1", &prefix]).await?.is_empty())
}

/// The latest commit up to which `target` has all of the work, as after a squashed pull request.
async fn last_taken(git: &Git, base: &str, head: &str, target: &str) -> Result<Option<String>> {
    if base == target || base == head {
        return Ok(None);
    }
    let theirs: HashSet<_> = changed_paths(git, base, target).await?.into_iter().collect();
    if !changed_paths(git, base, head).await?.iter().any(|path| theirs.contains(path)) {
        return Ok(None);
    }
    let (count, range) = (format!("--max-count={COMMITS}"), format!("{base}..{head}"));
    for commit in
        git.run(&["rev-list", "--ancestry-path", "--topo-order", &count, &range]).await?.lines()
    {
        let ours = changed_paths(git, base, commit).await?;
        if !ours.is_empty()
            && ours.iter().all(|path| theirs.contains(path))
            && is_in(git, (base, commit), target).await?
        {
            return Ok(Some(commit.to_owned()));
        }
    }
    Ok(None)
}
