//! The host around the coordinator: its jobs in flight, a stop, a shutdown, a crash and recovery.

use std::{cell::RefCell, rc::Rc, time::Duration};

use super::{
    commands::{AwaitedTurn, Hung},
    dice::Fault,
    keeper::Phase,
    world::World,
};
use crate::{
    control::{
        self, Coordinator, Effect, Execution, Input, Order, Output, Reason, Record, Subject, Until,
        Waiter, operations::Create,
    },
    lifecycle::{self, Request},
    model::{Code, OperationId, Placement, Result, SessionId, Time},
};

/// What a task of the host goes on with when its answer comes.
pub type Then<T> = Box<dyn FnOnce(&mut World, Result<T>)>;

/// What goes on beside the machines. A crash can come before a job, or between it and its report.
pub enum Job {
    Perform(usize, lifecycle::Effect),
    Report(usize, lifecycle::Input),
    /// A part of a session's task, which ends with it.
    Task(usize, Box<dyn FnOnce(&mut World)>),
    Save(OperationId, Box<Record>),
    Execute(Box<Execution>),
    Control(Input),
    Host(Box<dyn FnOnce(&mut World)>),
}

impl Job {
    pub fn session(&self) -> Option<usize> {
        match self {
            Self::Perform(at, _) | Self::Report(at, _) | Self::Task(at, _) => Some(*at),
            _ => None,
        }
    }
}

pub struct Daemon {
    pub coordinator: Coordinator,
    pub jobs: Vec<Job>,
    pub waiters: Vec<(Waiter, Option<Then<Output>>)>,
    /// The operations whose command has been told to end.
    pub interrupted: Vec<OperationId>,
    pub hung: Vec<Hung>,
    pub awaited_turns: Vec<AwaitedTurn>,
    /// The operations that wait for a run or for a session's rest, which an interrupt ends.
    pub ensuring: Vec<OperationId>,
    /// The leases that keep launches out of a workspace.
    pub disconnects: Vec<Waiter>,
    pub is_shutting_down: bool,
    /// When a shutdown stops waiting for the operations.
    pub halt_at: Option<Time>,
}

impl Daemon {
    pub fn new(
        rules: control::Rules,
        seed: u64,
        records: Vec<Record>,
        busy: Vec<SessionId>,
        now: Time,
    ) -> Self {
        Self {
            coordinator: Coordinator::recover(rules, seed, records, busy, now),
            jobs: Vec::new(),
            waiters: Vec::new(),
            interrupted: Vec::new(),
            hung: Vec::new(),
            awaited_turns: Vec::new(),
            ensuring: Vec::new(),
            disconnects: Vec::new(),
            is_shutting_down: false,
            halt_at: None,
        }
    }
}

impl World {
    pub fn perform(&mut self, job: Job) {
        match job {
            Job::Perform(at, effect) => {
                if let Some(report) = self.call_port(at, effect) {
                    self.soon(Job::Report(at, report));
                }
            }
            Job::Report(at, input) => self.step(at, input),
            Job::Task(_, work) | Job::Host(work) => work(self),
            Job::Save(id, record) => {
                let saved = self.save_operation(&id, *record);
                self.soon(Job::Control(Input::Saved(id, saved)));
            }
            Job::Execute(execution) => self.execute(*execution),
            Job::Control(input) => self.tell_control(input),
        }
    }

    /// Often does the job at once, so that a schedule's moves take it further.
    pub fn soon(&mut self, job: Job) {
        if self.dice.one_in(2) { self.perform(job) } else { self.daemon.jobs.push(job) }
    }

    pub fn later(&mut self, work: impl FnOnce(&mut Self) + 'static) {
        self.daemon.jobs.push(Job::Host(Box::new(work)));
    }

    pub fn tell_control(&mut self, input: Input) {
        self.trace(format_args!("control {input:?}"));
        self.steps += 1;
        match &input {
            Input::Leave(waiter) => self.daemon.waiters.retain(|waiting| waiting.0 != *waiter),
            Input::Executed(id, _) => {
                self.daemon.interrupted.retain(|other| other != id);
                self.audit.end_command(id);
            }
            _ => {}
        }
        for effect in self.daemon.coordinator.step(input, self.now) {
            if !matches!(effect, Effect::Changed(_) | Effect::OperationsChanged) {
                self.trace(format_args!("    => {effect:?}"));
            }
            self.carry_out_for_control(effect);
        }
    }

