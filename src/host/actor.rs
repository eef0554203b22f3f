//! A session's task. It steps the machine and never awaits I/O: effects run beside it and report
//! back, so a stop is seen at once whatever is in progress.

use std::{collections::HashMap, sync::Arc};

use tokio::{
    sync::{Mutex, mpsc, oneshot, watch},
    task::{AbortHandle, JoinError, JoinSet},
};

use super::{Host, Shared, authority::Grant, control::LONGEST_SLEEP, registry::Mail};
use crate::{
    control::{self, Identity},
    driver::{Emitted, RunHandle},
    lifecycle::{Admitted, Caller, Demand, Input, Machine, Reply, Request, Rules, Ticket},
    model::{
        Code, Error, Result, Secrets, SessionId,
        record::{Header, Snapshot},
    },
    os,
};

/// Callers that may wait on one session. Requests to stop it get twice this limit.
const MAX_CALLERS: usize = 1024;

/// What an effect comes back with.
pub enum Done {
    Input(Input),
    Admitted(Ticket, Box<Result<Admission>>),
    Nothing,
}

pub struct Admission {
    /// The session as the store has it now, for a new run.
    pub header: Option<Header>,
    pub admitted: Admitted,
}

pub struct OwnedRun {
    pub number: u32,
    pub handle: Arc<dyn RunHandle>,
    pub unwind: watch::Sender<bool>,
    pub unacknowledged: Vec<oneshot::Sender<()>>,
}

pub struct Actor {
    pub shared: Arc<Shared>,
    pub header: Arc<Header>,
    machine: Machine,
    pub effects: JoinSet<Done>,
    pub callers: HashMap<Caller, oneshot::Sender<Result<Reply>>>,
    last_caller: u64,
    pub output: mpsc::Sender<Emitted>,
    pub commit_signal: Arc<watch::Sender<()>>,
    pub commit_in_flight: Arc<Mutex<()>>,

    // What the machine holds, kept in step with it by `follow_machine`.
    pub run: Option<OwnedRun>,
    pub admitting: Option<(Ticket, AbortHandle)>,
    grant: Option<Grant>,
    identity: Identity,
    /// What the coordinator was last told; none at first.
    demand: Option<Demand>,
}

struct Loaded {
    header: Header,
    snapshot: Snapshot,
    ancestors: Vec<SessionId>,
}

pub async fn run(
    shared: Arc<Shared>,
    id: SessionId,
    mut inbox: mpsc::Receiver<Mail>,
    mut grants: watch::Receiver<Option<Ticket>>,
    commit_in_flight: Arc<Mutex<()>>,
) {
    let mut early = Vec::new();
    let loaded = load(&shared, &id, &commit_in_flight, &mut inbox, &mut early).await;
    let Loaded { header, snapshot, ancestors } = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            if error.code != Code::NotFound {
                tracing::error!("the session cannot be loaded: {error}");
            }
            shared.tell_control(control::Input::NotLoaded(id.clone()));
            while !shared.registry.leave(&id, &inbox) {
                early.extend(inbox.try_recv());
            }
            return early.into_iter().for_each(|mail| drop(mail.answer.send(Err(error.clone()))));
        }
    };
    tracing::Span::current().record("name", &header.name);
    let (output, mut emitted) = mpsc::channel(1);
    let checkpoints = shared.rules.checkpoints || !header.workspace.repos.is_empty();
    let rules = Rules { checkpoints, ..shared.rules };
    let machine = Machine::recover(id.clone(), header.name.clone(), snapshot, rules, os::now());
    let mut actor = Actor {
        machine: machine.with_secrets(shared.secrets.of(&id)),
        identity: Identity {
            id: id.clone(),
            name: header.name.clone(),
            workspace: header.workspace.id.clone(),
            placement: header.placement.key.clone(),
            ancestors,
        },
        header: Arc::new(header),
        effects: JoinSet::new(),
        callers: HashMap::new(),
        last_caller: 0,
        output,
        commit_signal: shared.commit_signals.get(&id),
        commit_in_flight,
        run: None,
        admitting: None,
        grant: None,
        demand: None,
        shared,
    };
    early.into_iter().for_each(|mail| actor.on_mail(mail));
    actor.step(Input::Tick);
    while !(actor.machine.is_cold() && actor.shared.registry.leave(&id, &inbox)) {
        let sleep = actor.machine.deadline().map(|at| at.since(os::now()).min(LONGEST_SLEEP));
        tokio::select! {
            mail = inbox.recv() => match mail {
                Some(mail) => actor.on_mail(mail),
                None => return,
            },
            Ok(()) = grants.changed() => {
                let granted = *grants.borrow_and_update();
                granted.into_iter().for_each(|ticket| actor.step(Input::Granted(ticket)));
            }
            Some(done) = actor.effects.join_next() => actor.on_done(done),
            Some(emitted) = emitted.recv() => actor.on_output(emitted),
            () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => actor.step(Input::Tick),
        }
    }
}

