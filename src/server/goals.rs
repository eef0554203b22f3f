//! Goals, and attempts at one task.

use axum::{
    Json,
    extract::{Path, State},
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::JsonResult,
    turns::host_with,
};
use crate::model::{Comparison, Environment, NewAttempts, ResumeGoal, Session};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GoalResumption {
    /// Its new bound. Default: the same, or 10 more if it has used them all.
    max_rounds: Option<u32>,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// Take up a goal that is exhausted, stuck or cancelled, or change the rounds of one that is running.
#[utoipa::path(post, path = "/v1/sessions/{id}/goal/resume", operation_id = "resumeGoal",
    params(Reference, CwdQuery), request_body = Option<GoalResumption>, responses((status = OK, body = Session)))]
pub async fn resume(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(GoalResumption { max_rounds, environment }): Body<GoalResumption>,
) -> JsonResult<Session> {
    host_with(&app, &bearer, environment)?.resume_goal(&id, ResumeGoal { max_rounds }).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Give one task to several agents or models, from one base. The answer comes once that is on
/// record. Its `operation` ends when all have, and the best has landed if that was asked.
#[utoipa::path(post, path = "/v1/attempts", operation_id = "startAttempts",
    request_body = NewAttempts, responses((status = OK, body = Comparison)))]
pub async fn start_attempts(
    State(app): State<App>,
    Body(new): Body<NewAttempts>,
) -> JsonResult<Comparison> {
    Ok(Json(app.host.start_attempts(new).await?))
}

/// Rank the attempts at a task. It runs no check and changes nothing.
#[utoipa::path(get, path = "/v1/attempts/{name}", operation_id = "compareAttempts",
    params(("name" = String, Path, description = "The task's name, or one of its attempts"), CwdQuery),
    responses((status = OK, body = Comparison)))]
pub async fn compare(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(here): Query<CwdQuery>,
) -> JsonResult<Comparison> {
    Ok(Json(app.host.compare(&name, here.cwd.as_deref()).await?))
}

/// Keep this attempt, and archive the others at its task.
#[utoipa::path(post, path = "/v1/sessions/{id}/pick", operation_id = "pickAttempt",
    params(Reference, CwdQuery), responses((status = OK, body = Comparison)))]
pub async fn pick(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Comparison> {
    Ok(Json(app.host.pick(&id).await?))
}
