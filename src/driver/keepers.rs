//! The built-in driver: each run is a process tree under a keeper, spoken to in ACP or through a
//! terminal.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{
    Driver, Message, Opening, RunHandle, Sink, Terminal, Unwind, acp,
    offload::blocking,
    pty,
    pump::{Kept, PumpContext, RunIdentity},
    remote::{self, RemoteIdentity, RemoteKeeper},
};
use crate::{
    config::Config,
    home::Home,
    keeper::{Identity, Keeper, KeeperOptions, Keepers, Lane, Link, Wiring, relay},
    link::Links,
    model::{
        Code, Error, Importable, LoginState, Place, Prepared, Process, Proof, Question, Result,
        Runtime, SessionId,
        record::RunRecord,
        report::{Output, Report, Reserved},
    },
    os::{lock, tasks::Tasks},
};

/// The built-in [`Driver`]: each run is an ACP agent or a terminal program, under a keeper.
pub struct KeeperDriver {
    keepers: Arc<Keepers>,
    /// Keepers that end with their link.
    brief: Keepers,
    start_timeout: Duration,
    terminals: Arc<pty::Terminals>,
    /// Ends stray runs and removes directories. What a host leaves undone, the next one does.
    cleanups: TaskTracker,
}

impl KeeperDriver {
    /// A driver that keeps its runs' files in `home`, with the timeouts in `config`.
    pub fn new(home: &Home, keeper: KeeperOptions, config: &Config) -> Self {
        let keepers = |orphan_after| {
            Keepers::new(
                home.runs_dir(),
                keeper.clone().with(orphan_after, config.close_grace, config.force_sweep),
            )
        };
        Self {
            keepers: Arc::new(keepers(config.orphan_after)),
            brief: keepers(Duration::ZERO),
            start_timeout: config.start_timeout,
            terminals: Arc::default(),
            cleanups: TaskTracker::new(),
        }
    }
}

/// Drives the runs on other nodes, as [`KeeperDriver`] does those here.
pub(crate) struct NodeDriver {
    links: Arc<Links>,
    home: Home,
    tasks: Tasks,
    terminals: Arc<pty::Terminals>,
}

impl NodeDriver {
    pub fn new(home: &Home, links: Arc<Links>, tasks: Tasks) -> Self {
        Self { links, home: home.clone(), tasks, terminals: Arc::default() }
    }

    /// The place of the run with this identity, if it is on another node.
    pub fn place_of(identity: &Value) -> Option<Place> {
        RemoteIdentity::parse(identity).ok().map(|identity| identity.place)
    }

    pub fn run(&self, place: Place, session: &SessionId, sink: Sink) -> Arc<dyn RunHandle> {
        let (links, tasks) = (self.links.clone(), self.tasks.clone());
        let name = run_name(session, sink.run);
        let keeper =
            RemoteKeeper::new(links, tasks, place, name, self.home.runs_dir(), sink.clone());
        let keeper = Kept::There(Arc::new(keeper));
        KeptRun::handle(session, keeper, sink, &self.terminals, TaskTracker::new())
    }

    pub async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>> {
        remote::processes(&self.links, RemoteIdentity::parse(identity)?, with_args).await
    }

    pub fn terminal(&self, session: &SessionId) -> Option<Terminal> {
        self.terminals.view(session)
    }
}

fn run_name(session: &SessionId, number: u32) -> String {
    format!("{session}-{number}")
}

/// Returns the keepers that the store knows nothing of and that may still have processes, as after
/// the database was deleted. Removes the directories of those that have ended.
fn set_strays_aside(keepers: &Keepers, mut kept: HashSet<String>) -> Vec<Keeper> {
    let mut strays = Vec::new();
    for name in keepers.job_names("") {
        let keeper = keepers.named(&name);
        if kept.contains(&name) || keeper.receipt().is_some() {
            continue;
        }
        // The session's next run may get this same name.
        let renamed = crate::os::random_hex(6).and_then(|random| {
            let name = format!("stray-{random}");
            Ok((keeper.rename(&name)?, name))
        });
        match renamed {
            Ok((stray, name)) => {
                strays.push(stray);
                kept.insert(name);
            }
            Err(error) => {
                tracing::warn!(%error, "could not set the stray run {name} aside");
                kept.insert(name);
            }
        }
    }
    keepers.keep_only(&kept);
    strays
}

/// The directory stays until the processes are gone, so that `daemon stop` can still find them.
async fn end_stray(keeper: Keeper) {
    match keeper.end_unattended().await {
        Ok(had_processes) => {
            if had_processes {
                tracing::warn!("ended a run that the database has no record of");
            }
            blocking(move || keeper.discard()).await;
        }
        Err(error) => tracing::error!(%error, "could not end a run that has no record"),
    }
}

