//! Keeping one attempt at a task, and archiving the others.

use serde::{Deserialize, Serialize};

use super::{Context, Fate, Flow, Output, Shelve, Step, Steps};
use crate::{
    control::{Command, Reply, Subject},
    lifecycle::Request,
    model::{Code, Error, OperationKind, Result, SessionName},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pick {
    kept: Subject,
    others: Vec<Subject>,
    /// Each other attempt takes two steps: a cancel, and then the archive, which would otherwise
    /// wait for its goal's check.
    steps_done: usize,
    /// The error of the first archive that failed.
    error: Option<Error>,
}

impl Pick {
    pub fn new(kept: Subject, mut attempts: Vec<Subject>) -> Self {
        attempts.retain(|attempt| attempt.session != kept.session);
        Self { kept, others: attempts, steps_done: 0, error: None }
    }

    fn next(&mut self) -> Flow {
        self.steps_done += 1;
        match self.steps_done < 2 * self.others.len() {
            true => Flow::Next,
            false => Flow::End(self.error.take().map_or(Ok(Output::Done), Err)),
        }
    }
}

impl Steps for Pick {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Pick)
    }

    fn subject(&self) -> Option<&Subject> {
        self.others.get(self.steps_done / 2).or(Some(&self.kept))
    }

    fn sessions(&self) -> Vec<SessionName> {
        [&self.kept].into_iter().chain(&self.others).map(Subject::session_name).collect()
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let step = match self.others.get(self.steps_done / 2) {
            None => Step::new("reading the workspace", Command::ReadWorkspace),
            Some(_) if self.steps_done.is_multiple_of(2) => {
                Step::new("ending an attempt", Command::Request(Request::Cancel { turn: None }))
            }
            Some(other) => {
                let key = format!("pick/{}/{}", context.id, other.session);
                Step::child("archiving an attempt", Shelve::new(other.clone(), Fate::Archive), key)
            }
        };
        step.recorded()
    }

    fn on_reply(&mut self, _: Reply, _: &Context<'_>) -> Result<Flow> {
        Ok(self.next())
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        if context.cancelled {
            return Flow::End(Err(error));
        }
        let is_archive = !self.steps_done.is_multiple_of(2);
        if let Some(other) = self.others.get(self.steps_done / 2)
            && is_archive
            && error.code != Code::NotFound
        {
            self.error
                .get_or_insert(error.context(format_args!("`{}` was not archived", other.name)));
        }
        self.next()
    }
}
