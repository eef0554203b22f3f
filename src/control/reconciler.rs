//! One reconciler for each project owns what is derived from git: whether work has landed, its
//! size, its conflicts and its overlaps. It starts the sessions that waited for that work, and
//! gives those that were stacked on it their new target.
//!
//! ```text
//! survey the sessions -> stamp the refs -> measure what changed -> unblock, retarget -> poll the stamps
//! ```
//!
//! It runs after Hostler's own changes and when a ref moves, whether or not anyone is looking.
//! Reads only take what it has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    Coordinator, Effect, Kind, Output, Subject, Waiter,
    operations::{Measure, Query, Retarget, Unblock},
    record::OpenRecord,
};
use crate::model::{
    Code, OperationId, Overlap, Result, Session, SessionName, Time,
    node::{Checkout, Measurement},
};

/// How often the refs are looked at. That costs a few `stat` calls for each worktree, and no git.
const POLL: Duration = Duration::from_secs(1);
/// Measurements at once. With more than one, a filter that hangs holds up no other worktree.
const MEASURING_IN_PROJECT: usize = 2;
const MEASURING_IN_ALL: usize = 4;
/// A measurement that failed is tried again after `POLL`, and then ever more rarely, up to this.
const RETRY_LONGEST: Duration = Duration::from_secs(300);
const OVERLAP_FILES: usize = 50;

/// A stored measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measured {
    /// Of the refs, from just before.
    pub stamp: u64,
    pub at: Time,
    pub measurement: Arc<Measurement>,
}

/// A worktree whose work is measured.
#[derive(Clone, Debug)]
pub(crate) struct Watched {
    /// The session whose environment git gets.
    pub subject: Subject,
    /// Its sessions that are not archived.
    pub sessions: Vec<SessionName>,
    pub checkout: Checkout,
    /// When one of its sessions last changed.
    pub updated_at: Time,
    pub measured: Option<Measured>,
    /// The session through which its pull request is followed, while it has one that is not over.
    pub tracker: Option<Subject>,
    /// The group of attempts that it is one of.
    pub attempts: Option<String>,
    /// It is a reviewer's copy of another's work.
    pub is_copy: bool,
}

/// What the store says of a project.
#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    pub worktrees: Vec<Watched>,
    /// Each session that waits for others, with the ids of their workspaces.
    pub waiting: Vec<(Subject, Vec<String>)>,
}

impl Survey {
    /// Adds the session, and its worktree if that is not there yet.
    pub fn watch(&mut self, session: &Session) {
        let Ok(checkout) = session.workspace.own_worktree() else { return };
        let index = self
            .worktrees
            .iter()
            .position(|watched| watched.checkout.workspace == checkout.workspace);
        let subject = Subject::from(session);
        let (name, updated_at) = (subject.session_name(), session.updated_at);
        let index = index.unwrap_or_else(|| {
            self.worktrees.push(Watched {
                subject: subject.clone(),
                tracker: None,
                attempts: session.attempt.as_ref().map(|attempt| attempt.group.clone()),
                is_copy: session.reviews.is_some(),
                sessions: Vec::new(),
                checkout,
                updated_at,
                measured: None,
            });
            self.worktrees.len() - 1
        });
        let Watched { sessions, tracker, .. } = &mut self.worktrees[index];
        let tracking = session.workspace.tracking();
        if tracking.is_some_and(|it| !it.is_over && (tracker.is_none() || it.session == session.id))
        {
            *tracker = Some(subject);
        }
        if session.archived_at.is_none() && !sessions.contains(&name) {
            sessions.push(name);
        }
    }
}

#[derive(Debug, Default)]
struct Project {
    survey: Survey,
    /// The latest stamp of each workspace.
    stamps: BTreeMap<String, u64>,
    /// The workspaces that are due to be measured.
    due: BTreeSet<String>,
    /// The workspaces whose measurement has failed: the last pause, and when to try again.
    failed: BTreeMap<String, (Duration, Option<Time>)>,
    needs_survey: bool,
    /// The stamps are older than the survey.
    needs_stamps: bool,
    needs_unblocking: bool,
    /// The survey or stamping that is in flight.
    query: Option<OperationId>,
    poll_at: Time,
}

#[derive(Debug, Default, PartialEq)]
enum Discovery {
    #[default]
    Due,
    InFlight,
    Done,
}

#[derive(Debug, Default)]
pub(super) struct Reconciler {
    /// By placement key.
    projects: BTreeMap<String, Project>,
    /// Finding the projects, once after the start.
    discovery: Discovery,
    /// Who waits for which placement to be up to date, and until when.
    pub settling: Vec<(Waiter, Option<String>, Time)>,
}

impl Reconciler {
    pub fn note_change(&mut self, placement: &str, workspace: Option<&str>) {
        let project = self.projects.entry(placement.to_owned()).or_default();
        project.needs_survey = true;
        project.due.extend(workspace.map(str::to_owned));
    }