#[async_trait]
impl Driver for KeeperDriver {
    fn run(&self, session: &SessionId, number: u32, sink: Sink) -> Arc<dyn RunHandle> {
        let keeper = Kept::Here(self.keepers.named(&run_name(session, number)));
        KeptRun::handle(session, keeper, sink, &self.terminals, self.cleanups.clone())
    }

    async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>> {
        let identity = Identity::parse(identity)?;
        blocking(move || identity.processes(with_args)).await
    }

    async fn keep_only(&self, open: &[(SessionId, u32)]) {
        let open = open.iter().map(|(id, number)| run_name(id, *number)).collect();
        let keepers = self.keepers.clone();
        for stray in blocking(move || set_strays_aside(&keepers, open)).await {
            self.cleanups.spawn(end_stray(stray));
        }
    }

    fn terminal(&self, session: &SessionId) -> Option<Terminal> {
        self.terminals.view(session)
    }

    async fn conversations(&self, launch: Prepared) -> Result<Vec<Importable>> {
        if launch.pty.is_some() {
            return Err(Error::new(
                Code::Unsupported,
                "a terminal program cannot list its conversations",
            ));
        }
        let keeper = self.brief.named(&format!("list-{}", crate::os::random_hex(6)?));
        acp::conversations(&keeper, launch, self.start_timeout).await
    }

    async fn log_in(
        &self,
        launch: Prepared,
        method: Option<String>,
        links: mpsc::Sender<Question>,
    ) -> Result<LoginState> {
        if launch.pty.is_some() {
            return Err(Error::new(Code::Unsupported, "a terminal program has no ACP login"));
        }
        let keeper = self.brief.named(&format!("login-{}", crate::os::random_hex(6)?));
        acp::log_in(&keeper, launch, method, links, self.start_timeout).await
    }
}

/// How a message becomes a frame.
enum Protocol {
    /// With what the handshake has agreed so far.
    Acp(watch::Receiver<acp::Agreement>),
    Pty(Arc<pty::SharedTerminal>),
}

struct KeptRun {
    session: SessionId,
    keeper: Kept,
    sink: Sink,
    terminals: Arc<pty::Terminals>,
    cleanups: TaskTracker,
    linked: OnceLock<(Identity, Arc<Link>)>,
    protocol: OnceLock<Protocol>,
    tasks: Mutex<JoinSet<()>>,
}

impl KeptRun {
    fn handle(
        session: &SessionId,
        keeper: Kept,
        sink: Sink,
        terminals: &Arc<pty::Terminals>,
        cleanups: TaskTracker,
    ) -> Arc<dyn RunHandle> {
        let (session, terminals) = (session.clone(), terminals.clone());
        let (linked, protocol, tasks) = Default::default();
        Arc::new(Self { session, keeper, sink, terminals, cleanups, linked, protocol, tasks })
    }

    /// The processes that a stored identity names.
    fn parse(&self, stored: &Value) -> Result<Identity> {
        match self.keeper {
            Kept::Here(_) => Identity::parse(stored),
            Kept::There(_) => Identity::parse(&RemoteIdentity::parse(stored)?.run),
        }
    }

    fn identity_of(&self, processes: Identity) -> RunIdentity {
        let place = match &self.keeper {
            Kept::Here(_) => None,
            Kept::There(keeper) => Some(keeper.place().clone()),
        };
        RunIdentity { processes, place }
    }

    /// Reads the run's output from its checkpoint on. The `note` is what its keeper holds.
    fn pump(
        &self,
        runtime: Runtime,
        context: PumpContext,
        note: Option<&str>,
        from: Option<Arc<str>>,
        opening: Opening,
        first: Option<Report>,
    ) {
        let mut tasks = lock(&self.tasks);
        let span = tracing::info_span!("run", session = %self.session, number = self.sink.run);
        let protocol = match runtime {
            Runtime::Acp => {
                let (agreement, latest) = watch::channel(acp::Agreement::default());
                let setup = note.and_then(parse_note);
                tasks.spawn(
                    acp::Pump { context, agreement }
                        .run(from, setup, acp::Replay::wanted(opening), first)
                        .instrument(span),
                );
                Protocol::Acp(latest)
            }
            Runtime::Pty => {
                let setup = note.and_then(parse_note).unwrap_or_default();
                let pump = pty::Pump::new(context, setup, from.as_deref());
                let live = pump.live.clone();
                self.terminals.add(&self.session, &live);
                tasks.spawn(pump.run(first).instrument(span));
                Protocol::Pty(live)
            }
        };
        if self.protocol.set(protocol).is_err() {
            tracing::error!(session = %self.session, "a run was opened twice");
        }
    }

    fn keep_link(&self, identity: Identity, link: Arc<Link>) {
        if self.linked.set((identity, link)).is_err() {
            tracing::error!(session = %self.session, "a run was linked to a keeper twice");
        }
    }

