//! Transfers on Bitcoin: each output is one.

use super::Chaingateway;
use super::client::quantity;
use crate::providers::ProviderError;
use crate::providers::api::Api;
use crate::providers::chain::{Effect, Place, Sighting};
use crate::providers::json::{Object, missing};
use crate::rules::chain::Transfer;
use crate::rules::ids::TxId;
use crate::rules::money::Amount;
use crate::rules::time::Time;

pub async fn read(
    source: &Chaingateway,
    tx: &TxId,
    api: &Api<'_>,
) -> Result<Option<Sighting>, ProviderError> {
    let answer = source.find(&["transactions", tx.as_str(), "decoded"], api).await?;
    let Some(object) = source.about(answer.as_deref(), "data.txid", "txid", tx)? else {
        return Ok(None);
    };
    // A transaction that lost to a conflicting one has negative confirmations.
    let place = match object.optional::<i64>("confirmations")? {
        Some(..0) => return Ok(None),
        None | Some(0) => Place::Unmined,
        Some(depth) => Place::Deep { depth: depth.unsigned_abs(), block: None },
    };
    let outputs = object.objects("vout").ok_or_else(|| missing("vout"))?;
    let transfers = outputs.iter().filter_map(|output| transfer(source, output).transpose());
    let spent = |input: &Object<'_>| {
        let earlier = source.network.tx(&input.text("txid")?)?;
        Some((earlier, quantity(input, "vout")?.to_string()))
    };
    Ok(Some(Sighting {
        place,
        effect: Effect::Plain,
        mined_at: object.optional("blocktime")?.map(Time::from_seconds),
        transfers: transfers.collect::<Result<_, _>>()?,
        spends: object.objects("vin").unwrap_or_default().iter().filter_map(spent).collect(),
    }))
}

fn transfer(source: &Chaingateway, output: &Object<'_>) -> Result<Option<Transfer>, ProviderError> {
    let (Some(asset), Some(to)) =
        (source.asset(None), source.address_at(output, "scriptPubKey.address"))
    else {
        return Ok(None);
    };
    let amount = Amount::from_number(&output.require::<String>("value")?).ok();
    let amount = amount.and_then(|amount| amount.with_places(asset.decimals));
    let amount = amount
        .ok_or_else(|| ProviderError::Unreadable("`value` is not an amount of bitcoin".into()))?;
    Ok(source.transfer(output.require::<u32>("n")?, None, to, asset, amount))
}
