//! Stripe's events, snapshot and thin, and its REST API.

use super::{Event, Question, metadata};
use crate::scenario::{Channel, Payment, Provider, Stage};
use crate::scheduler::Millis;
use crate::world::time;

/// One payment's objects as they are at one moment.
#[derive(Clone, Copy)]
struct Objects<'a> {
    index: usize,
    payment: &'a Payment,
    stage: Stage,
    at: Millis,
}

impl<'a> Objects<'a> {
    /// An API that lags shows old versions of an object, but does not lose it.
    fn at((index, payment): (usize, &'a Payment), at: Millis) -> Self {
        Self { index, payment, stage: payment.stage_at(at).unwrap_or(Stage::Created), at }
    }

    fn intent(self, expanded: bool) -> String {
        let Self { index, payment, stage, .. } = self;
        let status = match stage {
            Stage::Created => "requires_confirmation",
            Stage::Detected => "processing",
            Stage::Confirmed => "requires_capture",
            Stage::Final => "succeeded",
            Stage::Reverted | Stage::Expired | Stage::Canceled => "canceled",
        };
        let charge = match payment.paid_at().filter(|_| stage != Stage::Created) {
            Some(at) if expanded => self.charge(at),
            Some(_) => format!("\"ch_{index}\""),
            None => "null".into(),
        };
        format!(
            r#"{{"id":"pi_{index}","object":"payment_intent","status":"{status}","amount":{},"amount_received":{},"currency":"{}","created":{},"latest_charge":{charge},"metadata":{}}}"#,
            payment.cents,
            if stage == Stage::Final { payment.cents } else { 0 },
            payment.currency.to_lowercase(),
            time(payment.created_at()).seconds(),
            if payment.channel == Channel::Intent { metadata(payment) } else { "{}".into() },
        )
    }

    fn charge(self, created_at: Millis) -> String {
        let made = || self.payment.deductions.iter().filter(|d| d.made_at <= self.at);
        let refunds = made().filter(|d| !d.is_dispute && (d.stands || self.at < d.decided_at));
        format!(
            r#"{{"id":"ch_{}","object":"charge","created":{},"amount_refunded":{},"disputed":{}}}"#,
            self.index,
            time(created_at).seconds(),
            refunds.map(|refund| refund.cents).sum::<u64>(),
            made().any(|deduction| deduction.is_dispute),
        )
    }

    fn session(self) -> Option<String> {
        let Self { index, payment, stage, .. } = self;
        let link = match payment.channel {
            Channel::Checkout => "null",
            Channel::PaymentLink => "\"plink_1\"",
            Channel::Intent | Channel::PaymentOrder => return None,
        };
        Some(format!(
            r#"{{"id":"cs_{index}","object":"checkout.session","mode":"payment","status":"{}","payment_status":"{}","payment_intent":"pi_{index}","payment_link":{link},"amount_total":{},"currency":"{}","created":{},"metadata":{}}}"#,
            if stage == Stage::Created { "open" } else { "complete" },
            if stage == Stage::Final { "paid" } else { "unpaid" },
            payment.cents,
            payment.currency.to_lowercase(),
            time(payment.created_at()).seconds(),
            metadata(payment),
        ))
    }

    /// A refund or dispute, before or after it was decided.
    fn deduction(self, number: usize, is_decided: bool) -> String {
        let (index, deduction) = (self.index, self.payment.deductions[number]);
        let (prefix, statuses) = match deduction.is_dispute {
            true => ("du", ["needs_response", "won", "lost"]),
            false => ("re", ["pending", "failed", "succeeded"]),
        };
        let status = statuses[if is_decided { 1 + usize::from(deduction.stands) } else { 0 }];
        format!(
            r#"{{"id":"{prefix}_{index}_{number}","payment_intent":"pi_{index}","amount":{},"status":"{status}"}}"#,
            deduction.cents,
        )
    }

    fn deduction_now(self, number: usize) -> Option<String> {
        let deduction = self.payment.deductions.get(number).filter(|d| d.made_at <= self.at)?;
        Some(self.deduction(number, deduction.decided_at <= self.at))
    }
}

/// Each change, as its time, the event's type and the object.
fn changes(index: usize, payment: &Payment) -> Vec<(Millis, &'static str, String)> {
    let mut changes = Vec::new();
    for (step, &(at, stage)) in payment.stages.iter().enumerate().skip(1) {
        let objects = Objects { index, payment, stage, at };
        let (kind, later_kind) = match stage {
            Stage::Detected => ("payment_intent.processing", None),
            Stage::Confirmed => ("payment_intent.amount_capturable_updated", None),
            Stage::Final => {
                ("payment_intent.succeeded", Some("checkout.session.async_payment_succeeded"))
            }
            _ => ("payment_intent.canceled", None),
        };
        changes.push((at, kind, objects.intent(false)));
        let kind = if step == 1 { Some("checkout.session.completed") } else { later_kind };
        changes.extend(kind.zip(objects.session()).map(|(kind, session)| (at, kind, session)));
    }
    for (number, deduction) in payment.deductions.iter().enumerate() {
        let objects = Objects::at((index, payment), deduction.made_at);
        let (opened, closed) = match (deduction.is_dispute, deduction.stands) {
            (true, _) => ("charge.dispute.created", "charge.dispute.closed"),
            (false, true) => ("refund.created", "refund.updated"),
            (false, false) => ("refund.created", "refund.failed"),
        };
        changes.push((deduction.made_at, opened, objects.deduction(number, false)));
        changes.push((deduction.decided_at, closed, objects.deduction(number, true)));
    }
    changes
}

pub fn events(index: usize, payment: &Payment) -> Vec<Event> {
    let event = |(number, (at, kind, object)): (usize, (Millis, &str, String))| {
        let (id, thin_id) = (format!("evt_{index}_{number}"), format!("evt_thin_{index}_{number}"));
        let body = format!(
            r#"{{"id":"{id}","object":"event","type":"{kind}","created":{},"livemode":false,"data":{{"object":{object}}}}}"#,
            time(at).seconds(),
        );
        let thin = format!(
            r#"{{"id":"{thin_id}","object":"v2.core.event","type":"v1.{kind}","created":"{}","livemode":false,"related_object":{{"id":"{}"}}}}"#,
            time(at),
            object.split('"').nth(3).expect("an object begins with its id"),
        );
        Event {
            at,
            provider: Provider::Stripe,
            payment: index,
            id,
            body,
            thin: Some((thin_id, thin)),
        }
    };
    changes(index, payment).into_iter().enumerate().map(event).collect()
}

pub fn answer(question: &Question<'_>) -> Option<String> {
    let objects = |id: &str| Some(Objects::at(question.payment(id)?, question.as_of));
    let of_intent = || objects(&question.parameter("payment_intent")?);
    let rows: Vec<String> = match question.path[..] {
        ["payment_intents", id] => {
            let objects = objects(id)?;
            question.record_read(objects.index);
            return Some(objects.intent(question.parameter("expand[]").is_some()));
        }
        ["checkout", "sessions", id] => return objects(id)?.session(),
        ["refunds" | "disputes", id] => {
            return objects(id)?.deduction_now(id.rsplit('_').next()?.parse().ok()?);
        }
        ["checkout", "sessions"] => of_intent()?.session().into_iter().collect(),
        [kind @ ("refunds" | "disputes")] => {
            let objects = of_intent()?;
            question.record_list(objects.index);
            let all = objects.payment.deductions.iter().enumerate().rev();
            let wanted = all.filter(|(_, deduction)| deduction.is_dispute == (kind == "disputes"));
            wanted.filter_map(|(number, _)| objects.deduction_now(number)).collect()
        }
        ["events"] => {
            let from: i64 = question.parameter("created[gte]")?.parse().ok()?;
            let events = question.world.providers.events.iter().rev();
            let listed = events.filter(|event| {
                let is_in_window = event.at <= question.as_of && time(event.at).seconds() >= from;
                event.provider == Provider::Stripe && is_in_window
            });
            listed.map(|event| event.body.clone()).collect()
        }
        _ => return None,
    };
    let cursor = question.parameter("starting_after").map(|id| format!(r#"{{"id":"{id}""#));
    let passed = cursor.and_then(|cursor| rows.iter().position(|row| row.starts_with(&cursor)));
    let (data, has_more) = question.page(&rows[passed.map_or(0, |at| at + 1)..], true);
    Some(format!(r#"{{"object":"list","has_more":{has_more},"data":[{data}]}}"#))
}
