//! The messages to the shop and their keys. Both are public contract.

use serde::Serialize;
use serde_json::value::RawValue;

use super::records::{Content, Event};

use crate::ports::Message;
use crate::rules::ids::{EventId, Mode, OrderId, SourceName, digest};
use crate::rules::ledger::Funds;
use crate::rules::order::Order;
use crate::rules::outbox::Outcome;
use crate::rules::payment::Payment;
use crate::rules::snapshot::{PaymentView, Snapshot};
use crate::rules::time::Time;

const MAX_REASON_CHARS: usize = 200;

/// As much of a shop's reason as is stored with its order.
pub(crate) fn shortened(reason: &str) -> String {
    reason.chars().take(MAX_REASON_CHARS).collect()
}

/// The idempotency key of an order's fulfilment. It is a digest because a key may hold no dot and
/// must fit in a header, whatever the order id.
pub fn fulfill_key(mode: Mode, order: &OrderId) -> String {
    key("ful", mode, &[order.as_str()])
}

pub(super) fn fulfill(mode: Mode, order: &Order, now: Time) -> String {
    let kind = if order.account.is_some() { "deposit.credit" } else { "order.fulfill" };
    envelope(kind, now, fulfill_key(mode, &order.id), mode, Snapshot::of(order)).body
}

pub(super) fn order_updated(mode: Mode, order: &Order) -> Message {
    let key = key("upd", mode, &[order.id.as_str(), &order.version.to_string()]);
    envelope("order.updated", order.updated_at, key, mode, Snapshot::of(order))
}

pub(super) fn payment_unmatched(mode: Mode, payment: &Payment) -> Message {
    #[derive(Serialize)]
    struct Rest {
        payment: PaymentView,
    }
    let key = key("unm", mode, &[&payment.key.provider, payment.key.id.as_str()]);
    let view = PaymentView::new(&payment.key, &Funds::of(payment), &payment.facts.refs);
    envelope("payment.unmatched", payment.changed_at, key, mode, Rest { payment: view })
}

/// The payload is the event's own JSON, digit for digit; any other body goes as a string.
pub(super) fn event_received(mode: Mode, event: &Event) -> Message {
    #[derive(Serialize)]
    struct Rest<'a> {
        source: &'a SourceName,
        event_id: &'a EventId,
        superseded: bool,
        payload: Box<RawValue>,
    }
    let body =
        if let Content::Body(body) = &event.content { body.bytes() } else { Default::default() };
    let as_text = |_| serde_json::value::to_raw_value(&String::from_utf8_lossy(&body));
    let payload = serde_json::from_slice(&body).or_else(as_text).expect("a string is JSON");
    let superseded = event.forward.as_ref().is_some_and(|forward| forward.superseded);
    let key = key("evt", mode, &[event.source.as_str(), event.id.as_str()]);
    let rest = Rest { source: &event.source, event_id: &event.id, superseded, payload };
    envelope("event.received", event.received_at, key, mode, rest)
}

/// Reads the shop's `{"reject": "why"}`.
pub fn rejection(answer: &[u8]) -> Option<Outcome> {
    let answer: serde_json::Value = serde_json::from_slice(answer).ok()?;
    Some(Outcome::Rejected(shortened(answer.get("reject")?.as_str()?)))
}

fn key(kind: &str, mode: Mode, parts: &[&str]) -> String {
    let parts: Vec<&[u8]> = parts.iter().map(|part| part.as_bytes()).collect();
    format!("{kind}_{mode}_{}", hex::encode(digest(&parts)))
}

fn envelope(kind: &str, at: Time, key: String, mode: Mode, rest: impl Serialize) -> Message {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        r#type: &'a str,
        timestamp: String,
        data: Data<'a, T>,
    }
    #[derive(Serialize)]
    struct Data<'a, T> {
        key: &'a str,
        mode: Mode,
        #[serde(flatten)]
        rest: T,
    }
    let envelope =
        Envelope { r#type: kind, timestamp: at.to_string(), data: Data { key: &key, mode, rest } };
    let body = serde_json::to_string(&envelope).expect("messages are plain data");
    Message { key, body }
}
