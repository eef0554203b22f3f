//! Bringing a worktree up to date with its own remote branch, and then with its target.
//!
//! The result is built as objects alone, so a conflict changes nothing, and no rebase is ever left
//! half way. What is not committed stays so, on top of the new commits.

use super::{
    base::{Base, Outcome, record_landing},
    commit::commit_layers,
    conflicts::conflict,
    diff::changed_paths,
    files::Files,
    git::Git,
    history::{commit, others_commits, replay},
    merged::three_way,
    remote::{TargetRef, is_in, last_had},
    saved::Saved,
    state::State,
};
use crate::model::{
    BeforeSync, Code, Error, Result, SyncStrategy, head,
    node::{Checkout, Fetched, Layer, Snapshot, SyncMove, SyncPlan, SyncWhen},
    refs, some_of,
};

const FILES_NAMED: usize = 20;

/// A sync as far as it has been built.
struct Builder<'a> {
    git: Git,
    checkout: &'a Checkout,
    strategy: Option<SyncStrategy>,
    /// Where the branch is to move.
    tip: String,
    base: Option<String>,
    has_merge_commit: bool,
    from_target: u64,
    from_others: u64,
    landing: Option<Snapshot>,
    /// What is being taken in, or was last.
    source: Source,
}

#[derive(Default)]
struct Source {
    commit: String,
    name: String,
    is_target: bool,
    /// A commit that the checkout had there, and that someone has forced off.
    dropped: Option<String>,
}

impl Source {
    /// The agent is given conflicts in a merge, which would bring the dropped commits back.
    fn needs_rebase(&self, conflict: Error) -> Error {
        let (theirs, had) =
            (head(&self.commit, 12), head(self.dropped.as_deref().unwrap_or_default(), 12));
        let message = format!("`{}` has been rewritten, and {}", self.name, conflict.message);
        let hint =
            format!("put the newer work on it in the worktree: `git rebase --onto {theirs} {had}`");
        Error { files: conflict.files, ..Error::new(Code::NeedsPerson, message).with_hint(hint) }
    }
}

pub async fn plan_sync(
    git: &Git,
    checkout: &Checkout,
    fetched: &Fetched,
    strategy: Option<SyncStrategy>,
    when: SyncWhen,
) -> Result<SyncPlan> {
    let (state, branch, files) =
        tokio::try_join!(State::read(git), git.branch(), Files::read(git, &checkout.private))?;
    let own = checkout.branch.clone().unwrap_or_default();
    if let (Some(command), Some(what)) = (state.operation, state.unfinished()) {
        let error =
            Error::new(Code::InvalidState, format!("the worktree is in the middle of {what}"));
        return Err(error.with_hint(format!("finish or abort `git {command}` there")));
    } else if branch != checkout.branch {
        let error = Error::new(Code::InvalidState, format!("the worktree has left `{own}`"));
        return Err(error.with_hint("`git switch` to it there"));
    }
    let concluded = match state.unfinished() {
        Some(_) => {
            let message =
                format!("Merge {} into {own}", fetched.target.as_deref().unwrap_or("work"));
            commit_layers(git, checkout, vec![Layer { tree: files.tree.clone(), message }])
                .await
                .map(drop)
        }
        None => Ok(()),
    };
    let from = git.line(&["rev-parse", "--verify", "HEAD"]).await?;
    let had_ref = refs::had(&checkout.workspace);
    let remote_tip = match git.commit(&had_ref).await? {
        pushed if pushed != fetched.had => pushed,
        _ => fetched.remote_tip.clone(),
    };
    let had = match &remote_tip {
        Some(remote_tip) => last_had(git, checkout, &from, remote_tip).await?,
        None => None,
    };
    let mut sync = Builder {
        git: git.as_user().await?,
        checkout,
        strategy,
        tip: from.clone(),
        base: checkout.base.clone(),
        has_merge_commit: false,
        from_target: 0,
        from_others: 0,
        landing: None,
        source: Source { commit: state.merging.unwrap_or(from.clone()), ..Source::default() },
    };
    let mut follows_remote = false;
    let built = async {
        concluded?;
        let target = match &fetched.target {
            Some(name) => TargetRef::find(git, name).await?.map(|found| (name, found.tip)),
            None => None,
        };
        if let Some(remote_tip) = &remote_tip {
            let target = target.as_ref().map(|target| target.1.as_str());
            sync.take_remote_branch(remote_tip, had.as_deref(), target).await?;
            follows_remote = sync.tip != from;
        }
        if let Some((name, tip)) = &target {
            sync.take_target(name, tip, when).await?;
        }
        three_way(git, &from, &sync.tip, &files.tree).await?.map_err(|files| sync.conflict(files))
    };
    let tree = match built.await {
        Err(error) if error.code != Code::MergeConflict => return Err(error),
        Err(error) if sync.source.dropped.is_some() => return Err(sync.source.needs_rebase(error)),
        Ok(_) if sync.tip == from && sync.base == checkout.base => {
            // The remote branch has nothing new, so its tip becomes the lease of the next push.
            if let Some(remote_tip) = remote_tip.filter(|tip| Some(tip) != had.as_ref()) {
                git.keep(&had_ref, &remote_tip).await?;
            }
            return Ok(SyncPlan::UpToDate);
        }
        built => built,
    };
    check_submodules_committed(git, &from, &files.tree).await?;
    let saved = Saved::take_exactly(git, &checkout.private, "Before a sync", None).await?;
    git.keep(&refs::synced(&checkout.workspace, head(&saved.commit, 12)), &saved.commit).await?;
    let before =
        BeforeSync { checkpoint: saved.commit, base: checkout.base.clone(), had, remote_tip };
    let Builder { tip, base, has_merge_commit, from_target, from_others, landing, source, .. } =
        sync;
    let tree = match tree {
        Ok(tree) => tree,
        Err(error) => {
            let Source { commit, name, is_target, .. } = source;
            let commits = if is_target { from_target } else { from_others };
            return Ok(SyncPlan::Conflict {
                before: Box::new(before),
                commit,
                name,
                is_target,
                commits,
                error,
            });
        }
    };
    let mut changed = changed_paths(git, &files.tree, &tree).await?;
    changed.truncate(FILES_NAMED);
    Ok(SyncPlan::Move(Box::new(SyncMove {
        before,
        from: (from, files.tree),
        to: (tip, tree),
        base,
        has_merge_commit,
        from_target,
        from_others,
        follows_remote,
        files: changed,
        landing,
    })))
}

