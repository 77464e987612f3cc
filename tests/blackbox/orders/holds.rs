//! Money that does not fulfil at once: it is announced, listed, and released when the facts change.

use paylatch::standin::shop::{FULFILL, NOTIFY};
use paylatch::standin::stripe::Attempt;
use paylatch_core::pipeline::table::List;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::{Value, json};

use super::{put, register, usdc};
use crate::harness::{Setup, World};
use crate::stripe::Till;

/// The `data` of each notice of this type.
fn notices(world: &World, kind: &str) -> Vec<Value> {
    let messages = world.shop.calls(NOTIFY).into_iter().map(|call| call.message);
    messages.filter(|message| message["type"] == kind).map(|m| m["data"].clone()).collect()
}

#[tokio::test]
async fn a_hold_is_announced_and_listed_until_the_rest_is_paid() {
    let till = Till::new().await;
    till.ask("o-1", "20", "USDC").await;
    till.deliver(&till.stableops.paid("o-1", "18.00")).await;
    assert_eq!(notices(&till, "order.updated").last().unwrap()["hold"], "underpaid");
    assert_eq!(till.listed(List::Held).await, ["order#o-1"]);
    till.deliver(&till.stableops.paid("o-1", "3.00")).await;
    till.assert_fulfilled_once("o-1").await;
    assert_eq!(till.shop.calls(FULFILL)[0].message["data"]["surplus"], "1.00");
    assert!(till.listed(List::Held).await.is_empty());
    assert_eq!(till.listed(List::Surplus).await, ["order#o-1"]);
}

#[tokio::test]
async fn holds_lift_when_the_configuration_changes() {
    let setup = |source: &str| Setup { source: source.into(), ..Setup::default() };
    let world = World::with(setup("require_registration = true")).await;
    for (id, amount) in [("near", "24.99"), ("far", "24.98")] {
        register(&world, id, &usdc("25")).await;
        world.deliver(&world.stableops.paid(id, amount)).await;
    }
    world.deliver(&world.stableops.paid("stranger", "25.00")).await;
    assert_eq!(world.reconcile_after(MINUTE).await.held, 3);

    world.deploy(setup("require_registration = true\ntolerance = { USDC = '0.01' }")).await;
    assert_eq!(world.reconcile_after(MINUTE).await.held, 2);
    assert_eq!(world.status("stranger").await, "held unregistered");

    world.deploy(setup("tolerance = { USDC = '0.01' }")).await;
    assert_eq!(world.reconcile_after(MINUTE).await.held, 1);
    assert_eq!(world.shop.shipments(), ["near", "stranger"]);
}

#[tokio::test]
async fn a_late_payment_is_accepted_by_moving_the_expiry() {
    let world = World::new().await;
    let mut terms = usdc("25");
    terms["expires_at"] = world.clock.now().to_string().into();
    register(&world, "o-1", &terms).await;
    world.clock.advance(MINUTE);
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.status("o-1").await, "held late");
    let version = world.order("o-1").await["version"].to_string();
    put(&world, "o-1", usdc("25"), Some(&version)).await;
    world.work().await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn a_stableops_refund_counts_from_its_request_until_it_fails() {
    let world = World::new().await;
    let payment = world.stableops.create("o-1", "25.00");
    let [.., finalized] = world.stableops.pay(&payment);
    let (refund, _) = world.stableops.refund(&payment, "5.00");
    world.deliver(&finalized).await;
    assert_eq!(world.status("o-1").await, "held refunded");
    world.deliver(&world.stableops.advance_refund(&refund, "failed")).await;
    world.assert_fulfilled_once("o-1").await;
    world.stableops.refund(&payment, "25.00");
    world.reconcile_after(HOUR).await;
    assert_eq!(world.status("o-1").await, "reversed");
}

#[tokio::test]
async fn two_providers_paying_one_order_at_once_fulfil_it_once() {
    let till = Till::new().await;
    let accept =
        json!([{ "amount": "25", "currency": "USDC" }, { "amount": "26", "currency": "USD" }]);
    register(&till, "o-1", &json!({ "accept": accept })).await;
    assert_eq!(till.post(&till.stableops.paid("o-1", "25.00")).await, 204);
    for webhook in till.stripe.paid("o-1", 2600).1 {
        assert_eq!(till.post_to("card", &webhook).await, 204);
    }
    till.work().await;
    till.reconcile_after(HOUR).await;
    till.assert_fulfilled_once("o-1").await;
    assert_eq!(till.shop.calls(FULFILL).len(), 1);
    let order = till.order("o-1").await;
    let count = |field: &str| order[field].as_array().map(Vec::len);
    assert_eq!((count("payments"), count("other_money")), (Some(2), Some(1)), "{order}");
    assert_eq!(till.listed(List::Surplus).await, ["order#o-1"]);
}

#[tokio::test]
async fn unmatched_money_is_announced_once_and_matched_when_its_reference_appears() {
    let till = Till::new().await;
    let coins = till.stableops.create("", "25.00");
    till.deliver(&till.stableops.pay(&coins)[2]).await;
    let (session, webhooks) = till.stripe.paid("", 4200);
    till.hear(&webhooks).await;
    let card = till.stripe.intent_of(&session);
    assert_eq!(till.reconcile_after(HOUR).await.unmatched, 2);
    let announced = notices(&till, "payment.unmatched");
    let ids: Vec<&Value> = announced.iter().map(|data| &data["payment"]["id"]).collect();
    assert_eq!(ids, [coins.as_str(), &card]);
    assert_eq!([till.status(&coins).await, till.status(&card).await], ["unknown"; 2]);

    till.stableops.edit(&coins, |order| order["metadata"]["order_id"] = "by-coin".into());
    till.stripe.edit(&session, |session| session["metadata"]["order_id"] = "by-card".into());
    till.reconcile_after(2 * HOUR).await;
    till.assert_fulfilled_once("by-coin").await;
    till.assert_fulfilled_once("by-card").await;
    assert!(till.listed(List::Unmatched).await.is_empty());
    assert_eq!(notices(&till, "payment.unmatched").len(), 2);
}

#[tokio::test]
async fn unmatched_money_leaves_the_list_once_it_is_given_back() {
    let till = Till::new().await;
    let (payment, webhooks) = till.stripe.paid("", 4200);
    till.hear(&webhooks).await;
    for remaining in [1, 0] {
        till.hear(&till.stripe.refund(&payment, 2100).1).await;
        assert_eq!(till.listed(List::Unmatched).await.len(), remaining);
    }
}

#[tokio::test]
async fn only_keeps_out_another_shops_order_of_the_same_number() {
    let only = "only = { 'metadata.shop' = 'ours' }";
    let world = World::with(Setup { source: only.into(), ..Setup::default() }).await;
    let till = Till::with(only).await;
    for (shop, status) in [("theirs", "unknown"), ("ours", "fulfilled")] {
        let coins = world.stableops.create("100", "25.00");
        world.stableops.edit(&coins, |order| order["metadata"]["shop"] = shop.into());
        world.deliver(&world.stableops.pay(&coins)[2]).await;
        let session = till.stripe.checkout("100", 4200, "usd");
        till.stripe.edit(&session, |session| session["metadata"]["shop"] = shop.into());
        till.hear(&till.stripe.confirm(&session, Attempt::Card)).await;
        for world in [&world, &*till] {
            let report = world.reconcile_after(HOUR).await;
            assert_eq!([report.failed, report.held, report.unmatched, report.stuck], [0; 4]);
            assert_eq!(world.status("100").await, status);
        }
    }
    assert_eq!(till.order("100").await["amount"], "42.00");
}
