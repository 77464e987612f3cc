//! The reconciler finds what no webhook brought, and nothing from before the start.

use std::collections::BTreeSet;
use std::time::Duration;

use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::StableOps;
use paylatch::standin::shop::{Answer, FULFILL, Kind};
use paylatch::standin::stableops::{API_KEY, Fault};
use paylatch_core::pipeline::Report;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE, Time};
use serde_json::json;

use crate::harness::{Setup, World, logs};

const NOW: Duration = Duration::ZERO;
const BEAT: Duration = MINUTE.saturating_mul(5);

/// Pays `count` orders, whose webhooks are all lost.
fn lose_webhooks(world: &World, count: usize) -> BTreeSet<String> {
    let orders = (0..count).map(|number| format!("o-{number}"));
    orders.inspect(|order| drop(world.stableops.paid(order, "25.00"))).collect()
}

fn assert_shipped(world: &World, orders: BTreeSet<String>) {
    let mut shipments = world.shop.shipments();
    shipments.sort();
    assert_eq!(shipments, Vec::from_iter(orders));
}

/// The offset of each page of payment orders that was asked for.
fn offsets(world: &World) -> Vec<usize> {
    let requests = world.stableops.take_requests();
    let listings = requests.iter().filter(|request| request.starts_with("/v1/payment-orders?"));
    listings.map(|request| request.rsplit("offset=").next().unwrap().parse().unwrap()).collect()
}

fn since(start: Time) -> Setup {
    Setup { source: format!("since = {start}"), ..Setup::default() }
}

/// Adds the source `other`, on the API at `url`.
fn with_other_source(url: &str) -> Setup {
    let tables = format!(
        "[sources.other]
        provider = 'stableops'
        secrets = ['env:HOOK_SECRET']
        api_key = 'env:STABLEOPS_KEY'
        api_url = '{url}'
        order_from = 'metadata.order_id'"
    );
    Setup { tables, ..Setup::default() }
}

