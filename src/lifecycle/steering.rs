//! Prompts that go into the turn in progress.
//!
//! Such a prompt is accepted as a queued turn, so that nothing is lost if the agent cannot take it.
//! The turn is marked as sent first, and becomes an ordinary one again only if the agent says so.

use super::Machine;
use crate::model::{
    Code, Error, EventKind, Time, Turn, TurnStatus,
    record::{Order, Outcome, TurnRecord},
};

const TOO_LATE: &str = "the turn in progress could no longer take it";

impl Machine {
    /// Sends one prompt that waits to be steered, or gives up on that.
    pub(super) fn advance_steering(&mut self) -> bool {
        let unsent = |(index, turn): (usize, &TurnRecord)| {
            turn.steer.filter(|steer| !steer.sent).map(|steer| (index, turn.number, steer.into))
        };
        let Some((index, number, into)) = self.turns.iter().enumerate().find_map(unsent) else {
            return false;
        };
        let target = self.turns.front().filter(|it| it.number == into && it.verdict.is_none());
        let run = self.run.as_ref().filter(|run| run.is_ready());
        match (target, run) {
            (None, _) => self.queue_instead(number, TOO_LATE),
            (Some(target), Some(run)) if target.delivered && self.attempt.is_none() => {
                if !run.record.agent.steers {
                    self.queue_instead(number, "this agent cannot be steered");
                    return true;
                }
                self.turns[index].steer.iter_mut().for_each(|steer| steer.sent = true);
                self.order(Order::Steer { turn: number });
            }
            _ => return false,
        }
        true
    }

    pub(super) fn on_steered(&mut self, number: u32, is_taken: bool) {
        if !is_taken {
            return self.queue_instead(number, TOO_LATE);
        }
        let effort = self.turns.iter().find(|turn| turn.number == number).map(|it| &it.effort);
        if let Some(effort) = effort.cloned().flatten() {
            self.keep_effort(effort);
        }
        let stop_reason = Some(Turn::STEERED.to_owned());
        self.finish_steered(
            number,
            Outcome { stop_reason, ..Outcome::plain(TurnStatus::Completed) },
        );
    }

    /// The agent certainly does not have the prompt.
    pub(super) fn queue_instead(&mut self, number: u32, why: &str) {
        let turn = self.turns.iter_mut().find(|turn| turn.number == number);
        if turn.and_then(|turn| turn.steer.take()).is_some() {
            let message = format!("{why}, so the prompt is queued as turn {number}");
            self.tell_of(Some(number), EventKind::notice("not_steered", message));
            self.journal.mark();
        }
    }

    /// When a prompt that holds the queue up has waited too long for the agent's word.
    pub(super) fn steering_deadline(&self) -> Option<Time> {
        let run = self.run.as_ref().filter(|run| run.is_ready())?;
        let is_next = self.turns.front().is_some_and(TurnRecord::is_steered);
        is_next.then(|| run.idle_since + self.rules.start_timeout)
    }

    /// Ends the turns whose prompts were sent, now that no word of them will come.
    pub(super) fn give_up_steering(&mut self) {
        while let Some(turn) = self.turns.iter().find(|turn| turn.is_steered()) {
            let unknown = Error::new(Code::Interrupted, "the agent may have got this prompt")
                .with_hint(format!("`hostler logs {}` shows whether it acted on it", self.name));
            let unknown = Outcome::because(TurnStatus::Interrupted, unknown);
            self.finish_steered(turn.number, turn.verdict.clone().unwrap_or(unknown));
        }
    }

    fn finish_steered(&mut self, number: u32, outcome: Outcome) {
        let is_it = |turn: &TurnRecord| turn.number == number && turn.is_steered();
        if let Some(index) = self.turns.iter().position(is_it) {
            self.finish_turn(index, outcome);
        }
    }
}
