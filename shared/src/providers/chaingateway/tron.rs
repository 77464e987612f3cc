//! Transfers on Tron, from the node's own transaction. The provider's receipts are undocumented,
//! so a token transfer counts only if it is a direct, successful call to the token.

use futures::future::try_join;

use super::client::quantity;
use super::evm::token_call;
use super::{Chaingateway, unconfirmed};
use crate::providers::ProviderError;
use crate::providers::api::Api;
use crate::providers::chain::{Effect, Place, Sighting};
use crate::providers::json::{Object, missing};
use crate::rules::chain::Transfer;
use crate::rules::ids::TxId;
use crate::rules::money::Amount;

pub async fn read(
    source: &Chaingateway,
    tx: &TxId,
    api: &Api<'_>,
) -> Result<Option<Sighting>, ProviderError> {
    let path = ["transactions", tx.as_str(), "decoded"];
    let (raw, decoded) = try_join(source.find(&path[..2], api), source.find(&path, api)).await?;
    let Some(raw) = source.about(raw.as_deref(), "data.transaction", "txID", tx)? else {
        return Ok(None);
    };
    let decoded = source.about(decoded.as_deref(), "data.transaction", "txid", tx)?;
    let number = |field| decoded.as_ref().and_then(|decoded| quantity(decoded, field));
    let place = match (number("blocknumber").filter(|block| *block > 0), number("confirmations")) {
        (block @ Some(_), Some(depth)) => Place::Deep { depth, block },
        (Some(block), None) => Place::Block(block),
        (None, _) => Place::Unmined,
    };
    let contracts = raw.objects("raw_data.contract").ok_or_else(|| missing("raw_data.contract"))?;
    let mut transfers: Vec<Transfer> =
        contracts.iter().enumerate().filter_map(|(at, one)| direct(source, at, one)).collect();
    let is_call = !contracts.iter().any(|contract| is_plain(source, contract));
    if is_call {
        transfers.extend(decoded.as_ref().and_then(|decoded| indirect(source, decoded)));
    }
    let result = raw.objects("ret").and_then(|results| results.first()?.text("contractRet"));
    let effect = if is_call { Effect::Call } else { Effect::Plain };
    let (effect, transfers) = match result.as_deref() {
        Some("SUCCESS") => (effect, transfers),
        Some(_) => (Effect::Failed, Vec::new()),
        None if place == Place::Unmined => (effect, transfers),
        None => (effect, transfers.into_iter().map(unconfirmed).collect()),
    };
    Ok(Some(Sighting { place, effect, mined_at: None, transfers, spends: Vec::new() }))
}

fn direct(source: &Chaingateway, position: usize, contract: &Object<'_>) -> Option<Transfer> {
    let value = contract.object("parameter.value")?;
    let from = source.address_at(&value, "owner_address");
    match contract.text("type")?.as_str() {
        "TransferContract" => {
            let asset = source.asset(None)?;
            let amount = Amount::from_minor(quantity(&value, "amount")?, asset.decimals);
            source.transfer(position, from, source.address_at(&value, "to_address")?, asset, amount)
        }
        "TriggerSmartContract" => {
            let input = hex::decode(value.text("data")?).ok()?;
            token_call(
                source,
                position,
                from,
                &source.address_at(&value, "contract_address")?,
                &input,
            )
        }
        _ => None,
    }
}

/// Whether the raw data shows all that it did: anything but a call to an unlisted contract.
fn is_plain(source: &Chaingateway, contract: &Object<'_>) -> bool {
    let called = source.address_at(contract, "parameter.value.contract_address");
    !contract.is("type", "TriggerSmartContract")
        || called.is_some_and(|called| source.asset(Some(&called)).is_some())
}

/// A listed token that the provider says moved inside another contract's call. The unit of its
/// amount is undocumented, so none is recorded.
fn indirect(source: &Chaingateway, decoded: &Object<'_>) -> Option<Transfer> {
    let asset = source.asset(Some(&source.address_at(decoded, "contractaddress")?))?;
    let from = source.address_at(decoded, "from");
    let to = source.address_at(decoded, "to").filter(|_| source.may_be_payment(decoded, asset))?;
    Some(Transfer::unproved("call".into(), from, to, &asset.currency))
}
