//! Building a merge, moving the target, and moving worktrees after it.

use super::{Job, Serve};
use crate::{
    config::REPO_FILE,
    model::{
        Allow, Code, Error, Result, Strategy, head,
        node::{
            AdvanceTarget, BuildMerge, Candidate, FastForward, FollowTarget, Followed,
            MergeMessage, MergeTargetIn, RepairTarget, RunMergeHook,
        },
        round_titles, some_of,
    },
    workspace::{
        self, Destination, Git, Journal, Landing, Target, Work, Worktree,
        remote::{self, TargetRef},
    },
};

const SUBJECT_BYTES: usize = 72;

impl Serve for BuildMerge {
    async fn serve(self, job: &Job) -> Result<Box<Candidate>> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        let (checkout, source) = (&self.checkout, &worktree.source);
        let has_files = checkout.node.is_none();
        let git = if has_files { job.whole_root(checkout).await? } else { source.clone() };
        if !self.allow.contains(&Allow::Push)
            && remote::remote_branch(source, &self.target).await?.is_some()
        {
            let message =
                format!("`{}` is a remote's branch, so a merge would push to it", self.target);
            let hint = "`hostler pr` goes through a pull request, and `--allow push` does not";
            let error = Error::new(Code::InvalidState, message).with_hint(hint);
            return Err(Error { allow: Some(Allow::Push), ..error });
        }
        let fetch_warning = remote::refresh_target(source, &self.target).await?;
        let behind = TargetRef::find(source, &self.target).await?.and_then(|found| found.warning());
        let mut target = Target::find(source, &self.target).await?;
        target.tip = self.onto.unwrap_or(target.tip);
        let settings = job.trusted_settings(&checkout.repository, Some(&self.target)).await;
        let mut settings = settings.map_err(|error| match error.code {
            Code::Untrusted => error.with_hint("read it, then add `--trust`"),
            _ => error,
        })?;
        settings.protect = workspace::protected_by(source, &target.tip, settings.protect).await?;
        let work = Work::read(&git, checkout, Some(target.tip.clone())).await?;
        work.inspect(checkout, Destination::of(self.strategy), &self.allow).await?;
        let landing = Landing::of(work).await?;
        let message = message_of(&git, self.message, self.strategy, &landing).await?;
        let commit = landing.result(&target, self.strategy, &message).await?;
        let checked = commit.as_deref().unwrap_or(&target.tip);
        let work = landing.snapshot().await?;
        let protection =
            workspace::protection(&git, &settings.protect, &target.tip, checked).await?;
        if !protection.changed.is_empty() && !self.allow.contains(&Allow::Protected) {
            return Err(changes_protected(protection.changed));
        }
        // Moving the target runs hooks here, and a node must not choose what those are.
        if !has_files && !self.allow.contains(&Allow::Protected) {
            let hooks = workspace::changed_hooks(source, &target.tip, checked).await?;
            if !hooks.is_empty() {
                return Err(
                    changes_protected(hooks).context("they are git hooks, from another node")
                );
            }
        }
        let compare = ["diff-tree", "--name-only", "-z", &target.tip, checked, "--", REPO_FILE];
        Ok(Box::new(Candidate {
            changes_settings: self.is_in_batch && !git.list(&compare).await?.is_empty(),
            key: workspace::check_key(git.tree_of(checked).await?, &settings),
            scratch: worktree.plan_scratch(
                &job.node.home.worktrees_dir(),
                &self.scratch_id,
                checked,
            ),
            check_warnings: if has_files {
                workspace::before_check(source).await?
            } else {
                Vec::new()
            },
            commit_warnings: workspace::before_landing(&git, &work, has_files).await?,
            target_warnings: fetch_warning.into_iter().chain(behind).collect(),
            tip: target.tip,
            commit,
            work,
            settings,
            protection,
        }))
    }
}

fn changes_protected(files: Vec<String>) -> Error {
    let message = format!("the work changes protected files: {}", some_of(&files, 5));
    let hint = "read those changes with `hostler diff`; `--allow protected` lands them";
    let error = Error::new(Code::InvalidState, message).with_hint(hint);
    Error { files, allow: Some(Allow::Protected), ..error }
}

