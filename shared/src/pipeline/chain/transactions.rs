//! Follows a transaction from its first notification to finality.

use std::time::Duration;

use super::records::{Height, LastReading, Transaction, transaction_key};
use crate::config::Source;
use crate::pipeline::events::Provenance;
use crate::pipeline::records::{Followed, Origin, key, payment_key};
use crate::pipeline::table::Slot;
use crate::pipeline::{Error, Pipeline, Run};
use crate::ports::describe;
use crate::providers::ProviderError;
use crate::providers::api::Api;
use crate::providers::chain::{Chain, Place, Sighting};
use crate::rules::chain::Transfers;
use crate::rules::ids::{EventId, TxId};
use crate::rules::payment::{FOLLOW_FOR, Moment, Observation, State};
use crate::rules::time::{Backoff, DAY, MINUTE, Time};

/// How long to ask for a transaction that the chain has never shown us.
const UNKNOWN_FOR: Duration = DAY;
/// While it only waits for depth, it is read again this often, to notice a reorganisation.
const REREAD_EVERY: Duration = MINUTE.saturating_mul(30);

/// Why a transaction should be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Prompt {
    /// A notification, first seen at this time.
    Notified(Origin, Time),
    /// An address that it paid has been bound.
    Bound,
}

/// What one look at the chain found.
struct Look {
    last: LastReading,
    paid_at: Moment,
    seen: Vec<Observation>,
    /// The blocks still to come, if it is mined.
    blocks_left: Option<u64>,
}

impl Pipeline {
    /// Marks a transaction as due, and says whether this was news. One that is final is not read
    /// again for a notification: a captured signature stays valid, and could spend the quota.
    pub(in crate::pipeline) async fn prompt(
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
            if known.filter(is_known).is_some() {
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
                unapplied: false,
                failures: None,
            });
            if origin == Origin::Webhook {
                record.origin = origin;
            }
            record.paid_at = record.paid_at.min(Moment::Estimate(seen_at));
            record.prompts += 1;
            (record.look_at, record.changed_at) = (Some(now), now.max(seen_at));
            (Some(record), true)
        };
        let is_news = self.receiver.table.update(&mut slot, mark).await?;
        Ok((slot, is_news))
    }

    /// Has transfers that were left alone as old applied again, if `start` has since moved to
    /// before them. Says whether there were any.
    pub(in crate::pipeline) async fn wake(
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

    pub(in crate::pipeline) async fn follow_transaction(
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
                        ..after.clone()
                    };
                }
            };
            self.receiver.table.modify(&mut slot, save).await?;
        }
        let Some(record) = slot.value().filter(|record| record.unapplied).cloned() else {
            return Ok(());
        };
        let (source, _) = self.watcher(&record.chain)?;
        let event = EventId::new(record.id.as_str()).expect("a hash is a valid id");
        let finish = self
            .receiver
            .table
            .modify(&mut slot, |now| now.unapplied &= now.transfers != record.transfers);
        self.apply(
            source,
            &record.transfers.seen,
            Provenance { event: &event, origin: record.origin },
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
        if let Some(LastReading { at, block: Some(block), is_final: false }) = record.last
            && record.answered == record.prompts
            && self.now().since(at) < REREAD_EVERY.min(self.wait_cap)
        {
            let depth = (self.height(source, chain).await? + 1).saturating_sub(block);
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
            Some(_) if record.transfers.are_final() => None,
            Some(0) if !record.transfers.has_unconfirmed() => None,
            // Blocks may come faster than their average, so half the time is waited, then again.
            Some(blocks @ 1..) => Some(profile.time_for(blocks.div_ceil(2))),
            _ => (quiet < FOLLOW_FOR)
                .then(|| quiet.clamp(profile.block_time.max(Backoff::RETRY.first), DAY)),
        })
    }

    async fn look(
        &self,
        source: &Source,
        chain: &dyn Chain,
        record: &Transaction,
    ) -> Result<Look, Error> {
        let (api, at) = (self.provider_api(source).await?, self.now());
        let (sighting, height) = self.sight(source, chain, record, &api).await?;
        let Some(sighting) = sighting else {
            if record.last.is_none() {
                return Err(ProviderError::NotFound(format!("transaction {}", record.id)).into());
            }
            let last = LastReading { at, block: None, is_final: false };
            return Ok(Look { last, paid_at: record.paid_at, seen: Vec::new(), blocks_left: None });
        };
        let (depth, block) = match sighting.place {
            Place::Unmined => (None, None),
            Place::Deep { depth, block } => (Some(depth), block),
            Place::Block(block) => (height.map(|h| (h + 1).saturating_sub(block)), Some(block)),
        };
        let blocks_left = depth.map(|depth| chain.profile().confirmations.saturating_sub(depth));
        let state = blocks_left
            .map_or(State::Pending, |left| if left == 0 { State::Final } else { State::Confirmed });
        let seen = self.attribute(source, record, &sighting, state).await?;
        let mined_at = match (sighting.mined_at, block, record.paid_at) {
            (None, Some(block), Moment::Estimate(_)) if !seen.is_empty() => {
                chain.block_time(block, &api).await?
            }
            (mined_at, ..) => mined_at,
        };
        let paid_at = mined_at.map_or(record.paid_at, |at| record.paid_at.min(Moment::Exact(at)));
        Ok(Look {
            last: LastReading { at, block, is_final: state == State::Final },
            paid_at,
            seen,
            blocks_left,
        })
    }

    /// The transaction, and the height if its depth follows from that. A height that makes it final
    /// is always the older of the two: a later one could have buried a block that was since dropped.
    async fn sight(
        &self,
        source: &Source,
        chain: &dyn Chain,
        record: &Transaction,
        api: &Api<'_>,
    ) -> Result<(Option<Sighting>, Option<u64>), Error> {
        let height = if record.last.is_some_and(|last| last.block.is_some()) {
            self.height(source, chain).await?
        } else {
            let sighting = chain.transaction(&record.id, api).await?;
            let Some(Sighting { place: Place::Block(block), .. }) = sighting else {
                return Ok((sighting, None));
            };
            let height = self.height(source, chain).await?;
            if (height + 1).saturating_sub(block) < chain.profile().confirmations {
                return Ok((sighting, Some(height)));
            }
            height
        };
        Ok((chain.transaction(&record.id, api).await?, Some(height)))
    }

    /// The chain's height, asked for at most once a block however many transactions wait.
    async fn height(&self, source: &Source, chain: &dyn Chain) -> Result<u64, Error> {
        // Held across the request, so that the jobs in one run share it too.
        let _one_at_a_time = self.height_requests[&source.name].lock().await;
        let (table, profile) = (&self.receiver.table, chain.profile());
        let mut slot = table.read::<Height>(key(format!("height#{}", profile.name))).await?;
        let max_age = profile.block_time.max(Backoff::RETRY.first).min(self.wait_cap);
        if let Some(known) = slot.value().filter(|known| self.now().since(known.at) < max_age) {
            return Ok(known.height);
        }
        let fresh = Height {
            height: chain.height(&self.provider_api(source).await?).await?.min(u64::MAX - 1),
            at: self.now(),
        };
        table.update(&mut slot, |_| (Some(fresh), fresh.height)).await
    }
}
