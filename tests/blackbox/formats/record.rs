//! Makes the data set of the present format, by running the pipeline until it holds every kind
//! of item.

use paylatch::standin::shop::{Answer, FULFILL};
use paylatch_core::pipeline::operator::Denied;
use paylatch_core::pipeline::table::FORMAT;
use paylatch_core::ports::Clock;
use paylatch_core::rules::ids::{OrderId, PaymentKey};
use paylatch_core::rules::order::Ruling;
use paylatch_core::rules::time::HOUR;

use super::data_set::DataSet;
use super::deployment::Deployment;
use super::kind;
use crate::chain::rig::{DEPOSIT, SECOND_DEPOSIT, usdt};
use crate::harness::store::Fault;
use crate::references::ask;

#[tokio::test]
#[ignore = "writes tests/formats/<FORMAT>.jsonl"]
async fn record() {
    let site = Deployment::new().await;
    site.redeploy("").await;
    site.pause_as("original").await;
    overflow(&site).await;
    chain(&site).await;
    finished(&site).await;
    by_hand(&site).await;
    let (message, first_attempt) = unfinished(&site).await;
    DataSet::save(FORMAT, &site, site.clock.now(), message, first_attempt).await;
}

/// An order and an address with more payments than one item lists.
async fn overflow(site: &Deployment) {
    ask(site, "paged").await;
    for n in 0..33 {
        site.wire(&format!("dust_{n}"), "paged", 1).await;
    }
    site.wire("rest", "paged", 4207).await;
    site.assert_fulfilled_once("paged").await;
    for serial in 100..125 {
        site.pay(&usdt(serial, SECOND_DEPOSIT, 1)).await;
    }
    site.finalize().await;
    // As their expiry would, which keeps the set small.
    for item in site.store.take_writes().iter().filter(|item| kind(&item.key) == "event") {
        site.delete(&item.key).await;
    }
}

async fn chain(site: &Deployment) {
    assert_eq!(site.bind("alice", DEPOSIT).await.0, 200);
    site.pay(&usdt(1, DEPOSIT, 25)).await;
    site.chain.set_active(site.chain.subscribe(DEPOSIT), false);
    assert_eq!(site.finalize().await.disabled, 1);
    assert_eq!(site.credits(), ["alice 25.000000 USDT"]);
}

async fn finished(site: &Deployment) {
    ask(site, "shipped").await;
    site.wire("shipped", "shipped", 4200).await;
    site.assert_fulfilled_once("shipped").await;

    let id = site.stableops.create("refunded", "25.00");
    for webhook in site.stableops.pay(&id) {
        site.deliver(&webhook).await;
    }
    let (refund, _) = site.stableops.refund(&id, "25.00");
    site.deliver(&site.stableops.advance_refund(&refund, "succeeded")).await;
    assert_eq!(site.status("refunded").await, "reversed");

    ask(site, "rejected").await;
    site.shop.script(FULFILL, [Answer::status(422).body(r#"{"reject": "sold out"}"#)]);
    site.wire("rejected", "rejected", 4200).await;
    site.wire("unregistered", "unregistered", 4200).await;
    site.deliver(&site.stableops.signed(&b"\xff is not JSON"[..]).with("x-event-id", "odd")).await;
    site.news("first", "2020-01-02T00:00:00Z").await;
    site.reconcile_after(HOUR).await;
}

async fn by_hand(site: &Deployment) {
    let (operator, act) = (site.operator(), site.act());
    let imported = "imported".parse().unwrap();
    let import = operator.import(&imported, &act);
    operator.journalled::<_, Denied>(&act, "import".into(), import).await.unwrap();

    ask(site, "assigned").await;
    site.wire("nameless", "", 4000).await;
    let payment = PaymentKey { provider: "column".into(), id: "nameless".parse().unwrap() };
    let assigned: OrderId = "assigned".parse().unwrap();
    operator.assign(&payment, &[(assigned.clone(), None)], &site.act()).await.unwrap();
    operator.rule(&assigned, Ruling::Fulfill, None, &site.act()).await.unwrap();
    site.work().await;
    site.assert_fulfilled_once("assigned").await;
}

/// Returns a queue message, and the body of a call that must be made again.
async fn unfinished(site: &Deployment) -> (String, String) {
    for order in ["retrying", "leased", "parked", "queued"] {
        ask(site, order).await;
    }
    site.shop.script(FULFILL, [Answer::status(429), Answer::status(429)]);
    site.wire("retrying", "retrying", 4200).await;
    let attempt = site.shop.calls(FULFILL).pop().unwrap();
    assert_eq!((attempt.order_id(), attempt.shipped), ("retrying", false));

    // The worker dies one write further on each time, until that is the write of the lease.
    site.post_wire("leased", "leased", 4200).await;
    let message = site.take_messages().await.remove(0);
    while site.status("leased").await != "fulfilling" {
        let pipeline = site.pipeline();
        let work = async { pipeline.work(&[&message], site.deadline()).await };
        assert!(site.store.with_fault((Fault::CrashAfter, 0), work).await.1);
    }

    site.operator().set_paused(true, &site.act()).await.unwrap();
    site.wire("parked", "parked", 4200).await;
    site.post_wire("queued", "queued", 4200).await;
    (site.take_messages().await.remove(0), String::from_utf8(attempt.body.into()).unwrap())
}
