//! What the simulation may see of a machine's private state.

use super::{
    Machine,
    attempt::Stage,
    run::{Birth, Close, LiveRun},
};
use crate::model::{
    TurnOrigin, TurnStatus,
    record::{SessionRecord, Tenure, TurnRecord},
};

/// A state's name, and whether a machine is in it.
pub(crate) type Probe = (&'static str, fn(&Machine) -> bool);

impl Machine {
    /// The states that the schedules must reach.
    pub const PROBES: &[Probe] = &[
        ("a close is retained", |it| {
            it.has_run(|run| matches!(run.close, Some(Close::Retained(_))))
        }),
        ("a close is unrecorded", |it| {
            it.has_run(|run| matches!(run.close, Some(Close::Unrecorded(..))))
        }),
        ("a close waits for a hand-off", |it| {
            it.has_run(|run| run.close.is_some() && run.handing_off.is_some())
        }),
        ("a close waits for a reservation", |it| {
            it.has_run(|run| run.close.is_some() && !run.exists())
        }),
        ("a run is adopted in its handshake", |it| {
            it.is_adopting(|run| run.record.resumable.is_none())
        }),
        ("a run is adopted with orders owed", |it| {
            it.is_adopting(|run| !run.record.owed.is_empty())
        }),
        ("a run is adopted with an approval", |it| {
            it.is_adopting(|_| !it.session.pending.is_empty())
        }),
        ("a run is adopted with a question", |it| {
            it.is_adopting(|_| !it.session.questions.is_empty())
        }),
        ("a run is adopted with a steered prompt", |it| {
            it.is_adopting(|_| it.turns.iter().any(TurnRecord::is_steered))
        }),
        ("a run is adopted in the agent's own turn", |it| {
            it.is_adopting(|_| it.turns.iter().any(|turn| turn.origin == TurnOrigin::Agent))
        }),
        ("the agent's own work meets an acceptance", |it| !it.deferred.is_empty()),
        ("the agent's own work meets a launch", |it| it.has_run(|run| run.record.agent.unclaimed)),
        ("a run is adopted during a stop", |it| it.is_adopting(|_| it.session.stopping)),
        ("a lent turn is delivered", |it| {
            it.has_run(|run| matches!(run.record.tenure, Tenure::OneTurn(_)))
                && it.delivered_turn().is_some()
        }),
        ("a run is being replaced", |it| {
            it.attempt.as_ref().is_some_and(|attempt| matches!(attempt.stage, Stage::Replacing(..)))
        }),
        ("a send waits for a stop", |it| it.session.stopping && !it.parked.is_empty()),
        ("a stop meets an acceptance", |it| it.session.stopping && it.accepting().is_some()),
        ("a stop meets a failing store", |it| it.session.stopping && it.has_failing_store()),
        ("a retry is ahead of the queue", |it| {
            it.turns.len() > 1 && it.turns[0].retry_of.is_some()
        }),
        ("a delivery is taken back", |it| {
            it.turns.iter().any(|turn| turn.shown && !turn.delivered)
        }),
        ("a usage limit is waited out", |it| it.session.limit_waits > 0),
        ("a turn is interrupted", |it| {
            it.session.last.is_some_and(|last| last.status == TurnStatus::Interrupted)
        }),
    ];

    pub fn record(&self) -> &SessionRecord {
        &self.session
    }

    pub fn open_turns(&self) -> impl Iterator<Item = &TurnRecord> {
        self.turns.iter()
    }

    /// It has a run that it could give a prompt to, and has read all that the run has said.
    pub fn seems_idle(&self) -> bool {
        self.has_run(|run| run.is_ready() && run.record.tenure == Tenure::Lasting)
            && !self.is_running()
            && self.attempt.is_none()
            && self.accepting().is_none()
            && self.deferred.is_empty()
    }

    pub fn has_failing_store(&self) -> bool {
        self.journal.failure().is_some()
    }

    fn has_run(&self, is: impl Fn(&LiveRun) -> bool) -> bool {
        self.run.as_ref().is_some_and(is)
    }

    fn is_adopting(&self, is: impl Fn(&LiveRun) -> bool) -> bool {
        self.has_run(|run| matches!(run.birth, Birth::Attaching) && is(run))
    }
}
