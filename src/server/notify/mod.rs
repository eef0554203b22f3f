//! Notifications. A session commits an announcement together with what it announces. That becomes
//! a letter in the outbox of each `[[notify]]` entry and of the subscribed browsers, and stays there until it is delivered or
//! given up. So each is sent at least once, and its id tells a repeat.

mod channel;
mod compose;
mod outbox;

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use self::outbox::Outbox;
use super::App;
use crate::model::{Code, Result, record::Announcement};

const PACE: Duration = Duration::from_millis(100);
const STORE_RETRY: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn run(app: App) {
    let entries = &app.host.config().notify;
    let configured =
        entries.iter().enumerate().map(|(at, entry)| Outbox::of(entry, &entries[..at]));
    let outboxes: Vec<_> = configured.chain([Outbox::of_browsers()]).collect();
    outbox::discard_strays(&app, &outboxes).await;
    let mut senders = JoinSet::new();
    // Entries with one destination share their letters, and so a sender.
    for (index, outbox) in outboxes.iter().enumerate() {
        if outboxes[..index].iter().all(|earlier| earlier.prefix != outbox.prefix) {
            senders.spawn(outbox.clone().keep_empty(app.clone()));
        }
    }
    let mut changes = app.host.changes();
    loop {
        if let Err(error) = post_all(&app, &outboxes).await {
            tracing::warn!("notifications are held up: {error}");
            sleep(STORE_RETRY).await;
            continue;
        }
        sleep(PACE).await;
        loop {
            match changes.next_of_any_kind().await {
                Err(_) => return,
                Ok(_) if app.host.is_announcing() => break,
                Ok(_) => sleep(PACE).await,
            }
        }
    }
}

/// Waits until each notification has had a try. After `run --once` there may be no next daemon.
pub async fn flush(app: &App) {
    let is_done = async || -> Result<bool> {
        let waiting = app.host.store().notes(Announcement::KIND, "").await?;
        Ok(waiting.is_empty() && outbox::all_are_held_up(app).await?)
    };
    let done = async {
        while is_done().await == Ok(false) {
            sleep(PACE).await;
        }
    };
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, done).await;
}

/// A session that cannot be read holds up no other.
async fn post_all(app: &App, outboxes: &[Arc<Outbox>]) -> Result<()> {
    let stored = app.host.store().notes(Announcement::KIND, "").await?;
    let read = |(key, news)| (key, serde_json::from_value::<Announcement>(news).ok());
    let mut waiting: Vec<_> = stored.into_iter().map(read).collect();
    waiting.sort_by_key(|(_, news)| news.as_ref().map(|news| news.at));
    let mut outcome = Ok(());
    for (key, news) in waiting {
        outcome = outcome.and(post(app, outboxes, &key, news).await);
    }
    outcome
}

async fn post(
    app: &App,
    outboxes: &[Arc<Outbox>],
    key: &str,
    news: Option<Announcement>,
) -> Result<()> {
    if let Some(news) = news {
        match compose::compose(app, &news).await {
            Ok(Some((occasions, body))) => {
                for outbox in outboxes.iter().filter(|outbox| outbox.wants(&occasions)) {
                    outbox.add(app, &news, body.clone()).await?;
                }
            }
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => {}
        }
    }
    app.host.store().put_note(Announcement::KIND, key, None).await?;
    outboxes.iter().for_each(|outbox| outbox.bell.notify_one());
    Ok(())
}
