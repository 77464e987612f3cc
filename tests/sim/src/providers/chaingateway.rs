//! Chaingateway's notifications and REST API, over an Ethereum node's own data.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Question;
use super::webhooks::{Sender, Webhook};
use crate::faults::Fault;
use crate::scenario::chain::{
    Asset, BLOCK_TIME, Chain, FIRST_BLOCK, Mining, Transfer, address, height, txid,
};
use crate::scheduler::{MINUTE, Millis, SECOND};
use crate::world::{World, time};

const TRANSFER_TOPIC: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
/// The contract through which tokens are paid.
const PAYROLL: &str = "0x00000000000000000000000000000000000ba7c4";
/// Fewer than the real fifteen, so that small scenarios have pages.
const PER_PAGE: usize = 2;

/// One transfer in one block, as the provider reports it.
#[derive(Clone, Copy)]
pub struct Notification {
    at: Millis,
    transaction: usize,
    transfer: Transfer,
    pub has_failed: bool,
}

/// Oldest first.
pub fn notifications(chain: &Chain) -> Vec<Notification> {
    let mut all = Vec::new();
    for (transaction, minings) in chain.transactions.iter().map(|t| &t.minings).enumerate() {
        for Mining { at, transfers, .. } in minings {
            all.extend(transfers.iter().map(|&transfer| Notification {
                at: at + SECOND,
                transaction,
                transfer,
                has_failed: false,
            }));
        }
    }
    all.sort_by_key(|notification| notification.at);
    all
}

impl Notification {
    /// The fields that a webhook and a list's row share.
    fn fields(&self, number: usize) -> String {
        let asset = self.transfer.asset;
        format!(
            r#""id":"00000000-0000-4000-8000-{number:012}","webhook_id":"00000000-0000-4000-8000-0000000000aa","from":"{}","to":"{}","blocknumber":"{}","tokenid":null,"type":"{}","contractaddress":{},"txid":"{}""#,
            self.transfer.sender(),
            address(self.transfer.to),
            height(self.at),
            if asset == Asset::Coin { "ETH" } else { "ERC20" },
            json!(asset.contract()),
            txid(self.transaction),
        )
    }

    fn webhook(&self, number: usize) -> Webhook {
        let datetime = time(self.at).to_string()[..19].replace('T', " ");
        let amount = self.transfer.asset.decimal(self.transfer.units);
        let body =
            format!(r#"{{{},"datetime":"{datetime}","amount":{amount}}}"#, self.fields(number));
        let (sender, id) = (Sender::Chain(number), txid(self.transaction));
        Webhook { sender, id, body, is_authentic: true }
    }

    fn row(&self, number: usize) -> String {
        format!(
            r#"{{{},"amount":null,"success":{},"network":"testnet","blockchain":"ethereum","created_at":"{}"}}"#,
            self.fields(number),
            !self.has_failed,
            time(self.at),
        )
    }
}

impl World {
    pub(super) fn send_notifications(self: &Arc<Self>) {
        for (number, notification) in self.providers.notifications.get().iter().enumerate() {
            self.spawn_at(notification.at, move |world| async move { world.notify(number) });
        }
    }

