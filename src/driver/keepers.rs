//! The built-in driver: each run is a process tree under a keeper, spoken to in ACP or through a
//! terminal.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};

use super::{Driver, Message, Opening, RunHandle, Sink, Terminal, Unwind, acp, pty};
use crate::{
    config::Config,
    home::Home,
    keeper::{Cause, Identity, Keeper, KeeperOptions, Keepers, Lane, Link, Receipt, Wiring},
    model::{
        Code, Error, EventKind, Importable, Prepared, Process, Proof, Result, Runtime, SessionId,
        record::RunRecord,
        report::{Output, Report, Reserved},
    },
    os::lock,
};

/// The built-in [`Driver`]: each run is an ACP agent or a terminal program, under a keeper.
pub struct KeeperDriver {
    keepers: Keepers,
    /// Keepers that end with their link.
    brief: Keepers,
    start_timeout: Duration,
    terminals: Arc<pty::Terminals>,
}

impl KeeperDriver {
    /// A driver that keeps its runs' files in `home`, and is as patient as `config` says.
    pub fn new(home: &Home, keeper: KeeperOptions, config: &Config) -> Self {
        let keepers = |orphan_after| {
            Keepers::new(
                home.runs_dir(),
                keeper.clone().with(orphan_after, config.close_grace, config.force_sweep),
            )
        };
        Self {
            keepers: keepers(config.orphan_after),
            brief: keepers(Duration::ZERO),
            start_timeout: config.start_timeout,
            terminals: Arc::default(),
        }
    }
}

fn run_name(session: &SessionId, number: u32) -> String {
    format!("{session}-{number}")
}

#[async_trait]
impl Driver for KeeperDriver {
    fn run(&self, session: &SessionId, number: u32, sink: Sink) -> Arc<dyn RunHandle> {
        Arc::new(KeptRun {
            session: session.clone(),
            keeper: self.keepers.named(&run_name(session, number)),
            sink,
            terminals: self.terminals.clone(),
            linked: OnceLock::new(),
            dialect: OnceLock::new(),
            tasks: Mutex::default(),
        })
    }

    async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>> {
        let identity = Identity::parse(identity)?;
        let listed = tokio::task::spawn_blocking(move || identity.processes(with_args)).await;
        listed.map_err(|error| Error::io("list processes", error))?
    }

    async fn keep_only(&self, open: &[(SessionId, u32)]) {
        self.keepers.keep_only(&open.iter().map(|(id, number)| run_name(id, *number)).collect());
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
}

/// Spool is freed in steps of this size, each behind a synced commit.
pub const FREE_BYTES: u64 = 8 * 1024 * 1024;

/// What a run's pump works with.
pub struct Tether {
    pub keeper: Keeper,
    pub identity: Identity,
    /// None once the keeper cannot be reached.
    pub link: Option<Arc<Link>>,
    pub sink: Sink,
}

impl Tether {
    pub async fn say(&self, reports: impl IntoIterator<Item = Report>) {
        let reports: Vec<_> = reports.into_iter().collect();
        if !reports.is_empty() {
            self.sink.emit(Output { reports, ..Output::default() }).await;
        }
    }

    /// Has the run closed, since its output cannot be read, and waits for that.
    pub async fn give_up(&self, error: impl Display) {
        let message = format!("the run's output cannot be read, so it is being closed: {error}");
        self.say([Report::Event(EventKind::notice("output_lost", message)), Report::Closing]).await;
        self.identity.keeper_exit().await;
    }

    /// The last thing that a pump says.
    pub async fn report_end(&self, receipt: Option<Receipt>, was_ready: bool, stderr: String) {
        let lost_bytes = receipt.as_ref().map_or(0, |receipt| receipt.lost_bytes);
        let loss = (lost_bytes > 0).then(|| {
            let message = format!("the disk would not take the last {lost_bytes} bytes of output");
            Report::Event(EventKind::notice("output_lost", message))
        });
        let ended = Report::Ended { cause: cause_of(receipt, was_ready), stderr };
        self.say(loss.into_iter().chain([ended])).await;
    }
}

/// How a message becomes a frame.
enum Dialect {
    /// With the pump's latest word on how to address the agent.
    Acp(watch::Receiver<acp::Agreement>),
    Pty(Arc<pty::Live>),
}

struct KeptRun {
    session: SessionId,
    keeper: Keeper,
    sink: Sink,
    terminals: Arc<pty::Terminals>,
    linked: OnceLock<(Identity, Arc<Link>)>,
    dialect: OnceLock<Dialect>,
    tasks: Mutex<JoinSet<()>>,
}

impl KeptRun {
    /// Reads the run's output from its checkpoint on. The `note` is what its keeper holds.
    fn pump(
        &self,
        runtime: Runtime,
        tether: Tether,
        note: Option<&str>,
        from: Option<Arc<str>>,
        opening: Opening,
        first: Option<Report>,
    ) {
        let mut tasks = lock(&self.tasks);
        let _ = self.dialect.set(match runtime {
            Runtime::Acp => {
                let (agreement, latest) = watch::channel(acp::Agreement::default());
                let setup = note.and_then(|note| serde_json::from_str(note).ok());
                tasks.spawn(acp::Pump { tether, agreement }.run(
                    from,
                    setup,
                    acp::Replay::wanted(opening),
                    first,
                ));
                Dialect::Acp(latest)
            }
            Runtime::Pty => {
                let setup =
                    note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
                let pump = pty::Pump::new(tether, setup, from.as_deref());
                let live = pump.live.clone();
                self.terminals.add(&self.session, &live);
                tasks.spawn(pump.run(first));
                Dialect::Pty(live)
            }
        });
    }

