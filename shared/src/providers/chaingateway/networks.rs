//! The chains that Chaingateway watches, and how each writes its addresses and hashes.

use std::time::Duration;

use crate::providers::chain::AddressError;
use crate::rules::ids::{Address, Mode, TxId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Evm,
    Tron,
    Bitcoin,
}

pub struct Network {
    pub name: &'static str,
    pub family: Family,
    /// The names of its own coin.
    pub coin: &'static [&'static str],
    /// The path segment of its token standard.
    pub tokens: &'static str,
    pub block_time: Duration,
    pub confirmations: u32,
}

const fn network(
    name: &'static str,
    family: Family,
    coin: &'static [&'static str],
    tokens: &'static str,
    block_millis: u64,
    confirmations: u32,
) -> Network {
    Network {
        name,
        family,
        coin,
        tokens,
        block_time: Duration::from_millis(block_millis),
        confirmations,
    }
}

pub static ALL: &[Network] = &[
    // Two epochs.
    network("ethereum", Family::Evm, &["ETH"], "erc20", 12_000, 64),
    network("bsc", Family::Evm, &["BNB"], "bep20", 750, 60),
    network("polygon", Family::Evm, &["POL", "MATIC"], "erc20", 2_000, 128),
    // Twenty minutes, for its batch to be posted to Ethereum and become final there.
    network("arbitrum", Family::Evm, &["ETH"], "erc20", 250, 4_800),
    // Nineteen, and one more because the provider may count the transaction's own block.
    network("tron", Family::Tron, &["TRX"], "trc20", 3_000, 20),
    network("bitcoin", Family::Bitcoin, &["BTC"], "", 600_000, 6),
];

const TRON_PREFIX: u8 = 0x41;

impl Network {
    pub fn coin_decimals(&self) -> u8 {
        match self.family {
            Family::Evm => 18,
            Family::Tron => 6,
            Family::Bitcoin => 8,
        }
    }

    /// `None` unless `text` is a 32-byte hash, so nothing else can reach a URL.
    pub fn tx(&self, text: &str) -> Option<TxId> {
        let digits = text.strip_prefix("0x").unwrap_or(text);
        let hash = hex::decode(digits).ok().filter(|hash| hash.len() == 32)?;
        let prefix = if self.family == Family::Evm { "0x" } else { "" };
        TxId::new(format!("{prefix}{}", hex::encode(hash))).ok()
    }

    pub fn address(&self, text: &str, mode: Mode) -> Result<Address, AddressError> {
        let normal = match self.family {
            Family::Evm => evm_bytes(text).map(|bytes| self.account(&bytes)),
            Family::Tron => tron_bytes(text).map(|bytes| self.account(&bytes)),
            Family::Bitcoin => bitcoin(text, mode).and_then(|text| Address::new(text).ok()),
        };
        normal.ok_or(AddressError(self.name))
    }

    /// The address of a 20-byte account, on an EVM chain or Tron.
    pub fn account(&self, bytes: &[u8; 20]) -> Address {
        let text = match self.family {
            Family::Tron => bs58::encode(bytes).with_check_version(TRON_PREFIX).into_string(),
            _ => format!("0x{}", hex::encode(bytes)),
        };
        Address::new(text).expect("an encoded account is a valid id")
    }
}

/// Mixed case is a checksum (EIP-55), and a wrong one is a typing error.
fn evm_bytes(text: &str) -> Option<[u8; 20]> {
    let digits = text.strip_prefix("0x")?;
    let address: alloy_primitives::Address = text.parse().ok()?;
    let is_mixed = digits.bytes().any(|b| b.is_ascii_lowercase())
        && digits.bytes().any(|b| b.is_ascii_uppercase());
    (!is_mixed || address.to_checksum(None) == text).then(|| address.into_array())
}

/// Base58, or the hex that Tron's nodes use.
fn tron_bytes(text: &str) -> Option<[u8; 20]> {
    let bytes = hex::decode(text).ok().or_else(|| base58(text))?;
    bytes.strip_prefix(&[TRON_PREFIX])?.try_into().ok()
}

fn base58(text: &str) -> Option<Vec<u8>> {
    // Decoding takes quadratic time.
    (text.len() <= 64).then(|| bs58::decode(text).with_check(None).into_vec().ok())?
}

/// Live mode refuses a test network's addresses.
fn bitcoin(text: &str, mode: Mode) -> Option<String> {
    if let Ok((network, _, _)) = bech32::segwit::decode(text) {
        let is_test = network.is_valid_on_testnet() || network.is_valid_on_regtest();
        return (network.is_valid_on_mainnet() || (is_test && mode == Mode::Test))
            .then(|| text.to_ascii_lowercase());
    }
    let bytes = base58(text).filter(|bytes| bytes.len() == 21)?;
    (matches!(bytes[0], 0x00 | 0x05) || (matches!(bytes[0], 0x6f | 0xc4) && mode == Mode::Test))
        .then(|| text.into())
}
