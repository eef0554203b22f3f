//! A session's task. It steps the machine and never awaits I/O: effects run beside it and report
//! back, so a stop is seen at once whatever is in progress.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot, watch},
    task::{AbortHandle, JoinError, JoinSet},
};

use super::{Shared, authority::Grant, gate::Pass, registry::Mail};
use crate::{
    driver::{Emitted, RunHandle},
    lifecycle::{Caller, Input, Machine, Reply, Request, Rules, Ticket},
    model::{
        Code, Error, Result, SessionId,
        record::{Conversation, Header, Snapshot},
    },
    os,
};

/// Callers that may wait on one session. Those who want it stopped have as many places again.
const CALLERS: usize = 1024;
/// Deadlines are in wall-clock time, which goes on while the machine sleeps and timers do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// What an effect comes back with.
pub enum Done {
    Input(Input),
    Admitted(Ticket, Box<Result<Admission>>),
    Nothing,
}

pub struct Admission {
    pub pass: Pass,
    pub place: Option<OwnedSemaphorePermit>,
    /// The session as the store has it now, for a new run.
    pub header: Option<Header>,
    pub taken_over: Option<Conversation>,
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
    pub bell: Arc<watch::Sender<()>>,

    // What the machine holds, kept in step with it by `let_go`.
    pub run: Option<OwnedRun>,
    pub admitting: Option<(Ticket, AbortHandle)>,
    pass: Option<(Ticket, Pass)>,
    place: Option<OwnedSemaphorePermit>,
    grant: Option<Grant>,
}

pub async fn run(shared: Arc<Shared>, id: SessionId, mut inbox: mpsc::Receiver<Mail>) {
    let Some(_active) = shared.registry.activity() else { return };
    let mut early = Vec::new();
    let (header, snapshot) = match load(&shared, &id, &mut inbox, &mut early).await {
        Ok(loaded) => loaded,
        Err(error) => {
            if error.code != Code::NotFound {
                tracing::error!(session = %id, "the session cannot be loaded: {error}");
            }
            while !shared.registry.leave(&id, &inbox) {
                early.extend(inbox.try_recv());
            }
            return early.into_iter().for_each(|mail| drop(mail.answer.send(Err(error.clone()))));
        }
    };
    let (output, mut emitted) = mpsc::channel(1);
    let checkpoints = shared.rules.checkpoints || !header.workspace.repos.is_empty();
    let mut actor = Actor {
        machine: Machine::recover(
            id.clone(),
            header.name.clone(),
            snapshot,
            Rules { checkpoints, ..shared.rules },
            os::now(),
        ),
        header: Arc::new(header),
        effects: JoinSet::new(),
        callers: HashMap::new(),
        last_caller: 0,
        output,
        bell: shared.bells.get(&id),
        run: None,
        admitting: None,
        pass: None,
        place: None,
        grant: None,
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
    inbox: &mut mpsc::Receiver<Mail>,
    early: &mut Vec<Mail>,
) -> Result<(Header, Snapshot)> {
    let read = || {
        Box::pin(async {
            // What is read before a panicked task's last commit lands would be stale.
            drop(shared.commits.get(id).lock_owned().await);
            tokio::try_join!(shared.store.header(id), shared.store.snapshot(id))
        })
    };
    let is_stop = |mail: &Mail| matches!(mail.request, Request::Stop);
    let mut reading = read();
    loop {
        tokio::select! {
            biased;
            Some(mail) = inbox.recv(), if early.len() < CALLERS => {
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
    fn on_mail(&mut self, Mail { request, answer }: Mail) {
        let is_urgent =
            matches!(request, Request::Stop | Request::Shutdown | Request::EndRemoval { .. });
        if self.callers.len() >= CALLERS << usize::from(is_urgent) {
            let _ =
                answer.send(Err(Error::new(Code::Busy, "too many requests wait on the session")));
            return;
        }
        // These follow a write that was not the machine's own.
        if matches!(request, Request::Wake(_) | Request::Archived(_) | Request::EndRemoval { .. }) {
            self.shared.watchers.tell(Some(&self.header.id));
        }
        self.last_caller += 1;
        let caller = Caller(self.last_caller);
        self.callers.insert(caller, answer);
        self.step(Input::Request(caller, request));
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
                let taken_over =
                    (*admission).map(|Admission { pass, place, header, taken_over }| {
                        self.pass = Some((ticket, pass));
                        self.place = place.or(self.place.take());
                        self.header = header.map_or(self.header.clone(), Arc::new);
                        taken_over
                    });
                self.step(Input::Admitted(ticket, taken_over));
            }
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            _ => {}
        }
    }

    fn step(&mut self, input: Input) {
        let effects = self.machine.step(input, os::now());
        // First, so that a credential is dead before anyone hears that its run is closing.
        self.let_go();
        effects.into_iter().for_each(|effect| self.carry_out(effect));
        self.run.take_if(|run| self.machine.run_number() != Some(run.number));
    }

    fn let_go(&mut self) {
        let credential = self.machine.credential();
        if credential != self.grant.as_ref().map(Grant::hash) {
            self.grant = credential.map(|hash| self.shared.credentials.grant(hash, &self.header));
        }
        let ticket = self.machine.ticket();
        self.pass.take_if(|pass| Some(pass.0) != ticket);
        self.admitting
            .take_if(|admitting| Some(admitting.0) != ticket)
            .inspect(|admitting| admitting.1.abort());
        if !self.machine.is_running() {
            self.place = None;
        } else if self.place.is_none() {
            // An adopted turn is running already, so it takes a place if there is one.
            self.place = self.shared.places.clone().try_acquire_owned().ok();
        }
    }

    pub fn has_place(&self) -> bool {
        self.place.is_some()
    }
}
