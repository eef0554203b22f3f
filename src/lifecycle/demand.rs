//! What a session needs of its workspace and of the scheduler. It is derived from the session's
//! state after every step, so a slot or a workspace is never held by a state that has ended.

use super::{Machine, Ticket};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The launch that waits for the workspace, or is in progress there.
    pub launch: Option<Ticket>,
    /// The turn that is being launched or is running. It needs a slot.
    pub turn: Option<u32>,
    /// That turn has left the queue, so its agent may be changing files.
    pub is_running: bool,
    /// An approval or a question waits for a person.
    pub awaits_person: bool,
    /// The last turn's checkpoint is not made, or not yet on record as made.
    pub is_unsaved: bool,
    /// The first turn of the goal that needs an operation.
    pub goal: Option<u32>,
    /// Its run's node does not answer.
    pub is_unreachable: bool,
}

impl Machine {
    pub fn demand(&self) -> Demand {
        if self.is_cold() {
            return Demand::default();
        }
        let running = self.turns.front().filter(|turn| turn.started_at.is_some());
        let launching = self.attempt.as_ref().and_then(|attempt| attempt.purpose.turn());
        Demand {
            launch: self.ticket(),
            turn: running.map(|turn| turn.number).or(launching),
            is_running: running.is_some(),
            awaits_person: self.session.awaits_person(),
            goal: self.goal_to_pursue(),
            is_unreachable: self.run.as_ref().is_some_and(|run| run.is_unreachable),
            // Otherwise a crash could repeat the checkpoint after a rewind, and commit its work.
            is_unsaved: self.session.unsaved.is_some()
                || !self.journal.is_durable(self.checkpoint_epoch),
        }
    }
}
