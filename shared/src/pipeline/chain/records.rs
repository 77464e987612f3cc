//! What is stored about transactions and addresses.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::pipeline::records::{Origin, STUCK_AFTER_FAILURES, key};
use crate::pipeline::table::{Lane, List, Record};
use crate::ports::Key;
use crate::providers::chain::Effect;
use crate::rules::chain::{Ceiling, Holder, Transfers};
use crate::rules::ids::{Address, TxId};
use crate::rules::is_default;
use crate::rules::payment::Moment;
use crate::rules::time::Time;

pub fn transaction_key(chain: &str, tx: &TxId) -> Key {
    key(format!("tx#{chain}#{tx}"))
}

pub fn address_key(chain: &str, address: &Address) -> Key {
    key(format!("address#{chain}#{address}"))
}

pub fn disabled_key(chain: &str) -> Key {
    key(format!("disabled#{chain}"))
}

/// The group of a chain's bound addresses, by when each one's balance was last compared.
pub fn rota(chain: &str) -> String {
    format!("rota#{chain}")
}

/// A transaction that was notified, followed until it is final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transaction {
    pub chain: String,
    pub id: TxId,
    /// `Webhook` once any webhook has named it.
    pub origin: Origin,
    /// Its block's time, or else when it was first seen.
    pub paid_at: Moment,
    /// Counts requests to read it again, so that a reading under way cannot swallow one.
    pub prompts: u64,
    /// How many of them the last reading answered.
    pub answered: u64,
    pub look_at: Option<Time>,
    /// When it was last notified, or last read differently.
    pub changed_at: Time,
    pub last: Option<LastReading>,
    pub transfers: Transfers,
    /// Addresses that the provider's list says it paid in the chain's own coin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub said_to_pay: BTreeSet<Address>,
    /// Set from a reading that differs until its transfers have reached their orders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unapplied: bool,
    /// Attempts in a row that told nothing of it, and why the last did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<(u32, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastReading {
    pub at: Time,
    /// Its block, where its depth follows from the chain's height.
    pub block: Option<u64>,
    pub is_final: bool,
    pub effect: Effect,
}

impl Record for Transaction {
    fn due(&self) -> Option<(Lane, Time)> {
        Some((Lane::Work, if self.unapplied { self.changed_at } else { self.look_at? }))
    }

    fn list(&self) -> Option<(List, Time)> {
        let stuck = self.failures.as_ref().is_some_and(|(count, _)| *count >= STUCK_AFTER_FAILURES);
        stuck.then_some((List::Stuck, self.changed_at))
    }
}

/// An address that is bound, or has been paid. Binding and being paid change the same item, so
/// neither can miss the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub chain: String,
    pub address: Address,
    pub holder: Option<Holder>,
    /// Transactions that paid it before it was bound.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: Waiting,
    /// How many full lists of those stand in items of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shelved: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ceiling: Ceiling,
    /// Its place in the rota: when it was bound, or last compared.
    pub turn_at: Time,
    /// How many balances have been compared, which picks the next asset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turns: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiting(pub BTreeSet<TxId>);

impl Record for Waiting {}

impl Watched {
    pub fn new(chain: &str, address: &Address, now: Time) -> Self {
        let (chain, address) = (chain.into(), address.clone());
        let (waiting, ceiling) = Default::default();
        Self { chain, address, holder: None, waiting, shelved: 0, ceiling, turn_at: now, turns: 0 }
    }

    pub fn shelf_key(&self, number: u32) -> Key {
        Key { sk: format!("waiting#{number}"), ..address_key(&self.chain, &self.address) }
    }
}

impl Record for Watched {
    fn due(&self) -> Option<(Lane, Time)> {
        let has_waiting = !self.waiting.0.is_empty() || self.shelved > 0;
        (self.holder.is_some() && has_waiting).then_some((Lane::Work, self.turn_at))
    }

    fn rota(&self) -> Option<(String, Time)> {
        self.holder.is_some().then(|| (rota(&self.chain), self.turn_at))
    }

    fn list(&self) -> Option<(List, Time)> {
        (!self.ceiling.surplus.is_empty()).then_some((List::Unexplained, self.turn_at))
    }
}

/// A chain's height, shared by every transaction that waits for depth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Height {
    pub height: u64,
    pub at: Time,
}

impl Record for Height {}

/// A chain's subscriptions that the provider has switched off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disabled {
    pub ids: Vec<String>,
    pub since: Time,
}

impl Record for Disabled {
    fn list(&self) -> Option<(List, Time)> {
        (!self.ids.is_empty()).then_some((List::Disabled, self.since))
    }
}
