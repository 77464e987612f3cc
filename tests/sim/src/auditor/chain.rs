//! On a chain, nothing is credited before it is truly final, and in the end the credits equal the
//! final transfers, unit for unit.

use serde_json::Value;

use super::{Check, calls, require};
use crate::coverage::Coverage;
use crate::history::{Answer, Call, History};
use crate::scenario::chain::{
    Asset, Chain, DUST, Holder, Transfer, Units, account_id, invoice_id, transfer_id,
};
use crate::scenario::{Millis, Scenario};

/// A transfer to a bound address that became final, and that the design does not ignore.
struct Receipt {
    id: String,
    transfer: Transfer,
    holder: Holder,
    final_at: Millis,
    /// Its address's order, or its own id if it is a deposit.
    order: String,
}

/// Everything known about one order or deposit.
struct Credit<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    id: &'a str,
    /// Null if paylatch has never seen it.
    shown: &'a Value,
    receipts: Vec<&'a Receipt>,
    calls: Vec<(&'a Call, &'a Value)>,
}

pub fn check(
    scenario: &Scenario,
    history: &History,
    bodies: &[Value],
    coverage: &mut Coverage,
) -> Check {
    let Some(chain) = &scenario.chain else { return Ok(()) };
    let receipts = receipts(chain);
    count(chain, &receipts, coverage);
    for (id, shown) in &history.chain_orders {
        let calls = history.calls.iter().zip(bodies.iter().map(|body| &body["data"]));
        let calls = calls.filter(|(_, data)| data["order_id"] == *id).collect();
        let receipts = receipts.iter().filter(|receipt| receipt.order == *id).collect();
        let credit = Credit { scenario, history, id, shown, receipts, calls };
        calls::once(id, &credit.calls, scenario, history)?;
        credit.paid_for()?;
        credit.ending()?;
    }
    for (index, shown) in &history.accounts {
        for asset in [Asset::Coin, Asset::Token] {
            let deposits = receipts.iter().filter(|r| r.holder == Holder::Account(*index));
            let truth = sum(deposits, asset);
            require(units(&shown["totals"][asset.currency()], asset) == Some(truth), 4, || {
                format!("{} was paid {truth} of {asset:?}, but is {shown}", account_id(*index))
            })?;
        }
    }
    // Every transfer here is notified or listed, so no balance has anything to explain.
    require(history.alarms.unexplained == 0, 5, || "a balance is called unexplained".into())
}

/// "An unknown transaction is retried for a bounded time and then shown to the operator": that may
/// befall one that was notified and then vanished before paylatch first read it.
pub fn may_be_stuck(chain: &Chain) -> usize {
    let lost = chain.transactions.iter().filter(|t| t.mining_at(Millis::MAX - 1).is_none());
    lost.filter(|transaction| !transaction.stays_in_pool).count()
}

fn receipts(chain: &Chain) -> Vec<Receipt> {
    let mut receipts = Vec::new();
    for (index, transaction) in chain.transactions.iter().enumerate() {
        let lasting = transaction.minings.iter().find(|m| m.dropped_at.is_none() && m.succeeds);
        let Some(mining) = lasting else { continue };
        for (position, &transfer) in mining.transfers.iter().enumerate() {
            let address = chain.addresses[transfer.to];
            // "Unlisted tokens, chain amounts of zero or below `min_amount`, and senders in
            // `ignore_from`" are ignored; what is sent to an unbound address is kept quietly.
            let is_ignored =
                transfer.asset == Asset::LookAlike || transfer.units < DUST || transfer.is_top_up;
            if is_ignored || address.bound_at.is_none() {
                continue;
            }
            let (id, holder) = (transfer_id(index, position, &transfer), address.holder);
            let is_deposit = matches!(holder, Holder::Account(_));
            let order = if is_deposit { id.clone() } else { invoice_id(transfer.to) };
            receipts.push(Receipt {
                id,
                transfer,
                holder,
                final_at: chain.final_at(mining),
                order,
            });
        }
    }
    receipts
}

fn count(chain: &Chain, receipts: &[Receipt], coverage: &mut Coverage) {
    for transaction in &chain.transactions {
        match (transaction.mining_at(Millis::MAX - 1), transaction.minings.len()) {
            (None, _) => coverage.reach("chain: a transaction was dropped for good"),
            (_, 2..) => coverage.reach("chain: a transaction was mined again"),
            _ => {}
        }
    }
    for receipt in receipts {
        coverage.reach(match receipt.holder {
            Holder::Order(_) => "chain: a final transfer to an order",
            Holder::Account(_) => "chain: a final deposit",
        });
        if chain.addresses[receipt.transfer.to].bound_at > Some(receipt.final_at) {
            coverage.reach("chain: a transfer was final before its address was bound");
        }
    }
}

fn sum<'a>(receipts: impl Iterator<Item = &'a Receipt>, asset: Asset) -> Units {
    receipts.filter(|r| r.transfer.asset == asset).map(|receipt| receipt.transfer.units).sum()
}

