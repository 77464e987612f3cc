//! Scenarios written by hand: faults that the simulator has found, and cases too rare to leave to
//! chance. Each runs under many dice, so none depends on one seed.

use paylatch_core::rules::ledger::INLINE_SHARES;
use paylatch_sim::campaign::explore;
use paylatch_sim::faults::{Fault, Odds};
use paylatch_sim::scenario::chain::{
    Address, Asset, BLOCK_TIME, Chain, Holder, Mining, Transaction, Transfer, Units,
};
use paylatch_sim::scenario::{
    Accept, Ask, Channel, Deduction, HOUR, MINUTE, Millis, Order, Party, Payment, Redeploy, SECOND,
    Scenario, Stage, Terms,
};

/// Requires that no promise breaks, and that some schedule takes `branch`.
#[track_caller]
fn check(scenario: Scenario, schedules: u64, branch: &str) {
    let summary = explore(0..schedules, true, |_| scenario.clone());
    assert_eq!(summary.violations, []);
    assert!(summary.coverage.reached(branch) > 0, "no schedule reached {branch:?}");
}

fn paid(channel: Channel, at: Millis) -> Payment {
    let currency = if channel == Channel::PaymentOrder { "USDC" } else { "USD" };
    let stages = vec![(at, Stage::Created), (at, Stage::Final)];
    let deductions = Vec::new();
    Payment { channel, order: Some(0), foreign: false, cents: 100, currency, stages, deductions }
}

fn one_order(payments: Vec<Payment>, faults: &[(Fault, u16)]) -> Scenario {
    let odds = faults.iter().fold(Odds::default(), |all, (fault, odds)| all.with(*fault, *odds));
    Scenario { payments, orders: vec![Order::default()], odds, ..Scenario::default() }
}

/// The charge said `disputed`, the list of disputes lagged behind it, and the order shipped.
#[test]
fn a_disputed_charge_ships_nothing_while_its_dispute_is_not_yet_listed() {
    let at = 5 * SECOND;
    let dispute =
        Deduction { is_dispute: true, cents: 100, made_at: at, decided_at: at, stands: true };
    let payment = Payment { deductions: vec![dispute], ..paid(Channel::Intent, at) };
    let faults = [(Fault::ProviderStale, 400), (Fault::WebhookLost, 500)];
    check(one_order(vec![payment], &faults), 300, "end: held disputed");
}

#[test]
fn a_plain_shop_is_not_called_again_after_its_caller_froze_or_crashed() {
    let faults = [(Fault::CallerFreeze, 600), (Fault::CallerCrash, 300), (Fault::Overlap, 900)];
    let scenario = one_order(vec![paid(Channel::Checkout, SECOND)], &faults);
    check(scenario, 60, "end: held outcome_unknown");
}

/// The first try was throttled and the second lost its reply. It was assumed lost, so the lease ran
/// out unused and the order was held for a call that nobody had made.
#[test]
fn a_lease_whose_second_write_loses_its_reply_is_still_used() {
    let faults = [(Fault::Throttle, 150), (Fault::LostReply, 1000)];
    check(one_order(vec![paid(Channel::PaymentOrder, SECOND)], &faults), 200, "end: fulfilled");
}

/// Nothing is listed and a final payment is not followed, so only the last webhook can tell that
/// its refund failed.
#[test]
fn a_replay_under_a_later_events_id_does_not_shadow_that_event() {
    let at = 10 * MINUTE;
    let refund =
        Deduction { is_dispute: false, cents: 100, made_at: at, decided_at: 2 * at, stands: false };
    let payment = Payment { deductions: vec![refund], ..paid(Channel::PaymentOrder, SECOND) };
    let scenario = one_order(vec![payment], &[(Fault::WebhookIdTaken, 1000)]);
    check(Scenario { unlisted: true, ..scenario }, 20, "end: fulfilled");
}

#[test]
fn a_shop_that_is_down_for_days_gets_its_order_held() {
    let scenario = one_order(vec![paid(Channel::PaymentOrder, SECOND)], &[]);
    check(Scenario { outage: Some(Party::Shop), ..scenario }, 2, "end: held gave_up");
}

