//! Starting, replacing, inspecting and ending runs.

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Query, Reference},
    failure::{JsonResult, Refusal},
    turns::{Start, host_with},
};
use crate::{
    authority::Action,
    model::{Environment, McpServers, Process, Reprepare, Session},
};

/// End the run and withdraw the queued turns. The answer comes once that is confirmed.
#[utoipa::path(post, path = "/v1/sessions/{id}/stop", operation_id = "stopSession",
    params(Reference, CwdQuery), responses((status = OK, body = Session)))]
pub async fn stop(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Session> {
    app.host.stop(&id).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Make the session live without a prompt.
#[utoipa::path(post, path = "/v1/sessions/{id}/ensure", operation_id = "ensureSession",
    params(Reference, CwdQuery), request_body = Option<Start>, responses((status = OK, body = Session)))]
pub async fn ensure(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(start): Body<Start>,
) -> JsonResult<Session> {
    let host = host_with(&app, &bearer, start.environment)?;
    host.ensure(&id).await?;
    Ok(Json(host.session(&id).await?))
}

/// Replace an idle run with a newly prepared one.
#[utoipa::path(post, path = "/v1/sessions/{id}/reprepare", operation_id = "reprepareSession",
    params(Reference, CwdQuery), request_body = Option<Reprepare>, responses((status = OK, body = Session)))]
pub async fn reprepare(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<Reprepare>,
) -> JsonResult<Session> {
    app.host.reprepare_as(&bearer.principal(), &id, how).await?;
    Ok(Json(app.host.session(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Servers {
    servers: McpServers,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// Replace the caller's MCP servers, which are never stored. If they differ, an idle run is
/// replaced too.
#[utoipa::path(put, path = "/v1/sessions/{id}/mcp-servers", operation_id = "setMcpServers",
    params(Reference, CwdQuery), request_body = Servers, responses((status = OK, body = Session)))]
pub async fn set_mcp_servers(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(given): Body<Servers>,
) -> JsonResult<Session> {
    let host = host_with(&app, &bearer, given.environment)?;
    host.set_mcp_servers(&id, given.servers).await?;
    Ok(Json(host.session(&id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Detail {
    /// Include arguments, which can hold secrets. Only for the owner.
    args: Option<bool>,
}

/// The processes of the session's run, parents first.
#[utoipa::path(get, path = "/v1/sessions/{id}/processes", operation_id = "listProcesses",
    params(Reference, CwdQuery, Detail), responses((status = OK, body = Vec<Process>)))]
pub async fn processes(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Query(detail): Query<Detail>,
) -> JsonResult<Vec<Process>> {
    let with_args = detail.args == Some(true);
    if with_args {
        app.host.authorize(&bearer.principal(), Action::ReadProcessArguments.on(&id)).await?;
    }
    Ok(Json(app.host.processes(&id, with_args).await?))
}

/// Close one run without cancelling the session. A later run is not touched.
#[utoipa::path(post, path = "/v1/sessions/{id}/runs/{run}/release", operation_id = "releaseRun",
    params(Reference, CwdQuery, ("run" = u32, Path)), responses((status = OK, body = Session)))]
pub async fn release(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, run)): Path<(String, u32)>,
) -> JsonResult<Session> {
    app.host.release(&id, run).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Try a run's cleanup now, or join the try in progress.
#[utoipa::path(post, path = "/v1/sessions/{id}/runs/{run}/cleanup", operation_id = "cleanUpRun",
    params(Reference, CwdQuery, ("run" = u32, Path)), responses((status = OK, body = Session)))]
pub async fn cleanup(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, run)): Path<(String, u32)>,
) -> JsonResult<Session> {
    app.host.clean_up(&id, run).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Stop tracking the session's quarantined run, so that the session can run again.
#[utoipa::path(post, path = "/v1/sessions/{id}/forget-run", operation_id = "forgetQuarantinedRun",
    params(Reference, CwdQuery), responses((status = OK, body = Session)))]
pub async fn forget(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Session> {
    app.host.forget_quarantined_run(&id).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Close every run in a workspace, holding new launches back until that is done.
#[utoipa::path(post, path = "/v1/workspaces/{id}/disconnect", operation_id = "disconnectWorkspace",
    params(("id" = String, Path)), responses((status = NO_CONTENT)))]
pub async fn disconnect(
    State(app): State<App>,
    Path(id): Path<String>,
) -> Result<StatusCode, Refusal> {
    app.host.disconnect(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
