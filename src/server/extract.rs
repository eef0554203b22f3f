//! The parts of a request, each refused in the API's own error shape.

use std::{path::PathBuf, time::Duration};

use axum::{
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use futures_util::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use super::{
    App,
    access::{Bearer, hide_other_sessions, token_ended},
    failure::Refusal,
};
use crate::{
    authority::{Action, Principal},
    model::{Code, Error, SessionId, head, limits},
};

/// Room for the largest prompt with its escapes, and an environment.
const BODY_BYTES: usize = 2 * limits::PROMPT_BYTES + 4 * limits::ENVIRONMENT_BYTES;
const ANONYMOUS_BYTES: usize = 4096;
/// The longest wait for a body's next part.
const STALL: Duration = Duration::from_secs(30);
/// The parser's message quotes the value that it could not use, however long.
const CAUSE_BYTES: usize = 1024;

/// A JSON object. An empty body, or `null`, is `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, app: &App) -> Result<Self, Refusal> {
        let bearer = request.extensions().get::<Bearer>().cloned();
        let mut chunks = request.into_body().into_data_stream();
        let (mut body, mut length) = (Vec::new(), 0);
        let limit = if bearer.is_some() { BODY_BYTES } else { ANONYMOUS_BYTES };
        // A longer body is read this far and dropped, so that its sender gets to read the refusal.
        while length <= 4 * limit
            && let Some(chunk) = tokio::time::timeout(STALL, chunks.next())
                .await
                .map_err(|_| Error::invalid("the body stopped coming"))?
        {
            let chunk = chunk
                .map_err(|error| Error::invalid(format!("the body was cut short: {error}")))?;
            length += chunk.len();
            if length <= limit {
                body.extend_from_slice(&chunk);
            }
        }
        if length > limit {
            return Err(
                Error::new(Code::TooLarge, format!("the body is over {limit} bytes")).into()
            );
        }
        // A slow body must not carry a token past its end.
        if bearer.is_some_and(|bearer| !bearer.is_valid(app)) {
            return Err(token_ended().into());
        }
        Ok(Self(parse(&body)?))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let json = match body.trim_ascii() {
        b"" | b"null" => b"{}",
        [b'{', ..] => body,
        // Serde would take an array for the fields in order.
        _ => return Err(Error::invalid("the body is not a JSON object")),
    };
    serde_json::from_slice(json).map_err(|error| {
        Error::invalid(format!("the body is not valid: {}", head(&error.to_string(), CAUSE_BYTES)))
    })
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Refusal> {
        let query = extract::Query::try_from_uri(&parts.uri)
            .map_err(|error| Error::invalid(error.body_text()))?;
        Ok(Self(query.0))
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refusal> {
        let path = extract::Path::from_request_parts(parts, app).await;
        Ok(Self(path.map_err(|error| Error::invalid(error.body_text()))?.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Reference {
    /// A session's id, its name, or a unique start of its id.
    pub id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CwdQuery {
    /// A directory. Where projects share a name, that of this directory wins.
    #[param(value_type = Option<String>)]
    pub cwd: Option<PathBuf>,
}

/// The session that a route's `{id}` names, once the route's action on it has been authorized.
#[derive(Clone)]
pub struct AuthorizedSession(pub SessionId);

impl FromRequestParts<App> for AuthorizedSession {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Refusal> {
        let unchecked = || Error::new(Code::Forbidden, "the route's session was not authorized");
        Ok(parts.extensions.get().cloned().ok_or_else(unchecked)?)
    }
}

impl AuthorizedSession {
    /// Finds the session that `reference` names, and authorizes `action` on it. For an action that
    /// needs the request's arguments, this checks only that the session may be read.
    pub async fn resolve(
        app: &App,
        principal: &Principal,
        action: Action,
        reference: &str,
        cwd: Option<&std::path::Path>,
    ) -> Result<Self, Error> {
        let found = if action == Action::Restore {
            app.host.resolve_shelved(reference, cwd).await
        } else {
            app.host.resolve(reference, cwd).await
        };
        let id = found.map_err(|error| hide_other_sessions(principal, error))?;
        let action = if action.needs_arguments() { Action::ReadSession } else { action };
        app.host.authorize(principal, action.on(&id)).await?;
        Ok(Self(id))
    }
}
