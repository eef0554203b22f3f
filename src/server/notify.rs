//! Notifications. A session commits an announcement together with what it announces. That becomes
//! a letter in the outbox of each `[[notify]]` entry, and stays there until it is delivered or
//! given up. So each is sent at least once, and its id tells a repeat.

use std::{
    io::{Seek, Write},
    process::Command,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::Notify as Bell, task::JoinSet};

use super::{App, access::digest, outbound};
use crate::{
    config::{Channel, Notify, Occasion},
    model::{Code, Context, Result, Time, TurnStatus, head, record::Announcement, word},
    os,
};

const OUTBOX: &str = "outbox";
/// The waits before each further try, in seconds.
const RETRY_AFTER: [u64; 7] = [1, 2, 5, 15, 60, 300, 1800];
/// Past this many letters for one entry, the oldest are given up.
const OUTBOX_LETTERS: usize = 1000;
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
const PACE: Duration = Duration::from_millis(100);
const STORE_RETRY: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Letter {
    body: Value,
    failures: usize,
    due: Time,
}

struct Outbox {
    entry: Notify,
    /// From the entry's destination, so that a change of the configuration misdirects nothing.
    prefix: String,
    bell: Bell,
}

pub async fn run(app: App) {
    let outbox = |entry: &Notify| {
        let prefix = format!("{}/", hex::encode(&digest(&format!("{:?}", entry.channel))[..8]));
        Arc::new(Outbox { entry: entry.clone(), prefix, bell: Bell::new() })
    };
    let outboxes: Vec<_> = app.host.config().notify.iter().map(outbox).collect();
    let store = app.host.store();
    for (key, _) in store.notes(OUTBOX, "").await.unwrap_or_default() {
        if !outboxes.iter().any(|outbox| key.starts_with(&outbox.prefix)) {
            let _ = store.put_note(OUTBOX, &key, None).await;
        }
    }
    if outboxes.is_empty() {
        return;
    }
    let mut senders = JoinSet::new();
    for (index, outbox) in outboxes.iter().enumerate() {
        if outboxes[..index].iter().all(|earlier| earlier.prefix != outbox.prefix) {
            senders.spawn(empty(app.clone(), outbox.clone()));
        }
    }
    let mut changes = app.host.changes();
    loop {
        if let Err(error) = post_announcements(&app, &outboxes).await {
            tracing::warn!("notifications are held up: {error}");
            tokio::time::sleep(STORE_RETRY).await;
            continue;
        }
        tokio::time::sleep(PACE).await;
        if changes.next().await.is_err() {
            return;
        }
    }
}

async fn post_announcements(app: &App, outboxes: &[Arc<Outbox>]) -> Result<()> {
    let store = app.host.store();
    for (id, news) in store.notes(Announcement::KIND, "").await? {
        let news = serde_json::from_value::<Announcement>(news).ok();
        let composed = match &news {
            Some(news) => compose(app, news).await.or_else(|error| {
                if error.code == Code::NotFound { Ok(None) } else { Err(error) }
            })?,
            None => None,
        };
        if let Some((news, (occasions, body))) = news.zip(composed) {
            let letter = json!(Letter { body, failures: 0, due: news.at });
            let wants = |outbox: &&Arc<Outbox>| {
                outbox.entry.events.is_empty()
                    || outbox.entry.events.iter().any(|event| occasions.contains(event))
            };
            for outbox in outboxes.iter().filter(wants) {
                let key = format!("{}{:015}-{id}", outbox.prefix, news.at.millis());
                store.put_note(OUTBOX, &key, Some(letter.clone())).await?;
            }
        }
        store.put_note(Announcement::KIND, &id, None).await?;
        outboxes.iter().for_each(|outbox| outbox.bell.notify_one());
    }
    Ok(())
}

/// None if there is nothing to say any more.
async fn compose(app: &App, news: &Announcement) -> Result<Option<(Vec<Occasion>, Value)>> {
    let Some(session) = app.host.summary(&news.session).await? else { return Ok(None) };
    let origin = app.host.config().public_url.as_ref().unwrap_or(&app.presence.url);
    let (name, link) = (&session.name, format!("{origin}/sessions/{}", session.id));
    let mut body = json!({
        "id": news.id(),
        "at": news.at,
        "link": link,
        "session": {"id": session.id, "name": name, "agent": session.agent, "status": session.status, "project": session.placement.project},
    });
    let (event, occasion, needs_person, message) = match (&news.approval, news.turn) {
        (Some(id), _) => {
            let Some(approval) = session.pending.iter().find(|approval| approval.id == *id) else {
                return Ok(None);
            };
            body["approval"] = json!({"id": id, "title": head(&approval.tool.title, REPLY_BYTES), "options": approval.options});
            (
                "approval_requested",
                Occasion::ApprovalRequested,
                true,
                format!("{name} asks for permission"),
            )
        }
        (None, number) => {
            let turn = app.host.turn(&session.id, number.unwrap_or_default()).await?;
            let reply = turn.reply.as_deref().map(|reply| head(reply, REPLY_BYTES));
            body["turn"] = json!({"number": turn.number, "status": turn.status, "error": turn.error, "reply": reply});
            let went_wrong = matches!(turn.status, TurnStatus::Failed | TurnStatus::Interrupted);
            (
                "turn_ended",
                Occasion::TurnEnded,
                went_wrong,
                format!("{name}: turn {} {}", turn.number, word(&turn.status)),
            )
        }
    };
    body["event"] = event.into();
    body["needs_person"] = needs_person.into();
    // Chat services show this field and read markup in it, so it has none of the agent's words.
    body["text"] = format!("{message} {link}").into();
    body["message"] = message.into();
    Ok(Some((
        [occasion].into_iter().chain(needs_person.then_some(Occasion::NeedsPerson)).collect(),
        body,
    )))
}

