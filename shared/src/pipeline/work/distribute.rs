//! Takes stored payments to their accounts and orders, and moves the money that an operator assigns.

use std::collections::BTreeSet;
use std::future::ready;

use futures::future::{join, join_all, try_join_all};

use super::fulfil::Visit;
use crate::pipeline::records::{Followed, order_key};
use crate::pipeline::table::Slot;
use crate::pipeline::{Error, Pipeline, Run};
use crate::rules::ids::{EventId, OrderId};
use crate::rules::order::Order;

impl Pipeline {
    /// Only if every write is made does `finish` run, to clear the due mark that has covered them.
    pub(crate) async fn distribute(
        &self,
        payments: &mut [Slot<Followed>],
        event: &EventId,
        finish: impl Future<Output = Result<(), Error>>,
        run: Run,
    ) -> Result<(), Error> {
        let (mut credits, mut counted) = (Vec::new(), Ok(()));
        for Followed { payment, .. } in payments.iter().filter_map(Slot::value) {
            let claims = payment.claims().filter(|_| !payment.dormant);
            for account in
                claims.filter_map(|claim| claim.account.as_ref()).collect::<BTreeSet<_>>()
            {
                // An account's totals that cannot be written must not keep its credit back.
                counted = counted.and(self.receiver.count_deposit(account, payment).await);
            }
            let orders = payment.orders().into_iter();
            credits.extend(orders.map(|order| self.credit(order, payment, event, run)));
        }
        let visits: Vec<Result<Visit<'_>, Error>> = join_all(credits).await;
        // A lease that was taken is used, whatever became of the other writes.
        let is_complete = counted.is_ok() && visits.iter().all(Result::is_ok);
        let covers_a_call = visits.iter().flatten().any(Visit::is_covered);
        let calls = async {
            let calls = visits.into_iter().map(|visit| async { self.carry_out(visit?, run).await });
            join_all(calls).await.into_iter().collect::<Result<(), Error>>()
        };
        let finish = async {
            if !is_complete {
                return Ok(());
            }
            let releases = payments.iter_mut().map(|slot| self.release(slot));
            let (finished, released) =
                join(finish, try_join_all(releases.collect::<Vec<_>>())).await;
            finished.and(released.map(drop))
        };
        let result = if covers_a_call {
            calls.await?;
            finish.await
        } else {
            let (finished, called) = join(finish, calls).await;
            called.and(finished)
        };
        for payment in payments {
            self.announce(payment, run).await?;
        }
        counted.and(result)
    }

    /// Sees a proposed [division](crate::rules::assignment) through, and names the order that
    /// stood in its way, if one did. The payment stays due until this is done.
    pub(crate) async fn divide(
        &self,
        slot: &mut Slot<Followed>,
        run: Run,
    ) -> Result<Option<OrderId>, Error> {
        let Some(Followed { payment, .. }) = slot.value().cloned() else { return Ok(None) };
        let Some(act) = payment.proposal.as_ref().map(|proposal| &proposal.act) else {
            return Ok(None);
        };
        let event = &EventId::new(&act.id).expect("an act's id is a valid id");
        self.distribute(std::slice::from_mut(slot), event, ready(Ok(())), run).await?;
        let (table, mut spent) = (&self.receiver.table, None);
        let policies = &self.receiver.starts(self.now()).await?.policies;
        for id in payment.orders().into_iter().filter(|id| payment.takes_from(id)) {
            let order = table.read::<Order>(order_key(id)).await?;
            if order.value().is_some_and(|order| order.is_short(policies)) {
                spent = Some(id.clone());
            }
        }
        let conclude = |followed: &mut Followed| {
            followed
                .change(self.now(), |payment| payment.conclude(act, spent.is_none(), self.now()));
        };
        table.modify(slot, conclude).await?;
        self.distribute(std::slice::from_mut(slot), event, ready(Ok(())), run).await?;
        Ok(spent)
    }
}
