//! Deleting removed sessions for good, one at a time, so that nothing else waits for all of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Detail, Facts, Mode, Reply, Subject},
    model::{
        ActivityKind, Code, Error, OperationKind, Result, Session, Time,
        node::{Checkout, DeleteRefs},
        refs,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prune {
    placement: Option<String>,
    older_than: Duration,
    subject: Option<Subject>,
    stage: Stage,
    /// For the caller, who is gone after a restart.
    #[serde(skip)]
    pruned: Vec<Session>,
    #[serde(skip)]
    current: Option<Box<Session>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Find,
    /// It may have been restored before its claims were granted.
    Confirm {
        removed_at: Option<Time>,
    },
    DeleteRefs {
        checkouts: Vec<Checkout>,
        is_last_user: bool,
    },
    Delete,
}

impl Prune {
    pub fn new(placement: Option<String>, older_than: Duration) -> Self {
        Self {
            placement,
            older_than,
            subject: None,
            stage: Stage::Find,
            pruned: Vec::new(),
            current: None,
        }
    }

    fn find_next(&mut self) -> Flow {
        (self.subject, self.stage) = (None, Stage::Find);
        Flow::Next
    }
}

impl Steps for Prune {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Prune)
    }

    fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let step = match (&self.stage, &self.subject) {
            (Stage::Find, _) | (_, None) => {
                let find = Command::NextRemoved {
                    placement: self.placement.clone(),
                    older_than: self.older_than,
                };
                Step::new("looking for removed sessions", find)
            }
            (Stage::Confirm { .. }, _) => {
                Step::new("reading the session", Command::Read(Detail::Users))
            }
            (Stage::DeleteRefs { checkouts, is_last_user }, Some(subject)) => {
                let shared = is_last_user.then(|| refs::of_workspace(&subject.workspace));
                let prefixes =
                    [refs::of_session(&subject.session)].into_iter().chain(shared).collect();
                let repository = checkouts.last().map(|checkout| checkout.repository.clone());
                let call = DeleteRefs { repository: repository.unwrap_or_default(), prefixes };
                Step::new("deleting its refs", Command::node(call)).recorded().decisive()
            }
            (Stage::Delete, _) => {
                Step::new("deleting its history", Command::Delete).recorded().must_finish()
            }
        };
        let claims =
            self.subject.iter().flat_map(|it| [Claim::Lock(it.lock()), it.claim(Mode::Members)]);
        step.holding(claims).shown_as(ActivityKind::Pruning)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        let (checkouts, is_last_user) = match self.stage.clone() {
            Stage::Find => {
                let Some(session) = reply.session()? else {
                    return Ok(Flow::End(Ok(Output::Pruned(std::mem::take(&mut self.pruned)))));
                };
                self.subject = Some(Subject::from(&session));
                self.stage = Stage::Confirm { removed_at: session.removed_at };
                return Ok(Flow::Next);
            }
            Stage::Confirm { removed_at } => {
                let Facts { session, others } = reply.facts()?;
                if session.removed_at != removed_at {
                    return Ok(self.find_next());
                }
                let checkouts: Vec<_> = session.workspace.checkouts().collect();
                self.current = Some(Box::new(session));
                (checkouts, others.is_empty())
            }
            Stage::DeleteRefs { mut checkouts, is_last_user } => {
                checkouts.pop();
                (checkouts, is_last_user)
            }
            Stage::Delete => {
                self.pruned.extend(self.current.take().map(|session| *session));
                return Ok(self.find_next());
            }
        };
        self.stage = if checkouts.is_empty() {
            Stage::Delete
        } else {
            Stage::DeleteRefs { checkouts, is_last_user }
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage {
            // Another prune has got to it first.
            Stage::Confirm { .. } if error.code == Code::NotFound => self.find_next(),
            Stage::DeleteRefs { .. } if context.gives_up => {
                self.stage = Stage::Delete;
                Flow::Next
            }
            // Some of its refs may be gone, so it must not be left for a restore.
            Stage::DeleteRefs { .. } if context.has_acted => Flow::Retry(error),
            Stage::Delete if is_transient(&error) => Flow::Retry(error),
            _ => Flow::End(Err(error)),
        }
    }
}
