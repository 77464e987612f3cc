//! A whole deployment in one test: the real pipeline and SDK on an embedded table and queue,
//! between a stand-in provider and shop.
//!
//! Nothing runs by itself. A test posts a webhook, runs the worker or the reconciler, and moves
//! the clock, so it waits for nothing and sees the same order of events every time.

pub mod binary;
mod clock;
pub mod logs;
pub mod store;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::AttributeValue;
use http::{HeaderMap, Method};
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::shop::{self, Kind};
use paylatch::standin::{MemoryVault, Shop, StableOps, Webhook, stableops};
use paylatch_core::adapters::Https;
use paylatch_core::config::FUNCTION_TIMEOUT;
use paylatch_core::pipeline::{Pipeline, Ports, Receiver, Report, Request, Response, is_api_path};
use paylatch_core::ports::{Clock, Invoker, Key, Message};
use paylatch_core::rules::outbox::Outcome;
use paylatch_core::rules::time::Time;
use serde_json::Value;

pub use self::clock::TestClock;
use self::store::WatchedStore;

pub const API_TOKEN: &str = "a-token-of-at-least-thirty-two-characters";
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_BATCHES: usize = 1000;

/// What a test adds to the usual configuration: the StableOps source `usdc`, an idempotent shop
/// and the orders API. In each piece of TOML, `{shop}` and `{stableops}` stand for their URLs.
#[derive(Clone)]
pub struct Setup {
    pub shop: Kind,
    pub notify: bool,
    /// More keys for `[sources.usdc]`.
    pub source: String,
    /// The keys of `[fulfill]`, other than `idempotent`.
    pub fulfill: String,
    /// More tables.
    pub tables: String,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            shop: Kind::Idempotent,
            notify: false,
            source: String::new(),
            fulfill: "url = '{shop}/fulfill'\nsecret = 'env:SHOP_SECRET'".into(),
            tables: String::new(),
        }
    }
}

impl Setup {
    pub fn toml(&self, stableops: &StableOps, shop: &Shop) -> String {
        let Self { source, fulfill, tables, .. } = self;
        let idempotent = self.shop == Kind::Idempotent;
        let notify = "[notify]\nurl = '{shop}/notify'\nsecret = 'env:SHOP_SECRET'";
        let notify = if self.notify { notify } else { "" };
        let text = format!(
            "mode = 'test'
            [sources.usdc]
            provider = 'stableops'
            secrets = ['env:HOOK_SECRET', 'env:PREVIOUS_SECRET']
            api_key = 'env:STABLEOPS_KEY'
            api_url = '{{stableops}}'
            order_from = 'metadata.order_id'
            {source}
            [fulfill]
            idempotent = {idempotent}
            {fulfill}
            [api]
            tokens = ['env:API_TOKEN']
            {notify}
            {tables}"
        );
        text.replace("{shop}", &shop.url("")).replace("{stableops}", stableops.url())
    }
}

/// The variables that the usual configuration refers to.
pub const SECRETS: [(&str, &str); 4] = [
    ("HOOK_SECRET", stableops::SECRET),
    ("STABLEOPS_KEY", stableops::API_KEY),
    ("SHOP_SECRET", shop::SECRET),
    ("API_TOKEN", API_TOKEN),
];

