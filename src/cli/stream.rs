//! A session's live events. After a lost connection it reads on from its cursor.

use std::time::Duration;

use reqwest::{Method, header};
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use super::client::{Call, Client};
use crate::model::{Code, Error, Event, Result, SessionId};

/// Three of the daemon's keep-alives. A network that drops says nothing.
const SILENCE: Duration = Duration::from_secs(45);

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
    pub fn open(client: &Client, session: &SessionId, after: u64) -> Self {
        let (sender, batches) = mpsc::channel(1);
        let (client, session) = (client.clone(), session.clone());
        let mut reader = JoinSet::new();
        reader.spawn_local(async move {
            let Err(error) = read(&client, &session, after, &sender).await;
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
    batches: &mpsc::Sender<Result<Vec<Received>>>,
) -> Result<std::convert::Infallible> {
    loop {
        let call =
            Call::on(Method::GET, session.as_str(), &["events"]).query("after", Some(cursor));
        let mut response = client.open(call.streaming()).await?;
        let kind = response.headers().get(header::CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Err(Error::new(Code::Internal, "the answer is not a stream of events"));
        }
        let mut unfinished = Vec::new();
        while let Ok(Ok(Some(chunk))) = timeout(SILENCE, response.chunk()).await {
            let Some(end) = memchr::memrchr(b'\n', &chunk) else {
                unfinished.extend_from_slice(&chunk);
                continue;
            };
            unfinished.extend_from_slice(&chunk[..end]);
            let lines = std::mem::replace(&mut unfinished, chunk[end + 1..].to_vec());
            let lines = String::from_utf8_lossy(&lines);
            let data = lines.split('\n').filter_map(|line| line.strip_prefix("data: "));
            let batch = data.map(Received::parse).collect::<Result<Vec<_>>>()?;
            if let Some(last) = batch.last() {
                cursor = last.event.seq;
                let _ = batches.send(Ok(batch)).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
