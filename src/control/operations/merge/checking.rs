//! Running the repository's check on a merge that is built, and storing its outcome.

use serde::{Deserialize, Serialize};

use super::{Merge, Stage, Trial, Work};
use crate::{
    control::{
        Command, Script, Subject, WorkspaceChange,
        operations::{Context, Flow, Remedy, Step, is_transient},
    },
    model::{
        ActivityKind, CheckOutcome, Code, Error, Result,
        node::{Candidate, CreateWorktree, RemoveWorktree, Seed, Warning},
    },
};

/// How many of one merge's checks may be cut short by their node before it fails.
const LOST_CHECKS: u32 = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CheckStage {
    Create,
    SetUp,
    Run,
    Remove(Verdict),
    Store(CheckOutcome),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Passed,
    Failed(Error),
    /// A restart, or a fault of its node, cut the check short.
    Unknown,
}

impl CheckStage {
    pub fn step(self, subject: &Subject, candidate: Candidate) -> Step {
        let Candidate { scratch: checkout, settings, .. } = candidate;
        let run = |script, command: Option<String>, reuse| Command::RunScript {
            script,
            reuse,
            command: command.unwrap_or_default(),
            checkout: Box::new(checkout.clone()),
            turn: None,
        };
        let step = match self {
            Self::SetUp => {
                let set_up = run(Script::Setup, settings.setup, settings.reuse);
                Step::new("running the set-up for the check", set_up)
            }
            Self::Run => {
                Step::new("running the check", run(Script::Check, settings.check, Vec::new()))
            }
            Self::Create => {
                let create = CreateWorktree {
                    checkout,
                    copy: settings.copy,
                    seed: Seed::AllFiles,
                    dir: None,
                };
                Step::new("making a worktree for the check", Command::node(create))
            }
            Self::Remove(_) => {
                let remove = RemoveWorktree { checkout, saved: None };
                Step::new("deleting the check's worktree", Command::node(remove)).must_finish()
            }
            Self::Store(outcome) => {
                let change = WorkspaceChange::Checked { repository: checkout.repository, outcome };
                Step::update("storing the check's outcome", subject, change)
            }
        };
        step.shown_as(ActivityKind::Checking)
    }

    /// A script that was cut off may still run, so the check begins anew in another place.
    pub fn remedy(&self, error: &Error) -> Remedy {
        match self {
            Self::Create if error.code != Code::NodeLost => Remedy::Wait,
            _ => Remedy::Fail,
        }
    }

    pub fn resume(&mut self) {
        if matches!(self, Self::Create | Self::SetUp | Self::Run) {
            *self = Self::Remove(Verdict::Unknown);
        }
    }
}

pub(crate) fn no_check() -> Error {
    Error::new(Code::InvalidState, "the project has no check")
        .with_hint("name one in .hostler.toml, as in `check = \"npm test\"`")
}

impl Merge {
    /// Goes on with a merge that is built.
    pub(super) fn begin_check(
        &mut self,
        work: Work,
        mut candidate: Box<Candidate>,
        context: &Context<'_>,
    ) -> Result<Flow> {
        if let Some(flow) = self.begin_trial(&work, &candidate)? {
            return Ok(flow);
        }
        let has_passed = (work.checkout.checked.as_ref())
            .is_some_and(|outcome| outcome.is_reusable && outcome.key == candidate.key);
        let is_due = match &candidate.settings.check {
            None if self.is_check => return Err(no_check()),
            None => false,
            Some(_) => self.is_check || (candidate.commit.is_some() && !has_passed),
        };
        let mut warnings = std::mem::take(&mut candidate.target_warnings);
        if candidate.settings.check.is_some() && (is_due || candidate.commit.is_some()) {
            warnings.append(&mut candidate.check_warnings);
        }
        if candidate.commit.is_some() && !self.is_check {
            warnings.append(&mut candidate.commit_warnings);
            let message = "its last turn did not complete, so its work may be half done";
            warnings.extend(work.is_cut_short.then(|| Warning::new("cut_short", message.into())));
        }
        self.result()?.warnings = warnings.iter().map(|it| it.message.clone()).collect();
        let next = match is_due {
            _ if self.is_in_batch() => Stage::Join(work, candidate),
            true => Stage::Check(work, candidate, CheckStage::Create),
            false if self.dry_run || candidate.commit.is_none() => {
                return self.after_check(work, candidate, context);
            }
            false => Stage::Advance(work, candidate),
        };
        Ok(self.warn_before(warnings, next))
    }