/// A sync checks out the submodules' commits that the branch names, so it would drop any other.
async fn check_submodules_committed(git: &Git, head: &str, files: &str) -> Result<()> {
    let changes = git
        .list(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", head, files])
        .await?;
    let moved = changes.as_chunks().0.iter().find(|[modes, _]| modes.starts_with(":160000 160000"));
    let Some([_, path]) = moved else { return Ok(()) };
    let message = format!("the submodule `{path}` is at a commit that the branch does not name");
    Err(Error::new(Code::InvalidState, message).with_hint("commit that in the worktree first"))
}

impl Builder<'_> {
    fn conflict(&self, files: Vec<String>) -> Error {
        conflict(files, &format!("conflict with `{}`", self.source.name))
    }

    async fn count_new(&self, commit: &str, known: &[Option<&str>]) -> Result<u64> {
        let mut count = vec!["rev-list", "--count", commit, "--not", &self.tip];
        count.extend(known.iter().flatten());
        Ok(self.git.line(&count).await?.parse().unwrap_or_default())
    }

    /// The replay of `range` on `onto`, if that ends in `tree`. Otherwise a merge commit that has it.
    async fn join(&mut self, tree: &str, rebase: Option<(String, &str)>) -> Result<()> {
        if let Some((range, onto)) = rebase
            && let Ok(replayed) = replay(&self.git, &range, onto).await?
            && self.git.tree_of(&replayed).await? == tree
        {
            self.tip = replayed;
            return Ok(());
        }
        let own = self.checkout.branch.as_deref().unwrap_or_default();
        let message = format!("Merge {} into {own}", self.source.name);
        self.tip = commit(&self.git, tree, &[&self.tip, &self.source.commit], &message).await?;
        self.has_merge_commit = true;
        Ok(())
    }

    /// What others have done is the change from the commit that the checkout last `had` there. That
    /// holds even if either side has been rebased since.
    async fn take_remote_branch(
        &mut self,
        theirs: &str,
        had: Option<&str>,
        target: Option<&str>,
    ) -> Result<()> {
        let (git, ours) = (self.git.clone(), self.tip.clone());
        // Someone has forced commits off the remote branch, and a push must not restore them.
        let is_cut = theirs != ours && had != Some(theirs) && is_in(&git, theirs, had).await?;
        if !is_cut && (had == Some(theirs) || git.is_ancestor(theirs, &ours).await?) {
            return Ok(());
        }
        let upstream = self.checkout.upstream.as_ref().map(|at| at.branch.as_str());
        let name =
            format!("remote {}", upstream.or(self.checkout.branch.as_deref()).unwrap_or_default());
        let unrelated = || Error::new(Code::InvalidState, format!("`{name}` has another history"));
        let had = had.ok_or_else(unrelated)?;
        self.from_others = self.count_new(theirs, &[Some(had), target]).await?;
        let dropped = (!git.is_ancestor(had, theirs).await?).then(|| had.to_owned());
        self.source = Source { commit: theirs.to_owned(), name, is_target: false, dropped };
        if ours == had {
            self.tip = theirs.to_owned();
            return Ok(());
        }
        let has_had = git.is_ancestor(had, &ours).await?;
        let tree = match three_way(&git, had, &ours, theirs).await? {
            // A person has already rebased the work onto the rewritten remote branch.
            Err(_) if !has_had && git.is_ancestor(theirs, &ours).await? => return Ok(()),
            merged => merged.map_err(|files| self.conflict(files))?,
        };
        if is_cut && !has_had && tree == git.tree_of(&ours).await? {
            return Ok(());
        }
        let rebase = match has_had {
            _ if self.strategy == Some(SyncStrategy::Merge) && !is_cut => None,
            true => Some((format!("{had}..{ours}"), theirs)),
            false => Some((format!("{had}..{theirs}"), ours.as_str())),
        };
        self.join(&tree, rebase).await
    }

    async fn take_target(&mut self, name: &str, target: &str, when: SyncWhen) -> Result<()> {
        let (git, ours) = (self.git.clone(), self.tip.clone());
        let found =
            Base::find(&git, self.checkout, std::slice::from_ref(&ours), Some(target)).await?;
        let (Some(base), Some(recorded)) = (found, &self.checkout.base) else { return Ok(()) };
        let (is_on_target, is_behind) =
            (git.is_ancestor(&base.commit, target).await?, !git.is_ancestor(target, &ours).await?);
        if is_on_target && (!is_behind || when == SyncWhen::OffTarget) {
            return Ok(());
        }
        let outcome = base.merge(&git, target, &ours).await?;
        let conflicts = matches!(outcome, Outcome::Conflicts(_) | Outcome::Undoes(_));
        if is_on_target && when == SyncWhen::InConflict && !conflicts {
            return Ok(());
        }
        self.from_target = self.count_new(target, &[]).await?;
        self.source = Source {
            commit: target.to_owned(),
            name: name.to_owned(),
            is_target: true,
            dropped: None,
        };
        self.base = Some(target.to_owned());
        let range = format!("{}..{ours}", base.commit);
        match outcome {
            Outcome::UpToDate => {
                let [began, tree] = git.trees_of([recorded, &ours]).await?;
                self.landing = (began != tree).then(|| Snapshot {
                    commit: ours.clone(),
                    tree,
                    head: Some(ours),
                    base: recorded.clone(),
                    replaces: base.lost,
                    is_empty: false,
                });
                self.tip = target.to_owned();
                Ok(())
            }
            Outcome::Tree(tree) => {
                let rebases = match self.strategy {
                    // Only a rebase leaves out commits that lie under the work.
                    _ if !is_behind => true,
                    Some(strategy) => strategy == SyncStrategy::Rebase,
                    None => others_commits(&git, &[&range, "--not", target]).await?.is_empty(),
                };
                self.join(&tree, rebases.then_some((range, target))).await
            }
            Outcome::Conflicts(files) | Outcome::Undoes(files) if is_behind => {
                Err(self.conflict(files))
            }
            Outcome::Conflicts(files) | Outcome::Undoes(files) => {
                let merges = git.run(&["rev-list", "--merges", "--parents", &range]).await?;
                if merges.split_whitespace().any(|parent| parent == target) {
                    // The conflict has been resolved in that merge.
                    return Ok(());
                }
                let files = some_of(&files, 5);
                let message = format!("the work in {files} builds on commits that `{name}` lacks");
                Err(Error::new(Code::InvalidState, message).with_hint("bring those there first"))
            }
        }
    }
}

