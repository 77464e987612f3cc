//! A shop that checks signatures, ships orders, remembers every call, and fails on demand.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use bytes::Bytes;
use http::{HeaderMap, Response, Uri};
use paylatch_core::pipeline::{signature_header, signing_key};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::Time;
use paylatch_core::secret::Secret;
use serde_json::Value;

use super::{Serving, lock};

pub const SECRET: &str = "whsec_c3RhbmQtaW4tc2hvcC1zaWduaW5nLWtleS0wMDAwMDE=";
pub const FULFILL: &str = "/fulfill";
pub const NOTIFY: &str = "/notify";
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Ships once per key.
    Idempotent,
    /// Ships on every request.
    Plain,
}

/// How the shop treats one call.
#[derive(Clone, Debug)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    delay: Duration,
    acts: bool,
}

impl Answer {
    /// The shop acts on the call only if `status` is 2xx.
    pub fn status(status: u16) -> Self {
        let acts = (200..300).contains(&status);
        Self { status, headers: Vec::new(), body: String::new(), delay: Duration::ZERO, acts }
    }

    /// Acts at once, and never answers in time.
    pub fn hang() -> Self {
        Self::status(200).after(Duration::from_secs(3600))
    }

    /// Acts whatever the status, as a handler that fails on its last line does.
    pub fn having_acted(self) -> Self {
        Self { acts: true, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn body(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// A request as it arrived, and what became of it.
#[derive(Clone, Debug)]
pub struct Call {
    pub at: Time,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body, parsed; null if it is not JSON.
    pub message: Value,
    /// 401 if the signature was wrong.
    pub status: u16,
    pub shipped: bool,
}

impl Call {
    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn key(&self) -> &str {
        self.header("webhook-id")
    }

    pub fn order_id(&self) -> &str {
        self.message["data"]["order_id"].as_str().unwrap_or_default()
    }

    fn is_authentic(&self, key: &[u8]) -> bool {
        let timestamp = self.header("webhook-timestamp");
        let is_fresh = |seconds: i64| self.at.seconds().abs_diff(seconds) <= TOLERANCE_SECONDS;
        let expected = signature_header(key, self.key(), timestamp, &self.body);
        timestamp.parse().is_ok_and(is_fresh)
            && self.header("webhook-signature").split(' ').any(|given| given == expected)
    }
}

#[derive(Default)]
struct Books {
    calls: Vec<Call>,
    next: BTreeMap<String, VecDeque<Answer>>,
    usual: BTreeMap<String, Answer>,
}

struct Counter {
    kind: Kind,
    key: Vec<u8>,
    clock: Arc<dyn Clock>,
    books: Mutex<Books>,
}

pub struct Shop {
    counter: Arc<Counter>,
    serving: Serving,
}

impl Shop {
    /// Serves [`FULFILL`] and [`NOTIFY`] to callers that sign with [`SECRET`].
    pub async fn start(
        address: SocketAddr,
        kind: Kind,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let key = signing_key(&Secret::new(SECRET).expect("the secret is not empty"))?;
        let counter = Arc::new(Counter { kind, key, clock, books: Mutex::default() });
        let routes = Router::new().fallback(take_call).with_state(counter.clone());
        Ok(Self { counter, serving: Serving::start(address, routes).await? })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.serving.url)
    }

    /// Sets the answers to the next calls on `path`, one each.
    pub fn script(&self, path: &str, answers: impl IntoIterator<Item = Answer>) {
        lock(&self.counter.books).next.insert(path.into(), answers.into_iter().collect());
    }

    /// Sets the answer on `path` once the script has run out. It starts as 200.
    pub fn always(&self, path: &str, answer: Answer) {
        lock(&self.counter.books).usual.insert(path.into(), answer);
    }

    /// Every call on `path`, oldest first.
    pub fn calls(&self, path: &str) -> Vec<Call> {
        lock(&self.counter.books).calls.iter().filter(|call| call.path == path).cloned().collect()
    }

    /// The order id of each parcel that left, oldest first.
    pub fn shipments(&self) -> Vec<String> {
        let shipped = self.calls(FULFILL).into_iter().filter(|call| call.shipped);
        shipped.map(|call| call.order_id().into()).collect()
    }
}

impl Counter {
    fn record(&self, mut call: Call) -> Answer {
        let mut books = lock(&self.books);
        let answer = if call.is_authentic(&self.key) {
            let scripted = books.next.get_mut(&call.path).and_then(VecDeque::pop_front);
            scripted.or_else(|| books.usual.get(&call.path).cloned()).unwrap_or(Answer::status(200))
        } else {
            Answer::status(401)
        };
        let is_repeat = self.kind == Kind::Idempotent
            && books.calls.iter().any(|earlier| earlier.shipped && earlier.key() == call.key());
        call.shipped = call.path == FULFILL && answer.acts && !is_repeat;
        call.status = answer.status;
        books.calls.push(call);
        answer
    }
}

async fn take_call(
    State(counter): State<Arc<Counter>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<String> {
    let (at, path) = (counter.clock.now(), uri.path().into());
    let message = serde_json::from_slice(&body).unwrap_or_default();
    let answer =
        counter.record(Call { at, path, headers, body, message, status: 0, shipped: false });
    tokio::time::sleep(answer.delay).await;
    let mut response = Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    response.body(answer.body).expect("a scripted answer is valid HTTP")
}
