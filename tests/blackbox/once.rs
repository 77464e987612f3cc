//! However its events arrive, a paid order is fulfilled once.

use futures::future::{join, join_all};
use paylatch::standin::Webhook;
use paylatch::standin::shop::{FULFILL, Kind};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};
use serde_json::json;

use crate::harness::{Setup, World};

/// A plain shop ships on every call, so it shows any repeat.
async fn with_plain_shop() -> World {
    World::with(Setup { shop: Kind::Plain, ..Setup::default() }).await
}

#[tokio::test]
async fn only_a_final_payment_fulfils() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    world.deliver(&world.stableops.created(&id)).await;
    for status in ["detected", "confirmed"] {
        world.deliver(&world.stableops.advance(&id, status)).await;
        assert_eq!(world.status("o-1").await, "open");
        assert_eq!(world.shop.calls(FULFILL).len(), 0);
    }
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    world.assert_fulfilled_once("o-1").await;
    assert_eq!(world.reconcile_after(HOUR).await.failed, 0);
    assert_eq!(world.shop.calls(FULFILL).len(), 1);
}

#[tokio::test]
async fn a_duplicate_delivery_is_acknowledged_and_changes_nothing() {
    let world = with_plain_shop().await;
    let finalized = world.stableops.paid("o-1", "25.00");
    world.deliver(&finalized).await;
    world.store.take_writes();
    assert_eq!(world.post(&finalized).await, 204);
    assert_eq!(world.post(&world.stableops.redeliver(&finalized)).await, 204);
    assert_eq!(world.store.take_writes(), []);
    assert_eq!(world.take_messages().await, [""; 0]);
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn simultaneous_deliveries_of_one_event_store_it_once() {
    let world = with_plain_shop().await;
    let finalized = world.stableops.paid("o-1", "25.00");
    let copies: Vec<Webhook> = (0..8).map(|_| world.stableops.redeliver(&finalized)).collect();
    world.store.take_writes();
    assert_eq!(join_all(copies.iter().map(|copy| world.post(copy))).await, [204; 8]);
    assert_eq!(world.store.take_writes().len(), 1);
    world.work().await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn a_replay_fulfils_nothing_under_any_id_or_after_the_event_has_expired() {
    let world = with_plain_shop().await;
    let finalized = world.stableops.paid("o-1", "25.00");
    world.deliver(&finalized).await;
    let fulfilled = world.order("o-1").await;
    world.deliver(&finalized.clone().with("x-event-id", "evt_renamed")).await;

    world.clock.advance(100 * DAY);
    let now = Some(world.clock.now());
    let mut expired = world.store.take_writes();
    expired.retain(|item| item.expires.is_some() && item.expires < now);
    assert_eq!(expired.len(), 2, "only the two events expire");
    for item in expired {
        world.delete(&item.key).await;
    }
    world.deliver(&world.stableops.redeliver(&finalized)).await;
    assert_eq!(world.order("o-1").await, fulfilled);
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn an_unsigned_event_id_cannot_mask_another_event() {
    let world = with_plain_shop().await;
    for order in ["o-1", "o-2"] {
        world.deliver(&world.stableops.paid(order, "5.00").with("x-event-id", "evt_same")).await;
        world.assert_fulfilled_once(order).await;
    }
}

#[tokio::test]
async fn workers_and_reconcilers_racing_for_one_order_fulfil_it_once() {
    let world = with_plain_shop().await;
    let attempts = [(); 3].map(|()| world.stableops.create("o-1", "25.00"));
    let events: Vec<Webhook> = attempts.iter().flat_map(|id| world.stableops.pay(id)).collect();
    assert_eq!(join_all(events.iter().map(|event| world.post(event))).await, [204; 9]);
    let messages = world.take_messages().await;
    let batch: Vec<&str> = messages.iter().map(String::as_str).collect();
    assert_eq!(batch.len(), 9);
    let mut processes = Vec::new();
    for _ in 0..3 {
        world.restart().await;
        processes.push(world.pipeline());
    }
    let workers = join_all(processes[..2].iter().map(|p| p.work(&batch, world.deadline())));
    let (handled, report) = join(workers, processes[2].reconcile(world.deadline())).await;
    assert_eq!((handled.concat(), report.failed), (vec![true; 18], 0));
    world.reconcile_after(MINUTE).await;
    world.assert_fulfilled_once("o-1").await;
    let order = world.order("o-1").await;
    assert_eq!((&order["amount"], &order["surplus"]), (&json!("75.00"), &json!("50.00")));
}

#[tokio::test]
async fn every_arrival_order_gives_the_same_order_even_while_the_api_lags() {
    let world = with_plain_shop().await;
    for arrival in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let name = format!("o-{}{}{}", arrival[0], arrival[1], arrival[2]);
        let id = world.stableops.create(&name, "25.00");
        let events = world.stableops.pay(&id);
        world.stableops.edit(&id, |order| order["status"] = "detected".into());
        for at in arrival {
            world.deliver(&events[at]).await;
        }
        world.assert_fulfilled_once(&name).await;
        let order = world.order(&name).await;
        assert_eq!(order["payments"][0]["state"], "final");
        assert_eq!(order["amount"], "25.00");
    }
}

#[tokio::test]
async fn signed_finality_heeds_a_refund_though_the_api_lags() {
    let world = with_plain_shop().await;
    let id = world.stableops.create("o-1", "25.00");
    let [.., finalized] = world.stableops.pay(&id);
    let (refund, _) = world.stableops.refund(&id, "25.00");
    world.stableops.advance_refund(&refund, "succeeded");
    world.stableops.edit(&id, |order| order["status"] = "confirmed".into());
    world.deliver(&finalized).await;
    assert_eq!(world.status("o-1").await, "held refunded");
}

#[tokio::test]
async fn a_reverted_transfer_fulfils_only_once_it_is_mined_again_and_final() {
    let world = with_plain_shop().await;
    let id = world.stableops.create("o-1", "25.00");
    for (status, state) in [
        ("confirmed", "confirmed"),
        ("reverted", "reverted"),
        ("confirmed", "confirmed"),
        ("finalized", "final"),
    ] {
        assert_eq!(world.shop.calls(FULFILL).len(), 0);
        world.deliver(&world.stableops.advance(&id, status)).await;
        let payments = world.order("o-1").await["payments"].take();
        assert_eq!(payments[0]["state"], state);
        assert_eq!(payments.as_array().unwrap().len(), 1);
    }
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn an_order_closed_by_a_failed_attempt_is_fulfilled_by_the_next() {
    let world = with_plain_shop().await;
    for ending in ["expired", "canceled"] {
        let first = world.stableops.create(ending, "25.00");
        world.deliver(&world.stableops.advance(&first, ending)).await;
        assert_eq!(world.status(ending).await, "closed");
        world.deliver(&world.stableops.paid(ending, "25.00")).await;
        world.assert_fulfilled_once(ending).await;
    }
}

#[tokio::test]
async fn a_shop_that_shares_the_account_ships_only_its_own_orders() {
    let source = "only = { 'metadata.shop' = 'ours' }".into();
    let world = World::with(Setup { source, ..Setup::default() }).await;
    for (shop, status) in [("theirs", "unknown"), ("ours", "fulfilled")] {
        let id = world.stableops.create("100", "25.00");
        world.stableops.edit(&id, |order| order["metadata"]["shop"] = shop.into());
        world.deliver(&world.stableops.advance(&id, "finalized")).await;
        assert_eq!(world.reconcile_after(HOUR).await.found, 0);
        assert_eq!(world.status("100").await, status);
    }
    assert_eq!(world.order("100").await["amount"], "25.00");
}
