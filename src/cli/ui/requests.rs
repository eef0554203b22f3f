//! The calls that change something. Each ends in a message for the status line.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::{
        client::{Call, Client},
        commands::merge,
        operation,
        view::{self, Palette},
    },
    model::{Error, Operation, OperationKind, Result, Session, SessionId, Shelved, Turn},
    os,
};

/// A change that a person has asked for. It has all that it needs, whatever is selected meanwhile.
#[derive(Clone)]
pub struct Request {
    /// Such as "merging fix".
    pub doing: String,
    pub session: Option<SessionId>,
    /// What the person typed, to be given back if the call fails.
    pub typed: Option<String>,
    call: Call,
    then: Then,
}

#[derive(Clone)]
enum Then {
    Say(String),
    Sent(String),
    Follow,
    Open,
    AskToArchive,
}

pub enum Done {
    Said(String),
    /// It is on record, and goes on whatever becomes of this program.
    Started(Box<Operation>),
    Open(Box<Session>),
    WouldArchive(Shelved),
}

/// With a key, the call can be repeated if the daemon restarts under it.
fn keyed(client: &Client, call: Call, mut body: Value) -> Result<Call> {
    body["key"] = os::random_hex(12)?.into();
    body["environment"] = json!(client.environment());
    Ok(call.body(body).repeatable())
}

impl Request {
    fn on(session: &Session, doing: &str, call: Call, then: Then) -> Self {
        Self {
            doing: format!("{doing} {}", session.name),
            session: Some(session.id.clone()),
            typed: None,
            call,
            then,
        }
    }

    /// `verbs` are such as ("archiving", "archived").
    pub fn simple(session: &Session, verbs: (&str, &str), call: Call) -> Self {
        Self::on(session, verbs.0, call, Then::Say(format!("{} {}", verbs.1, session.name)))
    }

    pub fn post(session: &Session, route: &str) -> Call {
        Call::on(Method::POST, session.id.as_str(), &[route])
    }

    /// `how` is `steer` or `interrupt`, if it is not to wait for the turn in progress.
    pub fn prompt(
        client: &Client,
        session: &Session,
        text: String,
        how: Option<&str>,
    ) -> Result<Self> {
        let mut body = json!({"prompt": text});
        how.into_iter().for_each(|field| body[field] = true.into());
        let call = keyed(client, Self::post(session, "turns"), body)?;
        Ok(Self {
            typed: Some(text),
            ..Self::on(session, "sending to", call, Then::Sent(session.name.clone()))
        })
    }

    pub fn create(client: &Client, body: Value, text: String) -> Result<Self> {
        let call = keyed(client, Call::new(Method::POST, &["sessions"]), body)?;
        Ok(Self {
            doing: "starting a session".to_owned(),
            session: None,
            typed: Some(text),
            call,
            then: Then::Open,
        })
    }

    pub fn operation(
        client: &Client,
        session: &Session,
        kind: OperationKind,
        mut body: Value,
    ) -> Result<Self> {
        let (doing, call) = match kind {
            OperationKind::Merge => ("merging", Call::new(Method::POST, &["merges", "start"])),
            OperationKind::Check => ("checking", Call::new(Method::POST, &["checks", "start"])),
            OperationKind::Sync => ("syncing", Call::new(Method::POST, &["syncs"])),
            _ => ("publishing", Self::post(session, "pull-request")),
        };
        if kind != OperationKind::PullRequest {
            body["sessions"] = json!([session.id]);
        }
        // What the agent asks meanwhile shows in the list, like any other approval.
        body["attended"] = true.into();
        Ok(Self::on(session, doing, keyed(client, call, body)?, Then::Follow))
    }

    pub fn preview_archive(session: &Session) -> Self {
        let call = Self::post(session, "archive").body(json!({"dry_run": true})).repeatable();
        Self::on(session, "looking at", call, Then::AskToArchive)
    }

    pub async fn send(&self, client: &Client) -> Result<Done> {
        let call = self.call.clone();
        Ok(match &self.then {
            Then::Say(text) => {
                client.call::<Value>(call).await.map(|_| Done::Said(text.clone()))?
            }
            Then::Sent(name) => Done::Said(format!(
                "sent turn {} to {name}",
                client.call::<Turn>(call).await?.number
            )),
            Then::Follow => Done::Started(client.call(call).await?),
            Then::Open => Done::Open(client.call(call).await?),
            Then::AskToArchive => Done::WouldArchive(client.call(call).await?),
        })
    }
}

/// How the operation ended, once it has.
pub async fn outcome_of(client: Client, mut operation: Operation) -> Result<String> {
    while operation.ended_at.is_none() {
        operation =
            client.call(operation::get(operation.id.as_str()).query("wait", Some(50))).await?;
    }
    let errors = operation
        .merged
        .iter()
        .map(|it| &it.error)
        .chain(operation.synced.iter().map(|it| &it.error));
    if let Some(error) = errors.chain([&operation.error]).flatten().next() {
        let summary = view::operation::summary(&operation);
        return Err(Error { message: format!("{summary}: {}", error.message), ..error.clone() });
    }
    let plain = Palette::for_stream(false);
    Ok(match (operation.kind, operation.sessions.first()) {
        (OperationKind::Merge | OperationKind::Check, _) => merge::describe(&operation, plain),
        (OperationKind::Sync, _) => view::remotes::synced(&operation.synced, plain),
        (_, Some(session)) => {
            let pull = client.summary(session.id.as_str()).await?.pull_request;
            pull.map_or(view::operation::summary(&operation), |pull| {
                format!("{} has the pull request {}", session.name, pull.url)
            })
        }
        (_, None) => view::operation::summary(&operation),
    })
}
