//! What an order costs: calls to AWS, and bytes in the table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use http::Method;
use paylatch::standin::Webhook;
use paylatch::standin::shop::FULFILL;
use paylatch_core::pipeline::records::{Content, Event, event_key, order_key, page_key};
use paylatch_core::pipeline::table::{Record, Slot};
use paylatch_core::pipeline::{Ports, Receiver, Request};
use paylatch_core::ports::{
    Cause, Clock, Entries, Item, Key, Put, Query, Queue, Store, StoreError, Version,
};
use paylatch_core::rules::ids::{OrderId, PaymentKey};
use paylatch_core::rules::ledger::{INLINE_SHARES, Page, Share};
use paylatch_core::rules::money::Money;
use paylatch_core::rules::payment::{Chooser, Claim, Facts, Observation, Payment, State};
use serde_json::json;

use super::{register, usdc};
use crate::harness::{API_TOKEN, Setup, World};

/// Counts the calls to a table and a queue.
struct Metered {
    ports: Ports,
    calls: AtomicUsize,
}

impl Metered {
    fn count(&self) -> &Ports {
        self.calls.fetch_add(1, Ordering::Relaxed);
        &self.ports
    }
}

#[async_trait]
impl Store for Metered {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.count().store.get(key).await
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        self.count().store.put(item, expected).await
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        self.count().store.query(query).await
    }
}

#[async_trait]
impl Queue for Metered {
    async fn send(&self, message: String) -> Result<(), Cause> {
        self.count().queue.send(message).await
    }
}

#[tokio::test]
async fn put_and_get_take_at_most_four_calls_even_when_cold() {
    let setup = Setup { notify: true, ..Setup::default() };
    let world = World::with(setup.clone()).await;
    let metered = Arc::new(Metered { ports: world.ports(), calls: AtomicUsize::new(0) });
    let ports = Ports { store: metered.clone(), queue: metered.clone(), ..world.ports() };
    let config = setup.toml(&world.stableops, &world.shop).parse().unwrap();
    let receiver = Receiver::new(Arc::new(config), ports);
    let headers = &Webhook::json("").with("authorization", &format!("Bearer {API_TOKEN}")).headers;
    let (body, received_at) = (usdc("25").to_string(), world.clock.now());
    let calls = [
        (Method::PUT, "/orders/cold", 4),
        (Method::PUT, "/orders/warm", 3),
        (Method::GET, "/orders/warm", 1),
    ];
    for (method, path, expected) in calls {
        let request = Request {
            method: &method,
            path,
            challenge: None,
            headers,
            body: body.as_bytes(),
            received_at,
        };
        assert_eq!(receiver.api(request).await.status(), 200);
        assert_eq!(metered.calls.swap(0, Ordering::Relaxed), expected, "{method} {path}");
    }
}

/// A table that is fast enough for thousands of payments in a debug build. It has no indexes.
#[derive(Default)]
struct Shelf {
    items: Mutex<BTreeMap<Key, Item>>,
    /// The longest document ever written.
    largest: AtomicUsize,
}

#[async_trait]
impl Store for Shelf {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        Ok(self.items.lock().unwrap().get(key).cloned())
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        let mut items = self.items.lock().unwrap();
        let stored = items.get(&item.key);
        if stored.map(|stored| stored.version) != expected {
            return Ok(Put::Conflict(stored.cloned()));
        }
        self.largest.fetch_max(item.document.len(), Ordering::Relaxed);
        items.insert(item.key.clone(), item.clone());
        Ok(Put::Written)
    }

    async fn query(&self, _: &Query) -> Result<Entries, StoreError> {
        Err(StoreError::Unavailable("the shelf has no indexes".into()))
    }
}

/// A final payment of 0.005 USDC.
fn dust(number: usize) -> Observation {
    let money = Money { amount: "0.005".parse().unwrap(), currency: "USDC".parse().unwrap() };
    let mut facts = Facts::new(State::Final, money);
    facts.refs.insert("tx_hash".into(), format!("{number:#066x}"));
    let claim = Claim::new("dust".parse().ok(), Chooser::Shop);
    Observation { id: format!("po_{number:024}").parse().unwrap(), facts, claim }
}

async fn insert<R: Record>(world: &World, key: Key, record: &R) {
    let (pipeline, mut slot) = (world.pipeline(), Slot::presumed_empty(key));
    pipeline.receiver().table().update(&mut slot, |_| (Some(record.clone()), ())).await.unwrap();
}

/// Stores an event as the reconciler does, and has the worker take it.
async fn pay(world: &World, event: &str, number: usize) {
    let (source, id) = ("usdc".parse().unwrap(), format!("{event}-{number}").parse().unwrap());
    let (key, content) = (event_key(&source, &id, None), Content::Observed(vec![dust(number)]));
    insert(world, key.clone(), &Event::found(&source, id, content, world.clock.now())).await;
    let doorbell = json!({ "format": 1, "item": key }).to_string();
    assert_eq!(world.pipeline().work(&[&doorbell], world.deadline()).await, [true]);
}

/// Writes payments straight into the order's pages, and sends one of each page to the worker.
async fn pay_by_the_page(world: &World, numbers: Range<usize>) {
    let (order, mut pages): (OrderId, _) = ("dust".parse().unwrap(), BTreeMap::new());
    for number in numbers {
        let seen = dust(number);
        let key = PaymentKey { provider: "stableops".into(), id: seen.id.clone() };
        let payment = Payment::new(key, "usdc".parse().unwrap(), seen, world.clock.now());
        let share = Share::of(&payment, true);
        let empty = (Page::new(share.page()), number);
        pages.entry(share.page()).or_insert(empty).0.record(&share);
    }
    for (page, first) in pages.into_values() {
        insert(world, page_key(&order_key(&order), page.number), &page).await;
        pay(world, "first", first).await;
    }
}

/// Pays 25 USDC in 5,000 parts, of which those in `in_bulk` skip the worker.
async fn check_five_thousand_payments(in_bulk: Range<usize>) {
    let (world, shelf) = (World::new().await, Arc::new(Shelf::default()));
    world.deploy_on(Setup::default(), Ports { store: shelf.clone(), ..world.ports() }).await;
    register(&world, "dust", &usdc("25")).await;
    for number in 1..in_bulk.start {
        pay(&world, "first", number).await;
    }
    pay_by_the_page(&world, in_bulk.clone()).await;
    for number in in_bulk.end..5000 {
        pay(&world, "first", number).await;
    }
    for number in (1..5000).step_by(200) {
        pay(&world, "again", number).await;
    }
    assert_eq!(world.status("dust").await, "held underpaid");
    pay(&world, "first", 5000).await;
    world.assert_fulfilled_once("dust").await;
    let calls = world.shop.calls(FULFILL);
    let data = &calls[0].message["data"];
    assert_eq!((calls.len(), &data["amount"]), (1, &json!("25.000")));
    assert_eq!(data["payments_omitted"], 5000 - data["payments"].as_array().unwrap().len());

    let largest = shelf.largest.load(Ordering::Relaxed);
    println!("the largest item had {largest} bytes before compression");
    assert!(largest < 50_000, "{largest} bytes");
}

#[tokio::test]
async fn five_thousand_tiny_payments_fulfil_once_in_small_items() {
    check_five_thousand_payments(INLINE_SHARES + 1..4950).await;
}

#[tokio::test]
#[ignore = "takes 20 to 70 s in a debug build"]
async fn five_thousand_tiny_payments_each_through_the_worker() {
    check_five_thousand_payments(1..1).await;
}
