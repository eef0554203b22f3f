//! Syncing with remotes, and pull requests.

use axum::{Json, extract::State};

use super::{
    App,
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::JsonResult,
    sessions::resolve_all,
};
use crate::model::{Describe, OpenPullRequest, Operation, Session, SettleComments, SyncSessions};

/// Start to bring sessions up to date with their targets and their remote branches, or to undo that.
/// The answer comes once it is on record. The operation's `synced` has a result for each session.
#[utoipa::path(post, path = "/v1/syncs", operation_id = "startSync",
    params(CwdQuery), request_body = SyncSessions, responses((status = OK, body = Operation)))]
pub async fn sync(
    State(app): State<App>,
    Query(here): Query<CwdQuery>,
    Body(mut how): Body<SyncSessions>,
) -> JsonResult<Operation> {
    resolve_all(&app, how.sessions.iter_mut().collect(), here.cwd.as_deref()).await?;
    Ok(Json(app.host.operations().start_sync(how).await?))
}

/// Start to give the session's work a title and a description: yours, or else its agent's. When the
/// operation has ended, they are in the session's `workspace.repos[0].description`.
#[utoipa::path(post, path = "/v1/sessions/{id}/description", operation_id = "startDescribe",
    params(Reference, CwdQuery), request_body = Option<Describe>, responses((status = OK, body = Operation)))]
pub async fn describe(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<Describe>,
) -> JsonResult<Operation> {
    Ok(Json(app.host.operations().start_describe(&id, how).await?))
}

/// Start to push the session's branch, and to open or update its one pull request. When the
/// operation has ended, that is the session's `pull_request`. Cancelling its `watch` operation ends a watch.
#[utoipa::path(post, path = "/v1/sessions/{id}/pull-request", operation_id = "startPullRequest",
    params(Reference, CwdQuery), request_body = Option<OpenPullRequest>, responses((status = OK, body = Operation)))]
pub async fn pull_request(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<OpenPullRequest>,
) -> JsonResult<Operation> {
    Ok(Json(app.host.operations().start_pull_request(&id, how).await?))
}

/// Give some of the session's `held_comments` to its agent, or drop them.
#[utoipa::path(post, path = "/v1/sessions/{id}/comments", operation_id = "settleComments",
    params(Reference, CwdQuery), request_body = Option<SettleComments>, responses((status = OK, body = Session)))]
pub async fn settle_comments(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<SettleComments>,
) -> JsonResult<Session> {
    app.host.settle_comments(&id, how).await?;
    Ok(Json(app.host.session(&id).await?))
}
