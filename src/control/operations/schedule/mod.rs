//! A schedule. The operation's record is all that is stored of it, and it ends when that is removed.
//!
//! ```text
//! find the next time -> sleep -> make a session -> wait for it -> archive it if it changed nothing
//!                         `----> clean up a session that has been kept long enough
//! ```
//!
//! A firing is on record, with its number, before its session is made under that number as a key.
//! So each makes one session. The next time is found from the start of the last firing: if that has
//! passed, through downtime or a long run, the schedule fires once and counts on from then.

mod task;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::task::Task;
use super::{Context, Fate, Flow, Output, Shelve, Step, Steps, is_outage, missing};
use crate::{
    control::{Command, Detail, Reply, Role, Subject},
    lifecycle::{Rest, Wait},
    model::{
        self, Code, Error, Firing, FiringStatus, GoalStatus, NewSchedule, NewSession,
        OperationKind, PullRequestState, Result, Session, SessionStatus, Time, Timing, TurnStatus,
        limits,
        node::{Checkout, MeasureWork},
        record::{Announcement, title_of},
        word,
    },
};

/// How soon a session that is due to be cleaned up, but is in use, is looked at again.
const LOOK_AGAIN: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    name: String,
    timing: Timing,
    keep: Duration,
    task: Task,
    is_paused: bool,
    #[serde(default)]
    pub is_unconfined: bool,
    /// A person has asked for a firing now.
    is_requested: bool,
    /// The next firing is the first after this time.
    counts_from: Time,
    next_at: Option<Time>,
    last: Option<Firing>,
    /// Its sessions, oldest first, each with the time at which to look at it.
    kept: Vec<(Subject, Time)>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Plan,
    Sleep,
    Create,
    /// There is no session to say that the firing has failed.
    Announce(Error),
    Await(Subject, Option<Checkout>),
    /// Reads why this turn failed.
    Explain(Subject, u32),
    Measure(Subject, Checkout),
    /// An archive would stop its children, and hide their work.
    FindChildren(Subject),
    Archive(Subject),
    Look(Subject),
    CleanUp(Subject, Fate),
}

/// What a person can do to a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amendment {
    Run,
    Pause,
    Resume,
    Remove,
    /// Whether a person has seen its last firing fail.
    Dismiss(bool),
}

impl Schedule {
    /// `new` has been checked, and names its agent.
    pub fn new(new: NewSchedule, timing: Timing) -> Self {
        Self {
            name: new.name,
            keep: new.keep.unwrap_or(NewSchedule::KEEP),
            task: new.session.into(),
            is_paused: false,
            is_unconfined: false,
            is_requested: false,
            counts_from: timing.since,
            timing,
            next_at: None,
            last: None,
            kept: Vec::new(),
            stage: Stage::Plan,
        }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let timing = Timing { since: self.timing.since, ..other.timing.clone() };
        (&self.name, &self.timing, self.keep, &self.task)
            == (&other.name, &timing, other.keep, &other.task)
    }

