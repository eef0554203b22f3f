//! What the store, the preparer and the driver do with a session's effect, faults included.

use std::time::Duration;

use serde_json::Value;

use super::{
    daemon::Job,
    dice::Fault,
    keeper::Keeper,
    places::Link,
    world::{Preparation, World},
};
use crate::{
    control,
    lifecycle::{self, Effect, Input, Usage},
    model::{
        Code, Context, Error, Oversight, Prepared, Proof, Result, Settings,
        record::{Change, Commit, Order},
        report::{Report, Reserved},
    },
};

const MAX_MEMORY: u64 = 1 << 30;

impl World {
    pub fn call_port(&mut self, at: usize, effect: Effect) -> Option<Input> {
        let session = &mut self.sessions[at];
        Some(match effect {
            Effect::Commit(commit) => Input::Committed(self.commit(at, commit)),
            Effect::Prepare { launch, context, .. } => {
                Input::Prepared { launch, result: self.prepare(at, launch, context) }
            }
            Effect::CleanUp { launch } => {
                session.preparations.entry(launch).and_modify(|made| made.is_cleaned_up = true);
                Input::CleanedUp { launch }
            }
            Effect::Reserve { run } => Input::Reserved { run, result: self.reserve(at) },
            Effect::Open { run, prepared, opening } => {
                if let Err(error) = self.dice.fail_if(Fault::Open, Code::LaunchFailed) {
                    return Some(Input::OpenFailed { run, error });
                }
                let handle = session.handle_mut().filter(|handle| handle.run == run)?;
                handle.cursor = Some(0);
                let (keeper, launch) = (handle.keeper?, prepared.command[0].parse().unwrap());
                session.keepers[keeper].start(launch, opening.resume);
                session.check_one_agent();
                return None;
            }
            Effect::Attach { run, .. } => {
                let keeper = session.handle().filter(|held| held.run == run.run.number)?.keeper?;
                let (is_open, handle) = (session.keepers[keeper].is_open(), session.handle_mut()?);
                handle.first = Some(if is_open { Report::Attached } else { Report::Closing });
                handle.cursor = Some(run.checkpoint.map_or(0, |cursor| cursor.parse().unwrap()));
                return None;
            }
            Effect::HandOff { run, number, order, .. } => {
                Input::HandedOff { run, order: number, result: self.hand_off(at, number, order) }
            }
            Effect::Inspect { run, .. }
                if session.keepers.last().is_some_and(|it| self.far.cuts_off(it)) =>
            {
                Input::Inspected { run, usage: None }
            }
            Effect::Inspect { run, .. } => {
                let memory_bytes = MAX_MEMORY + u64::from(self.dice.strikes(Fault::Memory));
                let youngest_child = self.dice.strikes(Fault::BusyChild).then_some(self.now);
                Input::Inspected { run, usage: Some(Usage { memory_bytes, youngest_child }) }
            }
            Effect::Close { run, identity } => {
                Input::Closed { run, result: self.close(at, &identity) }
            }
            Effect::ReadAllowance => {
                let read = self.dice.fail_if(Fault::Store, Code::StoreLocked);
                Input::Allowance(read.map(|()| self.allowance(at)))
            }
            other => unreachable!("the task itself carries out {other:?}"),
        })
    }

    fn commit(&mut self, at: usize, mut commit: Commit) -> Result<bool> {
        if !self.sessions[at].can_load() {
            return Err(Error::new(Code::NotFound, "removed"));
        }
        self.dice.fail_if(Fault::Commit, Code::StoreLocked)?;
        self.check_goal_commit(at, &commit);
        commit.proposal.take_if(|_| self.dice.strikes(Fault::SkippedProposal));
        self.note_retraction(at, &commit);
        let has_needs =
            |change: &Change| matches!(change, Change::Session(record) if !record.needs.is_empty());
        if commit.changes.iter().any(has_needs) {
            let placement = self.sessions[at].header.placement.key.clone();
            self.daemon.jobs.push(Job::Control(control::Input::ProjectChanged(placement)));
        }
        let session = &mut self.sessions[at];
        if commit.sync {
            self.sync();
        } else if self.dice.can_strike(Fault::PowerCut) && session.on_disk.is_none() {
            session.on_disk = Some(Box::new(session.store.clone()));
        }
        let session = &mut self.sessions[at];
        let granted = session.store.apply(commit, &session.withdrawn);
        session.check_store();
        self.trace(format_args!("the commit of s{at} lands"));
        self.answer_awaited_turns();
        Ok(granted)
    }

