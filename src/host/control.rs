//! Steps the [`Coordinator`] and carries out its effects. Nothing is decided here.
//!
//! The coordinator is stepped under one mutex, on the thread of whoever has an input. A step does
//! no I/O, so the mutex is never held across a wait. It has no mailbox that could fill up or fall
//! behind: when a session has said that its turn has ended, the next request sees that.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Shared, execute, log_failure};
use crate::{
    control::{Claim, Coordinator, Effect, Execution, Input, Order, Output, Record, Until, Waiter},
    model::{Code, Error, OperationId, Result, Time},
    os::{self, lock},
};

/// The kind of note that holds an operation's record, under its id.
pub const OPERATION_NOTE: &str = "operation";
/// Deadlines are in wall-clock time, which goes on while the machine sleeps and timers do not.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Control {
    state: Mutex<State>,
    /// Wakes the timer when the deadline has changed.
    deadline_changed: Notify,
}

struct State {
    coordinator: Coordinator,
    waiters: HashMap<Waiter, oneshot::Sender<Result<Output>>>,
    last_waiter: u64,
    /// For each command in flight.
    interrupts: HashMap<OperationId, CancellationToken>,
    deadline: Option<Time>,
    is_halted: bool,
}

/// The answer to an input that has been given already. Dropping it only gives up the answer.
pub(super) struct Pending {
    shared: Arc<Shared>,
    waiter: Waiter,
    answer: oneshot::Receiver<Result<Output>>,
    /// The coordinator has yet to be told that this is gone.
    must_leave: bool,
}

/// A claim that is held until this is dropped.
pub struct Lease(#[expect(dead_code, reason = "it is only dropped")] Pending);

impl Future for Pending {
    type Output = Result<Output>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(Pin::new(&mut self.answer).poll(context));
        self.must_leave = false;
        Poll::Ready(answer.unwrap_or_else(|_| Err(Error::shutting_down())))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.must_leave {
            self.shared.tell_control(Input::Leave(self.waiter));
        }
    }
}

impl Control {
    pub fn new(coordinator: Coordinator) -> Self {
        let (waiters, interrupts) = (HashMap::new(), HashMap::new());
        let state = State {
            coordinator,
            waiters,
            last_waiter: 0,
            interrupts,
            deadline: None,
            is_halted: false,
        };
        Self { state: Mutex::new(state), deadline_changed: Notify::new() }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Coordinator) -> T) -> T {
        read(&lock(&self.state).coordinator)
    }
}

impl Shared {
    pub(super) fn tell_control(self: &Arc<Self>, input: Input) {
        self.step_control(&mut lock(&self.control.state), input);
    }

    pub(super) fn ask_control(self: &Arc<Self>, input: impl FnOnce(Waiter) -> Input) -> Pending {
        let (sender, answer) = oneshot::channel();
        let mut state = lock(&self.control.state);
        state.last_waiter += 1;
        let waiter = Waiter(state.last_waiter);
        state.waiters.insert(waiter, sender);
        self.step_control(&mut state, input(waiter));
        Pending { shared: self.clone(), waiter, answer, must_leave: true }
    }

    /// Starts an operation at once. Its output may be awaited.
    pub(super) fn run_operation(self: &Arc<Self>, order: impl Into<Order>) -> Pending {
        self.ask_control(|waiter| Input::Start(waiter, Box::new(order.into()), Until::Output))
    }

    /// Unless it `waits`, a lock that is taken is refused.
    pub(super) async fn acquire(self: &Arc<Self>, claim: Claim, waits: bool) -> Result<Lease> {
        let mut pending = self.ask_control(|waiter| Input::Acquire { waiter, claim, waits });
        (&mut pending).await?;
        pending.must_leave = true;
        Ok(Lease(pending))
    }

    /// Ticks the coordinator at its deadlines, until it has halted and has none.
    pub(super) fn start_timer(self: &Arc<Self>) {
        let shared = self.clone();
        self.tasks.spawn(async move {
            loop {
                let (deadline, is_halted) = {
                    let state = lock(&shared.control.state);
                    (state.deadline, state.is_halted)
                };
                let changed = shared.control.deadline_changed.notified();
                match deadline.map(|at| at.since(os::now()).min(LONGEST_SLEEP)) {
                    None if is_halted => return,
                    None => changed.await,
                    Some(sleep) if tokio::time::timeout(sleep, changed).await.is_err() => {
                        shared.tell_control(Input::Tick)
                    }
                    Some(_) => {}
                }
            }
        });
    }

