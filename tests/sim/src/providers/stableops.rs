//! StableOps' webhook bodies and REST API.

use std::cmp::Reverse;

use super::{Event, Question, metadata};
use crate::faults::Fault;
use crate::scenario::{Payment, Provider, Stage};
use crate::scheduler::Millis;
use crate::world::{decimal, time};

fn status(stage: Stage) -> &'static str {
    match stage {
        Stage::Created => "created",
        Stage::Detected => "detected",
        Stage::Confirmed => "confirmed",
        Stage::Final => "finalized",
        Stage::Reverted => "reverted",
        Stage::Expired => "expired",
        Stage::Canceled => "canceled",
    }
}

/// The body of the event for reaching `stage`.
pub fn announcement(index: usize, stage: Stage) -> String {
    let (family, field) = match stage {
        Stage::Created => ("payment_order", "id"),
        Stage::Canceled => ("payment_order", "payment_order_id"),
        _ => ("payment", "payment_order_id"),
    };
    format!(r#"{{"type":"{family}.{}","data":{{"{field}":"po_{index}"}}}}"#, status(stage))
}

pub fn events(index: usize, payment: &Payment) -> Vec<Event> {
    let mut bodies: Vec<(Millis, String)> =
        payment.stages.iter().map(|(at, stage)| (*at, announcement(index, *stage))).collect();
    for (number, refund) in payment.deductions.iter().enumerate() {
        let end = if refund.stands { "confirmed" } else { "failed" };
        for (at, status) in [(refund.made_at, "requested"), (refund.decided_at, end)] {
            let data = format!(r#"{{"id":"re_{index}_{number}","payment_order_id":"po_{index}"}}"#);
            bodies.push((at, format!(r#"{{"type":"refund.{status}","data":{data}}}"#)));
        }
    }
    let event = |(number, (at, body))| {
        let id = format!("evt_{index}_{number}");
        Event { at, provider: Provider::StableOps, payment: index, id, body, thin: None }
    };
    bodies.into_iter().enumerate().map(event).collect()
}

pub fn answer(question: &Question<'_>) -> Option<String> {
    let (world, as_of) = (question.world, question.as_of);
    let payments = world.scenario.payments.iter().enumerate();
    let payments = payments.filter(|(_, payment)| payment.provider() == Provider::StableOps);
    let offset = question.parameter("offset").and_then(|offset| offset.parse().ok());
    let mut rows: Vec<(Millis, String)> = match question.path[..] {
        ["payment-orders", id] => {
            let (index, payment) = question.payment(id)?;
            question.record_read(index);
            return order(index, payment, as_of, true);
        }
        ["payment-orders"] => {
            let shifts = &mut *world.providers.shifts.get();
            *shifts += usize::from(offset > Some(0) && world.strikes(Fault::PageShift));
            // Only what a row says lags. Rows that came and went would shift the pages backwards.
            let made = payments.filter(|(_, payment)| payment.created_at() <= world.now());
            let row = |(index, payment): (usize, &Payment)| {
                let created_at = payment.created_at();
                Some((created_at, order(index, payment, as_of.max(created_at), false)?))
            };
            (0..*shifts)
                .rev()
                .map(|n| (Millis::MAX, stranger(n, as_of)))
                .chain(made.filter_map(row))
                .collect()
        }
        ["refunds"] => {
            let of = question.parameter("payment_order_id");
            if let Some((index, _)) = of.as_ref().and_then(|id| question.payment(id)) {
                question.record_list(index);
            }
            let wanted = payments.filter(|(i, p)| of.as_ref().is_none_or(|id| *id == p.id(*i)));
            wanted.flat_map(|(index, payment)| refunds(index, payment, as_of)).collect()
        }
        _ => return None,
    };
    rows.sort_by_key(|(created_at, _)| Reverse(*created_at));
    let rows: Vec<&String> = rows.iter().skip(offset.unwrap_or(0)).map(|(_, row)| row).collect();
    // One payment's refunds are asked for without an offset, and always fit the limit.
    let (items, has_more) = question.page(&rows, offset.is_some());
    Some(format!(r#"{{"items":[{items}],"has_more":{has_more}}}"#))
}

fn order(index: usize, payment: &Payment, as_of: Millis, with_timeline: bool) -> Option<String> {
    let mut text = format!(
        r#"{{"id":"po_{index}","merchant_order_id":"attempt-{index}","amount":"{amount}0003","requested_amount":"{amount}","settlement_asset":"{}","status":"{}","metadata":{},"created_at":"{}""#,
        payment.currency,
        status(payment.stage_at(as_of)?),
        metadata(payment),
        time(payment.created_at()),
        amount = decimal(payment.cents),
    );
    if with_timeline {
        let mut from = String::from("null");
        let entry = |(at, stage): &(Millis, Stage)| {
            let from = std::mem::replace(&mut from, format!("\"{}\"", status(*stage)));
            format!(r#"{{"from":{from},"to":"{}","at":"{}"}}"#, status(*stage), time(*at))
        };
        let entries: Vec<_> =
            payment.stages.iter().filter(|(at, _)| *at <= as_of).map(entry).collect();
        text += &format!(r#","timeline":[{}]"#, entries.join(","));
    }
    Some(text + "}")
}

/// A new payment order of another shop.
fn stranger(number: usize, at: Millis) -> String {
    format!(r#"{{"id":"other_{number}","status":"created","created_at":"{}"}}"#, time(at))
}

fn refunds(index: usize, payment: &Payment, as_of: Millis) -> Vec<(Millis, String)> {
    let made = payment.deductions.iter().enumerate().filter(|(_, refund)| refund.made_at <= as_of);
    made.map(|(number, refund)| {
        let status = match (refund.decided_at <= as_of, refund.stands) {
            (false, _) => "requested",
            (true, true) => "confirmed",
            (true, false) => "failed",
        };
        let row = format!(
            r#"{{"id":"re_{index}_{number}","payment_order_id":"po_{index}","status":"{status}","amount":"{}","created_at":"{}"}}"#,
            decimal(refund.cents),
            time(refund.made_at),
        );
        (refund.made_at, row)
    })
    .collect()
}