    fn carry_out_for_control(&mut self, effect: Effect) {
        match effect {
            Effect::Reply(waiter, result) => {
                let index = self.daemon.waiters.iter().position(|waiting| waiting.0 == waiter);
                check!(CallerAnswered, index.is_some(), "{waiter:?} is answered again");
                if let Ok(Output::Operation(operation)) = &result {
                    self.check_reported(operation);
                }
                if let (_, Some(then)) = self.daemon.waiters.swap_remove(index.unwrap()) {
                    self.later(|world| then(world, result));
                }
            }
            Effect::Grant(id, ticket) => {
                let at = self.index_of(&id).unwrap();
                self.check_grant(at);
                self.check_workspace_is_free(at, "is let in");
                self.daemon.jobs.push(Job::Report(at, lifecycle::Input::Granted(ticket)));
            }
            Effect::Save(id, record) => self.daemon.jobs.push(Job::Save(id, record)),
            Effect::Forget(id) => drop(self.operations.remove(&id)),
            Effect::Execute(execution) => {
                self.check_execution(&execution);
                self.daemon.jobs.push(Job::Execute(execution));
            }
            Effect::Interrupt(id) => self.interrupt(id),
            Effect::Changed(_) | Effect::OperationsChanged => {}
            Effect::Ended { id, name, result, .. } => self.check_ended(id, name, result),
        }
    }

    pub fn ask_control(
        &mut self,
        input: impl FnOnce(Waiter) -> Input,
        then: Option<Then<Output>>,
    ) -> Waiter {
        let waiter = Waiter(self.next_serial());
        self.daemon.waiters.push((waiter, then));
        self.tell_control(input(waiter));
        waiter
    }

    pub fn run_operation(&mut self, order: impl Into<Order>, then: Option<Then<Output>>) -> Waiter {
        self.ask_control(|waiter| Input::Start(waiter, Box::new(order.into()), Until::Output), then)
    }

    /// Stops a session, its operations and its descendants, in the order that the host does.
    pub fn stop_family(&mut self, at: usize, reason: Reason, then: Then<()>) {
        let id = self.sessions[at].header.id.clone();
        let mut parts = Join::new(then);
        self.ask_control(|waiter| Input::Stop(waiter, id.clone(), reason), Some(parts.part()));
        let (request, launch_ended) = (
            if reason == Reason::Removal { Request::BeginRemoval } else { Request::Stop },
            parts.part(),
        );
        let (stopped, parent) = (parts.part(), id.clone());
        self.request_then(at, request, move |world, result| {
            world.ask_control(
                |waiter| Input::Stop(waiter, id, Reason::LaunchEnded),
                Some(launch_ended),
            );
            stopped(world, result);
        });
        for child in 0..self.sessions.len() {
            let session = &self.sessions[child];
            if session.is_current() && session.header.parent.as_ref() == Some(&parent) {
                let part = parts.part();
                let unless_gone = |world: &mut Self, result: Result<()>| {
                    part(
                        world,
                        result.or_else(|error| {
                            if error.code == Code::NotFound { Ok(()) } else { Err(error) }
                        }),
                    );
                };
                self.later(move |world| {
                    world.stop_family(child, Reason::Stop, Box::new(unless_gone))
                });
            }
        }
    }

    pub fn shut_down(&mut self) {
        self.trace(format_args!("SHUTDOWN"));
        let waiter = self.ask_control(Input::Shutdown, None);
        self.tell_control(Input::Leave(waiter));
        let mut closing = Join::new(Box::new(|world, _| {
            world.daemon.halt_at = Some(world.now + Duration::from_secs(2));
            world.ask_control(Input::Shutdown, Some(Box::new(|world, _| world.halt())));
        }));
        for at in 0..self.sessions.len() {
            let session = &self.sessions[at];
            if session.task.is_some() || session.store.open_run().is_some() {
                self.request_then(at, Request::Shutdown, closing.part());
            }
        }
        self.daemon.is_shutting_down = true;
        let last = closing.part();
        self.later(|world| last(world, Ok(())));
    }

