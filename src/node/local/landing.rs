//! Building a merge, moving the target, and moving worktrees after it.

use super::{Job, Serve};
use crate::{
    model::{
        Code, Error, Pushed, Result, Strategy, head,
        node::{
            AdvanceTarget, BuildMerge, Candidate, FastForward, FollowTarget, Followed,
            MergeMessage, MergeTargetIn, Push, ReadSettings, RepairTarget, RunMergeHook,
        },
        refs,
    },
    workspace::{self, Files, Journal, Landing, Target, Work, Worktree},
};

const SUBJECT_BYTES: usize = 72;

impl Serve for BuildMerge {
    async fn serve(self, job: &Job) -> Result<Box<Candidate>> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        let settings =
            ReadSettings { project: self.checkout.repository.clone() }.serve(job).await?;
        job.whole_root(&self.checkout).await?;
        let mut target = Target::find(&worktree.source, &self.target).await?;
        target.tip = self.onto.unwrap_or(target.tip);
        let landing =
            Landing::of(Work::read(&job.git, &self.checkout, Some(&target.tip)).await?).await?;
        let message = message_of(self.message, self.strategy, &landing).await?;
        let commit = landing.result(&target, self.strategy, &message).await?;
        let checked = commit.as_deref().unwrap_or(&target.tip);
        let scratch =
            worktree.plan_scratch(&job.node.home.worktrees_dir(), &self.scratch_id, checked);
        Ok(Box::new(Candidate {
            tip: target.tip,
            commit,
            work: landing.snapshot().await?,
            settings,
            scratch,
        }))
    }
}

async fn message_of(from: MergeMessage, strategy: Strategy, landing: &Landing) -> Result<String> {
    let MergeMessage { given, session_name: name, session_title: title } = from;
    if let Some(message) = given {
        return Ok(message);
    }
    let title = if title.is_empty() { &name } else { head(&title, SUBJECT_BYTES) };
    let mut subjects = landing.subjects().await?;
    subjects.retain(|subject| subject != Landing::UNCOMMITTED);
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
        let journal = Journal::of_branch(&git, &self.target).await?;
        let target = Target { branch: self.target, tip: self.from };
        match target.recover(&git, &journal, &self.to).await? {
            true => Ok(true),
            false if self.is_cancelled => Err(Error::new(Code::Cancelled, "it was cancelled")),
            false => target.advance(&git, &journal, &self.to).await,
        }
    }
}

impl Serve for RunMergeHook {
    async fn serve(self, job: &Job) -> Result<()> {
        let target = Target { branch: self.target, tip: self.from };
        target.run_merge_hook(&job.git.at(&self.repository)).await
    }
}

impl Serve for RepairTarget {
    async fn serve(self, job: &Job) -> Result<()> {
        let git = job.git.at(&self.repository);
        match self.repository.is_dir() {
            true => Journal::of_branch(&git, &self.target).await?.undo(&git).await,
            false => Ok(()),
        }
    }
}

impl Serve for FollowTarget {
    async fn serve(self, job: &Job) -> Result<Followed> {
        let Self { checkout, work, landed } = self;
        let (source, git) = (job.source(&checkout), job.whole_root(&checkout).await?);
        source.keep(&refs::landed(&checkout.workspace, &work.commit), &work.commit).await?;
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
        let target = Target::find(&source, &self.target).await?;
        Work::read(&job.git, &self.checkout, Some(&target.tip)).await?.merge_in(&target).await?;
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
        let Some(tip) = git.tip(target).await? else { return Ok(None) };
        let (own, journal) = (Target::find(&git, branch).await?, Journal::of_worktree(&git).await?);
        if !git.is_ancestor(&tip, &own.tip).await? {
            if !(git.is_ancestor(&own.tip, &tip).await?
                && own.advance(&git, &journal, &tip).await?)
            {
                let message = format!("`{branch}` has commits that `{target}` lacks");
                return Err(Error::new(Code::InvalidState, message));
            }
            if let Err(error) = own.run_merge_hook(&git).await {
                tracing::info!("the fast-forward stands, whatever its hook does: {error}");
            }
        }
        let error = workspace::update_submodules(&job.source(checkout), &checkout.path).await.err();
        Ok(Some(Followed { base: tip, error }))
    }
}

impl Serve for Push {
    async fn serve(self, job: &Job) -> Result<Pushed> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        let git = if worktree.exists() { worktree.git() } else { worktree.source.clone() };
        let branch = self.checkout.branch.as_deref().unwrap_or_default();
        let mut pushed = workspace::push(&git, branch, self.remote.as_deref(), self.force).await?;
        if worktree.exists() {
            let tip = git.tree_of(&format!("refs/heads/{}", pushed.branch)).await?;
            pushed.uncommitted =
                Files::read(&git.leaving_no_objects().await?, &self.checkout.private).await?.tree
                    != tip;
        }
        Ok(pushed)
    }
}
