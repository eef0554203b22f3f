//! Pushing a session's branch. It is one command, so it needs no record.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, stack};
use crate::{
    control::{Command, Detail, Facts, Mode, Reply, Subject},
    model::{
        self, ActivityKind, OperationKind, Result,
        node::{self, Checkout},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Push {
    subject: Subject,
    how: model::Push,
    checkout: Option<Checkout>,
}

impl Push {
    pub fn new(subject: Subject, how: model::Push) -> Self {
        Self { subject, how, checkout: None }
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
        let command = match self.checkout.clone() {
            None => Command::Read(Detail::Project),
            Some(checkout) => Command::node(node::Push { checkout, how: self.how.clone() }),
        };
        let step = Step::new("pushing the branch", command).shown_as(ActivityKind::Pushing);
        step.holding([self.subject.claim(Mode::Read)])
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        if self.checkout.is_some() {
            return Ok(Flow::End(Ok(Output::Pushed(reply.of::<node::Push>()?))));
        }
        let Facts { session, others } = reply.facts()?;
        self.checkout = Some(stack::with_parents(session.workspace.own_worktree()?, &others));
        Ok(Flow::Next)
    }
}
