//! Every decision above a single session: who may use a workspace, which turn gets a slot, and
//! the next step of each operation.
//!
//! The [`Coordinator`] is a value, as a session's machine is: an [`Input`] and the time go in, and
//! [`Effect`]s come out. So the simulation can race all of it.
//!
//! | File | Decides |
//! | --- | --- |
//! | `workspace` | who may touch a workspace now |
//! | `claims` | who holds a name, a session or a target |
//! | `scheduler` | which launch goes next under `max_running` |
//! | `start` | whether a request begins an operation, or joins one |
//! | `record`, `running` | what is stored of an operation, and what is kept in memory |
//! | `runner` | when an operation's step is stored and carried out |
//! | `children` | how a step waits for a time, or for another operation |
//! | `nodes` | what a node's fault does to a step, and which nodes are looked after |
//! | `cancel` | what a cancel, a stop or a shutdown does to an operation |
//! | `operations` | the steps of each kind of operation |
//! | `reconciler` | when the state of the work is measured, and who may then start |
//! | `tracking` | which pull requests are followed, and when that is woken |
//! | `goals` | which goals have an operation |
//! | `role` | what a reviewer, an attempt or a schedule's session begins with |
//! | `schedules` | whether a schedule is added or changed |
//! | `activity` | what clients are shown |

mod activity;
mod cancel;
mod change;
mod children;
mod claims;
mod command;
mod goals;
mod nodes;
pub(crate) mod operations;
#[cfg(test)]
mod probes;
mod reconciler;
mod record;
mod role;
mod runner;
mod running;
mod scheduler;
mod schedules;
mod start;
#[cfg(test)]
mod tests;
mod tracking;
mod workspace;

use std::{collections::VecDeque, time::Duration};

pub(crate) use self::{
    cancel::Reason,
    change::WorkspaceChange,
    claims::{Claim, Lock},
    command::{Command, Detail, Facts, NewRecord, PlaceFacts, Reply, Script, Shelving, Subject},
    operations::{Kind, Output},
    reconciler::{Measured, Survey, Watched, overlaps},
    record::Record,
    role::Role,
    scheduler::Identity,
    schedules::no_such_schedule,
    start::{Order, Until},
    workspace::Mode,
};
use self::{
    claims::{Claims, Holder, Verdict},
    reconciler::Reconciler,
    running::Running,
    scheduler::Scheduler,
};
use crate::{
    lifecycle::{Demand, Ticket},
    model::{Operation, OperationId, Result, Secrets, SessionId, Time},
};

/// Far more than any state calls for, so that a loop is a panic and not a hang.
const MOVES_PER_STEP: u32 = 100_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub max_running: usize,
    /// How long a step that is better finished than cut short gets, once it is told to end.
    pub grace: Duration,
    /// The least time between two looks at a pull request.
    pub forge_poll: Duration,
}

/// Whoever waits for the answer to an input. Each is answered once, unless it leaves first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Waiter(pub u64);

#[derive(Debug)]
pub(crate) enum Input {
    /// All that a session now needs.
    Demand(Identity, Demand),
    /// The session could not be loaded, so it will demand nothing.
    NotLoaded(SessionId),
    Start(Waiter, Box<Order>, Until),
    /// Answer when the operation has ended.
    Watch(Waiter, OperationId),
    /// Cancel the operation, and answer when it has ended.
    Cancel(Waiter, OperationId),
    /// Change the schedule with this name, and answer when that is stored.
    Amend(Waiter, String, operations::Amendment),
    /// End what is being done for a session, and answer when that is over.
    Stop(Waiter, SessionId, Reason),
    /// Answer once the claim is held. It is held until the waiter leaves. Unless it `waits`, a
    /// lock that is taken is refused.
    Acquire {
        waiter: Waiter,
        claim: Claim,
        waits: bool,
    },
    /// Answer once the work state of a placement, or of all, is up to date, or after `timeout`.
    Settle {
        waiter: Waiter,
        placement: Option<String>,
        timeout: Duration,
    },
    /// The waiter wants no answer any more, and gives up its claim.
    Leave(Waiter),
    /// Something in the project with this placement key has changed outside any operation.
    ProjectChanged(String),
    /// A place on the node has been made or left. If it `searches`, the node is also asked what it
    /// has that is not on record.
    PlacesChanged {
        node: String,
        searches: bool,
    },
    Executed(OperationId, Result<Reply>),
    Saved(OperationId, Result<()>),
    /// The deadline may have passed.
    Tick,
    /// Start nothing more and cancel what can be. Answer once nothing is left to wait for.
    Shutdown(Waiter),
    /// Interrupt every command, and take no further step: the next host carries on.
    Halt,
}

#[derive(Debug)]
pub(crate) enum Effect {
    Reply(Waiter, Result<Output>),
    /// The launch has its workspace, and its slot if it needs one.
    Grant(SessionId, Ticket),
    /// Store the record durably, and answer with `Saved`.
    Save(OperationId, Box<Record>),
    /// Delete the record of an operation that ended long ago.
    Forget(OperationId),
    /// Carry the command out, and answer with `Executed`.
    Execute(Box<Execution>),
    /// End the operation's command early. It is still answered with `Executed`.
    Interrupt(OperationId),
    /// What clients are shown of the session has changed.
    Changed(SessionId),
    /// What clients are shown of an operation has changed, and it has no session to show that on.
    OperationsChanged,
    /// For the log.
    Ended {
        id: OperationId,
        name: &'static str,
        is_listed: bool,
        result: Result<()>,
    },
}

