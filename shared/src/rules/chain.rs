//! Money on a chain: transactions as they are read again and again, and the addresses they pay.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ids::{AccountId, Address, OrderId, PaymentId, TxId};
use super::is_default;

use super::money::{Amount, Currency, Money};
use super::payment::{Chooser, Claim, Facts, Moment, Observation, State};
use super::time::Time;

/// How many receipts an address remembers one by one between two looks at its balance.
const RECENT_RECEIPTS: usize = 16;

/// One movement of a listed asset within a transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    /// Its place within the transaction, which another block does not change.
    pub position: String,
    pub from: Option<Address>,
    pub to: Address,
    pub money: Money,
    pub standing: Standing,
}

impl Transfer {
    /// One that only the provider's word suggests, with no amount that can be trusted.
    pub fn unproved(
        position: String,
        from: Option<Address>,
        to: Address,
        currency: &Currency,
    ) -> Self {
        let money = Money { amount: Amount::ZERO, currency: currency.clone() };
        Self { position, from, to, money, standing: Standing::Unconfirmed }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Payment,
    /// Dust, or the merchant's own gas: it explains a balance, and pays for nothing.
    Ignored,
    /// The provider's answer suggests it, but does not prove it.
    Unconfirmed,
}

/// The confirmations of what is in `block`, which itself counts as the first.
pub fn depth(block: u64, height: u64) -> u64 {
    height.saturating_add(1).saturating_sub(block)
}

/// The key of a transfer, and the order id of a deposit.
pub fn transfer_id(chain: &str, tx: &TxId, position: &str) -> PaymentId {
    PaymentId::new(format!("{chain}:{tx}:{position}")).expect("a hash and a position are short")
}

/// Whose money an address receives, for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Order(OrderId),
    Account(AccountId),
}

impl Holder {
    /// The claim of money that was paid to this holder. `deposit` is its order id if it is one.
    pub fn claim(&self, deposit: &str) -> Claim {
        match self {
            // Anyone can send any amount, so only a registered price can be met.
            Self::Order(order) => Claim::new(Some(order.clone()), Chooser::Payer),
            Self::Account(account) => Claim {
                account: Some(account.clone()),
                ..Claim::new(deposit.parse().ok(), Chooser::Shop)
            },
        }
    }

    /// What a transfer to this holder's address amounts to while its transaction is in `state`.
    pub fn observe(
        &self,
        id: PaymentId,
        tx: &TxId,
        transfer: &Transfer,
        state: State,
    ) -> Observation {
        let unconfirmed = transfer.standing == Standing::Unconfirmed;
        let state = if unconfirmed { state.min(State::Confirmed) } else { state };
        let refs = [("tx_hash".into(), tx.to_string())].into();
        let facts = Facts { unconfirmed, refs, ..Facts::new(state, transfer.money.clone()) };
        let claim = Claim { address: Some(transfer.to.clone()), ..self.claim(id.as_str()) };
        Observation { id, facts, claim }
    }
}

/// What a transaction has paid to bound addresses, over all its readings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfers {
    /// Grows with each reading that differs, so that a later one outranks an earlier one.
    sequence: u64,
    /// The last time at which it was seen not to be final.
    #[serde(skip_serializing_if = "Option::is_none")]
    unfinal_at: Option<Time>,
    pub seen: Vec<Observation>,
}

