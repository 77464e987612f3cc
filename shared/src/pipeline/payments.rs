//! Merges observations into stored payments, and looks again at those that are still open.

use std::time::Duration;

use super::records::{Content, Followed, Origin, payment_key};
use super::table::Slot;
use super::{Error, Pipeline, Run};
use crate::config::Source;
use crate::ports::{Key, describe};
use crate::providers::Reading;
use crate::rules::outbox::Notice;
use crate::rules::payment::{Claim, Observation, Payment};
use crate::rules::time::{HOUR, Time};

impl Pipeline {
    /// The event stays due until the payment has reached its order, so this write need not be.
    pub(super) async fn absorb(
        &self,
        source: &Source,
        seen: &Observation,
        origin: Origin,
    ) -> Result<Slot<Followed>, Error> {
        let key = source.payment_key(&seen.id);
        let mut slot = self.receiver.table.read(payment_key(&key)).await?;
        let with = |claim: Claim| Observation { claim, ..seen.clone() };
        let matched = self.receiver.match_hints(&key, &seen.claim).await?.map(with);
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
            self.schedule(&mut followed, was_unmatched, now);
            (Some(followed), ())
        };
        self.receiver.table.update(slot, merge).await
    }

    fn schedule(&self, followed: &mut Followed, was_unmatched: bool, now: Time) {
        let payment = &followed.payment;
        // Keeping an earlier time saves rewriting the index.
        let next = payment.follow_after(now).map(|wait| self.after(wait));
        followed.look_at = next.map(|next| followed.look_at.map_or(next, |at| at.min(next)));
        if !payment.is_unmatched() {
            followed.notice = Notice::default();
        } else if !was_unmatched {
            tracing::warn!(payment = %payment.key, "payment names no order");
            followed.notice.owe(payment.revision, now);
        }
    }

    pub(super) async fn follow_payment(&self, key: Key, run: Run) -> Result<(), Error> {
        let mut slot = self.receiver.table.read::<Followed>(key).await?;
        let is_due = |followed: &&Followed| followed.look_at.is_some_and(|at| at <= self.now());
        if let Some(Followed { payment, wakes, .. }) = slot.value().filter(is_due).cloned() {
            let failure = self.look_again(&payment, run).await.err();
            let retry_after = failure.map(|error| {
                tracing::warn!(error = describe(&error), "cannot look at an open payment");
                error.retry_after()
            });
            let postpone = |followed: &mut Followed| {
                let wait =
                    followed.payment.follow_after(self.now()).map(|wait| match retry_after {
                        Some(asked) => wait.max(asked.unwrap_or(Duration::ZERO)).min(HOUR),
                        None => wait,
                    });
                if followed.wakes == wakes {
                    followed.look_at = wait.map(|wait| self.after(wait));
                }
            };
            self.receiver.table.modify(&mut slot, postpone).await?;
        }
        self.announce(&mut slot, run).await
    }

    /// Stores an event only if a hint now matches, or the provider has news.
    async fn look_again(&self, payment: &Payment, run: Run) -> Result<(), Error> {
        let Some(source) = self.receiver.config.sources.get(&payment.source) else { return Ok(()) };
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
