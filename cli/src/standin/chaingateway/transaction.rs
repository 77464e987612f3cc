//! Transactions as each kind of node writes them, less what their block decides.

use serde_json::{Value, json};

const TRANSFER_TOPIC: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const TRANSFER_SELECTOR: &str = "a9059cbb";

#[derive(Clone, Debug)]
pub struct Transaction {
    pub id: String,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Evm {
        transaction: Value,
        receipt: Value,
    },
    Tron {
        raw: Value,
        decoded: Value,
    },
    /// An output is an address and a number's text, which no float would keep as it is.
    Bitcoin {
        inputs: Value,
        outputs: Vec<(Option<String>, String)>,
    },
}

/// In each constructor `serial` picks the hash. EVM addresses start with `0x`, and Tron's are the
/// nodes' hex, starting with `41`.
impl Transaction {
    /// One that a node has run.
    pub fn evm(transaction: Value, receipt: Value) -> Self {
        let id = transaction["hash"].as_str().unwrap_or_default().into();
        Self { id, body: Body::Evm { transaction, receipt } }
    }

    pub fn evm_coin(serial: u64, from: &str, to: &str, wei: u128) -> Self {
        Self::evm_call(serial, [from, to], wei, "", &[])
    }

    pub fn evm_token(serial: u64, contract: &str, from: &str, to: &str, units: u128) -> Self {
        let topic = |address| format!("0x{}", word(address));
        let log = json!({
            "address": contract, "topics": [TRANSFER_TOPIC, topic(from), topic(to)],
            "data": format!("0x{units:064x}"), "removed": false,
        });
        Self::evm_call(serial, [from, contract], 0, &transfer_call(to, units), &[log])
    }

    fn evm_call(
        serial: u64,
        [from, to]: [&str; 2],
        wei: u128,
        input: &str,
        logs: &[Value],
    ) -> Self {
        let hash = format!("0x{}", hash(serial));
        let (value, input) = (format!("{wei:#x}"), format!("0x{input}"));
        Self::evm(
            json!({ "hash": hash, "from": from, "to": to, "value": value, "input": input }),
            json!({ "transactionHash": hash, "from": from, "to": to, "status": "0x1", "logs": logs }),
        )
    }

    pub fn tron_coin(serial: u64, from: &str, to: &str, sun: u64) -> Self {
        let value = json!({ "amount": sun, "owner_address": from, "to_address": to });
        let amount = format!("{}.{:06}", sun / 1_000_000, sun % 1_000_000);
        let decoded = json!({ "amount": amount, "type": "Tron" });
        Self::tron(serial, "TransferContract", &value, [from, to], decoded)
    }

    /// A call to `called` that moves `contract`'s token: a direct transfer if they are the same.
    pub fn tron_token(
        serial: u64,
        [called, contract]: [&str; 2],
        from: &str,
        to: &str,
        units: u128,
    ) -> Self {
        let data = transfer_call(to, units);
        let value = json!({ "data": data, "owner_address": from, "contract_address": called });
        let (amount, contract) = (units.to_string(), tron_address(contract));
        let decoded = json!({ "amount": amount, "type": "TRC20", "contractaddress": contract });
        Self::tron(serial, "TriggerSmartContract", &value, [from, to], decoded)
    }

    fn tron(serial: u64, kind: &str, value: &Value, ends: [&str; 2], mut decoded: Value) -> Self {
        let (id, type_url) = (hash(serial), format!("type.googleapis.com/protocol.{kind}"));
        let contract =
            json!({ "type": kind, "parameter": { "value": value, "type_url": type_url } });
        let raw = json!({
            "ret": [{ "contractRet": "SUCCESS" }], "txID": id, "raw_data": { "contract": [contract] },
        });
        decoded["txid"] = json!(id);
        [decoded["from"], decoded["to"]] = ends.map(|address| json!(tron_address(address)));
        Self { id, body: Body::Tron { raw, decoded } }
    }

    /// It spends one output of `spent`. An empty address stands for an output that has none.
    pub fn bitcoin(serial: u64, spent: (&str, u32), outputs: &[(&str, &str)]) -> Self {
        let inputs = json!([{ "txid": spent.0, "vout": spent.1, "sequence": 4_294_967_293u32 }]);
        let output = |(address, value): &(&str, &str)| {
            ((!address.is_empty()).then(|| address.to_string()), value.to_string())
        };
        let outputs = outputs.iter().map(output).collect();
        Self { id: hash(serial), body: Body::Bitcoin { inputs, outputs } }
    }

    /// The fields of a notification that describe it. The provider signs none of them.
    pub(super) fn summary(&self) -> Value {
        let (from, to, kind, contract) = match &self.body {
            Body::Evm { transaction, receipt } => match receipt["logs"][0]["topics"][2].as_str() {
                Some(topic) => {
                    let to = json!(format!("0x{}", &topic[topic.len().saturating_sub(40)..]));
                    (&transaction["from"], to, json!("ERC20"), &receipt["logs"][0]["address"])
                }
                None => {
                    // No node says where a call sent coin, but the provider may.
                    let to = receipt.get("coinSentTo").unwrap_or(&transaction["to"]);
                    (&transaction["from"], to.clone(), json!("ETH"), &Value::Null)
                }
            },
            Body::Tron { decoded: one, .. } => {
                (&one["from"], one["to"].clone(), one["type"].clone(), &one["contractaddress"])
            }
            Body::Bitcoin { outputs, .. } => {
                let to = outputs.iter().find_map(|(address, _)| address.as_ref());
                (&Value::Null, json!(to), json!("BTC"), &Value::Null)
            }
        };
        json!({
            "txid": self.id, "from": from, "to": to, "type": kind, "contractaddress": contract,
            "tokenid": null, "amount": null,
        })
    }
}

/// The base58 form of an address in the nodes' hex.
pub fn tron_address(hex: &str) -> String {
    bs58::encode(hex::decode(hex).unwrap_or_default()).with_check().into_string()
}

fn hash(serial: u64) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(serial.to_be_bytes()))
}

/// Both kinds of address have two characters before the account's twenty bytes.
fn word(address: &str) -> String {
    format!("{:0>64}", &address[2..])
}

fn transfer_call(to: &str, units: u128) -> String {
    format!("{TRANSFER_SELECTOR}{}{units:064x}", word(to))
}
