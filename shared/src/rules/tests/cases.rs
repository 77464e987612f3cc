//! One test for each kind of case. `fulfilling` means that the shop is about to be called.

use super::script::Step::{Cancel, Register};
use super::script::{
    EXPIRY, SHOP_SHIPS, Step, check, paid, paid_at, seen, shop_is_down, shop_times_out,
};
use crate::rules::payment::State::{Canceled, Confirmed, Expired, Failed, Pending, Reverted};

const ASK_25: Step = Register(&["25 USD"]);
const LATE: i64 = EXPIRY + 1;

/// Payment `a`, of exactly the price.
fn full() -> Step {
    paid("a", "25 USD")
}

#[test]
fn only_final_money_pays() {
    let a = |state| seen("a", state, "25 USD");
    check(&[ASK_25], "open");
    check(&[ASK_25, a(Pending), a(Confirmed)], "open");
    check(&[ASK_25, a(Pending), a(Confirmed), full()], "fulfilling 25 USD");
    check(&[ASK_25, a(Reverted), a(Expired), full()], "fulfilling 25 USD");
    for ended in [Failed, Reverted, Expired, Canceled] {
        check(&[ASK_25, a(Pending), a(ended)], "closed");
        check(&[ASK_25, a(ended), seen("b", Pending, "25 USD")], "open");
        check(&[ASK_25, a(ended), paid("b", "25 USD")], "fulfilling 25 USD");
    }
}

#[test]
fn a_price_fixed_by_the_shop_needs_no_registration() {
    check(&[full()], "fulfilling 25 USD");
    check(&[paid("a", "0 USD")], "fulfilling");
    check(&[full().via("strict")], "held unregistered 25 USD");
    check(&[paid("a", "0 USD").via("strict")], "held unregistered");
    check(&[full().via("strict"), ASK_25], "fulfilling 25 USD");
    check(&[full().via("strict"), Register(&[""])], "fulfilling 25 USD");
    check(&[full().via("removed")], "held unregistered 25 USD");
}

#[test]
fn a_payment_link_needs_a_registered_amount() {
    check(&[full().by_link()], "held unregistered 25 USD");
    check(&[paid("a", "0 USD").by_link()], "held unregistered");
    check(&[full().by_link(), Register(&[""])], "held unregistered 25 USD");
    check(&[full().by_link(), Register(&["USD"])], "held unregistered 25 USD");
    check(&[full().by_link(), ASK_25], "fulfilling 25 USD");
    check(&[paid("a", "1 USD").by_link(), ASK_25], "held underpaid 1 USD");
}

#[test]
fn too_little_is_held_until_the_rest_comes() {
    check(&[ASK_25, paid("a", "24.99 USD")], "held underpaid 24.99 USD");
    check(&[ASK_25, paid("a", "0 USD")], "held underpaid");
    check(&[ASK_25, paid("a", "18 USD"), seen("b", Confirmed, "7 USD")], "held underpaid 18 USD");
    check(&[ASK_25, paid("a", "18 USD"), paid("b", "7 USD")], "fulfilling 25 USD");
    check(&[ASK_25, paid("a", "13 USD"), paid("a", "13 USD")], "held underpaid 13 USD");
    let parts = [Register(&["0.3 USD"]), paid("a", "0.1 USD"), paid("b", "0.20 USD").via("strict")];
    check(&parts, "fulfilling 0.30 USD");
}

#[test]
fn too_much_fulfils_once_and_shows_the_surplus() {
    check(&[ASK_25, paid("a", "26.50 USD")], "fulfilling 26.50 USD surplus=1.50");
    check(&[ASK_25, full(), paid("b", "25 USD")], "fulfilling 50 USD surplus=25");
    check(&[full(), paid("b", "25 USD")], "fulfilling 50 USD surplus=25");
    check(&[ASK_25, full(), paid("b", "9 EUR")], "fulfilling 25 USD +9 EUR");
    let twice = [ASK_25, full(), SHOP_SHIPS, paid("b", "25 USD"), SHOP_SHIPS];
    check(&twice, "fulfilled 50 USD surplus=25 calls=1");
}

