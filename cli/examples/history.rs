//! A made-up shop's last day, for the console's browser tests and its screenshot.
//!
//! `history FOLDER ORDERS` puts that many ordinary orders, and a few that go wrong, through the real
//! pipeline on a clock of its own. It leaves `paylatch.toml` and `data` in the folder, and prints
//! the secrets for `paylatch dev` as one line of JSON. Its stand-ins then stay up, and it answers
//! each command on its standard input, such as `["shipments"]`, with one line of JSON.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use http::Method;
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::shop::{self, Answer, FULFILL, Kind};
use paylatch::standin::stripe::{self, Stripe};
use paylatch::standin::{MemoryVault, Shop, StableOps, Webhook, stableops};
use paylatch_core::adapters::{AwsInvoker, Https, LazyAws};
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::{Pipeline, Ports, Receiver, Request};
use paylatch_core::ports::{Cause, Clock, Queue};
use paylatch_core::rules::time::{HOUR, MINUTE, Time};
use serde_json::{Value, json};

const API_TOKEN: &str = "a-token-of-at-least-thirty-two-characters";
const SECRETS: [(&str, &str); 6] = [
    ("STABLEOPS_SECRET", stableops::SECRET),
    ("STABLEOPS_KEY", stableops::API_KEY),
    ("STRIPE_SECRET", stripe::SECRET),
    ("STRIPE_KEY", stripe::API_KEY),
    ("SHOP_SECRET", shop::SECRET),
    ("API_TOKEN", API_TOKEN),
];
/// How busy each of the last hours was, the earliest first.
const TRADE: [u64; 23] =
    [7, 8, 9, 11, 12, 10, 8, 6, 4, 3, 2, 2, 1, 2, 3, 5, 7, 9, 12, 14, 13, 11, 12];
const PRICES: [u64; 7] = [19, 49, 24, 120, 35, 89, 59];

/// Stands still at a time in the past, or else is the system's.
struct Past(Mutex<Option<Time>>);

#[async_trait]
impl Clock for Past {
    fn now(&self) -> Time {
        self.0.lock().unwrap().unwrap_or_else(|| SystemClock.now())
    }

    async fn sleep(&self, span: Duration) {
        SystemClock.sleep(span).await;
    }

    fn random(&self) -> u64 {
        SystemClock.random()
    }
}

#[derive(Default)]
struct Rung(Mutex<Vec<String>>);

#[async_trait]
impl Queue for Rung {
    async fn send(&self, message: String) -> Result<(), Cause> {
        self.0.lock().unwrap().push(message);
        Ok(())
    }
}

struct Day {
    clock: Arc<Past>,
    rung: Arc<Rung>,
    pipeline: Pipeline,
    usdc: StableOps,
    card: Stripe,
    shop: Shop,
}

