//! Who may ask: the checks of Host, Origin and token that every request passes.

use std::net::IpAddr;

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, Method, header, request::Parts, uri::Authority},
    middleware::Next,
    response::Response,
};
use sha2::{Digest, Sha256};

use super::{
    App,
    failure::Refusal,
    tokens::{Access, Token},
};
use crate::{
    Scope,
    model::{Code, Environment, Error, Result, word},
};

/// Whose token a request carries.
#[derive(Clone)]
pub enum Caller {
    Owner,
    Token(Token),
    Run(Scope),
}

/// Lets through only the owner, and those who hold a `full` token.
pub struct Owner;

pub async fn guard(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check_site(&app, request.headers())?;
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if route != "/v1/sign-in" {
        let caller = identify(&app, request.headers())?;
        caller.require(least_access(request.method(), route))?;
        request.extensions_mut().insert(caller);
    }
    let _in_use = app.in_use.clone();
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // Otherwise nginx holds a stream back until its buffer is full.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}

/// What a named token needs. A route that is not a read takes `full`, unless it is listed here.
fn least_access(method: &Method, route: &str) -> Access {
    match route {
        "/v1/sessions/{id}/approvals/{request}" => Access::Approve,
        "/v1/tokens/{name}" => Access::Read,
        // Each tool checks for itself.
        "/v1/mcp" | "/v1/mcp/relay" => Access::Read,
        _ if method.is_safe() => Access::Read,
        _ => Access::Full,
    }
}

/// A foreign Host is a name that someone pointed at this machine. A foreign Origin is a page from
/// elsewhere, or from another port here, such as an agent's dev server.
pub fn check_site(app: &App, headers: &HeaderMap) -> Result<()> {
    let config = app.host.config();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_exposed = config.listen.is_some_and(|address| !address.ip().is_loopback());
    // Whatever the port: a proxy may pass the name alone.
    let public = config
        .public_url
        .as_deref()
        .and_then(|url| url.split_once("//")?.1.parse::<Authority>().ok());
    let asked = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
    let is_direct = asked.as_ref().is_some_and(|asked| {
        let name = asked.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || is_exposed)
    });
    let is_public = (asked.zip(public))
        .is_some_and(|(asked, public)| asked.host().eq_ignore_ascii_case(public.host()));
    if !is_direct && !is_public {
        let error = Error::new(Code::Forbidden, "the Host header does not name this machine");
        return Err(error.with_hint("a name that it is reached by goes in `public_url`"));
    }
    // Through a proxy, Host does not tell the scheme or the port that the browser used.
    let is_own = |origin: &HeaderValue| {
        (is_direct && *origin == format!("http://{host}"))
            || config.public_url.as_ref().is_some_and(|public| origin == public)
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_own) {
        return Err(Error::new(Code::Forbidden, "requests from other origins are refused"));
    }
    Ok(())
}

fn identify(app: &App, headers: &HeaderMap) -> Result<Caller> {
    let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let bearer = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    // A browser can set no other header on a WebSocket.
    let offered = || {
        text(header::SEC_WEBSOCKET_PROTOCOL)?
            .split(',')
            .find_map(|name| name.trim().strip_prefix("bearer."))
    };
    let Some(token) = bearer.or_else(offered) else {
        let hint = "send `Authorization: Bearer TOKEN`, with the `token` in Hostler's home";
        return Err(Error::new(Code::Unauthorized, "the request has no token").with_hint(hint));
    };
    // Digests are compared, so the time that it takes says nothing about the token.
    let digest = digest(token);
    (digest == app.token_digest)
        .then_some(Caller::Owner)
        .or_else(|| app.tokens.find(&digest).map(Caller::Token))
        .or_else(|| app.host.authenticate(token).map(Caller::Run))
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

    /// A run's credential is bounded by what it reaches instead.
    pub fn require(&self, access: Access) -> Result<()> {
        match self {
            Self::Token(token) if token.scope < access => {
                let message = format!(
                    "this takes a token with the scope `{}`, not `{}`",
                    word(&access),
                    word(&token.scope)
                );
                Err(Error::new(Code::Forbidden, message))
            }
            _ => Ok(()),
        }
    }

    /// Lets through only a person's token, with at least this access.
    pub fn require_person(&self, access: Access) -> Result<()> {
        match self {
            Self::Run(_) => Err(Error::new(Code::Forbidden, "a run's credential may not do this")),
            _ => self.require(access),
        }
    }

    pub fn require_owner(&self) -> Result<Owner> {
        self.require_person(Access::Full).map(|()| Owner)
    }

    /// The environment that it sent, unless it is a run's, which has what was lent to that run.
    pub fn to_adopt(&self, sent: Option<Environment>) -> Option<Environment> {
        sent.filter(|_| !self.is_run())
    }

    pub fn is_run(&self) -> bool {
        matches!(self, Self::Run(_))
    }

    pub fn is_valid(&self, app: &App) -> bool {
        match self {
            Self::Owner => true,
            Self::Token(token) => app.tokens.is_valid(token),
            Self::Run(scope) => app.host.is_valid(scope),
        }
    }

    /// Returns once its token is no longer valid, which ends its streams.
    pub async fn revocation(&self, app: &App) {
        match self {
            Self::Owner => std::future::pending().await,
            Self::Token(token) => app.tokens.end_of(token).await,
            Self::Run(scope) => app.host.revocation(scope).await,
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

/// Lets through everyone but a run.
pub struct Person;

impl FromRequestParts<App> for Person {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Refusal> {
        Caller::from_request_parts(parts, app).await?.require_person(Access::Read)?;
        Ok(Self)
    }
}