/// Reads the session, and keeps the mail that comes meanwhile. A stop does not wait for a read
/// that an earlier request began: it refuses the starts before it, and makes a read of its own.
async fn load(
    shared: &Arc<Shared>,
    id: &SessionId,
    commit_in_flight: &Mutex<()>,
    inbox: &mut mpsc::Receiver<Mail>,
    early: &mut Vec<Mail>,
) -> Result<Loaded> {
    let read = || {
        Box::pin(async {
            // What is read before a panicked task's last commit lands would be stale.
            drop(commit_in_flight.lock().await);
            let (header, snapshot) =
                tokio::try_join!(shared.store.header(id), shared.store.snapshot(id))?;
            let ancestors = match &header.parent {
                Some(parent) => Host::borrowing(shared, Secrets::default()).lineage(parent).await?,
                None => Vec::new(),
            };
            Ok(Loaded { header, snapshot, ancestors })
        })
    };
    let is_stop = |mail: &Mail| matches!(mail.request, Request::Stop);
    let mut reading = read();
    loop {
        tokio::select! {
            biased;
            Some(mail) = inbox.recv(), if early.len() < MAX_CALLERS => {
                if is_stop(&mail) && !early.is_empty() && !early.iter().any(is_stop) {
                    reading = read();
                }
                early.push(mail);
                if early.iter().any(is_stop) {
                    for start in early.extract_if(.., |mail| matches!(mail.request, Request::Start { .. })) {
                        let _ = start.answer.send(Err(crate::lifecycle::stopped_first()));
                    }
                }
            }
            loaded = &mut reading => return loaded,
        }
    }
}

impl Actor {
    fn on_mail(&mut self, Mail { request, secrets, answer }: Mail) {
        let is_urgent =
            matches!(request, Request::Stop | Request::Shutdown | Request::EndRemoval { .. });
        if self.callers.len() >= if is_urgent { 2 * MAX_CALLERS } else { MAX_CALLERS } {
            let _ =
                answer.send(Err(Error::new(Code::Busy, "too many requests wait on the session")));
            return;
        }
        // These requests follow a write by someone else, which no commit here would announce.
        if matches!(
            request,
            Request::Wake(_) | Request::Restored | Request::EndRemoval { .. } | Request::Renamed(_)
        ) {
            self.shared.watchers.tell(Some(&self.header.id));
        }
        if let Request::Renamed(name) = &request {
            Arc::make_mut(&mut self.header).name.clone_from(name);
            self.identity.name.clone_from(name);
        }
        self.last_caller += 1;
        let caller = Caller(self.last_caller);
        self.callers.insert(caller, answer);
        self.step(Input::Request(caller, request, secrets));
    }

    fn on_output(&mut self, Emitted { run, output, committed }: Emitted) {
        if let Some(owned) = self.run.as_mut().filter(|owned| owned.number == run) {
            owned.unacknowledged.push(committed);
            self.step(Input::Output { run, output });
        }
    }

    fn on_done(&mut self, done: Result<Done, JoinError>) {
        match done {
            Ok(Done::Input(input)) => self.step(input),
            Ok(Done::Admitted(ticket, admission)) if self.machine.ticket() == Some(ticket) => {
                let admitted = (*admission).map(|Admission { header, admitted }| {
                    self.header = header.map_or(self.header.clone(), Arc::new);
                    admitted
                });
                self.step(Input::Admitted(ticket, admitted));
            }
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            _ => {}
        }
    }

    fn step(&mut self, input: Input) {
        let effects = self.machine.step(input, os::now());
        // First, so that a credential is dead before anyone hears that its run is closing.
        self.follow_machine();
        effects.into_iter().for_each(|effect| self.carry_out(effect));
        self.run.take_if(|run| self.machine.run_number() != Some(run.number));
    }

    fn follow_machine(&mut self) {
        let credential = self.machine.credential();
        if credential != self.grant.as_ref().map(Grant::hash) {
            self.grant = credential.map(|hash| self.shared.credentials.grant(hash, &self.header));
        }
        let demand = self.machine.demand();
        if let Some((_, admitting)) =
            self.admitting.take_if(|admitting| Some(admitting.0) != demand.launch)
        {
            admitting.abort();
        }
        self.report(demand);
    }

    fn report(&mut self, demand: Demand) {
        if self.demand.replace(demand) != Some(demand) {
            self.shared.tell_control(control::Input::Demand(self.identity.clone(), demand));
        }
    }
}

impl Drop for Actor {
    /// After a panic the launch is gone, and the turn or checkpoint is still there for the next task.
    fn drop(&mut self) {
        let Some(demand) = self.demand.filter(|demand| demand.launch.is_some()) else { return };
        self.report(Demand {
            launch: None,
            turn: demand.turn.filter(|_| demand.is_running),
            ..demand
        });
    }
}
