//! Sending prompts, steering turns and answering approvals.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    App,
    access::{Caller, Owner, Person},
    extract::{Body, Path, Reference, Target, Whereabouts},
    failure::Answer,
};
use crate::model::{self, ApprovalOption, Environment, NewTurn, Session, SessionId, Time, Turn};

/// Send a prompt. The answer comes once the turn is accepted.
#[utoipa::path(post, path = "/v1/sessions/{id}/turns", operation_id = "sendTurn",
    params(Reference, Whereabouts), request_body = NewTurn, responses((status = OK, body = Turn)))]
pub async fn send(
    State(app): State<App>,
    caller: Caller,
    Target(id): Target,
    Body(mut turn): Body<NewTurn>,
) -> Answer<Turn> {
    if let Caller::Run(scope) = &caller {
        app.host.check_may_send(scope, &id, &turn).await?;
        turn.mcp_servers = None;
    }
    turn.environment = caller.to_adopt(turn.environment);
    Ok(Json(app.host.send(&id, turn).await?))
}

/// One turn.
#[utoipa::path(get, path = "/v1/sessions/{id}/turns/{turn}", operation_id = "getTurn",
    params(Reference, Whereabouts, ("turn" = u32, Path)), responses((status = OK, body = Turn)))]
pub async fn show(
    State(app): State<App>,
    Target(id): Target,
    Path((_, turn)): Path<(String, u32)>,
) -> Answer<Turn> {
    Ok(Json(app.host.turn(&id, turn).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The caller's whole environment, as for a turn.
    pub environment: Option<Environment>,
}

pub fn adopt_environment(
    app: &App,
    caller: &Caller,
    id: &SessionId,
    environment: Option<Environment>,
) -> model::Result<()> {
    let environment = caller.to_adopt(environment);
    environment.iter().try_for_each(Environment::check)?;
    app.host.update_environment(id, environment, Environment::default());
    Ok(())
}

/// Start a draft.
#[utoipa::path(post, path = "/v1/sessions/{id}/start", operation_id = "startSession",
    params(Reference, Whereabouts), request_body = Option<Start>, responses((status = OK, body = Session)))]
pub async fn start(
    State(app): State<App>,
    caller: Caller,
    Target(id): Target,
    Body(start): Body<Start>,
) -> Answer<Session> {
    adopt_environment(&app, &caller, &id, start.environment)?;
    app.host.start(&id, false).await?;
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// The turn to cancel or withdraw. Default: the one in progress.
    turn: Option<u32>,
}

/// End a turn, and keep the run. The answer does not wait for the turn's end.
#[utoipa::path(post, path = "/v1/sessions/{id}/cancel", operation_id = "cancelTurn",
    params(Reference, Whereabouts), request_body = Option<Cancel>, responses((status = OK, body = Session)))]
pub async fn cancel(
    State(app): State<App>,
    Target(id): Target,
    Body(cancel): Body<Cancel>,
) -> Answer<Session> {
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
    params(Reference, Whereabouts), request_body = Option<Retry>, responses((status = OK, body = Session)))]
pub async fn retry(
    State(app): State<App>,
    caller: Caller,
    Target(id): Target,
    Body(retry): Body<Retry>,
) -> Answer<Session> {
    adopt_environment(&app, &caller, &id, retry.environment)?;
    match retry.at {
        Some(at) => app.host.retry_at(&id, at).await?,
        None => drop(app.host.retry(&id).await?),
    }
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Choose {
    /// An option's id, or a kind such as `allow_once`.
    option: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Answered {
    /// The approval.
    pub id: String,
    /// The option chosen; none if it was refused and the agent offered no option for that.
    pub option: Option<ApprovalOption>,
}

/// Answer an approval. A second answer is refused with 409.
#[utoipa::path(post, path = "/v1/sessions/{id}/approvals/{request}", operation_id = "answerApproval",
    params(Reference, Whereabouts, ("request" = String, Path)), request_body = Choose,
    responses((status = OK, body = Answered)))]
pub async fn answer(
    State(app): State<App>,
    _: Person,
    Target(id): Target,
    Path((_, request)): Path<(String, String)>,
    Body(choice): Body<Choose>,
) -> Answer<Answered> {
    let (id, option) =
        app.host.answer(&id, Some(&request), model::Answer::Option(choice.option)).await?;
    Ok(Json(Answered { id, option }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fence {
    /// Whether prompts are to be refused with `edit_retry_in_progress`.
    fenced: bool,
}

/// Raise or lift the history fence.
#[utoipa::path(put, path = "/v1/sessions/{id}/fence", operation_id = "fenceHistory",
    params(Reference, Whereabouts), request_body = Fence, responses((status = OK, body = Session)))]
pub async fn fence(
    State(app): State<App>,
    _: Owner,
    Target(id): Target,
    Body(fence): Body<Fence>,
) -> Answer<Session> {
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
    params(Reference, Whereabouts), request_body = Handoff, responses((status = OK, body = Session)))]
pub async fn hand_off(
    State(app): State<App>,
    caller: Caller,
    Target(id): Target,
    Body(to): Body<Handoff>,
) -> Answer<Session> {
    adopt_environment(&app, &caller, &id, to.environment)?;
    app.host.hand_off(&id, &to.agent).await?;
    Ok(Json(app.host.session(&id).await?))
}
