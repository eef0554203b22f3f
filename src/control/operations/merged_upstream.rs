//! Taking note that a forge has merged a session's pull request, as a merge of Hostler's own would.
//!
//! Git alone could not always tell: the forge may have squashed the work together with a reviewer's
//! commits, which the session never had.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Mode, Reply, Subject, WorkspaceChange},
    lifecycle::{Audience, Request},
    model::{
        ActivityKind, Error, OperationKind, Result,
        forge::{Pull, PullChange},
        node::{Checkout, FindLanding, FollowTarget, Snapshot},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MergedUpstream {
    subject: Subject,
    url: String,
    head: String,
    landed: String,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Find(Checkout),
    Follow(Checkout, Snapshot, String),
    Note(Checkout, String),
    Tell(Checkout),
    End,
}

impl MergedUpstream {
    pub fn new(subject: Subject, pull: &Pull) -> Self {
        let (url, head) = (pull.url.clone(), pull.commit.clone());
        let landed = pull.merged_as.clone().unwrap_or(head.clone());
        Self { subject, url, head, landed, stage: Stage::Read }
    }
}

impl Steps for MergedUpstream {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Sync)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let Self { subject, url, head, landed, stage } = self.clone();
        let step = match stage {
            Stage::Read => Step::new("reading the workspace", Command::ReadWorkspace),
            Stage::Find(checkout) => Step::new(
                "fetching the merge",
                Command::node(FindLanding { checkout, head, landed }),
            ),
            Stage::Follow(checkout, work, from) => {
                let follow = Command::node(FollowTarget { checkout, work, from, landed });
                Step::new("moving the worktree on to the target", follow).recorded().decisive()
            }
            Stage::Note(Checkout { repository, target, .. }, base) => {
                let change = WorkspaceChange::Rebased { repository, base, landed_on: target };
                Step::update("noting that it has landed", &subject, change)
            }
            Stage::Tell(checkout) => {
                let message =
                    format!("{url} was merged into `{}`", checkout.target.unwrap_or_default());
                let report = Request::Report {
                    key: format!("merged/{url}"),
                    code: "merged",
                    message,
                    to: Audience::Agent,
                };
                Step::new("adding a notice", Command::Request(report)).must_finish()
            }
            Stage::End => {
                Step::update("noting that it has landed", &subject, PullChange::Over.into())
            }
        };
        step.holding([Claim::Lock(subject.lock()), subject.claim(Mode::Exclusive)])
            .shown_as(ActivityKind::Syncing)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => Stage::Find(reply.workspace()?.own_worktree()?),
            Stage::Find(checkout) => match reply.of::<FindLanding>()? {
                Some((work, from)) => Stage::Follow(checkout, work, from),
                None => Stage::Tell(checkout),
            },
            Stage::Follow(checkout, ..) => Stage::Note(checkout, reply.of::<FollowTarget>()?.base),
            Stage::Note(checkout, _) => Stage::Tell(checkout),
            Stage::Tell(_) => Stage::End,
            Stage::End => return Ok(Flow::End(Ok(Output::Done))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        self.stage = match self.stage.clone() {
            // The target has the work, even if the worktree is archived or cannot be moved.
            Stage::Follow(checkout, work, _) if !context.cancelled => {
                Stage::Note(checkout, work.commit)
            }
            Stage::Tell(_) => Stage::End,
            Stage::Note(..) | Stage::End if is_transient(&error) && !context.gives_up => {
                return Flow::Retry(error);
            }
            _ => return Flow::End(Err(error)),
        };
        Flow::Next
    }
}
