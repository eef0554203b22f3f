//! Keeps one operation pursuing each goal that a session has running.

use super::{
    Coordinator, Kind, Subject,
    operations::Goal,
    running::{Phase, Running},
};
use crate::model::{OperationId, SessionId};

impl Running {
    /// One that is cancelled counts until it has ended, so that no second one acts beside it.
    fn pursues_for(&self, session: &SessionId) -> bool {
        matches!(self.record.state, Kind::Goal(_)) && self.is_about(session)
    }
}

impl Coordinator {
    /// Starts or cancels one as the sessions demand, and says whether there was one to.
    pub(super) fn keep_goals(&mut self) -> bool {
        if self.is_shutting_down {
            return false;
        }
        let sessions = &self.scheduler.sessions;
        let is_left_over = |running: &&mut Running| {
            let (Kind::Goal(goal), Some(subject)) = (&running.record.state, running.subject())
            else {
                return false;
            };
            let wanted = sessions.get(&subject.session).and_then(|entry| entry.demand.goal);
            wanted != Some(goal.first_turn()) && !goal.sees_the_end() && !running.record.cancelled
        };
        if let Some(running) = self.operations.iter_mut().find(is_left_over) {
            running.cancel(self.rules.grace);
            self.interrupt_overdue();
            return true;
        }
        let unpursued = sessions.values().find_map(|entry| {
            let (identity, first_turn) = (&entry.identity, entry.demand.goal?);
            let subject = || Subject {
                session: identity.id.clone(),
                name: identity.name.clone(),
                workspace: identity.workspace.clone(),
                placement: identity.placement.clone(),
            };
            let has_one = self.operations.iter().any(|running| running.pursues_for(&identity.id));
            (!has_one).then(|| Goal::new(subject(), first_turn))
        });
        unpursued.map(|goal| self.begin(goal.into())).is_some()
    }

    /// The goal that the operation is a step of. It would only start that again, so a person who
    /// cancels the step cancels the goal.
    pub(super) fn goal_above(&self, id: &OperationId) -> Option<usize> {
        let awaits_it = |running: &Running| matches!(&running.phase, Phase::AwaitingChild(child) if child == id);
        let parent = self.operations.iter().position(awaits_it)?;
        match self.operations[parent].record.state {
            Kind::Goal(_) => Some(parent),
            _ => self.goal_above(self.operations[parent].id()),
        }
    }
}
