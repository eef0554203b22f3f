//! The keeper's end of its connection to a host. It never blocks.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use crate::{
    keeper::protocol::{HEADER_BYTES, Status, ToHost, ToKeeper, VERSION, Welcome, first_message},
    os::pipe::{PollFd, PollFlags, poll},
};

/// The most read in one turn of the loop, so that a long prompt does not hold up a close.
const READ_BYTES: u64 = 1024 * 1024;

pub struct HostConnection {
    stream: UnixStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
    reported: Option<Status>,
}

impl HostConnection {
    pub fn greet(stream: UnixStream, note: Option<String>) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let unsent = ToHost::Welcome(Welcome { version: VERSION, note }).encode();
        Ok(Self { stream, received: Vec::new(), unsent, reported: None })
    }

    /// Gives `each` the messages that have arrived whole. Fails once the host is gone.
    pub fn receive(&mut self, wanted: bool, mut each: impl FnMut(ToKeeper<'_>)) -> io::Result<()> {
        if !wanted && !self.has_hung_up() {
            return Ok(());
        }
        let outcome = match (&self.stream).take(READ_BYTES).read_to_end(&mut self.received) {
            Ok(bytes) if (bytes as u64) < READ_BYTES => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        };
        let mut used = 0;
        while let Some((kind, body)) = first_message(&self.received[used..])? {
            used += HEADER_BYTES + body.len();
            ToKeeper::decode(kind, body)?.map(&mut each);
        }
        if used > 0 {
            self.received = self.received[used..].to_vec();
        }
        outcome
    }

    fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(&self.stream, PollFlags::HUP)];
        poll(&mut watched, Some(Duration::ZERO)).unwrap_or(false)
    }

    /// Sends the status if it is news. A host that reads slowly gets only the latest.
    pub fn report(&mut self, status: Status) {
        self.flush();
        if self.unsent.is_empty() && self.reported.replace(status) != Some(status) {
            self.unsent = ToHost::Status(status).encode();
            self.flush();
        }
    }

    /// Unlike a report, the last status waits for room, though not for a host that has stopped.
    pub fn finish(mut self, status: Status) -> io::Result<()> {
        self.unsent.extend(ToHost::Status(status).encode());
        self.stream.set_nonblocking(false)?;
        self.stream.set_write_timeout(Some(Duration::from_secs(5)))?;
        self.stream.write_all(&self.unsent)
    }

    fn flush(&mut self) {
        if !self.unsent.is_empty()
            && let Ok(sent) = self.stream.write(&self.unsent)
        {
            self.unsent.drain(..sent);
        }
    }

    pub fn watch(&self, for_input: bool) -> PollFd<'_> {
        // Linux reports a hang-up unasked, and macOS does not.
        let mut flags = PollFlags::HUP;
        flags.set(PollFlags::IN, for_input);
        flags.set(PollFlags::OUT, !self.unsent.is_empty());
        PollFd::new(&self.stream, flags)
    }
}
