//! A function may die, or lose the table, between any two lines.

use std::sync::Arc;
use std::time::Duration;

use paylatch::standin::shop::{Answer, FULFILL, Kind, NOTIFY};
use paylatch_core::adapters::SqsQueue;
use paylatch_core::pipeline::Ports;
use paylatch_core::rules::time::{HOUR, MINUTE};

use crate::harness::store::Fault;
use crate::harness::{Setup, World, until};

/// The event, the payment, the lease, the event's end, the payment's release and the outcome.
const WRITES_PER_ORDER: usize = 6;
const FAULTS: [Fault; 5] =
    [Fault::CrashBefore, Fault::CrashAfter, Fault::LostReply, Fault::SentTwice, Fault::Outage];

async fn world(shop: Kind) -> World {
    World::with(Setup { shop, notify: true, ..Setup::default() }).await
}

/// Takes a webhook through ingest and the worker with `fault` at each write in turn, and lets the
/// sweep recover. Returns the id of the order that met each.
async fn at_each_write(world: &World, fault: Fault) -> Vec<String> {
    // The provider's listing could hide a lost event by finding its payment.
    world.stableops.cap_pages(0);
    let mut orders = Vec::new();
    loop {
        let order = format!("{fault:?}-{}", orders.len());
        let (webhook, mut answer) = (world.stableops.paid(&order, "25.00"), None);
        let functions = async {
            answer = Some(world.post(&webhook).await);
            for message in world.take_messages().await {
                world.pipeline().work(&[&message], world.deadline()).await;
            }
        };
        let (_, was_struck) = world.store.with_fault((fault, orders.len()), functions).await;
        if !was_struck {
            assert!(orders.len() > WRITES_PER_ORDER, "only {} writes were tried", orders.len());
            return orders;
        }
        // A function that recognises its own write carries on, and needs no sweep.
        if matches!(fault, Fault::LostReply | Fault::SentTwice) {
            world.assert_fulfilled_once(&order).await;
        }
        world.restart().await;
        // A provider sends again only what was not acknowledged.
        if answer != Some(204) {
            assert!(matches!(answer, None | Some(503)), "{order}: {answer:?}");
            world.deliver(&world.stableops.redeliver(&webhook)).await;
        }
        assert_eq!(world.reconcile_after(MINUTE).await.failed, 0);
        orders.push(order);
    }
}

fn last_notice(world: &World, order: &str) -> serde_json::Value {
    let notices = world.shop.calls(NOTIFY);
    notices.iter().rfind(|call| call.order_id() == order).unwrap().message["data"].clone()
}

#[tokio::test]
async fn an_idempotent_shop_ships_once_whichever_write_fails() {
    let world = world(Kind::Idempotent).await;
    for fault in FAULTS {
        for order in at_each_write(&world, fault).await {
            world.assert_fulfilled_once(&order).await;
            let mut calls = world.shop.calls(FULFILL);
            calls.retain(|call| call.order_id() == order);
            assert!(calls.iter().all(|call| call.body == calls[0].body), "{order}");
            assert_eq!(last_notice(&world, &order)["status"], "fulfilled", "{order}");
        }
    }
}

#[tokio::test]
async fn a_plain_shop_is_never_called_twice_whichever_write_the_function_dies_at() {
    let world = world(Kind::Plain).await;
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::Outage] {
        let orders = at_each_write(&world, fault).await;
        let report = world.reconcile_after(HOUR).await;
        let mut held = 0;
        for order in &orders {
            if world.status(order).await == "held outcome_unknown" {
                let calls = world.shop.calls(FULFILL);
                assert!(calls.iter().filter(|call| call.order_id() == order).count() <= 1);
                assert_eq!(last_notice(&world, order)["hold"], "outcome_unknown");
                held += 1;
            } else {
                world.assert_fulfilled_once(order).await;
            }
        }
        // Only under the lease is there any doubt, and three writes fall there: the event's end, the
        // payment's release and the outcome.
        assert!((1..=3).contains(&held), "{fault:?} held {held} orders");
        assert!(report.held >= held);
    }
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_recognised_and_holds_nothing() {
    let world = world(Kind::Plain).await;
    for fault in [Fault::LostReply, Fault::SentTwice] {
        for order in at_each_write(&world, fault).await {
            world.assert_fulfilled_once(&order).await;
        }
    }
}

