//! Web Push: telling a browser that something needs a person, with no tab open.
//!
//! A subscription belongs to the token that made it, and ends with that token.

mod crypto;
pub mod routes;

use std::time::Duration;

use reqwest::{StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use self::crypto::SenderKey;
use super::{App, access::digest, tokens::Token, undelivered::Undelivered};
use crate::{
    model::{Result, head, record::Announcement},
    os, outbound,
};

const NOTE: &str = Announcement::SUBSCRIPTION_KIND;
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long the service keeps a message for a phone that is switched off.
const KEPT: Duration = Duration::from_secs(24 * 60 * 60);
/// Services refuse a signature that lasts longer than a day.
const SIGNATURE_LIFE: Duration = Duration::from_secs(60 * 60);
/// Even with every byte escaped, the message fits in one record.
const TEXT_BYTES: usize = 300;
/// Those of Chrome, Firefox, Safari and Edge.
const SERVICES: [&str; 4] =
    ["fcm.googleapis.com", "push.services.mozilla.com", "push.apple.com", "notify.windows.com"];

#[derive(Serialize, Deserialize)]
struct Subscription {
    endpoint: String,
    public_key: String,
    auth: String,
    /// None if the owner made it.
    token: Option<Token>,
}

fn id_of(endpoint: &str) -> String {
    hex::encode(&digest(endpoint)[..12])
}

fn is_push_service(url: &Url) -> bool {
    let is_under = |host: &str, service: &str| {
        host.strip_suffix(service).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let is_known =
        url.domain().is_some_and(|host| SERVICES.iter().any(|service| is_under(host, service)));
    is_known && url.scheme() == "https" && url.port().is_none()
}

/// The subscriptions whose tokens still work, by id. The others are deleted.
async fn subscriptions(app: &App) -> Result<Vec<(String, Subscription)>> {
    let (store, mut live) = (app.host.store(), Vec::new());
    for (id, stored) in store.notes(NOTE, "").await? {
        match serde_json::from_value::<Subscription>(stored) {
            Ok(found) if found.token.as_ref().is_none_or(|token| app.tokens.is_valid(token)) => {
                live.push((id, found))
            }
            _ => store.put_note(NOTE, &id, None).await?,
        }
    }
    Ok(live)
}

pub async fn subscribers(app: &App) -> Result<Vec<String>> {
    Ok(subscriptions(app).await?.into_iter().map(|(id, _)| id).collect())
}

/// What the service worker shows for a notification's body.
fn message_of(body: &Value) -> Value {
    let texts = [
        "/question/message",
        "/approval/title",
        "/turn/error/message",
        "/goal/error/message",
        "/schedule/error/message",
    ];
    let text = texts.iter().find_map(|pointer| body.pointer(pointer)?.as_str()).unwrap_or_default();
    let (path, tag) = match body["session"]["id"].as_str() {
        Some(id) => (format!("/sessions/{id}"), id),
        None => ("/schedules".to_owned(), body["id"].as_str().unwrap_or_default()),
    };
    json!({"title": body["message"], "body": head(text, TEXT_BYTES), "path": path, "tag": tag})
}

/// One try. A subscription that has ended needs no more.
pub async fn send(app: &App, subscriber: &str, body: &Value) -> Result<(), Undelivered> {
    let all = subscriptions(app).await.map_err(|error| error.message)?;
    let Some((_, to)) = all.into_iter().find(|(id, _)| id == subscriber) else { return Ok(()) };
    let url = Url::parse(&to.endpoint).map_err(|error| error.to_string())?;
    let key = SenderKey::of(app.host.home()).await.map_err(|error| error.message)?;
    // Apple refuses a contact that is neither an address nor a public site.
    let site = app.host.config().public_url.as_deref().filter(|it| it.starts_with("https:"));
    let (audience, contact) =
        (url.origin().ascii_serialization(), site.unwrap_or("mailto:nobody@example.com"));
    let signed = key.authorization(&audience, contact, os::now() + SIGNATURE_LIFE);
    let sealed = crypto::encrypt(&to.public_key, &to.auth, message_of(body).to_string().as_bytes());
    let (signed, sealed) =
        signed.ok().zip(sealed.ok()).ok_or("the message could not be encrypted".to_owned())?;
    let client = outbound::client_for(&url).map_err(|error| outbound::cause_of(&error))?;
    let request = client.post(url).timeout(TIMEOUT).body(sealed);
    let request = request
        .header(header::AUTHORIZATION, signed)
        .header(header::CONTENT_ENCODING, "aes128gcm")
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header("ttl", KEPT.as_secs())
        .header("urgency", "high");
    let response = request.send().await;
    let response = response.map_err(|error| outbound::cause_of(&error.without_url()))?;
    match response.status() {
        status if status.is_success() => Ok(()),
        StatusCode::NOT_FOUND | StatusCode::GONE => {
            let removed = app.host.store().put_note(NOTE, subscriber, None).await;
            Ok(removed.map_err(|error| error.message)?)
        }
        _ => Err(Undelivered::refused(&response)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_browsers_own_services_are_known() {
        let is_known = |url: &str| is_push_service(&url.parse().unwrap());
        assert!(
            is_known("https://fcm.googleapis.com/fcm/send/x")
                && is_known("https://web.push.apple.com/x")
        );
        for other in [
            "http://fcm.googleapis.com/x",
            "https://fcm.googleapis.com:8443/x",
            "https://notpush.apple.com/x",
            "https://push.apple.com.example.com/x",
            "https://push.apple.com@example.com/x",
            "https://10.0.0.1/x",
        ] {
            assert!(!is_known(other), "{other}");
        }
    }

    #[test]
    fn the_longest_message_fits_in_what_every_service_takes() {
        let session = json!({"id": "0".repeat(12)});
        let body = json!({"message": "x".repeat(200), "session": session, "question": {"message": "\u{1}".repeat(2048)}});
        assert!(message_of(&body).to_string().len() <= 3993);
    }
}