    fn is_firing(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.status == FiringStatus::Running)
    }

    pub fn view(&self) -> model::Schedule {
        model::Schedule {
            name: self.name.clone(),
            timing: self.timing.clone(),
            keep_seconds: self.keep.as_secs(),
            title: self.task.prompt.as_ref().map(title_of).unwrap_or_default(),
            agent: self.task.agent.clone().unwrap_or_default(),
            node: self.task.node.clone(),
            unconfined: self.is_unconfined,
            cwd: self.task.cwd.clone(),
            paused: self.is_paused,
            next_at: self.next_at,
            last: self.last.clone(),
        }
    }

    /// Leaves the stage alone, since a step may be in flight. The next sleep sees the amendment.
    pub fn amend(&mut self, amendment: Amendment, now: Time) -> Result<()> {
        match amendment {
            Amendment::Run if self.is_firing() => {
                let message =
                    format!("`{}` is running already, and firings never overlap", self.name);
                return Err(Error::new(Code::SessionActive, message));
            }
            Amendment::Run => self.is_requested = true,
            Amendment::Pause => (self.is_paused, self.next_at) = (true, None),
            Amendment::Resume if self.is_paused => {
                (self.is_paused, self.counts_from) = (false, now)
            }
            Amendment::Dismiss(dismissed) => {
                let failed = self.last.iter_mut().filter(|it| it.status == FiringStatus::Failed);
                failed.for_each(|firing| firing.dismissed = dismissed);
            }
            Amendment::Resume | Amendment::Remove => {}
        }
        Ok(())
    }

    fn next_look(&self) -> Option<&(Subject, Time)> {
        self.kept.iter().min_by_key(|kept| kept.1)
    }

    fn is_over_full(&self) -> bool {
        self.kept.len() > limits::SCHEDULED_SESSIONS
    }

    fn choose(&mut self, now: Time) -> Stage {
        let due = self.next_look().filter(|look| look.1 <= now || self.is_over_full()).cloned();
        if let Some((subject, _)) = due {
            // First, so that a schedule that is always behind still cleans up.
            Stage::Look(subject)
        } else if self.is_requested || self.next_at.is_some_and(|at| at <= now) {
            let number = self.last.as_ref().map_or(0, |last| last.number) + 1;
            let status = FiringStatus::Running;
            self.last = Some(Firing {
                number,
                at: now,
                status,
                session: None,
                error: None,
                dismissed: false,
            });
            (self.is_requested, self.next_at) = (false, None);
            // The clock may have been set back.
            self.counts_from = self.counts_from.max(now);
            Stage::Create
        } else if self.next_at.is_none() && !self.is_paused {
            Stage::Plan
        } else {
            Stage::Sleep
        }
    }

    fn end_firing(&mut self, outcome: Result<FiringStatus>, now: Time) -> Stage {
        if let Some(last) = &mut self.last {
            (last.status, last.error) =
                (*outcome.as_ref().unwrap_or(&FiringStatus::Failed), outcome.err());
        }
        self.choose(now)
    }

    fn after_rest(
        &mut self,
        subject: Subject,
        checkout: Option<Checkout>,
        rest: Rest,
        now: Time,
    ) -> Stage {
        let goal = rest.goal.map(|goal| goal.shown).filter(|goal| !goal.dismissed);
        match (goal, rest.last, checkout) {
            (Some(goal), ..) if goal.status != GoalStatus::Met || goal.error.is_some() => {
                let error =
                    Error::new(Code::GoalNotMet, format!("the goal is {}", word(&goal.status)));
                self.end_firing(Err(goal.error.unwrap_or(error)), now)
            }
            (_, Some(last), _) if last.status != TurnStatus::Completed => {
                Stage::Explain(subject, last.number)
            }
            (.., Some(checkout)) => Stage::Measure(subject, checkout),
            (.., None) => self.end_firing(Ok(FiringStatus::Completed), now),
        }
    }

    fn after_look(&mut self, session: &Session, now: Time) -> Stage {
        use SessionStatus::{Queued, Running, Stopping, Waiting};
        let pull = session.workspace.own_repo().and_then(|repo| repo.pull_request.as_ref());
        let is_in_use = matches!(session.status, Queued | Running | Stopping | Waiting)
            || session.goal.as_ref().is_some_and(model::Goal::is_running)
            || pull.is_some_and(|pull| pull.state == PullRequestState::Open);
        let (subject, is_over_full) = (Subject::from(session), self.is_over_full());
        let due_at = if is_in_use { now + LOOK_AGAIN } else { session.updated_at + self.keep };
        if session.removed_at.is_some() || (is_in_use && is_over_full) {
            self.forget(&subject, now)
        } else if due_at <= now || is_over_full {
            Stage::CleanUp(subject, Fate::Remove { force: false })
        } else {
            let own = self.kept.iter_mut().filter(|kept| kept.0.session == session.id);
            own.for_each(|kept| kept.1 = due_at);
            self.choose(now)
        }
    }

    fn forget(&mut self, subject: &Subject, now: Time) -> Stage {
        self.kept.retain(|kept| kept.0.session != subject.session);
        self.choose(now)
    }
}

