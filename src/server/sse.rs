//! Responses of server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt, stream};

use super::{App, access::Caller};

pub const EVENT_STREAM: &str = "text/event-stream";
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Sends `batches` until they end or the caller's token does. The next batch is read only when the
/// client has taken the last, so a slow one costs nothing.
pub fn respond(
    app: App,
    caller: Caller,
    batches: impl Stream<Item = String> + Send + 'static,
) -> Response {
    let in_use = app.in_use.clone();
    let batches = Box::pin(batches.take_until(async move { caller.revocation(&app).await }));
    let body = stream::unfold((batches, in_use), async |(mut batches, in_use)| {
        let batch = tokio::time::timeout(KEEP_ALIVE, batches.next())
            .await
            .unwrap_or(Some(":\n\n".to_owned()));
        Some((Ok::<_, Infallible>(batch?), (batches, in_use)))
    });
    ([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(body)).into_response()
}
