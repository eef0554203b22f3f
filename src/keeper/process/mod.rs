//! The keeper's own process: one thread, one `poll` loop.

mod agent;
mod enter;
mod host;

use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    low_level::pipe,
};

use self::{agent::Agent, host::HostConnection};
use super::{
    RECEIPT, SOCKET, SPOOL,
    protocol::{Cause, Receipt, Start, Status, ToKeeper, Typing, Wiring},
    spool::{Mark, Record, SpoolWriter},
};
use crate::{
    model::{Proof, head},
    os::{
        self,
        pipe::{PollFd, PollFlags, poll},
    },
};

/// How often to look for room while the disk or the spool is full.
const ROOM_INTERVAL: Duration = Duration::from_millis(200);
/// How often to look for a hang-up while the host's input is left unread. On macOS, unread input
/// uses up the one report that a `poll` gives for a socket.
const HANG_UP_INTERVAL: Duration = Duration::from_secs(1);

/// Runs a keeper for the run directory `dir`, and returns when its tree is gone.
///
/// A program that embeds the host and is its own keeper calls this first thing in `main`, before
/// it starts any thread, when it was started with the arguments named in
/// [`KeeperOptions`](super::KeeperOptions).
pub fn keeper_main(dir: &Path) -> ExitCode {
    os::spawn::leave_session();
    os::spawn::set_own_name(c"hostler-keeper");
    match Keeper::new(dir).and_then(Keeper::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hostler keeper: {error}");
            ExitCode::FAILURE
        }
    }
}

struct Keeper {
    spool: SpoolWriter,
    receipt: File,
    listener: UnixListener,
    child_signals: UnixStream,
    close_signals: UnixStream,

    host: Option<HostConnection>,
    alone_since: Instant,
    orphan_after: Duration,
    note: Option<String>,
    taken: [u64; 2],

    wiring: Wiring,
    /// A start that waits for its command.
    deferred: Option<Start>,
    agent: Option<Agent>,
    start_error: Option<String>,
    cause: Option<Cause>,
    is_sealed: bool,
}

/// What the last wait found ready. To try the others costs more than relaying a small chunk.
#[derive(Default)]
struct Ready {
    child_signals: bool,
    close_signals: bool,
    listener: bool,
    host: bool,
}

fn signal_pipe(signals: &[i32]) -> io::Result<UnixStream> {
    let (read, write) = UnixStream::pair()?;
    read.set_nonblocking(true)?;
    for &signal in signals {
        pipe::register(signal, write.try_clone()?)?;
    }
    Ok(read)
}

fn was_signalled(mut pipe: &UnixStream) -> bool {
    pipe.read(&mut [0; 256]).is_ok_and(|bytes| bytes > 0)
}

impl Keeper {
    fn new(dir: &Path) -> io::Result<Self> {
        std::env::set_current_dir(dir)?;
        let listener = UnixListener::bind(SOCKET)?;
        listener.set_nonblocking(true)?;
        let first_host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        os::pipe::close_stdin()?;
        Ok(Self {
            spool: SpoolWriter::open(Path::new(SPOOL))?,
            receipt: File::options().write(true).open(RECEIPT)?,
            listener,
            child_signals: signal_pipe(&[SIGCHLD])?,
            close_signals: signal_pipe(&[SIGTERM, SIGINT, SIGHUP, SIGQUIT])?,
            host: Some(HostConnection::greet(first_host, None)?),
            alone_since: Instant::now(),
            // A keeper that never gets a command exits with its first host.
            orphan_after: Duration::ZERO,
            note: None,
            taken: [0; 2],
            wiring: Wiring::Pipes,
            deferred: None,
            agent: None,
            start_error: None,
            cause: None,
            is_sealed: false,
        })
    }

    fn run(mut self) -> io::Result<()> {
        let mut ready = Ready::default();
        let (cause, proof) = loop {
            if ready.host {
                self.serve_host();
            }
            if ready.listener {
                self.accept_host();
            }
            if ready.close_signals && was_signalled(&self.close_signals) {
                self.close(Cause::Requested);
            }
            if self.host.is_none() && self.alone_since.elapsed() >= self.orphan_after {
                self.close(Cause::Orphaned);
            }
            let reaps = ready.child_signals && was_signalled(&self.child_signals);
            if self.agent.as_mut().is_some_and(|agent| agent.tend(&mut self.spool, reaps)) {
                self.close(Cause::AgentEnded);
            }
            let proof = self.agent.as_mut().map_or(Some(Proof::Kernel), Agent::advance_close);
            if let Some(ending) = self.cause.zip(proof) {
                break ending;
            }
            self.report();
            ready = self.wait()?;
        };
        let (exit_code, signal) =
            self.agent.as_mut().map_or((None, None), |agent| agent.finish(&mut self.spool));
        let (start_error, lost_bytes) = (self.start_error.take(), self.spool.unwritten_bytes());
        let receipt = Receipt { proof, cause, exit_code, signal, start_error, lost_bytes };
        receipt.write(&self.receipt)?;
        self.report();
        let exit_code = receipt.own_exit_code().and_then(|code| code.try_into().ok());
        let last = Status { exit_code, ..self.status() };
        self.host.filter(|_| self.is_sealed).map_or(Ok(()), |host| host.finish(last))
    }

    fn serve_host(&mut self) {
        let mut host = self.host.take();
        let was_attached = host.is_some();
        let wants_input = self.wants_input();
        host.take_if(|host| host.receive(wants_input, |message| self.obey(message)).is_err());
        if was_attached && host.is_none() {
            self.alone_since = Instant::now();
        }
        self.host = host;
    }

