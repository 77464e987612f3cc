//! The JSON of StableOps' objects, field for field as its SDK reads them.

use std::time::Duration;

use paylatch_core::rules::time::{MINUTE, Time};
use serde_json::{Value, json};

const MERCHANT: &str = "0x1111111111111111111111111111111111111111";
const PAYER: &str = "0x2222222222222222222222222222222222222222";
/// The longest that the sandbox allows.
const LIFETIME: Duration = MINUTE.saturating_mul(30);
const USDC_DECIMALS: usize = 6;

pub fn order(id: &str, order: &str, amount: &str, now: Time) -> Value {
    json!({
        "id": id,
        "merchant_order_id": format!("attempt-{id}"),
        "amount": amount,
        "requested_amount": amount,
        "settlement_asset": "USDC",
        "status": "created",
        "expires_at": (now + LIFETIME).to_string(),
        "metadata": { "order_id": order },
        "created_at": now.to_string(),
        "accepted_assets": [{ "chain": "base-sepolia", "asset": "USDC" }],
        "payment_instructions": [{ "chain": "base-sepolia", "asset": "USDC", "address": MERCHANT }],
        "timeline": [
            { "from": null, "to": "created", "reason": "order_created", "at": now.to_string() },
        ],
    })
}

/// A payment order as lists and webhooks show it: without its timeline.
pub fn summary(order: &Value) -> Value {
    let mut summary = order.clone();
    summary.as_object_mut().map(|fields| fields.remove("timeline"));
    summary
}

/// Moves `order` on, and returns the `data` of the event that says so.
pub fn transition(order: &mut Value, to: &str, now: Time) -> Value {
    let from = std::mem::replace(&mut order["status"], to.into());
    // The only reason for a transition that StableOps documents.
    let reason = (to == "detected").then_some("deposit_detected");
    if let Some(timeline) = order["timeline"].as_array_mut() {
        timeline.push(json!({ "from": from, "to": to, "reason": reason, "at": now.to_string() }));
    }
    json!({
        "payment_order_id": order["id"],
        "from_status": from,
        "to_status": to,
        "reason": reason,
        "normalized_event_id": transfer_id(order["id"].as_str().unwrap_or_default()),
        "amount": order["amount"],
    })
}

pub fn refund(id: &str, payment: &str, amount: &str, now: Time) -> Value {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let minor = format!("{whole}{fraction:0<USDC_DECIMALS$}");
    json!({
        "id": id,
        "payment_order_id": payment,
        "source_payment_event_id": transfer_id(payment),
        "chain": "base-sepolia",
        "asset": "USDC",
        "amount": amount,
        "amount_minor": minor.trim_start_matches('0'),
        "source_address": MERCHANT,
        "destination_address": PAYER,
        "status": "requested",
        "tx_hash": null,
        "failure_reason": null,
        "submitted_at": null,
        "confirmed_at": null,
        "canceled_at": null,
        "created_at": now.to_string(),
        "updated_at": now.to_string(),
    })
}

/// Moves `refund` on, and returns it.
pub fn move_refund(refund: &mut Value, to: &str, now: Time) -> Value {
    refund["status"] = to.into();
    for field in ["updated_at".into(), format!("{to}_at")] {
        if let Some(time) = refund.get_mut(field) {
            *time = now.to_string().into();
        }
    }
    refund.clone()
}

fn transfer_id(payment: &str) -> String {
    format!("evt_transfer_{payment}")
}
