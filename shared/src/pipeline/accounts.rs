//! Keeps each account's deposits and totals.

use super::records::account_key;
use super::table::Slot;
use super::{Error, Receiver};
use crate::rules::account::Account;
use crate::rules::ids::AccountId;
use crate::rules::ledger::Share;
use crate::rules::payment::Payment;

impl Receiver {
    pub(crate) async fn change_account(
        &self,
        id: &AccountId,
        slot: &mut Slot<Account>,
        change: impl Fn(&mut Account) + Sync,
    ) -> Result<(), Error> {
        let step = |known: Option<&Account>| {
            let mut account = known.cloned().unwrap_or_else(|| Account::new(id.clone()));
            change(&mut account);
            (Some(account), ())
        };
        self.table.update(slot, step).await
    }

    /// Brings a deposit to an account's totals. Crediting it is its order's business.
    pub(crate) async fn count_deposit(
        &self,
        id: &AccountId,
        payment: &Payment,
    ) -> Result<(), Error> {
        let share = Share::of(payment, payment.claim.account.as_ref() == Some(id));
        let mut slot = self.table.read::<Account>(account_key(id)).await?;
        let record = |account: &mut Account| {
            account.list(&share);
            if account.ledger.has_room_for(&share) {
                account.ledger.record(&share);
            }
        };
        self.change_account(id, &mut slot, record).await?;
        if slot.value().is_some_and(|account| !account.ledger.has_room_for(&share)) {
            let page = self.write_page(slot.key(), &share).await?;
            self.change_account(id, &mut slot, |account| account.ledger.record_page(&page, None))
                .await?;
        }
        Ok(())
    }
}
