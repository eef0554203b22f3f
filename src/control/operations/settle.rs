//! Accepting or dismissing the comments that are held for a person.
//!
//! Under a watch, an accepted comment joins the next round, whose result is pushed. Otherwise it is
//! a turn of its own, with its id as the key. A key is one session's, and the comment is held for
//! the whole workspace, so each is noted as settled straight after it is sent, even across a crash.

use serde::{Deserialize, Serialize};

use super::{
    Context, Flow, Output, Step, Steps,
    ask::{Ask, can_be_asked},
    is_transient,
};
use crate::{
    control::{Claim, Command, Detail, Lock, Reply, Subject},
    model::{
        Code, Comment, Error, OperationKind, Result, Session, SettleComments,
        forge::{PullChange, quote},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settle {
    subject: Subject,
    how: SettleComments,
    is_read: bool,
    is_watched: bool,
    unsent: Vec<Comment>,
    /// The first of the `unsent` has been sent, and that is yet to be noted.
    is_sent: bool,
}

impl Settle {
    pub fn new(subject: Subject, how: SettleComments) -> Self {
        Self { subject, how, is_read: false, is_watched: false, unsent: Vec::new(), is_sent: false }
    }

    fn after_reading(&mut self, session: &Session) -> Result<()> {
        let (record, SettleComments { accept, dismiss }) =
            (session.workspace.own_repo(), &self.how);
        let held = record.map_or(&[][..], |record| &record.held_comments);
        if let Some(id) =
            accept.iter().chain(dismiss).find(|id| held.iter().all(|it| it.id != **id))
        {
            let error = Error::new(Code::NotFound, format!("no comment `{id}` is held"));
            return Err(error.with_hint(format!("`hostler comments {}` lists them", session.name)));
        } else if !accept.is_empty() && !can_be_asked(session) {
            return Err(Error::new(
                Code::InvalidState,
                "a shell or a terminal program would run a comment as commands",
            ));
        }
        self.is_watched =
            record.and_then(|it| it.pull_request.as_ref()).is_some_and(|it| it.watch.is_some());
        let unsent = held.iter().filter(|it| accept.contains(&it.id) && !self.is_watched);
        (self.unsent, self.is_read) = (unsent.cloned().collect(), true);
        Ok(())
    }
}

impl Steps for Settle {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Comments)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let step = match (self.is_read, self.unsent.first()) {
            (false, _) => Step::new("reading the session", Command::Read(Detail::Summary)),
            (_, Some(comment)) if self.is_sent => {
                let (accepted, dismissed) = (vec![comment.id.clone()], Vec::new());
                let change = PullChange::Settled { accepted, dismissed, queue: false };
                Step::update("noting the comments", &self.subject, change.into())
            }
            (_, Some(comment)) => {
                let prompt = format!(
                    "Consider this comment\n\n{}\n{}",
                    quote::CAUTION,
                    quote::comment(comment)
                );
                Ask::sending(prompt, format!("comment/{}", comment.id)).recorded()
            }
            (_, None) => {
                let SettleComments { accept: accepted, dismiss: dismissed } = self.how.clone();
                let change = PullChange::Settled { accepted, dismissed, queue: self.is_watched };
                Step::update("noting the comments", &self.subject, change.into())
            }
        };
        step.holding([Claim::Lock(Lock::Comments(self.subject.workspace.clone()))])
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        match (self.is_read, self.unsent.is_empty()) {
            (false, _) => self.after_reading(&reply.facts()?.session)?,
            (_, false) if std::mem::take(&mut self.is_sent) => drop(self.unsent.remove(0)),
            (_, false) => self.is_sent = true,
            (_, true) => return Ok(Flow::End(Ok(Output::Done))),
        }
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        // A send that has failed in this way may have gone through.
        let is_halfway = !self.unsent.is_empty() && context.has_acted && is_transient(&error);
        if is_halfway && !context.gives_up { Flow::Retry(error) } else { Flow::End(Err(error)) }
    }
}
