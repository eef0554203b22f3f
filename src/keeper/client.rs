//! Starting, finding and closing keepers, from the host's side.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs, io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{net::UnixStream, time::timeout};

use super::{
    Link, Mark, RECEIPT, Receipt, Record, SOCKET, SPOOL, SpoolReader,
    protocol::{Start, ToKeeper, Wiring},
    spool::SpoolWriter,
    tree::{self, KILL_TIMEOUT, OWNERSHIP_VARIABLE, Sweep},
};
use crate::{
    model::{Code, Error, Prepared, Process, Proof, Result},
    os::{
        self,
        process::{ProcessId, Signal, Stat},
    },
};

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const TOKEN_BYTES: usize = 16;
/// A copy of the [`Identity`] in the keeper's directory, for when the store has lost its own.
const IDENTITY: &str = "identity";

/// How keepers are started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeeperOptions {
    /// A program that calls [`keeper_main`](super::keeper_main), such as `hostler`.
    pub program: PathBuf,
    /// Its arguments. The run's directory follows them.
    pub args: Vec<OsString>,
    /// How long a run goes on with no host.
    orphan_after: Duration,
    /// How long a closing run gets after the end of its input, and again after SIGTERM.
    close_grace: Duration,
    /// Find a run's processes by search, as where there is no subreaper.
    sweep: bool,
    is_sealed: bool,
}

impl KeeperOptions {
    /// Keepers are started as `PROGRAM keeper DIR`, which the `hostler` binary understands.
    pub fn program(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: vec!["keeper".into()],
            orphan_after: Duration::from_secs(600),
            close_grace: Duration::from_secs(5),
            sweep: false,
            is_sealed: false,
        }
    }

    /// These options, with a configuration's timeouts.
    pub(crate) fn with(self, orphan_after: Duration, close_grace: Duration, sweep: bool) -> Self {
        Self { orphan_after, close_grace, sweep: sweep || !os::spawn::HAS_SUBREAPER, ..self }
    }

    /// For commands that may try to forge their own results.
    #[cfg(feature = "cli")]
    pub(crate) fn sealed(self, is_sealed: bool) -> Self {
        Self { is_sealed, ..self }
    }

    /// Keepers are this very program, started with the arguments `keeper DIR`.
    pub fn own_program() -> Self {
        Self::program(os::spawn::own_program())
    }
}

/// What finds a run's processes again, and proves that they are its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    boot: String,
    pub keeper: ProcessId,
    token: String,
    pub agent: Option<ProcessId>,
    /// Its keeper is no subreaper, so the run is more than the keeper's descendants.
    sweeps: bool,
}

impl Identity {
    /// Refuses an identity that could make Hostler signal a stranger, or miss its own.
    pub fn parse(stored: &serde_json::Value) -> Result<Self> {
        let unusable = |why| Error::new(Code::RunQuarantined, format!("its stored identity {why}"));
        let identity = Self::deserialize(stored).map_err(|_| unusable("cannot be read"))?;
        let pids = identity.agent.iter().chain([&identity.keeper]).map(|process| process.pid);
        if identity.token.len() != 2 * TOKEN_BYTES || pids.min() <= Some(1) {
            return Err(unusable("is not one that Hostler writes"));
        }
        Ok(identity)
    }