    pub(super) fn on_check_reply(
        &mut self,
        (mut work, candidate, stage): (Work, Box<Candidate>, CheckStage),
        context: &Context<'_>,
    ) -> Result<Flow> {
        let error = match stage {
            CheckStage::Create if candidate.settings.setup.is_some() => {
                return Ok(self.go(Stage::Check(work, candidate, CheckStage::SetUp)));
            }
            CheckStage::Create | CheckStage::SetUp => {
                return Ok(self.go(Stage::Check(work, candidate, CheckStage::Run)));
            }
            CheckStage::Run => {
                return Ok(self.go(Stage::Check(
                    work,
                    candidate,
                    CheckStage::Remove(Verdict::Passed),
                )));
            }
            CheckStage::Remove(Verdict::Unknown) => return Ok(self.start_over()),
            CheckStage::Remove(Verdict::Passed) => None,
            CheckStage::Remove(Verdict::Failed(error)) => Some(error),
            CheckStage::Store(outcome) => {
                let error = outcome.error.clone();
                work.checkout.checked = Some(outcome);
                return Ok(self.after_verdict(work, candidate, error, context));
            }
        };
        // A check that was stopped says nothing of the work. Nor does one on another branch's tree,
        // or on a tip that a dry run or a batch has made up.
        let has_ended = error
            .as_ref()
            .is_none_or(|it| matches!(it.code, Code::CheckFailed | Code::SetupFailed));
        let is_own = work.checkout.target.as_ref().is_none_or(|own| *own == work.target);
        let trial = self.trial.as_ref().filter(|trial| trial.is_running());
        let is_kept = trial.map_or(
            self.is_check || (is_own && self.dry_run_tips.is_empty() && !self.is_in_batch()),
            Trial::is_plain_check,
        );
        if !has_ended || !is_kept {
            return Ok(self.after_verdict(work, candidate, error, context));
        }
        let (key, is_reusable) =
            (candidate.key.clone(), (self.is_check || trial.is_some()) && error.is_none());
        let outcome = CheckOutcome { key, at: context.now, error, is_reusable };
        Ok(self.go(Stage::Check(work, candidate, CheckStage::Store(outcome))))
    }

    pub(super) fn on_check_error(
        &mut self,
        (work, candidate, stage): (Work, Box<Candidate>, CheckStage),
        error: Error,
        context: &Context<'_>,
    ) -> Flow {
        self.lost_checks +=
            u32::from(error.is_node_fault() && !matches!(stage, CheckStage::Remove(_)));
        let remove =
            |verdict| Stage::Check(work.clone(), candidate.clone(), CheckStage::Remove(verdict));
        match stage {
            // The check's place is deleted later, once the node answers.
            CheckStage::Remove(_) if error.is_node_fault() => self
                .on_check_reply((work, candidate, stage), context)
                .unwrap_or_else(|error| self.fail(error, context)),
            CheckStage::SetUp | CheckStage::Run if error.is_out_of_memory() => {
                let message = format!("the check failed: {}", error.message);
                self.go(remove(Verdict::Failed(Error::new(Code::CheckFailed, message))))
            }
            _ if error.is_node_fault() && self.lost_checks <= LOST_CHECKS && !context.cancelled => {
                self.go(remove(Verdict::Unknown))
            }
            CheckStage::Remove(_) | CheckStage::Store(_) if context.gives_up => {
                self.fail(error, context)
            }
            CheckStage::Store(_) if !is_transient(&error) => self.fail(error, context),
            CheckStage::Remove(_) | CheckStage::Store(_) => Flow::Retry(error),
            _ => self.go(remove(Verdict::Failed(error))),
        }
    }

    /// A refusal here fails the session's merge. If it were returned as an error, the runner would
    /// blame the step that has just succeeded, and might retry that step for ever.
    fn after_verdict(
        &mut self,
        work: Work,
        candidate: Box<Candidate>,
        error: Option<Error>,
        context: &Context<'_>,
    ) -> Flow {
        match error {
            _ if self.trial.as_ref().is_some_and(Trial::is_running) => self
                .after_run(work, candidate, error, context)
                .unwrap_or_else(|error| self.fail(error, context)),
            Some(error) => self.fix_or_fail(work, error, context),
            None => self
                .after_check(work, candidate, context)
                .unwrap_or_else(|error| self.fail(error, context)),
        }
    }
}