    pub fn deadline(&self, is_shutting_down: bool) -> Option<Time> {
        let idle = self.projects.values().filter(|project| project.query.is_none());
        let own = idle.map(|project| project.poll_at).filter(|_| !is_shutting_down);
        own.chain(self.settling.iter().map(|settling| settling.2)).min()
    }
}

impl Project {
    fn take_survey(&mut self, mut survey: Survey) {
        for watched in &mut survey.worktrees {
            let id = &watched.checkout.workspace;
            match self.survey.worktrees.iter().find(|known| known.checkout.workspace == *id) {
                Some(known) => watched.measured.clone_from(&known.measured),
                // The last host may have gone between a change and its measurement.
                None if watched
                    .measured
                    .as_ref()
                    .is_none_or(|measured| measured.at <= watched.updated_at) =>
                {
                    self.due.insert(id.clone());
                }
                None => self
                    .stamps
                    .extend(watched.measured.as_ref().map(|measured| (id.clone(), measured.stamp))),
            }
        }
        let is_watched =
            |id: &String| survey.worktrees.iter().any(|watched| watched.checkout.workspace == *id);
        // A change that came during the survey may be to a workspace that only the next one finds.
        self.due.retain(|id| self.needs_survey || is_watched(id));
        self.stamps.retain(|id, _| is_watched(id));
        self.failed.retain(|id, _| is_watched(id));
        (self.survey, self.needs_stamps) = (survey, true);
    }

    fn take_stamps(&mut self, stamps: Vec<u64>, now: Time) {
        for (id, (_, retry_at)) in &mut self.failed {
            self.due.extend(retry_at.take_if(|at| *at <= now).map(|_| id.clone()));
        }
        for (watched, stamp) in self.survey.worktrees.iter().zip(stamps) {
            let id = &watched.checkout.workspace;
            if self.stamps.insert(id.clone(), stamp) != Some(stamp) {
                self.due.insert(id.clone());
            }
        }
        self.needs_unblocking = true;
    }

    /// It only says when to look: the operation that unblocks a session reads the records.
    fn has_landed(&self, workspace: &str) -> bool {
        let is_it = |watched: &&Watched| watched.checkout.workspace == workspace;
        self.survey.worktrees.iter().find(is_it).is_some_and(|watched| {
            watched.checkout.landed
                || watched.measured.as_ref().is_some_and(|it| it.measurement.landed)
        })
    }
}

impl Coordinator {
    /// Starts the next thing that is due, and says whether there was one.
    pub(super) fn advance_reconciler(&mut self) -> bool {
        if self.cancel_spoiled_measurement() {
            return true;
        }
        if self.is_shutting_down {
            return false;
        }
        if self.reconciler.discovery == Discovery::Due {
            self.reconciler.discovery = Discovery::InFlight;
            self.begin(Query::Projects.into());
            return true;
        }
        let has_work = |project: &Project| {
            project.query.is_none()
                && (project.needs_survey || project.needs_stamps || project.needs_unblocking)
                || !project.due.is_empty()
                || project.poll_at <= self.now
        };
        let projects = self.reconciler.projects.iter().filter(|(_, project)| has_work(project));
        let placements: Vec<_> = projects.map(|(placement, _)| placement.clone()).collect();
        placements.iter().any(|placement| self.advance_project(placement))
    }

    fn advance_project(&mut self, placement: &str) -> bool {
        let can_measure = self.measurements(None).count() < MEASURING_IN_ALL
            && self.measurements(Some(placement)).count() < MEASURING_IN_PROJECT;
        let measurable = self.next_to_measure(placement).filter(|_| can_measure).cloned();
        let Some(project) = self.reconciler.projects.get_mut(placement) else { return false };
        if project.query.is_some() {
            return false;
        }
        let query = if std::mem::take(&mut project.needs_survey) {
            project.needs_stamps = true;
            Query::Survey(placement.to_owned())
        } else if project.needs_stamps || project.poll_at <= self.now {
            if project.survey.worktrees.is_empty() {
                self.reconciler.projects.remove(placement);
                self.keep_trackers(placement);
                return true;
            }
            Query::Stamps(
                project.survey.worktrees.iter().map(|watched| watched.checkout.clone()).collect(),
            )
        } else if let Some(Watched { subject, measured, .. }) = measurable {
            project.due.remove(&subject.workspace);
            let stamp = project.stamps.get(&subject.workspace).copied().unwrap_or_default();
            let former = measured.map(|measured| measured.measurement);
            self.begin(Measure::new(subject, stamp, self.now, former).into());
            return true;
        } else {
            return std::mem::take(&mut project.needs_unblocking)
                && (self.unblock(placement)
                    | self.retarget(placement)
                    | self.keep_trackers(placement));
        };
        let id = self.begin(query.into()).id().clone();
        if let Some(project) = self.reconciler.projects.get_mut(placement) {
            project.query = Some(id);
        }
        true
    }