    /// It lacks the options of the machine where the keeper is.
    pub(super) fn order_to_start(&self, prepared: Prepared, wiring: Wiring) -> Start {
        let Prepared { command, cwd, env, .. } = prepared;
        let (note, orphan_after, close_grace, sweep, has_no_input, is_sealed) = Default::default();
        let token = self.token.clone();
        Start {
            command,
            cwd,
            env,
            token,
            note,
            orphan_after,
            close_grace,
            sweep,
            wiring,
            has_no_input,
            is_sealed,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    fn is_from_earlier_boot(&self) -> bool {
        self.boot != os::boot_id() && !self.boot.is_empty() && !os::boot_id().is_empty()
    }

    pub fn has_keeper(&self) -> bool {
        !self.is_from_earlier_boot() && self.keeper.is_alive()
    }

    /// Returns once the keeper's process is gone.
    pub async fn keeper_exit(&self) {
        if !self.is_from_earlier_boot() {
            self.keeper.exit().await;
        }
    }

    /// The run's processes, parents first, without the keeper. It blocks while it reads.
    pub fn processes(&self, with_args: bool) -> Result<Vec<Process>> {
        if self.is_from_earlier_boot() {
            return Ok(Vec::new());
        }
        let listed = |error| Error::io("list processes", error);
        let mut found = tree::descendants(self.keeper).map_err(listed)?;
        let known: HashSet<_> =
            found.iter().map(|process| process.id).chain([self.keeper]).collect();
        if self.sweeps || !self.keeper.is_alive() {
            let swept = Sweep::new(&self.token, self.agent).pass().map_err(listed)?;
            found.extend(swept.into_iter().filter(|process| !known.contains(&process.id)));
        }
        Ok(found.iter().map(|process| process.describe(with_args)).collect())
    }
}

/// The keepers of one home.
pub struct Keepers {
    pub(super) dir: PathBuf,
    options: Arc<KeeperOptions>,
}

impl Keepers {
    pub fn new(dir: PathBuf, options: KeeperOptions) -> Self {
        Self { dir, options: Arc::new(options) }
    }

    pub fn named(&self, name: &str) -> Keeper {
        Keeper { dir: self.dir.join(name), options: self.options.clone() }
    }

    /// Removes the directories that a crash left behind. Their keepers never had a command.
    pub fn keep_only(&self, names: &HashSet<String>) {
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| !names.contains(name)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

/// Ends the processes of every keeper under `dir`, with no need of the store, and says how many
/// keepers had any. The caller must hold the home, since a keeper drops its host for whoever connects.
#[cfg(feature = "cli")]
pub async fn end_unattended(dir: &std::path::Path, close_grace: Duration) -> Result<usize> {
    let options = Arc::new(KeeperOptions { close_grace, ..KeeperOptions::own_program() });
    let failed = |error| Error::io(format_args!("list {}", dir.display()), error);
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        entries => entries.map_err(failed)?,
    };
    let mut closing = tokio::task::JoinSet::new();
    for entry in entries {
        let keeper = Keeper { dir: entry.map_err(failed)?.path(), options: options.clone() };
        closing.spawn(async move { keeper.end_unattended().await });
    }
    let (mut ended, mut left) = (0, Vec::new());
    for outcome in closing.join_all().await {
        match outcome {
            Ok(had_processes) => ended += usize::from(had_processes),
            Err(error) => left.push(error.message),
        }
    }
    if left.is_empty() { Ok(ended) } else { Err(Error::new(Code::CloseFailed, left.join("; "))) }
}

/// How long a keeper may take over all the steps of a close.
fn close_timeout(grace: Duration) -> Duration {
    grace.saturating_mul(2).saturating_add(KILL_TIMEOUT)
}

/// The place of one run's keeper, whether or not that is alive.
#[derive(Clone)]
pub struct Keeper {
    pub(super) dir: PathBuf,
    options: Arc<KeeperOptions>,
}

impl Keeper {
    /// Starts the keeper. It runs nothing until [`Self::start`], and exits if the link drops first.
    pub async fn spawn(&self) -> Result<(Identity, Link)> {
        let token = os::random_hex(TOKEN_BYTES)?;
        self.on_disk(|keeper| {
            keeper.discard();
            os::disk::create_private_dir(&keeper.dir)?;
            SpoolWriter::create(&keeper.dir.join(SPOOL))
                .and_then(|()| fs::write(keeper.dir.join(RECEIPT), Receipt::BLANK))
                .map_err(|error| keeper.write_failure(error))
        })
        .await?;
        let (keeper, link) = self.spawn_process(&token).await.map_err(|error| {
            let program = self.options.program.display();
            Error::new(Code::LaunchFailed, format!("the keeper {program} did not start: {error}"))
        })?;
        let (boot, sweeps) = (os::boot_id().to_owned(), self.options.sweep);
        let identity = Identity { boot, keeper, token, agent: None, sweeps };
        let json = identity.to_json().to_string();
        self.on_disk(move |keeper| {
            fs::write(keeper.dir.join(IDENTITY), json).map_err(|error| keeper.write_failure(error))
        })
        .await?;
        Ok((identity, link))
    }

    /// Runs `work` on a blocking thread.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let keeper = self.clone();
        let done = os::tasks::spawn_blocking(move || work(&keeper)).await;
        done.map_err(|error| self.write_failure(error.into()))?
    }

    fn write_failure(&self, error: io::Error) -> Error {
        Error::io(format_args!("write in {}", self.dir.display()), error)
    }

    async fn spawn_process(&self, token: &str) -> io::Result<(ProcessId, Link)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new(&self.options.program);
        command.arg0("hostler").args(&self.options.args).arg(&self.dir).env_clear();
        // The agent has the keeper's environment from fork to exec, and a sweep must find it then.
        command.env(OWNERSHIP_VARIABLE, token);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // This version's keeper does that itself, which spares the host a fork.
        if self.options.program != os::spawn::own_program() {
            os::spawn::in_own_session(&mut command);
        }
        let mut child = tokio::process::Command::from(command).spawn()?;
        let keeper = child.id().and_then(ProcessId::of).ok_or(io::ErrorKind::NotFound)?;
        tokio::spawn(async move { child.wait().await });
        let greeting = timeout(GREETING_TIMEOUT, Link::open(UnixStream::from_std(ours)?)).await;
        let link = greeting.unwrap_or_else(|elapsed| Err(elapsed.into()));
        link.inspect_err(|_| keeper.signal(Signal::KILL)).map(|link| (keeper, link))
    }

    pub async fn start(
        &self,
        link: &Link,
        identity: &Identity,
        prepared: Prepared,
        note: String,
        wiring: Wiring,
    ) {
        self.enter_scope(identity).await;
        let start = Start { note, ..self.order_to_start(identity, prepared, wiring) };
        link.send(ToKeeper::Start(Box::new(start))).await;
    }

    pub(super) async fn start_without_input(
        &self,
        link: &Link,
        identity: &Identity,
        prepared: Prepared,
        wiring: Wiring,
    ) {
        // Scripts and services have a log. Git commands do not, and are too short to need a scope.
        if wiring == Wiring::Log {
            self.enter_scope(identity).await;
        }
        let start = Start { has_no_input: true, ..self.order_to_start(identity, prepared, wiring) };
        link.send(ToKeeper::Start(Box::new(start))).await;
    }

    async fn enter_scope(&self, identity: &Identity) {
        let name = self.dir.file_name().unwrap_or_default().to_string_lossy();
        os::scope::enter(identity.keeper.pid, &name).await;
    }

    fn order_to_start(&self, identity: &Identity, prepared: Prepared, wiring: Wiring) -> Start {
        self.with_options(identity.order_to_start(prepared, wiring))
    }

    pub(super) fn with_options(&self, start: Start) -> Start {
        let KeeperOptions { orphan_after, close_grace, sweep, is_sealed, .. } = *self.options;
        Start { orphan_after, close_grace, sweep, is_sealed, ..start }
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.options.is_sealed
    }

    /// Connects to a keeper that an earlier host started, if it is there.
    pub async fn attach(&self, identity: &Identity) -> Option<Link> {
        if !identity.has_keeper() {
            return None;
        }
        Link::open(os::pipe::connect_in(&self.dir, SOCKET).await.ok()?).await.ok()
    }

    /// Ends every process of the run, and says what proves it. It needs nothing but the identity.
    pub async fn close(&self, identity: &Identity) -> Result<Proof> {
        if identity.is_from_earlier_boot() {
            return Ok(self.receipt().map_or(Proof::Reboot, |receipt| receipt.proof));
        }
        let grace = self.options.close_grace;
        tree::ask_to_end(identity.keeper);
        let left = if timeout(close_timeout(grace), identity.keeper.exit()).await.is_err() {
            let keeper = identity.keeper;
            let left = blocking(move || tree::descendants(keeper)).await?;
            if left.is_empty() { Stat::of(keeper.pid).into_iter().collect() } else { left }
        } else if let Some(receipt) = self.receipt() {
            return Ok(receipt.proof);
        } else {
            let sweep = Sweep::new(&identity.token, identity.agent.or_else(|| self.agent()));
            let left = blocking(move || sweep.end_all(grace)).await?;
            if left.is_empty() {
                return Ok(Proof::Sweep);
            }
            left
        };
        let names =
            left.iter().take(8).map(|process| format!("{} ({})", process.name, process.id.pid));
        let names = names.collect::<Vec<_>>().join(", ");
        Err(Error::new(Code::CloseFailed, format!("these processes would not end: {names}")))
    }

    /// The agent that the keeper started, for when no host was there to store it.
    fn agent(&self) -> Option<ProcessId> {
        let mut started = None;
        let note = |_, record: Record<'_>| {
            if let Record::Mark(Mark::Started { agent }) = record {
                started = Some(agent);
            }
        };
        self.spool(0).ok()?.read(None, note).ok()?;
        started
    }

