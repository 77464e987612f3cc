//! What `[notify]` hears, and that it can never get in the way of a fulfilment.

use std::collections::BTreeSet;
use std::time::Duration;

use paylatch::standin::shop::{Answer, FULFILL, NOTIFY};
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::{Value, json};

use crate::harness::{Setup, World, until};

async fn world() -> World {
    World::with(Setup { notify: true, ..Setup::default() }).await
}

/// The type, status and first payment's state in each notice that the shop took.
fn heard(world: &World) -> Value {
    let taken = world.shop.calls(NOTIFY).into_iter().filter(|call| call.status == 200);
    let gist =
        |m: Value| json!([m["type"], m["data"]["status"], m["data"]["payments"][0]["state"]]);
    taken.map(|call| gist(call.message)).collect()
}

#[tokio::test]
async fn each_change_is_announced_under_its_own_key_and_never_to_fulfill() {
    let world = world().await;
    let id = world.stableops.create("o-1", "25.00");
    for status in ["detected", "confirmed", "finalized"] {
        let webhook = world.stableops.advance(&id, status);
        world.deliver(&webhook).await;
        world.deliver(&webhook.with("x-event-id", "evt_no_news")).await;
    }
    world.reconcile_after(HOUR).await;
    let expected = json!([
        ["order.updated", "open", "pending"],
        ["order.updated", "open", "confirmed"],
        ["order.updated", "fulfilled", "final"],
    ]);
    assert_eq!(heard(&world), expected);
    let calls = [world.shop.calls(NOTIFY), world.shop.calls(FULFILL)].concat();
    assert_eq!(calls.len(), 4);
    assert_eq!(calls.iter().map(|call| call.key()).collect::<BTreeSet<_>>().len(), 4);
}

#[tokio::test]
async fn a_failing_target_gets_the_latest_state_once_it_recovers() {
    let world = world().await;
    world.shop.always(NOTIFY, Answer::status(500));
    let id = world.stableops.create("o-1", "25.00");
    for status in ["detected", "confirmed", "finalized"] {
        world.deliver(&world.stableops.advance(&id, status)).await;
    }
    world.assert_fulfilled_once("o-1").await;
    world.shop.always(NOTIFY, Answer::status(200));
    world.reconcile_after(MINUTE).await;
    world.reconcile_after(HOUR).await;
    assert_eq!(heard(&world), json!([["order.updated", "fulfilled", "final"]]));
}

#[tokio::test]
async fn a_hanging_target_delays_no_fulfilment() {
    let tables = "[notify]\nurl = '{shop}/notify'\nsecret = 'env:SHOP_SECRET'\ntimeout = '60s'";
    let world = World::with(Setup { tables: tables.into(), ..Setup::default() }).await;
    world.shop.always(NOTIFY, Answer::hang());
    let id = world.stableops.create("o-0", "25.00");
    let detected = world.stableops.advance(&id, "detected");
    let meanwhile = async {
        until(|| !world.shop.calls(NOTIFY).is_empty()).await;
        // The same order, whose notice hangs, and more orders than may be notified at once.
        assert_eq!(world.post(&world.stableops.advance(&id, "finalized")).await, 204);
        for number in 1..15 {
            assert_eq!(world.post(&world.stableops.paid(&format!("o-{number}"), "1")).await, 204);
        }
        let shipped = until(|| world.shop.shipments().len() >= 15);
        tokio::select! {
            _ = async { tokio::join!(world.work(), world.work()) } => {}
            () = shipped => {}
        }
    };
    tokio::select! {
        () = world.deliver(&detected) => panic!("the first notice ended before the orders shipped"),
        () = meanwhile => assert_eq!(world.shop.shipments().len(), 15),
    }
}

#[tokio::test]
async fn a_worker_that_met_a_slow_target_leaves_notices_to_the_sweep() {
    let tables = "[notify]\nurl = '{shop}/notify'\nsecret = 'env:SHOP_SECRET'\ntimeout = '2s'";
    let world = World::with(Setup { tables: tables.into(), ..Setup::default() }).await;
    world.shop.script(NOTIFY, [Answer::hang()]);
    let time_passes = async {
        until(|| !world.shop.calls(NOTIFY).is_empty()).await;
        world.clock.advance(Duration::from_secs(2));
    };
    let first = world.stableops.paid("o-1", "25.00");
    tokio::join!(world.deliver(&first), time_passes);
    world.deliver(&world.stableops.paid("o-2", "25.00")).await;
    world.assert_fulfilled_once("o-2").await;
    assert_eq!(world.shop.calls(NOTIFY).len(), 1);
    world.reconcile_after(Duration::ZERO).await;
    assert_eq!(
        heard(&world).as_array().unwrap()[1..],
        vec![json!(["order.updated", "fulfilled", "final"]); 2]
    );
}

#[tokio::test]
async fn money_without_an_order_is_acknowledged_announced_and_matched_later() {
    let world = world().await;
    let id = world.stableops.create("", "25.00");
    world.stableops.edit(&id, |order| order["metadata"] = json!({}));
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    assert_eq!(world.reconcile_after(HOUR).await.unmatched, 1);
    let [notice] = &world.shop.calls(NOTIFY)[..] else { panic!("not one notice") };
    assert_eq!(notice.message["type"], "payment.unmatched");
    assert_eq!(notice.message["data"]["payment"]["id"], id);
    assert_eq!(world.shop.calls(FULFILL).len(), 0);

    world.stableops.edit(&id, |order| order["metadata"]["order_id"] = "o-1".into());
    world.reconcile_after(2 * HOUR).await;
    world.assert_fulfilled_once("o-1").await;
    assert_eq!(world.reconcile_after(MINUTE).await.unmatched, 0);
}

#[tokio::test]
async fn a_hanging_target_does_not_hold_up_the_sweeps_fulfilments() {
    const ORDERS: usize = 40;
    let tables = "[notify]\nurl = '{shop}/notify'\nsecret = 'env:SHOP_SECRET'\ntimeout = '60s'";
    let world = World::with(Setup { tables: tables.into(), ..Setup::default() }).await;
    world.shop.always(NOTIFY, Answer::hang());
    for number in 0..ORDERS {
        assert_eq!(world.post(&world.stableops.paid(&format!("o-{number}"), "25.00")).await, 204);
    }
    drop(world.take_messages().await);
    tokio::select! {
        _ = world.reconcile_after(Duration::ZERO) => panic!("the notices ended before the orders shipped"),
        () = until(|| world.shop.shipments().len() == ORDERS) => {}
    }
}