#[tokio::test]
async fn a_reconciler_that_dies_at_any_write_still_recovers_a_lost_webhook() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for earlier in 0.. {
            let world = World::with(Setup { shop: Kind::Plain, ..Setup::default() }).await;
            drop(world.stableops.paid("o-1", "25.00"));
            let pipeline = world.pipeline();
            let run = pipeline.reconcile(world.deadline());
            let (_, was_struck) = world.store.with_fault((fault, earlier), run).await;
            world.restart().await;
            world.reconcile_after(HOUR).await;
            world.assert_fulfilled_once("o-1").await;
            if !was_struck {
                assert!(earlier >= 2, "the event and the checkpoint are both written");
                break;
            }
        }
    }
}

/// Kills the worker once the shop has shipped, and before it answers.
async fn die_during_the_call(world: &World) -> String {
    world.shop.script(FULFILL, [Answer::hang()]);
    assert_eq!(world.post(&world.stableops.paid("o-1", "25.00")).await, 204);
    let message = world.take_messages().await.remove(0);
    let shipped = until(|| !world.shop.shipments().is_empty());
    let (pipeline, batch) = (world.pipeline(), [message.as_str()]);
    tokio::select! {
        _ = pipeline.work(&batch, world.deadline()) => panic!("the worker outlived the call"),
        () = shipped => world.restart().await,
    }
    message
}

#[tokio::test]
async fn a_dead_workers_lease_is_respected_until_it_lapses() {
    for (shop, status, calls) in
        [(Kind::Idempotent, "fulfilled", 2), (Kind::Plain, "held outcome_unknown", 1)]
    {
        let world = world(shop).await;
        let message = die_during_the_call(&world).await;
        assert_eq!(world.pipeline().work(&[&message], world.deadline()).await, [true]);
        world.reconcile_after(Duration::from_secs(14)).await;
        assert_eq!(world.status("o-1").await, "fulfilling");
        assert_eq!(world.shop.calls(FULFILL).len(), 1);

        world.reconcile_after(Duration::from_secs(1)).await;
        assert_eq!(world.status("o-1").await, status);
        assert_eq!(world.shop.calls(FULFILL).len(), calls);
        assert_eq!(world.shop.shipments(), ["o-1"]);
    }
}

#[tokio::test]
async fn a_worker_near_its_deadline_starts_no_call() {
    let world = world(Kind::Plain).await;
    for seconds_left in [0, 14] {
        let order = format!("o-{seconds_left}");
        assert_eq!(world.post(&world.stableops.paid(&order, "25.00")).await, 204);
        let message = world.take_messages().await.remove(0);
        let deadline = world.deadline() - Duration::from_secs(90 - seconds_left);
        assert_eq!(world.pipeline().work(&[&message], deadline).await, [true]);
        assert!(!world.shop.shipments().contains(&order));
        world.reconcile_after(Duration::ZERO).await;
        world.assert_fulfilled_once(&order).await;
    }
}

#[tokio::test]
async fn a_failed_enqueue_is_still_acknowledged_and_swept_up() {
    let world = World::new().await;
    world.stableops.cap_pages(0);
    let missing = SqsQueue::new(world.queue.client.clone(), format!("{}-gone", world.queue.url));
    world.deploy_on(Setup::default(), Ports { queue: Arc::new(missing), ..world.ports() }).await;
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.status("o-1").await, "unknown");
    let report = world.reconcile_after(MINUTE).await;
    assert_eq!((report.resumed, report.found, report.overdue_seconds), (1, 0, 60));
    world.assert_fulfilled_once("o-1").await;
}

/// Two workers can hold one event, and the slower may read newer facts after it is finished.
#[tokio::test]
async fn a_changed_payment_reaches_its_order_without_its_event() {
    let world = world(Kind::Plain).await;
    world.stableops.cap_pages(0);
    assert_eq!(world.post(&world.stableops.paid("o-1", "25.00")).await, 204);
    let event = world.store.take_writes().pop().unwrap().key;
    assert!(world.store.with_fault((Fault::CrashAfter, 0), world.work()).await.1);
    assert!(world.store.take_writes()[0].key.pk.contains("payment#"));
    world.delete(&event).await;
    world.restart().await;
    world.reconcile_after(6 * MINUTE).await;
    world.assert_fulfilled_once("o-1").await;
}
