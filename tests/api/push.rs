//! Who gets Web Push, and for how long. The browser tests decrypt it.

use serde_json::{Value, json};

use super::{
    hook::{Delivery, Hook},
    system::metric,
    tokens::create_token,
};
use crate::support::{Api, Sandbox, eventually};

/// The generator of P-256, which is a public key like any other.
const PUBLIC_KEY: &str =
    "BGsX0fLhLEJH-Lzm5WOkQPJ3A32BLeszoPShOUXYmMKWT-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU";

fn subscription(endpoint: &str) -> Value {
    json!({"endpoint": endpoint, "expirationTime": null, "keys": {"p256dh": PUBLIC_KEY, "auth": "A".repeat(22)}})
}

fn pushed(hook: &Hook) -> Delivery {
    hook.next_with(|body| String::from_utf8_lossy(body).into())
}

fn ask(sandbox: &Sandbox, name: &str) {
    sandbox.hostler(&["run", "--detach", "--name", name, "question"]).ok();
}

fn subscriptions(sandbox: &Sandbox) -> u32 {
    let sql = "SELECT count(*) FROM notes WHERE kind = 'push_subscription'";
    sandbox.database().query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_question_is_pushed_through_a_kill_until_the_service_says_gone() {
    let (sandbox, hook) = (Sandbox::new(), Hook::new());
    Api::of(&sandbox).post("/v1/push/subscribe", &subscription(&hook.url())).expect(200);
    sandbox.complete("scripted", "quiet", "say this needs nobody");
    ask(&sandbox, "s");
    let unanswered = pushed(&hook);
    assert_eq!(unanswered.headers["content-encoding"], "aes128gcm");
    assert!(!unanswered.body.as_str().unwrap().contains("database"));
    sandbox.daemon().kill();
    let api = Api::of(&sandbox);
    let key = api.post("/v1/push/key", &json!({})).expect(200);
    assert!(unanswered.headers["authorization"].ends_with(key["public_key"].as_str().unwrap()));
    pushed(&hook).answer("429 Later");
    pushed(&hook).answer("201 Created");
    eventually("the delivery's record", || {
        metric(&api, "hostler_notifications_total{outcome=\"sent\"}")
    });
    assert!(hook.is_quiet());

    ask(&sandbox, "second");
    pushed(&hook).answer("410 Gone");
    eventually("the subscription's end", || (subscriptions(&sandbox) == 0).then_some(()));
}

#[test]
fn a_subscription_ends_with_its_token_and_a_lesser_token_names_no_address() {
    let (sandbox, revoked, kept) = (Sandbox::new(), Hook::new(), Hook::new());
    let owner = Api::of(&sandbox);
    let subscribe = |api: &Api, body: Value| api.post("/v1/push/subscribe", &body).status;
    let [phone, reader] = [("phone", "full"), ("reader", "approve")]
        .map(|(name, scope)| owner.with_token(&create_token(&sandbox, name, scope)));
    assert_eq!(subscribe(&reader, subscription(&kept.url())), 403);
    let mut bad_key = subscription(&kept.url());
    bad_key["keys"]["p256dh"] = PUBLIC_KEY.replace("UfU", "AAA").into();
    assert_eq!(
        [subscribe(&owner, bad_key), subscribe(&owner, subscription("file:///x"))],
        [400; 2]
    );
    assert_eq!(
        [
            subscribe(&phone, subscription(&revoked.url())),
            subscribe(&owner, subscription(&kept.url()))
        ],
        [200; 2]
    );

    sandbox.hostler(&["token", "revoke", "phone"]).ok();
    ask(&sandbox, "s");
    pushed(&kept).accept();
    assert!(revoked.is_quiet() && subscriptions(&sandbox) == 1);
    owner.post("/v1/push/unsubscribe", &json!({"endpoint": kept.url()})).expect(200);
    assert_eq!(subscriptions(&sandbox), 0);
}
