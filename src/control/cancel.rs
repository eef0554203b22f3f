//! What a cancel, a stop, a shutdown or a halt does to the operations in progress.
//!
//! A step that has changed nothing lasting is interrupted at once. One that is better finished,
//! such as a commit or the move of a target, is interrupted only once it has run for the grace
//! period, which is how a hook that hangs is ended. Either way the operation sees a failed command,
//! and tidies up as it would after any failure.

use std::time::Duration;

use super::{
    Coordinator, Effect, Kind, Output, Waiter,
    running::{Phase, Running},
};
use crate::model::{Code, Error, OperationId, OperationKind, SessionId};

/// How long a step that is better finished gets when the host lets go of its home.
const HALT_GRACE: Duration = Duration::from_secs(2);

/// Why work for a session is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The session is being stopped.
    Stop,
    /// Whatever the session is doing is being cancelled.
    Cancel,
    /// The session is being stopped by its own archive or removal.
    Removal,
    /// Its launch has ended, so that launch's set-up and checkpoint are of no use.
    LaunchEnded,
}

impl Running {
    pub(super) fn cancellation(&self) -> Error {
        let is_check = self.kind() == Some(OperationKind::Check);
        let name = if is_check { "check" } else { self.record.state.name() };
        Error::new(Code::Cancelled, format!("the {name} was cancelled"))
    }

    fn is_for_a_launch(&self) -> bool {
        match &self.record.state {
            Kind::SetUp(set_up) => set_up.is_for_a_launch(),
            Kind::Checkpoint(checkpoint) => checkpoint.is_before_turn(),
            _ => false,
        }
    }

    /// A watch or a goal that Hostler cancels may go on later. One that a person ends does not.
    fn stop_for_good(&mut self) {
        match &mut self.record.state {
            Kind::Track(track) => track.stop(),
            Kind::Goal(goal) => goal.stop(),
            _ => {}
        }
    }

    pub(super) fn cancel(&mut self, grace: Duration) {
        if !std::mem::replace(&mut self.record.cancelled, true) {
            self.store_now();
        }
        let can_abort = self.step.can_abort(self.may_have_acted) && !self.has_outcome();
        match self.phase {
            Phase::Executing { .. } if can_abort => self.interrupt_after = Some(Duration::ZERO),
            _ => self.interrupt_after = self.interrupt_after.or(Some(grace)),
        }
        if matches!(self.phase, Phase::Paused { .. } | Phase::Sleeping { .. }) && can_abort {
            self.phase = Phase::Ready;
        }
    }
}

impl Coordinator {
    pub(super) fn on_cancel(&mut self, waiter: Waiter, id: &OperationId) {
        if self.running(id).is_some_and(|running| running.kind() == Some(OperationKind::Schedule)) {
            let error = Error::new(Code::InvalidState, "a schedule is not cancelled").with_hint(
                "`hostler schedule pause` holds it, and `hostler schedule rm` deletes it",
            );
            return self.reply(waiter, Err(error));
        }
        for index in self.goal_above(id).into_iter().chain(self.index_of(id)) {
            let running = &mut self.operations[index];
            running.stop_for_good();
            running.cancel(self.rules.grace);
            running.gives_up = running.is_stuck();
            if running.gives_up && matches!(running.phase, Phase::Paused { .. }) {
                running.phase = Phase::Ready;
            }
        }
        self.on_watch(waiter, id);
    }

    pub(super) fn on_stop(&mut self, waiter: Waiter, session: &SessionId, reason: Reason) {
        let (grace, now) = (self.rules.grace, self.now);
        let mut ending = Vec::new();
        for running in &mut self.operations {
            if let (Kind::Merge(merge), Reason::Stop | Reason::Cancel) =
                (&mut running.record.state, reason)
                && merge.withdraw(session)
            {
                running.store_now();
            }
        }
        for running in self.operations.iter_mut().filter(|running| running.is_about(session)) {
            let (cancels, hurries) = match (&running.record.state, reason) {
                // The session's own machine ends the launch, which cancels these.
                (_, Reason::LaunchEnded) => {
                    (running.is_for_a_launch() && running.record.cancelled, false)
                }
                _ if running.is_for_a_launch() => (false, false),
                (
                    Kind::Merge(_)
                    | Kind::Push(_)
                    | Kind::Syncing(_)
                    | Kind::Describe(_)
                    | Kind::Publish(_),
                    Reason::Stop | Reason::Cancel,
                ) => (true, false),
                (Kind::Track(_), Reason::Stop | Reason::Removal) => (true, false),
                (Kind::Goal(_), _) => (true, false),
                _ if running.outlasts_shutdown() => (false, false),
                (Kind::Checkpoint(_), Reason::Stop | Reason::Removal) => (false, true),
                (_, Reason::Stop) => (false, running.kind().is_some()),
                _ => (false, false),
            };
            if cancels {
                running.stop_for_good();
                running.cancel(grace);
            } else if hurries {
                running.interrupt_after = running.interrupt_after.or(Some(grace));
            }
            // A stop does not wait for a commit that still has time to finish.
            let is_overdue =
                matches!(running.phase, Phase::Executing { since, .. } if since + grace <= now);
            if cancels
                || (hurries && is_overdue && matches!(running.record.state, Kind::Checkpoint(_)))
            {
                ending.push(running.id().clone());
            }
        }
        self.barriers.push((waiter, ending));
    }

