//! Pursuing a session's goal.
//!
//! ```text
//! wait for rest -> run the command -> have it reviewed -> land it -> met
//!       ^                `---------------- a failure ------'
//!       `----------- the next round <------'`--> stuck, or exhausted
//! ```
//!
//! All that it knows is in the session's record, so it needs none of its own: the coordinator
//! starts one for each goal that is running, and each pass begins by reading that record.

mod rounds;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Context, Flow, Merge, Output, Publish, Review, Step, Steps, is_outage, merge::Purpose, missing,
};
use crate::{
    control::{Command, Kind, Reply, Subject},
    lifecycle::{GoalChange, Request, Rest, Round, Submission, Wait},
    model::{
        ActivityKind, Code, Error, GoalStatus, OpenPullRequest, OperationKind, Result, Then,
        TurnStatus,
        node::{Checkout, IdentifyWork},
        record::{GoalRecord, Passed},
        word,
    },
};

/// How often in a row a step may fail for a reason that is neither the work's nor passing.
const TRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Goal {
    subject: Subject,
    first_turn: u32,
    /// As last read, with the number of the session's latest turn then.
    goal: Option<(Box<GoalRecord>, u32)>,
    /// A person has cancelled the operation, and with it the goal.
    is_stopped: bool,
    /// The errors since it last got anywhere, and how many of them count against `TRIES`.
    errors: (u32, u32),
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Await,
    Try(Purpose),
    Note(GoalChange),
    Review(String),
    Land(Then),
    /// The files that have failed tell a repeat from progress.
    FindFiles(Error),
    Identify(Box<Checkout>, Error),
    Round(Round),
    Pause(Duration),
}

/// The operation that lands work which has met its goal.
pub(super) fn landing(subject: &Subject, goal: &GoalRecord, then: Then) -> Kind {
    match then {
        Then::Merge => Merge::for_goal(subject.clone(), goal, Purpose::Landing).into(),
        Then::Pr => {
            let how = OpenPullRequest { attended: true, ..OpenPullRequest::default() };
            Publish::new(subject.clone(), &how).into()
        }
    }
}

impl Goal {
    pub fn new(subject: Subject, first_turn: u32) -> Self {
        let (goal, is_stopped, errors) = Default::default();
        Self { subject, first_turn, goal, is_stopped, errors, stage: Stage::Await }
    }

