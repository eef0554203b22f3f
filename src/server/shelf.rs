//! Putting sessions away and bringing them back.

use std::{path::PathBuf, time::Duration};

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::JsonResult,
};
use crate::model::{Session, Shelved};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    /// Only say which ignored files would go.
    #[serde(default)]
    dry_run: bool,
}

/// Stop a session and put it away. Its worktree's work is kept in a git ref.
#[utoipa::path(post, path = "/v1/sessions/{id}/archive", operation_id = "archiveSession",
    params(Reference, CwdQuery), request_body = Option<Archive>, responses((status = OK, body = Shelved)))]
pub async fn archive(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<Archive>,
) -> JsonResult<Shelved> {
    Ok(Json(if how.dry_run {
        app.host.would_shelve(&id).await?
    } else {
        app.host.archive(&id).await?
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Removal {
    /// Remove it though it has unmerged work.
    force: Option<bool>,
}

/// Archive a session, delete its branch and hide it. It can be restored until it is pruned.
#[utoipa::path(delete, path = "/v1/sessions/{id}", operation_id = "removeSession",
    params(Reference, CwdQuery, Removal), responses((status = OK, body = Shelved)))]
pub async fn remove(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Query(how): Query<Removal>,
) -> JsonResult<Shelved> {
    Ok(Json(app.host.remove(&id, how.force == Some(true)).await?))
}

/// Bring an archived or removed session back, with its worktree at the same path. For a current
/// session, repair a worktree that is damaged.
#[utoipa::path(post, path = "/v1/sessions/{id}/restore", operation_id = "restoreSession",
    params(Reference, CwdQuery), responses((status = OK, body = Session)))]
pub async fn restore(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Session> {
    Ok(Json(app.host.restore(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    /// Only sessions in the placement of this directory.
    #[schema(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    /// Only those removed at least this long ago, such as `30d`.
    #[serde(default, deserialize_with = "crate::model::duration")]
    #[schema(value_type = Option<crate::model::Span>)]
    older_than: Option<Duration>,
    /// Also those that were removed as merged, and whose target has lost their work since.
    #[serde(default)]
    force: bool,
}

/// Delete removed sessions for good, with their history and the refs that keep their work.
#[utoipa::path(post, path = "/v1/prune", operation_id = "pruneSessions",
    request_body = Option<Prune>, responses((status = OK, body = Vec<Session>)))]
pub async fn prune(State(app): State<App>, Body(which): Body<Prune>) -> JsonResult<Vec<Session>> {
    let placement = match which.cwd {
        Some(cwd) => Some(app.host.placement(&cwd).await?.key),
        None => None,
    };
    let older_than = which.older_than.unwrap_or_default();
    Ok(Json(match which.force {
        true => app.host.force_prune(placement, older_than).await?,
        false => app.host.prune(placement, older_than).await?,
    }))
}