#[derive(Debug)]
pub(crate) struct Execution {
    pub id: OperationId,
    /// The names of the operation and of its step, for the log.
    pub name: &'static str,
    pub step: &'static str,
    /// It is shown to users, and so is worth a line in the log at the usual level.
    pub is_listed: bool,
    pub subject: Option<Subject>,
    /// The caller's values, which go on top of the subject's own.
    pub secrets: Secrets,
    pub command: Command,
}

#[derive(Debug)]
struct Lease {
    waiter: Waiter,
    claim: Claim,
    waits: bool,
    is_held: bool,
}

pub(crate) struct Coordinator {
    rules: Rules,
    now: Time,
    effects: Vec<Effect>,
    /// The last operation id that was given out. It starts at a random number.
    last_id: u64,

    claims: Claims,
    scheduler: Scheduler,
    reconciler: Reconciler,
    /// Oldest first.
    operations: Vec<Running>,
    ended: VecDeque<Operation>,
    leases: Vec<Lease>,
    /// Those who wait for several operations to end.
    barriers: Vec<(Waiter, Vec<OperationId>)>,
    /// How often this host has moved a target.
    landings: u64,

    is_shutting_down: bool,
    is_halted: bool,
}

impl Coordinator {
    /// Picks up the stored operations. Nothing exclusive begins until each of the `busy` sessions
    /// has said what it holds. The first step carries on.
    pub fn recover(
        rules: Rules,
        seed: u64,
        records: Vec<Record>,
        busy: Vec<SessionId>,
        now: Time,
    ) -> Self {
        let mut coordinator = Self {
            rules,
            now,
            effects: Vec::new(),
            last_id: seed,
            claims: Claims::default(),
            scheduler: Scheduler::default(),
            reconciler: Reconciler::default(),
            operations: Vec::new(),
            ended: VecDeque::new(),
            leases: Vec::new(),
            barriers: Vec::new(),
            landings: 0,
            is_shutting_down: false,
            is_halted: false,
        };
        coordinator.claims.loading = busy;
        coordinator.resume(records);
        coordinator
    }

    pub fn step(&mut self, input: Input, now: Time) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Demand(identity, demand) => self.on_demand(identity, demand),
            Input::NotLoaded(id) => self.claims.loading.retain(|loading| *loading != id),
            Input::Start(waiter, order, until) => self.on_start(waiter, *order, until),
            Input::Watch(waiter, id) => self.on_watch(waiter, &id),
            Input::Cancel(waiter, id) => self.on_cancel(waiter, &id),
            Input::Amend(waiter, name, amendment) => self.on_amend(waiter, &name, amendment),
            Input::Stop(waiter, session, reason) => self.on_stop(waiter, &session, reason),
            Input::Acquire { waiter, claim, waits } => {
                self.leases.push(Lease { waiter, claim, waits, is_held: false });
            }
            Input::Settle { waiter, placement, timeout } => {
                self.reconciler.settling.push((waiter, placement, now + timeout));
            }
            Input::Leave(waiter) => self.on_leave(waiter),
            Input::ProjectChanged(placement) => self.reconciler.note_change(&placement, None),
            Input::PlacesChanged { node, searches } => self.on_places_changed(&node, searches),
            Input::Executed(id, result) => self.on_executed(&id, result),
            Input::Saved(id, result) => self.on_saved(&id, result),
            Input::Tick => {}
            Input::Shutdown(waiter) => self.on_shutdown(waiter),
            Input::Halt => self.on_halt(),
        }
        self.interrupt_overdue();
        if self.is_halted {
            self.refuse_all_waiters();
        } else {
            let at_rest = (0..MOVES_PER_STEP).any(|_| !self.advance());
            assert!(at_rest, "a step of the coordinator does not terminate");
            self.answer_barriers();
            self.answer_settled();
        }
        std::mem::take(&mut self.effects)
    }

    /// Makes whatever moves the state calls for, and says whether there were any.
    fn advance(&mut self) -> bool {
        self.keep_goals()
            || self.advance_operations()
            || self.grant_leases()
            || self.admit_launches()
            || self.advance_reconciler()
    }

    /// When the coordinator next needs a tick.
    pub fn deadline(&self) -> Option<Time> {
        let operations = self
            .operations
            .iter()
            .filter_map(|running| running.deadline(self.is_set_aside(running)));
        let reconciler =
            self.reconciler.deadline(self.is_shutting_down).filter(|_| !self.is_halted);
        operations.chain(reconciler).min()
    }

    /// Whether the operation takes no further step, since the next host carries it on.
    fn is_set_aside(&self, running: &Running) -> bool {
        self.is_halted || (self.is_shutting_down && running.outlasts_shutdown())
    }

    fn reply(&mut self, waiter: Waiter, result: Result<Output>) {
        self.effects.push(Effect::Reply(waiter, result));
    }

    fn grant_leases(&mut self) -> bool {
        for index in 0..self.leases.len() {
            let Lease { waiter, ref claim, waits, is_held: false } = self.leases[index] else {
                continue;
            };
            match self.claims.request(&Holder::Lease(waiter), claim, waits) {
                Verdict::Queued(_) => continue,
                Verdict::Admitted => {
                    self.leases[index].is_held = true;
                    self.reply(waiter, Ok(Output::Done));
                }
                Verdict::Refused(holder) => {
                    self.leases.remove(index);
                    self.reply(waiter, Err(self.refusal(&holder)));
                }
            }
            return true;
        }
        false
    }

    fn on_leave(&mut self, waiter: Waiter) {
        for lease in self.leases.extract_if(.., |lease| lease.waiter == waiter) {
            self.claims.release(&Holder::Lease(waiter), &lease.claim);
        }
        self.barriers.retain(|barrier| barrier.0 != waiter);
        self.reconciler.settling.retain(|settling| settling.0 != waiter);
        for running in &mut self.operations {
            running.waiters.retain(|waiting| waiting.0 != waiter);
        }
    }
}
