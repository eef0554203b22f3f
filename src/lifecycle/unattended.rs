//! What a session that nobody is watching does by itself: it retries, and says when it is at rest.

use std::time::Duration;

use super::{Machine, Reply, Rest, Wait};
use crate::model::{Code, Error, Time, limits};

/// The pause before the first retry. Each further one is four times as long.
const RETRY_FIRST: Duration = Duration::from_secs(2);

impl Machine {
    /// Whether it pursues a goal, reviews, or has yet to finish a schedule's task.
    pub(super) fn is_unattended(&self) -> bool {
        let session = &self.session;
        session.running_goal().is_some()
            || session.review.as_ref().is_some_and(|task| !task.is_abandoned)
            || (session.schedule.is_some() && !session.meter.has_answered)
    }

    /// When to retry a turn that has ended with `error`, if another try may go better.
    pub(super) fn plan_retry(&mut self, error: &Error) -> Option<Time> {
        use Code::{AgentError, AgentExited, Interrupted, StartTimeout, TokenLimit};
        let may_pass = error.retryable
            || matches!(
                error.code,
                AgentError | AgentExited | Interrupted | StartTimeout | TokenLimit
            );
        if !self.is_unattended() || !may_pass {
            return None;
        } else if self.shutting_down {
            return Some(self.now);
        }
        let retries = Some(self.session.retries).filter(|it| *it < limits::UNATTENDED_RETRIES)?;
        self.session.retries += 1;
        Some(self.now + RETRY_FIRST * 4u32.pow(retries))
    }

    /// Whether no turn runs, and none will unless somebody asks.
    fn is_at_rest(&self) -> bool {
        let session = &self.session;
        let is_still = match &session.pause {
            Some(pause) => pause.until.is_none() && !self.is_running(),
            None => self.turns.is_empty() || self.awaits_opening(),
        };
        is_still
            && session.unsaved.is_none()
            && !session.stopping
            && session.rewind.is_none()
            && self.attempt.is_none()
            && self.parked.is_empty()
            && self.accepting().is_none()
            && !self.is_taken_over()
    }

    pub(super) fn answer_at_rest(&mut self) -> bool {
        let is_due = |&(_, wait): &(_, Wait)| match wait {
            _ if self.shutting_down => true,
            Wait::Rest => self.is_at_rest() && self.session.running_goal().is_none(),
            // A fence would refuse the goal's next round.
            Wait::Goal(first_turn) => {
                (self.is_at_rest() && !self.session.fenced)
                    || self.goal_to_pursue() != Some(first_turn)
            }
        };
        let Some(index) = self.awaiting_rest.iter().position(is_due) else { return false };
        let (caller, _) = self.awaiting_rest.remove(index);
        if self.shutting_down {
            self.reply_now(caller, Err(Error::shutting_down()));
            return true;
        }
        let session = &self.session;
        let rest = Rest {
            turns: session.counts.turns,
            last: session.last,
            goal: session.goal.as_deref().cloned(),
            review: session.review.clone(),
        };
        self.reply(caller, Ok(Reply::Rest(Box::new(rest))));
        true
    }
}