    fn prepare(
        &mut self,
        at: usize,
        launch: u32,
        context: Context,
    ) -> Result<Box<lifecycle::Preparation>> {
        self.dice.fail_if(Fault::Prepare, Code::ProgramNotFound)?;
        self.far.reach(self.sessions[at].task.as_ref().unwrap().place.as_deref())?;
        let former = self.sessions[at]
            .preparations
            .insert(launch, Preparation { context, is_cleaned_up: false });
        check!(CleanedUpOnce, former.is_none(), "launch {launch} is prepared again");
        let oversight = self.dice.one_in(3).then(|| Oversight {
            asking_modes: vec!["ask".into()],
            keeps_mode_for_turn: !self.dice.one_in(4),
            gap: None,
        });
        let prepared = Prepared {
            command: vec![launch.to_string()],
            defaults: Settings {
                model: self.dice.one_in(5).then(|| "a".into()),
                mode: oversight.as_ref().map(|_| "ask".into()),
                ..Settings::default()
            },
            editing_mode: oversight.as_ref().map(|_| "edit".into()),
            oversight,
            quiet_after: Some(Duration::from_secs(1)),
            max_memory: self.dice.one_in(5).then_some(MAX_MEMORY),
            ..Prepared::default()
        };
        Ok(Box::new(lifecycle::Preparation { prepared, credential: launch.to_string() }))
    }

    fn reserve(&mut self, at: usize) -> Result<Reserved> {
        self.dice.fail_if(Fault::Reserve, Code::LaunchFailed)?;
        let session = &mut self.sessions[at];
        let id = session.keepers.len();
        let place = session.task.as_ref().unwrap().place.clone();
        self.far.reach(place.as_deref())?;
        session.keepers.push(Keeper::new(id));
        session.keepers[id].place = place;
        session.handle_mut().unwrap().keeper = Some(id);
        Ok(Reserved { identity: Value::from(id), keeper_pid: Some(1) })
    }

    fn hand_off(&mut self, at: usize, number: u64, order: Order) -> Result<()> {
        self.dice.fail_if(Fault::HandOff, Code::StoreFailed)?;
        let session = &mut self.sessions[at];
        let handle = session.handle().unwrap();
        let id = handle.keeper.unwrap();
        let keeper = &session.keepers[id];
        if !keeper.is_open() || (handle.unwinding && self.dice.one_in(2)) {
            // A driver that cannot tell whether the order arrived must not report an error.
            let is_certain = !self.dice.one_in(3);
            return if is_certain { Err(Error::new(Code::AgentExited, "ending")) } else { Ok(()) };
        }
        if !keeper.has_had(number) {
            if let Order::Prompt { turn, .. } = order {
                session.check_delivery(turn, keeper);
                session.delivered.push(turn);
                self.check_agent_may_work(at);
            } else if let Order::Steer { turn } = order {
                session.check_not_had(turn);
                session.steered.push(turn);
            }
            self.sessions[at].keepers[id].take(number, order);
        }
        Ok(())
    }

    fn close(&mut self, at: usize, identity: &Value) -> Result<Proof> {
        let session = &mut self.sessions[at];
        let keeper = &mut session.keepers[identity.as_u64().unwrap() as usize];
        if self.far.cuts_off(keeper) {
            if self.far.link == Link::HalfOpen && self.dice.one_in(2) {
                keeper.end();
            }
            return Err(Error::new(Code::NodeUnreachable, "injected"));
        }
        keeper.is_unidentifiable |= self.dice.strikes(Fault::Quarantine);
        if keeper.is_unidentifiable {
            return Err(Error::new(Code::RunQuarantined, "injected"));
        }
        if self.dice.strikes(Fault::Close) {
            if self.dice.one_in(2) {
                keeper.begin_closing(Code::Interrupted);
            }
            return Err(Error::new(Code::CloseFailed, "injected"));
        }
        keeper.end();
        session.handle_mut().unwrap().closed = true;
        Ok(Proof::Kernel)
    }
}
