//! An account: addresses whose every deposit is credited, each as an order of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ids::{AccountId, Address, SourceName};
use super::is_default;
use super::ledger::{Ledger, Share};
use super::money::{Amount, Currency};
use super::payment::State;

pub const LISTED_ADDRESSES: usize = 100;
pub const LISTED_DEPOSITS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub id: AccountId,
    pub addresses: BTreeSet<(SourceName, Address)>,
    /// Whether more addresses are bound to it than are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_more_addresses: bool,
    /// Every deposit, for the totals.
    pub ledger: Ledger,
    /// The latest deposits, oldest first.
    pub latest: Vec<Share>,
}

impl Account {
    pub fn new(id: AccountId) -> Self {
        let (addresses, ledger, latest) = Default::default();
        Self { id, addresses, has_more_addresses: false, ledger, latest }
    }

    pub fn add_address(&mut self, source: &SourceName, address: &Address) {
        let entry = (source.clone(), address.clone());
        if self.addresses.len() < LISTED_ADDRESSES {
            self.addresses.insert(entry);
        } else {
            self.has_more_addresses |= !self.addresses.contains(&entry);
        }
    }

    pub fn list(&mut self, share: &Share) {
        match self.latest.iter_mut().find(|known| known.payment == share.payment) {
            Some(known) if known.revision < share.revision => *known = share.clone(),
            Some(_) => {}
            None => self.latest.push(share.clone()),
        }
        if self.latest.len() > LISTED_DEPOSITS {
            self.latest.remove(0);
        }
    }

    /// Final money, by currency.
    pub fn totals(&self) -> BTreeMap<&Currency, Amount> {
        self.ledger.totals(|funds| funds.state == State::Final)
    }
}
