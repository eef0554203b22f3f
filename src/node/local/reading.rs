//! Reading a session's work. The objects that this takes go to a temporary directory, so a read
//! leaves nothing in the repository.

use std::time::{Duration, Instant};

use super::{Job, Serve, checkpoints::Beginning};
use crate::{
    model::{
        CheckState, CheckStatus, Code, Diff, Error, Result, WorkState,
        node::{
            Checkout, DiffExtent, DiffTurn, DiffWork, DiffWorktrees, IdentifyWork, MeasureWork,
            Measurement, StampRefs,
        },
        refs,
    },
    os::{self, tasks::blocking},
    workspace::{self, Destination, Files, Git, Outcome, Skip, Target, Work},
};

/// Nobody asked for a measurement, so one whose filter hangs is given up soon.
const MEASURE_TIMEOUT: Duration = Duration::from_secs(30);
const MEASURED_PATHS: usize = 2000;
const MEASURED_CONFLICTS: usize = 50;

/// How a worktree's work stands to its target now. `ls`, `diff` and `rm` all go by this.
pub(super) struct Unlanded {
    pub work: Work,
    /// The tree that merging it into the target gives, or the paths that conflict.
    merged: Option<Result<String, Vec<String>>>,
    /// It differs from its base.
    is_changed: bool,
    /// It differs from its base in ways that the target lacks.
    pub has_changes: bool,
}

impl Unlanded {
    pub async fn read(git: &Git, checkout: &Checkout) -> Result<Self> {
        if !workspace::is_repository(&checkout.repository) {
            workspace::verify(checkout)?;
        }
        let source = git.at(&checkout.repository).leaving_no_objects().await?;
        let work = Work::read(&source, checkout, Target::tip_for(&source, checkout).await?).await?;
        let (git, Some(base)) = (&work.git, &work.base) else {
            return Ok(Self { work, merged: None, is_changed: true, has_changes: true });
        };
        let is_changed = git.tree_of(&base.commit).await? != work.tree;
        let (merged, has_changes) = match &work.target {
            None => (None, is_changed),
            Some(tip) if !is_changed => (Some(Ok(git.tree_of(tip).await?)), false),
            Some(tip) if *tip == base.commit && *tip == base.start => {
                (Some(Ok(work.tree.clone())), true)
            }
            Some(tip) => match base.merge(git, tip, &work.tree).await? {
                Outcome::UpToDate => (Some(Ok(git.tree_of(tip).await?)), false),
                Outcome::Tree(tree) => (Some(Ok(tree)), true),
                Outcome::Conflicts(files) | Outcome::Undoes(files) => (Some(Err(files)), true),
            },
        };
        // Where the session has deleted a file, a conflict leaves just the target's files on disk.
        let has_changes = has_changes || work.is_in_conflict().await?;
        Ok(Self { work, merged, is_changed, has_changes })
    }

    /// A session that has never had any work has not landed, unless a merge has said so.
    pub fn is_landed(&self, checkout: &Checkout, at_work: bool) -> bool {
        let Some(base) = self.work.base.as_ref().filter(|_| !self.has_changes) else {
            return false;
        };
        // A catch-up that was cut short leaves the target's files, just as a merge by hand does.
        if checkout.is_catching_up {
            return checkout.landed;
        }
        // Its base moves when the target takes its commits as they are, but also when an agent
        // catches up with the target before it begins.
        let has_base_moved = Some(&base.commit) != checkout.base.as_ref() && !at_work;
        self.is_changed || base.has_landed || has_base_moved || checkout.landed
    }

    async fn diff(&self, extent: &DiffExtent) -> Result<Diff> {
        let base = self.work.base.as_ref().map(|base| base.commit.clone());
        let to = base.clone().filter(|_| !self.has_changes).unwrap_or(self.work.tree.clone());
        workspace::diff(&self.work.git, base, &to, extent).await
    }

    async fn check_state(&self, checkout: &Checkout) -> Result<Option<CheckState>> {
        let Some(outcome) = &checkout.checked else { return Ok(None) };
        let source = self.work.git.at(&checkout.repository);
        // A file that cannot be read is reported by the merge, and matches no earlier check.
        let file =
            workspace::find_settings(&source, checkout.target.as_deref()).await.ok().flatten();
        let key = self.merged.clone().and_then(Result::ok).zip(file);
        let holds = key
            .is_some_and(|(tree, file)| workspace::check_key(tree, &file.settings) == outcome.key);
        let status = match (holds, &outcome.error) {
            (true, None) => CheckStatus::Passed,
            (true, Some(_)) => CheckStatus::Failed,
            (false, _) if self.has_changes => CheckStatus::Stale,
            (false, _) => return Ok(None),
        };
        Ok(Some(CheckState { status, at: outcome.at }))
    }

    /// What a merge would refuse, or else a commit that was refused and whose work is still not in one.
    async fn problem(&self, checkout: &Checkout) -> Result<Option<Error>> {
        let (work, head) = (&self.work, self.work.parents.first());
        match work.inspect(checkout, Destination::Squash, &[]).await {
            Err(error) if matches!(error.code, Code::Cancelled | Code::Internal) => {
                return Err(error);
            }
            Err(error) => return Ok(Some(error)),
            Ok(()) => {}
        }
        let refused = checkout.refused_commit.as_ref().filter(|it| it.head.as_ref() == head);
        let Some((refused, head)) = refused.zip(head) else { return Ok(None) };
        Ok((work.git.tree_of(head).await? != work.tree).then(|| refused.error.clone()))
    }
}

