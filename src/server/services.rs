//! The services of a session's workspace.

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    access::Caller,
    extract::{Body, Path, Query, Reference, Target, Whereabouts},
    failure::{Answer, Refusal},
    turns::Start,
};
use crate::model::{NewService, Service, ServiceLog, SessionId};

/// A session whose workspace's services the caller may control.
pub struct InWorkspace(SessionId);

impl FromRequestParts<App> for InWorkspace {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let Target(id) = Target::from_request_parts(parts, app).await?;
        if let Caller::Run(scope) = Caller::from_request_parts(parts, app).await? {
            app.host.check_own_workspace(&scope, &id).await?;
        }
        Ok(Self(id))
    }
}

/// The workspace's services, by name.
#[utoipa::path(get, path = "/v1/sessions/{id}/services", operation_id = "listServices",
    params(Reference, Whereabouts), responses((status = OK, body = Vec<Service>)))]
pub async fn list(State(app): State<App>, InWorkspace(id): InWorkspace) -> Answer<Vec<Service>> {
    Ok(Json(app.host.services(&id).await?))
}

/// Start a service. If one of that name runs, the same command does nothing and another is 409.
#[utoipa::path(post, path = "/v1/sessions/{id}/services", operation_id = "startService",
    params(Reference, Whereabouts), request_body = NewService, responses((status = OK, body = Service)))]
pub async fn start(
    State(app): State<App>,
    caller: Caller,
    InWorkspace(id): InWorkspace,
    Body(mut new): Body<NewService>,
) -> Answer<Service> {
    new.environment = caller.to_adopt(new.environment);
    Ok(Json(app.host.start_service(&id, new).await?))
}

/// End every process of a service.
#[utoipa::path(post, path = "/v1/sessions/{id}/services/{name}/stop", operation_id = "stopService",
    params(Reference, Whereabouts, ("name" = String, Path)), responses((status = OK, body = Service)))]
pub async fn stop(
    State(app): State<App>,
    InWorkspace(id): InWorkspace,
    Path((_, name)): Path<(String, String)>,
) -> Answer<Service> {
    Ok(Json(app.host.stop_service(&id, &name).await?))
}

/// End a service and start its command again.
#[utoipa::path(post, path = "/v1/sessions/{id}/services/{name}/restart", operation_id = "restartService",
    params(Reference, Whereabouts, ("name" = String, Path)), request_body = Option<Start>,
    responses((status = OK, body = Service)))]
pub async fn restart(
    State(app): State<App>,
    caller: Caller,
    InWorkspace(id): InWorkspace,
    Path((_, name)): Path<(String, String)>,
    Body(start): Body<Start>,
) -> Answer<Service> {
    let environment = caller.to_adopt(start.environment);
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
    params(Reference, Whereabouts, ("name" = String, Path), Offset), responses((status = OK, body = ServiceLog)))]
pub async fn log(
    State(app): State<App>,
    InWorkspace(id): InWorkspace,
    Path((_, name)): Path<(String, String)>,
    Query(offset): Query<Offset>,
) -> Answer<ServiceLog> {
    Ok(Json(app.host.service_log(&id, &name, offset.after.unwrap_or(0)).await?))
}
