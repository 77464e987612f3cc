//! Follows a transaction from its first notification to finality.

use std::time::Duration;

use super::records::{LastReading, Transaction, transaction_key};
use crate::config::Source;
use crate::pipeline::records::{Followed, Origin, payment_key};
use crate::pipeline::table::Slot;
use crate::pipeline::work::events::Provenance;
use crate::pipeline::{Error, Pipeline, Run};
use crate::ports::describe;
use crate::providers::ProviderError;

use crate::providers::chain::Effect;
use crate::rules::chain::{Transfers, depth};
use crate::rules::ids::{Address, EventId, TxId};
use crate::rules::payment::{FOLLOW_FOR, Moment};
use crate::rules::time::{Backoff, DAY, MINUTE, Time};

/// How long to ask for a transaction that the chain has never shown us.
const UNKNOWN_FOR: Duration = DAY;
/// While it only waits for depth, it is read again this often, to notice a reorganisation.
const REREAD_EVERY: Duration = MINUTE.saturating_mul(30);
/// How far our clock may run ahead of the provider's.
const CLOCK_DOUBT: Duration = MINUTE.saturating_mul(5);

/// Why a transaction should be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    /// A notification, first seen at this time.
    Notified(Origin, Time),
    /// An address that it paid has been bound.
    Bound,
}

impl Pipeline {
    /// Marks a transaction as due, and says whether this was news. One that is final is not read
    /// again for a notification: a captured signature stays valid, and could spend the quota.
    pub(crate) async fn prompt(
        &self,
        chain: &str,
        tx: &TxId,
        prompt: Prompt,
    ) -> Result<(Slot<Transaction>, bool), Error> {
        let mut slot = self.receiver.table.read(transaction_key(chain, tx)).await?;
        let mark = |known: Option<&Transaction>| {
            let now = self.now();
            let (origin, seen_at) = if let Prompt::Notified(origin, at) = prompt {
                (origin, at)
            } else {
                (Origin::Reconciler, now)
            };
            let is_known = |known: &&Transaction| match prompt {
                Prompt::Bound => false,
                _ if known.last.is_some_and(|last| last.is_final) => true,
                Prompt::Notified(origin, at) => {
                    origin == Origin::Reconciler && at <= known.changed_at
                }
            };
            // Nothing else would read one that is no longer followed, if it was mined again.
            let is_in_doubt = |known: &Transaction| {
                known.look_at.is_none()
                    && known.last.is_some_and(|last| !last.is_final)
                    && known.changed_at < seen_at + CLOCK_DOUBT.min(self.wait_cap)
            };
            let repeated = known.filter(is_known);
            if repeated.is_some_and(|known| !is_in_doubt(known)) {
                return (None, false);
            }
            let mut record = known.cloned().unwrap_or_else(|| Transaction {
                chain: chain.into(),
                id: tx.clone(),
                origin,
                paid_at: Moment::Estimate(seen_at),
                prompts: 0,
                answered: 0,
                look_at: None,
                changed_at: now,
                last: None,
                transfers: Transfers::default(),
                said_to_pay: Default::default(),
                unapplied: false,
                failures: None,
            });
            if origin == Origin::Webhook {
                record.origin = origin;
            }
            record.paid_at = record.paid_at.min(Moment::Estimate(seen_at));
            record.prompts += 1;
            (record.look_at, record.changed_at) = (Some(now), now.max(seen_at));
            (Some(record), repeated.is_none())
        };
        let is_news = self.receiver.table.update(&mut slot, mark).await?;
        Ok((slot, is_news))
    }

    /// Has a contract call read again, knowing that it is said to have paid `to`. Says whether this
    /// was news.
    pub(crate) async fn hear_of_coin(
        &self,
        slot: &mut Slot<Transaction>,
        to: &Address,
    ) -> Result<bool, Error> {
        let is_news = |record: &Transaction| {
            record.last.is_none_or(|last| last.effect == Effect::Call)
                && !record.said_to_pay.contains(to)
        };
        let was_news = slot.value().is_some_and(is_news);
        let note = |record: &mut Transaction| {
            if is_news(record) {
                record.said_to_pay.insert(to.clone());
                (record.prompts, record.look_at) = (record.prompts + 1, Some(self.now()));
            }
        };
        self.receiver.table.modify(slot, note).await.map(|()| was_news)
    }

