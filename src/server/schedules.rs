//! Tasks that recur.

use axum::{
    Json,
    extract::{Path, State},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, extract::Body, failure::JsonResult};
use crate::model::{NewSchedule, Schedule};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Name {
    /// The schedule's name.
    name: String,
}

/// List the schedules, oldest first.
#[utoipa::path(get, path = "/v1/schedules", operation_id = "listSchedules",
    responses((status = OK, body = Vec<Schedule>)))]
pub async fn list(State(app): State<App>) -> JsonResult<Vec<Schedule>> {
    Ok(Json(app.host.schedules().list()))
}

/// Add a schedule. To add the same one again changes nothing.
#[utoipa::path(post, path = "/v1/schedules", operation_id = "addSchedule",
    request_body = NewSchedule, responses((status = OK, body = Schedule)))]
pub async fn add(State(app): State<App>, Body(new): Body<NewSchedule>) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().add(new).await?))
}

/// Show one schedule.
#[utoipa::path(get, path = "/v1/schedules/{name}", operation_id = "getSchedule",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn show(State(app): State<App>, Path(Name { name }): Path<Name>) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().get(&name)?))
}

/// Fire it now, paused or not. The answer comes once its `last` firing has a session, or has failed.
#[utoipa::path(post, path = "/v1/schedules/{name}/run", operation_id = "runSchedule",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn run(State(app): State<App>, Path(Name { name }): Path<Name>) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().run(&name).await?))
}

/// Keep it from firing by itself. A firing in progress goes on.
#[utoipa::path(post, path = "/v1/schedules/{name}/pause", operation_id = "pauseSchedule",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn pause(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().pause(&name).await?))
}

/// Let it fire again. What it missed while it was paused is not caught up.
#[utoipa::path(post, path = "/v1/schedules/{name}/resume", operation_id = "resumeSchedule",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn resume(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().resume(&name).await?))
}

/// Delete it. Its sessions stay, and are no longer cleaned up.
#[utoipa::path(delete, path = "/v1/schedules/{name}", operation_id = "removeSchedule",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn remove(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().remove(&name).await?))
}

/// Take its last firing, if that failed, off the list of what needs a person.
#[utoipa::path(put, path = "/v1/schedules/{name}/dismissal", operation_id = "dismissFiring",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn dismiss(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().set_dismissed(&name, true).await?))
}

/// Undo the dismissal of its last firing.
#[utoipa::path(delete, path = "/v1/schedules/{name}/dismissal", operation_id = "undismissFiring",
    params(Name), responses((status = OK, body = Schedule)))]
pub async fn undismiss(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
) -> JsonResult<Schedule> {
    Ok(Json(app.host.schedules().set_dismissed(&name, false).await?))
}
