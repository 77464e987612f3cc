//! StableOps' payment orders and refunds, in our terms.

use std::collections::BTreeMap;

use crate::providers::ProviderError;
use crate::providers::json::{Object, missing};
use crate::rules::ids::MAX_ID_BYTES;
use crate::rules::money::{Amount, Currency, Money};
use crate::rules::payment::{Cause, Deduction, Facts, Moment, State};
use crate::rules::time::Time;

/// A status that we do not know is followed, and pays for nothing.
pub fn state(order: &Object<'_>) -> Result<State, ProviderError> {
    Ok(match order.require::<String>("status")?.as_str() {
        "confirmed" => State::Confirmed,
        "finalized" => State::Final,
        "reverted" => State::Reverted,
        "expired" => State::Expired,
        "canceled" => State::Canceled,
        _ => State::Pending,
    })
}

pub fn facts(order: &Object<'_>) -> Result<Facts, ProviderError> {
    let amount = order.optional("requested_amount")?.map_or_else(|| order.require("amount"), Ok)?;
    let mut facts = Facts::new(state(order)?, Money { amount, currency: currency(order)? });
    let timeline = order.objects("timeline").unwrap_or_default();
    let reached = |status: &str| {
        let entries = timeline.iter().filter(|entry| entry.is("to", status));
        entries.filter_map(|entry| entry.text("at")?.parse::<Time>().ok()).min().map(Moment::Exact)
    };
    facts.sequence = timeline.iter().filter(|entry| entry.is("from", "reverted")).count() as u64;
    facts.paid_at = reached("detected").or(reached("confirmed")).or(reached("finalized"));
    if facts.state == State::Final {
        // With no timeline, the earliest possible time keeps old orders from shipping.
        let created = || order.require("created_at").map(Moment::Estimate);
        facts.final_at = Some(reached("finalized").map_or_else(created, Ok)?);
    }
    facts.refs = texts(order, &["merchant_order_id"]);
    Ok(facts)
}

/// `settlement_asset` may be empty, and nothing else says which accepted asset was paid.
fn currency(order: &Object<'_>) -> Result<Currency, ProviderError> {
    if let Some(asset) = order.optional("settlement_asset")? {
        return Ok(asset);
    }
    let lists = ["accepted_assets", "payment_instructions"].map(|list| order.objects(list));
    let assets =
        lists.into_iter().flatten().flatten().filter_map(|entry| entry.text("asset")?.parse().ok());
    Currency::one_of(assets).ok_or_else(|| missing("settlement_asset"))
}

/// The asset that a signed event names, if the payment order allows it.
pub fn narrow(allowed: Currency, paid_in: Option<Currency>) -> Currency {
    paid_in.filter(|paid| allowed.candidates().any(|code| code == paid.as_str())).unwrap_or(allowed)
}

/// The transfer's ids, where an event gives them.
pub fn transfer_refs(data: &Object<'_>) -> BTreeMap<String, String> {
    texts(data, &["tx_hash", "chain"])
}

fn texts(object: &Object<'_>, keys: &[&str]) -> BTreeMap<String, String> {
    let text = |key| object.text(key).filter(|text| text.len() <= MAX_ID_BYTES);
    keys.iter().filter_map(|key| Some((key.to_string(), text(key)?))).collect()
}

/// A refund counts from when it is requested until it fails or is canceled. Whether a failed one
/// can be submitted again is undocumented, so `confirmed` outranks all.
pub fn deduction(refund: &Object<'_>) -> Result<Deduction, ProviderError> {
    let (stage, amount) = match refund.require::<String>("status")?.as_str() {
        "confirmed" => (2, refund.require("amount")?),
        "failed" | "canceled" => (1, Amount::ZERO),
        _ => (0, refund.require("amount")?),
    };
    Ok(Deduction { stage, cause: Cause::Refund, amount })
}
