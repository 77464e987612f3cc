//! The HTTP client for providers and shops.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{HttpConnector, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::{Instant, timeout_at};

use crate::ports::{Http, HttpError, HttpRequest};

/// A page of a hundred large events fits.
const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;
const KEEP_IDLE: Duration = Duration::from_secs(30);

type Pool = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

struct Clients {
    pooled: Pool,
    unpooled: Pool,
}

/// Trusts the operating system's root certificates, which it loads when first used.
#[derive(Default)]
pub struct Https(OnceLock<Result<Clients, String>>);

fn clients() -> Result<Clients, String> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // rustls prefers aws-lc for its post-quantum key exchange, but that costs 37 ms at each start.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider();
    let roots = HttpsConnectorBuilder::new().with_provider_and_native_roots(ring);
    let tls = roots.map_err(|error| format!("{error}; install the ca-certificates package"))?;
    let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
    let client = |idle| {
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE);
        builder.pool_max_idle_per_host(idle).build(connector.clone())
    };
    Ok(Clients { pooled: client(usize::MAX), unpooled: client(0) })
}

#[async_trait]
impl Http for Https {
    async fn send(&self, call: HttpRequest) -> Result<Response<Bytes>, HttpError> {
        let deadline = Instant::now() + call.timeout;
        let clients = self.0.get_or_init(clients).as_ref();
        let clients = clients.map_err(|why| HttpError::NotSent(why.clone().into()))?;
        let client = if call.repeatable { &clients.pooled } else { &clients.unpooled };
        let is_read = call.request.method().is_safe();
        let mut request = call.request.map(Full::new);
        let connection = capture_connection(&mut request);
        let answer = timeout_at(deadline, client.request(request)).await.map_err(Into::into);
        let response = answer.and_then(|answer| answer.map_err(Into::into)).map_err(|cause| {
            // Nothing is written before the connection, TLS included, is made.
            let was_connected = connection.connection_metadata().is_some();
            if was_connected { HttpError::NoAnswer(cause) } else { HttpError::NotSent(cause) }
        })?;
        let (head, body) = response.into_parts();
        let body = timeout_at(deadline, Limited::new(body, MAX_ANSWER_BYTES).collect()).await;
        match body.map_err(Into::into).flatten() {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(cause) if is_read => Err(HttpError::NoAnswer(cause)),
            // The status has already said what the shop did.
            Err(_) => Ok(Response::from_parts(head, Bytes::new())),
        }
    }
}
