//! Jobs of several steps: listing, waiting for and cancelling them, and starting a merge or a check.

use std::{path::PathBuf, time::Duration};

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    App,
    extract::{Body, CwdQuery, Path, Query},
    failure::JsonResult,
    sessions::resolve_all,
};
use crate::model::{Check, Merge, Operation};

/// Proxies close a connection that is silent for a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Include the latest operations that have ended.
    all: Option<bool>,
    /// Only those on sessions of the project that this directory is in.
    #[param(value_type = Option<String>)]
    cwd: Option<PathBuf>,
}

/// The operations in progress, oldest first.
#[utoipa::path(get, path = "/v1/operations", operation_id = "listOperations",
    params(Listing), responses((status = OK, body = Vec<Operation>)))]
pub async fn list(
    State(app): State<App>,
    Query(listing): Query<Listing>,
) -> JsonResult<Vec<Operation>> {
    let operations = app.host.operations();
    let mut found = if listing.all == Some(true) { operations.all() } else { operations.running() };
    if let Some(cwd) = listing.cwd.filter(|_| !found.is_empty()) {
        let here = app.host.placement(&cwd).await?.key;
        found.retain(|operation| operation.placement.as_ref() == Some(&here));
    }
    Ok(Json(found))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OperationReference {
    /// An operation's id, or a unique start of it.
    operation: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Wait up to this many seconds, and at most 50, for the operation to end.
    wait: Option<u64>,
}

/// One operation.
#[utoipa::path(get, path = "/v1/operations/{operation}", operation_id = "getOperation",
    params(OperationReference, Wait), responses((status = OK, body = Operation)))]
pub async fn show(
    State(app): State<App>,
    Path(reference): Path<OperationReference>,
    Query(Wait { wait }): Query<Wait>,
) -> JsonResult<Operation> {
    let operations = app.host.operations();
    let operation = operations.get(&reference.operation)?;
    let Some(seconds) = wait else { return Ok(Json(operation)) };
    let timeout = Duration::from_secs(seconds).min(LONGEST_WAIT);
    Ok(Json(match tokio::time::timeout(timeout, operations.wait(&operation.id)).await {
        Ok(Ok(ended)) => ended,
        Ok(Err(error)) if error == crate::Error::shutting_down() => return Err(error.into()),
        // If a step keeps failing, the operation itself says so.
        _ => operations.get(operation.id.as_str())?,
    }))
}

/// Cancel an operation. The answer comes once it has ended and its processes are gone. What is past
/// its point of no return is finished, so it may yet succeed. One that keeps failing is given up.
#[utoipa::path(post, path = "/v1/operations/{operation}/cancel", operation_id = "cancelOperation",
    params(OperationReference), responses((status = OK, body = Operation)))]
pub async fn cancel(
    State(app): State<App>,
    Path(reference): Path<OperationReference>,
) -> JsonResult<Operation> {
    let operations = app.host.operations();
    Ok(Json(operations.cancel(&operations.get(&reference.operation)?.id).await?))
}

/// Start a merge. The answer comes once it is on record: from then on it survives a restart.
/// One that is refused at once, as during a turn, is answered as failed and leaves no record.
#[utoipa::path(post, path = "/v1/merges/start", operation_id = "startMerge",
    params(CwdQuery), request_body = Merge, responses((status = OK, body = Operation)))]
pub async fn start_merge(
    State(app): State<App>,
    Query(here): Query<CwdQuery>,
    Body(mut how): Body<Merge>,
) -> JsonResult<Operation> {
    resolve_all(&app, how.sessions.iter_mut().collect(), here.cwd.as_deref()).await?;
    Ok(Json(app.host.operations().start_merge(how).await?))
}

/// Start a check, as a merge is started.
#[utoipa::path(post, path = "/v1/checks/start", operation_id = "startCheck",
    params(CwdQuery), request_body = Check, responses((status = OK, body = Operation)))]
pub async fn start_check(
    State(app): State<App>,
    Query(here): Query<CwdQuery>,
    Body(mut how): Body<Check>,
) -> JsonResult<Operation> {
    resolve_all(&app, how.sessions.iter_mut().collect(), here.cwd.as_deref()).await?;
    Ok(Json(app.host.operations().start_check(how).await?))
}