    fn context(&self, identity: Identity, link: Option<Arc<Link>>) -> PumpContext {
        let identity = self.identity_of(identity);
        PumpContext { keeper: self.keeper.clone(), identity, link, sink: self.sink.clone() }
    }
}

fn parse_note<T: serde::de::DeserializeOwned>(note: &str) -> Option<T> {
    // The parser's message could quote the note, which holds secrets.
    serde_json::from_str(note)
        .inspect_err(|_| tracing::warn!("a keeper's note cannot be read"))
        .ok()
}

fn ending() -> Error {
    Error::new(Code::AgentExited, "the run is ending")
}

#[async_trait]
impl RunHandle for KeptRun {
    async fn reserve(&self) -> Result<Reserved> {
        let (identity, link) = match &self.keeper {
            Kept::Here(keeper) => keeper.spawn().await?,
            Kept::There(keeper) => keeper.spawn().await?,
        };
        let stored = self.identity_of(identity.clone()).to_json();
        let reserved = Reserved { identity: stored, keeper_pid: Some(identity.keeper.pid) };
        self.keep_link(identity, Arc::new(link));
        Ok(reserved)
    }

    async fn open(&self, mut prepared: Prepared, opening: Opening) -> Result<()> {
        let (identity, link) = self.linked.get().ok_or_else(ending)?;
        if prepared.cwd.to_str().is_none() {
            return Err(Error::new(Code::LaunchFailed, "the directory's path is not UTF-8"));
        }
        let (runtime, wiring, note) = match prepared.pty.take() {
            Some(pty) => (
                Runtime::Pty,
                Wiring::Terminal,
                serde_json::to_string(&pty::Setup::new(&mut prepared, pty, &opening)?),
            ),
            None => (
                Runtime::Acp,
                Wiring::Pipes,
                serde_json::to_string(&acp::Setup::new(&prepared, &opening)),
            ),
        };
        let note = note.map_err(|error| Error::io("encode the launch", error))?;
        match &self.keeper {
            Kept::Here(keeper) => {
                keeper.start(link, identity, prepared, note.clone(), wiring).await
            }
            Kept::There(_) => relay::start(link, identity, prepared, note.clone(), wiring).await,
        }
        self.pump(
            runtime,
            self.context(identity.clone(), Some(link.clone())),
            Some(&note),
            None,
            opening,
            None,
        );
        Ok(())
    }

    async fn attach(&self, run: RunRecord, opening: Opening) {
        let Ok(identity) = self.parse(&run.identity) else {
            // The close that this asks for finds the identity unusable, and says so.
            self.sink.emit(Output { reports: vec![Report::Closing], ..Output::default() }).await;
            return;
        };
        let link = match &self.keeper {
            Kept::Here(keeper) => keeper.attach(&identity).await.map(Arc::new),
            Kept::There(keeper) => keeper.attach(&identity).await.map(Arc::new),
        };
        let note = link.as_ref().and_then(|link| link.note.clone());
        let is_open = note.is_some() && link.as_ref().is_some_and(|link| !link.is_closing());
        if let Some(link) = &link {
            self.keep_link(identity.clone(), link.clone());
        }
        let first = Some(if is_open { Report::Attached } else { Report::Closing });
        self.pump(
            run.run.runtime,
            self.context(identity, link),
            note.as_deref(),
            run.checkpoint,
            opening,
            first,
        );
    }

    async fn hand_off(&self, number: u64, message: Message, mut unwind: Unwind) -> Result<()> {
        let ((_, link), protocol) =
            self.linked.get().zip(self.protocol.get()).ok_or_else(ending)?;
        let frame = match protocol {
            // A prompt may have 32 MiB to encode.
            Protocol::Acp(agreement) => {
                let agreement = agreement.borrow().clone();
                blocking(move || acp::of_message(number, message, &agreement)).await?
            }
            Protocol::Pty(live) => {
                let live = live.clone();
                blocking(move || live.frame(message)).await?
            }
        };
        if unwind.is_requested() {
            return Err(ending());
        }
        // Once it is on its way, only the keeper's word can say that it did not arrive.
        tokio::select! {
            biased;
            taken = link.input(Lane::Orders, number, &frame) => match taken {
                Some(false) => Err(ending()),
                Some(true) | None => Ok(()),
            },
            () = unwind.requested() => Ok(()),
        }
    }

    async fn close(&self, identity: &Value) -> Result<Proof> {
        match &self.keeper {
            Kept::Here(keeper) => keeper.close(&self.parse(identity)?).await,
            Kept::There(keeper) => keeper.close(self.parse(identity)?).await,
        }
    }

    fn discard(&self) {
        match self.keeper.clone() {
            Kept::Here(keeper) => drop(self.cleanups.spawn_blocking(move || keeper.discard())),
            Kept::There(keeper) => keeper.discard(),
        }
    }
}