    fn tether(&self, identity: Identity, link: Option<Arc<Link>>) -> Tether {
        Tether { keeper: self.keeper.clone(), identity, link, sink: self.sink.clone() }
    }
}

fn ending() -> Error {
    Error::new(Code::AgentExited, "the run is ending")
}

#[async_trait]
impl RunHandle for KeptRun {
    async fn reserve(&self) -> Result<Reserved> {
        let (identity, link) = self.keeper.spawn().await?;
        let reserved =
            Reserved { identity: identity.to_json(), keeper_pid: Some(identity.keeper.pid) };
        let _ = self.linked.set((identity, Arc::new(link)));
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
        let note = note.unwrap_or_default();
        self.keeper.start(link, identity, prepared, note.clone(), wiring).await;
        self.pump(
            runtime,
            self.tether(identity.clone(), Some(link.clone())),
            Some(&note),
            None,
            opening,
            None,
        );
        Ok(())
    }

    async fn attach(&self, run: RunRecord, opening: Opening) {
        let Ok(identity) = Identity::parse(&run.identity) else {
            // The close that this asks for finds the identity unusable, and says so.
            self.sink.emit(Output { reports: vec![Report::Closing], ..Output::default() }).await;
            return;
        };
        let link = self.keeper.attach(&identity).await.map(Arc::new);
        let note = link.as_ref().and_then(|link| link.note.clone());
        let is_open = note.is_some() && link.as_ref().is_some_and(|link| !link.is_closing());
        if let Some(link) = &link {
            let _ = self.linked.set((identity.clone(), link.clone()));
        }
        let first = Some(if is_open { Report::Attached } else { Report::Closing });
        self.pump(
            run.run.runtime,
            self.tether(identity, link),
            note.as_deref(),
            run.checkpoint,
            opening,
            first,
        );
    }

    async fn hand_off(&self, number: u64, message: Message, mut unwind: Unwind) -> Result<()> {
        let ((_, link), dialect) = self.linked.get().zip(self.dialect.get()).ok_or_else(ending)?;
        let frame = match dialect {
            Dialect::Acp(agreement) => acp::of_message(number, message, &agreement.borrow())?,
            Dialect::Pty(live) => live.frame(message)?,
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
        self.keeper.close(&Identity::parse(identity)?).await
    }

    fn discard(&self) {
        let keeper = self.keeper.clone();
        tokio::task::spawn_blocking(move || keeper.discard());
    }
}

/// Why a run ended.
fn cause_of(receipt: Option<Receipt>, was_ready: bool) -> Error {
    let interrupted = |message: &str| Error::new(Code::Interrupted, message);
    let Some(receipt) = receipt else {
        return interrupted("the run was lost: its keeper was killed, or the machine restarted");
    };
    let when = if was_ready { "" } else { " before it was ready" };
    match (receipt.cause, receipt.start_error, receipt.exit_code, receipt.signal) {
        (_, Some(error), ..) => Error::new(Code::LaunchFailed, format!("could not start {error}")),
        (Cause::Requested, ..) => interrupted("the run was closed"),
        (Cause::Orphaned, ..) => {
            interrupted("the run was closed, since no daemon came back for it")
        }
        (Cause::AgentEnded, _, Some(code), _) => {
            Error::new(Code::AgentExited, format!("the agent exited with status {code}{when}"))
        }
        // SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside. Other signals are crashes.
        (Cause::AgentEnded, _, None, signal) => {
            let from_outside = matches!(signal, Some(1 | 2 | 9 | 15)) && was_ready;
            let code = if from_outside { Code::Interrupted } else { Code::AgentExited };
            Error::new(
                code,
                format!("the agent was killed by signal {}{when}", signal.unwrap_or(0)),
            )
        }
    }
}
