//! Following the daemon. Each feed is a task with a short queue, so a busy screen slows it down.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use reqwest::Method;
use serde::Deserialize;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use crate::{
    cli::{
        client::{Call, Client},
        commands::read::all_sessions,
        stream::{EventStream, data_of},
    },
    model::{Code, Error, Event, Page, Result, Session, SessionId},
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Messages from a task that ends when this is dropped, so none can come for the wrong session.
pub struct Feed<T> {
    messages: mpsc::Receiver<T>,
    _task: JoinSet<()>,
}

impl<T: 'static> Feed<T> {
    fn new<F: Future<Output = Option<()>> + 'static>(
        task: impl FnOnce(mpsc::Sender<T>) -> F,
    ) -> Self {
        let ((sender, messages), mut _task) = (mpsc::channel(1), JoinSet::new());
        let task = task(sender);
        _task.spawn_local(async { task.await.unwrap_or_default() });
        Self { messages, _task }
    }

    /// One message: what `work` comes to.
    pub fn once(work: impl Future<Output = T> + 'static) -> Self {
        Self::new(async |sender| sender.send(work.await).await.ok())
    }

    /// Never returns once the task has ended.
    pub async fn next(&mut self) -> T {
        match self.messages.recv().await {
            Some(message) => message,
            None => std::future::pending().await,
        }
    }
}

/// The next message of a feed that may not exist.
pub async fn next_of<T: 'static>(feed: Option<&mut Feed<T>>) -> T {
    match feed {
        Some(feed) => feed.next().await,
        None => std::future::pending().await,
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Change {
    Reset,
    Session {
        session: Box<Session>,
    },
    Removed {
        id: SessionId,
    },
    #[serde(other)]
    Other,
}

pub enum Sessions {
    All(Vec<Session>),
    Changed(Box<Session>),
    Removed(SessionId),
    /// What was last sent may be out of date, until the next `All`.
    Lost(Error),
}

pub async fn list(client: &Client) -> Result<Vec<Session>> {
    all_sessions(client, &[]).await
}

pub fn sessions(client: Client) -> Feed<Sessions> {
    Feed::new(async move |sender| {
        loop {
            let ended = Error::new(Code::DaemonUnavailable, "the connection was lost");
            let cause = follow_sessions(&client, &sender).await.err().unwrap_or(ended);
            sender.send(Sessions::Lost(cause)).await.ok()?;
            sleep(RETRY_PAUSE).await;
        }
    })
}

async fn follow_sessions(client: &Client, sender: &mpsc::Sender<Sessions>) -> Result<()> {
    let response = client.open(Call::new(Method::GET, &["changes"]).streaming()).await?;
    let mut changes = pin!(data_of(response));
    while let Some(json) = changes.next().await {
        let unreadable =
            |error| Error::new(Code::Internal, format!("a change cannot be read: {error}"));
        let message = match serde_json::from_str(&json).map_err(unreadable)? {
            Change::Reset => Sessions::All(list(client).await?),
            Change::Session { session } => Sessions::Changed(session),
            Change::Removed { id } => Sessions::Removed(id),
            Change::Other => continue,
        };
        if sender.send(message).await.is_err() {
            break;
        }
    }
    Ok(())
}

pub enum Events {
    /// The page that ends where the later events begin.
    First(Page<Event>),
    Later(Vec<Event>),
    Lost(Error),
}

/// The page of events that ends at the cursor `before`, or else at the transcript's end.
pub async fn tail(client: &Client, id: &SessionId, before: Option<u64>) -> Result<Page<Event>> {
    client.call(Call::on(Method::GET, id.as_str(), &["tail"]).query("before", before)).await
}

/// A page up to the cursor `at`, or up to the end, and then all that follows.
pub fn events(client: Client, id: SessionId, at: Option<u64>) -> Feed<Events> {
    Feed::new(async move |sender| {
        let page = loop {
            match tail(&client, &id, at).await {
                Ok(page) => break page,
                Err(error) => sender.send(Events::Lost(error)).await.ok()?,
            }
            sleep(RETRY_PAUSE).await;
        };
        let mut cursor = page.items.last().map_or(0, |last| last.seq);
        sender.send(Events::First(page)).await.ok()?;
        loop {
            let mut stream = EventStream::open(&client, &id, cursor);
            // The list says when the daemon is away, so a failure here needs no word of its own.
            while let Ok(batch) = stream.next().await {
                cursor = batch.last().map_or(cursor, |last| last.event.seq);
                sender
                    .send(Events::Later(batch.into_iter().map(|it| it.event).collect()))
                    .await
                    .ok()?;
            }
            sleep(RETRY_PAUSE).await;
        }
    })
}
