//! The host's handle on a keeper that is on another node.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Action, RemoteIdentity, Request};
use crate::{
    driver::{Sink, acp::EditCheck},
    keeper::{
        Cause, Identity, Link, Receipt, SpoolReader,
        relay::{Greeting, Relay, SpoolCopy},
    },
    link::{self, Links, Service},
    model::{
        Code, Error, Place, Process, Proof, Result, head,
        report::{Output, Report},
    },
    os::tasks::Tasks,
    wire::Channel,
};

/// A cut that is mended sooner than this is not worth a word.
const QUIET_FOR: Duration = Duration::from_secs(2);
const RETRY_FIRST: Duration = Duration::from_millis(250);
const RETRY_LONGEST: Duration = Duration::from_secs(10);
/// For an answer that only has to look at something.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const PROCESSES: usize = 4096;

/// The keeper's receipt, or why its whole place is gone.
type End = Result<Option<Receipt>>;

pub struct RemoteKeeper {
    address: Address,
    tasks: Tasks,
    /// Where the copy of its spool goes.
    dir: PathBuf,
    sink: Sink,
    copy: OnceLock<Arc<SpoolCopy>>,
    end: watch::Sender<Option<End>>,
    relaying: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Address {
    links: Arc<Links>,
    place: Place,
    name: String,
}

impl Address {
    async fn open<T: DeserializeOwned>(&self, action: Action) -> Result<(T, Channel)> {
        let mut channel = self.links.open(&self.place, Service::Run).await?;
        let request = Request { place: self.place.id.clone(), name: self.name.clone(), action };
        // Only a runtime's word proves that a place has ended, and this is the node's.
        let answer = channel.ask(&request).await.map_err(|error| match error.code {
            Code::NodeLost => Error { code: Code::LaunchFailed, ..error },
            _ => error,
        });
        Ok((answer?, channel))
    }

    async fn look<T: DeserializeOwned>(&self, action: Action) -> Result<T> {
        Ok(link::within(ANSWER_TIMEOUT, &self.place, self.open(action)).await?.0)
    }

    async fn attach_once(&self, identity: &Identity) -> Result<(Greeting, Channel)> {
        let ((), mut channel) = self.open(Action::Attach(identity.clone())).await?;
        Ok((channel.reader.receive().await?, channel))
    }

    /// Tries until it is attached or the place is gone, and tells the session while that takes long.
    async fn attach(
        &self,
        identity: &Identity,
        sink: &Sink,
        mut why: String,
    ) -> Result<(Greeting, Channel)> {
        let report = |report| sink.emit(Output { reports: vec![report], ..Output::default() });
        let (tell_at, mut pause, mut told) = (Instant::now() + QUIET_FOR, RETRY_FIRST, None);
        loop {
            let mut attaching = std::pin::pin!(self.attach_once(identity));
            let attached = match tokio::time::timeout_at(tell_at, &mut attaching).await {
                Ok(attached) => attached,
                Err(_) => {
                    if told.as_ref() != Some(&why) {
                        report(Report::Unreachable(told.insert(why).clone())).await;
                    }
                    attaching.await
                }
            };
            match attached {
                Err(error) if error.code != Code::NodeLost => why = error.message,
                attached => {
                    if told.is_some() {
                        report(Report::Reachable).await;
                    }
                    return attached;
                }
            }
            if Instant::now() >= tell_at && told.as_ref() != Some(&why) {
                report(Report::Unreachable(told.insert(why.clone()).clone())).await;
            }
            sleep(pause).await;
            pause = (pause * 2).min(RETRY_LONGEST);
        }
    }
}

impl RemoteKeeper {
    pub fn new(
        links: Arc<Links>,
        tasks: Tasks,
        place: Place,
        name: String,
        dir: PathBuf,
        sink: Sink,
    ) -> Self {
        let (address, end) = (Address { links, place, name }, watch::Sender::new(None));
        Self { address, tasks, dir, sink, copy: OnceLock::new(), end, relaying: OnceLock::new() }
    }

    pub fn place(&self) -> &Place {
        &self.address.place
    }

    fn copy(&self) -> Result<&Arc<SpoolCopy>> {
        match self.copy.get() {
            Some(copy) => Ok(copy),
            None => SpoolCopy::new(&self.dir).map(|copy| self.copy.get_or_init(|| Arc::new(copy))),
        }
    }

    /// Starts the keeper, which runs nothing until it is given its command.
    pub async fn spawn(&self) -> Result<(Identity, Link)> {
        let copy = self.copy()?.clone();
        let (identity, mut channel) = self.address.open::<Identity>(Action::Spawn).await?;
        let identity = Identity::parse(&identity.to_json()).map_err(|_| {
            channel.reader.violation("a run's identity is none that Hostler writes")
        })?;
        let greeting = channel.reader.receive().await?;
        Ok((identity.clone(), self.relay(identity, copy, (greeting, channel))))
    }