impl Serve for DiffWork {
    async fn serve(self, job: &Job) -> Result<Diff> {
        Unlanded::read(&job.git, &self.checkout).await?.diff(&self.extent).await
    }
}

impl Serve for DiffWorktrees {
    async fn serve(self, job: &Job) -> Result<Diff> {
        let git = job.source(&self.from).leaving_no_objects().await?;
        let (from, to) = (Work::read(&git, &self.from, None), Work::read(&git, &self.to, None));
        let (from, to) = tokio::try_join!(from, to)?;
        workspace::diff(&git, Some(from.tree), &to.tree, &self.extent).await
    }
}

impl Serve for IdentifyWork {
    async fn serve(self, job: &Job) -> Result<String> {
        let git = job.source(&self.checkout).leaving_no_objects().await?;
        Ok(Work::read(&git, &self.checkout, None).await?.tree)
    }
}

impl Serve for DiffTurn {
    async fn serve(self, job: &Job) -> Result<Diff> {
        let (turn, mut git) = (self.turn, job.source(&self.checkout));
        let missing = || Error::new(Code::InvalidState, format!("turn {turn} has no checkpoint"));
        let mirror = self.checkout.saved.clone();
        let before = match (git.commit(&refs::before(&self.session, turn)).await?, self.follows) {
            (None, Some(follows)) => {
                let head = match &mirror {
                    Some(mirror) => git.commit(&format!("{mirror}^2")).await?,
                    None => job.root(&self.checkout)?.commit("HEAD").await?,
                };
                let found = Beginning::find(&git, &self.session, follows, head.as_deref()).await?;
                found.map(|(Beginning::Checkpoint(commit) | Beginning::Commit(commit))| commit)
            }
            (before, _) => before,
        };
        let before = before.ok_or_else(missing)?;
        let after = match git.commit(&refs::after(&self.session, turn)).await? {
            Some(after) => after,
            None if self.is_open && mirror.is_some() => mirror.unwrap_or_default(),
            None if self.is_open => {
                git = job.root(&self.checkout)?.leaving_no_objects().await?;
                Files::read_but(&git, &self.checkout.private, Skip::Large).await?.tree
            }
            // It never reached the agent.
            None => before.clone(),
        };
        workspace::diff(&git, Some(before), &after, &self.extent).await
    }
}

impl Serve for MeasureWork {
    async fn serve(self, job: &Job) -> Result<Measurement> {
        let git = job.git.clone().within(MEASURE_TIMEOUT.min(job.node.config.git_timeout));
        match measure(&git, &self.checkout, self.at_work).await {
            Err(error) if error.code == Code::DirectoryNotFound => {
                let work = WorkState { problem: Some(error), ..WorkState::default() };
                Ok(Measurement { landed: self.checkout.landed, work, ..Measurement::default() })
            }
            Ok(measured) if self.with_disk && self.checkout.node.is_none() => {
                blocking(move || Ok(add_disk_use(measured, &self.checkout))).await
            }
            measured => measured,
        }
    }
}

/// A worktree with its packages installed can take a second to add up, and is measured each time
/// that its target moves. So a slow count is not repeated for a time in proportion to its cost.
fn add_disk_use(mut measured: Measurement, checkout: &Checkout) -> Measurement {
    const QUICK: Duration = Duration::from_millis(20);
    const REST_FACTOR: u32 = 200;
    let started = Instant::now();
    measured.work.disk_bytes = Some(os::disk::used_bytes(&checkout.path));
    let took = started.elapsed();
    measured.disk_due = (took > QUICK).then(|| os::now() + took * REST_FACTOR);
    measured
}

async fn measure(git: &Git, checkout: &Checkout, at_work: bool) -> Result<Measurement> {
    let unlanded = Unlanded::read(git, checkout).await?;
    let Work { git, parents, target, .. } = &unlanded.work;
    let files = if unlanded.has_changes {
        unlanded.diff(&DiffExtent::default()).await?.files
    } else {
        Vec::new()
    };
    let mut work = WorkState {
        files_changed: files.len(),
        insertions: files.iter().filter_map(|file| file.added).sum(),
        deletions: files.iter().filter_map(|file| file.removed).sum(),
        conflicts: unlanded.merged.clone().and_then(Result::err).unwrap_or_default(),
        check: unlanded.check_state(checkout).await?,
        ..WorkState::default()
    };
    // An agent at work is often in the middle of something.
    match if at_work || !unlanded.has_changes { None } else { unlanded.problem(checkout).await? } {
        Some(error) if error.code == Code::MergeConflict => work.conflicts = error.files,
        problem => work.problem = problem,
    }
    work.conflicts.truncate(MEASURED_CONFLICTS);
    if let Some(tip) = target.as_ref().filter(|tip| !parents.contains(tip)) {
        let mut count = vec!["rev-list", "--count", tip, "--not"];
        count.extend(parents.iter().map(String::as_str));
        work.behind = git.line(&count).await?.parse().unwrap_or_default();
    }
    let paths = files.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path]));
    let landed = unlanded.is_landed(checkout, at_work);
    Ok(Measurement { landed, work, paths: paths.take(MEASURED_PATHS).collect(), disk_due: None })
}

impl Serve for StampRefs {
    async fn serve(self, _: &Job) -> Result<Vec<u64>> {
        blocking(move || Ok(self.checkouts.iter().map(workspace::stamp_of).collect())).await
    }
}