#[tokio::test]
async fn a_lost_webhook_is_recovered_on_the_next_beat_and_harmless_when_it_turns_up() {
    let world = World::with(Setup { shop: Kind::Plain, ..Setup::default() }).await;
    world.reconcile_after(NOW).await;
    let lost = world.stableops.paid("o-1", "25.00");
    world.stableops.take_requests();
    assert_eq!(world.reconcile_after(BEAT - MINUTE).await, Report::default());
    assert_eq!(world.stableops.take_requests(), [""; 0]);
    assert_eq!(world.reconcile_after(MINUTE).await.found, 1);
    world.assert_fulfilled_once("o-1").await;
    world.deliver(&world.stableops.redeliver(&lost)).await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn an_open_payment_is_followed_after_it_has_left_the_listing() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    world.deliver(&world.stableops.advance(&id, "confirmed")).await;
    world.reconcile_after(3 * DAY).await;
    drop(world.stableops.advance(&id, "finalized"));
    assert_eq!(world.reconcile_after(DAY).await.found, 0);
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn every_page_is_read_back_to_the_window_and_no_further() {
    let world = World::new().await;
    for _ in 0..20 {
        world.stableops.advance(&world.stableops.create("abandoned", "1.00"), "expired");
    }
    world.reconcile_after(NOW).await;
    world.reconcile_after(2 * DAY).await;
    world.stableops.take_requests();
    world.stableops.cap_pages(3);
    let orders = lose_webhooks(&world, 8);
    assert_eq!(world.reconcile_after(BEAT).await.found, 8);
    assert_eq!(offsets(&world), [0, 3, 6]);
    assert_shipped(&world, orders);
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_and_the_listing_resumes_in_place() {
    let world = World::new().await;
    world.stableops.cap_pages(2);
    let orders = lose_webhooks(&world, 5);
    let mut limit = Some(Fault::RateLimit { retry_after_seconds: 600 });
    world.stableops.intercept(move |request| limit.take_if(|_| request.ends_with("offset=2")));
    assert_eq!(world.reconcile_after(NOW).await.failed, 1);
    assert_eq!((offsets(&world), world.shop.shipments().len()), (vec![0, 2], 2));
    world.reconcile_after(9 * MINUTE).await;
    assert_eq!(offsets(&world), [0; 0]);
    assert_eq!(world.reconcile_after(MINUTE).await.found, 3);
    assert_eq!(offsets(&world), [2, 4]);
    assert_shipped(&world, orders);
}

#[tokio::test]
async fn a_run_out_of_time_saves_its_place_and_new_rows_make_it_skip_none() {
    let world = World::new().await;
    world.stableops.cap_pages(2);
    let mut orders = lose_webhooks(&world, 6);
    let clock = world.clock.clone();
    world.stableops.intercept(move |request| {
        if request.starts_with("/v1/payment-orders?") {
            clock.advance(Duration::from_secs(30));
        }
        None
    });
    assert_eq!(world.reconcile_after(NOW).await.found, 4);
    assert_eq!(offsets(&world), [0, 2]);

    world.stableops.intercept(|_| None);
    drop(world.stableops.paid("newcomer", "25.00"));
    world.restart().await;
    assert_eq!(world.reconcile_after(NOW).await.found, 2);
    assert_eq!(offsets(&world), [4, 6]);
    assert_eq!(world.reconcile_after(BEAT).await.found, 1);
    orders.insert("newcomer".into());
    assert_shipped(&world, orders);
}

#[tokio::test]
async fn paging_that_does_not_advance_is_a_failure_and_not_a_loop() {
    let world = World::new().await;
    world.stableops.cap_pages(2);
    let orders = lose_webhooks(&world, 5);
    world.stableops.fail(Some(Fault::IgnoreOffset));
    assert_eq!(world.reconcile_after(NOW).await.failed, 1);
    assert_eq!(offsets(&world), [0, 2]);
    world.stableops.fail(None);
    world.reconcile_after(MINUTE).await;
    assert_shipped(&world, orders);
}

#[tokio::test]
async fn a_failing_source_stops_no_other_and_catches_up_after_days() {
    let world = World::new().await;
    let other = StableOps::start(ANY_LOOPBACK_PORT, world.clock.clone()).await.unwrap();
    world.deploy(with_other_source(other.url())).await;
    // Real ids are unique across accounts.
    other.create("unpaid", "1.00");
    drop(other.paid("theirs", "25.00"));
    other.fail(Some(Fault::Outage));
    drop(world.stableops.paid("ours", "25.00"));
    let report = world.reconcile_after(NOW).await;
    assert_eq!((report.failed, report.found), (1, 1));
    assert_eq!(world.reconcile_after(5 * DAY).await.failed, 1);
    assert_eq!(world.shop.shipments(), ["ours"]);
    other.fail(None);
    assert_eq!(world.reconcile_after(HOUR).await.failed, 0);
    assert_eq!(world.shop.shipments(), ["ours", "theirs"]);
}

#[tokio::test]
async fn an_event_outlasts_a_provider_outage_and_is_reported_meanwhile() {
    let world = World::new().await;
    world.stableops.cap_pages(0);
    world.stableops.fail(Some(Fault::Outage));
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    for _ in 0..5 {
        world.reconcile_after(HOUR).await;
    }
    assert_eq!(world.reconcile_after(NOW).await.stuck, 1);
    world.stableops.fail(None);
    assert_eq!(world.reconcile_after(HOUR).await.stuck, 0);
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn installing_ships_nothing_old_and_follows_what_was_open() {
    let world = World::new().await;
    let earlier = StableOps::start(ANY_LOOPBACK_PORT, world.clock.clone()).await.unwrap();
    let old = earlier.paid("old", "25.00");
    let open = earlier.create("open", "25.00");
    drop(earlier.advance(&open, "confirmed"));
    world.clock.advance(11 * MINUTE);
    world.deploy(with_other_source(earlier.url())).await;
    assert_eq!(world.reconcile_after(NOW).await.held, 0);
    assert_eq!([world.status("old").await, world.status("open").await], ["unknown", "open"]);

    drop(earlier.advance(&open, "finalized"));
    world.restart().await;
    world.reconcile_after(BEAT).await;
    assert_eq!(world.post_to("other", &earlier.redeliver(&old)).await, 204);
    world.work().await;
    assert_eq!(world.status("old").await, "held before_start");
    assert_eq!(world.shop.shipments(), ["open"]);
}

#[tokio::test]
async fn moving_since_back_ships_what_it_then_covers() {
    let world = World::new().await;
    let began = world.clock.now();
    drop(world.stableops.paid("older", "25.00"));
    world.clock.advance(HOUR);
    drop(world.stableops.paid("old", "25.00"));
    world.clock.advance(3 * DAY);
    world.deploy(since(world.clock.now())).await;
    assert_eq!(world.reconcile_after(NOW).await.found, 0);
    world.deploy(since(began + HOUR)).await;
    world.reconcile_after(NOW).await;
    assert_eq!(world.shop.shipments(), ["old"]);
    assert_eq!(world.status("older").await, "unknown");
}

#[tokio::test]
async fn moving_since_forward_holds_an_order_that_was_being_fulfilled() {
    let world = World::new().await;
    world.shop.script(FULFILL, [Answer::status(429), Answer::status(429)]);
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.status("o-1").await, "fulfilling");
    world.deploy(since(world.clock.now() + Duration::from_secs(1))).await;
    world.reconcile_after(MINUTE).await;
    assert_eq!(world.status("o-1").await, "held before_start");
    // Taking `since` out again must not bring back the earlier start.
    world.deploy(Setup::default()).await;
    assert_eq!(world.reconcile_after(HOUR).await.held, 1);
    assert_eq!(world.shop.shipments(), [""; 0]);
}

#[tokio::test]
async fn a_key_of_the_other_mode_is_never_used() {
    let world = World::new().await;
    world.vault.set("env:STABLEOPS_KEY", "sk_live_stand_in");
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.reconcile_after(MINUTE).await.failed, 1);
    assert_eq!(world.stableops.take_requests(), [""; 0]);
    assert!(logs::captured().contains("api_key starts with sk_live_, but mode is"));
    world.vault.set("env:STABLEOPS_KEY", API_KEY);
    world.reconcile_after(HOUR).await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn refunds_count_with_or_without_their_webhooks() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    let money = async || {
        let order = world.order("o-1").await;
        json!([order["status"], order["amount"], order["refunded"]])
    };
    world.clock.advance(10 * DAY);
    world.reconcile_after(NOW).await;
    world.deliver(&world.stableops.refund(&id, "10.00").1).await;
    assert_eq!(money().await, json!(["fulfilled", "15.00", "10.00"]));
    drop(world.stableops.refund(&id, "15.00"));
    assert_eq!(world.reconcile_after(BEAT).await.found, 1);
    assert_eq!(money().await, json!(["reversed", "0.00", "25.00"]));
    assert_eq!(world.shop.calls(FULFILL).len(), 1);
}

#[tokio::test]
async fn a_refund_before_the_call_holds_the_order_until_it_fails() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    let finalized = world.stableops.advance(&id, "finalized");
    let (refund, _) = world.stableops.refund(&id, "5.00");
    world.deliver(&finalized).await;
    assert_eq!(world.status("o-1").await, "held refunded");
    drop(world.stableops.advance_refund(&refund, "failed"));
    world.reconcile_after(BEAT).await;
    world.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn a_run_that_finds_nothing_new_writes_only_its_checkpoint_and_due_times() {
    let world = World::with(Setup { notify: true, ..Setup::default() }).await;
    let [paid, expired, open] = ["paid", "expired", "open"].map(|o| world.stableops.create(o, "9"));
    drop(world.stableops.pay(&paid));
    drop(world.stableops.refund(&paid, "1"));
    drop(world.stableops.advance(&expired, "expired"));
    world.reconcile_after(NOW).await;
    let before = world.order("open").await;
    for (wait, expected) in [
        (MINUTE, vec![]),
        (HOUR, vec!["checkpoint#usdc".into(), format!("payment#stableops#{open}")]),
    ] {
        world.store.take_writes();
        assert_eq!(world.reconcile_after(wait).await.found, 0);
        let writes = world.store.take_writes();
        let mut keys: Vec<_> = writes.iter().map(|item| item.key.pk.replace("test#", "")).collect();
        keys.sort();
        assert_eq!(keys, expected);
    }
    assert_eq!(world.order("open").await, before);
}

#[tokio::test]
async fn an_order_paid_before_the_start_is_not_shipped_for_a_second_payment() {
    let world = World::new().await;
    drop(world.stableops.paid("o-1", "25.00"));
    world.clock.advance(HOUR);
    world.deploy(since(world.clock.now())).await;
    assert_eq!(world.reconcile_after(NOW).await.held, 0);
    assert_eq!(world.status("o-1").await, "unknown");
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.status("o-1").await, "held before_start");
    assert_eq!(world.shop.shipments(), [""; 0]);
}

#[tokio::test]
async fn a_blank_settlement_asset_is_an_absent_one() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    world.stableops.edit(&id, |order| order["settlement_asset"] = "".into());
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    world.assert_fulfilled_once("o-1").await;
}
