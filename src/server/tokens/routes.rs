//! Making and revoking tokens, and signing a browser in.

use std::time::Duration;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Access, Token};
use crate::{
    authority::{Action, Subject},
    model::{Error, Time, check_name},
    os,
    server::{
        App,
        access::Bearer,
        extract::{Body, Path},
        failure::JsonResult,
    },
};

const BROWSER_LIFE: Duration = Duration::from_secs(90 * 24 * 60 * 60);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Unique in the home.
    name: String,
    /// What it may do.
    scope: Access,
    /// How long it works, such as `30d`. Default: until it is revoked.
    #[serde(default, deserialize_with = "crate::model::duration")]
    #[schema(value_type = Option<crate::model::Span>)]
    expires_in: Option<Duration>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Issued {
    #[serde(flatten)]
    pub token: Token,
    /// What to send as the bearer. It is shown only this once.
    pub secret: String,
}

/// Make a token.
#[utoipa::path(post, path = "/v1/tokens", operation_id = "createToken",
    request_body = NewToken, responses((status = OK, body = Issued)))]
pub async fn create(State(app): State<App>, Body(new): Body<NewToken>) -> JsonResult<Issued> {
    check_name(&new.name)?;
    if new.expires_in.is_some_and(|life| life.as_millis() == 0) {
        return Err(Error::invalid("the token would have expired already").into());
    }
    let (created_at, NewToken { name, scope, expires_in }) = (os::now(), new);
    let token = Token {
        name,
        scope,
        created_at,
        expires_at: expires_in.map(|life| created_at + life),
        parent: None,
    };
    Ok(Json(Issued { secret: app.tokens.add(&app.host, token.clone()).await?, token }))
}

/// The tokens, by name.
#[utoipa::path(get, path = "/v1/tokens", operation_id = "listTokens", responses((status = OK, body = Vec<Token>)))]
pub async fn list(State(app): State<App>) -> JsonResult<Vec<Token>> {
    Ok(Json(app.tokens.list()))
}

/// Revoke a token, and those that its sign-in links made. Their open streams end. A token may
/// revoke itself.
#[utoipa::path(delete, path = "/v1/tokens/{name}", operation_id = "revokeToken",
    params(("name" = String, Path)), responses((status = OK, body = Token)))]
pub async fn revoke(
    State(app): State<App>,
    bearer: Bearer,
    Path(name): Path<String>,
) -> JsonResult<Token> {
    let request = Action::RevokeToken.with(Subject::Token(&name));
    app.host.authorize(&bearer.principal(), request).await?;
    Ok(Json(app.tokens.revoke(&app.host, &name).await?))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    /// Good for one sign-in.
    pub code: String,
    /// The link, for a browser on the daemon's machine.
    pub url: String,
    /// The link through `public_url`, if that is set.
    pub public_url: Option<String>,
    /// When it stops working.
    pub expires_at: Time,
}

/// Make a link that signs one browser in.
#[utoipa::path(post, path = "/v1/sign-in-links", operation_id = "createSignInLink", responses((status = OK, body = SignInLink)))]
pub async fn link(State(app): State<App>, bearer: Bearer) -> JsonResult<SignInLink> {
    let (code, expires_at) = app.tokens.open_link(match bearer {
        Bearer::Token(maker) => Some(maker),
        _ => None,
    })?;
    // In the fragment, which reaches no server and no log.
    let link = |origin: &String| format!("{origin}/#sign-in={code}");
    let (url, public_url) =
        (link(&app.presence.url), app.host.config().public_url.as_ref().map(link));
    Ok(Json(SignInLink { code, url, public_url, expires_at }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// From a sign-in link.
    #[serde(default)]
    #[schema(required)]
    code: String,
}

/// Exchange a link's code for a token. This is the one route that needs none.
#[utoipa::path(post, path = "/v1/sign-in", operation_id = "signIn", security(()),
    request_body = SignIn, responses((status = OK, body = Issued)))]
pub async fn sign_in(
    State(app): State<App>,
    Body(SignIn { code }): Body<SignIn>,
) -> JsonResult<Issued> {
    let (maker, created_at) = (app.tokens.redeem(&code)?, os::now());
    let ends = maker
        .as_ref()
        .and_then(|maker| maker.expires_at)
        .into_iter()
        .chain([created_at + BROWSER_LIFE]);
    let name = format!("browser-{}", os::random_hex(4)?);
    let token = Token {
        name,
        scope: Access::Full,
        created_at,
        expires_at: ends.min(),
        parent: maker.map(|maker| maker.name),
    };
    Ok(Json(Issued { secret: app.tokens.add(&app.host, token.clone()).await?, token }))
}
