//! A merge's queue of sessions: which is next, and what a failure means for the rest.

use super::{Merge, Stage};
use crate::{
    control::operations::{Context, Flow, Output, missing, stack},
    model::{Code, Error, MergeStatus, Merged, Result, Session, SessionId, node::Checkout},
};

impl Merge {
    pub fn is_yet_to_reach(&self, session: &SessionId) -> bool {
        let mut ahead = self.queue.iter().skip(self.range().end);
        ahead.any(|(subject, result)| subject.session == *session && result.error.is_none())
    }

    /// Cancels the merge of a session that is still queued. Returns whether the session was queued.
    pub fn withdraw(&mut self, session: &SessionId) -> bool {
        let noun = if self.is_check { "check" } else { "merge" };
        let was_ahead = self.is_yet_to_reach(session);
        let end = self.range().end;
        let ahead = self.queue.iter_mut().skip(end);
        for (subject, result) in ahead.filter(|entry| entry.0.session == *session) {
            let message = format!("the {noun} of `{}` was cancelled", subject.name);
            result.error = Some(Error::new(Code::Cancelled, message));
        }
        was_ahead
    }

    pub(super) fn result(&mut self) -> Result<&mut Merged> {
        self.queue.get_mut(self.current).map(|entry| &mut entry.1).ok_or_else(|| missing("session"))
    }

    /// What has become of a session, or of another in its workspace, earlier in the queue.
    fn earlier_result(&self, of: &Session) -> Option<&Merged> {
        let earlier = self.queue.iter().take(self.current);
        earlier.rev().find(|entry| entry.0.workspace == of.workspace.id).map(|entry| &entry.1)
    }

    /// The checkout's own target, or that of the session it is stacked on if that has landed.
    pub(super) fn own_target(&self, checkout: &Checkout, others: &[Session]) -> Option<String> {
        stack::target_of(checkout, others, |parent| {
            let would_land = self.earlier_result(parent).is_some_and(|result| {
                !self.is_check
                    && matches!(result.status, MergeStatus::Mergeable | MergeStatus::UpToDate)
            });
            would_land || parent.workspace.repos.iter().all(|repo| repo.landed)
        })
    }

    /// The name of the session that the checkout is stacked on, if this merge has failed to land it.
    /// To land on its branch instead is not what was asked.
    pub(super) fn failed_parent(&self, checkout: &Checkout, others: &[Session]) -> Option<String> {
        let target =
            self.own_target(checkout, others).filter(|_| self.into.is_none() && !self.is_check)?;
        let result = self.earlier_result(stack::owner_of(&target, checkout, others)?)?;
        result.error.as_ref().map(|_| result.name.clone())
    }

    pub(super) fn next_session(&mut self) -> Flow {
        if let Some(flow) = self.follow_next() {
            return flow;
        }
        if self.current + 1 >= self.queue.len() {
            let failure = self.queue.iter().find_map(|entry| entry.1.error.clone());
            return Flow::End(failure.map_or(Ok(Output::Done), Err));
        }
        (self.current, self.foreign_moves, self.target_workspace) = (self.current + 1, 0, None);
        self.plan_batch();
        self.go(if self.describes { Stage::Describe } else { Stage::Read })
    }

    /// Without `keep_going`, the queue ends at the first session that cannot land.
    pub(super) fn fail(&mut self, error: Error, context: &Context<'_>) -> Flow {
        if let Some(flow) = self.narrow(context) {
            return flow;
        }
        if let Ok(result) = self.result() {
            result.status = match error.code {
                Code::MergeConflict => MergeStatus::Conflict,
                Code::CheckFailed | Code::SetupFailed => MergeStatus::CheckFailed,
                _ => MergeStatus::Failed,
            };
            (result.commit, result.error) = (None, Some(error.clone()));
        }
        match self.keep_going && !context.cancelled {
            true => self.next_session(),
            false => Flow::End(Err(error)),
        }
    }
}
