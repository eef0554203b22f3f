//! Sending prompts, and starting, cancelling and retrying turns.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Reference},
    failure::JsonResult,
};
use crate::{
    authority::{Action, Subject},
    model::{self, Environment, NewTurn, Session, Time, Turn},
};

/// Send a prompt. The answer comes once the turn is accepted.
#[utoipa::path(post, path = "/v1/sessions/{id}/turns", operation_id = "sendTurn",
    params(Reference, CwdQuery), request_body = NewTurn, responses((status = OK, body = Turn)))]
pub async fn send(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(turn): Body<NewTurn>,
) -> JsonResult<Turn> {
    Ok(Json(app.host.send_as(&bearer.principal(), &id, turn).await?))
}

/// One turn.
#[utoipa::path(get, path = "/v1/sessions/{id}/turns/{turn}", operation_id = "getTurn",
    params(Reference, CwdQuery, ("turn" = u32, Path)), responses((status = OK, body = Turn)))]
pub async fn show(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, turn)): Path<(String, u32)>,
) -> JsonResult<Turn> {
    Ok(Json(app.host.turn(&id, turn).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The caller's whole environment, as for a turn.
    pub environment: Option<Environment>,
}

/// The host, for a request that brings the caller's environment. A run's is never taken.
pub fn host_with(
    app: &App,
    bearer: &Bearer,
    environment: Option<Environment>,
) -> model::Result<crate::Host> {
    app.host.with_environment(bearer.to_adopt(environment))
}

/// Start a draft.
#[utoipa::path(post, path = "/v1/sessions/{id}/start", operation_id = "startSession",
    params(Reference, CwdQuery), request_body = Option<Start>, responses((status = OK, body = Session)))]
pub async fn start(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(start): Body<Start>,
) -> JsonResult<Session> {
    let host = host_with(&app, &bearer, start.environment)?;
    host.start(&id, false).await?;
    Ok(Json(host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// The turn to cancel or withdraw. Default: the one in progress.
    turn: Option<u32>,
}

/// End a turn, and keep the run. The answer does not wait for the turn's end.
#[utoipa::path(post, path = "/v1/sessions/{id}/cancel", operation_id = "cancelTurn",
    params(Reference, CwdQuery), request_body = Option<Cancel>, responses((status = OK, body = Session)))]
pub async fn cancel(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(cancel): Body<Cancel>,
) -> JsonResult<Session> {
    app.host.cancel(&id, cancel.turn).await?;
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// When. Default: now.
    at: Option<Time>,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// After a failure, carry on with the failed turn's prompt and release the queue.
#[utoipa::path(post, path = "/v1/sessions/{id}/retry", operation_id = "retryTurn",
    params(Reference, CwdQuery), request_body = Option<Retry>, responses((status = OK, body = Session)))]
pub async fn retry(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(retry): Body<Retry>,
) -> JsonResult<Session> {
    let host = host_with(&app, &bearer, retry.environment)?;
    match retry.at {
        Some(at) => host.retry_at(&id, at).await?,
        None => drop(host.retry(&id).await?),
    }
    Ok(Json(host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fence {
    /// Whether prompts are to be refused with `edit_retry_in_progress`.
    fenced: bool,
}

/// Raise or lift the history fence.
#[utoipa::path(put, path = "/v1/sessions/{id}/fence", operation_id = "fenceHistory",
    params(Reference, CwdQuery), request_body = Fence, responses((status = OK, body = Session)))]
pub async fn fence(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(fence): Body<Fence>,
) -> JsonResult<Session> {
    app.host.fence_history(&id, fence.fenced).await?;
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    /// The agent that takes over.
    agent: String,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// Go on in the same workspace with another agent, which gets a recap.
#[utoipa::path(post, path = "/v1/sessions/{id}/handoff", operation_id = "handOffSession",
    params(Reference, CwdQuery), request_body = Handoff, responses((status = OK, body = Session)))]
pub async fn hand_off(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(to): Body<Handoff>,
) -> JsonResult<Session> {
    let request = Action::HandOff.with(Subject::Agent(&id, &to.agent));
    app.host.authorize(&bearer.principal(), request).await?;
    let host = host_with(&app, &bearer, to.environment)?;
    host.hand_off(&id, &to.agent).await?;
    Ok(Json(host.session(&id).await?))
}
