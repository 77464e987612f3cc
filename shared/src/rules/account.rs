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
            None => {
                // One that left the list long ago comes again with its refund.
                let paid_at = |share: &Share| share.funds.as_ref()?.paid_at;
                let is_later =
                    |known: &&Share| paid_at(known).zip(paid_at(share)).is_some_and(|(a, b)| a > b);
                let later = self.latest.iter().rev().take_while(is_later).count();
                self.latest.insert(self.latest.len() - later, share.clone());
            }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deposit(at: i64, revision: u64) -> Share {
        let payment = json!({ "provider": "bank", "id": at.to_string() });
        let funds = json!({
            "source": "bank", "chooser": "payer", "state": "final", "currency": "USD",
            "amount": "1", "paid_at": at,
        });
        let share = json!({ "payment": payment, "revision": revision, "funds": funds });
        serde_json::from_value(share).unwrap()
    }

    #[test]
    fn news_of_an_old_deposit_does_not_make_it_the_latest() {
        let mut account = Account::new("alice".parse().unwrap());
        (0..60).filter(|at| *at != 55).for_each(|at| account.list(&deposit(at, 1)));
        account.list(&deposit(55, 1));
        account.list(&deposit(3, 2));
        assert_eq!(account.latest, Vec::from_iter((10..60).map(|at| deposit(at, 1))));
    }
}
