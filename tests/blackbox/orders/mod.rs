//! The orders API, and the amount rules as a shop meets them.

mod api;
mod cost;
mod holds;
mod input;

use http::Method;
use paylatch::standin::Webhook;
use paylatch_core::pipeline::Response;
use serde_json::{Value, json};

use crate::harness::{API_TOKEN, World};

fn usdc(amount: &str) -> Value {
    json!({ "accept": [{ "amount": amount, "currency": "USDC" }] })
}

/// `PUT /orders/{id}` with exactly these bytes, and perhaps `If-Match`.
async fn put(world: &World, id: &str, body: impl ToString, if_match: Option<&str>) -> Response {
    let mut request = Webhook::json("").with("authorization", &format!("Bearer {API_TOKEN}"));
    if let Some(version) = if_match {
        request = request.with("if-match", version);
    }
    let path = format!("/orders/{id}");
    world.request(Method::PUT, &path, &request.headers, body.to_string().as_bytes()).await
}

/// Registers `terms`, and runs the worker.
async fn register(world: &World, id: &str, terms: &Value) {
    let response = put(world, id, terms, None).await;
    assert_eq!(response.status(), 200, "{}", response.body());
    world.work().await;
}

async fn cancel(world: &World, id: &str) -> u16 {
    world.api(Method::POST, &format!("/orders/{id}/cancel"), &Value::Null).await.0
}