    /// The host lets go of its home, and the next one takes it.
    pub fn halt(&mut self) {
        self.tell_control(Input::Halt);
        let left: Vec<_> = self.daemon.waiters.iter().map(|waiting| waiting.0).collect();
        check!(CallerAnswered, left.is_empty(), "{left:?} wait for a host that has halted");
        self.crash();
    }

    /// The store loses what was not synced, and no keeper survives.
    pub fn cut_power(&mut self) {
        self.trace(format_args!("POWER CUT"));
        for session in &mut self.sessions {
            if let Some(on_disk) = session.on_disk.take() {
                self.seen.insert(("", "a power cut drops a commit"));
                session.store = *on_disk;
            }
            let here = session.keepers.iter_mut().filter(|keeper| keeper.place.is_none());
            here.for_each(|keeper| keeper.end());
        }
        self.crash();
    }

    /// The next host picks a session up unasked only if the store says that it is busy.
    pub fn crash(&mut self) {
        self.trace(format_args!("CRASH"));
        self.crashes += 1;
        for job in std::mem::take(&mut self.daemon.jobs) {
            if let Job::Execute(execution) = job {
                self.cut_short(*execution);
            }
        }
        for session in &mut self.sessions {
            (session.task, session.secrets, session.cleaned_up) = Default::default();
            for keeper in &mut session.keepers {
                if keeper.phase == Phase::AwaitingCommand {
                    keeper.end();
                }
                keeper.revoked &= !keeper.is_open();
            }
        }
        self.audit.restart();
        let is_busy = |at: &usize| self.sessions[*at].is_stored && self.sessions[*at].store.busy;
        let busy: Vec<_> = (0..self.sessions.len()).filter(is_busy).collect();
        let ids = busy.iter().map(|&at| self.sessions[at].header.id.clone()).collect();
        let records = self.stored_operations();
        self.daemon = Daemon::new(self.control_rules, self.dice.bits(), records, ids, self.now);
        self.recover_places();
        self.tell_control(Input::Tick);
        for at in busy {
            self.wake(at);
        }
    }

    fn wake(&mut self, at: usize) {
        self.later(move |world| {
            match world.dice.can_strike(Fault::SlowLoad) && !world.dice.one_in(16) {
                true => world.wake(at),
                false => world.request(at, Request::Wake(None)),
            }
        });
    }

    /// The records go through JSON, which leaves out what an operation keeps only in memory.
    fn stored_operations(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        for record in self.operations.values() {
            let Some(step) = record.step_name() else {
                records.push(record.clone());
                continue;
            };
            self.seen.insert(("a restart finds", step));
            records.push(serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap());
        }
        for workspace in
            self.workspaces.iter().filter(|workspace| self.users_of(&workspace.id).next().is_none())
        {
            let is_in_hand = records.iter().any(|record| record.is_open_on(&workspace.id));
            let Some(worktree) = workspace.own_worktree().ok().filter(|_| !is_in_hand) else {
                continue;
            };
            let id = &workspace.id;
            let placement = Placement::of(Some(worktree.repository.clone())).key;
            let subject = Subject {
                session: id.clone().into(),
                name: id.clone(),
                workspace: id.clone(),
                placement,
            };
            records.push(Record::adopted(
                id.clone().into(),
                Create::undo(subject, worktree).into(),
                Vec::new(),
                self.now,
            ));
        }
        records
    }
}

/// Goes on once all of its parts have, with the first error among them.
struct Join(Rc<RefCell<(Then<()>, Result<()>)>>);

impl Join {
    fn new(then: Then<()>) -> Self {
        Self(Rc::new((then, Ok(())).into()))
    }

    /// A part must not be called while the `Join` itself is alive.
    fn part<T>(&mut self) -> Then<T> {
        let shared = self.0.clone();
        Box::new(move |world, result| {
            let first = shared.borrow().1.clone();
            shared.borrow_mut().1 = first.and(result.map(drop));
            if let Some(last) = Rc::into_inner(shared) {
                let (then, result) = last.into_inner();
                then(world, result);
            }
        })
    }
}
