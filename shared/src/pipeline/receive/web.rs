//! Requests and answers, whichever gateway or server carries them.

use http::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use serde::Serialize;

use super::api::is_api_path;
use crate::pipeline::{Error, Receiver};
use crate::ports::describe;
use crate::rules::time::Time;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a Method,
    /// Still percent-encoded, and without the gateway's stage.
    pub path: &'a str,
    /// The query's `challenge`, decoded: the only parameter that any route reads.
    pub challenge: Option<&'a str>,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    /// When the gateway received it.
    pub received_at: Time,
}

pub type Response = http::Response<String>;

impl Receiver {
    /// Answers every route, for a server that stands in for the gateway and both its functions.
    pub async fn handle(&self, head: &Parts, body: &[u8], received_at: Time) -> Response {
        let (method, path, headers) = (&head.method, head.uri.path(), &head.headers);
        let mut query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let challenge = query.find(|(name, _)| name == "challenge").map(|(_, value)| value);
        let challenge = challenge.as_deref();
        let request = Request { method, path, challenge, headers, body, received_at };
        if is_api_path(path) { self.api(request).await } else { self.ingest(request).await }
    }
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    let mut response = empty(status);
    *response.body_mut() = serde_json::to_string(body).expect("answers are plain data");
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn refusal(status: StatusCode, why: impl ToString) -> Response {
    json(status, &serde_json::json!({ "error": why.to_string() }))
}

/// The cause goes to the log, not to the caller.
pub fn our_fault(error: &Error) -> Response {
    tracing::error!(error = describe(error), "answered 503");
    let mut response = refusal(StatusCode::SERVICE_UNAVAILABLE, "a fault on our side; try again");
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
    response
}
