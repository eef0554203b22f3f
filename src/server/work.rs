//! Reviewing, landing and retracting a session's work.

use std::path::PathBuf;

use axum::{Json, extract::State};
use serde::Deserialize;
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
    self, Allow, Check, Diff, Environment, Merge, Merged, Pushed, Rewind, Rewound, Trusted,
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
    if let Some(other) = &extent.from {
        if extent.turn.is_some() {
            return Err(model::Error::invalid("`turn` and `from` do not go together").into());
        }
        let (principal, read) = (bearer.principal(), crate::authority::Action::ReadSession);
        let other = AuthorizedSession::resolve(&app, &principal, read, other, here.cwd.as_deref());
        let mut diff = app.host.diff_between(&other.await?.0, &id).await?;
        diff.patch.retain(|_| extent.stat != Some(true));
        return Ok(Json(diff));
    }
    Ok(Json(match extent.stat {
        Some(true) => app.host.diff_stat(&id, extent.turn).await?,
        _ => app.host.diff(&id, extent.turn).await?,
    }))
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
