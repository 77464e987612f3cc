//! Gives a payment, or parts of it, to orders.

use super::{Denied, NO_CALLS, Operator};
use crate::pipeline::records::{Followed, order_key, payment_key};
use crate::rules::act::Act;
use crate::rules::assignment::AssignError;
use crate::rules::ids::{OrderId, PaymentKey};
use crate::rules::ledger::Share;
use crate::rules::money::Amount;
use crate::rules::order::Order;
use crate::rules::payment::Payment;

impl Operator {
    /// Returns the payment, and each order that has or had a part of it. If this is stopped half
    /// way, the sweep finishes it.
    pub async fn assign(
        &self,
        key: &PaymentKey,
        wanted: &[(OrderId, Option<Amount>)],
        act: &Act,
    ) -> Result<(Payment, Vec<Order>), Denied> {
        let table = &self.receiver().table;
        let mut slot = table.read::<Followed>(payment_key(key)).await?;
        let unknown = || Denied::Unknown(format!("payment {key}"));
        let mut trial = slot.value().ok_or_else(unknown)?.payment.clone();
        trial.propose(wanted, act, self.0.now())?;
        self.check_unspent(&trial).await?;
        let propose = |known: Option<&Followed>| {
            let (mut followed, now) = (known.cloned(), self.0.now());
            let propose = |payment: &mut Payment| payment.propose(wanted, act, now);
            let result = followed.as_mut().map_or(Ok(()), |known| known.change(now, propose));
            (followed, result)
        };
        table.update(&mut slot, propose).await??;
        let spent = self.0.divide(&mut slot, NO_CALLS).await?;
        let payment = slot.value().ok_or_else(unknown)?.payment.clone();
        let mut orders = Vec::new();
        for id in payment.orders() {
            let order = table.read::<Order>(order_key(id)).await?;
            self.receiver().ring_if_due(&order).await;
            orders.extend(order.value().cloned());
        }
        if payment.division.as_ref().is_some_and(|division| division.act == *act) {
            return Ok((payment, orders));
        }
        Err(spent.map_or(AssignError::UnderWay, AssignError::Spent).into())
    }

    /// Refuses early what would be refused later, so that a fulfilled order does not look reversed
    /// in between. Only the later check is a guard.
    async fn check_unspent(&self, proposed: &Payment) -> Result<(), Denied> {
        let policies = &self.receiver().starts(self.0.now()).await?.policies;
        for id in proposed.orders().into_iter().filter(|id| proposed.takes_from(id)) {
            let slot = self.receiver().table.read::<Order>(order_key(id)).await?;
            let share = Share::for_order(proposed, id);
            if let Some(mut order) = slot.value().cloned()
                && order.ledger.has_room_for(&share)
                && order.ledger.record(&share)
                && order.is_short(policies)
            {
                return Err(AssignError::Spent(id.clone()).into());
            }
        }
        Ok(())
    }
}
