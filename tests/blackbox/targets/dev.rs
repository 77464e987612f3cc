//! `paylatch dev` as a child process, because the AWS clients take their endpoint from the
//! environment.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::Kind;
use paylatch::standin::{Client, Shop, StableOps};
use paylatch_core::adapters::SystemClock;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{API_TOKEN, SECRETS, Setup};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Dev {
    stableops: StableOps,
    client: Client,
    url: String,
    child: Child,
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
        let mut child = Command::new(env!("CARGO_BIN_EXE_paylatch"))
            .args(["dev", "--listen", "127.0.0.1:0", "--reconcile-every", "1s"])
            .current_dir(&home)
            .env_clear()
            .envs(SECRETS)
            .envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")])
            .envs([("AWS_REGION", "us-east-1"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .env("AWS_ENDPOINT_URL", aws)
            .env("HOME", home.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let first = tokio::task::spawn_blocking(move || lines.next()).await.unwrap();
        let first = first.expect("the server ended before it listened").unwrap();
        let url = first.rsplit(' ').next().unwrap().into();
        Self { stableops, client: Client::default(), url, child, _home: home }
    }

    pub async fn pay(&self, order: &str) {
        let (url, paid) =
            (format!("{}/webhooks/usdc", self.url), self.stableops.paid(order, "25.00"));
        assert_eq!(self.client.deliver(&url, &paid).await.unwrap(), 204);
    }

    /// Polls the order until `is_ready`.
    pub async fn order_once(&self, id: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let request = Request::get(format!("{}/orders/{id}", self.url))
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

impl Drop for Dev {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
