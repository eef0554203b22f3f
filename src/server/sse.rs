//! Responses of server-sent events.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use tokio::time::timeout;

use super::{
    App,
    access::Bearer,
    sharing::{Copies, Writes},
};

pub const EVENT_STREAM: &str = "text/event-stream";
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Sends `batches` until they end or the caller's token does. An item's event has the id that `id`
/// gives it. More are read only as the client takes them, so a slow client costs nothing.
pub fn respond<T: Serialize + Send + 'static>(
    app: App,
    caller: Bearer,
    batches: impl Stream<Item = Vec<T>> + Send + 'static,
    id: fn(&T) -> Option<u64>,
) -> Response {
    let (in_use, served) = (app.in_use.token(), app.clone());
    let batches = batches.take_until(async move {
        // The stream counts as a client for as long as it is open.
        let _in_use = in_use;
        caller.revocation(&app).await;
    });
    let writes = stream::unfold(Box::pin(batches), move |mut batches| {
        let app = served.clone();
        async move {
            let writes = match timeout(KEEP_ALIVE, batches.next()).await {
                Ok(batch) => encode(batch?, id, &app.large_events)
                    .inspect_err(|error| tracing::error!(%error, "could not encode an event"))
                    .ok()?,
                Err(_) => vec![Bytes::from_static(b":\n\n")],
            };
            Some((stream::iter(writes), batches))
        }
    });
    let headers = [(header::CONTENT_TYPE, EVENT_STREAM), (header::CACHE_CONTROL, "no-cache")];
    (headers, Body::from_stream(writes.flatten().map(Ok::<_, std::convert::Infallible>)))
        .into_response()
}

/// Compact JSON has no line break, so each item is one line of data.
fn encode<T: Serialize>(
    batch: Vec<T>,
    id: fn(&T) -> Option<u64>,
    copies: &Copies,
) -> serde_json::Result<Vec<Bytes>> {
    let mut writes = Writes::new(copies);
    for item in batch {
        if let Some(id) = id(&item) {
            writes.push(&format!("id: {id}\n"));
        }
        writes.push("data: ");
        writes.push_shared(serde_json::to_string(&item)?);
        writes.push("\n\n");
    }
    Ok(writes.finish())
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

    #[test]
    fn a_batch_is_one_write_but_for_large_events_which_are_shared() {
        let copies = Copies::default();
        assert_eq!(
            encode(vec![1, 2], |_| Some(7), &copies).unwrap(),
            ["id: 7\ndata: 1\n\nid: 7\ndata: 2\n\n"]
        );
        let [one, other] =
            [(); 2].map(|()| encode(vec!["x".repeat(1 << 20)], |_| None, &copies).unwrap());
        assert_eq!((one.len(), one[1].as_ptr()), (3, other[1].as_ptr()));
    }
}
