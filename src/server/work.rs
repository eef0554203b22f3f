//! Reviewing, landing and retracting a session's work.

use std::path::PathBuf;

use axum::{Json, extract::State};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::JsonResult,
    sessions::resolve_all,
    turns::host_with,
};
use crate::model::{
    self, Allow, Check, Diff, DiffQuery, DiffSide, Environment, Merge, Merged, Pushed, Rewind,
    Rewound, SessionId, Trusted,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Extent {
    /// Only what this turn changed.
    turn: Option<u32>,
    /// Only the files: `patch` is empty.
    stat: Option<bool>,
    /// Compare with this other session's files, and not with where the work began.
    from: Option<String>,
    /// Only these files, directories or patterns, from the repository's root: one on each line.
    paths: Option<String>,
}

/// A session's changes that have not landed, committed or not.
#[utoipa::path(get, path = "/v1/sessions/{id}/diff", operation_id = "getDiff",
    params(Reference, CwdQuery, Extent), responses((status = OK, body = Diff)))]
pub async fn diff(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Query(here): Query<CwdQuery>,
    Query(extent): Query<Extent>,
) -> JsonResult<Diff> {
    let from = other_session(&app, &bearer, extent.from, &here).await?;
    let paths = extent.paths.iter().flat_map(|paths| paths.lines()).map(str::to_owned).collect();
    let query = DiffQuery { turn: extent.turn, from, paths, stat: extent.stat == Some(true) };
    Ok(Json(app.host.diff_with(&id, query).await?))
}

async fn other_session(
    app: &App,
    bearer: &Bearer,
    named: Option<String>,
    here: &CwdQuery,
) -> crate::Result<Option<SessionId>> {
    let Some(named) = named else { return Ok(None) };
    let (principal, read) = (bearer.principal(), crate::authority::Action::ReadSession);
    Ok(Some(
        AuthorizedSession::resolve(app, &principal, read, &named, here.cwd.as_deref()).await?.0,
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WhichFile {
    /// From the repository's root.
    path: String,
    /// Before the changes, or after them.
    #[param(inline)]
    side: DiffSide,
    /// As for the diff.
    turn: Option<u32>,
    /// As for the diff.
    from: Option<String>,
}

/// In JSON, so that no browser takes an agent's file for a page of the daemon's.
#[derive(Serialize, ToSchema)]
pub struct FileContent {
    /// The bytes, in base64.
    data: String,
}

/// One file of at most 5 MiB, as it is on one side of the session's diff.
#[utoipa::path(get, path = "/v1/sessions/{id}/diff/file", operation_id = "getDiffFile",
    params(Reference, CwdQuery, WhichFile), responses((status = OK, body = FileContent)))]
pub async fn diff_file(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Query(here): Query<CwdQuery>,
    Query(file): Query<WhichFile>,
) -> JsonResult<FileContent> {
    let from = other_session(&app, &bearer, file.from, &here).await?;
    let query = DiffQuery { turn: file.turn, from, ..DiffQuery::default() };
    let bytes = app.host.diff_file(&id, query, &file.path, file.side).await?;
    Ok(Json(FileContent { data: BASE64_STANDARD.encode(bytes) }))
}

/// Land sessions one at a time. The answer has a result for each, and comes when the queue ends.
/// Meanwhile the check's output is in each session's events.
#[utoipa::path(post, path = "/v1/merges", operation_id = "mergeSessions",
    params(CwdQuery), request_body = Merge, responses((status = OK, body = Vec<Merged>)))]
pub async fn merge(
    State(app): State<App>,
    Query(here): Query<CwdQuery>,
    Body(mut how): Body<Merge>,
) -> JsonResult<Vec<Merged>> {
    resolve_all(&app, how.sessions.iter_mut().collect(), here.cwd.as_deref()).await?;
    Ok(Json(app.host.merge(how).await?))
}

/// Run the repository's check on each session merged with its target, and store the outcome. Nothing
/// lands. The answer is as for a merge that is a dry run.
#[utoipa::path(post, path = "/v1/checks", operation_id = "checkSessions",
    params(CwdQuery), request_body = Check, responses((status = OK, body = Vec<Merged>)))]
pub async fn check(
    State(app): State<App>,
    Query(here): Query<CwdQuery>,
    Body(mut how): Body<Check>,
) -> JsonResult<Vec<Merged>> {
    resolve_all(&app, how.sessions.iter_mut().collect(), here.cwd.as_deref()).await?;
    Ok(Json(app.host.check(how).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Push {
    /// The name of a remote. Default: the usual one.
    remote: Option<String>,
    /// Replace the remote's branch, unless it has commits that the session has never had.
    #[serde(default)]
    force: bool,
    /// What not to refuse.
    #[serde(default)]
    allow: Vec<Allow>,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// Push the session's branch.
#[utoipa::path(post, path = "/v1/sessions/{id}/push", operation_id = "pushBranch",
    params(Reference, CwdQuery), request_body = Option<Push>, responses((status = OK, body = Pushed)))]
pub async fn push(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(push): Body<Push>,
) -> JsonResult<Pushed> {
    let Push { remote, force, allow, environment } = push;
    let host = host_with(&app, &bearer, environment)?;
    Ok(Json(host.push_with(&id, model::Push { remote, force, allow }).await?))
}

/// Retract turns, put the files back, and send a prompt in their place.
#[utoipa::path(post, path = "/v1/sessions/{id}/rewind", operation_id = "rewindSession",
    params(Reference, CwdQuery), request_body = Option<Rewind>, responses((status = OK, body = Rewound)))]
pub async fn rewind(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<Rewind>,
) -> JsonResult<Rewound> {
    Ok(Json(app.host.rewind(&id, how).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    /// A directory of the project.
    #[schema(value_type = String)]
    cwd: PathBuf,
    /// If the project's checkout has no such file, accept the one that is committed on this branch.
    target: Option<String>,
}

/// Accept a project's `.hostler.toml`, exactly as it is now.
#[utoipa::path(post, path = "/v1/trust", operation_id = "trustProject",
    request_body = Trust, responses((status = OK, body = Trusted)))]
pub async fn trust(State(app): State<App>, Body(trust): Body<Trust>) -> JsonResult<Trusted> {
    Ok(Json(app.host.trust_for(&trust.cwd, trust.target.as_deref()).await?))
}
