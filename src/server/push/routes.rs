//! Subscribing a browser to notifications.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use utoipa::ToSchema;

use super::{NOTE, Subscription, crypto, id_of, is_push_service, subscriptions};
use crate::{
    authority::Action,
    model::{Code, Error},
    outbound,
    server::{App, access::Bearer, extract::Body, failure::JsonResult},
};

const SUBSCRIPTIONS: usize = 32;
const ENDPOINT_BYTES: usize = 4096;

#[derive(Serialize, ToSchema)]
pub struct PushKey {
    /// The `applicationServerKey` to subscribe with, in base64url.
    public_key: String,
}

/// The daemon's public key for Web Push. The first call makes it.
#[utoipa::path(post, path = "/v1/push/key", operation_id = "getPushKey", responses((status = OK, body = PushKey)))]
pub async fn key(State(app): State<App>) -> JsonResult<PushKey> {
    Ok(Json(PushKey { public_key: crypto::SenderKey::of(app.host.home()).await?.public() }))
}

/// As a browser's `PushSubscription.toJSON()` has it.
#[derive(Deserialize, ToSchema)]
pub struct NewPushSubscription {
    /// Where its push service takes messages.
    endpoint: String,
    keys: PushKeys,
}

#[derive(Deserialize, ToSchema)]
pub struct PushKeys {
    /// The browser's public key, in base64url.
    p256dh: String,
    /// Its secret, in base64url.
    auth: String,
}

#[derive(Serialize, ToSchema)]
pub struct Subscribed {
    /// Whether the endpoint gets notifications now.
    subscribed: bool,
}

/// Have all that needs a person pushed to a browser, until the caller's token ends. An endpoint
/// outside the browsers' own push services takes the scope `full`.
#[utoipa::path(post, path = "/v1/push/subscribe", operation_id = "subscribe",
    request_body = NewPushSubscription, responses((status = OK, body = Subscribed)))]
pub async fn subscribe(
    State(app): State<App>,
    bearer: Bearer,
    Body(new): Body<NewPushSubscription>,
) -> JsonResult<Subscribed> {
    let NewPushSubscription { endpoint, keys: PushKeys { p256dh: public_key, auth } } = new;
    let is_fit =
        |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && outbound::is_local(url));
    let url =
        Url::parse(&endpoint).ok().filter(|url| is_fit(url) && endpoint.len() <= ENDPOINT_BYTES);
    if !is_push_service(&url.ok_or_else(|| Error::invalid("the endpoint is not an https URL"))?) {
        app.host.authorize(&bearer.principal(), Action::SubscribeAnywhere).await?;
    }
    crypto::encrypt(&public_key, &auth, b"")
        .map_err(|_| Error::invalid("the keys are not those of a push subscription"))?;
    let id = id_of(&endpoint);
    if subscriptions(&app).await?.iter().filter(|other| other.0 != id).count() >= SUBSCRIPTIONS {
        let error = Error::new(
            Code::LimitReached,
            format!("{SUBSCRIPTIONS} browsers are subscribed already"),
        );
        return Err(error.with_hint("revoking a browser's token ends its subscription").into());
    }
    let token = if let Bearer::Token(token) = bearer { Some(token) } else { None };
    app.host.start_announcing();
    app.host
        .store()
        .put_note(NOTE, &id, Some(json!(Subscription { endpoint, public_key, auth, token })))
        .await?;
    Ok(Json(Subscribed { subscribed: true }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PushEndpoint {
    /// As it was subscribed. Only its browser knows it.
    endpoint: String,
}

/// End a subscription, if there is one.
#[utoipa::path(post, path = "/v1/push/unsubscribe", operation_id = "unsubscribe",
    request_body = PushEndpoint, responses((status = OK, body = Subscribed)))]
pub async fn unsubscribe(
    State(app): State<App>,
    Body(which): Body<PushEndpoint>,
) -> JsonResult<Subscribed> {
    app.host.store().put_note(NOTE, &id_of(&which.endpoint), None).await?;
    Ok(Json(Subscribed { subscribed: false }))
}