    fn notify(self: &Arc<Self>, number: usize) {
        let truth = self.providers.notifications.get()[number];
        if self.strikes(Fault::BodyLies) {
            let addresses = self.scenario.chain.as_ref().map_or(1, |chain| chain.addresses.len());
            let to = self.random() as usize % addresses;
            let transfer = Transfer { to, asset: Asset::Token, units: 1 << 40, is_top_up: false };
            let lie = Notification { at: -10 * MINUTE, transfer, ..truth };
            self.post(lie.webhook(number), self.pick(&[50, 3 * MINUTE]));
        }
        if self.strikes(Fault::WebhookForged) {
            self.post(Webhook { is_authentic: false, ..truth.webhook(number) }, 100);
        }
        self.mistreat(truth.webhook(number));
    }
}

pub fn answer(question: &Question<'_>, chain: &Chain) -> (u16, String) {
    let world = question.world;
    let data = match question.path[..] {
        ["webhooks", "notifications"] => return (200, list(question, chain, false)),
        ["webhooks", "notifications", "failed"] => return (200, list(question, chain, true)),
        ["webhooks", "notifications", id, "retry"] => retry(world, id),
        ["webhooks"] => Some(json!({"ipns": [{"id": "subscription", "is_active": true}]})),
        ["blocks", "number"] => Some(json!(height(question.as_of))),
        ["blocks", number] => number.parse::<i64>().ok().map(|number| {
            let seconds = time((number - FIRST_BLOCK) * BLOCK_TIME).seconds();
            json!({"number": format!("{number:#x}"), "timestamp": format!("{seconds:#x}")})
        }),
        ["balances", owner] => Some(balance(question, chain, owner, Asset::Coin)),
        ["balances", owner, "erc20", _] => Some(balance(question, chain, owner, Asset::Token)),
        ["transactions", hash] => transaction(question, chain, hash, false),
        ["transactions", hash, "receipt"] => transaction(question, chain, hash, true),
        _ => return (404, "{}".into()),
    };
    match data {
        Some(data) => (200, format!(r#"{{"status":200,"ok":true,"message":"","data":{data}}}"#)),
        None => (422, r#"{"status":422,"ok":false,"message":"transaction not found"}"#.into()),
    }
}

fn list(question: &Question<'_>, chain: &Chain, only_failed: bool) -> String {
    let all = question.world.providers.notifications.get();
    let is_listed = |n: &Notification| n.at <= question.as_of && (n.has_failed || !only_failed);
    let mut rows: Vec<_> = all.iter().enumerate().filter(|(_, n)| is_listed(n)).collect();
    if chain.lists_newest_first {
        rows.reverse();
    }
    let page: usize = question.parameter("page").and_then(|page| page.parse().ok()).unwrap_or(1);
    let shown = rows.chunks(PER_PAGE).nth(page - 1).unwrap_or_default();
    let shown: Vec<String> = shown.iter().map(|(number, row)| row.row(*number)).collect();
    format!(
        r#"{{"status":200,"ok":true,"current_page":{page},"last_page":{},"per_page":{PER_PAGE},"data":[{}]}}"#,
        rows.len().div_ceil(PER_PAGE).max(1),
        shown.join(","),
    )
}

fn retry(world: &Arc<World>, id: &str) -> Option<Value> {
    let number: usize = id.rsplit('-').next()?.parse().ok()?;
    world.providers.notifications.get().get_mut(number)?.has_failed = false;
    world.reach("chain: a failed notification was sent again");
    world.notify(number);
    Some(json!([]))
}

fn balance(question: &Question<'_>, chain: &Chain, owner: &str, asset: Asset) -> Value {
    let mined = chain.transactions.iter().filter_map(|t| t.mining_at(question.as_of));
    let transfers = mined.filter(|mining| mining.succeeds).flat_map(|mining| &mining.transfers);
    let held = transfers.filter(|t| t.asset == asset && address(t.to) == owner);
    json!(asset.decimal(held.map(|transfer| transfer.units).sum()))
}

/// A node that lags lacks the newest blocks, but shows none that the chain has dropped: whoever
/// reads a chain through one provider must believe its nodes that far.
fn transaction(question: &Question<'_>, chain: &Chain, hash: &str, receipt: bool) -> Option<Value> {
    let index = (0..chain.transactions.len()).find(|index| txid(*index) == hash)?;
    let transaction = &chain.transactions[index];
    let mining = transaction.mining_at(question.world.now()).filter(|m| m.at <= question.as_of);
    if receipt {
        return Some(json!({"transaction": self::receipt(hash, mining?)}));
    }
    let transfers =
        &mining.or(transaction.stays_in_pool.then(|| &transaction.minings[0]))?.transfers;
    let coin = transfers.iter().find(|transfer| transfer.asset == Asset::Coin);
    Some(json!({"transaction": {
        "hash": hash,
        "from": coin.unwrap_or(&transfers[0]).sender(),
        "to": coin.map_or(PAYROLL.into(), |coin| address(coin.to)),
        "value": format!("{:#x}", coin.map_or(0, |coin| coin.units)),
        "input": if coin.is_some() && transfers.len() == 1 { "0x" } else { "0x1e89d545" },
        "blockNumber": mining.map(|mining| format!("{:#x}", height(mining.at))),
    }}))
}

fn receipt(hash: &str, mining: &Mining) -> Value {
    let (block, word) = (height(mining.at), |address: &str| format!("0x{:0>64}", &address[2..]));
    let log = |(position, transfer): (i64, &Transfer)| {
        Some(json!({
            "address": transfer.asset.contract()?,
            "topics": [TRANSFER_TOPIC, word(transfer.sender()), word(&address(transfer.to))],
            "data": format!("0x{:064x}", transfer.units),
            // It counts within the block, so it differs in the next.
            "logIndex": format!("{:#x}", block % 16 + position),
            "removed": false,
        }))
    };
    let logs: Vec<Value> =
        (0..).zip(&mining.transfers).filter(|_| mining.succeeds).filter_map(log).collect();
    json!({
        "transactionHash": hash,
        "blockNumber": format!("{block:#x}"),
        "status": if mining.succeeds { "0x1" } else { "0x0" },
        "logs": logs,
    })
}
