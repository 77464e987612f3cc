//! What really happens on an EVM chain, and whose addresses it pays.

use super::{Millis, SECOND};

pub const BLOCK_TIME: Millis = 12 * SECOND;
/// The chain's height at the install.
pub const FIRST_BLOCK: i64 = 21_000_000;
/// The token's `min_amount`.
pub const DUST: Units = 10_000;

/// An asset's smallest units.
pub type Units = u128;

#[derive(Clone, Debug)]
pub struct Chain {
    pub confirmations: i64,
    /// The order of the provider's lists, which it does not document.
    pub lists_newest_first: bool,
    pub addresses: Vec<Address>,
    pub transactions: Vec<Transaction>,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub holder: Holder,
    /// When the shop binds it, if ever.
    pub bound_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// An order of its own, priced in the token.
    Order(Units),
    Account(usize),
}

#[derive(Clone, Debug)]
pub struct Transaction {
    /// In order of time. All but the last are dropped.
    pub minings: Vec<Mining>,
    /// Whether the nodes still know it while it is in no block.
    pub stays_in_pool: bool,
}

/// A transaction's stay in one block.
#[derive(Clone, Debug)]
pub struct Mining {
    /// A multiple of [`BLOCK_TIME`].
    pub at: Millis,
    /// When a reorganisation drops the block: always before it has its confirmations.
    pub dropped_at: Option<Millis>,
    /// If not, it is notified all the same, and moves nothing.
    pub succeeds: bool,
    /// A contract may pay differently in another block. The coin, if any, is last and stays.
    pub transfers: Vec<Transfer>,
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// An index into the chain's addresses.
    pub to: usize,
    pub asset: Asset,
    pub units: Units,
    /// Sent by the wallet in `ignore_from`.
    pub is_top_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asset {
    Coin,
    Token,
    /// An unlisted contract that calls itself by the token's name.
    LookAlike,
}

impl Asset {
    pub fn currency(self) -> &'static str {
        if self == Self::Coin { "ETH" } else { "USDT" }
    }

    pub fn decimals(self) -> usize {
        if self == Self::Coin { 18 } else { 6 }
    }

    pub fn contract(self) -> Option<String> {
        (self != Self::Coin).then(|| format!("0x{:040x}", 0xc0de0 + self as u32))
    }

    /// In whole units.
    pub fn decimal(self, units: Units) -> String {
        let (places, one) = (self.decimals(), Units::pow(10, self.decimals() as u32));
        format!("{}.{:0places$}", units / one, units % one)
    }
}

impl Transfer {
    pub fn sender(&self) -> &'static str {
        if self.is_top_up { GAS_WALLET } else { "0x000000000000000000000000000000000000beef" }
    }
}

impl Transaction {
    pub fn mining_at(&self, at: Millis) -> Option<&Mining> {
        self.minings.iter().find(|m| (m.at..m.dropped_at.unwrap_or(Millis::MAX)).contains(&at))
    }
}

impl Chain {
    pub fn final_at(&self, mining: &Mining) -> Millis {
        mining.at + (self.confirmations - 1) * BLOCK_TIME
    }

    pub(super) fn times(&self) -> impl Iterator<Item = Millis> {
        let minings = self.transactions.iter().flat_map(|transaction| &transaction.minings);
        minings.map(|m| self.final_at(m)).chain(self.addresses.iter().filter_map(|a| a.bound_at))
    }
}

pub const GAS_WALLET: &str = "0x0000000000000000000000000000000000000fee";

pub fn height(at: Millis) -> i64 {
    FIRST_BLOCK + at.div_euclid(BLOCK_TIME)
}

pub fn address(index: usize) -> String {
    format!("0x{:040x}", 0xadd000 + index)
}

pub fn txid(index: usize) -> String {
    format!("0x{:064x}", 0xface000 + index)
}

/// The order that the address with this index is bound to.
pub fn invoice_id(index: usize) -> String {
    format!("invoice-{index}")
}

pub fn account_id(index: usize) -> String {
    format!("account-{index}")
}

/// "Chain, transaction and transfer position."
pub fn transfer_id(transaction: usize, position: usize, transfer: &Transfer) -> String {
    let position =
        if transfer.asset == Asset::Coin { "value".into() } else { position.to_string() };
    format!("ethereum:{}:{position}", txid(transaction))
}
