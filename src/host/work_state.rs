//! Reading a session's work: its diff, and how it stands to its target and to other sessions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::task::JoinSet;

use super::{Host, Shared, execute::survey, log_failure};
use crate::{
    control::{Input, Measured, Watched, overlaps},
    model::{ActivityKind, CheckState, CheckStatus, Result, Session, node::MeasureWork},
    os,
};

/// How long a read waits for the measurements that are under way, and how long a change does.
const READ_TIMEOUT: Duration = Duration::from_secs(1);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);
/// How many worktrees a review reads, how many at once, and how long it gives each.
const REVIEWED: usize = 32;
const READ_AT_ONCE: usize = 4;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

impl Shared {
    /// Waits for the reconciler to finish what it has begun. It starts nothing.
    async fn settle(self: &Arc<Self>, placement: Option<String>, timeout: Duration) {
        // It fails only when the host is going away, and then what is stored is all that there is.
        self.ask_control(|waiter| Input::Settle { waiter, placement, timeout }).await.ok();
    }

    pub(super) async fn settle_before_read(self: &Arc<Self>, placement: Option<&str>) {
        self.settle(placement.map(str::to_owned), READ_TIMEOUT).await;
    }

    pub(super) async fn settle_after_change(self: &Arc<Self>, placement: &str) {
        self.settle(Some(placement.to_owned()), CHANGE_TIMEOUT).await;
    }

    /// Adds what the coordinator knows to sessions from the store.
    pub(super) fn add_live_state(&self, sessions: &mut [Session]) {
        let mut projects = BTreeMap::new();
        self.control.read(|coordinator| {
            for session in sessions.iter_mut() {
                session.activity = coordinator.activity_of(&session.id);
                for repo in &mut session.workspace.repos {
                    repo.tracking = None;
                    session.pull_request.clone_from(&repo.pull_request);
                    session.held_comments.clone_from(&repo.held_comments);
                }
                if has_files(session) && !projects.contains_key(&session.placement.key) {
                    projects.insert(
                        session.placement.key.clone(),
                        coordinator.worktrees_of(&session.placement.key),
                    );
                }
            }
        });
        for session in sessions.iter_mut().filter(|session| has_files(session)) {
            add_work(session, projects.get(&session.placement.key).map_or(&[], Vec::as_slice));
        }
    }
}

fn has_files(session: &Session) -> bool {
    session.workspace.worktree && session.archived_at.is_none()
}

fn add_work(session: &mut Session, worktrees: &[Watched]) {
    if let Some(own) =
        worktrees.iter().find(|watched| watched.checkout.workspace == session.workspace.id)
    {
        session.work = own.measured.as_ref().map(|measured| measured.measurement.work.clone());
        session.overlaps = overlaps(own, worktrees);
    }
    if let Some(activity) = session.activity.as_ref().filter(|it| it.kind == ActivityKind::Checking)
    {
        let running = CheckState { status: CheckStatus::Running, at: activity.since };
        session.work.get_or_insert_default().check = Some(running);
    }
}

impl Host {
    /// Reads these sessions' worktrees now, for their `work`, `overlaps` and `landed`, where a
    /// listing has what was last measured. It stores nothing and starts nothing. A worktree that
    /// cannot be read keeps its last measurement.
    pub async fn review(&self, sessions: &mut [Session]) -> Result<()> {
        let with_files = sessions.iter().filter(|session| has_files(session));
        for placement in
            with_files.map(|session| session.placement.key.clone()).collect::<BTreeSet<_>>()
        {
            self.shared.settle_before_read(Some(&placement)).await;
            let mut project = survey(&self.shared, &placement).await?;
            let is_asked =
                |session: &&mut Session| has_files(session) && session.placement.key == placement;
            let mut asked: Vec<_> = sessions.iter_mut().filter(is_asked).collect();
            asked.sort_by_key(|session| {
                (
                    session.workspace.repos.iter().all(|repo| repo.landed),
                    std::cmp::Reverse(session.updated_at),
                )
            });
            let reviewed: BTreeSet<_> =
                asked.iter().take(REVIEWED).map(|session| session.workspace.id.clone()).collect();
            asked.iter().take(REVIEWED).for_each(|session| project.watch(session));
            let fresh = self
                .measure(
                    project.worktrees.iter().filter(|it| reviewed.contains(&it.checkout.workspace)),
                )
                .await;
            for watched in &mut project.worktrees {
                watched.measured =
                    fresh.get(&watched.checkout.workspace).cloned().or(watched.measured.take());
            }
            for session in asked {
                add_work(session, &project.worktrees);
                if let Some(measured) = fresh.get(&session.workspace.id) {
                    session
                        .workspace
                        .repos
                        .iter_mut()
                        .for_each(|repo| repo.landed = measured.measurement.landed);
                }
            }
        }
        Ok(())
    }

    /// By workspace id.
    async fn measure(
        &self,
        worktrees: impl Iterator<Item = &Watched>,
    ) -> BTreeMap<String, Measured> {
        let (mut reading, mut read) = (JoinSet::new(), Vec::new());
        for Watched { subject, checkout, .. } in worktrees.cloned().collect::<Vec<_>>() {
            if reading.len() >= READ_AT_ONCE {
                let joined = reading.join_next().await.into_iter();
                read.extend(joined.map(|joined| {
                    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
                }));
            }
            let at_work =
                self.shared.control.read(|coordinator| coordinator.has_turn_in(&subject.workspace));
            let host = self.clone();
            reading.spawn(async move {
                let call = host
                    .call_for(&subject.session, MeasureWork { checkout, at_work, with_disk: true });
                let Ok(measurement) = tokio::time::timeout(REVIEW_TIMEOUT, call).await else {
                    tracing::warn!(session = subject.name, "its worktree took too long to review");
                    return None;
                };
                let measurement = Arc::new(log_failure("review a worktree", measurement)?);
                Some((subject.workspace, Measured { stamp: 0, at: os::now(), measurement }))
            });
        }
        read.into_iter().chain(reading.join_all().await).flatten().collect()
    }
}
