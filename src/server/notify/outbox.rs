//! The stored letters of one `[[notify]]` entry or of all browsers, and the task that sends them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify as Bell;

use super::{STORE_RETRY, channel};
use crate::{
    config::{Notify, Occasion},
    model::{Result, Time, record::Announcement},
    os,
    server::{App, access::digest, push, undelivered::Undelivered},
};

const NOTE: &str = "outbox";
/// The waits before each further try, in seconds. The last one repeats.
const RETRY_AFTER: [u64; 7] = [1, 2, 5, 15, 60, 300, 1800];
/// Past this many letters, the oldest are given up.
const LETTERS: usize = 1000;
/// About six minutes of tries. A push service that has a message keeps it far longer.
const PUSH_RETRIES: u8 = 6;

#[derive(Serialize, Deserialize)]
struct Letter {
    body: Value,
    /// How many have begun.
    tries: usize,
    has_failed: bool,
    due: Time,
    /// The browser's subscription that it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    /// From the receiver's `Retry-After`. It holds back the receiver's other letters too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    paused_until: Option<Time>,
}

pub struct Outbox {
    /// None for the browsers.
    entry: Option<Notify>,
    /// From the entry's destination, so that a change of the configuration misdirects nothing.
    pub prefix: String,
    pub bell: Bell,
}

/// Gives up the letters of entries that are no longer configured.
pub async fn discard_strays(app: &App, outboxes: &[Arc<Outbox>]) {
    let store = app.host.store();
    let discard = async {
        for (key, _) in store.notes(NOTE, "").await? {
            if !outboxes.iter().any(|outbox| key.starts_with(&outbox.prefix)) {
                store.put_note(NOTE, &key, None).await?;
            }
        }
        crate::model::Result::<()>::Ok(())
    };
    if let Err(error) = discard.await {
        tracing::warn!("notifications that are no longer configured could not be deleted: {error}");
    }
}

/// Whether every letter that is left has had a try, or is for a receiver that asked for a pause.
pub async fn all_are_held_up(app: &App) -> Result<bool> {
    let stored = app.host.store().notes(NOTE, "").await?;
    let with_receiver = |(key, letter): (String, Value)| {
        let letter: Letter = serde_json::from_value(letter).ok()?;
        Some(((key.split_once('/')?.0.to_owned(), letter.to.clone()), letter))
    };
    let letters: Vec<_> = stored.into_iter().filter_map(with_receiver).collect();
    let paused = letters.iter().filter(|(_, letter)| letter.paused_until > Some(os::now()));
    let paused: HashSet<_> = paused.map(|(receiver, _)| receiver).collect();
    Ok(letters.iter().all(|(receiver, letter)| letter.has_failed || paused.contains(receiver)))
}

impl Outbox {
    pub fn of(entry: &Notify, earlier: &[Notify]) -> Arc<Self> {
        // Entries may share a destination, and differ in their headers or events.
        let twins = earlier.iter().filter(|other| other.destination == entry.destination).count();
        let prefix = format!("{}.{twins}/", hex::encode(&digest(&entry.destination)[..8]));
        Arc::new(Self { entry: Some(entry.clone()), prefix, bell: Bell::new() })
    }

    pub fn of_browsers() -> Arc<Self> {
        Arc::new(Self { entry: None, prefix: "push/".to_owned(), bell: Bell::new() })
    }

    pub fn wants(&self, occasions: &[Occasion]) -> bool {
        let events =
            self.entry.as_ref().map_or(&[Occasion::NeedsPerson][..], |entry| &entry.events);
        events.is_empty() || events.iter().any(|event| occasions.contains(event))
    }

    pub async fn add(&self, app: &App, news: &Announcement, body: Value) -> Result<()> {
        let key = format!("{}{:015}-{}", self.prefix, news.at.millis(), news.id());
        let recipients = match self.entry {
            Some(_) => vec![None],
            None => push::subscribers(app).await?.into_iter().map(Some).collect(),
        };
        for to in recipients {
            let key = format!("{key}{}", to.as_deref().unwrap_or_default());
            let letter = Letter {
                body: body.clone(),
                tries: 0,
                has_failed: false,
                due: Time::default(),
                to,
                paused_until: None,
            };
            app.host.store().put_note(NOTE, &key, Some(json!(letter))).await?;
        }
        Ok(())
    }

    pub async fn keep_empty(self: Arc<Self>, app: App) {
        loop {
            let wait = self.send_next(&app).await.unwrap_or(STORE_RETRY);
            let _ = tokio::time::timeout(wait, self.bell.notified()).await;
        }
    }

    /// Tries the letter that has been due longest, the oldest new one first. Returns how long
    /// there is nothing to do.
    async fn send_next(&self, app: &App) -> Result<Duration> {
        let (store, retries) =
            (app.host.store(), self.entry.as_ref().map_or(PUSH_RETRIES, |it| it.retries));
        let stored = store.notes(NOTE, &self.prefix).await?;
        let (surplus, mut letters) = (stored.len().saturating_sub(LETTERS), Vec::new());
        for (index, (key, letter)) in stored.into_iter().enumerate() {
            match serde_json::from_value::<Letter>(letter) {
                Ok(letter) if index >= surplus && letter.tries <= retries.into() => {
                    letters.push((key, letter));
                }
                _ => {
                    store.put_note(NOTE, &key, None).await?;
                    tracing::warn!(key, "a notification is given up");
                    count(app, "given_up");
                }
            }
        }
        let Some((due, key, mut letter)) = first_due(letters) else { return Ok(Duration::MAX) };
        if due > os::now() {
            return Ok(due.since(os::now()));
        }
        let wait = Duration::from_secs(RETRY_AFTER[letter.tries.min(RETRY_AFTER.len() - 1)]);
        // Counted first, so that neither crashes nor a full disk can repeat a letter without end.
        letter.tries += 1;
        store.put_note(NOTE, &key, Some(json!(letter))).await?;
        let sent = match &self.entry {
            Some(entry) => {
                channel::send(&entry.channel, &letter.body, &app.host.environment().await).await
            }
            None => push::send(app, letter.to.as_deref().unwrap_or_default(), &letter.body).await,
        };
        let left = sent.as_ref().err().map(|&Undelivered { ref reason, paused_until }| {
            tracing::warn!(key, "a notification was not delivered: {reason}");
            json!(Letter { has_failed: true, due: os::now() + wait, paused_until, ..letter })
        });
        store.put_note(NOTE, &key, left).await?;
        count(app, if sent.is_ok() { "sent" } else { "failed" });
        Ok(Duration::ZERO)
    }
}

/// The letter that may be sent soonest, with that time and its key.
fn first_due(letters: Vec<(String, Letter)>) -> Option<(Time, String, Letter)> {
    let mut pauses = HashMap::new();
    for (_, letter) in &letters {
        let until = pauses.entry(letter.to.clone()).or_insert(None);
        *until = letter.paused_until.max(*until);
    }
    let with_due = |(key, letter): (String, Letter)| {
        (letter.due.max(pauses[&letter.to].unwrap_or_default()), key, letter)
    };
    letters.into_iter().map(with_due).min_by_key(|(due, ..)| *due)
}

fn count(app: &App, outcome: &'static str) {
    app.metrics.notifications.get_or_create(&[("outcome", outcome)]).inc();
}
