//! A host's end of its connection to a keeper.

use std::io;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixStream, unix::OwnedReadHalf},
    sync::{mpsc, watch},
    task::JoinSet,
};
use tracing::Instrument;

use super::protocol::{
    HEADER_BYTES, Lane, Status, ToHost, ToKeeper, VERSION, Welcome, first_message,
};

/// Dropping it disconnects, and the keeper's wait for `orphan_after` begins.
pub struct Link {
    /// What the keeper holds for its host. None until it has a command.
    pub note: Option<String>,
    /// Whole messages go through a task, so a caller that gives up cannot tear one.
    outbox: mpsc::Sender<Vec<u8>>,
    pub(super) status: watch::Receiver<Status>,
    _tasks: JoinSet<()>,
}

struct Inbox {
    stream: OwnedReadHalf,
    received: Vec<u8>,
}

impl Inbox {
    async fn next(&mut self) -> io::Result<ToHost> {
        loop {
            if let Some((kind, body)) = first_message(&self.received)? {
                let (message, length) = (ToHost::decode(kind, body)?, body.len());
                self.received.drain(..HEADER_BYTES + length);
                if let Some(message) = message {
                    return Ok(message);
                }
            } else if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// A keeper that exits closes its socket, which is no failure.
fn log_disconnection(error: &io::Error) {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        UnexpectedEof | BrokenPipe | ConnectionReset => tracing::debug!("the keeper disconnected"),
        _ => tracing::warn!(%error, "the connection to the keeper failed"),
    }
}

impl Link {
    pub(super) async fn open(stream: UnixStream) -> io::Result<Self> {
        let (stream, mut writer) = stream.into_split();
        let mut inbox = Inbox { stream, received: Vec::new() };
        let (ToHost::Welcome(Welcome { version: ..=VERSION, note }), ToHost::Status(status)) =
            (inbox.next().await?, inbox.next().await?)
        else {
            return Err(io::Error::other("the keeper is of a later version"));
        };
        let (publish, status) = watch::channel(status);
        let (outbox, mut unsent) = mpsc::channel::<Vec<u8>>(2);
        let mut tasks = JoinSet::new();
        tasks.spawn(
            async move {
                loop {
                    match inbox.next().await {
                        Ok(ToHost::Status(status)) => drop(publish.send_replace(status)),
                        Ok(_) => {}
                        Err(error) => return log_disconnection(&error),
                    }
                }
            }
            .in_current_span(),
        );
        tasks.spawn(
            async move {
                while let Some(message) = unsent.recv().await {
                    if let Err(error) = writer.write_all(&message).await {
                        return log_disconnection(&error);
                    }
                }
            }
            .in_current_span(),
        );
        Ok(Self { note, outbox, status, _tasks: tasks })
    }

    /// A link whose messages and statuses the caller carries.
    pub(super) fn relayed(
        note: Option<String>,
        status: watch::Receiver<Status>,
    ) -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (outbox, unsent) = mpsc::channel(2);
        (Self { note, outbox, status, _tasks: JoinSet::new() }, unsent)
    }

    /// A message to a keeper that is gone is dropped: the reader finds that out.
    pub(super) async fn send(&self, message: ToKeeper<'_>) {
        if self.outbox.send(message.encode()).await.is_err() {
            tracing::debug!("dropped a message to a keeper that has disconnected");
        }
    }

    pub async fn type_keys(&self, keys: &[u8]) {
        self.send(ToKeeper::Keys(keys)).await;
    }

    pub async fn resize(&self, rows: u16, cols: u16) {
        self.send(ToKeeper::Resize { rows, cols }).await;
    }

    pub fn is_closing(&self) -> bool {
        self.status.borrow().closing
    }

    /// Gives the agent a frame, unless the keeper has had this number. Returns whether the keeper
    /// has it, or none if the keeper was lost and that cannot be known.
    pub async fn input(&self, lane: Lane, number: u64, frame: &[u8]) -> Option<bool> {
        let is_taken = |status: &Status| status.taken[lane as usize] >= number;
        let mut status = self.status.clone();
        let (known, was_lost) = (*status.borrow(), status.has_changed().is_err());
        if is_taken(&known) || known.closing || was_lost {
            return Some(is_taken(&known));
        }
        self.send(ToKeeper::Input { lane: lane as u8, number, frame }).await;
        let settled = status.wait_for(|status| is_taken(status) || status.closing).await;
        settled.ok().map(|status| is_taken(&status))
    }

    /// Waits until the spool reaches past `offset`, and returns its end; none once disconnected.
    pub async fn spooled_past(&self, offset: u64) -> Option<u64> {
        let mut status = self.status.clone();
        let status = status.wait_for(|status| status.spooled > offset).await;
        status.ok().map(|status| status.spooled)
    }

    /// Lets the keeper free the spool before `offset`, and says whether it could be told now.
    pub fn free(&self, offset: u64) -> bool {
        self.outbox.try_send(ToKeeper::Free(offset).encode()).is_ok()
    }
}
