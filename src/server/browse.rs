//! Reads for a client that shows a session without following it from the start.

use std::path::PathBuf;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Query, Reference},
    failure::JsonResult,
};
use crate::model::{Directories, Event, Page, Project, Prompt, ProposedSettings};

const PAGE_EVENTS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Backwards {
    /// A cursor, such as the `next` of the later page. Default: the end.
    before: Option<u64>,
    /// The most in a page: no more than 200.
    limit: Option<usize>,
}

/// The last events up to a cursor, oldest first. `next` is the `before` of the earlier page.
#[utoipa::path(get, path = "/v1/sessions/{id}/tail", operation_id = "listEventsBackwards",
    params(Reference, CwdQuery, Backwards), responses((status = OK, body = Page<Event>)))]
pub async fn tail(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Query(from): Query<Backwards>,
) -> Result<axum::response::Response, super::failure::Refusal> {
    let limit = from.limit.unwrap_or(PAGE_EVENTS).min(PAGE_EVENTS);
    let page = app.host.events_before(&id, from.before.unwrap_or(u64::MAX), limit).await?;
    Ok(super::events::respond_with(&app, page)?)
}

/// The latest `plan`, `usage`, `commands`, `options` and `settings` events.
#[utoipa::path(get, path = "/v1/sessions/{id}/standing", operation_id = "listStandingEvents",
    params(Reference, CwdQuery), responses((status = OK, body = Vec<Event>)))]
pub async fn standing(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Vec<Event>> {
    Ok(Json(app.host.standing_events(&id).await?))
}

/// A turn's whole prompt, queued or not.
#[utoipa::path(get, path = "/v1/sessions/{id}/turns/{turn}/prompt", operation_id = "getPrompt",
    params(Reference, CwdQuery, ("turn" = u32, Path)), responses((status = OK, body = Prompt)))]
pub async fn prompt(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, turn)): Path<(String, u32)>,
) -> JsonResult<Prompt> {
    Ok(Json(app.host.prompt(&id, turn).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Directory {
    /// An absolute directory.
    #[param(value_type = String)]
    cwd: PathBuf,
    /// Show the `.hostler.toml` that a merge into this branch would obey.
    target: Option<String>,
}

/// The repository that a directory is in, with its branches and its `.hostler.toml`.
#[utoipa::path(get, path = "/v1/project", operation_id = "getProject",
    params(Directory), responses((status = OK, body = Project)))]
pub async fn project(
    State(app): State<App>,
    Query(directory): Query<Directory>,
) -> JsonResult<Project> {
    Ok(Json(app.host.project_for(&directory.cwd, directory.target.as_deref()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Typed {
    /// The start of a path on the daemon's machine, which may begin with `~`. Default: the home.
    path: Option<String>,
}

/// The directories that complete a typed path.
#[utoipa::path(get, path = "/v1/directories", operation_id = "listDirectories",
    params(Typed), responses((status = OK, body = Directories)))]
pub async fn directories(
    State(app): State<App>,
    Query(typed): Query<Typed>,
) -> JsonResult<Directories> {
    Ok(Json(app.host.complete_directory(&typed.path.unwrap_or_default()).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Init {
    /// A directory in the project.
    #[schema(value_type = String)]
    cwd: PathBuf,
    /// Only propose it, and write nothing.
    #[serde(default)]
    dry_run: bool,
}

/// Write a `.hostler.toml` made from the project's lockfiles and scripts, unless it has one. The
/// file still has to be trusted.
#[utoipa::path(post, path = "/v1/project/init", operation_id = "initProject",
    request_body = Init, responses((status = OK, body = ProposedSettings)))]
pub async fn init(State(app): State<App>, Body(init): Body<Init>) -> JsonResult<ProposedSettings> {
    Ok(Json(app.host.propose_settings(&init.cwd, !init.dry_run).await?))
}
