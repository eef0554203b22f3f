//! A session's live events. After a lost connection it reads on from its cursor.

use std::{convert::Infallible, pin::pin, time::Duration};

use eventsource_stream::Eventsource;
use futures_util::{Stream, StreamExt, stream};
use reqwest::{Method, Response, header};
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use super::client::{Call, Client};
use crate::model::{Code, Error, Event, Result, SessionId};

/// Three of the daemon's keep-alives. A network that drops says nothing.
const SILENCE: Duration = Duration::from_secs(45);
const BATCH_EVENTS: usize = 1000;

/// An event, and its JSON as the daemon sent it, which may have fields of a later version.
pub struct Received {
    pub event: Event,
    pub json: String,
}

impl Received {
    pub fn parse(json: &str) -> Result<Self> {
        let event = serde_json::from_str(json).map_err(|error| {
            Error::new(Code::Internal, format!("an event cannot be read: {error}"))
        })?;
        Ok(Self { event, json: json.to_owned() })
    }
}

pub struct EventStream {
    batches: mpsc::Receiver<Result<Vec<Received>>>,
    /// A task of its own, so that waiting for a batch can be given up at any moment.
    _reader: JoinSet<()>,
}

impl EventStream {
    /// A running tool call's output comes in pieces, and its whole state again only at its end.
    pub fn open(client: &Client, session: &SessionId, after: u64) -> Self {
        Self::open_with(client, session, after, true)
    }

    pub fn open_with(client: &Client, session: &SessionId, after: u64, in_pieces: bool) -> Self {
        let (sender, batches) = mpsc::channel(1);
        let (client, session) = (client.clone(), session.clone());
        let mut reader = JoinSet::new();
        reader.spawn_local(async move {
            let Err(error) = read(&client, &session, after, in_pieces, &sender).await;
            // A send fails only once the stream is dropped, which also ends this task.
            let _ = sender.send(Err(error)).await;
        });
        Self { batches, _reader: reader }
    }

    /// At least one event.
    pub async fn next(&mut self) -> Result<Vec<Received>> {
        self.batches
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::new(Code::Internal, "the stream has ended")))
    }
}

async fn read(
    client: &Client,
    session: &SessionId,
    mut cursor: u64,
    in_pieces: bool,
    batches: &mpsc::Sender<Result<Vec<Received>>>,
) -> Result<Infallible> {
    loop {
        let call = Call::on(Method::GET, session.as_str(), &["events"])
            .query("after", Some(cursor))
            .query("pieces", in_pieces.then_some(true));
        let response = client.open(call.streaming()).await?;
        let kind = response.headers().get(header::CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Err(Error::new(Code::Internal, "the answer is not a stream of events"));
        }
        let mut events = pin!(lines(response).eventsource().ready_chunks(BATCH_EVENTS));
        while let Some(ready) = events.next().await {
            let parse = |event: Result<eventsource_stream::Event, _>| match event {
                Ok(event) => Received::parse(&event.data),
                Err(error) => {
                    Err(Error::new(Code::Internal, format!("the stream cannot be read: {error}")))
                }
            };
            let batch = ready.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
            cursor = batch.last().map_or(cursor, |last| last.event.seq);
            let _ = batches.send(Ok(batch)).await;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The data of each server-sent event of a response that is not resumed.
pub fn data_of(response: Response) -> impl Stream<Item = String> {
    lines(response).eventsource().filter_map(async |event| Some(event.ok()?.data))
}

/// The body's whole lines, until it ends, fails or falls silent.
///
/// The event parser copies all its unread input after each line, and scans an unfinished line again
/// after each chunk. Only with one whole line at a time is its work linear.
fn lines(response: Response) -> impl Stream<Item = Result<String, Infallible>> {
    let chunks = stream::unfold((response, Vec::new()), async |(mut response, mut line)| {
        let chunk = timeout(SILENCE, response.chunk()).await.ok()?.ok()??;
        let (mut lines, mut start) = (Vec::new(), 0);
        for newline in memchr::memchr_iter(b'\n', &chunk) {
            line.extend_from_slice(&chunk[start..=newline]);
            lines.push(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
            start = newline + 1;
        }
        line.extend_from_slice(&chunk[start..]);
        Some((stream::iter(lines), (response, line)))
    });
    // The parser panics if its very first character is a byte order mark.
    stream::iter(["\n".to_owned()]).chain(chunks.flatten()).map(Ok)
}
