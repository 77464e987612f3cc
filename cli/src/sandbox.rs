//! `paylatch sandbox`: all that the functions talk to under `sam local invoke`, on one port.
//!
//! One port means one endpoint variable in the template, and one address for containers to reach.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use http::header::{CONNECTION, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Request, StatusCode};
use paylatch_core::local::SystemClock;
use serde_json::{Value, json};

use crate::embedded::{ANY_LOOPBACK_PORT, Queue, Table};
use crate::standin::{Client, Serving, Shop, StableOps, shop, stableops};

/// The parameters that `config/sandbox.toml` names.
const SECRETS: [(&str, &str); 4] = [
    ("/paylatch/usdc/webhook-secret", stableops::SECRET),
    ("/paylatch/outbound/usdc-api-key", stableops::API_KEY),
    ("/paylatch/outbound/shop-secret", shop::SECRET),
    ("/paylatch/api/token", "sandbox-token-for-the-orders-api"),
];
/// Payment order, order and USDC. `events/ingest.json` announces the first; nothing, the second.
const PAID: [(&str, &str, &str); 2] =
    [("po_1001", "order-1001", "25.00"), ("po_1002", "order-1002", "40.00")];

#[derive(clap::Args)]
pub struct Options {
    /// The address to serve on. It checks no AWS credentials, so keep it private
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:4580")]
    listen: SocketAddr,
}

pub async fn run(Options { listen }: Options) -> anyhow::Result<()> {
    let routes = Router::new().fallback(handle).with_state(Arc::new(Sandbox::start().await?));
    let serving = Serving::start(listen, routes).await?;
    println!("The table, queue, secrets, StableOps and shop are at {}", serving.url);
    println!("Containers look for them at host.docker.internal:4580.");
    if listen.ip().is_loopback() {
        println!("That reaches loopback with Docker Desktop. On Linux, see docs/deploying.md.");
    }
    Ok(tokio::signal::ctrl_c().await?)
}

struct Sandbox {
    table: Table,
    queue: Queue,
    provider: StableOps,
    shop: Shop,
    client: Client,
}

impl Sandbox {
    async fn start() -> anyhow::Result<Self> {
        let clock = Arc::new(SystemClock);
        let provider = StableOps::start(ANY_LOOPBACK_PORT, clock.clone()).await?;
        for (id, order, amount) in PAID {
            provider.edit(&provider.create(order, amount), |made| made["id"] = id.into());
            provider.pay(id);
        }
        Ok(Self {
            table: Table::start(None, ANY_LOOPBACK_PORT).await?,
            queue: Queue::start(ANY_LOOPBACK_PORT).await?,
            shop: Shop::start(ANY_LOOPBACK_PORT, shop::Kind::Idempotent, clock).await?,
            provider,
            client: Client::default(),
        })
    }

    /// `target` is the `X-Amz-Target` header, such as `AmazonSQS.SendMessage`.
    async fn call_aws(&self, target: &str, head: &Parts, body: Bytes) -> anyhow::Result<Response> {
        let (service, operation) = target.split_once('.').unwrap_or_default();
        println!("aws: {operation}");
        match (service, operation) {
            ("DynamoDB_20120810", _) => self.forward(&self.table.endpoint, head, body).await,
            ("AmazonSQS", _) => self.forward(&self.queue.endpoint, head, body).await,
            ("AmazonSSM", "GetParameter") => Ok(get_parameter(&body)),
            _ => Ok(aws_error("UnknownOperationException")),
        }
    }

    async fn call_shop(&self, head: &Parts, body: Bytes) -> anyhow::Result<Response> {
        let answer = self.forward(&self.shop.url(""), head, body.clone()).await?;
        match answer.status() {
            StatusCode::OK => println!("shop: {}", String::from_utf8_lossy(&body)),
            status => println!("the shop refused a call: {status}"),
        }
        Ok(answer)
    }

    async fn forward(&self, base: &str, head: &Parts, body: Bytes) -> anyhow::Result<Response> {
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let mut request = Request::from_parts(head.clone(), body);
        *request.uri_mut() = format!("{base}{path}").parse()?;
        for name in [HOST, CONNECTION, TRANSFER_ENCODING] {
            request.headers_mut().remove(name);
        }
        let mut answer = self.client.send(request).await?;
        for name in [CONNECTION, TRANSFER_ENCODING] {
            answer.headers_mut().remove(name);
        }
        Ok(answer.map(Body::from))
    }
}

async fn handle(State(sandbox): State<Arc<Sandbox>>, head: Parts, body: Bytes) -> Response {
    let target = head.headers.get("x-amz-target").and_then(|target| target.to_str().ok());
    let answer = match (target, head.uri.path()) {
        (Some(target), _) => sandbox.call_aws(target, &head, body).await,
        (None, shop::FULFILL | shop::NOTIFY) => sandbox.call_shop(&head, body).await,
        (None, _) => sandbox.forward(sandbox.provider.url(), &head, body).await,
    };
    answer.map_err(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}"))).into_response()
}

fn get_parameter(body: &[u8]) -> Response {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some((name, value)) = SECRETS.into_iter().find(|(name, _)| request["Name"] == *name) else {
        return aws_error("ParameterNotFound");
    };
    Json(json!({ "Parameter": { "Name": name, "Type": "SecureString", "Value": value } }))
        .into_response()
}

fn aws_error(kind: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({ "__type": kind }))).into_response()
}
