//! Merges observations into stored payments, and looks again at those that are still open.

use std::time::Duration;

use super::records::{Content, Followed, Origin, payment_key};
use super::table::Slot;
use super::{Error, Pipeline, Run};
use crate::config::Source;
use crate::ports::{Key, describe};
use crate::providers::Reading;
use crate::rules::outbox::Notice;
use crate::rules::payment::{Observation, Payment};
use crate::rules::time::{HOUR, Time};

impl Pipeline {
    /// The event stays due until the payment has reached its order, so this write need not be.
    pub(super) async fn absorb(
        &self,
        source: &Source,
        seen: &Observation,
        origin: Origin,
    ) -> Result<Slot<Followed>, Error> {
        let start = self.receiver.starts(self.now()).await?.of(source);
        let key = source.payment_key(&seen.id);
        let mut slot = self.receiver.table.read(payment_key(&key)).await?;
        let merge = |known: Option<&Followed>| {
            let now = self.now();
            let mut followed = known.cloned().unwrap_or_else(|| {
                let payment = Payment::new(key.clone(), source.name.clone(), seen.clone(), now);
                Followed {
                    payment: Payment { dormant: true, ..payment },
                    look_at: None,
                    notice: Notice::default(),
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
        self.receiver.table.update(&mut slot, merge).await?;
        Ok(slot)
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
        if let Some(Followed { payment, .. }) = slot.value().filter(is_due) {
            let failure = self.look_again(payment).await.err();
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
                followed.look_at = wait.map(|wait| self.after(wait));
            };
            self.receiver.table.modify(&mut slot, postpone).await?;
        }
        self.announce(&mut slot, run).await
    }

    /// Stores an event only if the provider has news.
    async fn look_again(&self, payment: &Payment) -> Result<(), Error> {
        let Some(source) = self.receiver.config.sources.get(&payment.source) else { return Ok(()) };
        let api = self.provider_api(source).await?;
        let Reading::Observed(seen) = source.provider.fetch(&payment.key.id, &api).await? else {
            return Ok(());
        };
        if seen
            .iter()
            .any(|seen| seen.id != payment.key.id || payment.clone().observe(seen, self.now()))
        {
            self.store_finding(source, Content::Observed(seen), "").await?;
        }
        Ok(())
    }
}
