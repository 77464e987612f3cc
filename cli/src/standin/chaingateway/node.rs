//! The state of one network, and what its node says of a transaction or a block.

use std::collections::BTreeMap;

use paylatch_core::rules::time::Time;
use serde_json::{Value, json};

use super::{Body, Transaction};

const FIRST_BLOCK: u64 = 7_000_000;

pub struct Notification {
    pub body: Value,
    pub at: Time,
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Node {
    /// How many have been mined here.
    pub blocks: u64,
    /// Each with its block, if it is mined.
    pub transactions: BTreeMap<String, (Transaction, Option<u64>)>,
    block_times: BTreeMap<u64, Time>,
    /// Oldest first.
    pub notifications: Vec<Notification>,
    pub resent: Vec<Value>,
    /// An address, and whether its subscription is active.
    pub subscriptions: Vec<(String, bool)>,
    /// By address and contract.
    pub balances: BTreeMap<(String, Option<String>), String>,
}

pub fn uuid(serial: usize) -> String {
    format!("00000000-0000-4000-8000-{serial:012x}")
}

impl Node {
    pub fn height(&self) -> u64 {
        FIRST_BLOCK + self.blocks
    }

    pub fn place(&mut self, transaction: &Transaction, mined_at: Option<Time>) {
        let block = mined_at.map(|at| {
            self.blocks += 1;
            self.block_times.insert(self.height(), at);
            self.height()
        });
        self.transactions.insert(transaction.id.clone(), (transaction.clone(), block));
    }

    /// Returns the webhook's body.
    pub fn notify(&mut self, transaction: &Transaction, at: Time) -> Value {
        let mut body = transaction.summary();
        body["id"] = json!(uuid(self.notifications.len() + 1));
        body["webhook_id"] = json!(uuid(0));
        body["blocknumber"] = json!(self.height().to_string());
        body["datetime"] = json!(at.to_string()[..19].replace('T', " "));
        self.notifications.push(Notification { body: body.clone(), at, has_failed: false });
        body
    }

    pub fn block(&self, chain: &str, number: u64) -> Option<Value> {
        let at = self.block_times.get(&number)?;
        Some(if chain == "tron" {
            json!({ "block_header": { "raw_data": { "number": number, "timestamp": at.millis() } } })
        } else {
            json!({ "number": format!("{number:#x}"), "timestamp": format!("{:#x}", at.seconds()) })
        })
    }

    /// The `data` of the answer at `/transactions/{id}`, followed by `view`.
    pub fn transaction(&self, id: &str, view: &[&str]) -> Option<String> {
        let (transaction, block) = self.transactions.get(id)?;
        let depth = block.map(|block| self.height() + 1 - block);
        let object = match (&transaction.body, view) {
            (Body::Evm { transaction, .. }, []) => in_block(transaction.clone(), *block),
            (Body::Evm { receipt, .. }, ["receipt"]) => evm_receipt(receipt.clone(), (*block)?),
            (Body::Tron { raw, .. }, []) => raw.clone(),
            (Body::Tron { decoded, .. }, ["decoded"]) => {
                let mut decoded = decoded.clone();
                (decoded["blocknumber"], decoded["confirmations"]) = (json!(block), json!(depth));
                decoded
            }
            (Body::Bitcoin { inputs, outputs }, ["decoded"]) => {
                let mined = block.zip(depth).map_or(String::new(), |(block, depth)| {
                    let time = self.block_times[&block].seconds();
                    format!(
                        r#","blockhash":"{block:064x}","confirmations":{depth},"blocktime":{time}"#
                    )
                });
                let outputs = bitcoin_outputs(outputs);
                return Some(format!(
                    r#"{{"txid":{{"txid":"{id}","vin":{inputs},"vout":[{outputs}]{mined}}}}}"#
                ));
            }
            _ => return None,
        };
        Some(json!({ "transaction": object }).to_string())
    }
}

fn in_block(mut object: Value, block: Option<u64>) -> Value {
    object["blockNumber"] = json!(block.map(|block| format!("{block:#x}")));
    object["blockHash"] = json!(block.map(|block| format!("{block:#066x}")));
    object
}

/// A log's index counts within its block, so it differs from one block to the next.
fn evm_receipt(mut receipt: Value, block: u64) -> Value {
    let logs = receipt["logs"].as_array_mut().into_iter().flatten();
    for (index, log) in (block % 97..).zip(logs.filter(|log| log.is_object())) {
        *log = in_block(log.take(), Some(block));
        log["logIndex"] = json!(format!("{index:#x}"));
    }
    in_block(receipt, Some(block))
}

fn bitcoin_outputs(outputs: &[(Option<String>, String)]) -> String {
    let output = |(n, (address, value)): (usize, &(Option<String>, String))| {
        let script = match address {
            Some(address) => json!({ "address": address, "type": "witness_v0_keyhash" }),
            None => json!({ "type": "nulldata" }),
        };
        format!(r#"{{"value":{value},"n":{n},"scriptPubKey":{script}}}"#)
    };
    outputs.iter().enumerate().map(output).collect::<Vec<_>>().join(",")
}
