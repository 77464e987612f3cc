//! `paylatch dev` as a child process, because the AWS clients take their endpoint from the
//! environment.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::Kind;
use paylatch::standin::{Client, Shop, StableOps};
use paylatch_core::local::SystemClock;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{API_TOKEN, Setup, binary};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Dev {
    stableops: StableOps,
    client: Client,
    server: binary::Dev,
    _home: TempDir,
}

impl Dev {
    /// Every AWS call goes to `aws`, which must be on loopback.
    pub async fn start(setup: Setup, aws: &str) -> Self {
        let clock = Arc::new(SystemClock);
        let stableops = StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await.unwrap();
        let unused = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, clock).await.unwrap();
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("paylatch.toml"), setup.toml(&stableops, &unused)).unwrap();
        let mut command = binary::Dev::command(home.path(), "1s");
        command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
        command.envs([("AWS_REGION", "us-east-1"), ("AWS_ENDPOINT_URL", aws)]);
        let server = binary::Dev::start(command.env("HOME", home.path())).await;
        Self { stableops, client: Client::default(), server, _home: home }
    }

    pub async fn pay(&self, order: &str) {
        let (url, paid) =
            (format!("{}/webhooks/usdc", self.server.url), self.stableops.paid(order, "25.00"));
        assert_eq!(self.client.deliver(&url, &paid).await.unwrap(), 204);
    }

    /// Polls the order until `is_ready`.
    pub async fn order_once(&self, id: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let request = Request::get(format!("{}/orders/{id}", self.server.url))
                .header("authorization", format!("Bearer {API_TOKEN}"));
            let response = self.client.send(request.body(Default::default()).unwrap()).await;
            let order = serde_json::from_slice(response.unwrap().body()).unwrap();
            if is_ready(&order) {
                return order;
            }
            assert!(began.elapsed() < PATIENCE, "waited in vain on {id}: {order}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits for the order to be fulfilled or held, and returns `fulfilled` or the hold.
    pub async fn ending(&self, id: &str) -> String {
        let has_ended = |order: &Value| order["status"] == "fulfilled" || order["status"] == "held";
        let order = self.order_once(id, has_ended).await;
        order["hold"].as_str().unwrap_or("fulfilled").into()
    }

    /// Waits for a call to fail, and says whether it may have taken effect.
    pub async fn first_failure_may_have_acted(&self, id: &str) -> bool {
        let verdict = |order: &Value| {
            order["timeline"].as_array()?.iter().find_map(|line| line["may_have_acted"].as_bool())
        };
        verdict(&self.order_once(id, |order| verdict(order).is_some()).await).unwrap()
    }
}
