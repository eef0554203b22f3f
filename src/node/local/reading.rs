//! Reading a session's work. The objects that this takes go to a temporary directory, so a read
//! leaves nothing in the repository.

use std::time::Duration;

use super::{Job, Serve};
use crate::{
    model::{
        Code, Diff, Error, Result, WorkState,
        node::{Checkout, DiffTurn, DiffWork, MeasureWork, Measurement, StampRefs},
        refs,
    },
    os::tasks::blocking,
    workspace::{self, Files, Git, Saved, Work},
};

/// Nobody asked for a measurement, so one whose filter hangs is given up soon.
const MEASURE_TIMEOUT: Duration = Duration::from_secs(30);
const MEASURED_PATHS: usize = 2000;
const MEASURED_CONFLICTS: usize = 50;

/// The work that has not landed, on disk or archived.
struct Unlanded {
    /// Git that has the objects of `tree`.
    git: Git,
    target_tip: Option<String>,
    base: Option<String>,
    head: Option<String>,
    tree: String,
}

impl Unlanded {
    async fn read(git: &Git, checkout: &Checkout) -> Result<Self> {
        let source = git.at(&checkout.repository).leaving_no_objects().await?;
        let target_tip = match &checkout.target {
            Some(target) => source.tip(target).await?,
            None => None,
        };
        if checkout.is_archived()
            && let Some(Saved { tree, head, .. }) =
                Saved::find(&source, &refs::shelved(&checkout.workspace)).await?
        {
            let base =
                Work::base(&source, checkout, head.as_slice(), target_tip.as_deref()).await?;
            return Ok(Self { git: source, target_tip, base, head, tree });
        }
        let Work { git, files, parents, base } =
            Work::read(&source, checkout, target_tip.as_deref()).await?;
        Ok(Self { git, target_tip, base, head: parents.into_iter().next(), tree: files.tree })
    }
}

impl Serve for DiffWork {
    async fn serve(self, job: &Job) -> Result<Diff> {
        let Unlanded { git, base, tree, .. } = Unlanded::read(&job.git, &self.checkout).await?;
        workspace::diff(&git, base, &tree, self.with_patch).await
    }
}

impl Serve for DiffTurn {
    async fn serve(self, job: &Job) -> Result<Diff> {
        let (turn, mut git) = (self.turn, job.source(&self.checkout));
        let missing = || Error::new(Code::InvalidState, format!("turn {turn} has no checkpoint"));
        let before = git.commit(&refs::before(&self.session, turn)).await?.ok_or_else(missing)?;
        let after = match git.commit(&refs::after(&self.session, turn)).await? {
            Some(after) => after,
            None if self.is_open => {
                git = job.root(&self.checkout).await?.leaving_no_objects().await?;
                Files::read(&git, &self.checkout.private).await?.tree
            }
            // It never reached the agent.
            None => before.clone(),
        };
        workspace::diff(&git, Some(before), &after, self.with_patch).await
    }
}

impl Serve for MeasureWork {
    async fn serve(self, job: &Job) -> Result<Measurement> {
        let git = job.git.clone().within(MEASURE_TIMEOUT.min(job.node.config.git_timeout));
        measure(&git, &self.checkout, self.at_work).await
    }
}

pub(super) async fn measure(git: &Git, checkout: &Checkout, at_work: bool) -> Result<Measurement> {
    let Unlanded { git, target_tip, base, head, tree } = Unlanded::read(git, checkout).await?;
    let from = base.as_deref().unwrap_or("HEAD");
    let mut files = workspace::diff(&git, Some(from.to_owned()), &tree, false).await?.files;
    let mut work = WorkState::default();
    let landed = match &target_tip {
        // Its base moves when the target takes its commits as they are, but also when an agent
        // catches up with the target before it begins.
        _ if files.is_empty() => checkout.landed || (base != checkout.base && !at_work),
        Some(tip) if tip == from => false,
        Some(tip) => {
            let merged = workspace::three_way(&git, from, tip, &tree).await?;
            let landed = workspace::is_in(&git, (from, &tree), merged.as_deref().ok(), tip).await?;
            work.conflicts = merged.err().filter(|_| !landed).unwrap_or_default();
            work.conflicts.truncate(MEASURED_CONFLICTS);
            landed
        }
        None => false,
    };
    if landed {
        files.clear();
    }
    if let Some((head, tip)) = head.zip(target_tip).filter(|(head, tip)| head != tip) {
        work.behind = git
            .line(&["rev-list", "--count", &format!("{head}..{tip}")])
            .await?
            .parse()
            .unwrap_or_default();
    }
    work.files_changed = files.len();
    work.insertions = files.iter().filter_map(|file| file.added).sum();
    work.deletions = files.iter().filter_map(|file| file.removed).sum();
    let paths = files.into_iter().flat_map(|file| file.old_path.into_iter().chain([file.path]));
    Ok(Measurement { landed, work, paths: paths.take(MEASURED_PATHS).collect() })
}

impl Serve for StampRefs {
    async fn serve(self, _: &Job) -> Result<Vec<u64>> {
        blocking(move || Ok(self.checkouts.iter().map(workspace::stamp_of).collect())).await
    }
}
