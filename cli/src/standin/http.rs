//! The server and the client that all stand-ins share.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use paylatch_core::adapters::Https;
use paylatch_core::ports::{Http, HttpRequest};
use tokio::task::JoinHandle;

use crate::embedded;

/// A server that accepts connections until it is dropped.
pub struct Serving {
    /// Without a trailing slash.
    pub url: String,
    task: JoinHandle<std::io::Result<()>>,
}

impl Serving {
    pub async fn start(address: SocketAddr, routes: Router) -> anyhow::Result<Self> {
        let listener = embedded::listen(address).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(Self { url, task: tokio::spawn(axum::serve(listener, routes).into_future()) })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One delivery of a provider's event.
#[derive(Clone, Debug, Default)]
pub struct Webhook {
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Webhook {
    pub fn json(body: impl Into<Bytes>) -> Self {
        Self { headers: HeaderMap::new(), body: body.into() }
            .with("content-type", "application/json")
    }

    /// Sets or replaces a header.
    ///
    /// # Panics
    /// If `name` is not in lower case, or `value` cannot stand in a header.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        let value = HeaderValue::from_str(value).expect("the value suits a header");
        self.headers.insert(HeaderName::from_static(name), value);
        self
    }
}

#[derive(Default)]
pub struct Client(Https);

impl Client {
    pub async fn send(&self, request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
        let timeout = Duration::from_secs(10);
        Ok(self.0.send(HttpRequest { request, timeout, repeatable: false }).await?)
    }

    /// Returns the status of the answer.
    pub async fn deliver(&self, url: &str, webhook: &Webhook) -> anyhow::Result<u16> {
        let mut request = Request::post(url).body(webhook.body.clone())?;
        request.headers_mut().clone_from(&webhook.headers);
        Ok(self.send(request).await?.status().as_u16())
    }
}
