//! A session's transcript, as a page or as server-sent events.

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, CwdQuery, Query, Reference},
    failure::Refusal,
    sharing::Writes,
    sse::{self, EVENT_STREAM},
};
use crate::model::{Error, Event, Page};

const PAGE_EVENTS: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Cursor {
    /// The `seq` of the last event seen. `Last-Event-ID` takes its place.
    after: Option<u64>,
    /// The most in a page: no more than 1000.
    limit: Option<usize>,
    /// Have a running tool call grow by `tool_output` events, and not by its whole state again.
    pieces: Option<bool>,
}

/// A session's events. With `Accept: text/event-stream`, the stored ones and then the live ones,
/// each with its `seq` as its id; otherwise a page.
#[utoipa::path(get, path = "/v1/sessions/{id}/events", operation_id = "listEvents",
    params(Reference, CwdQuery, Cursor),
    responses((status = OK, content((Page<Event> = "application/json"), (String = "text/event-stream")))))]
pub async fn events(
    State(app): State<App>,
    caller: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Query(cursor): Query<Cursor>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(seq) => seq.to_str().ok().and_then(|seq| seq.trim().parse().ok()),
        None => cursor.after.or(Some(0)),
    };
    let after = after.ok_or_else(|| Error::invalid("Last-Event-ID is not an event's `seq`"))?;
    if !headers
        .get(header::ACCEPT)
        .is_some_and(|accept| accept.to_str().is_ok_and(|accept| accept.contains(EVENT_STREAM)))
    {
        let limit = cursor.limit.unwrap_or(PAGE_EVENTS).min(PAGE_EVENTS);
        let page = match cursor.pieces {
            Some(true) => app.host.events_in_pieces(&id, after, limit).await?,
            _ => app.host.events(&id, after, limit).await?,
        };
        return Ok(respond_with(&app, page)?);
    }
    let follower = app.host.follow(&id, after);
    let follower = if cursor.pieces == Some(true) { follower.in_pieces() } else { follower };
    let next =
        async |mut follower: crate::Follower| Some((sse::or_end(follower.next().await)?, follower));
    Ok(sse::respond(app.clone(), caller, stream::unfold(follower, next), |event| Some(event.seq)))
}

/// A page as JSON, whose large events are shared with other clients.
pub fn respond_with(app: &App, page: Page<Event>) -> crate::Result<Response> {
    let mut writes = Writes::new(&app.large_events);
    writes.push(r#"{"items":["#);
    for (index, event) in page.items.into_iter().enumerate() {
        writes.push(if index == 0 { "" } else { "," });
        writes.push_shared(
            serde_json::to_string(&event).map_err(|error| Error::io("encode an event", error))?,
        );
    }
    writes.push(&format!(r#"],"next":{}}}"#, serde_json::json!(page.next)));
    let writes = writes.finish().into_iter().map(Ok::<_, std::convert::Infallible>);
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(stream::iter(writes)))
        .into_response())
}