impl Day {
    async fn begin(folder: &Path, at: Time) -> anyhow::Result<Self> {
        let (clock, rung) = (Arc::new(Past(Mutex::new(Some(at)))), Arc::<Rung>::default());
        let usdc = StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await?;
        let card = Stripe::start(ANY_LOOPBACK_PORT, clock.clone()).await?;
        // It ships on every call that it accepts, so that it hides no repeat of ours.
        let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, clock.clone()).await?;
        let source = |name: &str, provider: &str, url: &str| {
            let prefix = provider.to_uppercase();
            format!(
                "[sources.{name}]\nprovider = '{provider}'\nsecrets = ['env:{prefix}_SECRET']
                api_key = 'env:{prefix}_KEY'\napi_url = '{url}'\norder_from = 'metadata.order_id'"
            )
        };
        let config = format!(
            "mode = 'test'\n{}\n{}\n[api]\ntokens = ['env:API_TOKEN']
            [fulfill]\nurl = '{}'\nsecret = 'env:SHOP_SECRET'\nidempotent = false",
            source("usdc", "stableops", usdc.url()),
            source("card", "stripe", card.url()),
            shop.url(FULFILL),
        );
        std::fs::write(folder.join("paylatch.toml"), &config)?;
        let vault = Arc::new(MemoryVault::default());
        SECRETS.iter().for_each(|(name, value)| vault.set(&format!("env:{name}"), value));
        let table = embedded::Table::start(Some(&folder.join("data")), ANY_LOOPBACK_PORT).await?;
        let (store, http) = (Arc::new(table.store()), Arc::new(Https::default()));
        let ports = Ports { store, queue: rung.clone(), vault, clock: clock.clone(), http };
        let receiver = Receiver::new(Arc::new(config.parse()?), ports);
        receiver.begin().await?;
        let pipeline = Pipeline::new(receiver, Arc::new(AwsInvoker::new(LazyAws::default())));
        Ok(Self { clock, rung, pipeline, usdc, card, shop })
    }

    fn pass(&self, span: Duration) {
        self.clock.0.lock().unwrap().iter_mut().for_each(|now| *now = *now + span);
    }

    async fn request(&self, method: Method, path: &str, sent: &Webhook) -> anyhow::Result<()> {
        let (Webhook { headers, body }, received_at) = (sent, self.clock.now());
        let request =
            Request { method: &method, path, challenge: None, headers, body, received_at };
        let receiver = self.pipeline.receiver();
        let answer = match method {
            Method::PUT => receiver.api(request).await,
            _ => receiver.ingest(request).await,
        };
        ensure!(answer.status().is_success(), "{path} answered {answer:?}");
        self.work().await
    }

    async fn work(&self) -> anyhow::Result<()> {
        let next = || self.rung.0.lock().unwrap().pop();
        while let Some(message) = next() {
            let handled = self.pipeline.work(&[&message], self.clock.now() + MINUTE).await;
            ensure!(handled == [true], "the worker failed on {message}");
        }
        Ok(())
    }

    async fn deliver(&self, source: &str, webhooks: &[Webhook]) -> anyhow::Result<()> {
        for webhook in webhooks {
            self.pass(Duration::from_millis(350 + self.clock.random() % 900));
            self.request(Method::POST, &format!("/webhooks/{source}"), webhook).await?;
        }
        Ok(())
    }

    async fn reconcile_after(&self, span: Duration) -> anyhow::Result<()> {
        self.pass(span);
        self.pipeline.reconcile(self.clock.now() + MINUTE * 2).await;
        self.work().await
    }

    async fn register(&self, order: &str, price: &str) -> anyhow::Result<()> {
        let terms = json!({"accept": [{"amount": price, "currency": "USDC"}]});
        let sent = Webhook::json(terms.to_string());
        let path: String = order.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let sent = sent.with("authorization", &format!("Bearer {API_TOKEN}"));
        self.request(Method::PUT, &format!("/orders/{path}"), &sent).await?;
        self.pass(Duration::from_secs(41));
        Ok(())
    }

    async fn pay(&self, order: &str, amount: &str) -> anyhow::Result<()> {
        self.deliver("usdc", &[self.usdc.paid(order, amount)]).await
    }

    /// An ordinary order. Now and then its webhook is lost.
    async fn sell(&self, number: u64) -> anyhow::Result<()> {
        let (order, price) = (format!("order-{number}"), PRICES[number as usize % PRICES.len()]);
        if [3, 58, 59, 131, 170, 171, 173].contains(&(number % 1000)) {
            self.usdc.paid(&order, &format!("{price}.00"));
            self.reconcile_after(MINUTE * 5).await
        } else if number.is_multiple_of(4) {
            self.deliver("card", &self.card.paid(&order, price * 100).1).await
        } else {
            self.pay(&order, &format!("{price}.00")).await
        }
    }

    /// Something for a person to look at, in some hours.
    async fn mishap(&self, hour: usize) -> anyhow::Result<()> {
        let order = &format!("order-{}", 4700 + hour * 7);
        match hour {
            5 => {
                let (session, paid) = self.card.paid(order, 8900);
                self.deliver("card", &paid).await?;
                self.pass(MINUTE * 3);
                self.deliver("card", &self.card.refund(&session, 8900).1).await
            }
            12 => {
                let payment = self.usdc.create(order, "310.00");
                self.usdc.edit(&payment, |payment| payment["metadata"] = json!({}));
                self.deliver("usdc", &self.usdc.pay(&payment)).await
            }
            16 => {
                let refusal = Answer::status(422).body(r#"{"reject": "SKU 2210 is out of stock"}"#);
                self.shop.script(FULFILL, [refusal]);
                self.deliver("card", &self.card.paid(order, 5900).1).await
            }
            19 => {
                self.register(order, "120.00").await?;
                self.pay(order, "112.50").await
            }
            22 => {
                self.register(order, "249.00").await?;
                let payment = self.usdc.create(order, "249.00");
                self.deliver("usdc", &[self.usdc.advance(&payment, "detected")]).await?;
                self.usdc.advance(&payment, "finalized");
                self.shop.script(FULFILL, [Answer::status(504)]);
                self.reconcile_after(MINUTE * 5).await
            }
            _ => Ok(()),
        }
    }

    async fn obey(&self, command: &[&str]) -> anyhow::Result<Value> {
        match *command {
            ["register", order, price] => self.register(order, price).await?,
            ["pay", order, amount] => self.pay(order, amount).await?,
            ["pay", order, amount, note] => {
                let payment = self.usdc.create(order, amount);
                self.usdc.edit(&payment, |payment| payment["metadata"]["note"] = note.into());
                self.deliver("usdc", &self.usdc.pay(&payment)).await?;
            }
            ["send", id, body] => {
                let webhook = self.usdc.signed(body.to_owned()).with("x-event-id", id);
                self.deliver("usdc", &[webhook]).await?;
            }
            ["shipments"] => return Ok(self.shop.shipments().into()),
            _ => bail!("unknown command {command:?}"),
        }
        Ok(Value::Null)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument = |at| std::env::args().nth(at).context("give FOLDER and ORDERS");
    let (folder, orders) = (argument(1)?, argument(2)?.parse::<u64>()?);
    let began = SystemClock.now() - HOUR * 23;
    let day = Day::begin(Path::new(&folder), began).await?;
    let (all_trade, mut trade, mut sold) = (TRADE.iter().sum::<u64>(), 0, 0);
    for (hour, busy) in TRADE.into_iter().enumerate() {
        trade += busy;
        let (until, end) = (orders * trade / all_trade, began + HOUR * (hour as u32 + 1));
        day.mishap(hour).await?;
        while sold < until {
            day.pass((end - MINUTE * 6).since(day.clock.now()) / (until - sold + 1) as u32);
            day.sell(5000 + sold).await?;
            sold += 1;
        }
        day.pass(end.since(day.clock.now()));
    }
    *day.clock.0.lock().unwrap() = None;
    println!("{}", Value::from_iter(SECRETS));
    // The servers run on other threads, so this one may block.
    for line in std::io::stdin().lines() {
        let words: Vec<String> = serde_json::from_str(&line?)?;
        println!("{}", day.obey(&words.iter().map(String::as_str).collect::<Vec<_>>()).await?);
    }
    Ok(())
}
