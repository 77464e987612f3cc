//! A transaction over its readings, an address's ceiling, and the numbers that nodes write.

use crate::rules::chain::{Ceiling, Holder, Standing, Transfer, Transfers, transfer_id};
use crate::rules::money::{Amount, AmountError, Money};
use crate::rules::payment::State::{self, Confirmed, Final, Pending, Reverted};
use crate::rules::payment::{Moment, Observation};
use crate::rules::time::{MINUTE, Time};

const MINED_AT: Time = Time::from_seconds(1_000);

fn usdt(amount: &str) -> Money {
    Money { amount: amount.parse().unwrap(), currency: "USDT".parse().unwrap() }
}

fn observation(state: State, standing: Standing) -> Observation {
    let (tx, to) = ("0xab".parse().unwrap(), "0xd1".parse().unwrap());
    let transfer = Transfer { position: "0".into(), from: None, to, money: usdt("5"), standing };
    let holder = Holder::Account("alice".parse().unwrap());
    holder.observe(transfer_id("ethereum", &tx, "0"), &tx, &transfer, state)
}

/// Takes in one reading a minute, of which `None` lacks the transfer. Gives what each news said.
fn news(readings: &[Option<State>]) -> Vec<Observation> {
    let (mut transfers, mut news) = (Transfers::default(), Vec::new());
    for (minutes, reading) in (1..).zip(readings) {
        let current = reading.map(|state| observation(state, Standing::Payment));
        let at = MINED_AT + minutes * MINUTE;
        if transfers.read(current.into_iter().collect(), Moment::Exact(MINED_AT), at) {
            news.extend(transfers.seen.clone());
        }
    }
    news
}

#[test]
fn every_history_of_five_readings_ends_as_the_chain_last_showed_it_or_final() {
    let choices = [None, Some(Pending), Some(Confirmed), Some(Final)];
    for number in 0..4usize.pow(5) {
        let readings: Vec<_> = (0..5).map(|at| choices[number >> (2 * at) & 3]).collect();
        let mut expected: Vec<State> = (readings.iter().skip_while(|reading| reading.is_none()))
            .map(|reading| reading.unwrap_or(Reverted))
            .collect();
        expected.dedup();
        if let Some(at) = expected.iter().position(|state| *state == Final) {
            expected.truncate(at + 1);
        }
        let news = news(&readings);
        assert_eq!(news.iter().map(|seen| seen.facts.state).collect::<Vec<_>>(), expected);
        // Whichever reaches the payment last, the latest reading wins.
        let Some(latest) = news.last() else { continue };
        for earlier in &news {
            let (mut forwards, mut backwards) = (earlier.facts.clone(), latest.facts.clone());
            forwards.merge(&latest.facts);
            backwards.merge(&earlier.facts);
            assert_eq!([forwards.state, backwards.state], [latest.facts.state; 2], "{readings:?}");
        }
    }
}

#[test]
fn finality_is_dated_as_early_as_it_can_have_come() {
    let final_at = |readings| news(readings).pop().unwrap().facts.final_at.map(|at| at.time());
    assert_eq!(final_at(&[Some(Final)]), Some(MINED_AT));
    assert_eq!(
        final_at(&[Some(Confirmed), Some(Confirmed), Some(Final)]),
        Some(MINED_AT + 2 * MINUTE)
    );
}

#[test]
fn what_is_unconfirmed_is_never_final() {
    let facts = observation(Final, Standing::Unconfirmed).facts;
    assert_eq!((facts.state, facts.unconfirmed), (Confirmed, true));
}

/// Plays steps an hour apart: `id+5` is a receipt, `=5` a balance, and `~5` a balance asked for
/// straight after the step before. Less than 1 is dust.
fn surplus(steps: &str) -> Option<String> {
    let (mut ceiling, mut now) = (Ceiling::default(), MINED_AT);
    for step in steps.split_whitespace() {
        now = now + MINUTE * if step.starts_with('~') { 1 } else { 60 };
        match step.split_once('+') {
            Some((id, amount)) => ceiling.receive(&id.parse().unwrap(), &usdt(amount), now),
            None => ceiling.compare(&usdt(&step[1..]), usdt("1").amount, now, 10 * MINUTE),
        }
    }
    ceiling.surplus.values().next().map(Amount::to_string)
}

#[test]
fn a_surplus_is_what_two_looks_running_cannot_explain() {
    let many: String = (0..40).map(|id| format!("{id}+1 ")).collect();
    for (steps, expected) in [
        ("a+5 =5 =5", None),
        ("=5", None),
        ("=5 =5", Some("5")),
        ("=5 a+5 =5", None),
        ("=5 =0 =5", None),
        ("=5 =5 a+5 =5", None),
        ("=5 =5 =0", None),
        ("=0.9 =0.9", None),
        ("a+5 a+5 =10 =10", Some("5")),
        ("a+5 =0 =0", None),
        ("a+5 =2 =5 =5", Some("3")),
        ("a+5 =2 b+4 =6 =6", None),
        ("a+5 ~0 =5 =5", None),
        (&format!("{many} =40 =40"), None),
        (&format!("{many} =42 =42"), Some("2")),
    ] {
        assert_eq!(surplus(steps).as_deref(), expected, "{steps}");
    }
}

#[test]
fn a_json_number_is_read_exactly_or_refused() {
    for (text, expected) in [
        ("1.0e-5", Ok("0.000010")),
        ("1e-08", Ok("0.00000001")),
        ("2.1E+7", Ok("21000000")),
        ("0.1", Ok("0.1")),
        ("-1e-5", Err(AmountError::Negative)),
        ("1e", Err(AmountError::Malformed)),
        ("e5", Err(AmountError::Malformed)),
        ("1e1e1", Err(AmountError::Malformed)),
        ("1e999999999999", Err(AmountError::Malformed)),
        ("1e-128", Err(AmountError::TooPrecise(36))),
        ("1e127", Err(AmountError::TooLarge)),
    ] {
        assert_eq!(Amount::from_number(text).map(|a| a.to_string()), expected.map(String::from));
    }
}
