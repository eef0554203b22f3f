//! One stream of the changes to all sessions.

use std::time::Duration;

use axum::{extract::State, response::Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{App, access::Bearer, extract::Query, sse};
use crate::{
    Changes,
    authority::Action,
    model::{Session, SessionId},
};

/// The least time between two batches, in which a session's further changes become one.
const PACE: Duration = Duration::from_millis(100);

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Changes are followed from here on, so list the sessions now.
    Reset,
    /// A session is new or has changed.
    Session { session: Box<Session> },
    /// A session was removed.
    Removed { id: SessionId },
    /// An operation that has no session to show it on, such as a creation, has changed.
    Operations,
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Kinds {
    /// Also send changes of the kind `operations`.
    operations: Option<bool>,
}

/// The changes to all sessions that the caller reaches, as server-sent events. Each has the
/// session's latest state, so one that is missed does no harm.
#[utoipa::path(get, path = "/v1/changes", operation_id = "followChanges",
    params(Kinds), responses((status = OK, content((Change = "text/event-stream")))))]
pub async fn follow(
    State(app): State<App>,
    bearer: Bearer,
    Query(kinds): Query<Kinds>,
) -> Response {
    let state = (app.host.changes(), app.clone(), bearer.clone(), kinds);
    let batches = stream::unfold(state, async |(mut changes, app, bearer, kinds)| {
        Some((next_batch(&mut changes, &app, &bearer, kinds).await?, (changes, app, bearer, kinds)))
    });
    sse::respond(app, bearer, stream::once(async { vec![Change::Reset] }).chain(batches), |_| None)
}

async fn next_batch(
    changes: &mut Changes,
    app: &App,
    bearer: &Bearer,
    kinds: Kinds,
) -> Option<Vec<Change>> {
    let (principal, mut batch) = (bearer.principal(), Vec::new());
    while batch.is_empty() {
        tokio::time::sleep(PACE).await;
        let changed = changes.next_of_any_kind().await.ok()?;
        if changed.operations
            && kinds.operations == Some(true)
            && app.host.allows(&principal, Action::ReadOperations).await.ok()?
        {
            batch.push(Change::Operations);
        }
        for id in changed.sessions {
            if !app.host.allows(&principal, Action::ReadSession.on(&id)).await.ok()? {
                continue;
            }
            batch.push(match app.host.summary(&id).await.ok()? {
                Some(session) => Change::Session { session: Box::new(session) },
                None => Change::Removed { id },
            });
        }
    }
    Some(batch)
}
