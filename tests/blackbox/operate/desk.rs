//! An operator's shell beside a deployment whose shop hides no repeat.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use futures::TryStreamExt;
use http::Method;
use paylatch::dev::doorbell::Doorbell;
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::shop::Kind;
use paylatch::standin::{Chaingateway, Webhook, stripe};
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::Report;
use paylatch_core::ports::{Clock, Key};
use paylatch_core::rules::time::HOUR;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::chain::rig;
use crate::forwarding::signers::{self, WEBHOOK, dotted, v1};
use crate::harness::binary::{BINARY, sealed};
use crate::harness::{SECRETS, Setup, TestClock, World};

/// Its name takes quoting in every command that is printed.
pub const DATA: &str = "the data";
pub const FORWARD: &str = "/events";

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Runs a line as an operator would paste it, with the usual secrets set.
pub async fn shell(directory: &Path, line: &str) -> Ran {
    let mut command = sealed("/bin/sh", directory);
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    command.args(["-c", line]).env("PATH", path).env("USER", "ann");
    command.envs(SECRETS).envs(rig::SECRETS);
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // Shown if the test fails.
    println!("$ {line}\n{out}{err}");
    let is_raw = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!out.contains(is_raw) && !err.contains(is_raw), "it would steer a terminal");
    Ran { code: output.status.code(), out, err }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0));
        self.out
    }

    #[track_caller]
    pub fn says(self, text: &str) {
        assert!(self.ok().contains(text), "it did not say {text}");
    }

    #[track_caller]
    pub fn fails(self, why: &str) {
        assert!(matches!(self.code, Some(1 | 2)) && self.err.contains(why), "not refused: {why}");
    }
}

pub fn plain() -> Setup {
    Setup { shop: Kind::Plain, ..Setup::default() }
}

/// With notices, and the source `app`, whose events are forwarded.
pub fn chatty() -> Setup {
    let tables = format!(
        "[sources.app]\nprovider = 'standard-webhooks'\nsecrets = ['env:SENDER']
        [sources.app.forward]\nurl = '{{shop}}{FORWARD}'\nsecret = 'env:SHOP_SECRET'"
    );
    Setup { tables, notify: true, ..plain() }
}

/// One field of each member of an array, sorted.
pub fn each<'a>(array: &'a Value, field: &str) -> Vec<&'a str> {
    let members = array.as_array().expect("it is an array").iter();
    let mut texts: Vec<&str> = members.map(|one| one[field].as_str().unwrap_or("-")).collect();
    texts.sort();
    texts
}

pub struct Desk {
    world: World,
    _doorbell: std::fs::File,
    pub home: TempDir,
}

impl Deref for Desk {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Desk {
    pub async fn new() -> Self {
        Self::with(plain(), 12 * HOUR).await
    }

    /// The commands read the real clock, so the deployment begins `ago`, and later catches up.
    pub async fn with(setup: Setup, ago: Duration) -> Self {
        let (home, clock) = (TempDir::new().unwrap(), TestClock::default());
        clock.set(clock.now() - ago);
        let data = home.path().join(DATA);
        let table = embedded::Table::start(Some(&data), ANY_LOOPBACK_PORT).await.unwrap();
        let world = World::on(table, clock, setup).await;
        let others = [
            ("SENDER", signers::SECRET),
            ("STRIPE_SECRET", stripe::SECRET),
            ("STRIPE_KEY", stripe::API_KEY),
        ];
        for (name, value) in rig::SECRETS.into_iter().chain(others) {
            world.vault.set(&format!("env:{name}"), value);
        }
        let doorbell = Doorbell::of(&data).hang(&world.queue.url).unwrap();
        Self { world, _doorbell: doorbell, home }
    }

    /// Deploys with the source `chain`, on Ethereum, and `more` tables.
    pub async fn add_chain(&self, more: &str) -> Chaingateway {
        let gateway = Chaingateway::start(ANY_LOOPBACK_PORT, self.clock.clone()).await.unwrap();
        self.deploy(Setup { tables: rig::source("ethereum", gateway.url(), more), ..plain() })
            .await;
        gateway
    }