/// A move that was cut short is completed, and one that fails is undone.
pub async fn apply_sync(git: &Git, checkout: &Checkout, plan: &SyncMove) -> Result<()> {
    let SyncMove { from: (old_head, old_tree), to: (new_head, new_tree), .. } = plan;
    let (now, head) = tokio::try_join!(Files::read(git, &checkout.private), git.commit("HEAD"))?;
    if head.as_ref() != Some(new_head) {
        if head.as_ref() != Some(old_head) || ![old_tree, new_tree].contains(&&now.tree) {
            let error = Error::new(Code::Busy, "the worktree was changed during the sync");
            return Err(error.with_hint("sync again"));
        }
        let blocking = now.in_the_way_of(new_tree).await?;
        if !blocking.is_empty() {
            let message = format!("these files would be overwritten: {}", some_of(&blocking, 20));
            return Err(Error::new(Code::InvalidState, message).with_hint("move them away"));
        }
        now.replace_with(new_tree).await?;
        let moved = git.reset(new_head).await;
        if moved.is_err() && git.commit("HEAD").await?.as_ref() != Some(new_head) {
            let git = git.for_tidying();
            Files::read(&git, &checkout.private).await?.replace_with(old_tree).await?;
            return moved;
        }
    }
    let git = git.for_tidying();
    if let Some(work) = &plan.landing {
        record_landing(&git, &checkout.workspace, work, (new_head, new_head)).await?;
    }
    match &plan.before.remote_tip {
        Some(remote_tip) => git.keep(&refs::had(&checkout.workspace), remote_tip).await,
        None => Ok(()),
    }
}
