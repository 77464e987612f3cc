//! Probo: its recipient, and the events that it gave up on.

use std::sync::{Arc, Mutex};

use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, HOUR, Time};
use serde_json::{Value, json};

use super::{Host, complaint, reply, send, signers, taken_ids, world};
use crate::harness::{World, logs};

const KEYS: &str = "provider = 'probo'\nsecrets = ['env:SENDER']";

async fn post(world: &World, id: &str, organisation: &str) -> u16 {
    let body = json!({ "eventId": id, "organizationId": organisation }).to_string();
    let webhook = signers::probo(&body, world.clock.now());
    send(world, &webhook.with("x-probo-webhook-organization-id", "ours")).await
}

async fn world_at(host: &Host) -> World {
    let api = format!("api_key = 'env:KEY'\nsubscription_id = 'sub-1'\napi_url = '{}'", host.url());
    world(&format!("{KEYS}\n{api}")).await
}

#[tokio::test]
async fn another_organisations_event_is_acknowledged_and_ignored() {
    let world = world(&format!("{KEYS}\nrecipient = 'ours'")).await;
    assert_eq!(post(&world, "e1", "theirs").await, 204);
    assert_eq!(post(&world, "e2", "ours").await, 204);
    assert_eq!(taken_ids(&world), ["e2"]);
}

/// An event's id, its status and when it was made.
type Row = (&'static str, &'static str, Time);

/// Lists `events`, one to a page.
async fn console(events: Arc<Mutex<Vec<Row>>>) -> Host {
    Host::start(move |request| {
        let variables = &serde_json::from_slice::<Value>(request.body()).unwrap()["variables"];
        assert_eq!(request.uri(), "/api/console/v1/graphql");
        assert_eq!(request.headers()["authorization"], "Bearer the-api-key");
        assert_eq!(variables["id"], "sub-1");
        let at: usize = variables["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let events = events.lock().unwrap();
        let (id, status, created) = events[at];
        let page = json!({
            "edges": [{ "node": { "id": id, "status": status, "createdAt": created.to_string() } }],
            "pageInfo": { "hasNextPage": at + 1 < events.len(), "endCursor": (at + 1).to_string() },
        });
        reply(200, json!({ "data": { "node": { "events": page } } }))
    })
    .await
}

#[tokio::test]
async fn an_event_that_failed_and_never_came_is_reported_once() {
    let events = Arc::default();
    let host = console(Arc::clone(&events)).await;
    let world = world_at(&host).await;
    let start = world.clock.now();
    *events.lock().unwrap() = vec![
        ("slow", "PENDING", start),
        ("lost", "FAILED", start),
        ("came", "FAILED", start),
        ("fine", "SUCCEEDED", start),
        ("before-the-start", "FAILED", start - HOUR),
    ];
    post(&world, "came", "ours").await;
    let report = world.reconcile_after(HOUR).await;
    assert_eq!((report.found, report.failed), (1, 0), "{}", logs::captured());
    assert_eq!(world.reconcile_after(DAY).await.stuck, 1);
    events.lock().unwrap()[0].1 = "FAILED";
    assert_eq!(world.reconcile_after(HOUR).await.found, 1);
    assert_eq!(world.reconcile_after(HOUR).await.stuck, 2);
    assert_eq!(taken_ids(&world), ["came"]);
}

#[tokio::test]
async fn a_graphql_error_is_not_an_empty_list() {
    let host = Host::start(|_| reply(200, r#"{"errors":[{"message":"no"}],"data":null}"#)).await;
    assert_eq!(world_at(&host).await.reconcile_after(HOUR).await.failed, 1);
    assert!(logs::captured().contains("check api_key and subscription_id"));
}

#[test]
fn an_api_key_needs_its_instance_and_subscription() {
    let keys = format!("{KEYS}\napi_key = 'env:KEY'");
    assert!(complaint(&keys).contains("api_url` is missing"));
    let keys = format!("{keys}\napi_url = 'http://127.0.0.1:9'");
    assert!(complaint(&keys).contains("subscription_id` is missing"));
}
