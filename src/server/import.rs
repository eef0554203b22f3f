//! An agent's own conversations.

use axum::{Json, extract::State};

use super::{App, extract::Body, failure::JsonResult};
use crate::model::{Import, Importable, Session};

/// List an agent's own conversations for a directory. It starts the agent to ask.
#[utoipa::path(post, path = "/v1/imports/list", operation_id = "listImportable",
    request_body = Import, responses((status = OK, body = Vec<Importable>)))]
pub async fn list(
    State(app): State<App>,
    Body(which): Body<Import>,
) -> JsonResult<Vec<Importable>> {
    Ok(Json(app.host.importable(which).await?))
}

/// Adopt one of them as a session, with its history.
#[utoipa::path(post, path = "/v1/imports", operation_id = "importConversation",
    request_body = Import, responses((status = OK, body = Session)))]
pub async fn adopt(State(app): State<App>, Body(which): Body<Import>) -> JsonResult<Session> {
    Ok(Json(app.host.import(which).await?))
}
