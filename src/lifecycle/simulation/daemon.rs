//! The session's task: it loads the machine, steps it, drops it when cold, and may crash.

use super::{
    super::{Caller, Effect, Input, Machine, Request},
    callers::Asked,
    keeper::Phase,
    world::World,
};
use crate::model::{
    Code, Error,
    report::{Output, Report},
};

/// What goes on beside the task. A crash can come before an effect, or between it and its report.
pub enum Job {
    Perform(Effect),
    Report(Input),
    /// The host goes on with a removal, whose stop succeeded or not.
    Remove {
        stopped: bool,
    },
    Exit,
}

/// The driver's hold on a run.
#[derive(Default)]
pub struct Handle {
    pub run: u32,
    pub keeper: Option<usize>,
    /// How much of the spool has been emitted; none unless it is being read.
    pub cursor: Option<usize>,
    pub first: Option<Report>,
    pub awaits_acknowledgement: bool,
    pub unwinding: bool,
    /// This daemon started the run, or has heard from its keeper that it is not closing.
    pub vouched_for: bool,
    pub closed: bool,
}

#[derive(Default)]
pub struct Daemon {
    pub machine: Option<Machine>,
    pub jobs: Vec<Job>,
    pub handle: Option<Handle>,
    pub callers: Vec<(Caller, Asked)>,
    pub cleaned_up: Vec<u32>,
    pub shutting_down: bool,
}

impl World {
    pub fn step(&mut self, input: Input) {
        self.trace(format_args!("{input:?}"));
        self.steps += 1;
        let machine = self.daemon.machine.get_or_insert_with(|| {
            let (id, name) = (String::from("id").into(), "name".into());
            Machine::recover(id, name, self.store.snapshot(), self.rules, self.now)
        });
        let former = machine.ticket();
        let effects = machine.step(input, self.now);
        let ticket = machine.ticket().filter(|ticket| Some(*ticket) != former);
        self.daemon.jobs.extend(ticket.map(|ticket| Job::Report(Input::Granted(ticket))));
        let (run, is_cold) = (machine.run_number(), machine.is_cold());
        for effect in effects {
            self.trace(format_args!("    -> {effect:?}"));
            self.check_effect(&effect);
            self.carry_out(effect);
        }
        self.check_credential();
        self.daemon.handle.take_if(|handle| Some(handle.run) != run);
        if is_cold {
            self.trace(format_args!("cold"));
            let Daemon { machine, jobs, callers, .. } = &mut self.daemon;
            check!(CallerAnswered, callers.is_empty(), "{callers:?} wait on a cold session");
            *machine = None;
            jobs.retain(|job| matches!(job, Job::Exit | Job::Remove { .. }));
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match &effect {
            Effect::Reply(caller, result) => return self.on_reply(*caller, result),
            Effect::Unwind { run } => return self.handle(*run).unwinding = true,
            Effect::Acknowledge { run } => {
                if let Some(handle) = self.daemon.handle.as_mut().filter(|held| held.run == *run) {
                    handle.awaits_acknowledgement = false;
                }
                return;
            }
            Effect::Discard { .. } | Effect::KeepSecrets(_) => return,
            Effect::Open { run, .. } => self.handle(*run).vouched_for = true,
            Effect::Attach { run, .. } => {
                self.handle(run.run.number).keeper = run.identity.as_u64().map(|id| id as usize);
            }
            Effect::Reserve { run } => drop(self.handle(*run)),
            _ => {}
        }
        self.daemon.jobs.push(Job::Perform(effect));
    }

    fn handle(&mut self, run: u32) -> &mut Handle {
        self.daemon.handle.take_if(|handle| handle.run != run);
        self.daemon.handle.get_or_insert(Handle { run, ..Handle::default() })
    }

    pub fn perform(&mut self, job: Job) {
        match job {
            Job::Perform(effect) => {
                let report = self.call_port(effect);
                self.daemon.jobs.extend(report.map(Job::Report));
            }
            Job::Report(input) => self.step(input),
            Job::Remove { stopped } => {
                let removed = stopped && self.dice.one_in(3);
                let has_run = self.store.open_run().is_some();
                check!(OneRun, !(removed && has_run), "a session with a run is deleted");
                self.store.deleted = removed;
                if self.daemon.machine.is_some() {
                    self.request(Request::EndRemoval { archived: removed, removed });
                }
            }
            Job::Exit => self.crash(),
        }
    }

    /// The next daemon picks the session up unasked only if the store says that it is busy.
    pub fn crash(&mut self) {
        self.trace(format_args!("CRASH"));
        self.crashes += 1;
        self.daemon = Daemon::default();
        for keeper in &mut self.keepers {
            if keeper.phase == Phase::AwaitingCommand {
                keeper.end();
            }
            keeper.revoked &= !keeper.is_open();
        }
        if self.store.busy && !self.store.deleted {
            self.step(Input::Tick);
        }
    }

    pub fn can_emit(&self) -> bool {
        let Some(handle) = &self.daemon.handle else { return false };
        let (Some(keeper), Some(cursor)) = (handle.keeper, handle.cursor) else { return false };
        let keeper = &self.keepers[keeper];
        !handle.awaits_acknowledgement
            && (handle.first.is_some()
                || cursor < keeper.spool.len()
                || keeper.phase == Phase::Gone)
    }

    /// Emits some of the spool, with the checkpoint after it, as the driver's pump does.
    pub fn emit(&mut self) {
        let handle = self.daemon.handle.as_mut().unwrap();
        let (keeper, cursor) = (&mut self.keepers[handle.keeper.unwrap()], handle.cursor.unwrap());
        let mut output = Output::default();
        if let Some(first) = handle.first.take() {
            handle.vouched_for = matches!(first, Report::Attached);
            output.reports.push(first);
        } else if cursor < keeper.spool.len() {
            let end = cursor + 1 + self.dice.index(keeper.spool.len() - cursor);
            output.reports.extend_from_slice(&keeper.spool[cursor..end]);
            output.checkpoint = Some(end.to_string().into());
            handle.cursor = Some(end);
        } else {
            let cause = Error::new(keeper.cause.unwrap_or(Code::Interrupted), "");
            output.reports.push(Report::Ended { cause, stderr: String::new() });
            handle.cursor = None;
        }
        keeper.revoked |= output.reports.iter().any(|report| matches!(report, Report::Closing));
        handle.awaits_acknowledgement = true;
        let run = handle.run;
        self.step(Input::Output { run, output });
    }
}
