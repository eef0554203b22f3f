//! What a person notes about a session: its name, a dismissal, and comments on its diff.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Reference},
    failure::JsonResult,
    turns::host_with,
};
use crate::model::{Environment, NewReviewComment, Page, ReviewComment, Session, Turn};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// The new name.
    name: String,
}

/// Rename a session. Its branch and its directory keep their names.
#[utoipa::path(put, path = "/v1/sessions/{id}/name", operation_id = "renameSession",
    params(Reference, CwdQuery), request_body = Rename, responses((status = OK, body = Session)))]
pub async fn rename(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(Rename { name }): Body<Rename>,
) -> JsonResult<Session> {
    app.host.rename(&id, &name).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Take a session off the list of what needs a person, until its next turn.
#[utoipa::path(put, path = "/v1/sessions/{id}/dismissal", operation_id = "dismissSession",
    params(Reference, CwdQuery), responses((status = OK, body = Session)))]
pub async fn dismiss(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Session> {
    app.host.set_dismissed(&id, true).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// Undo a dismissal.
#[utoipa::path(delete, path = "/v1/sessions/{id}/dismissal", operation_id = "undismissSession",
    params(Reference, CwdQuery), responses((status = OK, body = Session)))]
pub async fn undismiss(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Session> {
    app.host.set_dismissed(&id, false).await?;
    Ok(Json(app.host.session(&id).await?))
}

/// The comments on a session's diff that have not been sent to its agent, oldest first.
#[utoipa::path(get, path = "/v1/sessions/{id}/review-comments", operation_id = "listReviewComments",
    params(Reference, CwdQuery), responses((status = OK, body = Page<ReviewComment>)))]
pub async fn comments(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Page<ReviewComment>> {
    Ok(Json(Page { items: app.host.review_comments(&id).await?, next: None }))
}

/// Save a review comment, under an id that the client chooses.
#[utoipa::path(put, path = "/v1/sessions/{id}/review-comments/{comment}", operation_id = "saveReviewComment",
    params(Reference, CwdQuery, ("comment" = String, Path)), request_body = NewReviewComment,
    responses((status = OK, body = ReviewComment)))]
pub async fn save_comment(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, comment_id)): Path<(String, String)>,
    Body(comment): Body<NewReviewComment>,
) -> JsonResult<ReviewComment> {
    Ok(Json(app.host.save_review_comment(&id, &comment_id, comment).await?))
}

/// Delete a review comment, if it is there. The answer has those that are left.
#[utoipa::path(delete, path = "/v1/sessions/{id}/review-comments/{comment}", operation_id = "deleteReviewComment",
    params(Reference, CwdQuery, ("comment" = String, Path)), responses((status = OK, body = Page<ReviewComment>)))]
pub async fn delete_comment(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, comment_id)): Path<(String, String)>,
) -> JsonResult<Page<ReviewComment>> {
    app.host.delete_review_comment(&id, &comment_id).await?;
    comments(State(app), AuthorizedSession(id)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendReview {
    /// An idempotency key. A repeat gives the first turn.
    key: Option<String>,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
}

/// Send all the review comments to the agent as one turn, and delete them.
#[utoipa::path(post, path = "/v1/sessions/{id}/review", operation_id = "sendReview",
    params(Reference, CwdQuery), request_body = Option<SendReview>, responses((status = OK, body = Turn)))]
pub async fn send_review(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<SendReview>,
) -> JsonResult<Turn> {
    Ok(Json(host_with(&app, &bearer, how.environment)?.send_review(&id, how.key).await?))
}