impl Transfers {
    /// Takes in a reading, and says whether it differs. A transfer that is gone is reverted.
    pub fn read(&mut self, mut current: Vec<Observation>, paid_at: Moment, now: Time) -> bool {
        for known in &self.seen {
            let at = current.iter().position(|seen| seen.id == known.id);
            match at {
                Some(at) if known.facts.state == State::Final => current[at] = known.clone(),
                Some(_) => {}
                None if known.facts.state == State::Final => current.push(known.clone()),
                None => {
                    let facts =
                        Facts { state: State::Reverted, unconfirmed: false, ..known.facts.clone() };
                    current.push(Observation { facts, ..known.clone() });
                }
            }
        }
        current.sort_by(|a, b| a.id.cmp(&b.id));
        // The earliest that it can have become final, so that nothing old is taken for new.
        let final_at =
            Moment::Estimate(self.unfinal_at.map_or(paid_at.time(), |at| at.max(paid_at.time())));
        for Observation { facts, .. } in &mut current {
            facts.sequence = self.sequence;
            facts.paid_at = Some(paid_at);
            facts.final_at = facts.final_at.or((facts.state == State::Final).then_some(final_at));
        }
        if current.iter().any(|seen| seen.facts.state != State::Final && !seen.facts.unconfirmed) {
            self.unfinal_at = Some(now);
        }
        let differs = current != self.seen;
        if differs {
            self.sequence += 1;
            current.iter_mut().for_each(|seen| seen.facts.sequence = self.sequence);
            self.seen = current;
        }
        differs
    }

    pub fn are_final(&self) -> bool {
        self.seen.iter().all(|seen| seen.facts.state == State::Final)
    }

    pub fn has_unconfirmed(&self) -> bool {
        self.seen.iter().any(|seen| seen.facts.unconfirmed)
    }
}

/// The most that an address can hold without a transfer having been missed.
///
/// Money leaves unannounced, so a lower balance is a sweep and only lowers this ceiling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceiling {
    #[serde(skip_serializing_if = "is_default")]
    settled: BTreeMap<Currency, Amount>,
    /// Kept by id, so that reading a transaction again adds nothing.
    #[serde(skip_serializing_if = "is_default")]
    recent: Vec<(PaymentId, Money)>,
    #[serde(skip_serializing_if = "is_default")]
    received_at: Time,
    /// Assets that were above the ceiling at the last look.
    #[serde(skip_serializing_if = "is_default")]
    suspect: BTreeSet<Currency>,
    /// Assets that were above it twice running, and by how much.
    #[serde(skip_serializing_if = "is_default")]
    pub surplus: BTreeMap<Currency, Amount>,
}

impl Ceiling {
    pub fn receive(&mut self, id: &PaymentId, money: &Money, now: Time) {
        // A transfer that is mined again may carry another amount.
        if self.recent.iter().any(|(known, amount)| known == id && amount == money) {
            return;
        }
        if self.recent.len() >= RECENT_RECEIPTS {
            let (_, oldest) = self.recent.remove(0);
            let settled = self.settled.entry(oldest.currency).or_default();
            *settled = *settled + oldest.amount;
        }
        self.recent.push((id.clone(), money.clone()));
        self.received_at = now;
    }

    /// Compares a balance that was asked for at `asked_at`. Less than `dust` is no surplus.
    ///
    /// A balance may trail a receipt by `lag`, and a notification may trail a balance: so the
    /// ceiling falls only when all is quiet, and a surplus must be seen twice.
    pub fn compare(&mut self, balance: &Money, dust: Amount, asked_at: Time, lag: Duration) {
        let Money { amount, currency } = balance;
        let recent = self.recent.iter().filter(|(_, money)| money.currency == *currency);
        let ceiling =
            recent.map(|(_, money)| money.amount).chain(self.settled.get(currency).copied()).sum();
        let excess = amount.less(ceiling);
        if !excess.is_zero() && excess >= dust {
            if !self.suspect.insert(currency.clone()) {
                self.surplus.insert(currency.clone(), excess);
            }
            return;
        }
        self.suspect.remove(currency);
        self.surplus.remove(currency);
        if *amount < ceiling && asked_at.since(self.received_at) > lag {
            self.recent.retain(|(_, money)| money.currency != *currency);
            self.settled.insert(currency.clone(), *amount);
        }
    }

    /// Takes the surplus as explained.
    pub fn accept_surplus(&mut self) {
        for (currency, excess) in std::mem::take(&mut self.surplus) {
            self.suspect.remove(&currency);
            let settled = self.settled.entry(currency).or_default();
            *settled = *settled + excess;
        }
    }

    /// An asset that needs its second look.
    pub fn suspected(&self) -> Option<&Currency> {
        self.suspect.iter().find(|currency| !self.surplus.contains_key(currency))
    }
}
