//! A Chaingateway source's own keys, and the budget that follows from them.

use std::time::Duration;

use super::Chaingateway;
use super::networks::{self, Family, Network};
use crate::providers::chain::{Asset, Profile};
use crate::providers::signature::{Encoding, Scheme};
use crate::rules::ids::{Address, Mode};
use crate::rules::money::{Currency, MAX_SCALE};
use crate::rules::time::{DAY, MINUTE};
use crate::settings::{ConfigError, Section, Setting};

pub const KEYS: &[&str] =
    &["chain", "assets", "confirmations", "ignore_from", "requests_per_month"];
/// The smallest plan's quota, taken to be monthly.
const SMALLEST_PLAN: u32 = 50_000;
/// The beat on that plan; a larger one shortens it, to five minutes.
pub const SLOWEST_BEAT: Duration = MINUTE.saturating_mul(30);
/// Both ends of two lists, and the subscriptions.
const LISTING_REQUESTS: u64 = 5;

pub fn read(section: &Section<'_>, mode: Mode) -> Result<Chaingateway, ConfigError> {
    let network = read_network(section)?;
    let listed =
        section.require("assets", &format!("assets = {{ {} = {{}} }}", network.coin[0]))?;
    let mut assets: Vec<Asset> = Vec::new();
    for setting in listed.section()?.entries() {
        let asset = read_asset(&setting, network, mode)?;
        if assets
            .iter()
            .any(|known| known.contract == asset.contract || known.currency == asset.currency)
        {
            return Err(setting.error("is the same asset as another one here; keep one"));
        }
        assets.push(asset);
    }
    if assets.is_empty() {
        return Err(listed.error("must list at least one coin or token"));
    }
    let ignore_from = section.optional("ignore_from", |setting| {
        if network.family == Family::Bitcoin {
            return Err(setting
                .error("cannot work on bitcoin, whose transactions name no sender; remove it"));
        }
        setting.each().iter().map(|address| read_address(address, network, mode)).collect()
    })?;
    let confirmations = section.optional("confirmations", |n| n.number(1, 1_000_000))?;
    let budget = section.optional("requests_per_month", |n| n.number(SMALLEST_PLAN, u32::MAX))?;
    let (beat, balances) = pace(budget.unwrap_or(SMALLEST_PLAN));
    let profile = Profile {
        name: network.name,
        block_time: network.block_time,
        confirmations: confirmations.unwrap_or(network.confirmations).into(),
        assets,
        beat,
        balances_per_beat: if network.family == Family::Bitcoin { 0 } else { balances },
    };
    let scheme =
        Scheme { encoding: Encoding::Base64, ..Scheme::hmac("x-signature", "{field:txid}") };
    Ok(Chaingateway {
        scheme,
        network,
        mode,
        profile,
        ignore_from: ignore_from.unwrap_or_default(),
    })
}

/// The beat, and the balances per beat, that keep an idle chain under a fifth of `budget`.
fn pace(budget: u32) -> (Duration, usize) {
    let beat = (SLOWEST_BEAT * SMALLEST_PLAN / budget).max(5 * MINUTE);
    let beats = (31 * DAY).as_secs().div_ceil(beat.as_secs());
    let per_beat = (u64::from(budget) / 5 - 1) / beats;
    (beat, (per_beat - LISTING_REQUESTS) as usize)
}

fn read_network(section: &Section<'_>) -> Result<&'static Network, ConfigError> {
    let names = networks::ALL.iter().map(|network| network.name).collect::<Vec<_>>().join(", ");
    let setting = section.require("chain", &format!("one of {names}"))?;
    match setting.text()? {
        "solana" => Err(setting.error(
            "cannot be solana: Chaingateway sends no webhooks for it, and we could not confirm an \
             API that lists its deposits; take Solana payments through StableOps",
        )),
        name => {
            let network = networks::ALL.iter().find(|network| network.name == name);
            network.ok_or_else(|| setting.error(format!("must be one of {names}")))
        }
    }
}

fn read_address(
    setting: &Setting<'_>,
    network: &Network,
    mode: Mode,
) -> Result<Address, ConfigError> {
    network.address(setting.text()?, mode).map_err(|error| setting.error(error))
}

fn read_asset(setting: &Setting<'_>, network: &Network, mode: Mode) -> Result<Asset, ConfigError> {
    let currency: Currency = setting.key.parse().map_err(|error| setting.error(error))?;
    let section = setting.section()?;
    let (contract, decimals) = if network.coin.contains(&currency.as_str()) {
        section.allow(&["min_amount"])?;
        (None, network.coin_decimals())
    } else if network.family == Family::Bitcoin {
        return Err(setting.error("is not on bitcoin, which has only BTC"));
    } else {
        section.allow(&["contract", "decimals", "min_amount"])?;
        let contract =
            section.require("contract", "the token's contract: anyone can copy its name")?;
        let decimals = section.require("decimals", "the token's decimals on this chain")?;
        (Some(read_address(&contract, network, mode)?), decimals.number(0, MAX_SCALE.into())? as u8)
    };
    let min_amount = section.optional("min_amount", Setting::parse)?.unwrap_or_default();
    Ok(Asset { currency, contract, decimals, min_amount })
}
