//! The host's end of a relay. To a pump it is an ordinary [`Link`] with a spool, however often the
//! stream under it is replaced.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use tokio::sync::{mpsc, watch};

use super::{Event, Greeting};
use crate::{
    keeper::{
        Identity, Link, Receipt, SpoolReader, Wiring,
        protocol::{Start, Status, ToKeeper, first_message},
    },
    model::{Error, Prepared, Result, limits},
    os::{self, tasks::blocking},
    wire::{Channel, Reader, Writer},
};

/// A keeper stops reading at its cap, and then still takes its closing agent's last output.
const COPY_BYTES: u64 = (limits::SPOOL_BYTES + limits::SPOOL_BYTES / 8) as u64;
const INLINE_BYTES: usize = 64 * 1024;

/// The part of a spool that has come from the node and is not stored yet, at the same offsets. Its
/// file has no name: after a restart it is fetched again.
pub struct SpoolCopy {
    file: Arc<File>,
    wanted: watch::Sender<Wanted>,
    freed: AtomicU64,
    /// The run is being closed, so no prompt may reach it any more.
    is_closing: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    /// The pump has yet to say.
    Unknown,
    From(u64),
    Nothing,
}

impl SpoolCopy {
    pub fn new(dir: &Path) -> Result<Self> {
        os::disk::create_private_dir(dir)?;
        let file = tempfile::tempfile_in(dir)
            .map_err(|error| Error::io(format_args!("write in {}", dir.display()), error))?;
        let (freed, is_closing) = Default::default();
        Ok(Self {
            file: Arc::new(file),
            wanted: watch::Sender::new(Wanted::Unknown),
            freed,
            is_closing,
        })
    }

    /// Has the spool fetched from `offset` on.
    pub fn open(&self, offset: u64) -> io::Result<SpoolReader> {
        self.file.set_len(offset)?;
        self.freed.store(offset, Relaxed);
        self.wanted.send_replace(Wanted::From(offset));
        Ok(SpoolReader::of_file(self.file.clone(), offset))
    }

    /// The pump reads no more.
    pub fn abandon(&self) {
        self.wanted.send_replace(Wanted::Nothing);
    }

    pub fn note_closing(&self) {
        self.is_closing.store(true, Relaxed);
    }
}

/// Gives a keeper on a node its command.
pub async fn start(
    link: &Link,
    identity: &Identity,
    prepared: Prepared,
    note: String,
    wiring: Wiring,
) {
    let start = Start { note, ..identity.order_to_start(prepared, wiring) };
    link.send(ToKeeper::Start(Box::new(start))).await;
}

/// What lasts from one stream to the next. Dropping it disconnects its link.
pub struct Relay {
    copy: Arc<SpoolCopy>,
    input: Input,
    /// None once the keeper cannot be attached to.
    status: Option<watch::Sender<Status>>,
    /// Where the copy ends.
    end: u64,
}

struct Input {
    outbox: mpsc::Receiver<Vec<u8>>,
    status: watch::Receiver<Status>,
    /// The frames that the keeper is not known to have, with their lanes and numbers. Each sender
    /// waits for its own, so there are few.
    unconfirmed: Vec<(u8, u64, Vec<u8>)>,
    freed: Option<u64>,
}

impl Input {
    /// The next message for the keeper, which is kept if it has to be sent again after a cut.
    async fn next(&mut self, copy: &SpoolCopy) -> Vec<u8> {
        let Some(message) = self.outbox.recv().await else { return std::future::pending().await };
        self.forget_confirmed();
        let found = first_message(&message).ok().flatten();
        match found.and_then(|(kind, body)| ToKeeper::decode(kind, body).ok().flatten()) {
            Some(ToKeeper::Input { lane, number, .. }) => {
                self.unconfirmed.push((lane, number, message.clone()));
            }
            Some(ToKeeper::Free(offset)) => {
                os::disk::free_start(&copy.file, offset);
                copy.freed.store(offset, Relaxed);
                self.freed = Some(offset);
            }
            _ => {}
        }
        message
    }

