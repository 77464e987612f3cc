//! What must be refused writes nothing; what is authentic is kept, readable or not.

use std::time::Duration;

use http::Method;
use paylatch::standin::Webhook;
use paylatch::standin::stableops::{SECRET, SIGNATURE_HEADER, sign};
use paylatch_core::adapters::batch;
use paylatch_core::pipeline::records::{Content, Event, Progress};
use paylatch_core::pipeline::table::List;
use paylatch_core::ports::{Clock, Index};
use paylatch_core::rules::time::{DAY, HOUR};
use serde_json::json;

use crate::harness::World;

const KIB: usize = 1024;

async fn assert_refused(world: &World, method: Method, path: &str, webhook: &Webhook, status: u16) {
    world.store.take_writes();
    let answer = world.request(method, path, &webhook.headers, &webhook.body).await;
    assert_eq!(answer.status(), status, "{path} {:?}: {}", webhook.headers, answer.body());
    assert_eq!(world.store.take_writes(), []);
    assert_eq!(world.take_messages().await, [""; 0]);
}

fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// The bodies of the events that wait for an operator.
async fn unreadable_bodies(world: &World) -> Vec<Vec<u8>> {
    let pipeline = world.pipeline();
    let table = pipeline.receiver().table();
    let listed = table.page(Index::List, List::Stuck.group(), world.clock.now(), None).await;
    let mut bodies = Vec::new();
    for entry in listed.unwrap().entries {
        match table.read::<Event>(entry.key).await.unwrap().value() {
            Some(Event {
                progress: Progress::Unreadable { .. },
                content: Content::Body(body),
                ..
            }) => {
                bodies.push(body.bytes().into_owned());
            }
            other => panic!("not an unreadable event: {other:?}"),
        }
    }
    bodies.sort();
    bodies
}

#[tokio::test]
async fn a_forged_stale_or_nameless_webhook_is_400() {
    let world = World::new().await;
    let (good, now) = (world.stableops.paid("o-1", "25.00"), world.clock.now());
    let without = |name| {
        let mut webhook = good.clone();
        webhook.headers.remove(name);
        webhook
    };
    let with_signature = |value: &str| good.clone().with(SIGNATURE_HEADER, value);
    let signature = good.headers[SIGNATURE_HEADER].to_str().unwrap();
    let too_far = Duration::from_secs(301);
    for bad in [
        sign(&good, "whsec_a_guess", now),
        Webhook { body: [&good.body[..], b" "].concat().into(), ..good.clone() },
        sign(&good, SECRET, now - too_far),
        sign(&good, SECRET, now + too_far),
        with_signature(&signature[..signature.len() - 2]),
        with_signature(&format!("t={},v1=", now.seconds())),
        with_signature(&format!("t={},v1=00", i64::MIN)),
        with_signature(""),
        without(SIGNATURE_HEADER),
        without("x-event-id"),
        good.clone().with("x-event-id", &"e".repeat(4 * KIB)),
    ] {
        assert_refused(&world, Method::POST, "/webhooks/usdc", &bad, 400).await;
    }
    assert_eq!(world.post(&sign(&good, SECRET, now - Duration::from_secs(300))).await, 204);
}

#[tokio::test]
async fn a_misrouted_webhook_is_404() {
    let world = World::new().await;
    let webhook = world.stableops.paid("o-1", "25.00");
    for path in ["/", "/webhooks/", "/webhooks/other", "/webhooks/USDC", "/webhooks/usdc/more"] {
        assert_refused(&world, Method::POST, path, &webhook, 404).await;
    }
    assert_refused(&world, Method::GET, "/webhooks/usdc", &webhook, 404).await;
}

#[tokio::test]
async fn a_body_above_the_limit_or_too_dense_for_the_table_is_413() {
    let world = World::new().await;
    for body in [vec![b' '; KIB * KIB + 1], random_bytes(420 * KIB)] {
        let webhook = world.stableops.signed(body);
        assert_refused(&world, Method::POST, "/webhooks/usdc", &webhook, 413).await;
    }
}

