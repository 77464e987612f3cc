//! Rotating, losing and never leaking secrets.

use std::time::Duration;

use paylatch::standin::shop::{self, Answer, FULFILL, Kind};
use paylatch::standin::stableops::{Fault, SECRET, SIGNATURE_HEADER, sign};
use paylatch::standin::{Webhook, stableops};
use paylatch_core::ports::Clock;
use paylatch_core::providers::signature::hmac_dotted;
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::{Value, json};

use crate::harness::{SECRETS, Setup, World, logs};

const NEW_SECRET: &str = "whsec_rotated";
const REREAD: Duration = Duration::from_secs(5);

async fn post_signed_with(world: &World, secret: &str) -> u16 {
    let webhook = world.stableops.event("address.pool.low", &json!({}));
    world.post(&sign(&webhook, secret, world.clock.now())).await
}

#[tokio::test]
async fn rotation_needs_no_deploy() {
    let world = World::new().await;
    assert_eq!(post_signed_with(&world, SECRET).await, 204);
    assert_eq!(post_signed_with(&world, NEW_SECRET).await, 400);

    world.vault.set("env:HOOK_SECRET", NEW_SECRET);
    world.vault.set("env:PREVIOUS_SECRET", SECRET);
    world.clock.advance(REREAD);
    assert_eq!(post_signed_with(&world, NEW_SECRET).await, 204);
    assert_eq!(post_signed_with(&world, SECRET).await, 204);

    world.vault.set("env:PREVIOUS_SECRET", "");
    world.clock.advance(5 * MINUTE);
    assert_eq!(post_signed_with(&world, SECRET).await, 400);
    assert_eq!(post_signed_with(&world, NEW_SECRET).await, 204);
}

#[tokio::test]
async fn forgeries_cannot_flood_the_vault() {
    let world = World::new().await;
    for reads in [2, 4] {
        for _ in 0..20 {
            assert_eq!(post_signed_with(&world, "whsec_a_guess").await, 400);
        }
        assert_eq!(world.vault.reads(), reads);
        world.clock.advance(REREAD);
    }
}

#[tokio::test]
async fn an_empty_secret_is_never_a_key() {
    let world = World::new().await;
    let webhook = world.stableops.paid("o-1", "25.00");
    let seconds = world.clock.now().seconds().to_string();
    let digest = hmac_dotted(b"", &[seconds.as_bytes(), &webhook.body]);
    let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let keyless = webhook.clone().with(SIGNATURE_HEADER, &format!("t={seconds},v1={hex}"));
    world.store.take_writes();
    world.vault.set("env:PREVIOUS_SECRET", "");
    assert_eq!(world.post(&keyless).await, 400);

    world.vault.set("env:HOOK_SECRET", " \n");
    world.restart().await;
    for request in [&keyless, &Webhook::json(webhook.body.clone()), &webhook] {
        assert_eq!(world.post(request).await, 503);
    }
    assert_eq!(world.store.take_writes(), []);
    assert!(logs::captured().contains("secret env:HOOK_SECRET is missing or empty"));
}

#[tokio::test]
async fn a_vault_outage_stops_only_a_cold_function_and_blames_no_sender() {
    let world = World::new().await;
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    world.assert_fulfilled_once("o-1").await;
    world.vault.set_down(true);
    world.clock.advance(HOUR);
    world.deliver(&world.stableops.paid("o-2", "25.00")).await;
    world.assert_fulfilled_once("o-2").await;
    // It may have been signed with a secret that we cannot read.
    assert_eq!(post_signed_with(&world, NEW_SECRET).await, 503);

    world.restart().await;
    assert_eq!(post_signed_with(&world, SECRET).await, 503);
    world.vault.set_down(false);
    world.clock.advance(REREAD);
    assert_eq!(post_signed_with(&world, SECRET).await, 204);
}

#[tokio::test]
async fn a_missing_or_wrong_shop_secret_only_delays_a_plain_shop() {
    for (secret, calls) in [("", 0), ("whsec_!!!", 0), ("whsec_d3Jvbmc=", 2)] {
        let world = World::with(Setup { shop: Kind::Plain, ..Setup::default() }).await;
        world.vault.set("env:SHOP_SECRET", secret);
        world.deliver(&world.stableops.paid("o-1", "25.00")).await;
        assert_eq!(world.status("o-1").await, "fulfilling");
        let answers: Vec<u16> = world.shop.calls(FULFILL).iter().map(|call| call.status).collect();
        assert_eq!(answers, vec![401; calls]);
        world.vault.set("env:SHOP_SECRET", shop::SECRET);
        world.reconcile_after(5 * MINUTE).await;
        world.assert_fulfilled_once("o-1").await;
    }
}

#[tokio::test]
async fn logs_are_json_with_ids_and_no_secret_signature_or_body() {
    const PRIVATE: &str = "jane@customer.example";
    let world = World::with(Setup { notify: true, ..Setup::default() }).await;
    let id = world.stableops.create("o-1", "25.00");
    world.stableops.edit(&id, |order| order["metadata"]["email"] = PRIVATE.into());
    let created = world.stableops.created(&id);
    let sent = [
        world.stableops.redeliver(&created),
        stableops::sign(&created, "whsec_a_guess", world.clock.now()),
        created,
        world.stableops.signed(format!("{PRIVATE} is not JSON")),
        world.stableops.signed(json!(PRIVATE).to_string()),
        world.stableops.event("payment.finalized", &json!({ "payment_order_id": [PRIVATE] })),
        world.stableops.advance(&id, "finalized"),
    ];
    world.shop.script(FULFILL, [Answer::status(500).body(PRIVATE)]);
    world.stableops.fail(Some(Fault::Outage));
    for webhook in &sent {
        world.post(webhook).await;
    }
    world.work().await;
    world.stableops.fail(None);
    world
        .pipeline()
        .work(&[&json!({ "format": 1, "note": PRIVATE }).to_string()], world.deadline())
        .await;
    world.reconcile_after(HOUR).await;
    world.assert_fulfilled_once("o-1").await;

    let (log, calls) = (logs::captured(), world.shop.calls(FULFILL));
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    let header = |at: usize, name| sent[at].headers[name].to_str().unwrap();
    for id in
        [header(0, "x-event-id"), header(0, "x-delivery-id"), header(2, "x-delivery-id"), "o-1"]
    {
        assert!(log.contains(id), "{id} is not in\n{log}");
    }
    let theirs = (0..sent.len()).map(|at| header(at, SIGNATURE_HEADER).rsplit('=').next().unwrap());
    let ours = calls.iter().map(|call| &call.header("webhook-signature")[3..]);
    for hidden in
        SECRETS.map(|(_, value)| value).into_iter().chain(theirs).chain(ours).chain([PRIVATE])
    {
        assert!(!log.contains(hidden), "{hidden} is in\n{log}");
    }
}
