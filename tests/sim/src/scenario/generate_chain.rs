//! Draws a chain: its addresses, the transactions that pay them, and its reorganisations.

use super::chain::{
    Address, Asset, BLOCK_TIME, Chain, DUST, Holder, Mining, Transaction, Transfer, Units,
};
use super::generate::Draw;
use super::{Millis, SECOND};

const PRICE: Units = 24_000_002;

impl Draw {
    pub(super) fn chain(&mut self) -> Chain {
        let confirmations = self.pick(&[2, 3, 3, 6]);
        let addresses: Vec<_> = (0..self.pick(&[1, 1, 2, 3])).map(|_| self.address()).collect();
        let transactions = (0..self.pick(&[1, 1, 1, 2, 3]))
            .map(|_| self.transaction(addresses.len(), confirmations))
            .collect();
        Chain { confirmations, lists_newest_first: self.one_in(2), addresses, transactions }
    }

    fn address(&mut self) -> Address {
        let order = Holder::Order(PRICE);
        let holder = self.pick(&[order, order, Holder::Account(0), Holder::Account(1)]);
        // Some are bound just as a block is notified.
        let (with_a_block, any_time) = (self.blocks(1, 6) + SECOND, self.seconds(1, 150));
        let at = self.pick(&[0, 0, with_a_block, any_time]);
        Address { holder, bound_at: (!self.one_in(12)).then_some(at) }
    }

    fn blocks(&mut self, least: i64, most: i64) -> Millis {
        self.seconds(least, most) / SECOND * BLOCK_TIME
    }

    fn transaction(&mut self, addresses: usize, confirmations: i64) -> Transaction {
        let mut tokens: Vec<_> =
            (0..self.pick(&[0, 1, 1, 1, 2, 3])).map(|_| self.token(addresses)).collect();
        let coin = (tokens.is_empty() || self.one_in(10)).then(|| Transfer {
            asset: Asset::Coin,
            units: 20_000_000_000_000_000_001,
            ..self.token(addresses)
        });
        let (mut at, mut minings) = (self.blocks(1, 4), Vec::new());
        loop {
            let shallow_for = (confirmations - 1) * BLOCK_TIME / SECOND;
            let dropped_at = self.one_in(3).then(|| at + self.seconds(2, shallow_for - 1));
            let transfers = tokens.iter().copied().chain(coin).collect();
            minings.push(Mining { at, dropped_at, succeeds: !self.one_in(12), transfers });
            let Some(dropped_at) = dropped_at.filter(|_| !self.one_in(3)) else { break };
            at = dropped_at - dropped_at % BLOCK_TIME + self.blocks(1, 3);
            if !tokens.is_empty() && self.one_in(4) {
                tokens[0] = self.token(addresses);
            }
        }
        Transaction { minings, stays_in_pool: self.one_in(2) }
    }

    fn token(&mut self, addresses: usize) -> Transfer {
        let units = [PRICE, PRICE, PRICE, PRICE, PRICE / 2, PRICE / 2, PRICE - 1, DUST - 1, 0];
        Transfer {
            to: self.index(addresses),
            asset: if self.one_in(12) { Asset::LookAlike } else { Asset::Token },
            units: self.pick(&units),
            is_top_up: self.one_in(20),
        }
    }
}