#[tokio::test]
async fn a_compressible_mebibyte_fulfils() {
    let world = World::new().await;
    let mut body = world.stableops.paid("o-1", "25.00").body.to_vec();
    body.resize(KIB * KIB, b' ');
    world.deliver(&world.stableops.signed(body)).await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn any_256_kib_are_kept_byte_for_byte() {
    let world = World::new().await;
    let binary = random_bytes(256 * KIB);
    // ASCII is valid UTF-8, but as JSON text each of its control characters takes six bytes.
    let masked = |mask: u8| binary.iter().map(|byte| byte & mask).collect::<Vec<u8>>();
    let mut bodies = [masked(0x1f), masked(0x3f), masked(0x7f), binary];
    bodies.sort();
    for body in &bodies {
        world.deliver(&world.stableops.signed(body.clone())).await;
    }
    assert!(unreadable_bodies(&world).await == bodies);
}

#[tokio::test]
async fn an_unreadable_body_is_kept_for_ever_and_reported() {
    let world = World::new().await;
    let bodies = ["", "[]", "not JSON", r#"{"type":"payment.finalized","data":{}}"#];
    for body in bodies {
        world.deliver(&world.stableops.signed(body)).await;
    }
    assert!(world.store.take_writes().iter().all(|item| item.expires.is_none()));
    assert_eq!(unreadable_bodies(&world).await, bodies.map(str::as_bytes));
    let report = world.reconcile_after(DAY).await;
    assert_eq!((report.stuck, report.resumed), (4, 0));
}

#[tokio::test]
async fn unknown_types_fields_and_statuses_break_nothing() {
    let world = World::new().await;
    world.deliver(&world.stableops.event("address.pool.low", &json!([1, 2]))).await;
    let id = world.stableops.create("o-1", "25.00");
    world.stableops.edit(&id, |order| {
        order["status"] = "under_review".into();
        order["risk"] = json!({ "score": 0.5 });
        for optional in ["requested_amount", "settlement_asset", "expires_at"] {
            order.as_object_mut().unwrap().remove(optional);
        }
    });
    world.deliver(&world.stableops.created(&id)).await;
    assert_eq!(world.status("o-1").await, "open");
    let bare = world.stableops.event("payment.finalized", &json!({ "payment_order_id": id }));
    world.deliver(&bare).await;
    world.assert_fulfilled_once("o-1").await;
    assert_eq!(world.reconcile_after(HOUR).await.stuck, 0);
}

#[tokio::test]
async fn an_event_for_a_payment_that_the_provider_denies_is_reported_in_the_end() {
    let world = World::new().await;
    let data = json!({ "payment_order_id": "../refunds", "amount": "25.00" });
    let webhook = world.stableops.event("payment.finalized", &data);
    world.deliver(&webhook).await;
    assert_eq!(world.stableops.take_requests(), ["/v1/payment-orders/%2E%2E%2Frefunds"]);
    world.reconcile_after(4 * DAY).await;
    assert_eq!(unreadable_bodies(&world).await, [webhook.body]);
}

#[tokio::test]
async fn a_poison_message_fails_alone() {
    let world = World::new().await;
    for order in ["o-1", "o-2"] {
        assert_eq!(world.post(&world.stableops.paid(order, "25.00")).await, 204);
    }
    let good = world.take_messages().await;
    let newer = good[0].replace(r#""format":1"#, r#""format":2"#);
    let gone = json!({ "format": 1, "item": { "pk": "event#usdc#gone", "sk": "-" } });
    let event = json!({ "Records": [
        { "messageId": "garbage", "body": "\u{0}{{" },
        { "messageId": "first", "body": good[0] },
        { "messageId": "empty" },
        { "messageId": "newer", "body": newer },
        { "messageId": "gone", "body": gone.to_string() },
        { "messageId": "second", "body": good[1] },
    ]});
    let event = serde_json::from_value(event).unwrap();
    let answer = batch::work(&world.pipeline(), event, world.deadline()).await;
    let failures = ["garbage", "empty", "newer"].map(|id| json!({ "itemIdentifier": id }));
    assert_eq!(json!(answer), json!({ "batchItemFailures": failures }));
    world.assert_fulfilled_once("o-1").await;
    world.assert_fulfilled_once("o-2").await;
}
