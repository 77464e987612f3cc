//! One made-up event for each provider, in the shape that it publishes.

use anyhow::{Context, bail};
use http::HeaderName;
use paylatch_core::config::Source;
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use paylatch_core::rules::ids::{EventId, OrderId};
use paylatch_core::rules::money::{Amount, Currency};
use paylatch_core::rules::time::Time;
use serde_json::{Value, json};

use super::custom;
use super::settings::Settings;
use crate::standin::Webhook;

/// Stands for the amount as a bare JSON number, which a `Value` could hold only as a float.
const DECIMAL: &str = "\u{0}amount";

#[derive(clap::Args)]
pub struct Details {
    /// The event's id; use one twice to send a duplicate [default: a new one]
    #[arg(long)]
    id: Option<EventId>,
    /// The id of the payment, transaction or other object [default: made from the event's id]
    #[arg(long, value_name = "ID")]
    object: Option<String>,
    /// The order that is paid
    #[arg(long, value_name = "ID", default_value = "order-1001")]
    order: OrderId,
    /// In whole units
    #[arg(long, default_value = "25.00")]
    amount: Amount,
    /// [default: USD, or USDC for StableOps]
    #[arg(long, value_name = "CODE")]
    currency: Option<Currency>,
}

pub struct Sample<'a> {
    pub source: &'a Source,
    pub settings: &'a Settings,
    pub id: String,
    pub order: &'a str,
    pub amount: Amount,
    pub currency: Currency,
    pub now: Time,
    object: Option<&'a str>,
}

impl<'a> Sample<'a> {
    pub fn new(
        source: &'a Source,
        settings: &'a Settings,
        details: &'a Details,
        now: Time,
    ) -> anyhow::Result<Self> {
        let fresh = || format!("evt_{:016x}", SystemClock.random());
        let usual = if source.kind.name == "stableops" { "USDC" } else { "USD" };
        Ok(Self {
            source,
            settings,
            id: details.id.as_ref().map_or_else(fresh, ToString::to_string),
            order: details.order.as_str(),
            amount: details.amount,
            currency: details.currency.clone().map_or_else(|| usual.parse(), Ok)?,
            now,
            object: details.object.as_deref(),
        })
    }

    /// The event without its signature.
    pub fn webhook(&self) -> anyhow::Result<Webhook> {
        let (body, id_header) = match self.source.kind.name {
            "stableops" => (self.stableops(), Some("x-event-id")),
            "stripe" => (self.stripe()?, None),
            "chaingateway" => (self.chaingateway(), None),
            "column" => (self.column()?, None),
            "wise" => (self.wise()?, Some("x-delivery-id")),
            "standard-webhooks" => (self.standard(), Some("webhook-id")),
            "adobe" => (self.adobe(), None),
            "probo" => (self.probo(), None),
            "thrivedesk" => (self.thrivedesk(), Some("x-td-webhook-id")),
            "custom" => return custom::webhook(self),
            other => bail!("there is no sample event for {other}"),
        };
        let body = body.to_string().replace(&json!(DECIMAL).to_string(), &self.amount.to_string());
        let mut webhook = Webhook::json(body);
        if let Some(name) = id_header {
            webhook.headers.insert(HeaderName::from_static(name), self.id.parse()?);
        }
        Ok(webhook)
    }

    /// The same for the same event id, so that a duplicate is about the same object.
    fn digest(&self) -> String {
        hex::encode(ring::digest::digest(&ring::digest::SHA256, self.id.as_bytes()))
    }

    pub fn object(&self, prefix: &str) -> String {
        self.object.map_or_else(|| format!("{prefix}{}", &self.digest()[..16]), String::from)
    }

    /// The amount in units of `10^-decimals`.
    pub fn minor(&self, decimals: Option<u8>) -> anyhow::Result<u64> {
        let amount = decimals.and_then(|decimals| self.amount.with_places(decimals));
        let units = amount.and_then(|amount| amount.to_string().replace('.', "").parse().ok());
        units.with_context(|| format!("{} {} is not a possible amount", self.amount, self.currency))
    }

    /// Puts the order's id where `order_from` looks, and meets the conditions of `only`.
    pub fn claimed(&self, mut object: Value) -> Value {
        // A bank's account number is not the payer's to write.
        let path =
            self.settings.all("order_from").find(|path| !path.ends_with("account_number_id"));
        let order = path.map(|path| (path, self.order));
        for (path, text) in self.settings.under("only").chain(order) {
            put(&mut object, path, text.into());
        }
        object
    }