    /// Has transfers that were left alone as old applied again, if `start` has since moved to
    /// before them. Says whether there were any.
    pub(crate) async fn wake(
        &self,
        source: &Source,
        slot: &mut Slot<Transaction>,
        start: Time,
    ) -> Result<bool, Error> {
        let table = &self.receiver.table;
        let found = slot.value().filter(|record| record.origin == Origin::Reconciler);
        let keys: Vec<_> = (found.iter().flat_map(|record| &record.transfers.seen))
            .filter(|seen| !seen.facts.final_before(start))
            .map(|seen| payment_key(&source.payment_key(&seen.id)))
            .collect();
        for key in keys {
            if table.read::<Followed>(key).await?.value().is_some_and(|f| f.payment.dormant) {
                table
                    .modify(slot, |record| {
                        (record.unapplied, record.changed_at) = (true, self.now())
                    })
                    .await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn follow_transaction(
        &self,
        mut slot: Slot<Transaction>,
        run: Run,
    ) -> Result<(), Error> {
        let is_due = |record: &&Transaction| {
            !record.unapplied && record.look_at.is_some_and(|at| at <= self.now())
        };
        if let Some(before) = slot.value().filter(is_due).cloned() {
            let after = self.next_state(&before).await?;
            // A rival's reading may be the later one, so ours is dropped. A prompt only keeps it due.
            let save = |record: &mut Transaction| {
                if (record.last, &record.transfers) == (before.last, &before.transfers) {
                    let Transaction { prompts, origin, look_at, paid_at, .. } = *record;
                    let look_at = if prompts == before.prompts { after.look_at } else { look_at };
                    *record = Transaction {
                        prompts,
                        origin,
                        look_at,
                        paid_at: paid_at.min(after.paid_at),
                        said_to_pay: record.said_to_pay.clone(),
                        ..after.clone()
                    };
                }
            };
            self.receiver.table.modify(&mut slot, save).await?;
        }
        let Some(record) = slot.value().filter(|record| record.unapplied).cloned() else {
            return Ok(());
        };
        let (source, chain) = self.watcher(&record.chain)?;
        // What was mined shortly before the start may have become final after it, unseen by any earlier
        // system. So it is not left alone: its order is held.
        let surely_final =
            record.paid_at.time() + chain.profile().time_for(2 * chain.profile().confirmations);
        let is_old = surely_final < self.receiver.starts(self.now()).await?.of(source);
        let origin = if is_old { record.origin } else { Origin::Webhook };
        let event = EventId::new(record.id.as_str()).expect("a hash is a valid id");
        let finish = self
            .receiver
            .table
            .modify(&mut slot, |now| now.unapplied &= now.transfers != record.transfers);
        self.apply(
            source,
            &record.transfers.seen,
            Provenance { event: &event, origin },
            finish,
            run,
        )
        .await
    }

    /// The record after a look at the chain. A provider's failure is recorded, not returned.
    async fn next_state(&self, before: &Transaction) -> Result<Transaction, Error> {
        let mut record = before.clone();
        let wait = match self.advance_transaction(&mut record).await {
            Ok(wait) => wait,
            Err(error @ (Error::Provider(_) | Error::NoSecret(_) | Error::Vault(..))) => {
                let (why, earlier) =
                    (describe(&error), before.failures.as_ref().map_or(0, |(count, _)| *count));
                tracing::warn!(why, "cannot read a transaction");
                record.failures = Some((earlier.saturating_add(1), why));
                let is_unknown = matches!(error, Error::Provider(ProviderError::NotFound(_)));

                let gives_up = is_unknown && self.now().since(before.changed_at) > UNKNOWN_FOR;
                (!gives_up).then(|| self.wait_after(&error, Backoff::RETRY, earlier))
            }
            Err(error) => return Err(error),
        };
        Ok(Transaction { look_at: wait.map(|wait| self.after(wait)), ..record })
    }

    /// Says how long to wait for the next look, or `None` if none is needed.
    async fn advance_transaction(
        &self,
        record: &mut Transaction,
    ) -> Result<Option<Duration>, Error> {
        let (source, chain) = self.watcher(&record.chain)?;
        let profile = chain.profile();
        if let Some(LastReading { at, block: Some(block), is_final: false, .. }) = record.last
            && record.answered == record.prompts
            && self.now().since(at) < REREAD_EVERY.min(self.wait_cap)
        {
            let depth = depth(block, self.height(source, chain).await?);
            if depth < profile.confirmations {
                return Ok(Some(profile.time_for(profile.confirmations - depth)));
            }
        }
        let look = self.look(source, chain, record).await?;
        if record.transfers.read(look.seen, look.paid_at, look.last.at) {
            (record.unapplied, record.changed_at) = (true, self.now());
        }
        (record.last, record.paid_at) = (Some(look.last), look.paid_at);
        (record.answered, record.failures) = (record.prompts, None);
        let quiet = self.now().since(record.changed_at);
        Ok(match look.blocks_left {
            // Whatever paid only unbound addresses is read again when one of them is bound.
            Some(_) if record.transfers.are_final() && look.last.effect != Effect::Failed => None,
            Some(0) if !record.transfers.has_unconfirmed() => None,
            // Blocks may come faster than their average, so half the time is waited, then again.
            Some(blocks @ 1..) => Some(profile.time_for(blocks.div_ceil(2))),
            _ => (quiet < FOLLOW_FOR)
                .then(|| quiet.clamp(profile.block_time.max(Backoff::RETRY.first), DAY)),
        })
    }
}
