//! A run's terminal over a WebSocket, and takeovers.

use std::time::Duration;

use axum::{
    Json,
    extract::{
        State,
        ws::{Message, WebSocket, WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use serde::Deserialize;

use super::{
    App,
    access::{Bearer, token_ended},
    extract::{AuthorizedSession, Body, CwdQuery, Reference},
    failure::{ErrorBody, JsonResult, Refusal},
    turns::{Start, host_with},
};
use crate::{
    authority::Action,
    driver::Terminal,
    model::{Code, Error, Result, Session},
};

const MESSAGE_BYTES: usize = 1024 * 1024;
/// Proxies close a connection that is silent for a minute.
const PING_AFTER: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
struct Size {
    rows: u16,
    cols: u16,
}

/// A WebSocket on the terminal of the session's run. Binary messages are the terminal's bytes, both
/// ways, and the first draws the screen. The text `{"rows", "cols"}` resizes it. The last message
/// is the text `{"ended": true, "exited"}` or an error; `exited` is false if the program was
/// closed. Only the owner and `full` tokens can type or resize; others are ignored.
/// A browser offers the subprotocols `hostler` and `bearer.TOKEN`.
#[utoipa::path(get, path = "/v1/sessions/{id}/terminal", operation_id = "openTerminal",
    params(Reference, CwdQuery), responses((status = SWITCHING_PROTOCOLS)))]
pub async fn open(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let upgrade =
        upgrade.map_err(|error| Error::invalid(format!("this route is a WebSocket: {error}")))?;
    let may_type = app.host.allows(&bearer.principal(), Action::UseTerminal.on(&id)).await?;
    let mut terminal = app.host.terminal(&id).await?;
    let upgrade = upgrade
        .protocols(["hostler"])
        .max_message_size(MESSAGE_BYTES)
        .max_frame_size(MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(async move |mut socket| {
        let _in_use = app.in_use.token();
        let outcome = tokio::select! {
            outcome = relay(&mut socket, &mut terminal, may_type) => outcome,
            () = bearer.revocation(&app) => Err(token_ended()),
        };
        let last = outcome.map_or_else(
            |error| serde_json::json!(ErrorBody { error }),
            |()| serde_json::json!({"ended": true, "exited": terminal.has_exited()}),
        );
        let part = async {
            socket.send(last.to_string().into()).await?;
            socket.send(Message::Close(None)).await
        };
        let _ = tokio::time::timeout(PING_AFTER, part).await;
    }))
}

async fn relay(socket: &mut WebSocket, terminal: &mut Terminal, may_type: bool) -> Result<()> {
    let lost = |error: axum::Error| Error::invalid(format!("the WebSocket failed: {error}"));
    loop {
        tokio::select! {
            output = terminal.next() => match output? {
                Some(bytes) => socket.send(bytes.to_vec().into()).await.map_err(lost)?,
                None => return Ok(()),
            },
            message = socket.recv() => match message.transpose().map_err(lost)? {
                None | Some(Message::Close(_)) => return Err(Error::new(Code::Cancelled, "the client has left")),
                Some(Message::Binary(keys)) if may_type => terminal.type_keys(&keys).await,
                Some(Message::Text(text)) => {
                    let Size { rows, cols } = serde_json::from_str(&text).map_err(|error| Error::invalid(format!("that is no size: {error}")))?;
                    if may_type {
                        terminal.resize(rows, cols).await;
                    }
                }
                Some(_) => {}
            },
            () = tokio::time::sleep(PING_AFTER) => socket.send(Message::Ping(Default::default())).await.map_err(lost)?,
        }
    }
}

/// Hold the queue, and replace the run with the agent's own terminal interface on the same
/// conversation. The answer waits for the turn in progress.
#[utoipa::path(post, path = "/v1/sessions/{id}/takeover", operation_id = "takeOverSession",
    params(Reference, CwdQuery), request_body = Option<Start>, responses((status = OK, body = Session)))]
pub async fn take_over(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(start): Body<Start>,
) -> JsonResult<Session> {
    let host = host_with(&app, &bearer, start.environment)?;
    host.take_over(&id).await?;
    Ok(Json(host.session(&id).await?))
}
