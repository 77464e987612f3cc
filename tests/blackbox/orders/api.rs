//! Who may call the orders API, and what each call does.

use std::sync::Arc;

use http::{HeaderMap, Method};
use paylatch::standin::Webhook;
use paylatch::standin::shop::{Answer, FULFILL};
use paylatch_core::config::Config;
use paylatch_core::pipeline::{Receiver, Request};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::MINUTE;
use serde_json::{Value, json};

use super::{cancel, put, register, usdc};
use crate::harness::{API_TOKEN, Setup, World, logs};

fn authorization(value: &str) -> HeaderMap {
    Webhook::json("").with("authorization", value).headers
}

#[tokio::test]
async fn every_route_needs_the_whole_token() {
    let world = World::new().await;
    world.store.take_writes();
    let (short, body) = (&API_TOKEN[..API_TOKEN.len() - 1], usdc("25").to_string());
    let wrong = [
        "Bearer ".into(),
        API_TOKEN.into(),
        format!("Basic {API_TOKEN}"),
        format!("Bearer {short}"),
        format!("Bearer {API_TOKEN}s"),
    ];
    for headers in wrong.iter().map(|value| authorization(value)).chain([HeaderMap::new()]) {
        for (method, path) in [(Method::GET, ""), (Method::PUT, ""), (Method::POST, "/cancel")] {
            let path = format!("/orders/o-1{path}");
            let response = world.request(method, &path, &headers, body.as_bytes()).await;
            assert_eq!(response.status(), 401, "{headers:?}");
            assert_eq!(response.headers()["www-authenticate"], "Bearer");
        }
    }
    assert!(world.store.take_writes().is_empty());
    let right = authorization(&format!("bearer {API_TOKEN}"));
    assert_eq!(world.request(Method::GET, "/orders/o-1", &right, b"").await.status(), 404);
    assert_eq!(world.request(Method::DELETE, "/orders/o-1", &right, b"").await.status(), 405);
    assert!(!logs::captured().contains(short));
}

#[tokio::test]
async fn the_api_is_closed_without_a_usable_token() {
    let world = World::new().await;
    let with_api = Setup::default().toml(&world.stableops, &world.shop);
    let without = with_api.replace("[api]", "").replace("tokens = ['env:API_TOKEN']", "");
    let cases = [
        (&without, API_TOKEN, 401),
        (&with_api, "", 401),
        (&with_api, "short", 401),
        (&with_api, API_TOKEN, 404),
    ];
    for (toml, token, status) in cases {
        world.vault.set("env:API_TOKEN", token);
        let receiver = Receiver::new(Arc::new(toml.parse::<Config>().unwrap()), world.ports());
        let (headers, received_at) =
            (&authorization(&format!("Bearer {token}")), world.clock.now());
        let request = Request {
            method: &Method::GET,
            path: "/orders/o-1",
            challenge: None,
            headers,
            body: b"",
            received_at,
        };
        assert_eq!(receiver.api(request).await.status(), status, "{token:?}");
    }
}

#[tokio::test]
async fn a_repeat_in_any_spelling_changes_nothing() {
    let world = World::new().await;
    let first = r#"{"accept": [{"amount": "25.00", "currency": "usdc"}],
        "expires_at": "2100-01-01T01:00:00+01:00", "metadata": {"n": 12345678901234567890.10, "o": {"a": 1, "b": 2}}}"#;
    let respelt = r#"{"metadata":{"o":{"b":2,"a":1},"n":12345678901234567890.10},
        "expires_at":"2100-01-01T00:00:00Z","accept":[{"currency":"USDC","amount":"25","source":null}]}"#;
    let registered = put(&world, "o-1", first, None).await;
    assert!(registered.body().contains("12345678901234567890.10"), "{}", registered.body());
    world.store.take_writes();
    for (body, if_match) in [(first, None), (respelt, None), (first, Some("99"))] {
        assert_eq!(put(&world, "o-1", body, if_match).await.body(), registered.body());
    }
    assert!(world.store.take_writes().is_empty());
}

#[tokio::test]
async fn amending_takes_the_current_version_and_ends_with_the_call() {
    let world = World::new().await;
    let stale = put(&world, "o-1", usdc("30"), None).await.headers()["etag"].clone();
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    for if_match in [None, stale.to_str().ok()] {
        assert_eq!(put(&world, "o-1", usdc("25"), if_match).await.status(), 409);
    }
    assert_eq!(world.status("o-1").await, "held underpaid");

    let current = format!("\"{}\"", world.order("o-1").await["version"]);
    assert_eq!(put(&world, "o-1", usdc("25"), Some(&current)).await.status(), 200);
    world.work().await;
    world.assert_fulfilled_once("o-1").await;

    let current = world.order("o-1").await["version"].to_string();
    assert_eq!(put(&world, "o-1", usdc("20"), Some(&current)).await.status(), 409);
    assert_eq!(put(&world, "o-1", usdc("25"), None).await.status(), 200);
}

#[tokio::test]
async fn canceling_works_until_a_call_may_have_taken_effect() {
    let world = World::new().await;
    assert_eq!([cancel(&world, "early").await, cancel(&world, "early").await], [200; 2]);
    assert_eq!(world.status("early").await, "closed");
    world.deliver(&world.stableops.paid("early", "25.00")).await;
    assert_eq!(world.status("early").await, "held canceled");

    let cases = [
        ("not-done", 404, 200, "held canceled"),
        ("unknown", 500, 409, "fulfilled"),
        ("done", 200, 409, "fulfilled"),
    ];
    for (id, answer, canceling, status) in cases {
        world.shop.script(FULFILL, [Answer::status(answer), Answer::status(answer)]);
        world.deliver(&world.stableops.paid(id, "25.00")).await;
        assert_eq!(cancel(&world, id).await, canceling, "{id}");
        world.reconcile_after(MINUTE).await;
        assert_eq!(world.status(id).await, status, "{id}");
    }
    assert_eq!(world.shop.shipments(), ["unknown", "done"]);
}

#[tokio::test]
async fn the_timeline_says_what_happened_and_when() {
    let world = World::new().await;
    let began = world.clock.now();
    register(&world, "o-1", &usdc("30")).await;
    world.clock.advance(MINUTE);
    let paid = world.stableops.paid("o-1", "25.00");
    world.deliver(&paid).await;
    world.shop.script(FULFILL, [Answer::status(503)]);
    let version = world.order("o-1").await["version"].to_string();
    put(&world, "o-1", usdc("25"), Some(&version)).await;
    world.work().await;

    let order = world.order("o-1").await;
    let (at, event) = ((began + MINUTE).to_string(), paid.headers["x-event-id"].to_str().unwrap());
    let why = "the shop answered 503 Service Unavailable";
    let expected: Value = json!([
        { "at": began.to_string(), "type": "registered" },
        { "at": at, "type": "payment", "payment": order["payments"][0]["id"], "state": "final", "event_id": event },
        { "at": at, "type": "status", "status": "held", "hold": "underpaid" },
        { "at": at, "type": "amended" },
        { "at": at, "type": "status", "status": "fulfilling" },
        { "at": at, "type": "call_failed", "why": why, "may_have_acted": true },
        { "at": at, "type": "status", "status": "fulfilled" },
    ]);
    assert_eq!(order["timeline"], expected);
}