    pub fn spool(&self, offset: u64) -> io::Result<SpoolReader> {
        SpoolReader::open(&self.dir.join(SPOOL), offset)
    }

    pub fn receipt(&self) -> Option<Receipt> {
        Receipt::read(&self.dir.join(RECEIPT))
    }

    /// Removes the keeper's directory. It blocks while it does.
    pub fn discard(&self) {
        if let Err(error) = fs::remove_dir_all(&self.dir)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%error, "could not remove {}", self.dir.display());
        }
    }

    /// Gives the keeper's directory another name, so that a new keeper can have this one.
    pub fn rename(&self, name: &str) -> Result<Self> {
        let dir = self.dir.with_file_name(name);
        fs::rename(&self.dir, &dir).map_err(|error| self.write_failure(error))?;
        Ok(Self { dir, options: self.options.clone() })
    }

    /// Ends the keeper's processes, going by its directory alone. Returns whether there were any.
    pub async fn end_unattended(&self) -> Result<bool> {
        let look = |keeper: &Self| {
            let json = fs::read(keeper.dir.join(IDENTITY)).ok();
            let json = json.and_then(|json| serde_json::from_slice(&json).ok());
            let Some(mut identity) = json.and_then(|json| Identity::parse(&json).ok()) else {
                return Ok(None);
            };
            identity.agent = keeper.agent();
            let is_alive = identity.has_keeper()
                || (keeper.receipt().is_none() && !identity.processes(false)?.is_empty());
            Ok(Some((identity, is_alive)))
        };
        match self.on_disk(look).await? {
            Some((identity, true)) => self.close(&identity).await.map(|_| true),
            Some((_, false)) => Ok(false),
            None => self.end_listener().await,
        }
    }

    /// Ends whichever keeper listens on the socket. Those of version 0.1.0 have no identity file.
    async fn end_listener(&self) -> Result<bool> {
        let listener = async {
            let stream = os::pipe::connect_in(&self.dir, SOCKET).await.ok()?;
            ProcessId::of(stream.peer_cred().ok()?.pid()?.try_into().ok()?)
        };
        let Some(keeper) = listener.await else { return Ok(false) };
        tree::ask_to_end(keeper);
        let exit = timeout(close_timeout(self.options.close_grace), keeper.exit()).await;
        exit.map(|()| true).map_err(|_| {
            let message = format!("the processes under keeper {} would not end", keeper.pid);
            Error::new(Code::CloseFailed, message)
        })
    }
}

async fn blocking(
    work: impl FnOnce() -> io::Result<Vec<Stat>> + Send + 'static,
) -> Result<Vec<Stat>> {
    let done = os::tasks::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| Error::io("list processes", error))
}
