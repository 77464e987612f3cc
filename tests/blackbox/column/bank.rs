//! A [`World`] with the Column source `bank`, and as much of Column's API as that reads.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::{Serving, Webhook};
use paylatch_core::ports::Clock;
use paylatch_core::providers::signature::{Encoding, hmac_dotted};
use paylatch_core::rules::time::Time;
use serde_json::{Value, json};

use crate::harness::{Setup, World};

const SECRET: &str = "column-endpoint-secret";
/// The base64 of `:test_key`.
const AUTHORIZATION: &str = "Basic OnRlc3Rfa2V5";
/// Small, so that every listing has pages.
const PAGE_SIZE: usize = 2;

#[derive(Default)]
struct Books {
    /// By rail and id.
    transfers: BTreeMap<(String, String), Value>,
    events: Vec<Value>,
}

type Shared = Arc<Mutex<Books>>;

pub struct Bank {
    world: World,
    books: Shared,
    serving: Serving,
}

impl Deref for Bank {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Bank {
    /// `keys` are added to `[sources.bank]`.
    pub async fn with(keys: &str) -> Self {
        let (world, books) = (World::new().await, Shared::default());
        world.vault.set("env:COLUMN_SECRET", SECRET);
        world.vault.set("env:COLUMN_KEY", "test_key");
        let routes = Router::new()
            .route("/events/webhook", get(list_events))
            .route("/transfers/{rail}/{id}", get(get_transfer))
            .with_state(books.clone());
        let serving = Serving::start(ANY_LOOPBACK_PORT, routes).await.unwrap();
        let bank = Self { world, books, serving };
        let tables = format!(
            "[sources.bank]
            provider = 'column'
            secrets = ['env:COLUMN_SECRET']
            api_key = 'env:COLUMN_KEY'
            api_url = '{}'
            {keys}",
            bank.serving.url
        );
        bank.deploy(Setup { tables, ..Setup::default() }).await;
        bank
    }

    /// An incoming credit of 42.00 USD, made now, with `fields` added or replaced.
    pub fn transfer(&self, id: &str, fields: Value) -> Value {
        let mut transfer = json!({
            "id": id, "type": "CREDIT", "is_incoming": true, "amount": 4200,
            "currency_code": "USD", "bank_account_id": "bacc_shop",
            "account_number_id": "acno_main", "reversal_pair_transfer_id": "",
            "created_at": self.clock.now().to_string(),
        });
        transfer.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        transfer
    }

    /// Changes a transfer's status with no event, and returns it.
    pub fn set(&self, rail: &str, transfer: &Value, status: &str) -> Value {
        let mut transfer = transfer.clone();
        transfer["status"] = status.to_uppercase().into();
        let rail = if rail == "swift" { "international-wire" } else { rail };
        let key = (rail.into(), transfer["id"].as_str().unwrap().into());
        self.books.lock().unwrap().transfers.insert(key, transfer.clone());
        transfer
    }

    /// Moves a transfer on, and returns the webhook without sending it.
    pub fn event(&self, kind: &str, transfer: &Value) -> Webhook {
        let words: Vec<&str> = kind.split('.').collect();
        let data = self.set(words[0], transfer, words[2]);
        let events = &mut self.books.lock().unwrap().events;
        let (id, now) = (format!("evnt_{}", events.len()), self.clock.now().to_string());
        events.push(json!({ "id": id, "created_at": now, "type": kind, "data": data }));
        Self::sign(events.last().unwrap())
    }

    pub fn sign(event: &Value) -> Webhook {
        let body = event.to_string();
        let signature = Encoding::Hex.encode(&hmac_dotted(SECRET.as_bytes(), &[body.as_bytes()]));
        Webhook::json(body).with("column-signature", &signature)
    }

    pub async fn hear(&self, webhook: &Webhook) {
        assert_eq!(self.post_to("bank", webhook).await, 204);
        self.work().await;
    }

    pub async fn tell(&self, kind: &str, transfer: &Value) {
        self.hear(&self.event(kind, transfer)).await;
    }

    /// Has a wire arrive with `text` as its description.
    pub async fn wire(&self, id: &str, text: &str) {
        let wire = self.transfer(id, json!({ "description": text }));
        self.tell("wire.incoming_transfer.completed", &wire).await;
    }
}

fn authorise(headers: &HeaderMap) -> Result<(), StatusCode> {
    let is_ours = headers.get_all("authorization").iter().eq([AUTHORIZATION]);
    is_ours.then_some(()).ok_or(StatusCode::UNAUTHORIZED)
}

async fn get_transfer(
    State(books): State<Shared>,
    Path(key): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    authorise(&headers)?;
    books.lock().unwrap().transfers.get(&key).cloned().map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn list_events(
    State(books): State<Shared>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    authorise(&headers)?;
    let time = |text: &str| text.parse::<Time>().unwrap();
    let mut events = books.lock().unwrap().events.clone();
    events.retain(|e| time(e["created_at"].as_str().unwrap()) >= time(&query["created.gte"]));
    if let Some(after) = query.get("starting_after") {
        events.truncate(events.iter().position(|event| event["id"] == **after).unwrap());
    }
    let page: Vec<&Value> = events.iter().rev().take(PAGE_SIZE).collect();
    Ok(Json(json!({ "events": page, "has_more": events.len() > PAGE_SIZE })))
}
