//! The real server under load and `kill -9`, and then left alone for its memory to be watched.
//!
//! A small run is part of `cargo test`. The full one takes up to twenty minutes for each shop:
//!
//! ```text
//! cargo test --workspace --test blackbox soak::full -- --ignored --nocapture --test-threads 1
//! ```
//!
//! To soak another build, give its absolute path in `PAYLATCH_BIN`.

#![cfg(target_os = "linux")]

mod server;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use http::Request;
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::shop::{Answer, Call, FULFILL, Kind};
use paylatch::standin::{Shop, StableOps, Webhook};
use paylatch_core::adapters::Https;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::records::{Body, Content, Event, Progress, event_key};
use paylatch_core::pipeline::table::Table;
use paylatch_core::ports::{Http, HttpRequest};
use paylatch_core::rules::ids::{Mode, digest};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::server::Server;
use crate::harness::{API_TOKEN, Setup};

const CONNECTIONS: usize = 32;
const EVENTS_PER_ORDER: usize = 5;
/// The events of this many orders are shuffled together.
const ORDERS_AT_ONCE: usize = 10;
/// The most calls under way, and so the most orders that one kill can leave in doubt.
const CALLS_AT_ONCE: usize = 4;
/// Long enough for kills to land between the shop's work and its answer.
const SHOP_TAKES: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(100);

struct Size {
    orders: usize,
    kills: usize,
    /// After the last kill, one process takes this many rounds of further orders.
    rounds: usize,
    orders_per_round: usize,
    /// How much its memory may grow over the second half of the rounds.
    growth_kib: u64,
    reconcile_every: &'static str,
    time_limit: Duration,
}

/// Too short for memory to level off: it catches only a gross leak.
const SMALL: Size = Size {
    orders: 30,
    kills: 3,
    rounds: 2,
    orders_per_round: 5,
    growth_kib: 16 * 1024,
    reconcile_every: "1s",
    time_limit: Duration::from_secs(180),
};

const FULL: Size = Size {
    orders: 2000,
    kills: 50,
    rounds: 10,
    orders_per_round: 100,
    growth_kib: 4 * 1024,
    // As deployed.
    reconcile_every: "1m",
    time_limit: Duration::from_secs(1800),
};

#[tokio::test]
async fn small_with_an_idempotent_shop() {
    soak(Kind::Idempotent, &SMALL).await;
}

