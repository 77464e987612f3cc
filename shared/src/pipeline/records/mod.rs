//! What is stored, under which key, and when it is due. All of it is [format 1](super::table::FORMAT).

mod event;
mod payment;

use std::time::Duration;

pub use self::event::{Body, Content, Event, Forwarded, Origin, Progress};
pub use self::payment::Followed;
use super::table::{Lane, List, Record};
use crate::ports::Key;
use crate::rules::account::Account;
use crate::rules::ids::{AccountId, EventId, OrderId, PaymentKey, SourceName};
use crate::rules::ledger::Page;
use crate::rules::order::{Order, Status, Watch};
use crate::rules::time::{DAY, Time};

/// Longer than any provider's retries and manual re-sends.
pub(super) const KEEP_EVENTS: Duration = DAY.saturating_mul(90);
/// After this many failures, about five minutes' worth, an operator should know.
pub(super) const STUCK_AFTER_FAILURES: u32 = 6;

/// The kinds of record that can be due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Event,
    Payment,
    Order,
    Transaction,
    Address,
}

impl Job {
    pub fn of(key: &Key) -> Option<Self> {
        match key.pk.split_once('#')?.0 {
            "event" => Some(Self::Event),
            "payment" => Some(Self::Payment),
            "order" if key.sk == ONLY => Some(Self::Order),
            "tx" => Some(Self::Transaction),
            "address" if key.sk == ONLY => Some(Self::Address),
            _ => None,
        }
    }
}

/// The sort key of a record that has its partition to itself.
const ONLY: &str = "-";

pub fn key(pk: String) -> Key {
    Key { pk, sk: ONLY.into() }
}

/// `variant` tells apart events that share an unsigned id.
pub fn event_key(source: &SourceName, id: &EventId, variant: Option<String>) -> Key {
    Key { pk: format!("event#{source}#{id}"), sk: variant.unwrap_or_else(|| ONLY.into()) }
}

pub fn payment_key(payment: &PaymentKey) -> Key {
    key(format!("payment#{}#{}", payment.provider, payment.id))
}

pub fn order_key(order: &OrderId) -> Key {
    key(format!("order#{order}"))
}

pub fn account_key(account: &AccountId) -> Key {
    key(format!("account#{account}"))
}

/// A page of the ledger of the order or account at `owner`.
pub fn page_key(owner: &Key, number: u8) -> Key {
    Key { pk: owner.pk.clone(), sk: format!("page#{number}") }
}

impl Record for Order {
    fn due(&self) -> Option<(Lane, Time)> {
        let call = self.call_due().filter(|_| self.watch != Watch::Payment);
        let (lane, at) = soonest(call, self.notice.due())?;
        Some((if self.watch == Watch::Parked { Lane::Parked } else { lane }, at))
    }

    fn list(&self) -> Option<(List, Time)> {
        let list = match self.status {
            Status::Held => List::Held,
            status if self.is_reviewed(status) => return None,
            Status::Reversed => List::Reversed,
            _ if self.has_surplus() => List::Surplus,
            _ => return None,
        };
        Some((list, self.updated_at))
    }
}

impl Record for Page {}

impl Record for Account {}

/// A record that owes both stays in the fast lane, at the earlier of its two times.
fn soonest(work: Option<Time>, later: Option<Time>) -> Option<(Lane, Time)> {
    let lane = if work.is_some() { Lane::Work } else { Lane::Later };
    Some((lane, work.into_iter().chain(later).min()?))
}
