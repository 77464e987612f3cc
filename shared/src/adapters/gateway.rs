//! API Gateway's events, payload 1.0 and 2.0, as requests for the pipeline, and its answers.
//!
//! Only the members that a route reads are declared, so the others cost nothing and break nothing.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::{Deserialize, Serialize};

use crate::local::SystemClock;
use crate::pipeline::{Request, Response, is_api_path};
use crate::ports::Clock;
use crate::rules::time::Time;

/// Answers each of the function's events with `handler`.
pub async fn run(handler: impl AsyncFn(Request<'_>) -> Response) -> Result<(), Error> {
    let handler = &handler;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Event>| async move {
        Ok::<_, Error>(Answer::from(handler(event.payload.request(SystemClock.now())).await))
    }))
    .await
}

/// One request to the gateway.
#[derive(Deserialize)]
#[serde(try_from = "Payload")]
pub struct Event {
    method: Method,
    path: String,
    challenge: Option<String>,
    headers: HeaderMap,
    body: Vec<u8>,
    context: Context,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    http_method: Option<String>,
    raw_path: Option<String>,
    path: Option<String>,
    query_string_parameters: Option<Query>,
    headers: Option<BTreeMap<String, String>>,
    multi_value_headers: Option<BTreeMap<String, Vec<String>>>,
    body: Option<String>,
    is_base64_encoded: Option<bool>,
    request_context: Context,
}

#[derive(Deserialize)]
struct Query {
    challenge: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    stage: Option<String>,
    #[serde(alias = "requestTimeEpoch")]
    time_epoch: Option<i64>,
    http: Option<Line>,
}

#[derive(Deserialize)]
struct Line {
    method: String,
}

impl TryFrom<Payload> for Event {
    type Error = &'static str;

    fn try_from(payload: Payload) -> Result<Self, Self::Error> {
        let mut context = payload.request_context;
        let method = context.http.take().map(|line| line.method).or(payload.http_method);
        let mut body = payload.body.unwrap_or_default().into_bytes();
        if payload.is_base64_encoded == Some(true) {
            body = BASE64_STANDARD.decode(body).map_err(|_| "the event's body is not base64")?;
        }
        Ok(Self {
            method: method.and_then(|name| name.parse().ok()).ok_or("the event has no method")?,
            path: payload.raw_path.or(payload.path).ok_or("the event has no path")?,
            challenge: payload.query_string_parameters.and_then(|query| query.challenge),
            headers: headers(
                payload.headers.unwrap_or_default(),
                payload.multi_value_headers.unwrap_or_default(),
            ),
            body,
            context,
        })
    }
}

/// Payload 1.0 gives each header twice, and only its list has every value. A header that HTTP does
/// not allow is left out, so that it cannot cost the request its answer.
fn headers(mut last: BTreeMap<String, String>, lists: BTreeMap<String, Vec<String>>) -> HeaderMap {
    last.retain(|name, _| !lists.contains_key(name));
    let listed = lists.iter().flat_map(|(name, list)| list.iter().map(move |value| (name, value)));
    let read = |(name, value): (&String, &String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    listed.chain(&last).filter_map(read).collect()
}

impl Event {
    /// `now` stands in for the time of arrival if the gateway gives none.
    pub fn request(&self, now: Time) -> Request<'_> {
        let Context { stage, time_epoch, .. } = &self.context;
        Request {
            method: &self.method,
            path: without_stage(&self.path, stage.as_deref()),
            challenge: self.challenge.as_deref(),
            headers: &self.headers,
            body: &self.body,
            received_at: time_epoch.filter(|millis| *millis > 0).map_or(now, Time::from_millis),
        }
    }
}

/// An HTTP API puts a named stage in the path, and a REST API does not. A stage may itself be
/// named `webhooks` or `orders`, so it is dropped only if a route follows it.
fn without_stage<'a>(path: &'a str, stage: Option<&str>) -> &'a str {
    let rest = stage.and_then(|stage| path.strip_prefix('/')?.strip_prefix(stage));
    rest.filter(|rest| rest.starts_with("/webhooks/") || is_api_path(rest)).unwrap_or(path)
}

/// The form of an answer that both payloads share. No route sets a header twice.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    status_code: u16,
    headers: BTreeMap<String, String>,
    body: String,
    is_base64_encoded: bool,
}

impl From<Response> for Answer {
    fn from(response: Response) -> Self {
        let (head, body) = response.into_parts();
        let text = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        let headers = head.headers.iter().map(text).collect();
        Self { status_code: head.status.as_u16(), headers, body, is_base64_encoded: false }
    }
}