async fn empty(app: App, outbox: Arc<Outbox>) {
    loop {
        let next = send_due(&app, &outbox).await.unwrap_or(Some(os::now() + STORE_RETRY));
        let wait = next.map_or(Duration::MAX, |due| due.since(os::now()));
        let _ = tokio::time::timeout(wait, outbox.bell.notified()).await;
    }
}

/// Returns when the next letter is due.
async fn send_due(app: &App, outbox: &Outbox) -> Result<Option<Time>> {
    let (store, mut next) = (app.host.store(), None);
    let letters = store.notes(OUTBOX, &outbox.prefix).await?;
    let surplus = letters.len().saturating_sub(OUTBOX_LETTERS);
    for (index, (key, letter)) in letters.into_iter().enumerate() {
        let mut letter = serde_json::from_value::<Letter>(letter).ok().filter(|_| index >= surplus);
        if let Some(due) = letter.take_if(|letter| letter.due <= os::now()) {
            let sent = send(app, &outbox.entry.channel, &due.body).await;
            app.metrics
                .notifications
                .get_or_create(&[("outcome", if sent.is_ok() { "sent" } else { "failed" })])
                .inc();
            if let Err(why) = sent {
                let wait =
                    RETRY_AFTER.get(due.failures).map(|&seconds| Duration::from_secs(seconds));
                tracing::warn!(id = %due.body["id"], given_up = wait.is_none(), "a notification was not delivered: {why}");
                letter = wait.map(|wait| Letter {
                    failures: due.failures + 1,
                    due: os::now() + wait,
                    ..due
                });
            }
            store.put_note(OUTBOX, &key, letter.as_ref().map(|letter| json!(letter))).await?;
        } else if letter.is_none() {
            store.put_note(OUTBOX, &key, None).await?;
        }
        next = letter.map(|letter| letter.due).into_iter().chain(next).min();
    }
    Ok(next)
}

async fn send(app: &App, channel: &Channel, body: &Value) -> Result<(), String> {
    let (env, field) =
        (app.host.environment().await, |name: &str| body[name].as_str().unwrap_or_default());
    match channel {
        Channel::Post { url, headers } => {
            let url = url::Url::parse(&url.fill(&Context::new(), &env)?)
                .map_err(|error| error.to_string())?;
            let client = outbound::client_for(&url).map_err(|error| outbound::cause_of(&error))?;
            let mut request = client
                .post(url)
                .timeout(SEND_TIMEOUT)
                .header("idempotency-key", field("id"))
                .json(body);
            for (name, value) in headers {
                request = request.header(name, value.fill(&Context::new(), &env)?);
            }
            let status = request
                .send()
                .await
                .map_err(|error| outbound::cause_of(&error.without_url()))?
                .status();
            status.is_success().then_some(()).ok_or(format!("the answer was {status}"))
        }
        Channel::Command(words) => {
            let expand = |word: &String| {
                word.strip_prefix("~/")
                    .zip(env.get("HOME"))
                    .map_or(word.clone(), |(rest, home)| format!("{home}/{rest}"))
            };
            let mut command = Command::new(expand(&words[0]));
            command.args(words[1..].iter().map(expand)).env_clear().envs(&env.0);
            for name in ["id", "event", "link", "message"] {
                command.env(format!("HOSTLER_NOTIFY_{}", name.to_uppercase()), field(name));
            }
            let run = async {
                let mut input = tempfile::tempfile()?;
                writeln!(input, "{body}").and_then(|()| input.rewind())?;
                os::command::run_with_input(command, input.into(), SEND_TIMEOUT, 1 << 20).await
            };
            let output = run.await.map_err(|error| format!("{}: {error}", words[0]))?;
            let said = String::from_utf8_lossy(&output.stderr);
            output.status.success().then_some(()).ok_or(format!(
                "{}: {}: {}",
                words[0],
                output.status,
                head(said.trim(), 512)
            ))
        }
    }
}