#[test]
fn another_currency_never_counts() {
    check(&[ASK_25, paid("a", "25 EUR")], "held wrong_currency 25 EUR");
    check(&[ASK_25, paid("a", "25 USDC")], "held wrong_currency 25 USDC");
    check(&[ASK_25, paid("a", "20 USD"), paid("b", "20 EUR")], "held underpaid 20 USD +20 EUR");
    check(&[Register(&["EUR"]), full()], "held wrong_currency 25 USD");
}

#[test]
fn any_one_alternative_pays_and_they_do_not_add_up() {
    const EITHER: Step = Register(&["25 USD", "23 EUR", "20 USD strict"]);
    check(&[EITHER, full()], "fulfilling 25 USD");
    check(&[EITHER, paid("a", "23 EUR")], "fulfilling 23 EUR");
    check(&[EITHER, paid("a", "20 USD").via("strict")], "fulfilling 20 USD");
    check(&[EITHER, paid("a", "20 USD")], "held underpaid 20 USD");
    check(&[EITHER, paid("a", "20 USD"), paid("b", "20 EUR")], "held underpaid 20 EUR +20 USD");
    check(&[Register(&["25 USD strict"]), full()], "held wrong_currency 25 USD");
}

#[test]
fn tolerance_is_per_order_source_and_currency() {
    let tolerant = |id, money| paid(id, money).via("tolerant");
    check(&[ASK_25, tolerant("a", "24.99 USD")], "fulfilling 24.99 USD");
    check(&[ASK_25, tolerant("a", "24.989 USD")], "held underpaid 24.989 USD");
    let halves = [ASK_25, tolerant("a", "12.49 USD"), tolerant("b", "12.49 USD")];
    check(&halves, "held underpaid 24.98 USD");
    check(&[Register(&["25 EUR"]), tolerant("a", "24.99 EUR")], "held underpaid 24.99 EUR");
    check(&[Register(&["0.01 USD"]), tolerant("a", "0 USD")], "held underpaid");
}

#[test]
fn more_money_never_unpays_an_order() {
    let nearly = paid("a", "24.99 USD").via("tolerant");
    check(&[ASK_25, nearly, paid("b", "0.001 USD")], "fulfilling 24.991 USD");
}

#[test]
fn an_uncertain_currency_must_pay_whichever_it_is() {
    let either = || paid("a", "25 USDC/USDT");
    check(&[either()], "fulfilling 25 USDC/USDT");
    check(&[Register(&["25 USDC", "25 USDT"]), either()], "fulfilling 25 USDC/USDT");
    check(&[Register(&["25 USDC"]), either()], "held wrong_currency 25 USDC/USDT");
    check(&[Register(&["25 USDC", "26 USDT"]), either()], "held wrong_currency 25 USDC/USDT");
    check(&[Register(&["25 USDC"]), either(), paid("a", "25 USDC")], "fulfilling 25 USDC");
}

#[test]
fn lateness_goes_by_when_the_payment_was_first_made() {
    check(&[ASK_25, paid_at("a", "25 USD", EXPIRY)], "fulfilling 25 USD");
    check(&[ASK_25, paid_at("a", "25 USD", LATE)], "held late 25 USD");
    check(&[ASK_25, full().final_at(LATE)], "fulfilling 25 USD");
    let detected = seen("a", Pending, "25 USD").made_at(EXPIRY);
    check(&[ASK_25, detected, paid_at("a", "25 USD", LATE)], "fulfilling 25 USD");
    check(&[ASK_25, paid("a", "18 USD"), paid_at("b", "7 USD", LATE)], "held late 25 USD");
    check(&[ASK_25, paid("a", "18 USD"), paid_at("b", "1 USD", LATE)], "held underpaid 19 USD");
    check(&[ASK_25, full(), paid_at("b", "25 USD", LATE)], "fulfilling 50 USD surplus=25");
}

