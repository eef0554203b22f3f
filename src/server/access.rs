//! The checks that every request passes: Host, Origin, token, and then its route's action.

use std::net::IpAddr;

use axum::{
    extract::{ConnectInfo, FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, header, request::Parts, uri::Authority},
    middleware::Next,
    response::Response,
};
use sha2::{Digest, Sha256};

use super::{
    App,
    extract::{AuthorizedSession, CwdQuery, Path, Query, Reference},
    failure::Refusal,
    nodes::Peer,
    tokens::Token,
};
use crate::{
    Scope,
    authority::{self, Action, Principal},
    model::{Code, Environment, Error, Result},
};

/// Whose token a request carries.
#[derive(Clone)]
pub enum Bearer {
    Owner,
    Token(Token),
    Run(Scope),
}

/// Checks the site and the token of every request, whether or not it has a route.
pub async fn guard(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    check_site(&app, request.headers())?;
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let node = request.extensions().get::<ConnectInfo<Peer>>().map(|peer| &peer.node);
    if route != "/v1/sign-in" || node.is_some() {
        let bearer = identify(&app, request.headers());
        // The same answer for a token that is valid elsewhere, so a node cannot try guesses.
        let is_its_run = matches!(&bearer, Ok(Bearer::Run(scope)) if scope.node.as_ref() == node);
        if node.is_some() && !is_its_run {
            let message = "a node is served only with the credential of one of its runs";
            return Err(Error::new(Code::Unauthorized, message).into());
        }
        let bearer = bearer?;
        request.extensions_mut().insert(bearer);
    }
    let _in_use = app.in_use.token();
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // Otherwise nginx holds a stream back until its buffer is full.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}

/// Stands before each handler, with the action that its route names. Where the action needs the
/// request's arguments, the handler passes them to the host, which makes the last check.
pub async fn authorize(
    State((app, action)): State<(App, Action)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let principal = parts.extensions.get().map_or(Principal::Anonymous, Bearer::principal);
    authority::may_attempt(&principal, action)?;
    let route = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if route.starts_with("/v1/sessions/{id}") {
        let Path(Reference { id }) = Path::from_request_parts(&mut parts, &app).await?;
        let Query(CwdQuery { cwd }) = Query::from_request_parts(&mut parts, &app).await?;
        let session =
            AuthorizedSession::resolve(&app, &principal, action, &id, cwd.as_deref()).await?;
        parts.extensions.insert(session);
    } else if !action.needs_arguments() {
        app.host.authorize(&principal, action).await?;
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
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

fn identify(app: &App, headers: &HeaderMap) -> Result<Bearer> {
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
        .then_some(Bearer::Owner)
        .or_else(|| app.tokens.find(&digest).map(Bearer::Token))
        .or_else(|| app.host.authenticate(token).map(Bearer::Run))
        .ok_or_else(|| Error::new(Code::Unauthorized, "the token is not valid, or no longer"))
}

pub fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// Removes the hint of a failed look-up for a run, since it names sessions outside the run's scope.
pub fn hide_other_sessions(principal: &Principal, error: Error) -> Error {
    if matches!(principal, Principal::Run(_)) { Error { hint: None, ..error } } else { error }
}

impl Bearer {
    pub fn principal(&self) -> Principal {
        match self {
            Self::Owner => Principal::Owner,
            Self::Token(token) => Principal::Token { name: token.name.clone(), scope: token.scope },
            Self::Run(scope) => Principal::Run(scope.clone()),
        }
    }

    /// The environment that it sent, unless it is a run's, which has what was lent to that run.
    pub fn to_adopt(&self, sent: Option<Environment>) -> Option<Environment> {
        sent.filter(|_| !matches!(self, Self::Run(_)))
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

/// The error for a request whose token was revoked, or expired, after the request was checked.
pub fn token_ended() -> Error {
    Error::new(Code::Unauthorized, "the token is no longer valid")
}

impl FromRequestParts<App> for Bearer {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Refusal> {
        let bearer = parts.extensions.get().cloned();
        Ok(bearer.ok_or_else(|| Error::new(Code::Unauthorized, "the request was not checked"))?)
    }
}