#[test]
fn a_payment_made_while_its_provider_was_down_for_days_is_found() {
    for channel in [Channel::PaymentOrder, Channel::Intent] {
        let scenario = one_order(vec![paid(channel, SECOND)], &[(Fault::WebhookLost, 1000)]);
        check(Scenario { outage: Some(Party::Providers), ..scenario }, 2, "end: fulfilled");
    }
}

#[test]
fn moving_since_forward_stops_an_order_that_was_being_fulfilled() {
    let scenario =
        one_order(vec![paid(Channel::PaymentOrder, SECOND)], &[(Fault::ShopFails, 1000)]);
    let redeploy = Some(Redeploy { at: MINUTE, since: 30 * SECOND });
    check(Scenario { idempotent: true, redeploy, ..scenario }, 10, "end: held before_start");
}

/// So many that some page's subtotal holds payments from both sides of the new expiry.
#[test]
fn an_earlier_expiry_discounts_late_payments_that_do_not_fit_in_the_order() {
    let (count, on_time) = (INLINE_SHARES as i64 + 32, INLINE_SHARES as i64 + 16);
    let payments = (1..=count).map(|second| paid(Channel::PaymentOrder, second * SECOND)).collect();
    let terms = |payments: i64, expires_at| {
        let cents = Some(100 * payments.unsigned_abs());
        let accept = vec![Accept { cents, currency: "USDC", provider: None }];
        Ask::Terms(Terms { accept, expires_at: Some(expires_at) })
    };
    let requests =
        vec![(0, terms(count + 1, HOUR)), (2 * MINUTE, terms(on_time + 1, on_time * SECOND))];
    let orders = vec![Order { requests, rejected: false }];
    let scenario = one_order(payments, &[(Fault::LostReply, 100)]);
    check(Scenario { orders, ..scenario }, 2, "end: held late");
}

/// A deposit of `units` in block number `block` after the install, which stays there or is dropped
/// just before the next.
fn mined(block: i64, units: Units, stays: bool) -> Mining {
    let transfers = vec![Transfer { to: 0, asset: Asset::Token, units, is_top_up: false }];
    let at = block * BLOCK_TIME;
    Mining { at, dropped_at: (!stays).then_some(at + 10 * SECOND), succeeds: true, transfers }
}

fn one_deposit(minings: Vec<Mining>, faults: &[(Fault, u16)]) -> Scenario {
    let chain = Some(Chain {
        confirmations: 2,
        lists_newest_first: true,
        addresses: vec![Address { holder: Holder::Account(0), bound_at: Some(0) }],
        transactions: vec![Transaction { minings, stays_in_pool: false }],
    });
    Scenario { chain, orders: Vec::new(), ..one_order(Vec::new(), faults) }
}

/// The receipt was read, the worker stalled while its block was dropped, and the height that it read
/// next made that block look deep.
#[test]
fn a_dropped_deposit_is_not_credited_by_a_worker_that_stalled_before_reading_the_height() {
    let scenario = one_deposit(vec![mined(1, 5_000_000, false)], &[(Fault::Freeze, 30)]);
    check(scenario, 300, "chain: a transaction was dropped for good");
}

/// The address remembered only the first amount, and called the rest unexplained for ever.
#[test]
fn a_deposit_that_is_larger_when_mined_again_explains_its_balance() {
    let scenario = one_deposit(vec![mined(1, 5_000_000, false), mined(2, 9_000_000, true)], &[]);
    check(scenario, 20, "chain: a transaction was mined again");
}

/// It had paid nothing, so it was no longer followed; and by a clock that ran ahead, the list's row
/// for its second block was older than our last news of it.
#[test]
fn a_transaction_that_pays_only_when_mined_again_is_found_in_the_list() {
    let faults = [(Fault::Skew, 1000), (Fault::WebhookLost, 500)];
    let scenario = one_deposit(vec![mined(1, 0, false), mined(2, 5_000_000, true)], &faults);
    check(scenario, 400, "chain: a transaction was mined again");
}

/// Only the reconciler sees the first payment, and nothing is registered.
#[test]
fn a_second_payment_does_not_ship_an_order_that_was_paid_before_the_start() {
    let payments = [-20 * MINUTE, 3 * MINUTE].map(|at| paid(Channel::PaymentOrder, at)).into();
    check(one_order(payments, &[(Fault::WebhookLost, 1000)]), 10, "end: held before_start");
}
