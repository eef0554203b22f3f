//! Messages on one stream between a host and a node.
//!
//! A frame is a little-endian `u32` length and that many bytes. A message is a frame of JSON. Bytes
//! of any length are a run of frames that ends with an empty one.

use std::{any::Any, io, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::model::{Code, Error, Result, head, limits};

const CHUNK_BYTES: usize = 64 * 1024;

/// Both directions of a stream. Dropping it resets the stream, which the other end reads as its end.
pub struct Channel {
    pub reader: Reader,
    pub writer: Writer,
}

/// None of its reads may be dropped half way, unless the stream is.
pub struct Reader {
    stream: Box<dyn AsyncRead + Send + Sync + Unpin>,
    peer: Peer,
}

pub struct Writer {
    stream: Box<dyn AsyncWrite + Send + Sync + Unpin>,
    peer: Peer,
}

#[derive(Clone)]
struct Peer {
    /// Such as "node `big`".
    name: Arc<str>,
    /// Whatever has to last for as long as the stream does.
    _held: Arc<dyn Any + Send + Sync>,
}

impl Peer {
    fn failure(&self, error: &io::Error) -> Error {
        let message = match error.kind() {
            io::ErrorKind::InvalidData => {
                format!("{} broke the protocol: {}", self.name, head(&error.to_string(), 200))
            }
            _ => format!("the link to {} was cut", self.name),
        };
        Error::new(Code::NodeUnreachable, message)
    }
}

impl Channel {
    pub fn new(
        stream: impl AsyncRead + AsyncWrite + Send + Sync + 'static,
        peer: &str,
        held: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        let (read, write) = tokio::io::split(stream);
        let peer = Peer { name: peer.into(), _held: held };
        Self {
            reader: Reader { stream: Box::new(read), peer: peer.clone() },
            writer: Writer { stream: Box::new(write), peer },
        }
    }

    /// Sends a request, and returns the answer or the other end's error.
    pub async fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T> {
        self.writer.send(request).await?;
        self.reader.answer().await
    }

    /// Copies bytes between the stream and `other`, until both directions have ended.
    pub async fn splice(
        mut self,
        mut other: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut own = tokio::io::join(&mut self.reader.stream, &mut self.writer.stream);
        tokio::io::copy_bidirectional(&mut own, &mut other).await.map(drop)
    }
}

impl Reader {
    pub async fn frame(&mut self, most_bytes: usize) -> Result<Vec<u8>> {
        let read = async {
            let length = self.stream.read_u32_le().await?;
            if length as usize > most_bytes {
                let message = format!("a frame has {length} bytes, and the limit is {most_bytes}");
                return Err(io::Error::new(io::ErrorKind::InvalidData, message));
            }
            // It grows as the bytes come, so a length alone costs no memory.
            let mut frame = Vec::new();
            (&mut self.stream).take(length.into()).read_to_end(&mut frame).await?;
            match frame.len() == length as usize {
                true => Ok(frame),
                false => Err(io::ErrorKind::UnexpectedEof.into()),
            }
        };
        read.await.map_err(|error| self.peer.failure(&error))
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let frame = self.frame(limits::NODE_MESSAGE_BYTES).await?;
        // The parser's own message could quote a secret.
        serde_json::from_slice(&frame).map_err(|_| self.violation("a message cannot be read"))
    }

    /// A message that is a `Result`.
    pub async fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.receive::<Result<T>>().await?.map_err(from_node)
    }

    /// Writes what [`Writer::send_bytes`] sent to `sink`.
    pub async fn receive_bytes(
        &mut self,
        mut sink: impl AsyncWrite + Unpin,
        most_bytes: u64,
    ) -> Result<()> {
        let (mut total, failed) = (0, |error| Error::io("store what was received", error));
        loop {
            let chunk = self.frame(CHUNK_BYTES).await?;
            total += chunk.len() as u64;
            if chunk.is_empty() {
                return sink.flush().await.map_err(failed);
            } else if total > most_bytes {
                let message = format!("{} sent more than {} MiB", self.peer.name, most_bytes >> 20);
                return Err(Error::new(Code::TooLarge, message));
            }
            sink.write_all(&chunk).await.map_err(failed)?;
        }
    }

    /// The error for an answer that no honest node would give.
    pub fn violation(&self, what: &str) -> Error {
        self.peer.failure(&io::Error::new(io::ErrorKind::InvalidData, what))
    }
}

impl Writer {
    pub async fn frame(&mut self, body: &[u8]) -> Result<()> {
        let length = u32::try_from(body.len()).unwrap_or(u32::MAX).to_le_bytes();
        let written = self.stream.write_all(&[&length, body].concat()).await;
        written.map_err(|error| self.peer.failure(&error))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(message).map_err(|error| Error::io("encode JSON", error))?;
        if json.len() > limits::NODE_MESSAGE_BYTES {
            return Err(Error::too_large("a message", json.len(), limits::NODE_MESSAGE_BYTES));
        }
        self.frame(&json).await
    }

    pub async fn send_bytes(&mut self, mut source: impl AsyncRead + Unpin) -> Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let read = source.read(&mut chunk).await;
            let length = read.map_err(|error| Error::io("read what is to be sent", error))?;
            self.frame(&chunk[..length]).await?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

/// A node's error, cut to size. It loses any code that would have the host retry without end, or
/// that is the host's alone to give.
pub fn from_node(error: Error) -> Error {
    use Code::*;
    const TEXT_BYTES: usize = 16 * 1024;
    let code = match error.code {
        NodeUnreachable | NodeStarting | StoreLocked | StoreFailed | DaemonUnavailable
        | Untrusted | RunQuarantined | Unauthorized => LaunchFailed,
        code => code,
    };
    let files = error.files.iter().take(1000).map(|file| head(file, 4096).to_owned()).collect();
    let hint = error.hint.as_deref().map(|hint| head(hint, TEXT_BYTES).to_owned());
    Error { hint, files, allow: error.allow, ..Error::new(code, head(&error.message, TEXT_BYTES)) }
}
