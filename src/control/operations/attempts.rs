//! Seeing several attempts at a task through.
//!
//! ```text
//! start them -> wait for each, and check it -> rank them -> land the best -> archive the rest
//!                                                             `-- it cannot land: the next --'
//! ```
//!
//! The attempts are made as drafts, and started only once this is on record. So none runs that
//! nothing waits for.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Merge, Output, Pick, Step, Steps, goal::landing, is_transient};
use crate::{
    control::{Command, Reply, Subject},
    lifecycle::{Audience, Request, Wait},
    model::{
        self, AttemptResult, Code, Error, GoalStatus, OperationKind, Result, SessionName, Then,
        rank, record::GoalRecord,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempts {
    group: String,
    attempts: Vec<Subject>,
    /// They have no goal, so each gets the repository's check.
    checks: bool,
    then: Option<Then>,
    /// Those that have passed and are yet to be tried, the best first.
    passed: Vec<usize>,
    /// Why the best of them could not land.
    refusal: Option<(usize, Error)>,
    /// The index of the attempt that the stage is about.
    current: usize,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Start,
    Await,
    Check,
    Rank,
    ReadGoal,
    Land(Box<GoalRecord>, Then),
    Pick,
    Report(Option<Error>),
}

impl Attempts {
    pub fn new(group: String, attempts: Vec<Subject>, checks: bool, then: Option<Then>) -> Self {
        let (passed, refusal, current) = Default::default();
        Self { group, attempts, checks, then, passed, refusal, current, stage: Stage::Start }
    }

    /// The same stage for the next attempt, or else the stage `after` for the first.
    fn each(&mut self, stage: Stage, after: Stage) -> Flow {
        self.current = (self.current + 1) % self.attempts.len();
        self.go(if self.current == 0 { after } else { stage })
    }

    fn go(&mut self, stage: Stage) -> Flow {
        self.stage = stage;
        Flow::Next
    }

    fn after_ranking(&mut self, ranked: Vec<model::Ranked>) -> Flow {
        let best = ranked.first().map_or(AttemptResult::Failed, |best| best.result);
        let passed = ranked
            .iter()
            .filter(|it| it.result == AttemptResult::Passed && it.session.archived_at.is_none());
        let index_of = |it: &model::Ranked| {
            self.attempts.iter().position(|attempt| attempt.session == it.session.id)
        };
        self.passed = passed.filter_map(index_of).collect();
        self.current = ranked.first().and_then(index_of).unwrap_or(0);
        match best {
            // A person has chosen already.
            AttemptResult::Landed => Flow::End(Ok(Output::Done)),
            AttemptResult::Passed if self.then.is_some() => self.try_next(),
            AttemptResult::Passed => Flow::End(Ok(Output::Done)),
            AttemptResult::Running | AttemptResult::Unchecked if self.then.is_none() => {
                Flow::End(Ok(Output::Done))
            }
            _ => {
                let error = Error::new(Code::GoalNotMet, "no attempt has passed");
                let hint = self.then.map(|_| "one that passes later is yours to land".to_owned());
                self.go(Stage::Report(Some(Error { hint, ..error })))
            }
        }
    }

    fn try_next(&mut self) -> Flow {
        if !self.passed.is_empty() {
            self.current = self.passed.remove(0);
            return self.go(Stage::ReadGoal);
        }
        let Some((best, error)) = self.refusal.take() else { return Flow::End(Ok(Output::Done)) };
        self.current = best;
        self.go(Stage::Report(Some(error.context("no attempt could land"))))
    }
}

impl Steps for Attempts {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Attempts)
    }

    fn subject(&self) -> Option<&Subject> {
        self.attempts.get(self.current)
    }

    fn sessions(&self) -> Vec<SessionName> {
        self.attempts.iter().map(Subject::session_name).collect()
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn outlasts_shutdown(&self) -> bool {
        true
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let Some(subject) = self.subject() else { return Step::failing(super::missing("attempt")) };
        let key = |what: &str| format!("attempts/{}/{}/{what}", context.id, self.current + 1);
        let step = match self.stage.clone() {
            Stage::Start => {
                let start = Command::Request(Request::Start { await_delivery: false });
                Step::new("starting the attempts", start)
            }
            Stage::Await | Stage::ReadGoal => {
                Step::new("waiting for the attempts", Command::Await(Wait::Rest))
            }
            Stage::Check => {
                let how = model::Check::default().into();
                let check = Merge::new(&how, vec![(subject.clone(), None)]).into_check();
                Step::child("checking the work", check, key("check"))
            }
            Stage::Rank => Step::new("ranking the attempts", Command::ReadAttempts),
            Stage::Land(goal, then) => {
                Step::child("landing the work", landing(subject, &goal, then), key("land"))
            }
            Stage::Pick => {
                let pick = Pick::new(subject.clone(), self.attempts.clone());
                Step::child("archiving the other attempts", pick, key("pick"))
            }
            Stage::Report(error) => {
                let (code, message) = match error {
                    Some(error) => ("attempts_failed", error.to_string()),
                    None => ("attempt_picked", "this was the best attempt that passed".into()),
                };
                let report =
                    Request::Report { key: key(code), code, message, to: Audience::Person };
                Step::new("adding a notice", Command::Request(report))
            }
        };
        step.recorded()
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        Ok(match self.stage.clone() {
            Stage::Start => self.each(Stage::Start, Stage::Await),
            Stage::Await if self.checks => self.go(Stage::Check),
            Stage::Await | Stage::Check => self.each(Stage::Await, Stage::Rank),
            Stage::Rank => self.after_ranking(rank(&self.group, reply.sessions()?)),
            Stage::ReadGoal => {
                let can_land = |goal: &GoalRecord| {
                    (goal.shown.status, goal.shown.dismissed) == (GoalStatus::Met, false)
                        && goal.passed.as_ref().is_some_and(|passed| passed.has_work)
                };
                match reply.rest()?.goal.filter(can_land).zip(self.then) {
                    Some((goal, then)) => self.go(Stage::Land(Box::new(goal), then)),
                    None => self.try_next(),
                }
            }
            Stage::Land(..) => self.go(Stage::Pick),
            Stage::Pick => self.go(Stage::Report(None)),
            Stage::Report(error) => Flow::End(error.map_or(Ok(Output::Done), Err)),
        })
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage.clone() {
            _ if context.cancelled => Flow::End(Err(error)),
            _ if is_transient(&error) => Flow::Retry(error),
            // It was started before a restart, or a person has stopped or removed it.
            Stage::Start => self.each(Stage::Start, Stage::Await),
            Stage::Await | Stage::Check => self.each(Stage::Await, Stage::Rank),
            Stage::Land(..) if error.code == Code::Cancelled => Flow::End(Err(error)),
            Stage::ReadGoal | Stage::Land(..) => {
                self.refusal.get_or_insert((self.current, error));
                self.try_next()
            }
            Stage::Rank | Stage::Pick => Flow::End(Err(error)),
            Stage::Report(outcome) => Flow::End(outcome.map_or(Ok(Output::Done), Err)),
        }
    }
}