    /// The subjects of the measurements in flight.
    fn measurements(&self, placement: Option<&str>) -> impl Iterator<Item = &Subject> {
        let measuring = self
            .operations
            .iter()
            .filter(|running| matches!(running.record.state, Kind::Measure(_)));
        let subjects = measuring.filter_map(|running| running.subject());
        subjects
            .filter(move |subject| placement.is_none_or(|placement| subject.placement == placement))
    }

    /// A workspace that is in use stays due, and is measured when that is over.
    fn next_to_measure(&self, placement: &str) -> Option<&Watched> {
        let project =
            self.reconciler.projects.get(placement).filter(|project| !project.due.is_empty())?;
        project.survey.worktrees.iter().find(|watched| {
            let id = &watched.checkout.workspace;
            project.due.contains(id)
                && self.claims.can_measure(id)
                && self.measurements(Some(placement)).all(|subject| subject.workspace != *id)
        })
    }

    /// What is read while a turn or a rewind changes the files must not be taken for landed work.
    fn cancel_spoiled_measurement(&mut self) -> bool {
        let spoiled = self.operations.iter_mut().find(|running| {
            matches!(running.record.state, Kind::Measure(_))
                && !running.record.cancelled
                && running
                    .subject()
                    .is_some_and(|subject| self.claims.spoils_measurement(&subject.workspace))
        });
        let Some(spoiled) = spoiled else { return false };
        spoiled.cancel(self.rules.grace);
        self.interrupt_overdue();
        true
    }

    fn is_unblocking(&self, is_it: impl Fn(&Subject) -> bool) -> bool {
        self.operations.iter().any(|running| {
            matches!(running.record.state, Kind::Unblock(_) | Kind::Retarget(_))
                && running.subject().is_some_and(&is_it)
        })
    }

    fn unblock(&mut self, placement: &str) -> bool {
        let Some(project) = self.reconciler.projects.get(placement) else { return false };
        let ready = project.survey.waiting.iter().filter(|(subject, needed)| {
            needed.iter().any(|workspace| project.has_landed(workspace))
                && !self.is_unblocking(|other| other.session == subject.session)
        });
        let ready: Vec<_> = ready.map(|waiting| waiting.0.clone()).collect();
        for subject in &ready {
            self.begin(Unblock::new(subject.clone()).into());
        }
        !ready.is_empty()
    }

    fn retarget(&mut self, placement: &str) -> bool {
        let Some(project) = self.reconciler.projects.get(placement) else { return false };
        let worktrees = &project.survey.worktrees;
        // A measurement that is due may take the landing back.
        let has_landed = |parent: &&Watched| {
            let id = &parent.checkout.workspace;
            !project.due.contains(id)
                && self.measurements(Some(placement)).all(|subject| subject.workspace != *id)
                && parent.measured.as_ref().is_some_and(|it| it.measurement.landed)
        };
        let due = |Watched { subject, checkout, .. }: &Watched| {
            let from = checkout.target.clone()?;
            let mut parents =
                worktrees.iter().filter(|it| it.checkout.branch.as_ref() == Some(&from));
            let to = parents.next().filter(has_landed)?.checkout.target.clone()?;
            let is_new = to != from && Some(&to) != checkout.branch.as_ref();
            let is_free = !self.is_unblocking(|other| other.workspace == subject.workspace);
            let (subject, repository) = (subject.clone(), checkout.repository.clone());
            (is_new && is_free).then_some(Retarget { subject, repository, from, to })
        };
        let due: Vec<_> = worktrees.iter().filter_map(due).collect();
        let has_begun = !due.is_empty();
        for retarget in due {
            self.begin(retarget.into());
        }
        has_begun
    }

    /// Takes note of an operation that has ended.
    pub(super) fn reconcile_after(&mut self, record: &OpenRecord, result: &Result<Output>) {
        match (&record.state, record.state.steps().subject()) {
            (Kind::Query(_), _) => self.on_queried(&record.id, result),
            (Kind::Measure(_), Some(subject)) => {
                self.on_measured(subject, result, record.cancelled)
            }
            // It is tried again at the next poll, and not in a loop.
            (Kind::Unblock(_) | Kind::Retarget(_) | Kind::Track(_), _) if result.is_err() => {}
            (state, Some(subject)) if state.steps().changes_work() => {
                self.reconciler.note_change(&subject.placement, Some(&subject.workspace));
            }
            _ => {}
        }
    }

