//! The money that the providers really took, and whether it pays.

use serde_json::Value;

use crate::history::{History, Reads};
use crate::scenario::{
    Accept, Cents, Channel, Deduction, MAX_LAG, MAX_SKEW, MINUTE, Millis, Payment, Scenario, Terms,
};

/// "A stored start has ten minutes' grace, `since` has none."
const GRACE: Millis = 10 * MINUTE;

/// How money stands to the start of its source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// Final before the start: it must ship nothing.
    Old,
    /// Within the grace, or too close to tell: it may ship and need not.
    Borderline,
    New,
}

pub struct Taken<'a> {
    pub id: String,
    pub payment: &'a Payment,
    pub reads: Reads,
}

impl<'a> Taken<'a> {
    pub fn for_order(order: Option<usize>, scenario: &'a Scenario, history: &History) -> Vec<Self> {
        let all = scenario.payments.iter().enumerate();
        let ours = all.filter(|(_, payment)| payment.order == order && !payment.foreign);
        ours.map(|(at, payment)| Self { id: payment.id(at), payment, reads: history.reads[at] })
            .collect()
    }

    /// By how much paylatch may misjudge its times. A payment's time is "when it was first seen if
    /// the API does not give that", which a lagging API does not, and our clocks are not exact.
    fn blur(&self) -> Millis {
        if self.reads.lagged { MAX_LAG + MAX_SKEW } else { 0 }
    }

    /// By the configuration that was deployed at `now`.
    pub fn age(&self, scenario: &Scenario, now: Millis) -> Age {
        let (start, grace) = match scenario.redeploy.filter(|redeploy| redeploy.at <= now) {
            Some(redeploy) => (redeploy.since, 0),
            None => (0, if scenario.since { 0 } else { GRACE }),
        };
        match self.payment.final_at() {
            Some(at) if at + self.blur() < start - grace => Age::Old,
            Some(at) if at - self.blur() < start => Age::Borderline,
            _ => Age::New,
        }
    }

    /// `None` if paylatch cannot tell.
    pub fn is_late(&self, terms: Option<&Terms>) -> Option<bool> {
        let times = terms.and_then(|terms| terms.expires_at).zip(self.payment.paid_at());
        let Some((expiry, paid_at)) = times else { return Some(false) };
        let seen_by = self.payment.final_at().unwrap_or(paid_at) + self.blur();
        let is_blurred = self.reads.lagged && (paid_at - self.blur()..=seen_by).contains(&expiry);
        (!is_blurred).then_some(paid_at > expiry)
    }

    /// The sum of the refunds and disputes that stand in the end, among those that `counts`.
    pub fn deducted(&self, counts: impl Fn(&Deduction) -> bool) -> Cents {
        self.payment.deductions.iter().filter(|d| d.stands && counts(d)).map(|d| d.cents).sum()
    }

    pub fn net(&self) -> Cents {
        self.payment.cents - self.deducted(|_| true)
    }
}

/// Whether final payments, each counted for the given amount, pay an order with `terms`.
pub fn pays(scenario: &Scenario, terms: Option<&Terms>, money: &[(&Payment, Cents)]) -> bool {
    let meets = |accept: &Accept| {
        let is_wanted = |payment: &Payment| {
            payment.currency == accept.currency
                && accept.provider.is_none_or(|provider| provider == payment.provider())
                && (accept.cents.is_some() || payment.channel != Channel::PaymentLink)
        };
        let wanted = || money.iter().filter(|(payment, _)| is_wanted(payment));
        let total: Cents = wanted().map(|(_, counted)| counted).sum();
        let tolerance = if accept.currency == "USDC" { scenario.tolerance } else { 0 };
        match accept.cents {
            Some(price) => total > 0 && total + tolerance >= price,
            None => wanted().any(|(payment, _)| total >= payment.cents),
        }
    };
    match terms {
        Some(terms) => terms.accept.iter().any(meets),
        None if scenario.require_registration => false,
        None => money.iter().any(|(Payment { currency, .. }, _)| {
            meets(&Accept { cents: None, currency, provider: None })
        }),
    }
}

/// An amount in a snapshot, where an absent one is zero.
pub fn cents(amount: &Value) -> Cents {
    let text = amount.as_str().unwrap_or("0");
    let (units, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{units}{:0<2}", fraction.trim_end_matches('0'));
    digits.parse().expect("an amount is decimal digits")
}

/// A snapshot's entry for one payment.
pub fn listed<'a>(snapshot: &'a Value, id: &str) -> Option<&'a Value> {
    snapshot["payments"].as_array()?.iter().find(|payment| payment["id"] == id)
}
