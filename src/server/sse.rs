//! Responses of server-sent events.

use std::{future::ready, time::Duration};

use axum::{
    body::{Body, Bytes},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use tokio::task::yield_now;

use super::{App, access::Bearer};

pub const EVENT_STREAM: &str = "text/event-stream";
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// The events of a batch go out in one write, up to this many.
const EVENTS_PER_WRITE: usize = 256;

/// Sends `batches` until they end or the caller's token does. An item's event has the id that `id`
/// gives it. More are read only as the client takes them, so a slow client costs nothing.
pub fn respond<T: Serialize + Send + 'static>(
    app: App,
    caller: Bearer,
    batches: impl Stream<Item = Vec<T>> + Send + 'static,
    id: fn(&T) -> Option<u64>,
) -> Response {
    let in_use = app.in_use.token();
    let batches = batches.take_until(async move {
        // The stream counts as a client for as long as it is open.
        let _in_use = in_use;
        caller.revocation(&app).await;
    });
    encode(batches, id)
}

fn encode<T: Serialize + Send + 'static>(
    batches: impl Stream<Item = Vec<T>> + Send + 'static,
    id: fn(&T) -> Option<u64>,
) -> Response {
    // A batch is bounded in bytes and a write is not, so the pause ends the write with its batch.
    let pause = || stream::once(yield_now()).filter_map(|()| ready(None));
    let items = batches.flat_map(move |batch| stream::iter(batch).chain(pause()));
    let events = items.map(move |item| {
        let event =
            id(&item).into_iter().fold(Event::default(), |event, id| event.id(id.to_string()));
        // One write of the whole text is quicker than `json_data`, which scans each token apart.
        let json = serde_json::to_string(&item);
        json.map(|json| event.data(json))
            .inspect_err(|error| tracing::error!(%error, "could not encode an event"))
    });
    let response = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    response.into_response().map(|body| {
        let frames = body.into_data_stream().ready_chunks(EVENTS_PER_WRITE);
        Body::from_stream(frames.map(|frames| {
            frames.into_iter().collect::<Result<Vec<Bytes>, _>>().map(|frames| frames.concat())
        }))
    })
}

/// Logs why a stream ends. Its client reconnects, and gets the error then if it lasts.
pub fn or_end<T>(outcome: crate::Result<T>) -> Option<T> {
    use crate::model::Code::{DaemonUnavailable, NotFound};
    match &outcome {
        Err(error) if matches!(error.code, DaemonUnavailable | NotFound) => {
            tracing::debug!(%error, "a stream has ended");
        }
        Err(error) => tracing::warn!(%error, "a stream has failed"),
        Ok(_) => {}
    }
    outcome.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn batches_that_are_all_ready_get_a_write_each() {
        let response = encode(stream::iter([vec![1, 2], vec![3]]), |_| None);
        let writes: Vec<_> =
            response.into_body().into_data_stream().map(Result::unwrap).collect().await;
        assert_eq!(writes, ["data: 1\n\ndata: 2\n\n", "data: 3\n\n"]);
    }
}
