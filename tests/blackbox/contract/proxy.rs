//! A proxy in front of the embedded table that spoils chosen requests.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::Client;
use paylatch_core::adapters::{Aws, DynamoStore};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The table acts, and the connection is closed with no reply.
    LostReply,
    /// The table acts, and the reply is a 500.
    ErrorAfterCommit,
    /// The table never sees the request.
    Throttled,
}

#[derive(Default)]
struct Script {
    next_writes: VecDeque<Fault>,
    otherwise: Option<Fault>,
    operations: Vec<String>,
}

pub struct Proxy {
    pub table: embedded::Table,
    url: String,
    client: Client,
    script: Mutex<Script>,
}

impl Proxy {
    /// Serves until the test's runtime ends.
    pub async fn start() -> Arc<Self> {
        let table = embedded::Table::start(None, ANY_LOOPBACK_PORT).await.unwrap();
        let listener = embedded::listen(ANY_LOOPBACK_PORT).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let proxy =
            Arc::new(Self { table, url, client: Client::default(), script: Mutex::default() });
        let serving = proxy.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let proxy = serving.clone();
                let service = service_fn(move |request| proxy.clone().relay(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        proxy
    }

    /// The adapter, with the SDK's retries and timeouts as deployed.
    pub fn store(&self) -> DynamoStore {
        let client = aws_sdk_dynamodb::Client::new(&Aws::local(&self.url));
        DynamoStore::new(client, embedded::NAME.into())
    }

    /// Spoils the next writes, one each.
    pub fn spoil_writes(&self, faults: impl IntoIterator<Item = Fault>) {
        self.script.lock().unwrap().next_writes = faults.into_iter().collect();
    }

    /// Spoils every other request, until it is given `None`.
    pub fn spoil_all(&self, fault: Option<Fault>) {
        self.script.lock().unwrap().otherwise = fault;
    }

    /// The operation of each request since this was last called, such as `PutItem`.
    pub fn take_operations(&self) -> Vec<String> {
        std::mem::take(&mut self.script.lock().unwrap().operations)
    }

    fn fault_for(&self, request: &Request<Incoming>) -> Option<Fault> {
        let (_, operation) = request.headers()["x-amz-target"].to_str().ok()?.split_once('.')?;
        let mut script = self.script.lock().unwrap();
        script.operations.push(operation.into());
        script.next_writes.pop_front_if(|_| operation == "PutItem").or(script.otherwise)
    }

    /// On an error, hyper closes the connection.
    async fn relay(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let fault = self.fault_for(&request);
        let (mut head, body) = request.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
        if fault == Some(Fault::Throttled) {
            return Ok(error(400, "ProvisionedThroughputExceededException"));
        }
        head.uri = self.table.endpoint.parse().unwrap();
        let reply = self.client.send(Request::from_parts(head, body)).await.unwrap();
        match fault {
            Some(Fault::LostReply) => Err(io::ErrorKind::ConnectionAborted.into()),
            Some(Fault::ErrorAfterCommit) => Ok(error(500, "InternalServerError")),
            _ => Ok(reply.map(Body::from)),
        }
    }
}

fn error(status: u16, name: &str) -> Response<Body> {
    let body = format!(r#"{{"__type":"com.amazonaws.dynamodb.v20120810#{name}"}}"#);
    let response = Response::builder().header("content-type", "application/x-amz-json-1.0");
    response.status(status).body(body.into()).unwrap()
}