#[test]
fn a_canceled_order_holds_its_money_until_that_is_given_back() {
    check(&[ASK_25, Cancel], "closed");
    check(&[Cancel, seen("a", Pending, "25 USD")], "closed");
    check(&[ASK_25, Cancel, full()], "held canceled 25 USD");
    check(&[Cancel, full(), SHOP_SHIPS], "held canceled 25 USD");
    check(&[ASK_25, Cancel, full(), full().refund("r", 0, "25")], "closed refunded=25");
}

#[test]
fn a_refund_before_the_call_holds_only_an_order_that_it_makes_short() {
    let refund = |id, stage, amount| full().refund(id, stage, amount);
    check(&[ASK_25, full(), refund("r", 0, "5")], "held refunded 20 USD refunded=5");
    check(&[full(), refund("r", 0, "5")], "held refunded 20 USD refunded=5");
    check(&[ASK_25, refund("r", 0, "5"), refund("s", 0, "20")], "held refunded refunded=25");
    check(&[ASK_25, full(), refund("r", 0, "5"), refund("r", 1, "0")], "fulfilling 25 USD");
    let other = || paid("b", "25 USD");
    check(&[ASK_25, refund("r", 0, "25"), other()], "fulfilling 25 USD refunded=25");
    check(&[ASK_25, refund("r", 0, "99"), other()], "fulfilling 25 USD refunded=25");
    check(&[ASK_25, paid("a", "9 USD").refund("r", 0, "9")], "closed refunded=9");
}

#[test]
fn a_dispute_before_the_call_holds_until_it_is_won() {
    check(&[ASK_25, full(), full().dispute(1, "25")], "held disputed disputed=25");
    check(&[ASK_25, full().dispute(1, "25"), full().dispute(2, "0")], "fulfilling 25 USD");
    let both = [ASK_25, full().refund("r", 0, "5"), full().dispute(1, "25")];
    check(&both, "held disputed refunded=5 disputed=20");
}

#[test]
fn money_from_before_the_start_ships_nothing() {
    check(&[ASK_25, paid_at("a", "25 USD", 99), SHOP_SHIPS], "held before_start 25 USD");
    check(&[ASK_25, full().made_at(99)], "fulfilling 25 USD");
}

/// Here order matters: the same refund holds an order before the call, and reverses it after.
#[test]
fn only_the_loss_of_all_money_after_a_call_reverses() {
    let (refund, dispute) = (|sum| full().refund("r", 0, sum), || full().dispute(1, "25"));
    check(&[ASK_25, full(), refund("25"), SHOP_SHIPS], "held refunded refunded=25");
    check(&[ASK_25, full(), SHOP_SHIPS, refund("25")], "reversed refunded=25 calls=1");
    check(&[ASK_25, full(), SHOP_SHIPS, refund("5")], "fulfilled 20 USD refunded=5 calls=1");
    check(&[full(), SHOP_SHIPS, dispute()], "reversed disputed=25 calls=1");
    let won = [full(), SHOP_SHIPS, dispute(), full().dispute(2, "0"), SHOP_SHIPS];
    check(&won, "fulfilled 25 USD calls=1");
    check(&[full(), shop_times_out(), refund("25"), SHOP_SHIPS], "reversed refunded=25 calls=1");
    check(&[full(), shop_is_down(), refund("25"), SHOP_SHIPS], "held refunded refunded=25 calls=1");
    check(&[paid("a", "0 USD"), SHOP_SHIPS], "fulfilled calls=1");
}

/// Here order matters: terms and cancellation bind only until the shop may have acted.
#[test]
fn the_shop_can_change_its_mind_only_until_it_is_called() {
    const ASK_30: Step = Register(&["30 USD"]);
    check(&[full(), ASK_30, SHOP_SHIPS], "held underpaid 25 USD");
    check(&[full(), shop_is_down(), ASK_30, SHOP_SHIPS], "held underpaid 25 USD calls=1");
    check(&[full(), SHOP_SHIPS, ASK_30, Cancel], "fulfilled 25 USD calls=1");
    check(&[full(), shop_is_down(), Cancel, SHOP_SHIPS], "held canceled 25 USD calls=1");
    check(&[full(), shop_times_out(), Cancel, SHOP_SHIPS], "fulfilled 25 USD calls=2");
}
