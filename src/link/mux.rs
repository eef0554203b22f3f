//! Many streams over one byte stream, in the yamux protocol.
//!
//! Each stream has a window of its own, so a reader that stalls holds up no other, and a request
//! waits behind at most a window of each transfer.

use std::{
    future::poll_fn,
    sync::Mutex,
    task::{Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, BufWriter},
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{
    compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt},
    io::InspectReader,
};
pub use yamux::Mode;

use crate::{model::Result, os::lock, wire::Channel};

pub type Stream = Compat<yamux::Stream>;

const STREAMS: usize = 1024;
/// What all windows together may grow by, on a link with a long round trip.
const WINDOW_GROWTH_BYTES: usize = 32 << 20;
const BUFFER_BYTES: usize = 16 * 1024;

/// Opens streams on a connection that [`drive`] keeps going.
#[derive(Clone)]
pub struct Opener(mpsc::Sender<oneshot::Sender<Stream>>);

/// The other end of an [`Opener`].
pub struct Requests(mpsc::Receiver<oneshot::Sender<Stream>>);

pub fn opener() -> (Opener, Requests) {
    let (sender, receiver) = mpsc::channel(1);
    (Opener(sender), Requests(receiver))
}

impl Opener {
    /// None once the connection has ended.
    pub async fn open(&self) -> Option<Stream> {
        let (sender, stream) = oneshot::channel();
        self.0.send(sender).await.ok()?;
        stream.await.ok()
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

/// Runs a connection until it ends, or until nothing has come for `timeout`, and says why it
/// ended. `accept` gets each stream that the other end opens.
pub async fn drive(
    (read, write): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mode: Mode,
    Requests(mut requests): Requests,
    timeout: impl Fn() -> Duration,
    mut accept: impl FnMut(Stream),
) -> String {
    let heard_at = Mutex::new(Instant::now());
    // Any byte counts: on a slow link, a heartbeat may wait long behind a transfer.
    let read = InspectReader::new(read, |_: &[u8]| *lock(&heard_at) = Instant::now());
    let io = tokio::io::join(
        BufReader::with_capacity(BUFFER_BYTES, read),
        BufWriter::with_capacity(BUFFER_BYTES, write),
    );
    let mut config = yamux::Config::default();
    let windows = STREAMS * yamux::DEFAULT_CREDIT as usize + WINDOW_GROWTH_BYTES;
    config.set_max_num_streams(STREAMS).set_max_connection_receive_window(Some(windows));
    let mut connection = yamux::Connection::new(io.compat(), config, mode);

    let mut waiting = None;
    let streams = poll_fn(|context| {
        loop {
            if waiting.is_none()
                && let Poll::Ready(request) = requests.poll_recv(context)
            {
                waiting = request;
            }
            if waiting.is_some()
                && let Poll::Ready(opened) = connection.poll_new_outbound(context)
            {
                match opened {
                    Ok(stream) => drop(waiting.take().map(|it| it.send(stream.compat()))),
                    Err(error) => return Poll::Ready(error.to_string()),
                }
                continue;
            }
            match ready!(connection.poll_next_inbound(context)) {
                Some(Ok(stream)) => accept(stream.compat()),
                Some(Err(error)) => return Poll::Ready(error.to_string()),
                None => return Poll::Ready("the other end closed it".to_owned()),
            }
        }
    });
    let silence = async {
        loop {
            let due = *lock(&heard_at) + timeout();
            if due <= Instant::now() {
                return format!("nothing came for {}", humantime::format_duration(timeout()));
            }
            sleep_until(due.min(Instant::now() + Duration::from_secs(5))).await;
        }
    };
    // Streams first: after this process was suspended, what has come meanwhile is still unread.
    tokio::select! {
        biased;
        why = streams => why,
        why = silence => why,
    }
}

/// Sends heartbeats often enough for an end that waits `timeout`, and drops the other end's.
pub async fn beat(Channel { mut reader, mut writer }: Channel, timeout: Duration) -> Result<()> {
    let send = async {
        loop {
            sleep(timeout / 4).await;
            writer.frame(&[]).await?;
        }
    };
    let receive = async {
        loop {
            reader.frame(0).await?;
        }
    };
    tokio::select! {
        failed = send => failed,
        failed = receive => failed,
    }
}
