//! One look at a transaction: where it is, how deep, and whom it paid.

use super::records::{Height, LastReading, Transaction};
use crate::config::Source;
use crate::pipeline::records::key;
use crate::pipeline::{Error, Pipeline};
use crate::providers::ProviderError;
use crate::providers::api::Api;
use crate::providers::chain::{Chain, Effect, Place, Profile, Sighting};
use crate::rules::chain::{Transfer, depth};
use crate::rules::payment::{Moment, Observation, State};
use crate::rules::time::Backoff;

/// A block's time is worth a short wait, but not a payment.
const BLOCK_TIME_TRIES: u32 = 3;

/// What one look at the chain found.
pub(super) struct Look {
    pub last: LastReading,
    pub paid_at: Moment,
    pub seen: Vec<Observation>,
    /// The blocks still to come, if it is mined.
    pub blocks_left: Option<u64>,
}

impl Pipeline {
    pub(super) async fn look(
        &self,
        source: &Source,
        chain: &dyn Chain,
        record: &Transaction,
    ) -> Result<Look, Error> {
        let (api, at) = (self.provider_api(source).await?, self.now());
        let (sighting, height) = self.sight(source, chain, record, &api).await?;
        let Some(mut sighting) = sighting else {
            if record.last.is_none() {
                return Err(ProviderError::NotFound(format!("transaction {}", record.id)).into());
            }
            let last = LastReading { at, block: None, is_final: false, effect: Effect::Plain };
            return Ok(Look { last, paid_at: record.paid_at, seen: Vec::new(), blocks_left: None });
        };
        let (depth, block) = match sighting.place {
            Place::Unmined => (None, None),
            Place::Deep { depth, block } => (Some(depth), block),
            Place::Block(block) => (height.map(|h| depth(block, h)), Some(block)),
        };
        let blocks_left = depth.map(|depth| chain.profile().confirmations.saturating_sub(depth));
        let state = blocks_left
            .map_or(State::Pending, |left| if left == 0 { State::Final } else { State::Confirmed });
        add_hidden_coin(&mut sighting, record, chain.profile());
        let mut seen = self.attribute(source, record, &sighting, state).await?;
        if !seen.is_empty()
            && record.transfers.seen.is_empty()
            && self.is_change(chain, &sighting, &api).await?
        {
            seen.clear();
        }
        let mined_at = match (sighting.mined_at, block, record.paid_at) {
            (None, Some(block), Moment::Estimate(_)) if !seen.is_empty() => {
                let has_waited =
                    record.failures.as_ref().is_some_and(|(count, _)| *count >= BLOCK_TIME_TRIES);
                chain
                    .block_time(block, &api)
                    .await
                    .or_else(|error| if has_waited { Ok(None) } else { Err(error) })?
            }
            (mined_at, ..) => mined_at,
        };
        let paid_at = mined_at.map_or(record.paid_at, |at| record.paid_at.min(Moment::Exact(at)));
        Ok(Look {
            last: LastReading {
                at,
                block,
                is_final: state == State::Final,
                effect: sighting.effect,
            },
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
            if depth(block, height) < chain.profile().confirmations {
                return Ok((sighting, Some(height)));
            }
            height
        };
        Ok((chain.transaction(&record.id, api).await?, Some(height)))
    }

    /// The chain's height, asked for at most once a block however many transactions wait.
    pub(super) async fn height(&self, source: &Source, chain: &dyn Chain) -> Result<u64, Error> {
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

/// Coin that moved inside a contract call leaves nothing to decode. It is held, not dropped.
fn add_hidden_coin(sighting: &mut Sighting, record: &Transaction, profile: &Profile) {
    let coin = profile.assets.iter().find(|asset| asset.contract.is_none());
    let Some(coin) = coin.filter(|_| sighting.effect == Effect::Call) else { return };
    for to in &record.said_to_pay {
        if !sighting
            .transfers
            .iter()
            .any(|shown| shown.to == *to && shown.money.currency == coin.currency)
        {
            sighting.transfers.push(Transfer::unproved(
                format!("call-{to}"),
                None,
                to.clone(),
                &coin.currency,
            ));
        }
    }
}