pub struct World {
    pub clock: Arc<TestClock>,
    pub stableops: StableOps,
    pub shop: Shop,
    pub vault: Arc<MemoryVault>,
    pub store: Arc<WatchedStore>,
    pub table: embedded::Table,
    pub queue: embedded::Queue,
    http: Arc<Https>,
    running: Mutex<Option<(Setup, Arc<Pipeline>)>>,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Setup::default()).await
    }

    pub async fn with(setup: Setup) -> Self {
        let table = embedded::Table::start(None, ANY_LOOPBACK_PORT).await.unwrap();
        Self::on(table, TestClock::default(), setup).await
    }

    pub async fn on(table: embedded::Table, clock: TestClock, setup: Setup) -> Self {
        logs::capture();
        let clock = Arc::new(clock);
        let vault = Arc::new(MemoryVault::default());
        for (name, value) in SECRETS {
            vault.set(&format!("env:{name}"), value);
        }
        let world = Self {
            stableops: StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await.unwrap(),
            shop: Shop::start(ANY_LOOPBACK_PORT, setup.shop, clock.clone()).await.unwrap(),
            store: Arc::new(WatchedStore::new(table.store())),
            queue: embedded::Queue::start(ANY_LOOPBACK_PORT).await.unwrap(),
            http: Arc::default(),
            running: Mutex::default(),
            clock,
            vault,
            table,
        };
        world.deploy(setup).await;
        world
    }

    pub fn ports(&self) -> Ports {
        let (store, queue) = (self.store.clone(), Arc::new(self.queue.doorbell()));
        Ports {
            store,
            queue,
            vault: self.vault.clone(),
            clock: self.clock.clone(),
            http: self.http.clone(),
        }
    }

    /// Replaces the running functions with cold ones that have this configuration.
    pub async fn deploy(&self, setup: Setup) {
        self.deploy_on(setup, self.ports()).await;
    }

    pub async fn deploy_on(&self, setup: Setup, ports: Ports) {
        let config = setup.toml(&self.stableops, &self.shop).parse().unwrap();
        let receiver = Receiver::new(Arc::new(config), ports);
        receiver.begin().await.unwrap();
        let pipeline = Pipeline::new(receiver, Arc::new(UrlsOnly));
        *self.running.lock().unwrap() = Some((setup, Arc::new(pipeline)));
    }

    /// Replaces the running functions with cold ones.
    pub async fn restart(&self) {
        let (setup, _) = self.running.lock().unwrap().clone().unwrap();
        self.deploy(setup).await;
    }

    pub fn pipeline(&self) -> Arc<Pipeline> {
        self.running.lock().unwrap().as_ref().unwrap().1.clone()
    }

    pub fn deadline(&self) -> Time {
        self.clock.now() + FUNCTION_TIMEOUT
    }

    /// Sends any request to the function that serves its path.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Response {
        let request = Request {
            method: &method,
            path,
            challenge: None,
            headers,
            body,
            received_at: self.clock.now(),
        };
        let pipeline = self.pipeline();
        if is_api_path(path) {
            pipeline.receiver().api(request).await
        } else {
            pipeline.receiver().ingest(request).await
        }
    }

    /// Has ingest take a webhook for `source`, and returns the status of its answer.
    pub async fn post_to(&self, source: &str, webhook: &Webhook) -> u16 {
        let path = format!("/webhooks/{source}");
        self.request(Method::POST, &path, &webhook.headers, &webhook.body).await.status().as_u16()
    }

    pub async fn post(&self, webhook: &Webhook) -> u16 {
        self.post_to("usdc", webhook).await
    }

    /// Posts a webhook that must be accepted, and runs the worker.
    pub async fn deliver(&self, webhook: &Webhook) {
        assert_eq!(self.post(webhook).await, 204);
        self.work().await;
    }

    /// Takes up to ten messages off the queue, for good.
    pub async fn take_messages(&self) -> Vec<String> {
        let embedded::Queue { client, url, .. } = &self.queue;
        let receive = client.receive_message().queue_url(url).max_number_of_messages(10);
        let received = receive.visibility_timeout(43_200).send().await.unwrap();
        received.messages.unwrap_or_default().into_iter().filter_map(|m| m.body).collect()
    }

    /// Runs the worker until the queue is empty. It must handle every message.
    pub async fn work(&self) {
        for _ in 0..MAX_BATCHES {
            let messages = self.take_messages().await;
            if messages.is_empty() {
                return;
            }
            let bodies: Vec<&str> = messages.iter().map(String::as_str).collect();
            let handled = self.pipeline().work(&bodies, self.deadline()).await;
            assert!(!handled.contains(&false), "the worker failed:\n{}", logs::captured());
        }
        panic!("the queue never empties");
    }

    /// Lets `span` pass, then runs the reconciler once, and the worker on what it finds.
    pub async fn reconcile_after(&self, span: Duration) -> Report {
        self.clock.advance(span);
        let report = self.pipeline().reconcile(self.deadline()).await;
        self.work().await;
        report
    }

    /// Removes an item, as DynamoDB does some time after it has expired.
    pub async fn delete(&self, key: &Key) {
        let text = |text: &String| AttributeValue::S(text.clone());
        let delete = self.table.client.delete_item().table_name(embedded::NAME);
        delete.key("pk", text(&key.pk)).key("sk", text(&key.sk)).send().await.unwrap();
    }

    /// Calls the orders API with the token, and returns the status and the JSON of its answer.
    pub async fn api(&self, method: Method, path: &str, body: &Value) -> (u16, Value) {
        let headers = Webhook::json("").with("authorization", &format!("Bearer {API_TOKEN}"));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.request(method, path, &headers.headers, body.as_bytes()).await;
        (response.status().as_u16(), serde_json::from_str(response.body()).unwrap())
    }

    /// The order as the API shows it; null if it was never seen. `id` is percent-encoded.
    pub async fn order(&self, id: &str) -> Value {
        match self.api(Method::GET, &format!("/orders/{id}"), &Value::Null).await {
            (200, order) => order,
            (404, _) => Value::Null,
            other => panic!("GET /orders/{id} answered {other:?}"),
        }
    }

    /// The order's status and any hold, such as `fulfilled` or `held underpaid`; or `unknown`.
    pub async fn status(&self, id: &str) -> String {
        let order = self.order(id).await;
        let status = order["status"].as_str().unwrap_or("unknown");
        order["hold"].as_str().map_or(status.into(), |hold| format!("{status} {hold}"))
    }

    /// Checks that the order is fulfilled, and that the shop shipped it once.
    pub async fn assert_fulfilled_once(&self, id: &str) {
        assert_eq!(self.status(id).await, "fulfilled", "{id}:\n{}", logs::captured());
        let shipments = self.shop.shipments();
        assert_eq!(shipments.iter().filter(|shipped| *shipped == id).count(), 1, "{id}");
    }
}

/// Waits for something that another task or process is about to do.
pub async fn until(is_so: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "waited in vain:\n{}", logs::captured());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// No test may reach AWS.
pub struct UrlsOnly;

#[async_trait]
impl Invoker for UrlsOnly {
    async fn invoke(&self, function: &str, _: &Message, _: Duration) -> Outcome {
        panic!("this deployment has only URL targets, but {function} was invoked")
    }

    async fn enqueue(&self, queue_url: &str, _: &Message, _: Duration) -> Outcome {
        panic!("this deployment has only URL targets, but {queue_url} was sent to")
    }
}
