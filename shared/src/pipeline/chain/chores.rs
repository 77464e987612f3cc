//! The checks for what no notification would tell: switched-off subscriptions, and money at an
//! address that no transfer explains.

use std::future::ready;
use std::time::Duration;

use futures::stream::{StreamExt, TryStreamExt};

use super::records::{Disabled, Watched, disabled_key, rota};
use crate::config::Source;
use crate::pipeline::{Error, Pipeline};
use crate::ports::{Entry, Index};
use crate::providers::api::Api;
use crate::providers::chain::Chain;
use crate::rules::money::Money;
use crate::rules::time::{MINUTE, Time};

/// How far a balance may trail a transaction that the same API has shown.
const BALANCE_LAG: Duration = MINUTE.saturating_mul(10);
const BALANCES_AT_ONCE: usize = 8;

impl Pipeline {
    /// Runs once a beat. One check's failure does not stop the other.
    pub(crate) async fn do_chores(
        &self,
        source: &Source,
        chain: &dyn Chain,
        stop_at: Time,
    ) -> Result<(), Error> {
        let api = self.provider_api(source).await?;
        let subscriptions = self.check_subscriptions(chain, &api).await;
        let profile = chain.profile();
        let turns = self
            .receiver
            .table
            .entries(Index::Due, rota(profile.name), self.now())
            .take(profile.balances_per_beat);
        let in_time = turns.take_while(|_| ready(self.now() < stop_at)).boxed();
        in_time
            .try_for_each_concurrent(BALANCES_AT_ONCE, |turn| self.check_balance(chain, turn, &api))
            .await?;
        subscriptions
    }

    async fn check_subscriptions(&self, chain: &dyn Chain, api: &Api<'_>) -> Result<(), Error> {
        let mut ids = chain.disabled_subscriptions(api).await?;
        ids.truncate(100);
        if !ids.is_empty() {
            tracing::error!(
                ids = ids.join(", "),
                chain = chain.profile().name,
                "the provider has switched subscriptions off"
            );
        }
        let mut slot = self.receiver.table.read(disabled_key(chain.profile().name)).await?;
        let note = |known: Option<&Disabled>| {
            let differs = known.map_or(!ids.is_empty(), |known| known.ids != ids);
            (differs.then(|| Disabled { ids: ids.clone(), since: self.now() }), ())
        };
        self.receiver.table.update(&mut slot, note).await
    }

    /// Compares one asset, and sends the address to the back of the rota, even if that failed.
    async fn check_balance(
        &self,
        chain: &dyn Chain,
        turn: Entry,
        api: &Api<'_>,
    ) -> Result<(), Error> {
        let (profile, asked_at) = (chain.profile(), self.now());
        let mut slot = self.receiver.table.read::<Watched>(turn.key).await?;
        let Some(watched) = slot.value().filter(|watched| watched.turn_at <= turn.at) else {
            return Ok(());
        };
        let suspected = watched.ceiling.suspected().and_then(|currency| profile.asset(currency));
        let asset = suspected.unwrap_or(&profile.assets[watched.turns % profile.assets.len()]);
        let balance = chain.balance(&watched.address, asset, api).await;
        let turns = watched.turns;
        let compare = |watched: &mut Watched| {
            if watched.turns != turns {
                return;
            }
            if let Ok(amount) = balance {
                let money = Money { amount, currency: asset.currency.clone() };
                watched.ceiling.compare(
                    &money,
                    asset.min_amount,
                    asked_at,
                    BALANCE_LAG.min(self.wait_cap),
                );
            }
            watched.turns += 1;
            // A first sight of a surplus keeps its place, and is looked at again in the next beat.
            if balance.is_err() || watched.ceiling.suspected() != Some(&asset.currency) {
                watched.turn_at = self.now();
            }
        };
        self.receiver.table.modify(&mut slot, compare).await?;
        if let Some(Watched { address, ceiling, .. }) = slot.value() {
            for (currency, surplus) in &ceiling.surplus {
                tracing::error!(%address, %surplus, %currency, "a balance is unexplained");
            }
        }
        Ok(balance.map(drop)?)
    }
}
