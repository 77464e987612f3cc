//! Binds addresses, and shows an account.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::pipeline::chain::records::{Watched, address_key};
use crate::pipeline::table::{Record, Slot};
use crate::pipeline::{Error, Receiver};
use crate::rules::account::Account;
use crate::rules::chain::Holder;
use crate::rules::ids::{AccountId, Address, PaymentId, SourceName};
use crate::rules::is_default;
use crate::rules::ledger::Share;
use crate::rules::money::{Amount, Currency};
use crate::rules::snapshot::PaymentView;

/// An address on a configured chain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChainAddress {
    pub chain: &'static str,
    pub address: Address,
}

#[derive(Debug, thiserror::Error)]
#[error("address {0} is bound to another order or account, for ever; use a new address")]
pub(crate) struct Taken(Address);

impl Receiver {
    /// Binds all of `addresses` or, unless another claim races this one, none.
    pub(crate) async fn bind(
        &self,
        addresses: &[ChainAddress],
        holder: &Holder,
    ) -> Result<Result<(), Taken>, Error> {
        let is_taken = |known: Option<&Watched>| {
            known.and_then(|known| known.holder.as_ref()).is_some_and(|h| h != holder)
        };
        let mut slots: Vec<Slot<Watched>> = Vec::new();
        for ChainAddress { chain, address } in addresses {
            let slot = self.table.read(address_key(chain, address)).await?;
            if is_taken(slot.value()) {
                return Ok(Err(Taken(address.clone())));
            }
            slots.push(slot);
        }
        for (ChainAddress { chain, address }, mut slot) in addresses.iter().zip(slots) {
            let claim = |known: Option<&Watched>| match known {
                Some(Watched { holder: Some(_), .. }) => (None, is_taken(known)),
                _ => {
                    let watched = known
                        .cloned()
                        .unwrap_or_else(|| Watched::new(chain, address, self.clock.now()));
                    (
                        Some(Watched {
                            holder: Some(holder.clone()),
                            turn_at: self.clock.now(),
                            ..watched
                        }),
                        false,
                    )
                }
            };
            if self.table.update(&mut slot, claim).await? {
                return Ok(Err(Taken(address.clone())));
            }
            if slot.value().and_then(Watched::due).is_some() {
                self.ring(slot.key()).await;
            }
            self.wake_waiting(address.as_str()).await?;
        }
        Ok(Ok(()))
    }
}

/// What `GET /accounts/{id}` shows.
#[derive(Serialize)]
pub(crate) struct AccountView<'a> {
    account_id: &'a AccountId,
    addresses: Vec<AddressView<'a>>,
    #[serde(skip_serializing_if = "is_default")]
    has_more_addresses: bool,
    /// Newest first.
    deposits: Vec<DepositView<'a>>,
    totals: BTreeMap<&'a Currency, Amount>,
}

#[derive(Serialize)]
struct AddressView<'a> {
    source: &'a SourceName,
    address: &'a Address,
}

#[derive(Serialize)]
struct DepositView<'a> {
    order_id: &'a PaymentId,
    #[serde(flatten)]
    payment: PaymentView,
}

impl<'a> AccountView<'a> {
    pub fn of(account: &'a Account) -> Self {
        let deposit = |share: &'a Share| {
            let payment = PaymentView::new(&share.payment, share.funds.as_ref()?, &share.refs);
            Some(DepositView { order_id: &share.payment.id, payment })
        };
        Self {
            account_id: &account.id,
            addresses: account
                .addresses
                .iter()
                .map(|(source, address)| AddressView { source, address })
                .collect(),
            has_more_addresses: account.has_more_addresses,
            deposits: account.latest.iter().rev().filter_map(deposit).collect(),
            totals: account.totals(),
        }
    }
}