    fn recipient(&self, otherwise: &'a str) -> &'a str {
        self.settings.first("recipient").unwrap_or(otherwise)
    }

    fn stableops(&self) -> Value {
        let data = json!({
            "payment_order_id": self.object("po_"),
            "from_status": "confirmed",
            "to_status": "finalized",
            "amount": self.amount.to_string(),
            "asset": self.currency.as_str(),
        });
        json!({ "type": "payment.finalized", "data": self.claimed(data) })
    }

    fn stripe(&self) -> anyhow::Result<Value> {
        let amount = self.minor(self.currency.decimals())?;
        let intent = json!({
            "id": self.object("pi_"),
            "object": "payment_intent",
            "status": "succeeded",
            "amount": amount,
            "amount_received": amount,
            "currency": self.currency.as_str().to_lowercase(),
            "created": self.now.seconds(),
            "livemode": false,
        });
        Ok(json!({
            "id": self.id,
            "object": "event",
            "type": "payment_intent.succeeded",
            "account": self.settings.first("recipient"),
            "created": self.now.seconds(),
            "livemode": false,
            "data": { "object": self.claimed(intent) },
        }))
    }

    fn chaingateway(&self) -> Value {
        let is_bare = matches!(self.settings.first("chain"), Some("tron" | "bitcoin"));
        let made_up = || format!("{}{}", if is_bare { "" } else { "0x" }, self.digest());
        let txid = self.object.map_or_else(made_up, String::from);
        json!({ "id": self.id, "txid": txid, "amount": DECIMAL, "contractaddress": null })
    }

    fn column(&self) -> anyhow::Result<Value> {
        let wire = json!({
            "id": self.object("wire_"),
            "status": "COMPLETED",
            "is_incoming": true,
            "amount": self.minor(self.currency.decimals())?,
            "currency_code": self.currency.as_str(),
            "bank_account_id": self.recipient("bacc_sample"),
            "account_number_id": "acno_sample",
            "beneficiary_reference": self.order,
            "created_at": self.now.to_string(),
            "updated_at": self.now.to_string(),
            "completed_at": self.now.to_string(),
        });
        Ok(json!({
            "id": self.id,
            "type": "wire.incoming_transfer.completed",
            "created_at": self.now.to_string(),
            "data": self.claimed(wire),
        }))
    }

    fn wise(&self) -> anyhow::Result<Value> {
        let profile: u64 = self.recipient("").parse().context("`recipient` is not a profile id")?;
        Ok(json!({
            "event_type": "balances#update",
            "schema_version": "4.0.0",
            "subscription_id": "00000000-0000-4000-8000-000000000001",
            "sent_at": self.now.to_string(),
            "data": {
                "resource": { "type": "balance-account", "id": 1, "profile_id": profile },
                "transaction_type": "credit",
                "channel_name": "TRANSFER",
                "amount": DECIMAL,
                "currency": self.currency.as_str(),
                "balance_id": 1,
                "step_id": 1,
                "transfer_reference": self.object("BNK-"),
                "occurred_at": self.now.to_string(),
            },
        }))
    }

    fn standard(&self) -> Value {
        let data = json!({ "id": self.object("usr_"), "email": "ada@example.com" });
        json!({ "type": "user.updated", "timestamp": self.now.to_string(), "data": data })
    }

    fn adobe(&self) -> Value {
        json!({
            "specversion": "1.0",
            "type": "com.example.asset.updated",
            "source": "urn:example",
            "id": &self.digest()[..32],
            "time": self.now.to_string(),
            "datacontenttype": "application/json",
            "eventid": self.id,
            "recipientclientid": self.recipient(""),
            "data": { "id": self.object("asset_") },
        })
    }

    fn probo(&self) -> Value {
        json!({
            "eventId": self.id,
            "subscriptionId": self.settings.first("subscription_id").unwrap_or("sub_sample"),
            "organizationId": self.recipient("org_sample"),
            "eventType": "user:updated",
            "createdAt": self.now.to_string(),
            "data": { "id": self.object("usr_") },
        })
    }

    fn thrivedesk(&self) -> Value {
        let data = json!({ "id": self.object(""), "ticketId": 7, "status": "Active" });
        if self.settings.first("signed") == Some("data") {
            return json!({ "eventType": "conversation.created", "data": data });
        }
        json!({
            "id": self.id,
            "api_version": "2026-05-20",
            "event": "conversation.created",
            "timestamp": self.now.to_string(),
            "data": data,
        })
    }
}

/// Sets the value at `path`, keys joined by dots, making the objects on the way.
pub fn put(object: &mut Value, path: &str, value: Value) {
    let place = path.split('.').fold(object, |outer, key| {
        if !outer.is_object() {
            *outer = json!({});
        }
        &mut outer[key]
    });
    *place = value;
}
