//! Following one open pull request and, under a watch, answering what happens to it.
//!
//! ```text
//! read the record -> decide -> one action -> read the record -> ...
//! ```
//!
//! It has no record of its own. All that must last is in the workspace's record, so the reconciler
//! simply starts it again after a restart, and it decides the same. `decide.rs` has the decisions.

mod decide;
mod pace;
mod round;

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) use self::pace::Load;
use self::{pace::Pace, round::News};
use super::{Context, Flow, Kind, Output, Step, Steps, ask::Ask, is_transient};
use crate::{
    control::{Command, Detail, Mode, Reply, Subject},
    lifecycle::{Audience, Request},
    model::{
        CheckStatus, Code, Error, OperationKind, Result, Strategy, Time, Turn, Watch,
        forge::{
            Cache, EditPull, MergePull, Observation, Observe, PullChange, ReadLogs, WATCH_KEY,
        },
        limits,
        node::{Checkout, Fetch, MeasureWork, ReadSettings},
    },
};

/// How often a step of a round may fail in a row before a person is asked.
const TRIES: u32 = 3;
/// How long a forge gets to show a change that it has accepted, before that is asked for again.
const AFTER_CHANGE: Duration = Duration::from_secs(5);

/// The key of this turn, or of the first try if it is a retry.
pub(super) fn first_key(turns: &[Turn], number: u32) -> Option<&str> {
    let find = |number: u32| turns.iter().find(|turn| turn.number == number);
    std::iter::successors(find(number), |turn| find(turn.retry_of?)).last()?.key.as_deref()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Track {
    subject: Subject,
    is_watching: bool,
    /// A person has ended the watch, which is noted before this ends.
    is_stopped: bool,
    #[serde(skip)]
    memory: Box<Memory>,
}

/// What a restart may forget.
#[derive(Clone, Debug, Default)]
struct Memory {
    /// The root of its forge, and until when that has told it to stay away.
    forge: String,
    limited_until: Time,
    pace: Pace,
    cache: Cache,
    /// The record's `serial` when it was last read.
    serial: u32,
    /// The last look, with the `serial` from before it. It is void once that has changed.
    seen: Option<(u32, Box<Observation>)>,
    /// The problem that the record has.
    problem: Option<Error>,
    look_failures: u32,
    /// Of the actions that change something, and when to try one again.
    failures: u32,
    retry_at: Time,
    /// When a failed check was first seen while others still ran.
    failed_since: Option<Time>,
    /// A conflict that the forge reports, by its id, and whether git agrees.
    probed: Option<(String, bool)>,
    /// The logs that have been read, with the ids of their failures.
    logs: Option<(Vec<String>, Vec<Option<String>>)>,
    /// The key of the last round that has been synced.
    synced: Option<String>,
    /// It is about to merge, so the next read waits for any checkpoint or rewind that is under way.
    waits_for_files: bool,
    /// A round is in progress, so the next read has the session's turns.
    reads_turns: bool,
    /// The watch's settings, for the hint that resumes it after a pause.
    watch: Option<Watch>,
    /// With none, it reads the record.
    actions: VecDeque<Action>,
}

#[derive(Clone, Debug)]
enum Action {
    Sleep(Time),
    /// For whom the project trusts, which the look that follows goes by.
    ReadSettings(ReadSettings),
    Observe(Observe),
    Change(PullChange),
    /// Adds a notice. One that `calls` for a person is a notification too.
    Tell {
        key: String,
        code: &'static str,
        message: String,
        calls: bool,
    },
    Fetch(Checkout),
    Probe(Checkout, String),
    ReadLogs(ReadLogs, News),
    Retarget(EditPull),
    /// Calls off the merge that follows if the project's own check has failed.
    ReadCheck(Checkout),
    Merge(MergePull),
    Send {
        prompt: String,
        key: String,
    },
    /// Runs another operation, under a key. The second key is that of the round.
    Sync(Kind, String, String),
    Push(Kind, String),
    Land(Kind, String),
}

impl Track {
    pub fn new(subject: Subject, is_watching: bool) -> Self {
        Self { subject, is_watching, is_stopped: false, memory: Box::default() }
    }

    /// Goes on through another session of the workspace, and says whether it is another.
    pub fn move_to(&mut self, subject: Subject) -> bool {
        let is_another = subject.session != self.subject.session;
        self.subject = subject;
        is_another
    }

    /// A person has just pushed to it, so the forge is asked at once.
    pub fn refresh(&mut self) {
        let memory = &mut self.memory;
        (memory.pace.next_at, memory.retry_at) = (Time::default(), Time::default());
    }

    /// Its cancel is to end the watch for good, and not only for this host.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub fn forge(&self) -> (&str, Time) {
        (&self.memory.forge, self.memory.limited_until)
    }

    fn key(&self, what: &str) -> String {
        format!("{WATCH_KEY}{}/{}/{what}", self.subject.workspace, self.memory.serial)
    }

    /// The notice goes first. After a crash between the two, its key keeps it from being repeated.
    fn pause(&self, error: Error, handled: Vec<String>) -> Vec<Action> {
        let flags = self.memory.watch.as_ref().map_or("--watch".into(), flags_for);
        let hint = format!("`hostler pr {} {flags}` goes on", self.subject.name);
        let message = format!("the watch has paused: {error}");
        let tell =
            Action::Tell { key: self.key("paused"), code: "watch_paused", message, calls: true };
        vec![tell, Action::Change(PullChange::Paused(error.and_hint(&hint), handled))]
    }

    fn on_observed(&mut self, mut seen: Box<Observation>, context: &Context<'_>) {
        let memory = &mut self.memory;
        memory.pace.charge(seen.cost, context.load, context.now);
        (memory.cache, memory.look_failures) = (std::mem::take(&mut seen.cache), 0);
        memory.seen = Some((memory.serial, seen));
    }

    fn on_unreachable(&mut self, mut error: Error, context: &Context<'_>) {
        if error.code == Code::ForgeLoginRequired {
            let name = &self.subject.name;
            error = error.and_hint(&format!(
                "a token from your shell is forgotten when the daemon restarts, and `hostler pr \
                 {name}` gives it again"
            ));
        }
        let (key, memory) =
            (self.key(&format!("unreachable-{}", context.now.millis())), &mut self.memory);
        (memory.seen, memory.look_failures) = (None, memory.look_failures + 1);
        memory.limited_until = error.resets_at.unwrap_or(memory.limited_until);
        memory.pace.next_at = context.now + pace::pause(memory.look_failures, context.load);
        let is_new = memory.problem.as_ref().is_none_or(|known| known.code != error.code);
        if is_new && !error.retryable {
            let message = format!("its pull request cannot be followed: {error}");
            memory.actions.push_back(Action::Tell {
                key,
                code: "forge_unreachable",
                message,
                calls: true,
            });
        }
        if is_new || error.resets_at.is_some() {
            memory.actions.push_back(Action::Change(PullChange::Unreachable(error)));
        }
    }

    fn on_failure(&mut self, action: &Action, error: Error, context: &Context<'_>) {
        let memory = &mut self.memory;
        memory.limited_until = error.resets_at.unwrap_or(memory.limited_until);
        // A person's turn or a rate limit passes by itself.
        memory.failures +=
            u32::from(!matches!(error.code, Code::SessionActive | Code::RateLimited));
        let is_final =
            matches!(error.code, Code::Cancelled | Code::MergeConflict | Code::NeedsPerson);
        let failures = memory.failures;
        memory.retry_at = context.now + pace::pause(failures, context.load);
        self.memory.actions = match action {
            Action::Merge(_) | Action::Land(..) | Action::Retarget(_) if failures != TRIES => {
                Vec::new()
            }
            // The forge may be waiting for an approval, so it is asked again later.
            Action::Merge(_) | Action::Land(..) | Action::Retarget(_) => {
                let message = format!("Hostler goes on trying after this: {error}");
                vec![Action::Tell {
                    key: self.key("held-up"),
                    code: "pull_request_held_up",
                    message,
                    calls: false,
                }]
            }
            _ if is_final || failures >= TRIES => {
                self.memory.failures = 0;
                self.pause(error, Vec::new())
            }
            _ => Vec::new(),
        }
        .into();
    }
}

