//! A [`World`] with the Wise source `wise`, and as much of Wise's API as that reads.
//!
//! The key pair beside this file was made for these tests, and protects nothing.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::{Serving, Webhook};
use paylatch_core::ports::Clock;
use paylatch_core::providers::signature::Encoding;
use paylatch_core::rules::time::{DAY, Time};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

use crate::harness::{Setup, World};

pub const OWN_KEY: &str = "secrets = ['env:WISE_PUBLIC_KEY']";
const USD_BALANCE: u64 = 9;

#[derive(Default)]
pub struct Books {
    /// Of the USD balance.
    pub lines: Vec<Value>,
    pub needs_approval: bool,
}

type Shared = Arc<Mutex<Books>>;

pub struct Profile {
    world: World,
    pub books: Shared,
    _serving: Serving,
}

impl Deref for Profile {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Profile {
    /// `keys` are added to `[sources.wise]`.
    pub async fn with(keys: &str) -> Self {
        let (world, books) = (World::new().await, Shared::default());
        world.vault.set("env:WISE_PUBLIC_KEY", include_str!("throwaway.pub"));
        world.vault.set("env:WISE_TOKEN", "token");
        let balances =
            json!([{ "id": USD_BALANCE, "currency": "USD" }, { "id": 8, "currency": "EUR" }]);
        let routes = Router::new()
            .route("/v4/profiles/7/balances", get(async || Json(balances)))
            .route("/v1/profiles/7/balance-statements/{id}/statement.json", get(statement))
            .with_state(books.clone());
        let serving = Serving::start(ANY_LOOPBACK_PORT, routes).await.unwrap();
        let tables = format!(
            "[sources.wise]
            provider = 'wise'
            recipient = 7
            api_key = 'env:WISE_TOKEN'
            api_url = '{}'
            {keys}",
            serving.url
        );
        world.deploy(Setup { tables, ..Setup::default() }).await;
        Self { world, books, _serving: serving }
    }

    /// Adds a line for a deposit of 42 USD, made now, as changed by `edit`.
    pub fn deposit(&self, transfer: u64, text: &str, edit: impl FnOnce(&mut Value)) {
        let mut line = json!({
            "type": "CREDIT", "date": self.clock.now().to_string(),
            "amount": { "value": 42, "currency": "USD" }, "totalFees": { "value": 0 },
            "details": { "type": "DEPOSIT", "paymentReference": text },
            "runningBalance": { "value": 42 * transfer },
            "referenceNumber": format!("TRANSFER-{transfer}"),
        });
        edit(&mut line);
        self.books.lock().unwrap().lines.push(line);
    }

    /// Adds a line for 42 USD that leaves now, under the number of `transfer`.
    pub fn debit(&self, transfer: u64) {
        self.deposit(transfer, "", |line| {
            (line["type"], line["amount"]["value"]) = ("DEBIT".into(), (-42).into());
            line["details"] = json!({ "type": "TRANSFER" });
        });
    }

    /// The data of a `balances#update` for that deposit, under an id that the statement lacks.
    pub fn update(&self, transfer: u64) -> Value {
        json!({
            "resource": { "type": "balance-account", "id": 5, "profile_id": 7 },
            "transaction_type": "credit", "amount": 42, "currency": "USD",
            "balance_id": USD_BALANCE, "transfer_reference": format!("BNK-900{transfer}"),
            "step_id": transfer, "post_transaction_balance_amount": 42 * transfer,
            "occurred_at": self.clock.now().to_string(),
        })
    }

    pub fn state_change(&self, transfer: u64, state: &str) -> Webhook {
        let data = json!({
            "resource": { "type": "balance-account", "id": 5, "profile_id": 7 },
            "transfer": { "id": transfer, "amount": 42, "currency": "USD" },
            "current_state": state, "occurred_at": self.clock.now().to_string(),
        });
        self.sign("account-details-payment#state-change", &data)
    }

    pub fn sign(&self, kind: &str, data: &Value) -> Webhook {
        let sent_at = self.clock.now().to_string();
        self.sign_body(json!({ "event_type": kind, "sent_at": sent_at, "data": data }).to_string())
    }

    pub fn sign_body(&self, body: String) -> Webhook {
        let key = RsaKeyPair::from_pkcs8(include_bytes!("throwaway.pk8")).unwrap();
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), body.as_bytes(), &mut signature).unwrap();
        Webhook::json(body).with("x-signature-sha256", &Encoding::Base64.encode(&signature))
    }

    pub async fn hear(&self, webhook: &Webhook) {
        assert_eq!(self.post_to("wise", webhook).await, 200);
        self.work().await;
    }
}

async fn statement(
    State(books): State<Shared>,
    Path(balance): Path<u64>,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    let books = books.lock().unwrap();
    if books.needs_approval {
        return (StatusCode::FORBIDDEN, [("x-2fa-approval", "one-time-token")]).into_response();
    }
    let time = |text: &str| text.parse::<Time>().unwrap();
    let span = time(&query["intervalStart"])..=time(&query["intervalEnd"]);
    // As a busy profile's would be, by its size or its time.
    if span.end().since(*span.start()) > 31 * DAY {
        return StatusCode::GATEWAY_TIMEOUT.into_response();
    }
    let is_shown = |line: &&Value| {
        balance == USD_BALANCE && span.contains(&time(line["date"].as_str().unwrap()))
    };
    Json(json!({ "transactions": Vec::from_iter(books.lines.iter().filter(is_shown)) }))
        .into_response()
}
