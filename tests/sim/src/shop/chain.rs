//! The shop's dealings on a chain: it binds addresses, and reads back what they were paid.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::Method;
use serde_json::json;

use crate::scenario::chain::{Asset, Holder, account_id, address, invoice_id, transfer_id};
use crate::world::World;

impl World {
    pub fn bind_addresses(self: &Arc<Self>) {
        let addresses = self.scenario.chain.iter().flat_map(|chain| &chain.addresses);
        for (index, &planned) in addresses.enumerate() {
            let Some(at) = planned.bound_at else { continue };
            self.spawn_at(at + self.span(0..=400), move |world| world.bind(index, planned.holder));
        }
    }

    async fn bind(self: Arc<Self>, index: usize, holder: Holder) {
        let (path, body) = match holder {
            Holder::Order(price) => {
                let accept = json!({
                    "amount": Asset::Token.decimal(price),
                    "currency": Asset::Token.currency(),
                    "source": "eth",
                    "address": address(index),
                });
                (format!("/orders/{}", invoice_id(index)), json!({"accept": [accept]}).to_string())
            }
            Holder::Account(account) => {
                let (account, address) = (account_id(account), address(index));
                (format!("/accounts/{account}/addresses/eth/{address}"), String::new())
            }
        };
        let answer = self.insist((Method::PUT, &path), None, &body).await;
        assert!(answer.status().is_success(), "a free address was refused: {}", answer.body());
    }

    /// Reads every account, and every order that a transfer in any block could have made.
    pub async fn inspect_chain(self: &Arc<Self>) {
        let Some(chain) = &self.scenario.chain else { return };
        let (mut orders, mut accounts) = (BTreeSet::new(), BTreeSet::new());
        for (index, address) in chain.addresses.iter().enumerate() {
            match address.holder {
                Holder::Order(_) => orders.insert(invoice_id(index)),
                Holder::Account(account) => accounts.insert(account),
            };
        }
        for (index, transaction) in chain.transactions.iter().enumerate() {
            let all = transaction.minings.iter().flat_map(|m| m.transfers.iter().enumerate());
            let deposits =
                all.filter(|(_, t)| matches!(chain.addresses[t.to].holder, Holder::Account(_)));
            orders.extend(deposits.map(|(position, t)| transfer_id(index, position, t)));
        }
        let mut shown = BTreeMap::new();
        for id in orders {
            let order = self.show(&format!("/orders/{id}")).await;
            shown.insert(id, order.unwrap_or_default());
        }
        self.history.get().chain_orders = shown;
        for index in accounts {
            let account = self.show(&format!("/accounts/{}", account_id(index))).await;
            self.history.get().accounts.insert(index, account.unwrap_or_default());
        }
    }
}