impl Steps for Schedule {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Schedule)
    }

    fn subject(&self) -> Option<&Subject> {
        use Stage::*;
        match &self.stage {
            Plan | Sleep | Create | Announce(_) => None,
            Await(subject, _) | Explain(subject, _) | Measure(subject, _) | CleanUp(subject, _) => {
                Some(subject)
            }
            FindChildren(subject) | Archive(subject) | Look(subject) => Some(subject),
        }
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn outlasts_shutdown(&self) -> bool {
        true
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let number = self.last.as_ref().map_or(0, |last| last.number);
        let key = format!("schedule/{}/{number}", context.id);
        let shelve = |name, subject: Subject, fate| {
            let what = if fate == Fate::Archive { "archive" } else { "remove" };
            let key = format!("schedule/{}/{}/{what}", context.id, subject.session);
            Step::child(name, Shelve::new(subject, fate), key)
        };
        let step = match self.stage.clone() {
            Stage::Plan => {
                let find = Command::FindFiring(self.timing.clone(), self.counts_from);
                Step::new("finding the next time", find)
            }
            Stage::Sleep => {
                let times = self.next_at.into_iter().chain(self.next_look().map(|look| look.1));
                let until = times.chain(self.is_requested.then_some(context.now)).min();
                let until = until.unwrap_or(context.now + Duration::MAX);
                Step::new("waiting for its time", Command::Sleep(until))
            }
            Stage::Create => {
                let (name, key) = (Some(format!("{}-{number}", self.name)), Some(key));
                let new = Box::new(NewSession { name, key, ..self.task.clone().into() });
                Step::new(
                    "starting a session",
                    Command::Create(new, Role::Scheduled(self.name.clone())),
                )
            }
            Stage::Announce(error) => {
                let news = Announcement {
                    notice: Some((key, "schedule_failed".into())),
                    schedule: Some(Box::new((self.name.clone(), error))),
                    ..Announcement::new(String::new().into(), context.now)
                };
                Step::new("sending a notification", Command::Announce(Box::new(news)))
            }
            Stage::Await(..) => Step::new("waiting for its session", Command::Await(Wait::Rest)),
            Stage::Explain(_, turn) => {
                Step::new("reading the turn", Command::AwaitTurn { turn, attended: true })
            }
            Stage::Measure(_, checkout) => {
                let measure = MeasureWork { checkout, at_work: false, with_disk: false };
                Step::new("measuring the work", Command::node(measure))
            }
            Stage::FindChildren(_) => {
                Step::new("looking for its children", Command::Read(Detail::Project))
            }
            Stage::Archive(subject) => shelve("archiving its session", subject, Fate::Archive),
            Stage::Look(_) => Step::new("reading the session", Command::Read(Detail::Summary)),
            Stage::CleanUp(subject, fate) => shelve("cleaning up a session", subject, fate),
        };
        step.recorded()
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        let now = context.now;
        self.stage = match self.stage.clone() {
            Stage::Plan => {
                // It may have been paused, and resumed too, meanwhile.
                let next = reply.time()?;
                self.next_at =
                    Some(next).filter(|next| !self.is_paused && *next > self.counts_from);
                self.choose(now)
            }
            Stage::Sleep => self.choose(now),
            Stage::Create => {
                let session = reply.session()?.ok_or_else(|| missing("session"))?;
                let subject = Subject::from(&session);
                self.last.iter_mut().for_each(|last| last.session = Some(subject.session_name()));
                self.kept.push((subject.clone(), now + self.keep));
                Stage::Await(subject, session.workspace.own_worktree().ok())
            }
            Stage::Announce(error) => self.end_firing(Err(error), now),
            Stage::Await(subject, checkout) => {
                self.after_rest(subject, checkout, reply.rest()?, now)
            }
            Stage::Explain(..) => self.end_firing(Ok(FiringStatus::Completed), now),
            Stage::Measure(subject, _) => match reply.of::<MeasureWork>()? {
                measured if measured.paths.is_empty() && !measured.work.needs_person() => {
                    Stage::FindChildren(subject)
                }
                _ => self.end_firing(Ok(FiringStatus::Completed), now),
            },
            Stage::FindChildren(subject) => {
                let is_child = |other: &Session| {
                    other.parent.as_ref() == Some(&subject.session) && other.archived_at.is_none()
                };
                match reply.facts()?.others.iter().any(is_child) {
                    true => self.end_firing(Ok(FiringStatus::Completed), now),
                    false => Stage::Archive(subject),
                }
            }
            Stage::Archive(_) => self.end_firing(Ok(FiringStatus::Archived), now),
            Stage::Look(_) => self.after_look(&reply.facts()?.session, now),
            Stage::CleanUp(subject, _) => self.forget(&subject, now),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        let now = context.now;
        self.stage = match self.stage.clone() {
            // Only its removal cancels it.
            _ if context.cancelled => return Flow::End(Ok(Output::Done)),
            Stage::Explain(..) => self.end_firing(Err(error), now),
            Stage::Plan | Stage::Sleep => return Flow::Retry(error),
            _ if is_outage(&error) => return Flow::Retry(error),
            // An earlier try is still in progress, and may yet make the session.
            Stage::Create if error.code == Code::SessionActive => return Flow::Retry(error),
            Stage::Create => Stage::Announce(error),
            Stage::Announce(failure) => self.end_firing(Err(failure), now),
            Stage::Await(..) => self.end_firing(Err(error), now),
            Stage::Measure(..) | Stage::FindChildren(_) | Stage::Archive(_) => {
                self.end_firing(Ok(FiringStatus::Completed), now)
            }
            // Its work stays, in the archive.
            Stage::CleanUp(subject, Fate::Remove { .. }) if error.code == Code::UnmergedWork => {
                Stage::CleanUp(subject, Fate::Archive)
            }
            Stage::Look(subject) | Stage::CleanUp(subject, _) => self.forget(&subject, now),
        };
        Flow::Next
    }
}
