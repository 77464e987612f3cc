//! Chaingateway: chains that a test mines and reorganises, the API that shows them, and the
//! notifications.
//!
//! Mining returns the webhook that announces it. The caller delivers that once, twice, late or
//! never.

mod api;
mod node;
mod transaction;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use paylatch_core::ports::Clock;
use serde_json::Value;
use sha2::Sha256;

pub use self::api::ListOrder;
use self::node::Node;
pub use self::transaction::{Body, Transaction, tron_address};
use super::{Serving, Webhook, lock};

pub const SECRET: &str = "FAKE-personal-secret";
pub const API_KEY: &str = "stand-in-chaingateway-token";
pub const SIGNATURE_HEADER: &str = "x-signature";

type Hook = Box<dyn FnMut(&str) -> Option<u16> + Send>;

#[derive(Default)]
struct Service {
    /// By chain and network.
    nodes: BTreeMap<(String, String), Node>,
    order: ListOrder,
    requests: Vec<String>,
    hook: Option<Hook>,
}

pub struct Chaingateway {
    service: Arc<Mutex<Service>>,
    clock: Arc<dyn Clock>,
    serving: Serving,
}

impl Chaingateway {
    /// Serves the API to callers that hold [`API_KEY`].
    pub async fn start(address: SocketAddr, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let service = Arc::<Mutex<Service>>::default();
        let serving = Serving::start(address, api::routes(service.clone())).await?;
        Ok(Self { service, clock, serving })
    }

    pub fn url(&self) -> &str {
        &self.serving.url
    }

    pub fn testnet(&self, chain: &str) -> Chain {
        self.chain(chain, "testnet")
    }

    pub fn mainnet(&self, chain: &str) -> Chain {
        self.chain(chain, "mainnet")
    }

    fn chain(&self, chain: &str, network: &str) -> Chain {
        let key = (chain.into(), network.into());
        Chain { service: self.service.clone(), clock: self.clock.clone(), key }
    }

    /// Sets the order of both lists of notifications, which the provider does not document.
    pub fn list_in(&self, order: ListOrder) {
        lock(&self.service).order = order;
    }

    /// The path and query of each request since this was last called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.service).requests)
    }

    /// Runs `hook` on each request's path. A status that it returns is the answer.
    pub fn on_request(&self, hook: impl FnMut(&str) -> Option<u16> + Send + 'static) {
        lock(&self.service).hook = Some(Box::new(hook));
    }
}

/// One network of one chain.
pub struct Chain {
    service: Arc<Mutex<Service>>,
    clock: Arc<dyn Clock>,
    key: (String, String),
}

impl Chain {
    fn with<T>(&self, act: impl FnOnce(&mut Node) -> T) -> T {
        act(lock(&self.service).nodes.entry(self.key.clone()).or_default())
    }

    /// Puts a transaction in the mempool, taking it out of any block that held it.
    pub fn broadcast(&self, transaction: &Transaction) {
        self.with(|node| node.place(transaction, None));
    }

    /// Mines a block that holds the transaction, and notifies it.
    pub fn mine(&self, transaction: &Transaction) -> Webhook {
        self.mine_unnoticed(transaction);
        self.notify(transaction)
    }

    /// Mines a block that holds the transaction, and that the provider's watcher misses.
    pub fn mine_unnoticed(&self, transaction: &Transaction) {
        self.with(|node| node.place(transaction, Some(self.clock.now())));
    }

    /// Lists a notification, whether or not the chain has the transaction.
    pub fn notify(&self, transaction: &Transaction) -> Webhook {
        sign(&self.with(|node| node.notify(transaction, self.clock.now())), SECRET)
    }

    /// Mines empty blocks.
    pub fn grow(&self, blocks: u64) {
        self.with(|node| node.blocks += blocks);
    }

    /// Replaces the transaction's block with one that conflicts with it, so that it is gone.
    pub fn reorg(&self, transaction: &Transaction) {
        self.with(|node| node.transactions.remove(&transaction.id));
    }

    /// Puts a webhook on the failed list, as when the receiver did not take it.
    pub fn fail(&self, webhook: &Webhook) {
        let body: Value = serde_json::from_slice(&webhook.body).unwrap_or_default();
        self.with(|node| {
            let mut rows = node.notifications.iter_mut();
            rows.find(|row| row.body["id"] == body["id"]).map(|row| row.has_failed = true)
        });
    }

    pub fn failed(&self) -> usize {
        self.with(|node| node.notifications.iter().filter(|row| row.has_failed).count())
    }

    /// The webhooks that were asked for again since this was last called.
    pub fn take_resent(&self) -> Vec<Webhook> {
        let bodies = self.with(|node| std::mem::take(&mut node.resent));
        bodies.iter().map(|body| sign(body, SECRET)).collect()
    }

    /// Returns the subscription's id.
    pub fn subscribe(&self, address: &str) -> usize {
        self.with(|node| {
            node.subscriptions.push((address.into(), true));
            node.subscriptions.len() - 1
        })
    }

    pub fn set_active(&self, subscription: usize, is_active: bool) {
        self.with(|node| node.subscriptions[subscription].1 = is_active);
    }

    /// Balances start at zero, and only this changes them. `amount` is in whole units.
    pub fn set_balance(&self, address: &str, contract: Option<&str>, amount: &str) {
        let key = (address.into(), contract.map(Into::into));
        self.with(|node| node.balances.insert(key, amount.into()));
    }
}

/// Signs the body's `txid`, and nothing else.
pub fn sign(body: &Value, secret: &str) -> Webhook {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any key will do");
    mac.update(body["txid"].as_str().unwrap_or_default().as_bytes());
    let signature = BASE64_STANDARD.encode(mac.finalize().into_bytes());
    Webhook::json(body.to_string()).with(SIGNATURE_HEADER, &signature)
}