async fn message_of(
    git: &Git,
    from: MergeMessage,
    strategy: Strategy,
    landing: &Landing,
) -> Result<String> {
    let MergeMessage { given, described, session_name: name, session_title: title } = from;
    if let Some(message) = given {
        return Ok(message);
    } else if let Some(message) = described {
        return workspace::through_message_hook(git, &message).await;
    }
    let title = if title.is_empty() { &name } else { head(&title, SUBJECT_BYTES) };
    let mut subjects = landing.subjects().await?;
    subjects.retain(|subject| {
        subject != Landing::UNCOMMITTED && !round_titles::ALL.contains(&subject.as_str())
    });
    Ok(match (strategy, subjects.as_slice()) {
        (Strategy::Merge, _) => format!("Merge session {name}\n\n{title}"),
        (_, []) => title.to_owned(),
        (_, [only]) => only.clone(),
        (_, [first, ..]) => format!("{first}\n\n* {}", subjects.join("\n* ")),
    })
}

impl Serve for AdvanceTarget {
    async fn serve(self, job: &Job) -> Result<bool> {
        let git = job.git.at(&self.repository);
        if let Some(at) = remote::remote_branch(&git, &self.target).await? {
            return remote::advance_remote(&git, &at, (&self.from, &self.to), self.is_cancelled)
                .await;
        }
        let target =
            Target { branch: Target::real_name(&git, &self.target).await?, tip: self.from };
        let journal = Journal::of_branch(&git, &target.branch).await?;
        match target.recover(&git, &journal, &self.to).await? {
            true => Ok(true),
            false if self.is_cancelled => Err(Error::new(Code::Cancelled, "it was cancelled")),
            false => target.advance(&git, &journal, &self.to).await,
        }
    }
}

impl Serve for RunMergeHook {
    async fn serve(self, job: &Job) -> Result<bool> {
        let git = job.git.at(&self.repository);
        let target =
            Target { branch: Target::real_name(&git, &self.target).await?, tip: self.from };
        target.run_merge_hook(&git, self.skips_hook).await
    }
}

impl Serve for RepairTarget {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.git.at(&self.repository);
        if !workspace::is_repository(&self.repository) {
            return Ok(());
        }
        let branch = Target::real_name(&git, &self.target).await?;
        Journal::of_branch(&git, &branch).await?.undo(&git).await
    }
}

impl Serve for FollowTarget {
    async fn serve(self, job: &Job) -> Result<Followed> {
        let Self { checkout, work, from, landed } = self;
        let source = job.source(&checkout);
        workspace::record_landing(&source, &checkout.workspace, &work, (&from, &landed)).await?;
        let git = job.whole_root(&checkout).await?;
        if !workspace::catch_up(&git, &checkout, &work, &landed).await? {
            return Ok(Followed { base: work.commit, error: None });
        }
        Ok(Followed {
            base: landed,
            error: workspace::update_submodules(&source, &checkout.path).await.err(),
        })
    }
}

impl Serve for MergeTargetIn {
    async fn serve(self, job: &Job) -> Result<()> {
        let source = job.source(&self.checkout);
        let target = match self.commit {
            Some(tip) => Target { branch: self.target, tip },
            None => Target::find(&source, &self.target).await?,
        };
        workspace::merge_in(&job.whole_root(&self.checkout).await?, &self.checkout, &target)
            .await?;
        if let Err(error) = workspace::update_submodules(&source, &self.checkout.path).await {
            tracing::info!("a submodule is left to the agent, since it may conflict: {error}");
        }
        Ok(())
    }
}

impl Serve for FastForward {
    async fn serve(self, job: &Job) -> Result<Option<Followed>> {
        let (checkout, git) = (&self.checkout, job.whole_root(&self.checkout).await?);
        let (Some(target), Some(branch)) = (&checkout.target, &checkout.branch) else {
            return Ok(None);
        };
        let Some(found) = TargetRef::find(&git, target).await? else { return Ok(None) };
        let mut tip = found.tip.clone();
        let upstream = found.fuller_upstream().filter(|_| self.takes_upstream);
        for other in upstream.into_iter().chain(self.landed_on.iter().map(String::as_str)) {
            if let Some(found) = TargetRef::find(&git, other).await?.filter(TargetRef::is_remote)
                && !git.is_ancestor(&found.tip, &tip).await?
            {
                tip = found.tip;
            }
        }
        let (own, journal) = (Target::find(&git, branch).await?, Journal::of_worktree(&git));
        if !git.is_ancestor(&tip, &own.tip).await? {
            if !(git.is_ancestor(&own.tip, &tip).await?
                && own.advance(&git, &journal, &tip).await?)
            {
                let message = format!("`{branch}` has commits that `{target}` lacks");
                return Err(Error::new(Code::InvalidState, message));
            }
            if let Err(error) = own.run_merge_hook(&git, false).await {
                tracing::info!("the fast-forward stands, whatever its hook does: {error}");
            }
        }
        let error = workspace::update_submodules(&job.source(checkout), &checkout.path).await.err();
        Ok(Some(Followed { base: tip, error }))
    }
}