    fn on_queried(&mut self, id: &OperationId, result: &Result<Output>) {
        let reconciler = &mut self.reconciler;
        if let Ok(Output::Projects(placements)) = result {
            placements.iter().for_each(|placement| reconciler.note_change(placement, None));
            reconciler.discovery = Discovery::Done;
        }
        let mut projects = reconciler.projects.values_mut();
        let Some(project) = projects.find(|project| project.query.as_ref() == Some(id)) else {
            return;
        };
        (project.query, project.poll_at) = (None, self.now + POLL);
        project.needs_stamps = false;
        match result {
            Ok(Output::Survey(survey)) => project.take_survey(survey.clone()),
            Ok(Output::Stamps(stamps)) => project.take_stamps(stamps.clone(), self.now),
            // A query is retried until it succeeds, so a shutdown has cancelled this one.
            _ => {}
        }
    }

    fn on_measured(&mut self, subject: &Subject, result: &Result<Output>, was_cancelled: bool) {
        let Some(project) = self.reconciler.projects.get_mut(&subject.placement) else { return };
        let mut worktrees = project.survey.worktrees.iter_mut();
        let Some(watched) =
            worktrees.find(|watched| watched.checkout.workspace == subject.workspace)
        else {
            return;
        };
        match result {
            Ok(Output::Measured(measured)) => {
                project.needs_unblocking = true;
                project.failed.remove(&subject.workspace);
                // The measurement has corrected the record, and no survey follows it.
                watched.checkout.landed = measured.measurement.landed;
                let former = watched.measured.replace(measured.clone());
                if former.is_none_or(|former| former.measurement != measured.measurement) {
                    // The other sessions list their overlaps with this worktree, so they change too.
                    let sessions =
                        project.survey.worktrees.iter().flat_map(|watched| &watched.sessions);
                    self.effects
                        .extend(sessions.map(|session| Effect::Changed(session.id.clone())));
                }
            }
            Err(error) if was_cancelled || error.code == Code::SessionActive => {
                project.due.insert(subject.workspace.clone());
            }
            // It keeps its last measurement meanwhile.
            _ => {
                let last = project.failed.get(&subject.workspace).map(|failed| failed.0);
                let pause = last.map_or(POLL, |last| (last * 2).min(RETRY_LONGEST));
                project.failed.insert(subject.workspace.clone(), (pause, Some(self.now + pause)));
            }
        }
    }

    fn is_settled(&self, placement: Option<&str>) -> bool {
        let is_meant = |key: &str| placement.is_none_or(|placement| placement == key);
        let mut projects = self.reconciler.projects.iter().filter(|(key, _)| is_meant(key));
        self.reconciler.discovery == Discovery::Done
            && self.measurements(placement).next().is_none()
            && !self.is_unblocking(|subject| is_meant(&subject.placement))
            && projects.all(|(key, project)| {
                !(project.needs_survey || project.needs_stamps || project.needs_unblocking)
                    && self.next_to_measure(key).is_none()
            })
    }

    pub(super) fn answer_settled(&mut self) {
        for (waiter, placement, until) in std::mem::take(&mut self.reconciler.settling) {
            if until <= self.now || self.is_shutting_down || self.is_settled(placement.as_deref()) {
                self.reply(waiter, Ok(Output::Done));
            } else {
                self.reconciler.settling.push((waiter, placement, until));
            }
        }
    }

    pub(super) fn pull_requests_of(&self, placement: &str) -> Vec<Subject> {
        let worktrees = self.reconciler.projects.get(placement).map(|it| &it.survey.worktrees);
        worktrees.into_iter().flatten().filter_map(|watched| watched.tracker.clone()).collect()
    }

    /// The worktrees of a project, each with its last measurement.
    pub fn worktrees_of(&self, placement: &str) -> Vec<Watched> {
        let project = self.reconciler.projects.get(placement);
        project.map(|project| project.survey.worktrees.clone()).unwrap_or_default()
    }
}

/// The sessions of other worktrees whose unlanded work changes the same files as `own`'s.
pub(crate) fn overlaps(own: &Watched, worktrees: &[Watched]) -> Vec<Overlap> {
    let mut found = Vec::new();
    // Only one attempt at a task is meant to land, and no reviewer's copy is.
    let may_both_land = |other: &&Watched| {
        other.checkout.workspace != own.checkout.workspace
            && (own.attempts.is_none() || own.attempts != other.attempts)
            && !(own.is_copy || other.is_copy)
    };
    for other in worktrees.iter().filter(may_both_land) {
        let (Some(ours), Some(theirs)) = (&own.measured, &other.measured) else { continue };
        let shared = ours.measurement.paths.intersection(&theirs.measurement.paths);
        let files: Vec<_> = shared.take(OVERLAP_FILES).cloned().collect();
        let overlap = |session: &SessionName| Overlap {
            session: session.id.clone(),
            name: session.name.clone(),
            files: files.clone(),
        };
        found.extend(other.sessions.iter().filter(|_| !files.is_empty()).map(overlap));
    }
    found
}