    /// A launch has ended. A set-up goes on if the session `launches_again`, since that needs it too.
    pub(super) fn cancel_work_for_launch(&mut self, session: &SessionId, launches_again: bool) {
        for running in &mut self.operations {
            let goes_on = launches_again && matches!(running.record.state, Kind::SetUp(_));
            if running.is_about(session) && running.is_for_a_launch() && !goes_on {
                running.cancel(self.rules.grace);
            }
        }
    }

    /// The request for a set-up or a checkpoint can arrive after its launch has ended.
    pub(super) fn cancel_if_launch_has_ended(&mut self, id: &OperationId) {
        let Some(running) = self.operations.iter_mut().find(|running| running.id() == id) else {
            return;
        };
        let entry =
            running.subject().and_then(|subject| self.scheduler.sessions.get(&subject.session));
        if running.is_for_a_launch() && entry.is_none_or(|entry| entry.granted.is_none()) {
            running.cancel(self.rules.grace);
        }
    }

    /// Checkpoints go on, and a set-up ends with its launch. Whatever has not ended when the host
    /// halts is resumed by the next one.
    pub(super) fn on_shutdown(&mut self, waiter: Waiter) {
        self.is_shutting_down = true;
        let mut ending = Vec::new();
        for running in self.operations.iter_mut().filter(|running| !running.outlasts_shutdown()) {
            if !running.is_for_a_turn() {
                running.cancel(Duration::MAX);
            }
            ending.push(running.id().clone());
        }
        self.barriers.push((waiter, ending));
    }

    pub(super) fn on_halt(&mut self) {
        self.is_halted = true;
        for running in &mut self.operations {
            let Phase::Executing { since, .. } = running.phase else { continue };
            let grace = if running.step.can_abort(true) { Duration::ZERO } else { HALT_GRACE };
            running.interrupt_after = Some(match self.is_shutting_down {
                // The shutdown has waited for it already.
                true => Duration::ZERO,
                false => self.now.since(since) + grace,
            });
        }
    }

    pub(super) fn interrupt_overdue(&mut self) {
        for running in &mut self.operations {
            if running.deadline(true).is_some_and(|at| at <= self.now)
                && let Phase::Executing { is_interrupted, .. } = &mut running.phase
            {
                *is_interrupted = true;
                // One interrupt for each request, or a slow undo could never finish.
                running.interrupt_after.take_if(|after| !after.is_zero());
                self.effects.push(Effect::Interrupt(running.id().clone()));
            }
        }
    }

    pub(super) fn answer_barriers(&mut self) {
        let operations = &self.operations;
        let goes_on = |id: &OperationId| {
            operations.iter().any(|running| running.id() == id && !running.is_stuck())
        };
        let passed = self.barriers.extract_if(.., |barrier| !barrier.1.iter().any(goes_on));
        self.effects.extend(passed.map(|(waiter, _)| Effect::Reply(waiter, Ok(Output::Done))));
    }

    pub(super) fn refuse_all_waiters(&mut self) {
        let operations = self.operations.iter_mut().flat_map(|running| running.waiters.drain(..));
        let waiters = (operations.map(|waiting| waiting.0))
            .chain(self.barriers.drain(..).map(|barrier| barrier.0))
            .chain(self.reconciler.settling.drain(..).map(|settling| settling.0))
            .chain(self.leases.extract_if(.., |lease| !lease.is_held).map(|lease| lease.waiter));
        self.effects
            .extend(waiters.map(|waiter| Effect::Reply(waiter, Err(Error::shutting_down()))));
    }
}