    /// One host at a time: the home's lock means that the one before is dead. What it had half sent
    /// goes with its connection.
    fn accept_host(&mut self) {
        if let Ok((stream, _)) = self.listener.accept() {
            // Its last words may have come since the wait.
            self.serve_host();
            if self.note.is_none() {
                self.close(Cause::Orphaned);
            }
            self.host = HostConnection::greet(stream, self.note.clone()).ok();
            self.alone_since = Instant::now();
        }
    }

    /// Input waits in the host while the agent is not reading.
    fn wants_input(&self) -> bool {
        self.agent.as_ref().is_none_or(|agent| !agent.is_behind())
    }

    fn obey(&mut self, message: ToKeeper<'_>) {
        match message {
            ToKeeper::Start(start) if self.note.is_none() && self.cause.is_none() => {
                self.start(*start)
            }
            ToKeeper::Input { lane, number, frame } if self.cause.is_none() => {
                let is_started = self.agent.is_some() || self.deferred.is_some();
                if let Some(taken) = self
                    .taken
                    .get_mut(usize::from(lane))
                    .filter(|taken| is_started && number > **taken)
                {
                    *taken = number;
                    self.take_input(frame);
                }
            }
            ToKeeper::Free(offset) => self.spool.free_before(offset),
            ToKeeper::Keys(keys) => self.agent.iter_mut().for_each(|agent| agent.queue_input(keys)),
            ToKeeper::Resize { rows, cols }
                if self.agent.as_ref().is_some_and(|agent| agent.resize(rows, cols)) =>
            {
                self.spool.append(&Record::Mark(Mark::Resized { rows, cols }));
            }
            _ => {}
        }
    }

    fn take_input(&mut self, frame: &[u8]) {
        if self.wiring != Wiring::Terminal {
            return self.agent.iter_mut().for_each(|agent| agent.queue_input(frame));
        }
        match serde_json::from_slice(frame) {
            Ok(Typing::Prompt { turn, command, text }) => {
                self.spool.append(&Record::Mark(Mark::Prompted { turn }));
                match self.deferred.take() {
                    Some(start) => self.spawn(&Start { command, ..start }),
                    None => self.agent.iter_mut().for_each(|agent| agent.enter(&text)),
                }
            }
            Ok(Typing::Interrupt) => {
                self.spool.append(&Record::Mark(Mark::Interrupted));
                self.agent.iter_mut().for_each(Agent::interrupt);
            }
            Err(_) => {}
        }
    }

    fn start(&mut self, mut start: Start) {
        (self.orphan_after, self.wiring) = (start.orphan_after, start.wiring);
        self.is_sealed = start.is_sealed && os::spawn::seal().is_ok();
        self.spool.is_log = start.wiring == Wiring::Log;
        self.note = Some(std::mem::take(&mut start.note));
        if start.wiring == Wiring::Terminal && start.command.is_empty() {
            self.deferred = Some(start);
        } else {
            self.spawn(&start);
        }
    }

    fn spawn(&mut self, start: &Start) {
        match Agent::spawn(start) {
            Ok(agent) => {
                self.spool.append(&Record::Mark(Mark::Started { agent: agent.id }));
                self.agent = Some(agent);
            }
            Err(error) => {
                let program = head(start.command.first().map_or("", String::as_str), 512);
                self.start_error = Some(format!("{program}: {error}"));
                self.close(Cause::AgentEnded);
            }
        }
    }

    fn close(&mut self, cause: Cause) {
        if self.cause.is_some() {
            return;
        }
        self.cause = Some(cause);
        if let Some(agent) = &mut self.agent {
            agent.begin_close(&mut self.spool);
        }
        self.spool.append(&Record::Mark(Mark::Closing { cause }));
    }

    fn status(&self) -> Status {
        let (spooled, closing) = (self.spool.end(), self.cause.is_some());
        Status { spooled, taken: self.taken, closing, exit_code: None }
    }

    fn report(&mut self) {
        let status = self.status();
        if let Some(host) = &mut self.host {
            host.report(status);
        }
    }

    fn wait(&mut self) -> io::Result<Ready> {
        let has_room = self.spool.has_room();
        let mut watched = vec![
            PollFd::new(&self.child_signals, PollFlags::IN),
            PollFd::new(&self.close_signals, PollFlags::IN),
            PollFd::new(&self.listener, PollFlags::IN),
        ];
        watched.extend(self.host.as_ref().map(|host| host.watch(self.wants_input())));
        watched.extend(self.agent.iter().flat_map(|agent| agent.watch(has_room)));
        let orphaned = self.host.is_none() && self.cause.is_none();
        let timeout = [
            orphaned.then(|| self.orphan_after.saturating_sub(self.alone_since.elapsed())),
            self.agent.as_ref().and_then(Agent::timeout),
            (!has_room).then_some(ROOM_INTERVAL),
            (self.host.is_some() && !self.wants_input()).then_some(HANG_UP_INTERVAL),
        ];
        poll(&mut watched, timeout.into_iter().flatten().min())?;
        let is_ready = |at: usize| watched.get(at).is_some_and(|it| !it.revents().is_empty());
        Ok(Ready {
            child_signals: is_ready(0),
            close_signals: is_ready(1),
            listener: is_ready(2),
            host: self.host.is_some() && is_ready(3),
        })
    }
}
