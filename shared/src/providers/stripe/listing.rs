//! Pages through Stripe's events, and through PaymentIntents for the time that those do not reach.

use std::time::Duration;

use super::lookup::{next_after, rows};
use super::objects;
use crate::providers::api::Api;
use crate::providers::json::{Object, missing};
use crate::providers::{Lead, Listing, ProviderError, Window};
use crate::rules::time::DAY;

/// Stripe keeps events for 30 days; the last one is left as a margin.
const REACH: Duration = DAY.saturating_mul(29);
const EVENTS: &str = "events";
const INTENTS: &str = "payment_intents";

/// The API takes 20 at most.
const TYPES: [&str; 20] = [
    "checkout.session.completed",
    "checkout.session.async_payment_succeeded",
    "checkout.session.async_payment_failed",
    "checkout.session.expired",
    "payment_intent.requires_action",
    "payment_intent.processing",
    "payment_intent.partially_funded",
    "payment_intent.amount_capturable_updated",
    "payment_intent.succeeded",
    "payment_intent.payment_failed",
    "payment_intent.canceled",
    "charge.refunded",
    "refund.created",
    "refund.updated",
    "refund.failed",
    "charge.dispute.created",
    "charge.dispute.updated",
    "charge.dispute.closed",
    "charge.dispute.funds_withdrawn",
    "charge.dispute.funds_reinstated",
];

/// The cursor is the list's name, then a space and the last id read, if any.
pub async fn page(
    window: Window,
    cursor: Option<&str>,
    account: Option<&str>,
    api: &Api<'_>,
) -> Result<Listing, ProviderError> {
    let mut parts = cursor.unwrap_or_default().splitn(2, ' ');
    let list = if parts.next() == Some(INTENTS) { INTENTS } else { EVENTS };
    let horizon = window.until - REACH;
    let (from, until) = (window.from.seconds().to_string(), horizon.seconds().to_string());
    let mut query = vec![("limit", "100"), ("created[gte]", &*from)];
    query.extend(parts.next().map(|id| ("starting_after", id)));
    if list == EVENTS {
        query.extend(TYPES.map(|kind| ("types[]", kind)));
    } else {
        query.push(("created[lte]", &until));
    }
    let answer = api.get(&["v1", list], &query).await?;
    let leads =
        if list == EVENTS { event_leads(&answer, account)? } else { intent_leads(&answer)? };
    let is_out_of_reach = list == EVENTS && window.from < horizon;
    let next = next_after(&answer)?.map(|id| format!("{list} {id}"));
    Ok(Listing { leads, next: next.or_else(|| is_out_of_reach.then(|| INTENTS.into())) })
}

fn event_leads(page: &[u8], account: Option<&str>) -> Result<Vec<Lead>, ProviderError> {
    let events = Object::parse(page)?.array("data").ok_or_else(|| missing("data"))?;
    let lead = |text: &str| {
        let event = Object::parse(text.as_bytes())?;
        // A connected account's own list need not name the account, as its webhooks do.
        let body = match (account, text.strip_suffix('}')) {
            (Some(account), Some(open)) if event.raw("account").is_none() => {
                format!(r#"{open},"account":"{account}"}}"#)
            }
            _ => text.to_owned(),
        };
        Ok(Lead::Event { id: event.require("id")?, body })
    };
    events.into_iter().map(|event| lead(event.get())).collect()
}

fn intent_leads(page: &[u8]) -> Result<Vec<Lead>, ProviderError> {
    let lead = |intent: &Object<'_>| {
        let (payment, created_at) = (intent.require("id")?, objects::created(intent)?);
        Ok(Lead::State { payment, state: objects::intent_state(intent)?, created_at })
    };
    rows(page)?.iter().map(lead).collect()
}