    pub fn first_turn(&self) -> u32 {
        self.first_turn
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether its current step returns by itself once the goal has ended.
    pub fn sees_the_end(&self) -> bool {
        matches!(self.stage, Stage::Await | Stage::Note(_))
    }

    fn read(&self) -> Result<(&GoalRecord, u32)> {
        self.goal.as_ref().map(|(goal, turns)| (&**goal, *turns)).ok_or_else(|| missing("goal"))
    }

    /// The goal ends as it stands, unless there has been a turn since it was read.
    fn ending(&self, status: GoalStatus, error: Option<Error>) -> Result<Stage> {
        let (goal, turns) = self.read()?;
        let after_turn = (!goal.is_opening).then_some(turns);
        Ok(Stage::Note(GoalChange::End { status, error, after_turn }))
    }

    fn after_rest(&mut self, Rest { turns, last, goal, .. }: Rest) -> Flow {
        let goal = goal.filter(|goal| goal.shown.first_turn == self.first_turn);
        let goal = match goal {
            Some(goal) if goal.shown.is_running() => goal,
            ended => return Flow::End(outcome_of(ended)),
        };
        self.stage = if goal.is_opening {
            Stage::Try(Purpose::Opening)
        } else if last.is_some_and(|last| last.status == TurnStatus::Completed) {
            Stage::Try(Purpose::Round)
        } else {
            Stage::FindFiles(Error::new(Code::Interrupted, "the last turn did not complete"))
        };
        self.goal = Some((Box::new(goal), turns));
        Flow::Next
    }

    fn after_passing(&self, passed: &Passed) -> Result<Stage> {
        let goal = &self.read()?.0.shown;
        // Work that was approved has another tree once it has landed.
        let review = goal.review.as_ref().filter(|review| {
            let is_approved = review.verdict.as_ref().is_some_and(|verdict| verdict.approved);
            review.tree == passed.work_tree || (is_approved && !review.outdated && !passed.has_work)
        });
        match review.map(|review| (&review.verdict, &review.error)) {
            None if goal.review_by.is_some() => return Ok(Stage::Review(passed.work_tree.clone())),
            Some((Some(verdict), _)) if !verdict.approved => {
                return Ok(Stage::FindFiles(rounds::changes_requested(verdict)));
            }
            Some((None, error)) => {
                let is_spent = error.as_ref().is_some_and(|it| it.code == Code::BudgetReached);
                let status = if is_spent { GoalStatus::Exhausted } else { GoalStatus::Stuck };
                return self.ending(status, error.clone());
            }
            _ => {}
        }
        match goal.then.filter(|_| passed.has_work) {
            Some(then) => Ok(Stage::Land(then)),
            None => self.ending(GoalStatus::Met, None),
        }
    }

    fn after_failing(&self, tree: &str, failure: Error) -> Result<Stage> {
        let (goal, after_turn) = self.read()?;
        let digests = rounds::digests(tree, &failure);
        if rounds::is_stuck(&goal.failures, digests) {
            self.ending(GoalStatus::Stuck, Some(failure))
        } else if goal.shown.round >= goal.shown.max_rounds {
            self.ending(GoalStatus::Exhausted, Some(failure))
        } else {
            Ok(Stage::Round(Round { first_turn: self.first_turn, after_turn, failure, digests }))
        }
    }

    /// Something has gone wrong that is not the work's fault.
    fn after_trouble(&mut self, error: Error) -> Stage {
        let may_pass = is_outage(&error) || error.retryable;
        let is_final = error.allow.is_some() || error.code == Code::NeedsPerson;
        self.errors = (self.errors.0 + 1, self.errors.1 + u32::from(!may_pass));
        let status =
            if matches!(self.stage, Stage::Land(_)) { GoalStatus::Met } else { GoalStatus::Stuck };
        if is_final || self.errors.1 >= TRIES {
            self.errors.1 = 0;
            let unread = GoalChange::End { status, error: Some(error.clone()), after_turn: None };
            return self.ending(status, Some(error)).unwrap_or(Stage::Note(unread));
        }
        let pause = Duration::from_millis(125) * 2u32.pow(self.errors.0.min(16));
        Stage::Pause(pause.min(LONGEST_PAUSE))
    }
}

fn outcome_of(goal: Option<GoalRecord>) -> Result<Output> {
    outcome(goal.map_or(GoalStatus::Cancelled, |goal| goal.shown.status))
}

fn outcome(status: GoalStatus) -> Result<Output> {
    let code = match status {
        GoalStatus::Met => return Ok(Output::Done),
        GoalStatus::Cancelled => Code::Cancelled,
        _ => Code::GoalNotMet,
    };
    Err(Error::new(code, format!("the goal is {}", word(&status))))
}

impl Steps for Goal {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Goal)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn outlasts_shutdown(&self) -> bool {
        true
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let (subject, first_turn) = (&self.subject, self.first_turn);
        let key = |what: &str| format!("goal/{}/{first_turn}/{what}", subject.session);
        match (self.stage.clone(), self.read()) {
            (Stage::Await, _) => {
                Step::new("waiting for the agent", Command::Await(Wait::Goal(first_turn)))
            }
            (Stage::Note(change), _) => {
                let is_end = matches!(change, GoalChange::End { .. });
                let note = Command::Request(Request::Goal { first_turn, change });
                let step = Step::new("updating the goal", note);
                if is_end { step.must_finish() } else { step }
            }
            (Stage::Pause(pause), _) => Step::new("pausing", Command::Sleep(context.now + pause)),
            (Stage::FindFiles(_), _) => Step::new("reading the workspace", Command::ReadWorkspace),
            (Stage::Identify(checkout, _), _) => {
                Step::new("reading the files", Command::node(IdentifyWork { checkout: *checkout }))
            }
            (_, Err(error)) => Step::failing(error),
            // The turn is in the key, so that a check from before a restart is not taken for a
            // later turn's.
            (Stage::Try(purpose), Ok((goal, turns))) => {
                let check = Merge::for_goal(subject.clone(), goal, purpose);
                Step::child("checking the work", check, key(&format!("{}-{turns}", word(&purpose))))
            }
            (Stage::Review(tree), Ok((goal, _))) => {
                let review = Review::new(subject.clone(), goal, tree);
                let key = review.key();
                Step::child("waiting for its reviewer", review, key)
                    .shown_as(ActivityKind::Reviewing)
            }
            (Stage::Land(then), Ok((goal, _))) => {
                Step::child("landing the work", landing(subject, goal, then), key("land"))
            }
            (Stage::Round(round), Ok((goal, _))) => {
                let submission = Submission {
                    prompt: rounds::prompt(&goal.shown, &round.failure).into(),
                    key: Some(format!("goal/{first_turn}/{}", goal.shown.round + 1)),
                    round: Some(round),
                    ..Submission::default()
                };
                Step::new("asking the agent", Command::Request(Request::Send(Box::new(submission))))
            }
        }
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Await => return Ok(self.after_rest(reply.rest()?)),
            Stage::Try(Purpose::Opening) => Stage::Note(GoalChange::Opened { passes: true }),
            Stage::Try(_) => match reply {
                Reply::Child(Output::Passed(passed)) => Stage::Note(GoalChange::Passed(passed)),
                other => return Err(other.unexpected()),
            },
            Stage::Note(GoalChange::Passed(passed)) => {
                self.goal.iter_mut().for_each(|(goal, _)| goal.passed = Some(*passed.clone()));
                self.after_passing(&passed)?
            }
            Stage::Note(GoalChange::End { status, .. }) => return Ok(Flow::End(outcome(status))),
            // Whatever turn has come meanwhile, the work that passed has left.
            Stage::Land(_) => Stage::Note(GoalChange::End {
                status: GoalStatus::Met,
                error: None,
                after_turn: None,
            }),
            Stage::FindFiles(failure) => {
                Stage::Identify(Box::new(reply.workspace()?.own_worktree()?), failure)
            }
            Stage::Identify(_, failure) => {
                self.after_failing(&reply.of::<IdentifyWork>()?, failure)?
            }
            Stage::Note(_) | Stage::Review(_) | Stage::Round(_) => {
                self.errors = (0, 0);
                Stage::Await
            }
            Stage::Pause(_) => Stage::Await,
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        let status = GoalStatus::Cancelled;
        self.stage = match self.stage {
            _ if context.cancelled && std::mem::take(&mut self.is_stopped) => {
                Stage::Note(GoalChange::End { status, error: None, after_turn: None })
            }
            _ if context.cancelled => return Flow::End(Err(error)),
            Stage::Try(Purpose::Opening) if rounds::is_the_works_fault(&error) => {
                Stage::Note(GoalChange::Opened { passes: false })
            }
            Stage::Try(_) | Stage::Land(_) if rounds::is_the_works_fault(&error) => {
                Stage::FindFiles(error)
            }
            _ => self.after_trouble(error),
        };
        Flow::Next
    }
}
