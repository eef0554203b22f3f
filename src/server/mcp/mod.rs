//! The MCP server. It keeps nothing between requests, so it costs nothing while unused, and a
//! client carries on across a restart. Only this module knows rmcp.

mod asker;
mod reading;
mod review;
mod services;
mod steering;
mod tools;

use std::{path::PathBuf, sync::Arc};

use axum::{
    Json, body,
    extract::State,
    http::{HeaderMap, HeaderValue, Method, Request, header},
    response::Response,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use self::{asker::Asker, tools::Server};
use super::{
    App,
    access::Bearer,
    extract::{Body, CwdQuery, Query},
    failure::{JsonResult, Refusal},
};
use crate::model::{Code, Environment, Error, Result};

/// More than any tool answers with.
const ANSWER_BYTES: usize = 16 * 1024 * 1024;
const VERSION_IN_META: &str = "io.modelcontextprotocol/protocolVersion";

/// MCP over streamable HTTP: one JSON-RPC message, and its answer. There are no MCP sessions.
#[utoipa::path(post, path = "/v1/mcp", operation_id = "callMcp",
    params(CwdQuery), request_body = Object,
    responses((status = OK, body = Object), (status = ACCEPTED, description = "A notification was taken")))]
pub async fn serve(
    State(app): State<App>,
    bearer: Bearer,
    Query(CwdQuery { cwd }): Query<CwdQuery>,
    headers: HeaderMap,
    Body(message): Body<Value>,
) -> Result<Response, Refusal> {
    let asker = Asker { app, bearer, cwd, environment: None, key: None };
    Ok(exchange(asker, headers, &message).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Relayed {
    /// A JSON-RPC request.
    #[schema(value_type = Object)]
    message: Value,
    /// The version of MCP that `initialize` agreed on.
    version: Option<String>,
    /// The directory that the client works in.
    #[schema(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    /// The caller's whole environment, as for a turn.
    environment: Option<Environment>,
    /// A repeat with this key starts no second session or turn.
    key: Option<String>,
}

/// One request that `hostler mcp` has read, with what only that process knows of its client.
#[utoipa::path(post, path = "/v1/mcp/relay", operation_id = "relayMcp",
    request_body = Relayed, responses((status = OK, body = Object)))]
pub async fn relay(
    State(app): State<App>,
    bearer: Bearer,
    Body(Relayed { message, version, cwd, environment, key }): Body<Relayed>,
) -> JsonResult<Value> {
    if !message.is_object() {
        return Err(Error::invalid("`message` is not a JSON object").into());
    }
    let params = &message["params"];
    let mut headers = HeaderMap::new();
    for (name, value) in [
        ("host", Some("localhost")),
        ("accept", Some("application/json, text/event-stream")),
        ("content-type", Some("application/json")),
        ("mcp-protocol-version", params["_meta"][VERSION_IN_META].as_str().or(version.as_deref())),
        ("mcp-method", message["method"].as_str()),
        ("mcp-name", params["name"].as_str()),
    ] {
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
            headers.insert(name, value);
        }
    }
    let response =
        exchange(Asker { app, bearer, cwd, environment, key }, headers, &message).await?;
    if !is_json(&response) {
        return Err(Error::invalid("the message is not a request that has one answer").into());
    }
    let mut answer: Value = serde_json::from_slice(&read(response).await).unwrap_or(json!({}));
    // rmcp refuses some requests before it has read their id.
    if let Some(answer) = answer.as_object_mut() {
        answer.insert("id".into(), message["id"].clone());
    }
    Ok(Json(answer))
}

async fn exchange(asker: Asker, headers: HeaderMap, message: &Value) -> Result<Response> {
    let server = Server::new(asker);
    let message = message.to_string();
    // The guard has checked Host and Origin, and `Body` the size.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(message.len() + 1)
        .disable_allowed_hosts();
    let mut request = Request::new(body::Body::from(message));
    (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
    let shared = server.clone();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(shared.clone()), sessions, config);
    let response = service.handle(request).await.map(body::Body::new);
    if let Some(error) = server.interruption() {
        return Err(error);
    }
    let status = response.status();
    if status.is_success() || is_json(&response) {
        return Ok(response);
    }
    // rmcp refuses in plain text.
    let code = if status.is_server_error() { Code::Internal } else { Code::InvalidRequest };
    Err(Error::new(code, String::from_utf8_lossy(&read(response).await)))
}

fn is_json(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
}

async fn read(response: Response) -> body::Bytes {
    body::to_bytes(response.into_body(), ANSWER_BYTES).await.unwrap_or_default()
}
