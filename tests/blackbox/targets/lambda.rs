//! Each way in which a synchronous invocation can end.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use bytes::Bytes;
use http::Response;
use http::request::Parts;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::Serving;
use paylatch::standin::shop::Kind;
use serde_json::Value;

use super::dev::Dev;
use crate::harness::Setup;

const ARN: &str = "arn:aws:lambda:eu-west-1:123456789012:function:shop";
const NOT_DONE: [&str; 3] = ["throttled", "denied", "not-found"];
const UNKNOWN: [&str; 4] = ["function-error", "service-error", "lost-reply", "timeout"];

#[derive(Clone, Default)]
struct Invocations(Arc<Mutex<Vec<(Parts, Value)>>>);

impl Invocations {
    fn of(&self, order: &str) -> Vec<Value> {
        let all = self.0.lock().unwrap();
        all.iter().map(|(_, m)| m.clone()).filter(|m| m["data"]["order_id"] == order).collect()
    }
}

/// Ends an order's first invocation as the order's id says, and returns from any later one.
async fn invoke(
    State(invocations): State<Invocations>,
    head: Parts,
    body: Bytes,
) -> Response<Body> {
    let message: Value = serde_json::from_slice(&body).unwrap();
    let order = message["data"]["order_id"].as_str().unwrap().to_owned();
    let is_first = invocations.of(&order).is_empty();
    invocations.0.lock().unwrap().push((head, message));
    let ok = Response::builder();
    let error = |status: u16, kind: &str| {
        Response::builder().status(status).header("x-amzn-errortype", kind).body("{}".into())
    };
    let broken = futures::stream::iter([Err::<Bytes, _>("the connection broke")]);
    let response = match if is_first { order.as_str() } else { "returns" } {
        "returns" => ok.body("null".into()),
        "rejects" => ok.body(r#"{"reject": "sold out"}"#.into()),
        "throttled" => error(429, "TooManyRequestsException"),
        "denied" => error(403, "AccessDeniedException"),
        "not-found" => error(404, "ResourceNotFoundException"),
        "service-error" => error(500, "ServiceException"),
        "function-error" => {
            ok.header("x-amz-function-error", "Unhandled").body(r#"{"reject": "thrown"}"#.into())
        }
        "lost-reply" => ok.body(Body::from_stream(broken)),
        _ => std::future::pending().await,
    };
    response.unwrap()
}

fn setup(shop: Kind) -> Setup {
    Setup { shop, fulfill: format!("lambda = '{ARN}'\ntimeout = '3s'"), ..Setup::default() }
}

/// Checks every row, given what an unknown outcome should lead to, and in how many invocations.
async fn check_outcomes(shop: Kind, after_unknown: (&str, usize)) {
    let invocations = Invocations::default();
    let routes = Router::new().fallback(invoke).with_state(invocations.clone());
    let lambda = Serving::start(ANY_LOOPBACK_PORT, routes).await.unwrap();
    let dev = Dev::start(setup(shop), &lambda.url).await;
    let mut rows = vec![("returns", ("fulfilled", 1)), ("rejects", ("rejected", 1))];
    rows.extend(NOT_DONE.map(|id| (id, ("fulfilled", 2))));
    rows.extend(UNKNOWN.map(|id| (id, after_unknown)));
    for (id, (ending, _)) in &rows {
        dev.pay(id).await;
        assert_eq!(dev.ending(id).await, *ending, "{id}");
    }
    for (id, (_, count)) in rows {
        let messages = invocations.of(id);
        assert_eq!(messages, vec![messages[0].clone(); count], "{id}");
        assert_eq!(messages[0]["type"], "order.fulfill");
    }
    for (head, _) in invocations.0.lock().unwrap().iter() {
        let function = ARN.replace(':', "%3A");
        assert_eq!(head.uri.path(), format!("/2015-03-31/functions/{function}/invocations"));
        assert!(head.headers["authorization"].to_str().unwrap().contains("/eu-west-1/lambda/"));
        assert!(head.headers.get("x-amz-invocation-type").is_none_or(|t| t == "RequestResponse"));
    }
}

#[tokio::test]
async fn a_plain_function_is_never_invoked_after_an_unknown_outcome() {
    check_outcomes(Kind::Plain, ("outcome_unknown", 1)).await;
}

#[tokio::test]
async fn an_idempotent_function_gets_the_same_message_again() {
    check_outcomes(Kind::Idempotent, ("fulfilled", 2)).await;
}

#[tokio::test]
async fn no_connection_means_not_done() {
    // Bound, so that the port stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(ANY_LOOPBACK_PORT).unwrap();
    let endpoint = format!("http://{}", socket.local_addr().unwrap());
    let dev = Dev::start(setup(Kind::Plain), &endpoint).await;
    dev.pay("o-1").await;
    assert!(!dev.first_failure_may_have_acted("o-1").await);
}
