//! Senders without payments, from a signed request to the `forward` target.

mod adobe;
mod every_sender;
mod journal;
mod probo;
pub mod signers;
mod standard;
mod thrivedesk;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use bytes::Bytes;
use http::Response;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::{Serving, Webhook};
use paylatch_core::config::Config;
use serde_json::Value;

use crate::harness::{Setup, World};

const FORWARD: &str = "/events";

fn source(keys: &str) -> String {
    format!(
        "[sources.app]\n{keys}
        [sources.app.forward]\nurl = '{{shop}}{FORWARD}'\nsecret = 'env:SHOP_SECRET'"
    )
}

/// A deployment with the source `app`, which has these keys.
async fn world(keys: &str) -> World {
    let world = World::with(Setup { tables: source(keys), ..Setup::default() }).await;
    world.vault.set("env:SENDER", signers::SECRET);
    world.vault.set("env:WHPK", &signers::whpk());
    world.vault.set("env:PEM1", signers::RSA_PUBLIC[0]);
    world.vault.set("env:PEM2", signers::RSA_PUBLIC[1]);
    world.vault.set("env:KEY", "the-api-key");
    world
}

/// Why a source with these keys is refused.
fn complaint(keys: &str) -> String {
    let text = format!("mode = 'test'\n{}", source(keys).replace("{shop}", "http://127.0.0.1:9"));
    text.parse::<Config>().err().expect("it is refused").to_string()
}

/// Posts to `app` and runs the worker.
async fn send(world: &World, webhook: &Webhook) -> u16 {
    let status = world.post_to("app", webhook).await;
    world.work().await;
    status
}

/// The `data` of each message that the target took.
fn taken(world: &World) -> Vec<Value> {
    let calls = world.shop.calls(FORWARD).into_iter().filter(|call| call.status == 200);
    calls.map(|call| call.message["data"].clone()).collect()
}

/// Sorted.
fn taken_ids(world: &World) -> Vec<String> {
    let id = |data: &Value| data["event_id"].as_str().unwrap().to_owned();
    let mut ids: Vec<String> = taken(world).iter().map(id).collect();
    ids.sort();
    ids
}

type Asked = http::Request<Bytes>;

/// A sender's own server, which remembers what it is asked.
struct Host {
    serving: Serving,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Host {
    async fn start(answer: impl Fn(&Asked) -> Response<String> + Send + Sync + 'static) -> Self {
        let (asked, answer) = (Arc::<Mutex<Vec<Asked>>>::default(), Arc::new(answer));
        let record = asked.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let request = Asked::from_parts(head, body);
            let response = answer(&request);
            record.lock().unwrap().push(request);
            response
        };
        let routes = Router::new().fallback(handle);
        Self { serving: Serving::start(ANY_LOOPBACK_PORT, routes).await.unwrap(), asked }
    }

    fn url(&self) -> &str {
        &self.serving.url
    }

    /// The path and query of each request so far.
    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().iter().map(|request| request.uri().to_string()).collect()
    }
}

fn reply(status: u16, body: impl ToString) -> Response<String> {
    Response::builder().status(status).body(body.to_string()).unwrap()
}