#[tokio::test]
async fn small_with_a_plain_shop() {
    soak(Kind::Plain, &SMALL).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn full_with_an_idempotent_shop() {
    assert!(soak(Kind::Idempotent, &FULL).await > 0, "no kill landed in a call");
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn full_with_a_plain_shop() {
    assert!(soak(Kind::Plain, &FULL).await > 0, "no kill landed in a call");
}

#[tokio::test]
async fn duplicates_and_restarts_are_not_logged_as_failed_writes() {
    let soak = Soak::new(Kind::Idempotent, &SMALL).await;
    let webhook = soak.stableops.paid("order-0", "25.00");
    soak.deliver(webhook.clone()).await;
    soak.server.kill();
    soak.server.start().await;
    soak.deliver(webhook).await;
    let is_noise = |line: &String| line.contains("PutItem") || line.contains("CreateTable");
    assert_eq!(soak.server.complaints().into_iter().find(is_noise), None);
}

/// Returns how many orders had a call cut short.
async fn soak(kind: Kind, size: &Size) -> usize {
    let soak = Soak::new(kind, size).await;
    let run = async {
        let began = Instant::now();
        let ((), before_kills) = tokio::join!(soak.send(0..size.orders), soak.keep_killing(size));
        let (events, seconds) = (soak.acknowledged.borrow().len(), began.elapsed().as_secs());
        assert_eq!((events, before_kills.len()), (size.orders * EVENTS_PER_ORDER, size.kills));
        println!("{kind:?} shop: {events} events and {} kills in {seconds} s", size.kills);
        println!("  deliveries that had to be repeated: {}", soak.repeated.get());
        println!("  KiB before each kill: {before_kills:?}");
        let mut ends = soak.settle(0..size.orders).await;
        println!("  {} orders settled after {} s", ends.len(), began.elapsed().as_secs());
        let growth_kib = soak.watch_memory(size, &mut ends).await;
        let events = soak.audit_events().await;
        let in_doubt = audit_shop(kind, &soak.shop.calls(FULFILL), &ends);
        assert!(in_doubt <= size.kills * CALLS_AT_ONCE, "{in_doubt} orders were in doubt");
        let complaints = soak.server.complaints();
        assert!(!complaints.iter().any(|line| line.contains("panicked")));
        println!("  {events} events stored and done after {} s", began.elapsed().as_secs());
        assert!(growth_kib <= size.growth_kib, "memory grew by {growth_kib} KiB");
        in_doubt
    };
    timeout(size.time_limit, run).await.expect("the soak did not end in time")
}

fn order_id(number: usize) -> String {
    format!("order-{number}")
}

/// How an order ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Fulfilled,
    OutcomeUnknown,
}

struct Soak {
    stableops: StableOps,
    shop: Shop,
    server: Server,
    http: Https,
    acknowledged: watch::Sender<Vec<Webhook>>,
    repeated: Cell<usize>,
}

impl Soak {
    async fn new(kind: Kind, size: &Size) -> Self {
        let stableops = StableOps::start(ANY_LOOPBACK_PORT, Arc::new(SystemClock)).await.unwrap();
        let shop = Shop::start(ANY_LOOPBACK_PORT, kind, Arc::new(SystemClock)).await.unwrap();
        shop.always(FULFILL, Answer::status(200).after(SHOP_TAKES));
        let mut setup = Setup { shop: kind, ..Setup::default() };
        setup.fulfill += &format!("\ntimeout = '3s'\nconcurrency = {CALLS_AT_ONCE}");
        let server = Server::new(&setup.toml(&stableops, &shop), size.reconcile_every);
        server.start().await;
        let (http, acknowledged, repeated) = Default::default();
        Self { stableops, shop, server, http, acknowledged, repeated }
    }

    /// Pays an order. The last event is a second payment, or a replay under a new id.
    fn pay(&self, number: usize) -> [Webhook; EVENTS_PER_ORDER] {
        let (provider, order) = (&self.stableops, order_id(number));
        let payment = provider.create(&order, "25.00");
        let created = provider.created(&payment);
        let [detected, confirmed, finalized] = provider.pay(&payment);
        let again = match number % 10 {
            0 => provider.paid(&order, "25.00"),
            _ => provider.signed(finalized.body.clone()),
        };
        [created, detected, confirmed, finalized, again]
    }

    /// Orders are paid only as they are needed, or the reconciler would find them all first.
    async fn send(&self, orders: Range<usize>) {
        let mut dice = fastrand::Rng::with_seed(orders.start as u64);
        let webhooks = stream::iter(orders).chunks(ORDERS_AT_ONCE).flat_map(|numbers| {
            let mut webhooks: Vec<_> = numbers.into_iter().flat_map(|n| self.pay(n)).collect();
            dice.shuffle(&mut webhooks);
            stream::iter(webhooks)
        });
        webhooks.for_each_concurrent(CONNECTIONS, |webhook| self.deliver(webhook)).await;
    }

    /// As a provider does: again until it is acknowledged, and never after.
    async fn deliver(&self, webhook: Webhook) {
        loop {
            let url = format!("{}/webhooks/usdc", self.server.url().await);
            let Webhook { headers, body } = self.stableops.redeliver(&webhook);
            let mut request = Request::post(url).body(body).unwrap();
            *request.headers_mut() = headers;
            match self.call(request).await {
                Some((204, _)) => return self.acknowledged.send_modify(|all| all.push(webhook)),
                Some((503, _)) | None => self.repeated.update(|count| count + 1),
                Some(refusal) => panic!("an authentic webhook got {refusal:?}"),
            }
            sleep(POLL).await;
        }
    }

    async fn call(&self, request: Request<Bytes>) -> Option<(u16, Bytes)> {
        let request = HttpRequest { request, timeout: Duration::from_secs(10), repeatable: true };
        let response = self.http.send(request).await.ok()?;
        Some((response.status().as_u16(), response.into_body()))
    }

    /// Spreads the kills over the events. Returns the memory of each process at its end.
    async fn keep_killing(&self, size: &Size) -> Vec<u64> {
        let stride = size.orders * EVENTS_PER_ORDER / size.kills;
        let (mut dice, mut memory) = (fastrand::Rng::with_seed(1), Vec::new());
        for kill in 0..size.kills {
            let after = kill * stride + dice.usize(stride / 2..stride);
            self.acknowledged.subscribe().wait_for(|all| all.len() >= after).await.unwrap();
            memory.push(self.server.memory_kib());
            self.server.kill();
            self.server.start().await;
        }
        memory
    }

    /// Waits until each order has ended.
    async fn settle(&self, orders: Range<usize>) -> BTreeMap<String, End> {
        let mut ends = BTreeMap::new();
        for id in orders.map(order_id) {
            let end = loop {
                let request = Request::get(format!("{}/orders/{id}", self.server.url().await));
                let request = request.header("authorization", format!("Bearer {API_TOKEN}"));
                let answer = self.call(request.body(Bytes::new()).unwrap()).await;
                let order: Value =
                    answer.map_or(Value::Null, |a| serde_json::from_slice(&a.1).unwrap());
                match (order["status"].as_str(), order["hold"].as_str()) {
                    (Some("fulfilled"), None) => break End::Fulfilled,
                    (Some("held"), Some("outcome_unknown")) => break End::OutcomeUnknown,
                    (None | Some("open" | "fulfilling"), None) => sleep(POLL).await,
                    _ => panic!("a paid order became {order}"),
                }
            };
            ends.insert(id, end);
        }
        ends
    }

    /// A restart hides a leak, so this gives one process round after round of orders. Returns by
    /// how many KiB the second half's peak exceeds the first's.
    async fn watch_memory(&self, size: &Size, ends: &mut BTreeMap<String, End>) -> u64 {
        let mut memory = Vec::new();
        for _ in 0..size.rounds {
            let orders = ends.len()..ends.len() + size.orders_per_round;
            self.send(orders.clone()).await;
            ends.extend(self.settle(orders).await);
            memory.push(self.server.memory_kib());
        }
        let events = size.orders_per_round * EVENTS_PER_ORDER;
        println!("  KiB of one process after each further {events} events: {memory:?}");
        let (warming, warm) = memory.split_at(size.rounds / 2);
        let peak = |samples: &[u64]| *samples.iter().max().unwrap();
        peak(warm).saturating_sub(peak(warming))
    }

    /// Looks in the server's own file, because the reconciler would make up for a lost event and
    /// so hide it. Returns how many there are, once all are done.
    async fn audit_events(&self) -> usize {
        let file = embedded::Table::start(Some(&self.server.data()), ANY_LOOPBACK_PORT).await;
        let table = Table::new(Arc::new(file.unwrap().store()), Arc::new(SystemClock), Mode::Test);
        let acknowledged = self.acknowledged.borrow().clone();
        for Webhook { headers, body } in &acknowledged {
            let id = headers["x-event-id"].to_str().unwrap().parse().unwrap();
            let variant = format!("{:032x}", u128::from_be_bytes(digest(&[body])));
            let key = event_key(&"usdc".parse().unwrap(), &id, Some(variant));
            loop {
                let slot = table.read::<Event>(key.clone()).await.unwrap();
                let event =
                    slot.value().unwrap_or_else(|| panic!("{id} was acknowledged and lost"));
                assert_eq!(event.content, Content::Body(Body::new(body)));
                match &event.progress {
                    Progress::Done { .. } => break,
                    Progress::New | Progress::Failing { .. } => sleep(POLL).await,
                    other => panic!("{id} ended as {other:?}"),
                }
            }
        }
        acknowledged.len()
    }
}

/// Compares the shop's books with how the orders ended. Returns how many were ever in doubt.
fn audit_shop(kind: Kind, calls: &[Call], ends: &BTreeMap<String, End>) -> usize {
    let mut by_order = BTreeMap::<_, Vec<_>>::new();
    for call in calls {
        assert!(call.status == 200 && ends.contains_key(call.order_id()), "{call:?}");
        by_order.entry(call.order_id()).or_default().push(call);
    }
    let (mut repeated, mut held, mut held_and_shipped) = (0, 0, 0);
    for (id, end) in ends {
        let calls = by_order.remove(id.as_str()).unwrap_or_default();
        for again in calls.iter().skip(1) {
            assert_eq!(kind, Kind::Idempotent, "the plain shop was called twice for {id}");
            assert_eq!(again.key(), calls[0].key(), "{id} has two keys");
            assert_eq!(again.body, calls[0].body, "{id} has two bodies");
        }
        repeated += usize::from(calls.len() > 1);
        let shipped = calls.iter().filter(|call| call.shipped).count();
        match end {
            End::Fulfilled => assert_eq!(shipped, 1, "shipments of {id}"),
            End::OutcomeUnknown => {
                assert_eq!(kind, Kind::Plain, "{id} is held, though the shop takes repeats");
                (held, held_and_shipped) = (held + 1, held_and_shipped + shipped);
            }
        }
    }
    println!("  {} orders, {} calls, {repeated} orders called again", ends.len(), calls.len());
    println!("  {held} held as outcome_unknown, of which the shop had shipped {held_and_shipped}");
    repeated + held
}
