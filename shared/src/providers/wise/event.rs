//! Wise's webhooks: whose they are, and which statement line each one is about.

use std::ops::Range;
use std::time::Duration;

use super::statement::{Credit, REFUNDABLE_FOR, amount};
use crate::providers::ProviderError;
use crate::providers::json::Object;
use crate::rules::ids::{EventId, digest};
use crate::rules::money::{Amount, Money};
use crate::rules::time::{DAY, MINUTE, Time};

/// Where an event names its object, its time and its sequence.
pub const ORDERING: [&[&str]; 3] = [
    &["data.transfer.id", "data.action.id", "data.balance_id", "data.resource.id"],
    &["data.occurred_at"],
    &["data.step_id"],
];
const PROFILE_FIELDS: [&str; 3] =
    ["data.resource.profile_id", "data.action.profile_id", "data.profile_id"];
/// How far from its event a line may be dated when no id joins them.
const NEAR: Duration = MINUTE;

/// The envelope has no id, and its `sent_at` may change in a retry.
pub fn id(body: &[u8]) -> Option<EventId> {
    let event = Object::parse(body).ok()?;
    let (kind, data) = (event.text("event_type")?, event.raw("data")?.get());
    EventId::new(format!("wise_{}", hex::encode(digest(&[kind.as_bytes(), data.as_bytes()])))).ok()
}

/// Why an event is not `profile`'s, if it is not. `X-Test-Notification` is unsigned, and plays no
/// part: anyone who could add it to a real event would have that event dropped.
pub fn not_for(profile: &str, event: &Object<'_>) -> Option<&'static str> {
    match PROFILE_FIELDS.iter().find_map(|field| event.text(field)) {
        named if named.as_deref() == Some("0") || event.is("data.resource.id", "0") => {
            Some("it is a test notification")
        }
        Some(named) if named == profile => None,
        Some(_) => Some("it belongs to another profile than `recipient`"),
        None => Some("it names no profile, so it may be any customer's"),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// A balance grew, perhaps by the merchant's own top-up or conversion.
    Credit,
    Deposit,
    /// A deposit went back to its sender.
    Refund,
}

/// What an event says about money.
pub struct Movement {
    pub news: News,
    pub money: Money,
    pub balance: Option<u64>,
    at: Time,
    /// The id of Wise's transfer, in any of its spellings.
    transfer: Option<String>,
    balance_after: Option<Amount>,
}

impl Movement {
    /// `None` if no money has arrived or gone back.
    pub fn read(event: &Object<'_>) -> Result<Option<Self>, ProviderError> {
        let word = |field| event.text(field).map(|word| word.to_ascii_lowercase());
        let state = word("data.current_state").or_else(|| word("data.current_status"));
        let is_debit = word("data.transaction_type").is_some_and(|kind| kind == "debit");
        let paid_in = ["data.transfer.amount", "data.transfer.currency", "data.transfer.id"];
        let kind: String = event.require("event_type")?;
        let (news, [value, currency, transfer]) = match (kind.as_str(), state.as_deref()) {
            ("balances#update" | "balances#credit", _) if !is_debit => {
                (News::Credit, ["data.amount", "data.currency", "data.transfer_reference"])
            }
            ("account-details-payment#state-change", Some("completed")) => (News::Deposit, paid_in),
            ("account-details-payment#state-change", Some("refunded")) => (News::Refund, paid_in),
            ("swift-in#credit", _) => (
                News::Deposit,
                [
                    "data.resource.settled_amount.value",
                    "data.resource.settled_amount.currency",
                    "data.action.id",
                ],
            ),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            news,
            money: Money { amount: amount(event, value)?, currency: event.require(currency)? },
            balance: event.optional("data.balance_id")?,
            at: event.require("data.occurred_at")?,
            transfer: event.text(transfer),
            balance_after: amount(event, "data.post_transaction_balance_amount").ok(),
        }))
    }

    /// The part of the statement that holds its line, and any refund of it.
    pub fn span(&self, now: Time) -> Range<Time> {
        let before = if self.news == News::Refund { REFUNDABLE_FOR } else { DAY };
        self.at - before..now.clamp(self.at + NEAR, self.at + REFUNDABLE_FOR)
    }

    /// Of the lines that are for its money, those that can be this event's. A neighbour must not
    /// pass for a line that is late, and a refund must never be taken off a deposit that merely
    /// looks like its own.
    pub fn pick<'a, 'b>(&self, alike: &'a [Credit<'b>]) -> Vec<&'a Credit<'b>> {
        let is_named = |credit: &&Credit<'_>| {
            self.transfer.as_ref().is_some_and(|id| number(id) == number(credit.id.as_str()))
        };
        let named: Vec<_> = alike.iter().filter(is_named).collect();
        if !named.is_empty() || self.news == News::Refund {
            return named;
        }
        let is_near = |credit: &&Credit<'_>| {
            (self.at - NEAR..=self.at + NEAR).contains(&credit.at)
                && self.balance_after.zip(credit.balance_after).is_none_or(|(a, b)| a == b)
        };
        alike.iter().filter(is_near).collect()
    }
}

/// `TRANSFER-17`, `BNK-17` and `17` all end in the transfer's number.
fn number(reference: &str) -> &str {
    reference.rsplit('-').next().unwrap_or(reference)
}