/// An amount in a snapshot, where an absent one is zero. `None` if it has a part of a unit.
fn units(amount: &Value, asset: Asset) -> Option<Units> {
    let text = amount.as_str().unwrap_or("0");
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, places) = (fraction.trim_end_matches('0'), asset.decimals());
    format!("{whole}{fraction:0<places$}").parse().ok().filter(|_| fraction.len() <= places)
}

impl Credit<'_> {
    fn final_by(&self, at: Millis) -> impl Iterator<Item = &Receipt> {
        self.receipts.iter().copied().filter(move |receipt| receipt.final_at <= at)
    }

    fn is_registered(&self) -> bool {
        let mut addresses = self.scenario.chain.iter().flat_map(|c| c.addresses.iter().enumerate());
        addresses.any(|(index, address)| address.bound_at.is_some() && invoice_id(index) == self.id)
    }

    fn is_paid_by(&self, at: Millis) -> bool {
        self.final_by(at).any(|receipt| match receipt.holder {
            Holder::Order(price) => sum(self.final_by(at), Asset::Token) >= price,
            Holder::Account(_) => true,
        })
    }

    /// Whether all that `snapshot` calls final was so by `at`, and it adds that up rightly.
    fn tells_truth(&self, snapshot: &Value, at: Millis) -> bool {
        let find = |shown: &Value| {
            self.final_by(at).find(|Receipt { id, transfer, holder, .. }| {
                let account = if let Holder::Account(index) = holder {
                    Some(account_id(*index))
                } else {
                    None
                };
                shown["id"] == *id
                    && shown["currency"] == transfer.asset.currency()
                    && units(&shown["amount"], transfer.asset) == Some(transfer.units)
                    && snapshot["account_id"].as_str() == account.as_deref()
            })
        };
        let found: Option<Vec<&Receipt>> = finals(snapshot).map(find).collect();
        let asset = if snapshot["currency"] == "ETH" { Asset::Coin } else { Asset::Token };
        found.is_some_and(|found| {
            units(&snapshot["amount"], asset) == Some(sum(found.into_iter(), asset))
        })
    }

    fn paid_for(&self) -> Check {
        self.calls.iter().try_for_each(|(call, data)| {
            let at = call.began_at;
            let is_due = self.is_paid_by(at) && finals(data).next().is_some();
            require(is_due && self.tells_truth(data, at), 3, || {
                format!("{}: the call at {at} was not paid for by final money: {data}", self.id)
            })
        })
    }

    fn ending(&self) -> Check {
        let (id, shown, end) = (self.id, self.shown, Millis::MAX);
        let is_listed = |receipt: &&Receipt| finals(shown).any(|p| p["id"] == receipt.id);
        let mut payments = shown["payments"].as_array().into_iter().flatten();
        let is_whole = self.receipts.iter().all(is_listed)
            && finals(shown).count() == self.receipts.len()
            && payments.all(|payment| payment["state"] != "confirmed");
        require(is_whole && self.tells_truth(shown, end), 4, || {
            format!("{id} has {} final transfers, but shows {shown}", self.receipts.len())
        })?;
        let was_answered = |answer| self.calls.iter().any(|(call, _)| call.answer == answer);
        let status = shown["status"].as_str().unwrap_or("never seen");
        let tokens = sum(self.final_by(end), Asset::Token);
        let is_true = match (self.is_paid_by(end), status, shown["hold"].as_str()) {
            (true, "fulfilled", None) => was_answered(Answer::Done),
            // "Our crash under the lease" counts as a call of unknown outcome.
            (true, "held", Some("outcome_unknown")) => {
                !self.scenario.idempotent
                    && (was_answered(Answer::Unknown)
                        || self.history.leases_endangered.contains(id))
            }
            (false, "held", Some("underpaid")) => tokens > 0,
            (false, "held", Some("wrong_currency")) => tokens == 0 && !self.receipts.is_empty(),
            // A transfer that was reorganised away can be mined again, so it has not ended.
            (false, "open", None) => self.receipts.is_empty(),
            // But a deposit is "an order of its own" for one transfer, with no address to wait at:
            // once that is reverted, "every attempt ended with no money".
            (false, "closed", None) => {
                self.receipts.is_empty()
                    && !self.is_registered()
                    && shown["account_id"].is_string()
                    && shown["payments"][0]["state"] == "reverted"
            }
            (false, "never seen", None) => self.receipts.is_empty() && !self.is_registered(),
            _ => false,
        };
        require(is_true, 5, || format!("{id} ends {status}, hold {}", shown["hold"]))?;
        super::ending::notice(id, shown, self.scenario, self.history)
    }
}

fn finals(snapshot: &Value) -> impl Iterator<Item = &Value> {
    snapshot["payments"].as_array().into_iter().flatten().filter(|p| p["state"] == "final")
}
