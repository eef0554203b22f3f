//! Tools that read. An answer goes into a model's context, so each is small and can be paged.

use axum::extract::State;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    asker::{Asker, answered},
    tools::Tool,
};
use crate::{
    authority::Action,
    model::{Error, EventKind, Result, Session, head},
    server::{access::Bearer, extract::Query, search, sessions},
};

pub const PAGE_BYTES: usize = 24 * 1024;
const PAGE_EVENTS: usize = 500;
const PAGE_SESSIONS: usize = 100;
const LISTED_FILES: usize = 200;
/// Of a prompt, a title or a message.
const EXCERPT_BYTES: usize = 1024;

pub fn summary(session: &Session) -> Value {
    let pending = session.pending.iter().map(|approval| head(&approval.tool.title, EXCERPT_BYTES));
    let questions =
        session.questions.iter().map(|it| head(&it.summary(), EXCERPT_BYTES).to_owned());
    json!({
        "id": session.id,
        "name": session.name,
        "agent": session.agent,
        "status": session.status,
        "live": session.live,
        "title": session.title,
        "parent": session.parent,
        "path": session.workspace.path,
        "branch": session.workspace.repos.first().map(|repo| &repo.branch),
        "blocked": session.blocked.as_ref().map(|blocked| &blocked.message),
        "pending": pending.collect::<Vec<_>>(),
        "questions": questions.collect::<Vec<_>>(),
        "goal": session.goal.as_ref().map(|goal| {
            let error = goal.error.as_ref().map(|error| head(&error.message, EXCERPT_BYTES));
            json!({"status": goal.status, "round": goal.round, "error": error})
        }),
    })
}

/// Read a session's state and a page of its transcript: prompts, replies, tool calls and notices.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadSession {
    /// Its name or id.
    session: String,
    /// Begin at this turn.
    turn: Option<u32>,
    /// The `next` of the page before.
    after: Option<u64>,
}

impl Tool for ReadSession {
    const NAME: &str = "read_session";
    const ACTION: Action = Action::ReadSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let (host, id) = (&asker.app.host, asker.session(Self::ACTION, &self.session).await?);
        let after = match (self.after, self.turn) {
            (None, Some(turn)) => host.turn(&id, turn).await?.after_seq,
            (after, _) => after.unwrap_or(0),
        };
        let page = host.events(&id, after, PAGE_EVENTS).await?;
        let (mut entries, mut room, mut next) = (Vec::new(), PAGE_BYTES, page.next);
        for event in page.items {
            let (mut entry, unread) = match &event.kind {
                EventKind::Text { text } => {
                    let part = head(text, room);
                    (json!({"kind": "text", "text": part}), text.len() - part.len())
                }
                other => (outline(other), 0),
            };
            if entry.is_null() {
                continue;
            }
            entry["turn"] = json!(event.turn);
            room = room.saturating_sub(entry.to_string().len());
            entries.push(entry);
            if room == 0 || unread > 0 {
                // Text advances the cursor by its length, so a page can end inside it.
                next = Some(event.seq.saturating_sub(unread as u64));
                break;
            }
        }
        let session = summary(&host.session(&id).await?);
        Ok(json!({"session": session, "transcript": entries, "next": next}))
    }
}

/// Null for what a reader can do without.
fn outline(kind: &EventKind) -> Value {
    let cut = |text: &str| head(text, EXCERPT_BYTES).to_owned();
    match kind {
        EventKind::Prompt { text, .. } => json!({"kind": "prompt", "text": cut(text)}),
        EventKind::Tool { tool, .. } => {
            json!({"kind": "tool", "text": cut(&tool.title), "status": tool.status})
        }
        EventKind::QuestionAsked(asked) => {
            json!({"kind": "question", "text": cut(&asked.summary())})
        }
        EventKind::Notice { message, .. } => json!({"kind": "notice", "text": cut(message)}),
        EventKind::TurnEnded { status, error, .. } => {
            let why = error.as_ref().map(|error| cut(&error.message));
            json!({"kind": "turn_ended", "status": status, "text": why})
        }
        _ => Value::Null,
    }
}

/// See a session's changes that have not been merged, committed or not, as a unified diff.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDiff {
    /// Its name or id. Default: your own session.
    session: Option<String>,
    /// Only what this turn changed.
    turn: Option<u32>,
    /// The `next` of the page before.
    after: Option<usize>,
}

impl Tool for GetDiff {
    const NAME: &str = "get_diff";
    const ACTION: Action = Action::ReadSession;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session_or_own(Self::ACTION, self.session.as_deref()).await?;
        let diff = asker.app.host.diff(&id, self.turn).await?;
        let start = self.after.unwrap_or(0);
        let rest = diff.patch.get(start..);
        let rest = rest.ok_or_else(|| Error::invalid("`after` is not a place in this diff"))?;
        let patch = head(rest, PAGE_BYTES);
        let files = diff.files.iter().take(if start == 0 { LISTED_FILES } else { 0 });
        Ok(json!({
            "files": files.collect::<Vec<_>>(),
            "file_count": diff.files.len(),
            "patch": patch,
            "next": (patch.len() < rest.len()).then_some(start + patch.len()),
        }))
    }
}

/// List this project's sessions, newest first. A session sees itself and those that it started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSessions {
    /// The `next` of the page before.
    after: Option<u64>,
}

impl Tool for ListSessions {
    const NAME: &str = "list_sessions";
    const ACTION: Action = Action::ListSessions;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let listing = sessions::Listing::page(asker.cwd.clone(), self.after, PAGE_SESSIONS);
        let listed = sessions::list(State(asker.app.clone()), asker.bearer.clone(), Query(listing));
        let page = answered(listed.await)?;
        Ok(
            json!({"sessions": page.items.iter().map(summary).collect::<Value>(), "next": page.next}),
        )
    }
}

/// Search the prompts, replies and tool titles of this project's sessions, newest first. A session
/// finds itself and those that it started. Give a hit's `after` to read_session to read from there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchSessions {
    /// Plain words, all of which a message must have.
    query: String,
    /// The `next` of the page before.
    after: Option<u64>,
}

impl Tool for SearchSessions {
    const NAME: &str = "search_sessions";
    const ACTION: Action = Action::ListSessions;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let (q, cwd, after) = (self.query, asker.cwd.clone(), self.after);
        let words = search::Words { q, cwd, session: None, after, limit: None };
        let found = search::search(State(asker.app.clone()), asker.bearer.clone(), Query(words));
        let found = answered(found.await)?;
        let hits = found.items.iter().map(|hit| {
            let text: String = hit.snippet.iter().map(|part| part.text.as_str()).collect();
            json!({
                "session": hit.session,
                "name": hit.name,
                "kind": hit.kind,
                "turn": hit.turn,
                "after": hit.after_seq,
                "text": head(&text, EXCERPT_BYTES),
            })
        });
        Ok(json!({"hits": hits.collect::<Value>(), "next": found.next, "indexing": found.indexing}))
    }
}

/// List the agents that a session can run, and which of them are ready.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAgents {}

impl Tool for ListAgents {
    const NAME: &str = "list_agents";
    const ACTION: Action = Action::ListAgents;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let host = &asker.app.host;
        let env = match (&asker.bearer, asker.environment()) {
            (Bearer::Run(scope), _) => host.environment_of(&scope.session).await,
            (_, Some(env)) => env,
            (_, None) => host.environment().await,
        };
        Ok(json!({"agents": asker.app.profiles.agents(&env)?}))
    }
}