    fn step_control(self: &Arc<Self>, state: &mut State, input: Input) {
        let halts = matches!(input, Input::Halt);
        match &input {
            Input::Leave(waiter) => drop(state.waiters.remove(waiter)),
            Input::Executed(id, _) => drop(state.interrupts.remove(id)),
            _ => {}
        }
        for effect in state.coordinator.step(input, os::now()) {
            self.carry_out(state, effect);
        }
        state.is_halted |= halts;
        let deadline = state.coordinator.deadline();
        if std::mem::replace(&mut state.deadline, deadline) != deadline || halts {
            self.control.deadline_changed.notify_one();
        }
    }

    fn carry_out(self: &Arc<Self>, state: &mut State, effect: Effect) {
        match effect {
            // A waiter that has gone tells the coordinator so when it is dropped.
            Effect::Reply(waiter, result) => {
                if let Some(sender) = state.waiters.remove(&waiter) {
                    sender.send(result).ok();
                }
            }
            Effect::Grant(session, ticket) => self.registry.grant(&session, ticket),
            Effect::Changed(session) => self.watchers.tell(Some(&session)),
            Effect::OperationsChanged => self.watchers.tell_of_operations(),
            Effect::Save(id, record) => self.save(id, record),
            Effect::Forget(id) => {
                let store = self.store.clone();
                self.tasks.spawn(async move {
                    log_failure(
                        "delete an old operation",
                        store.put_note(OPERATION_NOTE, id.as_str(), None).await,
                    );
                });
            }
            Effect::Execute(execution) => {
                let interrupt = CancellationToken::new();
                state.interrupts.insert(execution.id.clone(), interrupt.clone());
                self.execute(*execution, interrupt);
            }
            Effect::Interrupt(id) => {
                tracing::info!(parent: None, operation = %id, "interrupting its step");
                state.interrupts.get(&id).into_iter().for_each(CancellationToken::cancel);
            }
            Effect::Ended { id, name, is_listed, result } => match result {
                Ok(()) if is_listed => {
                    tracing::info!(parent: None, operation = %id, "the {name} succeeded")
                }
                Err(error) if is_listed => {
                    tracing::warn!(parent: None, operation = %id, "the {name} failed: {error}")
                }
                result => {
                    tracing::debug!(parent: None, operation = %id, ?result, "the {name} ended")
                }
            },
        }
    }

    fn save(self: &Arc<Self>, id: OperationId, record: Box<Record>) {
        let (store, key) = (self.store.clone(), id.clone());
        let write = async move {
            let body = serde_json::to_value(record)
                .map_err(|error| Error::io("encode an operation", error))?;
            store.put_note(OPERATION_NOTE, key.as_str(), Some(body)).await
        };
        let span = tracing::info_span!(parent: None, "operation", %id);
        self.report_back(write.instrument(span), move |result| {
            if let Err(error) = &result {
                tracing::warn!(operation = %id, "its record could not be saved: {error}");
            }
            Input::Saved(id, result)
        });
    }

    fn execute(self: &Arc<Self>, execution: Execution, interrupt: CancellationToken) {
        let Execution { id, name, step, is_listed, subject, secrets, command } = execution;
        let session = subject.as_ref().map(|subject| subject.name.as_str());
        let span = tracing::info_span!(parent: None, "operation", %id, kind = name, session);
        let job = execute::Job { shared: self.clone(), subject, secrets, interrupt };
        let work = async move {
            match is_listed {
                true => tracing::info!("{step}"),
                false => tracing::debug!("{step}"),
            }
            job.run(command).await.inspect_err(|error| match error.code {
                Code::Cancelled if !is_listed => tracing::debug!("{step}: {error}"),
                _ => tracing::warn!("{step}: {error}"),
            })
        };
        self.report_back(work.instrument(span), move |result| Input::Executed(id, result));
    }

    /// Runs `work`, and gives its result to the coordinator. A panic is a failure like any other.
    fn report_back<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>> + Send + 'static,
        report: impl FnOnce(Result<T>) -> Input + Send + 'static,
    ) {
        let (shared, working) = (self.clone(), self.tasks.spawn(work));
        self.tasks.spawn(async move {
            let result = working
                .await
                .unwrap_or_else(|panic| Err(Error::new(Code::Internal, panic.to_string())));
            shared.tell_control(report(result));
        });
    }
}
