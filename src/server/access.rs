//! Who may ask: the checks of Host, Origin and token that every request passes.

use std::net::IpAddr;

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, HeaderValue, header, request::Parts, uri::Authority},
    middleware::Next,
    response::Response,
};
use sha2::{Digest, Sha256};

use super::{App, failure::Refusal};
use crate::{
    Scope,
    model::{Code, Error, Result},
};

/// Whose token a request carries.
#[derive(Clone)]
pub enum Caller {
    Owner,
    Run(Scope),
}

/// Lets only the owner through.
pub struct Owner;

pub async fn guard(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check_site(request.headers())?;
    let caller = identify(&app, request.headers())?;
    request.extensions_mut().insert(caller);
    let _in_use = app.in_use.clone();
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// A foreign Host is a name that someone pointed at loopback. A foreign Origin is a page from
/// elsewhere, or from another port here, such as an agent's dev server.
fn check_site(headers: &HeaderMap) -> Result<()> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_loopback = |authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if host.contains('@') || !host.parse().is_ok_and(is_loopback) {
        return Err(Error::new(Code::Forbidden, "the Host header does not name this machine"));
    }
    if headers.get_all(header::ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
        return Err(Error::new(Code::Forbidden, "requests from other origins are refused"));
    }
    Ok(())
}

fn identify(app: &App, headers: &HeaderMap) -> Result<Caller> {
    let given =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        let hint = "send `Authorization: Bearer TOKEN`, with the `token` in Hostler's home";
        return Err(Error::new(Code::Unauthorized, "the request has no token").with_hint(hint));
    };
    // Digests are compared, so the time that it takes says nothing about the token.
    if digest(token.trim()) == app.token_digest {
        return Ok(Caller::Owner);
    }
    let scope = app.host.authenticate(token.trim());
    scope
        .map(Caller::Run)
        .ok_or_else(|| Error::new(Code::Unauthorized, "the token is not valid, or no longer"))
}

pub fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl Caller {
    /// Hints name other sessions, which a run is not to learn of.
    pub fn screen(&self, error: Error) -> Error {
        if matches!(self, Self::Run(_)) { Error { hint: None, ..error } } else { error }
    }

    pub fn require_owner(&self) -> Result<Owner> {
        match self {
            Self::Owner => Ok(Owner),
            Self::Run(_) => Err(Error::new(Code::Forbidden, "a run's credential may not do this")),
        }
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Refusal> {
        let caller = parts.extensions.get().cloned();
        Ok(caller.ok_or_else(|| Error::new(Code::Unauthorized, "the request was not checked"))?)
    }
}

impl FromRequestParts<App> for Owner {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refusal> {
        Ok(Caller::from_request_parts(parts, app).await?.require_owner()?)
    }
}
