//! The states that the schedules must reach, or their passing would show little.

use std::fmt;

use super::{
    super::{
        Machine,
        attempt::Stage,
        run::{Birth, Close, LiveRun},
    },
    world::World,
};
use crate::model::{
    Cleanup, Code, TurnStatus,
    record::{LaunchOutcome, Tenure},
};

type Probe = (&'static str, fn(&World, &Machine) -> bool);

const PROBES: &[Probe] = &[
    ("a run is reused", |world, _| world.store.launches.contains(&Some(LaunchOutcome::Reused))),
    ("a close is retained", |_, machine| {
        run(machine, |run| matches!(run.close, Some(Close::Retained(_))))
    }),
    ("a close is unrecorded", |_, machine| {
        run(machine, |run| matches!(run.close, Some(Close::Unrecorded(..))))
    }),
    ("a close waits for a hand-off", |_, machine| {
        run(machine, |run| run.close.is_some() && run.handing_off.is_some())
    }),
    ("a close waits for a reservation", |_, machine| {
        run(machine, |run| run.close.is_some() && !run.exists())
    }),
    ("a quarantined run is forgotten", |world, _| {
        let mut runs = world.store.runs.iter().map(|record| &record.run);
        runs.any(|run| run.cleanup == Cleanup::Quarantined && run.ended_at.is_some())
    }),
    ("a run is adopted in its handshake", |_, machine| {
        adopted(machine, |run| run.record.resumable.is_none())
    }),
    ("a run is adopted with orders owed", |_, machine| {
        adopted(machine, |run| !run.record.owed.is_empty())
    }),
    ("a run is adopted with an approval", |_, machine| {
        adopted(machine, |_| !machine.session.pending.is_empty())
    }),
    ("a run is adopted during a stop", |_, machine| adopted(machine, |_| machine.session.stopping)),
    ("a lent turn is delivered", |_, machine| {
        run(machine, |run| matches!(run.record.tenure, Tenure::OneTurn(_)))
            && machine.delivered_turn().is_some()
    }),
    ("a run is being replaced", |_, machine| {
        machine
            .attempt
            .as_ref()
            .is_some_and(|attempt| matches!(attempt.stage, Stage::Replacing(..)))
    }),
    ("a context is swapped", |world, _| !world.store.context.is_empty()),
    ("a send waits for a stop", |_, machine| {
        machine.session.stopping && !machine.parked.is_empty()
    }),
    ("a stop meets an acceptance", |_, machine| {
        machine.session.stopping && machine.accepting().is_some()
    }),
    ("a stop meets a failing store", |_, machine| {
        machine.session.stopping && machine.journal.failure().is_some()
    }),
    ("a retry is ahead of the queue", |_, machine| {
        machine.turns.len() > 1 && machine.turns[0].retry_of.is_some()
    }),
    ("a delivery is taken back", |_, machine| {
        machine.turns.iter().any(|turn| turn.shown && !turn.delivered)
    }),
    ("a usage limit is waited out", |_, machine| machine.session.limit_waits > 0),
    ("a turn is interrupted", |_, machine| {
        machine.session.last.is_some_and(|last| last.status == TurnStatus::Interrupted)
    }),
    ("an overlay is lost", |world, _| ended_with(world, Code::OverlayLost)),
    ("a resume is refused", |world, _| ended_with(world, Code::ResumeFailed)),
    ("a setting is refused", |world, _| ended_with(world, Code::InvalidRequest)),
    ("a start times out", |world, _| ended_with(world, Code::StartTimeout)),
    ("a turn times out", |world, _| ended_with(world, Code::TimedOut)),
    ("a run uses too much memory", |world, _| ended_with(world, Code::MemoryLimit)),
    ("an agent exits in a turn", |world, _| ended_with(world, Code::AgentExited)),
    ("a fence refuses a delivery", |world, _| ended_with(world, Code::EditRetryInProgress)),
    ("a release cancels an admission", |world, _| {
        ended_with(world, Code::RuntimeAdmissionCancelled)
    }),
];

fn run(machine: &Machine, is: impl Fn(&LiveRun) -> bool) -> bool {
    machine.run.as_ref().is_some_and(is)
}

fn adopted(machine: &Machine, is: impl Fn(&LiveRun) -> bool) -> bool {
    run(machine, |run| matches!(run.birth, Birth::Attaching) && is(run))
}

fn ended_with(world: &World, code: Code) -> bool {
    let endings = world.store.turns.iter().filter_map(|row| row.record.ended.as_ref());
    endings.filter_map(|ended| ended.0.error.as_ref()).any(|error| error.code == code)
}

pub struct Coverage {
    unreached: Vec<Probe>,
    pub schedules: u64,
    steps: u64,
    crashes: u64,
    deliveries: usize,
}

impl Coverage {
    pub fn new() -> Self {
        Self { unreached: PROBES.into(), schedules: 0, steps: 0, crashes: 0, deliveries: 0 }
    }

    pub fn observe(&mut self, world: &World) {
        if let Some(machine) = &world.daemon.machine {
            self.unreached.retain(|probe| !probe.1(world, machine));
        }
    }

    pub fn count(&mut self, world: &World) {
        self.schedules += 1;
        self.steps += world.steps;
        self.crashes += world.crashes;
        self.deliveries += world.delivered.len();
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.unreached.retain(|probe| other.unreached().contains(&probe.0));
        self.schedules += other.schedules;
        self.steps += other.steps;
        self.crashes += other.crashes;
        self.deliveries += other.deliveries;
        self
    }

    pub fn unreached(&self) -> Vec<&'static str> {
        self.unreached.iter().map(|probe| probe.0).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schedules, steps, crashes, deliveries, .. } = self;
        write!(
            formatter,
            "{schedules} schedules, {steps} steps, {crashes} crashes, {deliveries} deliveries"
        )
    }
}
