//! The deployment that writes a data set, and that later carries on from it.

use std::ops::Deref;
use std::sync::Arc;

use axum::{Json, Router};
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::{Serving, Webhook};
use paylatch_core::pipeline::operator::Operator;
use paylatch_core::pipeline::{Ports, Receiver};
use paylatch_core::ports::Clock;
use paylatch_core::rules::act::Act;
use serde_json::json;

use crate::chain::rig::Rig;
use crate::forwarding::signers::{self, hmac_sha256};
use crate::harness::Setup;
use crate::restored::Named;

pub const FORWARD: &str = "/events";

/// The sources `usdc`, `chain`, `bank` and `news`, and a shop that hides no repeat. The providers
/// of a new one remember nothing, so what must carry on is paid by wires, which ask no API.
pub struct Deployment {
    rig: Rig,
    bank: Serving,
}

impl Deref for Deployment {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Deployment {
    pub async fn new() -> Self {
        let rig = Rig::undeployed("ethereum").await;
        rig.vault.set("env:SENDER", signers::SECRET);
        rig.vault.set("env:BANK_KEY", "test_key");
        let no_events = Router::new().fallback(async || Json(json!({ "events": [] })));
        Self { rig, bank: Serving::start(ANY_LOOPBACK_PORT, no_events).await.unwrap() }
    }

    fn setup(&self, tables: &str) -> Setup {
        let more = format!(
            "[sources.bank]
            provider = 'column'
            secrets = ['env:SENDER']
            api_key = 'env:BANK_KEY'
            api_url = '{}'
            [sources.news]
            provider = 'probo'
            secrets = ['env:SENDER']
            forward = {{ url = '{{shop}}{FORWARD}', secret = 'env:SHOP_SECRET' }}
            {tables}",
            self.bank.url
        );
        Setup { notify: true, ..self.rig.setup(&more) }
    }

    /// `tables` are added to the configuration.
    pub async fn redeploy(&self, tables: &str) {
        self.deploy(self.setup(tables)).await;
    }

    fn receiver(&self, ports: Ports) -> Receiver {
        let config = self.setup("").toml(&self.stableops, &self.shop).parse().unwrap();
        Receiver::new(Arc::new(config), ports)
    }

    pub fn operator(&self) -> Operator {
        Operator::new(self.receiver(self.ports()))
    }

    /// The pause that a function finds when the table has this name.
    pub async fn pause_as(&self, name: &'static str) -> Option<Act> {
        let ports = Ports { store: Arc::new(Named(name, self.store.clone())), ..self.ports() };
        self.receiver(ports).paused().await.unwrap()
    }

    pub fn act(&self) -> Act {
        self.operator().act("operator", "for the data set").unwrap()
    }

    /// Has ingest store a wire whose payer wrote `text`.
    pub async fn post_wire(&self, id: &str, text: &str, cents: u32) {
        let now = self.clock.now().to_string();
        let wire = json!({
            "id": id, "is_incoming": true, "status": "COMPLETED", "amount": cents,
            "currency_code": "USD", "description": text, "created_at": now,
        });
        let kind = "wire.incoming_transfer.completed";
        let body = json!({ "id": id, "created_at": now, "type": kind, "data": wire }).to_string();
        let signature = hex::encode(hmac_sha256(signers::SECRET.as_bytes(), &body));
        let webhook = Webhook::json(body).with("column-signature", &signature);
        assert_eq!(self.post_to("bank", &webhook).await, 204);
    }

    pub async fn wire(&self, id: &str, text: &str, cents: u32) {
        self.post_wire(id, text, cents).await;
        self.work().await;
    }

    /// An event to forward. All are about one object.
    pub async fn news(&self, id: &str, at: &str) {
        let event = json!({ "eventId": id, "createdAt": at, "data": { "id": "object" } });
        let webhook = signers::probo(&event.to_string(), self.clock.now());
        assert_eq!(self.post_to("news", &webhook).await, 204);
        self.work().await;
    }
}
