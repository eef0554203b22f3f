//! Pushing a session's branch. Each step can be given again, so it needs no record.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, stack};
use crate::{
    control::{Command, Detail, Facts, Mode, Reply, Subject},
    model::{
        self, ActivityKind, OperationKind, Result,
        node::{self, Checkout, CommitDescribed},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Push {
    subject: Subject,
    how: model::Push,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    /// Work that has a description is read again once nobody else can change it.
    Read {
        is_alone: bool,
    },
    /// With the checkout as the push sees it.
    Commit(Box<CommitDescribed>, Checkout),
    Push(Checkout),
}

impl Push {
    pub fn new(subject: Subject, how: model::Push) -> Self {
        Self { subject, how, stage: Stage::Read { is_alone: false } }
    }
}

impl Steps for Push {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Push)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let (command, mode) = match self.stage.clone() {
            Stage::Read { is_alone: false } => (Command::Read(Detail::Project), Mode::Read),
            Stage::Read { is_alone: true } => (Command::Read(Detail::Project), Mode::Exclusive),
            Stage::Commit(call, _) => (Command::node(*call), Mode::Exclusive),
            Stage::Push(checkout) => {
                let push = node::Push { checkout, how: self.how.clone(), replaces_own: false };
                (Command::Push(Box::new(push)), Mode::Read)
            }
        };
        let step = Step::new("pushing the branch", command).shown_as(ActivityKind::Pushing);
        step.holding([self.subject.claim(mode)])
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read { is_alone } => {
                let Facts { session, others } = reply.facts()?;
                let checkout = session.workspace.own_worktree()?;
                let pushed = stack::with_parents(checkout.clone(), &others);
                let described = session.workspace.own_repo().and_then(|it| it.description.clone());
                match described.filter(|_| !checkout.is_archived()) {
                    None => Stage::Push(pushed),
                    Some(_) if !is_alone => Stage::Read { is_alone: true },
                    Some(description) => {
                        Stage::Commit(Box::new(CommitDescribed { checkout, description }), pushed)
                    }
                }
            }
            Stage::Commit(_, pushed) => Stage::Push(pushed),
            Stage::Push(_) => return Ok(Flow::End(Ok(Output::Pushed(reply.of::<node::Push>()?)))),
        };
        Ok(Flow::Next)
    }
}
