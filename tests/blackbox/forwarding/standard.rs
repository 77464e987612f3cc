//! Standard Webhooks: its header families, its public-key forms and its challenge.

use http::Method;
use paylatch::standin::Webhook;
use paylatch_core::pipeline::signature_header;
use paylatch_core::ports::Clock;
use ring::digest::{SHA256, digest};
use ring::signature::KeyPair;
use serde_json::{Value, json};

use super::signers::{KEY, SVIX, WEBHOOK, base64, dotted, ed25519, hmac_sha256, v1};
use super::{complaint, send, taken, taken_ids, world};

const SHARED: &str = "provider = 'standard-webhooks'\nsecrets = ['env:SENDER']";
const PUBLIC: &str = "provider = 'standard-webhooks'\nsecrets = ['env:WHPK']";

fn v1a(message: &str) -> String {
    format!("v1a,{}", base64(ed25519().sign(message.as_bytes())))
}

fn v2a(endpoint: &str) -> impl Fn(&str) -> String {
    move |message| {
        let digest = digest(&SHA256, format!("{endpoint}.{message}").as_bytes());
        format!("v2a,{}", base64(ed25519().sign(digest.as_ref())))
    }
}

#[tokio::test]
async fn only_the_id_that_was_signed_names_the_event() {
    let world = world(SHARED).await;
    let now = world.clock.now();
    let svix = dotted(SVIX, "one", "{}", now, v1);
    assert_eq!(send(&world, &svix).await, 204);
    assert_eq!(send(&world, &svix.clone().with("webhook-id", "two")).await, 204);
    let both = svix.with("webhook-id", "three").with("webhook-signature", "v1,AAAA");
    assert_eq!(send(&world, &both).await, 400);
    let plain = dotted(WEBHOOK, "one", "{}", now, v1).with("svix-id", "four");
    assert_eq!(send(&world, &plain.with("svix-signature", "v1,AAAA")).await, 204);
    assert_eq!(taken_ids(&world), ["one"]);
}

#[tokio::test]
async fn a_public_key_takes_v1a_and_is_no_shared_secret() {
    let world = world(PUBLIC).await;
    let now = world.clock.now();
    assert_eq!(send(&world, &dotted(WEBHOOK, "good", "plain text", now, v1a)).await, 204);
    let key = ed25519().public_key().as_ref().to_vec();
    let as_secret = |message: &str| format!("v1,{}", base64(hmac_sha256(&key, message)));
    assert_eq!(send(&world, &dotted(WEBHOOK, "bad", "{}", now, as_secret)).await, 400);
    assert_eq!(taken_ids(&world), ["good"]);
    assert_eq!(taken(&world)[0]["payload"], "plain text");
}

#[tokio::test]
async fn an_endpoint_id_takes_only_what_was_signed_for_it() {
    let world = world(&format!("{PUBLIC}\nendpoint_id = 'ep_1'")).await;
    let now = world.clock.now();
    assert_eq!(send(&world, &dotted(WEBHOOK, "ours", "{}", now, v2a("ep_1"))).await, 204);
    assert_eq!(send(&world, &dotted(WEBHOOK, "theirs", "{}", now, v2a("ep_2"))).await, 400);
    assert_eq!(send(&world, &dotted(WEBHOOK, "anyones", "{}", now, v1a)).await, 400);
    assert_eq!(taken_ids(&world), ["ours"]);
    assert!(complaint(&format!("{PUBLIC}\nendpoint_id = 'a.b'")).contains("no dot"));
}

#[tokio::test]
async fn a_challenge_is_answered_and_its_body_is_never_an_event() {
    let world = world(SHARED).await;
    let signed =
        dotted(WEBHOOK, "one", "{}", world.clock.now(), v1).with("webhook-challenge", "abc");
    let expected = base64(hmac_sha256(hmac_sha256(KEY, "wev-v1").as_ref(), "abc"));
    for request in [signed.clone(), signed.clone().with("webhook-signature", "v1,AAAA")] {
        let answer =
            world.request(Method::POST, "/webhooks/app", &request.headers, &request.body).await;
        assert_eq!(answer.status(), 200);
        assert_eq!(answer.headers()["webhook-challenge-response"], format!("v1,{expected}"));
    }
    assert_eq!(send(&world, &signed.with("webhook-challenge", &"a".repeat(2000))).await, 400);
    assert!(taken(&world).is_empty());
}

#[tokio::test]
async fn a_challenge_to_a_public_key_is_bound_to_the_endpoint() {
    let world = world(&format!("{PUBLIC}\nendpoint_id = 'ep_1'")).await;
    let request = Webhook::json("").with("webhook-challenge", "abc");
    let answer = world.request(Method::POST, "/webhooks/app", &request.headers, &[]).await;
    let seed = [ed25519().public_key().as_ref(), b".ep_1"].concat();
    let expected = base64(hmac_sha256(hmac_sha256(&seed, "wev-v1").as_ref(), "abc"));
    assert_eq!(answer.headers()["webhook-challenge-response"], format!("v2a,{expected}"));
}

/// Sends the newer event first, and says whether the older one was marked.
async fn is_superseded(keys: &str, newer: Value, older: Value) -> bool {
    let world = world(&format!("{SHARED}\n{keys}")).await;
    for (id, body) in [("newer", newer), ("older", older)] {
        send(&world, &dotted(WEBHOOK, id, &body.to_string(), world.clock.now(), v1)).await;
    }
    taken(&world)[1]["superseded"].as_bool().unwrap()
}

#[tokio::test]
async fn kinds_of_object_are_kept_apart_unless_the_source_says_otherwise() {
    let event = |kind, n| json!({ "type": kind, "timestamp": n, "n": n, "data": { "id": 1 } });
    let (order, user) = (event("order.paid", 10), event("user.created", 9));
    assert!(!is_superseded("", order.clone(), user.clone()).await);
    assert!(!is_superseded("", event("order_paid", 10), event("user_created", 9)).await);
    assert!(is_superseded("", event("order_paid", 10), event("order_paid", 9)).await);
    let keys = "object_from = 'data.id'\ntime_from = 'none'\nsequence_from = 'n'";
    assert!(is_superseded(keys, order, user).await);
}

#[tokio::test]
async fn a_body_that_is_not_text_is_kept_and_not_forwarded_damaged() {
    let world = world(SHARED).await;
    let (body, seconds) = (vec![0xff, 0xfe], world.clock.now().seconds().to_string());
    let signature = signature_header(KEY, "e1", &seconds, &body);
    let webhook = Webhook::json(body).with(WEBHOOK[0], "e1").with(WEBHOOK[1], &seconds);
    assert_eq!(send(&world, &webhook.with(WEBHOOK[2], &signature)).await, 204);
    assert_eq!(world.reconcile_after(std::time::Duration::ZERO).await.stuck, 1);
    assert!(taken(&world).is_empty());
}
