//! The services of a session's workspace.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Query, Reference},
    failure::JsonResult,
    turns::Start,
};
use crate::model::{NewService, Service, ServiceLog};

/// The workspace's services, by name.
#[utoipa::path(get, path = "/v1/sessions/{id}/services", operation_id = "listServices",
    params(Reference, CwdQuery), responses((status = OK, body = Vec<Service>)))]
pub async fn list(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Vec<Service>> {
    Ok(Json(app.host.services(&id).await?))
}

/// Start a service. If one of that name runs, the same command does nothing and another is 409.
#[utoipa::path(post, path = "/v1/sessions/{id}/services", operation_id = "startService",
    params(Reference, CwdQuery), request_body = NewService, responses((status = OK, body = Service)))]
pub async fn start(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(mut new): Body<NewService>,
) -> JsonResult<Service> {
    new.environment = bearer.to_adopt(new.environment);
    Ok(Json(app.host.start_service(&id, new).await?))
}

/// End every process of a service.
#[utoipa::path(post, path = "/v1/sessions/{id}/services/{name}/stop", operation_id = "stopService",
    params(Reference, CwdQuery, ("name" = String, Path)), responses((status = OK, body = Service)))]
pub async fn stop(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, name)): Path<(String, String)>,
) -> JsonResult<Service> {
    Ok(Json(app.host.stop_service(&id, &name).await?))
}

/// Forget a service that is not running, and delete its log. The answer has those that are left.
#[utoipa::path(delete, path = "/v1/sessions/{id}/services/{name}", operation_id = "removeService",
    params(Reference, CwdQuery, ("name" = String, Path)), responses((status = OK, body = Vec<Service>)))]
pub async fn remove(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, name)): Path<(String, String)>,
) -> JsonResult<Vec<Service>> {
    app.host.remove_service(&id, &name).await?;
    Ok(Json(app.host.services(&id).await?))
}

/// End a service and start its command again.
#[utoipa::path(post, path = "/v1/sessions/{id}/services/{name}/restart", operation_id = "restartService",
    params(Reference, CwdQuery, ("name" = String, Path)), request_body = Option<Start>,
    responses((status = OK, body = Service)))]
pub async fn restart(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, name)): Path<(String, String)>,
    Body(start): Body<Start>,
) -> JsonResult<Service> {
    let environment = bearer.to_adopt(start.environment);
    Ok(Json(app.host.restart_service(&id, &name, environment).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Offset {
    /// The `next` of the part before.
    after: Option<u64>,
}

/// Part of a service's output.
#[utoipa::path(get, path = "/v1/sessions/{id}/services/{name}/log", operation_id = "getServiceLog",
    params(Reference, CwdQuery, ("name" = String, Path), Offset), responses((status = OK, body = ServiceLog)))]
pub async fn log(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, name)): Path<(String, String)>,
    Query(offset): Query<Offset>,
) -> JsonResult<ServiceLog> {
    Ok(Json(app.host.service_log(&id, &name, offset.after.unwrap_or(0)).await?))
}
