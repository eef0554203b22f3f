//! What the store, the preparer and the driver do with an effect, faults included.

use serde_json::Value;

use super::{
    super::{self as lifecycle, Effect, Input, Usage},
    dice::Fault,
    keeper::Keeper,
    world::{Preparation, World},
};
use crate::model::{
    Code, Context, Error, Prepared, Proof, Result, Settings,
    record::{Commit, Conversation, Evidence, Order},
    report::{Report, Reserved},
};

const MAX_MEMORY: u64 = 1 << 30;

impl World {
    pub fn call_port(&mut self, effect: Effect) -> Option<Input> {
        Some(match effect {
            Effect::Commit(commit) => Input::Committed(self.commit(commit)),
            Effect::Admit { ticket, follows, .. } => {
                let taken_over = follows.map(|origin| {
                    let evidence = Evidence::Answered;
                    Conversation { id: "theirs".into(), origin, evidence, owes_recap: false }
                });
                let admitted = self.fail_if(Fault::Admit, Code::StoreFailed);
                Input::Admitted(ticket, admitted.map(|()| taken_over))
            }
            Effect::Prepare { launch, context, .. } => {
                Input::Prepared { launch, result: self.prepare(launch, context) }
            }
            Effect::CleanUp { launch } => {
                self.preparations.entry(launch).and_modify(|made| made.is_cleaned_up = true);
                Input::CleanedUp { launch }
            }
            Effect::Reserve { run } => Input::Reserved { run, result: self.reserve() },
            Effect::Open { run, prepared, opening } => {
                if let Err(error) = self.fail_if(Fault::Open, Code::LaunchFailed) {
                    return Some(Input::OpenFailed { run, error });
                }
                let handle = self.daemon.handle.as_mut().filter(|handle| handle.run == run)?;
                handle.cursor = Some(0);
                let launch = prepared.command[0].parse().unwrap();
                self.keepers[handle.keeper?].start(launch, opening.resume);
                self.check_one_agent();
                return None;
            }
            Effect::Attach { run, .. } => {
                let handle =
                    self.daemon.handle.as_mut().filter(|held| held.run == run.run.number)?;
                let is_open = self.keepers[handle.keeper?].is_open();
                handle.first = Some(if is_open { Report::Attached } else { Report::Closing });
                handle.cursor = Some(run.checkpoint.map_or(0, |cursor| cursor.parse().unwrap()));
                return None;
            }
            Effect::HandOff { run, number, order } => {
                Input::HandedOff { run, order: number, result: self.hand_off(number, order) }
            }
            Effect::Inspect { run, .. } => {
                let memory_bytes = MAX_MEMORY + u64::from(self.dice.strikes(Fault::Memory));
                let youngest_child = self.dice.strikes(Fault::BusyChild).then_some(self.now);
                Input::Inspected { run, usage: Some(Usage { memory_bytes, youngest_child }) }
            }
            Effect::Close { run, identity } => Input::Closed { run, result: self.close(&identity) },
            Effect::Checkpoint(unsaved) => {
                Input::Checkpointed { turn: unsaved.turn, events: Vec::new() }
            }
            other => unreachable!("the task itself carries out {other:?}"),
        })
    }

    fn fail_if(&mut self, fault: Fault, code: Code) -> Result<()> {
        if self.dice.strikes(fault) { Err(Error::new(code, "injected")) } else { Ok(()) }
    }

    fn commit(&mut self, mut commit: Commit) -> Result<bool> {
        if self.store.deleted {
            return Err(Error::new(Code::NotFound, "deleted"));
        }
        self.fail_if(Fault::Commit, Code::StoreLocked)?;
        commit.proposal.take_if(|_| self.dice.strikes(Fault::SkippedProposal));
        let granted = self.store.apply(commit);
        self.trace(format_args!("the commit lands"));
        self.check_store();
        Ok(granted)
    }

    fn prepare(&mut self, launch: u32, context: Context) -> Result<Box<lifecycle::Preparation>> {
        self.fail_if(Fault::Prepare, Code::ProgramNotFound)?;
        let former =
            self.preparations.insert(launch, Preparation { context, is_cleaned_up: false });
        check!(CleanedUpOnce, former.is_none(), "launch {launch} is prepared again");
        let prepared = Prepared {
            command: vec![launch.to_string()],
            defaults: Settings { model: self.dice.one_in(5).then(|| "a".into()), mode: None },
            editing_mode: self.dice.one_in(5).then(|| "edit".into()),
            max_memory: self.dice.one_in(5).then_some(MAX_MEMORY),
            ..Prepared::default()
        };
        Ok(Box::new(lifecycle::Preparation { prepared, credential: launch.to_string() }))
    }

    fn reserve(&mut self) -> Result<Reserved> {
        self.fail_if(Fault::Reserve, Code::LaunchFailed)?;
        let id = self.keepers.len();
        self.keepers.push(Keeper::new(id));
        self.daemon.handle.as_mut().unwrap().keeper = Some(id);
        Ok(Reserved { identity: Value::from(id), keeper_pid: Some(1) })
    }

    fn hand_off(&mut self, number: u64, order: Order) -> Result<()> {
        self.fail_if(Fault::HandOff, Code::StoreFailed)?;
        let handle = self.daemon.handle.as_ref().unwrap();
        let id = handle.keeper.unwrap();
        let keeper = &self.keepers[id];
        if !keeper.is_open() || (handle.unwinding && self.dice.one_in(2)) {
            // A driver that cannot tell whether the order arrived must not report an error.
            let is_certain = !self.dice.one_in(3);
            return if is_certain { Err(Error::new(Code::AgentExited, "ending")) } else { Ok(()) };
        }
        if !keeper.has_had(number) {
            if let Order::Prompt { turn, .. } = order {
                self.check_delivery(turn, keeper);
                self.delivered.push(turn);
            }
            self.keepers[id].take(number, order);
        }
        Ok(())
    }

    fn close(&mut self, identity: &Value) -> Result<Proof> {
        let keeper = &mut self.keepers[identity.as_u64().unwrap() as usize];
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
        self.daemon.handle.as_mut().unwrap().closed = true;
        Ok(Proof::Kernel)
    }
}
