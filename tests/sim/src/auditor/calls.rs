//! Promises 2 and 3: each call to the shop was the only one, and was paid for.

use serde_json::Value;

use super::money::{Age, Taken, cents, listed, pays};
use super::{Case, Check, require};
use crate::history::{Answer, Call, History};
use crate::scenario::{Ask, MAX_LAG, Millis, Provider, Scenario, Terms};

pub fn once(id: &str, calls: &[(&Call, &Value)], scenario: &Scenario, history: &History) -> Check {
    for (number, (earlier, _)) in calls.iter().enumerate() {
        for (later, _) in &calls[number + 1..] {
            let at = later.began_at;
            require(later.key == earlier.key, 2, || format!("{id} has two keys"))?;
            if earlier.answer.may_have_acted() {
                require(scenario.idempotent, 2, || {
                    format!("{id}: the plain shop was called again at {at}")
                })?;
                require(later.body == earlier.body, 2, || {
                    format!("{id}: the body changed at {at}")
                })?;
            }
            // Only a lease that ran out lets another call overlap this one or ignore its answer.
            let is_retry = matches!(earlier.answer, Answer::NotDone | Answer::Unknown);
            let is_in_turn = is_retry && earlier.ended_at <= at;
            require(is_in_turn || history.leases_endangered.contains(id), 2, || {
                format!("{id}: the call at {at} ignored the lease or the answer of the one before")
            })?;
        }
    }
    Ok(())
}

pub fn paid_for(case: &Case<'_>) -> Check {
    let id = &case.id;
    for (call, data) in &case.calls {
        let at = call.began_at;
        let finals = data["payments"].as_array().into_iter().flatten();
        for shown in finals.filter(|shown| shown["state"] == "final") {
            let is_true = case.payments.iter().any(|taken| {
                shown["id"] == taken.id
                    && taken.payment.final_at().is_some_and(|final_at| final_at <= at)
                    && cents(&shown["amount"]) == taken.payment.cents
            });
            require(is_true, 3, || format!("{id}: the call at {at} claims {shown}"))?;
            // "Money final before [the start] holds `before_start`", whatever else was paid.
            let is_old =
                |t: &Taken<'_>| shown["id"] == t.id && t.age(case.scenario, at) == Age::Old;
            require(!case.payments.iter().any(is_old), 2, || {
                format!("{id}: the call at {at} was made in spite of the old {shown}")
            })?;
        }
        let is_canceled = case.is_canceled() && call.answer.may_have_acted();
        require(!is_canceled, 3, || format!("{id} was both canceled and fulfilled"))?;
        let is_paid = terms_in_force(case, call).into_iter().any(|(terms, by)| {
            let money = case.payments.iter().filter(|taken| {
                taken.payment.final_at().is_some_and(|final_at| final_at <= by)
                    && taken.age(case.scenario, at) != Age::Old
                    && taken.is_late(terms) != Some(true)
            });
            let money: Vec<_> =
                money.map(|taken| (taken.payment, known_net(taken, data))).collect();
            pays(case.scenario, terms, &money)
        });
        require(is_paid, 3, || format!("{id}: the call at {at} was not paid for"))?;
    }
    Ok(())
}

/// The terms by which `call` may have been judged, each with the time by which the money had to be
/// final. The orders API refuses an amendment "once the shop has been called", so the last one that
/// it accepted binds every call that may have taken effect.
fn terms_in_force<'a>(case: &'a Case<'_>, call: &Call) -> Vec<(Option<&'a Terms>, Millis)> {
    let now = call.began_at;
    if !call.answer.may_have_acted() {
        let asked = case.scenario.orders[case.index].requests.iter().filter(|(at, _)| *at <= now);
        let terms =
            asked.map(|(_, ask)| if let Ask::Terms(terms) = ask { Some(terms) } else { None });
        return terms.chain([None]).map(|terms| (terms, now)).collect();
    }
    match case.terms()[..] {
        [] => vec![(None, now)],
        // An order that is "not registered" is fulfilled, and a registration may come second.
        [(answered_at, terms)] => vec![(Some(terms), now), (None, now.min(answered_at))],
        [.., (_, terms)] => vec![(Some(terms), now)],
    }
}

/// A payment less what paylatch cannot have missed: the deductions that the call itself shows, or
/// those that the provider showed from the first time it was asked. Any later one may have been on
/// its way, for which the design has `reversed`.
fn known_net(taken: &Taken<'_>, data: &Value) -> u64 {
    let shown =
        listed(data, &taken.id).map_or(0, |p| cents(&p["refunded"]) + cents(&p["disputed"]));
    // A Stripe charge betrays a first refund or dispute that a lagging list leaves out.
    let is_betrayed =
        taken.payment.provider() == Provider::Stripe && taken.payment.deductions.len() == 1;
    let lag =
        if taken.reads.lagged || (taken.reads.list_lagged && !is_betrayed) { MAX_LAG } else { 0 };
    let first_read = taken.reads.first_at.unwrap_or(Millis::MAX) - lag;
    taken.payment.cents.saturating_sub(shown.max(taken.deducted(|d| d.made_at <= first_read)))
}
