//! Letting a session go once the sessions that it needs have landed, with their work in its worktree.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Mode, Reply, Subject, WorkspaceChange},
    lifecycle::Request,
    model::{
        ActivityKind, Error, Need, OperationKind, Result,
        node::{Checkout, FastForward},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unblock {
    subject: Subject,
    had: Vec<Need>,
    unmet: Vec<Need>,
    /// Why the worktree lacks the work.
    trouble: Option<Error>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    /// With the targets that have the work which it waited for.
    FastForward(Checkout, Vec<String>),
    Rebase(Checkout, String),
    Warn,
    Release,
}

impl Unblock {
    pub fn new(subject: Subject) -> Self {
        Self { subject, had: Vec::new(), unmet: Vec::new(), trouble: None, stage: Stage::Read }
    }

    fn after_moving(&self) -> Stage {
        if self.trouble.is_some() { Stage::Warn } else { Stage::Release }
    }
}

impl Steps for Unblock {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Unblock)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    /// If it found the same needs unmet, a new survey would only start it again.
    fn changes_work(&self) -> bool {
        self.had.is_empty() || self.had != self.unmet
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let files = [self.subject.claim(Mode::Exclusive)];
        let step = match self.stage.clone() {
            Stage::Read => Step::new("reading what it waits for", Command::ReadNeeds),
            Stage::FastForward(checkout, landed_on) => {
                let step = Step::new(
                    "bringing in the work that it waited for",
                    Command::node(FastForward { checkout, landed_on, takes_upstream: true }),
                );
                step.holding(files).recorded().decisive().shown_as(ActivityKind::Syncing)
            }
            Stage::Rebase(Checkout { repository, .. }, base) => {
                let change = WorkspaceChange::Rebased { repository, base, landed_on: None };
                Step::update("noting its new base", &self.subject, change).holding(files)
            }
            Stage::Warn => {
                let cause = self.trouble.as_ref().map(Error::to_string).unwrap_or_default();
                let message =
                    format!("its worktree does not have the work that it waited for: {cause}");
                let notice =
                    Command::notice(context.id.to_string(), Some(1), "base_not_moved", message);
                Step::new("adding a notice", notice).must_finish()
            }
            Stage::Release => {
                let met = Request::NeedsMet { had: self.had.clone(), unmet: self.unmet.clone() };
                Step::new("letting it start", Command::Request(met)).must_finish()
            }
        };
        step.holding([Claim::Lock(self.subject.lock())])
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => {
                let Reply::Needs(needs, workspace) = reply else { return Err(reply.unexpected()) };
                self.had = needs.iter().map(|need| need.0.clone()).collect();
                let landed_on = needs.iter().filter_map(|need| need.1.clone()).flatten().collect();
                self.unmet =
                    needs.into_iter().filter(|need| need.1.is_none()).map(|need| need.0).collect();
                if self.unmet == self.had {
                    return Ok(Flow::End(Ok(Output::Done)));
                }
                match workspace.own_worktree() {
                    Ok(checkout) if self.unmet.is_empty() => {
                        Stage::FastForward(checkout, landed_on)
                    }
                    _ => Stage::Release,
                }
            }
            Stage::FastForward(checkout, _) => match reply.of::<FastForward>()? {
                Some(followed) => {
                    self.trouble = followed.error;
                    Stage::Rebase(checkout, followed.base)
                }
                None => Stage::Release,
            },
            Stage::Rebase(..) => self.after_moving(),
            Stage::Warn => Stage::Release,
            Stage::Release => return Ok(Flow::End(Ok(Output::Done))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        self.stage = match self.stage {
            Stage::Read => return Flow::End(Err(error)),
            // The session goes on waiting, and the next poll tries again.
            Stage::FastForward(..) if context.cancelled => return Flow::End(Err(error)),
            Stage::FastForward(..) => {
                self.trouble = Some(error);
                Stage::Warn
            }
            _ if is_transient(&error) => return Flow::Retry(error),
            _ => return Flow::End(Err(error)),
        };
        Flow::Next
    }
}