    /// Connects to a keeper that an earlier host started. It waits for as long as the node is away.
    pub async fn attach(&self, identity: &Identity) -> Option<Link> {
        let copy = loop {
            match self.copy() {
                Ok(copy) => break copy.clone(),
                Err(error) => tracing::warn!("a run on a node cannot be adopted yet: {error}"),
            }
            sleep(RETRY_LONGEST).await;
        };
        let why = format!("node `{}` has not answered yet", self.place().node);
        match self.address.attach(identity, &self.sink, why).await {
            Ok(stream) => Some(self.relay(identity.clone(), copy, stream)),
            Err(lost) => {
                self.end.send_replace(Some(Err(lost)));
                None
            }
        }
    }

    fn relay(
        &self,
        identity: Identity,
        copy: Arc<SpoolCopy>,
        mut stream: (Greeting, Channel),
    ) -> Link {
        let (mut relay, link) = Relay::new(copy, &stream.0);
        let (address, sink, end) = (self.address.clone(), self.sink.clone(), self.end.clone());
        let relaying = async move {
            let ended = loop {
                let began = Instant::now();
                let cut = match relay.run(stream.0, stream.1).await {
                    Ok(receipt) => break Ok(receipt),
                    Err(cut) => cut,
                };
                tracing::info!(run = address.name, "{cut}");
                let again = async {
                    // A node that fails each stream at once must not keep a core busy.
                    tokio::time::sleep_until(began + RETRY_FIRST).await;
                    address.attach(&identity, &sink, cut.message).await
                };
                let attached = tokio::select! {
                    attached = again => attached,
                    never = relay.hold_input() => never,
                };
                match attached {
                    Ok(attached) => stream = attached,
                    Err(lost) => break Err(lost),
                }
            };
            end.send_replace(Some(ended));
        };
        self.relaying.get_or_init(|| AbortOnDropHandle::new(self.tasks.spawn(relaying)));
        link
    }

    pub fn open_spool(&self, offset: u64) -> io::Result<SpoolReader> {
        self.copy().map_err(io::Error::other)?.open(offset)
    }

    pub fn abandon_spool(&self) {
        self.copy.get().into_iter().for_each(|copy| copy.abandon());
    }

    pub async fn end(&self) -> End {
        let mut ends = self.end.subscribe();
        let end = ends.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or(Ok(None))
    }

    /// Why the run has ended, if that was the node's doing. One that was not ready yet keeps the
    /// node's code, so that it is simply started again.
    pub async fn fault(&self, was_ready: bool) -> Option<Error> {
        match self.end().await {
            Err(lost) if lost.is_out_of_memory() => {
                Some(Error::new(Code::MemoryLimit, lost.message))
            }
            Err(lost) if was_ready => Some(Error::new(Code::Interrupted, lost.message)),
            Err(lost) => Some(lost),
            Ok(Some(Receipt { cause: Cause::Orphaned, .. })) if !was_ready => {
                Some(Error::new(Code::NodeUnreachable, "the link was cut while the run started"))
            }
            Ok(_) => None,
        }
    }

    pub async fn close(&self, identity: Identity) -> Result<Proof> {
        self.copy.get().into_iter().for_each(|copy| copy.note_closing());
        match self.address.open(Action::Close(identity)).await {
            Err(lost) if lost.code == Code::NodeLost => Ok(Proof::Container),
            closed => closed.map(|(proof, _)| proof),
        }
    }

    pub async fn is_silent_after(&self, offset: u64) -> bool {
        let answer = self.address.look(Action::IsSilentAfter(offset)).await;
        if answer != Ok(true) {
            sleep(RETRY_FIRST).await;
        }
        answer == Ok(true)
    }

    pub(in crate::driver) async fn check_edit(&self, check: EditCheck) -> Result<bool> {
        self.address.look(Action::CheckEdit(check)).await
    }

    /// What is left if this fails goes with the place.
    pub fn discard(&self) {
        if !matches!(*self.end.borrow(), Some(Err(_))) {
            let address = self.address.clone();
            self.tasks
                .spawn_until_end(async move { drop(address.look::<()>(Action::Discard).await) });
        }
    }
}

pub async fn processes(
    links: &Arc<Links>,
    RemoteIdentity { place, run }: RemoteIdentity,
    with_args: bool,
) -> Result<Vec<Process>> {
    let address = Address { links: links.clone(), place, name: String::new() };
    let list = Action::ListProcesses { identity: Identity::parse(&run)?, with_args };
    let mut processes = match address.look::<Vec<Process>>(list).await {
        Err(lost) if lost.code == Code::NodeLost => Vec::new(),
        listed => listed?,
    };
    processes.truncate(PROCESSES);
    for process in &mut processes {
        process.name = head(&process.name, 256).to_owned();
        // They are added up.
        process.memory_bytes = process.memory_bytes.min(1 << 50);
        process.cpu_ms = process.cpu_ms.min(1 << 50);
    }
    Ok(processes)
}