    fn forget_confirmed(&mut self) {
        let taken = self.status.borrow().taken;
        self.unconfirmed.retain(|(lane, number, _)| {
            taken.get(usize::from(*lane)).is_some_and(|it| it < number)
        });
    }

    async fn send_all(&mut self, copy: &SpoolCopy, writer: &mut Writer) -> Result<()> {
        self.forget_confirmed();
        for (_, _, message) in self.unconfirmed.iter().filter(|_| !copy.is_closing.load(Relaxed)) {
            writer.frame(message).await?;
        }
        if let Some(offset) = self.freed {
            writer.frame(&ToKeeper::Free(offset).encode()).await?;
        }
        loop {
            writer.frame(&self.next(copy).await).await?;
        }
    }
}

impl Relay {
    /// The link has the first `greeting`'s note.
    pub fn new(copy: Arc<SpoolCopy>, greeting: &Greeting) -> (Self, Link) {
        let closing = Status { closing: true, ..Status::default() };
        let first = greeting.status.map_or(closing, |status| Status { spooled: 0, ..status });
        let (publish, status) = watch::channel(first);
        let (link, outbox) = Link::relayed(greeting.note.clone(), status.clone());
        let input = Input { outbox, status, unconfirmed: Vec::new(), freed: None };
        (Self { copy, input, status: Some(publish), end: 0 }, link)
    }

    /// Takes the link's messages while there is no stream, so that no sender is held up.
    pub async fn hold_input(&mut self) -> ! {
        loop {
            self.input.next(&self.copy).await;
        }
    }

    /// Relays until the keeper has exited, and returns its receipt. It fails if the stream ends first.
    pub async fn run(&mut self, greeting: Greeting, channel: Channel) -> Result<Option<Receipt>> {
        let Channel { mut reader, mut writer } = channel;
        let Self { copy, input, status, end } = self;
        match greeting.status {
            Some(news) => publish(status, news),
            None => *status = None,
        }
        let mut wishes = copy.wanted.subscribe();
        let wanted = wishes.wait_for(|it| *it != Wanted::Unknown).await.map(|it| *it);
        if let Ok(Wanted::From(offset)) = wanted {
            *end = offset.max(*end);
        }
        writer.send(&matches!(wanted, Ok(Wanted::From(_))).then_some(*end)).await?;
        let send = async {
            // The reader finds out why, after it has read what came before.
            input.send_all(copy, &mut writer).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            exit = receive_all(copy, status, end, &mut reader) => exit,
            never = send => never,
        }
    }
}

fn publish(status: &Option<watch::Sender<Status>>, news: Status) {
    if let Some(status) = status {
        status.send_modify(|known| *known = Status { spooled: known.spooled, ..news });
    }
}

async fn receive_all(
    copy: &SpoolCopy,
    status: &Option<watch::Sender<Status>>,
    end: &mut u64,
    reader: &mut Reader,
) -> Result<Option<Receipt>> {
    loop {
        match reader.receive().await? {
            Event::Exited(receipt) => return Ok(receipt),
            Event::Status(news) => publish(status, news),
            Event::Records => {
                let records = reader.frame(SpoolReader::BATCH_BYTES as usize).await?;
                if *copy.wanted.borrow() == Wanted::Nothing {
                    continue;
                } else if end.saturating_sub(copy.freed.load(Relaxed)) > COPY_BYTES {
                    return Err(reader.violation("it sent more than a spool can hold"));
                }
                let (file, at, length) = (copy.file.clone(), *end, records.len());
                let write = move || {
                    let written = file.write_all_at(&records, at);
                    written.map_err(|error| Error::io("keep a run's output", error))
                };
                if length <= INLINE_BYTES {
                    write()?
                } else {
                    blocking(write).await?
                }
                *end += length as u64;
                status.iter().for_each(|status| status.send_modify(|known| known.spooled = *end));
            }
        }
    }
}
