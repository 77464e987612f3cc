//! Merges observations into stored payments, and looks again at those that are still open.

use std::future::ready;

use super::events::Provenance;
use crate::config::Source;
use crate::pipeline::records::{Content, Followed, Origin, payment_key};
use crate::pipeline::table::Slot;
use crate::pipeline::{Error, Pipeline, Run};
use crate::ports::{Key, describe};
use crate::providers::Reading;
use crate::rules::ids::{EventId, PaymentKey};
use crate::rules::outbox::Notice;
use crate::rules::payment::{Claim, FIRST_LOOK, Observation, Payment, State};
use crate::rules::time::{DAY, HOUR, Time};

impl Pipeline {
    /// A payment that changes is due until it is [released](Self::release). Its event cannot cover
    /// for it: a second worker on that event may read newer facts after the first has finished it.
    pub(crate) async fn absorb(
        &self,
        source: &Source,
        seen: &Observation,
        origin: Origin,
    ) -> Result<Slot<Followed>, Error> {
        let key = source.payment_key(&seen.id);
        let mut slot = self.receiver.table.read(payment_key(&key)).await?;
        let with = |claim: Claim| Observation { claim, ..seen.clone() };
        // The claim under which money became final stands, whatever its hints match now.
        let is_settled = slot.value().is_some_and(|known: &Followed| {
            known.payment.facts.state == State::Final && known.payment.claim.order.is_some()
        });
        let matched = if is_settled {
            None
        } else {
            self.receiver.match_hints(&key, &seen.claim).await?.map(with)
        };
        self.merge(&mut slot, source, matched.as_ref().unwrap_or(seen), origin).await?;
        if slot.value().is_some_and(Followed::is_waiting)
            && let Some(claim) = self.receiver.wait_for_match(&key, &seen.claim).await?
        {
            self.merge(&mut slot, source, &with(claim), origin).await?;
        }
        Ok(slot)
    }

    async fn merge(
        &self,
        slot: &mut Slot<Followed>,
        source: &Source,
        seen: &Observation,
        origin: Origin,
    ) -> Result<(), Error> {
        let start = self.receiver.starts(self.now()).await?.of(source);
        let key = source.payment_key(&seen.id);
        let merge = |known: Option<&Followed>| {
            let now = self.now();
            let mut followed = known.cloned().unwrap_or_else(|| {
                let payment = Payment::new(key.clone(), source.name.clone(), seen.clone(), now);
                Followed {
                    payment: Payment { dormant: true, ..payment },
                    look_at: None,
                    notice: Notice::default(),
                    wakes: 0,
                    dismissed: None,
                }
            });
            let (payment, was_unmatched) =
                (&mut followed.payment, known.is_some_and(|k| k.payment.is_unmatched()));
            payment.observe(seen, now);
            payment.dormant &= origin == Origin::Reconciler && payment.facts.final_before(start);
            let is_renamed = !self.receiver.config.sources.contains_key(&payment.source);
            if is_renamed {
                payment.source = source.name.clone();
            }
            let is_reopened = known.is_some_and(|k| k.look_at.is_none()) && payment.needs_looks();
            if is_renamed || is_reopened {
                payment.touch(now);
            }
            let has_changed = known.is_none_or(|known| known.payment != *payment);
            self.schedule(&mut followed, has_changed, was_unmatched, now);
            (Some(followed), ())
        };
        self.receiver.table.update(slot, merge).await
    }

    fn schedule(&self, followed: &mut Followed, has_changed: bool, was_unmatched: bool, now: Time) {
        let payment = &followed.payment;
        if has_changed {
            // Keeping an earlier time saves rewriting the index.
            let next = self.after(FIRST_LOOK);
            followed.look_at =
                Some(followed.look_at.filter(|at| *at > now).map_or(next, |at| at.min(next)));
        }
        if !payment.is_unmatched() {
            followed.notice = Notice::default();
        } else if !was_unmatched {
            tracing::warn!(payment = %payment.key, "payment names no order");
            followed.notice.owe(payment.revision, now);
        }
    }

    /// Takes the due mark off a payment that has reached its orders as it stands in `slot`, unless
    /// it has changed again or is still followed.
    pub(crate) async fn release(&self, slot: &mut Slot<Followed>) -> Result<(), Error> {
        let applied = slot.value().map(|followed| (followed.payment.clone(), followed.wakes));
        let clear = |Followed { payment, wakes, look_at, .. }: &mut Followed| {
            let is_applied = applied
                .as_ref()
                .is_some_and(|(as_applied, then)| as_applied == payment && then == wakes);
            if is_applied
                && payment.proposal.is_none()
                && payment.follow_after(self.now()).is_none()
            {
                *look_at = None;
            }
        };
        self.receiver.table.modify(slot, clear).await
    }

    pub(crate) async fn follow_payment(&self, key: Key, run: Run) -> Result<(), Error> {
        let table = &self.receiver.table;
        let mut slot = table.read::<Followed>(key.clone()).await?;
        self.divide(&mut slot, run).await?;
        let is_due = |followed: &&Followed| followed.look_at.is_some_and(|at| at <= self.now());
        let Some(due) = slot.value().filter(is_due).cloned() else {
            return self.announce(&mut slot, run).await;
        };
        let event = &EventId::found("unfinished");
        let Some(source) = self.receiver.config.sources.get(&due.payment.source) else {
            // Nobody can be asked, but an assignment or a lease may rest on this due mark.
            self.distribute(std::slice::from_mut(&mut slot), event, ready(Ok(())), run).await?;
            let postpone = |followed: &mut Followed| {
                if followed.wakes == due.wakes {
                    followed.look_at = followed.look_at.map(|_| self.after(DAY));
                }
            };
            return table.modify(&mut slot, postpone).await;
        };
        let mut failure = None;
        if due.payment.follow_after(self.now()).is_some() || due.is_waiting() {
            failure = self.look_again(source, &due.payment, run).await.err();
        }
        // Whoever last changed it may have stopped before its orders heard.
        let Payment { key: PaymentKey { id, .. }, facts, claim, .. } = due.payment;
        let provenance = Provenance { event, origin: Origin::Reconciler };
        self.apply(source, &[Observation { id, facts, claim }], provenance, ready(Ok(())), run)
            .await?;
        if let Some(error) = &failure {
            tracing::warn!(error = describe(error), "cannot look at an open payment");
        }
        let postpone = |followed: &mut Followed| {
            let Some(wait) = followed.payment.follow_after(self.now()) else { return };
            let retry = |error: &Error| wait.max(error.retry_after().unwrap_or_default()).min(HOUR);
            if followed.wakes == due.wakes {
                followed.look_at = Some(self.after(failure.as_ref().map_or(wait, retry)));
            }
        };
        table.modify(&mut table.read(key).await?, postpone).await
    }

    /// Stores an event only if a hint now matches, or the provider has news.
    async fn look_again(&self, source: &Source, payment: &Payment, run: Run) -> Result<(), Error> {
        let seen = if let Some(claim) =
            self.receiver.match_hints(&payment.key, &payment.claim).await?
        {
            vec![Observation { id: payment.key.id.clone(), facts: payment.facts.clone(), claim }]
        } else {
            match source.provider.fetch(&payment.key.id, &self.provider_api(source).await?).await? {
                Reading::Observed(seen) => seen,
                _ => return Ok(()),
            }
        };
        if seen
            .iter()
            .any(|seen| seen.id != payment.key.id || payment.clone().observe(seen, self.now()))
            && let Some(event) = self.store_finding(source, Content::Observed(seen), "").await?
        {
            self.process_event(event, run).await?;
        }
        Ok(())
    }
}
