//! Brings payments to an order, and makes the call that such a write has leased.

use futures::future::try_join;
use tokio::sync::SemaphorePermit;

use crate::pipeline::orders::Pages;
use crate::pipeline::records::order_key;
use crate::pipeline::table::Slot;
use crate::pipeline::{Error, Pipeline, Run, messages};
use crate::ports::{Key, Message};
use crate::rules::ids::{EventId, OrderId};
use crate::rules::ledger::Share;
use crate::rules::order::{Context, Order, Watch};
use crate::rules::outbox::{LEASE_GRACE, Outcome, Owner};
use crate::rules::payment::{Payment, State};
use crate::rules::time::Time;

/// A call, and one retry; the sweep does the rest.
const CALLS_PER_VISIT: usize = 2;

/// An order in hand, between a write and the call that it may have leased.
pub(crate) struct Visit<'a> {
    id: OrderId,
    slot: Slot<Order>,
    /// Whose lease the last write asked for.
    owner: Owner,
    /// A share of the cap on concurrent calls.
    permit: Option<SemaphorePermit<'a>>,
    calls_left: usize,
    /// Whether there is a pause, if that was read just now. No lease is taken without asking.
    paused: Option<bool>,
}

impl Visit<'_> {
    /// Whether only its payment's due mark stands behind the call that it has leased.
    pub fn is_covered(&self) -> bool {
        self.slot.value().is_some_and(|order| order.watch == Watch::Payment)
    }
}

impl Pipeline {
    /// Brings `payment` to the order, leasing the call in the same write if that makes it paid.
    pub(crate) async fn credit(
        &self,
        id: &OrderId,
        payment: &Payment,
        event: &EventId,
        run: Run,
    ) -> Result<Visit<'_>, Error> {
        let table = &self.receiver.table;
        let may_pay = payment.facts.state == State::Final;
        let (slot, paused) = try_join(table.read(order_key(id)), self.ask_paused(may_pay)).await?;
        let mut visit = self.visit(id.clone(), slot, paused);
        let share = Share::for_order(payment, id);
        let take_in = |order: &mut Order| {
            order.ledger.has_room_for(&share)
                && order.record(&share, &payment.claim, event, self.now())
        };
        // Old money starts nothing, but the order must know of it if it is ever paid again.
        let remember = |known: Option<&Order>| {
            let mut order = known.cloned().unwrap_or_else(|| Order::new(id.clone(), self.now()));
            let is_dormant = order.is_dormant();
            take_in(&mut order);
            (is_dormant.then_some(order), is_dormant)
        };
        if payment.dormant && table.update(&mut visit.slot, remember).await? {
            return Ok(visit);
        }
        let has_room =
            |visit: &Visit<'_>| visit.slot.value().is_none_or(|o| o.ledger.has_room_for(&share));
        if has_room(&visit) {
            self.write(&mut visit, Pages::new(), |order, _| take_in(order), run).await?;
        }
        // Asked again, because a rival may have taken the last place.
        if !has_room(&visit) {
            let page = self.receiver.write_page(visit.slot.key(), &share).await?;
            self.write(&mut visit, [(page.number, page)].into(), |_, _| false, run).await?;
        }
        Ok(visit)
    }

    /// Judges a stored order again, and sends what it is owed.
    pub(crate) async fn visit_order(&self, key: Key, run: Run) -> Result<(), Error> {
        let (slot, paused) =
            try_join(self.receiver.table.read::<Order>(key), self.ask_paused(true)).await?;
        let Some(id) = slot.value().map(|order| order.id.clone()) else { return Ok(()) };
        let mut visit = self.visit(id, slot, paused);
        self.write(&mut visit, Pages::new(), |_, _| false, run).await?;
        self.carry_out(visit, run).await
    }

    /// Makes the leased call and records its outcome; then sends any notice.
    pub(crate) async fn carry_out<'a>(
        &'a self,
        mut visit: Visit<'a>,
        run: Run,
    ) -> Result<(), Error> {
        let wants_call = |visit: &Visit<'_>| {
            visit.slot.value().is_some_and(|order| order.wants_call(self.now()))
        };
        if visit.permit.is_none() && visit.paused != Some(true) && wants_call(&visit) {
            visit.permit = self.call_slots.acquire().await.ok();
            visit.paused = self.ask_paused(true).await?;
            self.write(&mut visit, Pages::new(), |_, _| false, run).await?;
        }
        while let Some(target) = &self.receiver.config.fulfill
            && let Some((body, lease_ends)) =
                visit.slot.value().and_then(|order| order.call_of(visit.owner))
        {
            let key = messages::fulfill_key(self.receiver.config.mode, &visit.id);
            let message = Message { key, body: body.into() };
            let outcome = self.deliver(target, &message, lease_ends).await;
            if outcome != Outcome::Done {
                tracing::warn!(order_id = %visit.id, %outcome, "the shop did not fulfil");
                // The outcome must be written even if this cannot be read.
                visit.paused = self.ask_paused(visit.calls_left > 1).await.unwrap_or_default();
            }
            let owner = std::mem::replace(&mut visit.owner, Owner(self.receiver.clock.random()));
            visit.calls_left -= 1;
            let settle = |order: &mut Order, context: Context<'_>| {
                order.settle(owner, &outcome, context);
                false
            };
            self.write(&mut visit, Pages::new(), settle, run).await?;
        }
        drop(visit.permit);
        self.announce(&mut visit.slot, run).await
    }

    async fn ask_paused(&self, matters: bool) -> Result<Option<bool>, Error> {
        Ok(if matters { Some(self.receiver.paused().await?.is_some()) } else { None })
    }

    fn visit(&self, id: OrderId, slot: Slot<Order>, paused: Option<bool>) -> Visit<'_> {
        Visit {
            id,
            slot,
            paused,
            owner: Owner(self.receiver.clock.random()),
            permit: None,
            calls_left: CALLS_PER_VISIT,
        }
    }

    /// Writes `change`, with a lease if the order wants a call that this run can see through.
    /// `change` says whether it brought news of a payment, which is then certain to be due still.
    async fn write<'a>(
        &'a self,
        visit: &mut Visit<'a>,
        pages: Pages,
        change: impl Fn(&mut Order, Context<'_>) -> bool + Sync,
        run: Run,
    ) -> Result<(), Error> {
        let config = &self.receiver.config;
        let Visit { id, slot, owner, permit, calls_left, paused } = visit;
        let lease = |order: &mut Order, is_news: bool, now: Time| {
            order.park(paused.unwrap_or(order.watch == Watch::Parked));
            let Some(timeout) = config.fulfill.as_ref().map(|target| target.timeout) else {
                return;
            };
            if order.wants_call(now)
                && *paused == Some(false)
                && *calls_left > 0
                && now + timeout + LEASE_GRACE <= run.deadline
            {
                *permit = permit.take().or_else(|| self.call_slots.try_acquire().ok());
                if permit.is_some() {
                    order.lease(*owner, timeout, now, |order| {
                        messages::fulfill(config.mode, order, now)
                    });
                    if is_news && order.notice.due().is_none() {
                        order.watch = Watch::Payment;
                    }
                }
            }
        };
        let change = |order: &mut Order, context: Context<'_>| Ok(change(order, context));
        self.receiver.change_order((id, slot), pages, &change, lease).await.map(drop)
    }
}
