//! Transfers on an EVM chain, from the node's own transaction and receipt.

use super::client::quantity;
use super::{Chaingateway, unconfirmed};
use crate::providers::ProviderError;
use crate::providers::api::Api;
use crate::providers::chain::{Effect, Place, Sighting};
use crate::providers::json::{Object, missing};
use crate::rules::chain::Transfer;
use crate::rules::ids::{Address, TxId};
use crate::rules::money::Amount;

/// The Keccak hash of `Transfer(address,address,uint256)`.
const TRANSFER_TOPIC: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const TRANSFER: [u8; 4] = [0xa9, 0x05, 0x9c, 0xbb];
const TRANSFER_FROM: [u8; 4] = [0x23, 0xb8, 0x72, 0xdd];

type Word = [u8; 32];

pub async fn read(
    source: &Chaingateway,
    tx: &TxId,
    api: &Api<'_>,
) -> Result<Option<Sighting>, ProviderError> {
    let receipt = source.find(&["transactions", tx.as_str(), "receipt"], api).await?;
    let receipt = source.about(receipt.as_deref(), "data.transaction", "transactionHash", tx)?;
    let logs = receipt.as_ref().and_then(|receipt| logged(source, receipt));
    // The logs say all there is to say about tokens.
    let needs_call = logs.is_none() || source.asset(None).is_some();
    let call =
        if needs_call { source.find(&["transactions", tx.as_str()], api).await? } else { None };
    let call = source.about(call.as_deref(), "data.transaction", "hash", tx)?;
    let coin = call.as_ref().map(|call| coin(source, call)).transpose()?.flatten();
    let sighting = |place, (effect, transfers)| Sighting {
        place,
        effect,
        mined_at: None,
        transfers,
        spends: Vec::new(),
    };
    let Some(receipt) = receipt else {
        return Ok(
            call.map(|_| sighting(Place::Unmined, (Effect::Plain, coin.into_iter().collect())))
        );
    };
    if needs_call && call.is_none() {
        return Err(ProviderError::unavailable(
            "the provider has the receipt but not the transaction",
        ));
    }
    let block = quantity(&receipt, "blockNumber").ok_or_else(|| missing("blockNumber"))?;
    let asked = call.as_ref().and_then(|call| {
        let input = hex::decode(call.text("input")?.strip_prefix("0x")?).ok()?;
        token_call(
            source,
            "call",
            source.address_at(call, "from"),
            &source.address_at(call, "to")?,
            &input,
        )
    });
    // A call says what was asked; only a log says what was done.
    let tokens = logs.unwrap_or_else(|| asked.into_iter().map(unconfirmed).collect());
    let transfers = coin.into_iter().chain(tokens);
    let is_call =
        call.as_ref().and_then(|call| call.text("input")).is_some_and(|input| input.len() > 2);
    let effect = if is_call { Effect::Call } else { Effect::Plain };
    let result = match receipt.text("status").as_deref() {
        Some("0x1" | "1" | "true") => (effect, transfers.collect()),
        Some("0x0" | "0" | "false") => (Effect::Failed, Vec::new()),
        _ => (effect, transfers.map(unconfirmed).collect()),
    };
    Ok(Some(sighting(Place::Block(block), result)))
}

fn coin(source: &Chaingateway, call: &Object<'_>) -> Result<Option<Transfer>, ProviderError> {
    let (Some(asset), Some(to)) = (source.asset(None), source.address_at(call, "to")) else {
        return Ok(None);
    };
    let from = source.address_at(call, "from");
    if let Some(wei) = call.text("value").and_then(|value| word(&value)) {
        return Ok(source.transfer(
            "value",
            from,
            to,
            asset,
            Amount::from_word(wei, asset.decimals),
        ));
    }
    // The specification shows the decoded form, in whole coins, under this path too. It may give
    // a token's recipient and amount in the same fields, so it must name the coin.
    if source.address_at(call, "contractaddress").is_some_and(|contract| contract != to) {
        return Ok(None);
    }
    let is_coin = source.network.coin.iter().any(|name| call.is("type", name));
    let transfer = source.transfer("value", from, to, asset, call.require("amount")?);
    Ok(if is_coin { transfer } else { transfer.map(unconfirmed) })
}

/// The listed tokens' transfers, or `None` if the logs are not as a node gives them. An empty list
/// proves nothing either: the provider has never shown any other.
///
/// A position counts within the receipt: `logIndex` counts within the block, and changes when the
/// transaction is mined again.
fn logged(source: &Chaingateway, receipt: &Object<'_>) -> Option<Vec<Transfer>> {
    let mut transfers = Vec::new();
    for (position, log) in
        receipt.array("logs").filter(|logs| !logs.is_empty())?.into_iter().enumerate()
    {
        let log = Object::parse(log.get().as_bytes()).ok()?;
        let Some(asset) = source.asset(Some(&source.address_at(&log, "address")?)) else {
            continue;
        };
        let topics: Vec<String> = serde_json::from_str(log.raw("topics")?.get()).ok()?;
        if let [topic, from, to] = &topics[..]
            && topic.eq_ignore_ascii_case(TRANSFER_TOPIC)
            && !log.is("removed", "true")
        {
            let amount = Amount::from_word(word(&log.text("data")?)?, asset.decimals);
            let (from, to) = (account(source, &word(from)?), account(source, &word(to)?));
            transfers.extend(source.transfer(position, Some(from), to, asset, amount));
        }
    }
    Some(transfers)
}

/// The transfer that a direct call to a listed token asks for. Tron's calls have the same form.
pub fn token_call(
    source: &Chaingateway,
    position: impl ToString,
    caller: Option<Address>,
    contract: &Address,
    input: &[u8],
) -> Option<Transfer> {
    let asset = source.asset(Some(contract))?;
    let (selector, arguments) = input.split_first_chunk()?;
    let (from, to, amount) = match (*selector, arguments.as_chunks().0) {
        (TRANSFER, [to, amount, ..]) => (caller, to, amount),
        (TRANSFER_FROM, [from, to, amount, ..]) => (Some(account(source, from)), to, amount),
        _ => return None,
    };
    source.transfer(
        position,
        from,
        account(source, to),
        asset,
        Amount::from_word(*amount, asset.decimals),
    )
}

fn account(source: &Chaingateway, word: &Word) -> Address {
    source.network.account(&std::array::from_fn(|at| word[12 + at]))
}

/// `0x` and up to 64 hex digits.
fn word(text: &str) -> Option<Word> {
    let digits = text.strip_prefix("0x").filter(|digits| !digits.is_empty())?;
    hex::decode(format!("{digits:0>64}")).ok()?.try_into().ok()
}