/// The flags of `hostler pr` that start a watch with these settings.
fn flags_for(Watch { merge, max_rounds, .. }: &Watch) -> String {
    let mode = match merge {
        None => "--watch",
        Some(Strategy::Squash) => "--merge",
        Some(Strategy::Rebase) => "--merge=rebase",
        Some(Strategy::Merge) => "--merge=merge",
    };
    match *max_rounds {
        limits::ROUNDS => mode.to_owned(),
        rounds => format!("{mode} --max-rounds {rounds}"),
    }
}

impl Steps for Track {
    fn listed_as(&self) -> Option<OperationKind> {
        self.is_watching.then_some(OperationKind::Watch)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let Some(action) = self.memory.actions.front().cloned() else {
            let files = self.memory.waits_for_files.then(|| self.subject.claim(Mode::Read));
            let detail = if self.memory.reads_turns { Detail::History } else { Detail::Summary };
            return Step::new("reading the session", Command::Read(detail)).holding(files);
        };
        match action {
            Action::Sleep(until) => Step::new("waiting", Command::Sleep(until)),
            Action::ReadSettings(call) => {
                Step::new("reading the project's settings", Command::node(call))
            }
            Action::Observe(call) => Step::new("looking at the pull request", Command::forge(call)),
            Action::Change(change) => {
                Step::update("noting the pull request", &self.subject, change.into())
            }
            Action::Tell { key, code, message, calls: true } => Step::new(
                "adding a notice",
                Command::Request(Request::Report { key, code, message, to: Audience::Person }),
            ),
            Action::Tell { key, code, message, .. } => {
                Step::new("adding a notice", Command::notice(key, None, code, message))
            }
            Action::Fetch(checkout) => Step::new("fetching", Command::node(Fetch { checkout })),
            Action::Probe(checkout, _) => Step::new(
                "looking for conflicts",
                Command::node(MeasureWork { checkout, at_work: true, with_disk: false }),
            ),
            Action::ReadLogs(call, _) => Step::new("reading the logs", Command::forge(call)),
            Action::Retarget(call) => {
                Step::new("changing the pull request's base", Command::forge(call))
            }
            Action::ReadCheck(checkout) => Step::new(
                "reading the last check",
                Command::node(MeasureWork { checkout, at_work: true, with_disk: false }),
            )
            .holding([self.subject.claim(Mode::Read)]),
            Action::Merge(call) => Step::new("merging the pull request", Command::forge(call))
                .holding([self.subject.claim(Mode::Read)]),
            Action::Send { prompt, key } => Ask::sending(prompt, key),
            Action::Sync(kind, key, _) => Step::child("syncing", kind, key),
            Action::Push(kind, key) => Step::child("pushing", kind, key),
            Action::Land(kind, key) => Step::child("following the merge", kind, key),
        }
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        let Some(action) = self.memory.actions.pop_front() else {
            let Some(actions) = self.decide(&reply.facts()?.session, context) else {
                return Ok(Flow::End(Ok(Output::Done)));
            };
            self.memory.actions = actions.into();
            return Ok(Flow::Next);
        };
        let memory = &mut self.memory;
        match action {
            Action::Change(PullChange::Unwatched) if self.is_stopped => {
                return Ok(Flow::End(Err(Error::new(Code::Cancelled, "the watch was cancelled"))));
            }
            Action::Sleep(_) | Action::Change(_) | Action::Tell { .. } | Action::Fetch(_) => {}
            Action::ReadSettings(_) => {
                if let Some(Action::Observe(Observe { comments: Some(filter), .. })) =
                    memory.actions.front_mut()
                {
                    filter.trusted = reply.of::<ReadSettings>()?.trusted_authors;
                }
            }
            Action::Observe(_) => self.on_observed(reply.of_forge::<Observe>()?, context),
            Action::Probe(_, id) => {
                memory.probed = Some((id, !reply.of::<MeasureWork>()?.work.conflicts.is_empty()))
            }
            Action::ReadCheck(_) => {
                let check = reply.of::<MeasureWork>()?.work.check;
                if check.is_some_and(|check| check.status == CheckStatus::Failed) {
                    let message = "the project's own check has failed on this work";
                    self.memory.actions =
                        self.pause(Error::new(Code::CheckFailed, message), Vec::new()).into();
                }
            }
            Action::ReadLogs(_, news) => {
                memory.logs = Some((news.ids(), reply.of_forge::<ReadLogs>()?))
            }
            Action::Send { .. } => memory
                .actions
                .push_back(Action::Change(PullChange::RoundSent(reply.turn()?.number))),
            Action::Sync(.., round) => (memory.synced, memory.failures) = (Some(round), 0),
            Action::Push(..) => memory.failures = 0,
            Action::Retarget(_) | Action::Merge(_) | Action::Land(..) => {
                memory.retry_at = context.now + context.load.interval.min(AFTER_CHANGE);
                (memory.seen, memory.failures, memory.pace.next_at) = (None, 0, context.now);
            }
        }
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.memory.actions.front().cloned() {
            Some(Action::Change(_)) if is_transient(&error) && !context.gives_up => {
                return Flow::Retry(error);
            }
            Some(Action::Change(_)) => return Flow::End(Err(error)),
            _ if context.cancelled && self.is_stopped => {
                self.memory.actions = [Action::Change(PullChange::Unwatched)].into()
            }
            _ if context.cancelled => return Flow::End(Err(error)),
            None if is_transient(&error) => return Flow::Retry(error),
            None => return Flow::End(Err(error)),
            // An archived session takes no notice, and a file that has not been accepted lists nobody.
            Some(Action::Tell { .. } | Action::ReadSettings(_)) => {
                drop(self.memory.actions.pop_front())
            }
            Some(Action::Observe(_)) => {
                self.memory.actions.clear();
                self.on_unreachable(error, context);
            }
            Some(action) => self.on_failure(&action, error, context),
        }
        Flow::Next
    }
}
