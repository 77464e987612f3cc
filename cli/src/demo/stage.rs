//! A local server between a stand-in provider and shop, and what a story can do with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use http::{Method, Request};
use paylatch_core::adapters::{AwsInvoker, LazyAws};
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::table::Lane;
use paylatch_core::ports::{Clock, Index};
use paylatch_core::rules::time::{DAY, Time};
use serde_json::{Value, json};

use crate::dev::{Outside, Server};
use crate::embedded::ANY_LOOPBACK_PORT;
use crate::standin::chaingateway::{self, Chain};
use crate::standin::shop::{self, Call, FULFILL, Kind};
use crate::standin::{Chaingateway, Client, MemoryVault, Shop, StableOps, Webhook, stableops};

/// The contract of the token that the chain source lists.
pub const USDT: &str = "0x7070707070707070707070707070707070707070";
const API_TOKEN: &str = "the-demo-token-of-thirty-two-characters";
const RECONCILE_EVERY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(20);
const POLL_EVERY: Duration = Duration::from_millis(20);

pub struct Stage {
    provider: StableOps,
    gateway: Chaingateway,
    shop: Shop,
    server: Server,
    client: Client,
}

impl Stage {
    pub async fn set() -> anyhow::Result<Self> {
        let clock = Arc::new(SystemClock);
        let provider = StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await?;
        let gateway = Chaingateway::start(ANY_LOOPBACK_PORT, clock.clone()).await?;
        // It ships on every call that it accepts, so that it hides no repeat of ours.
        let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, clock).await?;
        let vault = Arc::new(MemoryVault::default());
        vault.set("env:HOOK_SECRET", stableops::SECRET);
        vault.set("env:STABLEOPS_KEY", stableops::API_KEY);
        vault.set("env:CG_SECRET", chaingateway::SECRET);
        vault.set("env:CG_KEY", chaingateway::API_KEY);
        vault.set("env:SHOP_SECRET", shop::SECRET);
        vault.set("env:API_TOKEN", API_TOKEN);
        let config = format!(
            "mode = 'test'
            [sources.usdc]
            provider = 'stableops'
            secrets = ['env:HOOK_SECRET']
            api_key = 'env:STABLEOPS_KEY'
            api_url = '{}'
            order_from = 'metadata.order_id'
            [sources.eth]
            provider = 'chaingateway'
            chain = 'ethereum'
            secrets = ['env:CG_SECRET']
            api_key = 'env:CG_KEY'
            api_url = '{}'
            assets.USDT = {{ contract = '{USDT}', decimals = 6 }}
            [fulfill]
            url = '{}'
            secret = 'env:SHOP_SECRET'
            idempotent = false
            [api]
            tokens = ['env:API_TOKEN']",
            provider.url(),
            gateway.url(),
            shop.url(FULFILL),
        );
        let outside = Outside { vault, invoker: Arc::new(AwsInvoker::new(LazyAws::default())) };
        let server =
            Server::start(config.parse()?, outside, None, ANY_LOOPBACK_PORT, Some(RECONCILE_EVERY))
                .await?;
        Ok(Self { provider, gateway, shop, server, client: Client::default() })
    }

    pub fn scene(&self, order: String) -> Scene<'_> {
        let (provider, chain) = (&self.provider, self.gateway.testnet("ethereum"));
        Scene { provider, chain, shop: &self.shop, order, stage: self, deeds: Vec::new() }
    }

    pub fn shipments(&self) -> usize {
        self.shop.shipments().len()
    }

    async fn is_idle(&self) -> anyhow::Result<bool> {
        let table = self.server.pipeline.receiver().table();
        for group in (0..Lane::Work.shards()).map(|shard| Lane::Work.group(shard)) {
            let due = table.page(Index::Due, &group, SystemClock.now() + DAY, None).await?;
            if !due.entries.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Provider,
    Chain,
    Forger,
    Paylatch,
    Shop,
}

#[derive(Clone)]
pub struct Deed {
    pub at: Time,
    pub actor: Actor,
    pub what: String,
}

/// One order's part of the stage.
pub struct Scene<'a> {
    pub provider: &'a StableOps,
    pub chain: Chain,
    pub shop: &'a Shop,
    pub order: String,
    stage: &'a Stage,
    deeds: Vec<Deed>,
}

/// Everything that happened to one order.
pub struct Record {
    pub id: String,
    /// What was sent to paylatch, or withheld.
    pub deeds: Vec<Deed>,
    /// The answer of the orders API.
    pub order: Value,
    pub calls: Vec<Call>,
}

impl Record {
    /// With its hold, if any.
    pub fn status(&self) -> String {
        status(&self.order)
    }

    pub fn shipments(&self) -> usize {
        self.calls.iter().filter(|call| call.shipped).count()
    }
}

/// Reads a snapshot or a line of its timeline.
pub fn status(object: &Value) -> String {
    let status = object["status"].as_str().unwrap_or("unknown");
    object["hold"].as_str().map_or(status.into(), |hold| format!("{status} ({hold})"))
}