    /// A stand-in, and the table of the source `card` that uses it.
    pub async fn card(&self) -> (stripe::Stripe, String) {
        let stripe = stripe::Stripe::start(ANY_LOOPBACK_PORT, self.clock.clone()).await.unwrap();
        let table = format!(
            "[sources.card]\nprovider = 'stripe'\nsecrets = ['env:STRIPE_SECRET']
            api_key = 'env:STRIPE_KEY'\napi_url = '{}'\norder_from = 'metadata.order_id'",
            stripe.url()
        );
        (stripe, table)
    }

    pub async fn sh(&self, line: &str) -> Ran {
        shell(self.home.path(), line).await
    }

    pub async fn run(&self, arguments: &str) -> Ran {
        self.sh(&format!("paylatch {arguments} --data '{DATA}'")).await
    }

    pub async fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).await.ok()).unwrap()
    }

    /// Runs a command that must work, and then the worker on whatever it rang for.
    pub async fn change(&self, arguments: &str) -> String {
        let said = self.run(&format!("{arguments} --reason 'a test'")).await.ok();
        self.catch_up();
        self.work().await;
        said
    }

    /// Pastes the command that `show` prints under `when`, with the order `other` for `ORDER`.
    pub async fn follow(&self, id: &str, when: &str) {
        let id = shlex::try_quote(id).unwrap();
        // Through a file, because this line is printed if the test fails.
        self.write("show.sh", format!("paylatch show --data '{DATA}' -- {id}"));
        let shown = self.sh("sh show.sh").await.ok();
        let mut lines = shown.lines().skip_while(|line| !line.trim_start().starts_with(when));
        let command = lines.nth(1).unwrap_or_else(|| panic!("it does not offer: {when}"));
        self.sh(&command.replace("ORDER", "other")).await.ok();
        self.catch_up();
        self.work().await;
    }

    pub fn catch_up(&self) {
        self.clock.set(self.clock.now().max(SystemClock.now()));
    }

    /// A run of the reconciler, now.
    pub async fn sweep(&self) -> Report {
        self.catch_up();
        self.reconcile_after(Duration::ZERO).await
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.home.path().join(name), bytes).unwrap();
    }

    /// Every item's version, which each write changes.
    pub async fn versions(&self) -> BTreeMap<Key, u64> {
        let scan = self.table.store().scan(["test", "live", "config"].map(String::from).into());
        let pages: Vec<_> = scan.try_collect().await.unwrap();
        let items = pages.into_iter().flat_map(|(items, _)| items);
        items.map(|item| (item.key, item.version.0)).collect()
    }

    /// Calls the orders API for `id`, which may hold anything.
    pub async fn tell(&self, method: Method, id: &str, rest: &str, body: Value) {
        let path = format!("/orders/{}{rest}", encoded(id));
        let (status, answer) = self.api(method, &path, &body).await;
        assert_eq!(status, 200, "{answer}");
    }

    pub async fn ask(&self, id: &str, amount: &str) {
        let terms = json!({ "accept": [{ "amount": amount, "currency": "USDC" }] });
        self.tell(Method::PUT, id, "", terms).await;
    }

    /// As [`World::status`], for any id.
    pub async fn standing(&self, id: &str) -> String {
        self.status(&encoded(id)).await
    }

    /// Returns the payment's id.
    pub async fn pay(&self, order: &str, amount: &str) -> String {
        let payment = self.stableops.create(order, amount);
        self.deliver(&self.stableops.pay(&payment)[2]).await;
        payment
    }

    pub async fn refund(&self, payment: &str, amount: &str) {
        self.deliver(&self.stableops.refund(payment, amount).1).await;
    }

    pub async fn hear(&self, source: &str, webhook: &Webhook) {
        assert_eq!(self.post_to(source, webhook).await / 100, 2);
        self.work().await;
    }

    /// An event for the source `app` of [`chatty`].
    pub async fn hear_app(&self, id: &str) {
        self.hear("app", &dotted(WEBHOOK, id, "{}", self.clock.now(), v1)).await;
    }

    /// Sorted.
    pub fn shipped(&self) -> Vec<String> {
        let mut shipments = self.shop.shipments();
        shipments.sort();
        shipments
    }
}

fn encoded(id: &str) -> String {
    id.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

pub fn header<'a>(webhook: &'a Webhook, name: &str) -> &'a str {
    webhook.headers[name].to_str().unwrap()
}