impl Scene<'_> {
    /// Delivers the provider's webhooks in turn, each once the one before has been dealt with.
    pub async fn send(&mut self, webhooks: &[&Webhook]) -> anyhow::Result<()> {
        for webhook in webhooks {
            let answer =
                self.post(Actor::Provider, "usdc", &self.provider.redeliver(webhook)).await?;
            ensure!(answer == 204, "an authentic webhook was answered with {answer}");
            until("the webhook's work to end", async || self.stage.is_idle().await).await?;
        }
        Ok(())
    }

    /// Delivers a chain's notification, whose transaction is then followed until it is final.
    pub async fn notify(&mut self, webhook: &Webhook) -> anyhow::Result<()> {
        let answer = self.post(Actor::Provider, "eth", webhook).await?;
        ensure!(answer == 204, "an authentic notification was answered with {answer}");
        Ok(())
    }

    /// Records what the chain is about to do.
    pub fn on_chain(&mut self, what: &str) -> &Chain {
        self.deeds.push(Deed { at: SystemClock.now(), actor: Actor::Chain, what: what.into() });
        &self.chain
    }

    /// Tells paylatch, as the shop, whose deposit address this is.
    pub async fn bind(&mut self, account: &str, address: &str) -> anyhow::Result<()> {
        let (at, path) =
            (SystemClock.now(), format!("/accounts/{account}/addresses/eth/{address}"));
        let (answer, _) = self.call_api(Method::PUT, &path, String::new()).await?;
        self.deeds.push(Deed { at, actor: Actor::Shop, what: format!("PUT {path} → {answer}") });
        ensure!(answer == 200, "the binding was answered with {answer}");
        Ok(())
    }

    pub async fn forge(&mut self, webhook: &Webhook) -> anyhow::Result<()> {
        let answer = self.post(Actor::Forger, "usdc", webhook).await?;
        ensure!(answer == 400, "a forged webhook was answered with {answer}");
        Ok(())
    }

    pub fn lose(&mut self, webhook: &Webhook) {
        let what = format!("{} never arrives", name(webhook));
        self.deeds.push(Deed { at: SystemClock.now(), actor: Actor::Provider, what });
    }

    /// Tells paylatch, as the shop, how many USDC the order costs.
    pub async fn register(&mut self, amount: &str) -> anyhow::Result<()> {
        let at = SystemClock.now();
        let terms = json!({ "accept": [{ "amount": amount, "currency": "USDC" }] });
        let (answer, _) = self.call_api(Method::PUT, &self.path(), terms.to_string()).await?;
        let what = format!("PUT /orders/{}: it costs {amount} USDC → {answer}", self.order);
        self.deeds.push(Deed { at, actor: Actor::Shop, what });
        ensure!(answer == 200, "the registration was answered with {answer}");
        Ok(())
    }

    pub async fn await_status(&self, wanted: &str) -> anyhow::Result<()> {
        let what = format!("the order to be {wanted}");
        until(&what, async || Ok(self.record().await?.status() == wanted)).await
    }

    pub async fn record(&self) -> anyhow::Result<Record> {
        let (_, order) = self.call_api(Method::GET, &self.path(), String::new()).await?;
        let mut calls = self.shop.calls(FULFILL);
        calls.retain(|call| call.order_id() == self.order);
        Ok(Record { id: self.order.clone(), deeds: self.deeds.clone(), order, calls })
    }

    fn path(&self) -> String {
        format!("/orders/{}", self.order)
    }

    async fn post(&mut self, actor: Actor, source: &str, webhook: &Webhook) -> anyhow::Result<u16> {
        let url = format!("http://{}/webhooks/{source}", self.stage.server.address);
        let at = SystemClock.now();
        let answer = self.stage.client.deliver(&url, webhook).await?;
        self.deeds.push(Deed { at, actor, what: format!("sends {} → {answer}", name(webhook)) });
        Ok(answer)
    }

    async fn call_api(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> anyhow::Result<(u16, Value)> {
        let request = (Request::builder().method(method))
            .uri(format!("http://{}{path}", self.stage.server.address))
            .header("authorization", format!("Bearer {API_TOKEN}"))
            .body(body.into())?;
        let answer = self.stage.client.send(request).await?;
        let body = serde_json::from_slice(answer.body()).context("the orders API sent no JSON")?;
        Ok((answer.status().as_u16(), body))
    }
}

/// Such as `payment.finalized (evt_0004)`.
fn name(webhook: &Webhook) -> String {
    let event: Value = serde_json::from_slice(&webhook.body).unwrap_or_default();
    if let Some(txid) = event["txid"].as_str() {
        return format!("a notification of {txid}");
    }
    let id = webhook.headers.get("x-event-id").and_then(|id| id.to_str().ok());
    format!("{} ({})", event["type"].as_str().unwrap_or_default(), id.unwrap_or_default())
}

async fn until(what: &str, is_so: impl AsyncFn() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let began = Instant::now();
    while !is_so().await? {
        ensure!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for {what}");
        tokio::time::sleep(POLL_EVERY).await;
    }
    Ok(())
}
