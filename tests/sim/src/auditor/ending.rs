//! Promises 4 and 5: once faults have stopped, an order shows what really happened, whatever the
//! order in which it was learned, and is fulfilled or held for a true reason.

use serde_json::Value;

use super::money::{Age, Taken, cents, listed, pays};
use super::{Case, Check, require};
use crate::coverage::Coverage;
use crate::history::{Answer, History};
use crate::scenario::{Cents, Channel, DAY, Millis, Party, Provider, Scenario, Stage, Terms};

struct Ending<'a> {
    case: &'a Case<'a>,
    /// Null for an order that paylatch has never seen.
    shown: &'a Value,
    terms: Option<&'a Terms>,
    finals: Vec<&'a Taken<'a>>,
}

pub fn check(case: &Case<'_>) -> Check {
    let ending = Ending {
        case,
        shown: case.history.shown[case.index].as_ref().unwrap_or(&Value::Null),
        terms: case.terms().last().map(|(_, terms)| *terms),
        finals: case.payments.iter().filter(|taken| taken.payment.final_at().is_some()).collect(),
    };
    ending.payments()?;
    ending.totals()?;
    ending.requests()?;
    ending.status()?;
    notice(&case.id, ending.shown, case.scenario, case.history)
}

/// Counts the rare ways in which an order can go.
pub fn count(case: &Case<'_>, coverage: &mut Coverage) {
    let shown = case.history.shown[case.index].as_ref().unwrap_or(&Value::Null);
    let status = shown["status"].as_str().unwrap_or("never seen");
    coverage.reach(format!("end: {status} {}", shown["hold"].as_str().unwrap_or_default()).trim());
    let finals = || case.payments.iter().filter(|taken| taken.payment.final_at().is_some());
    let providers = finals().map(|taken| taken.payment.provider() as u8);
    let pairs = || case.calls.windows(2).map(|pair| (pair[0].0, pair[1].0));
    let is_fulfilled = status == "fulfilled";
    let branches = [
        (shown["payments_omitted"].is_u64(), "order: more payments than its item holds"),
        (providers.clone().min() != providers.max(), "order: paid through both providers"),
        (is_fulfilled && finals().count() > 1, "order: fulfilled with several payments"),
        (is_fulfilled && cents(&shown["surplus"]) > 0, "order: fulfilled with a surplus"),
        (finals().any(|t| t.age(case.scenario, 0) == Age::Old), "install: old money"),
        (
            pairs().any(|(a, _)| a.answer.may_have_acted()),
            "shop: a call was repeated under its key",
        ),
        (pairs().any(|(a, b)| b.began_at < a.ended_at), "shop: two calls overlapped"),
        (
            shown["hold"] == "outcome_unknown" && case.calls.is_empty(),
            "shop: a lease ran out unused",
        ),
    ];
    branches
        .iter()
        .filter(|(is_taken, _)| *is_taken)
        .for_each(|(_, branch)| coverage.reach(branch));
}

impl Ending<'_> {
    fn is_new(&self, taken: &Taken<'_>) -> bool {
        taken.age(self.case.scenario, Millis::MAX) == Age::New
    }

    /// "The reconciler leaves alone what was final before the start": such money alone shows no
    /// order, and its refunds are not followed. But once found it counts in an order that is shown.
    /// StableOps' list reaches back before the start; Stripe's does not.
    fn is_known(&self, taken: &Taken<'_>) -> bool {
        let is_listed =
            taken.payment.provider() == Provider::StableOps && !self.case.scenario.unlisted;
        let is_found = is_listed || taken.reads.first_at.is_some();
        self.is_new(taken)
            || (is_found && !self.shown.is_null() && taken.payment.deductions.is_empty())
    }

    fn knows_all(&self) -> bool {
        self.finals.iter().all(|taken| self.is_known(taken))
    }

    fn payments(&self) -> Check {
        let id = &self.case.id;
        for shown in self.shown["payments"].as_array().into_iter().flatten() {
            let is_real = self.case.payments.iter().any(|taken| shown["id"] == taken.id);
            require(is_real, 3, || format!("{id} lists {shown}, which was not paid for it"))?;
        }
        for taken in self.case.payments.iter().filter(|taken| self.is_known(taken)) {
            let Some(shown) = listed(self.shown, &taken.id) else { continue };
            let state = match taken.payment.stage_at(Millis::MAX) {
                Some(Stage::Final) => "final",
                Some(Stage::Confirmed) => "confirmed",
                Some(Stage::Reverted) => "reverted",
                Some(Stage::Expired) => "expired",
                Some(Stage::Canceled) => "canceled",
                Some(Stage::Created | Stage::Detected) | None => "pending",
            };
            let truth = [
                taken.payment.cents,
                taken.deducted(|d| !d.is_dispute),
                taken.deducted(|d| d.is_dispute),
            ];
            let amounts = ["amount", "refunded", "disputed"].map(|field| cents(&shown[field]));
            require(shown["state"] == state && amounts == truth, 4, || {
                format!("{id} lists {shown}, which is really {state} with {truth:?}")
            })?;
        }
        Ok(())
    }

    /// No money is missing, and none is counted twice.
    fn totals(&self) -> Check {
        let others = self.shown["other_money"].as_array().into_iter().flatten();
        let sums: Vec<&Value> = others.chain([self.shown]).collect();
        for currency in ["USDC", "USDT", "USD", "EUR"] {
            let in_it = sums.iter().filter(|sum| sum["currency"] == currency);
            let total: Cents = in_it.map(|sum| cents(&sum["amount"])).sum();
            let finals = || self.finals.iter().filter(|taken| taken.payment.currency == currency);
            let least: Cents = finals().filter(|t| self.is_known(t)).map(|taken| taken.net()).sum();
            let old: Cents = finals().filter(|t| !self.is_known(t)).map(|t| t.payment.cents).sum();
            // Where nothing can be listed, all news of money came in an acknowledged webhook.
            let promise = if total > least {
                4
            } else if self.case.scenario.unlisted {
                1
            } else {
                5
            };
            require((least..=least + old).contains(&total), promise, || {
                format!("{} shows {total} cents of {currency}, not {least}", self.case.id)
            })?;
        }
        Ok(())
    }

    /// What the orders API accepted was kept, and what it refused was not.
    fn requests(&self) -> Check {
        let asked = self.terms.iter().flat_map(|terms| &terms.accept);
        let kept = self.shown["accept"].as_array().into_iter().flatten();
        let is_kept = asked.map(|a| a.cents.unwrap_or(0)).eq(kept.map(|a| cents(&a["amount"])))
            && self.case.is_canceled() == (self.shown["canceled"] == true);
        require(is_kept, 1, || {
            format!("{} differs from what the orders API accepted", self.case.id)
        })
    }

    /// Whether the known money pays if each payment counts for `value`, or nothing for `None`.
    fn pays(&self, value: impl Fn(&Taken<'_>) -> Option<Cents>) -> bool {
        let known = self.finals.iter().filter(|taken| self.is_known(taken));
        let money: Vec<_> =
            known.filter_map(|taken| Some((taken.payment, value(taken)?))).collect();
        pays(self.case.scenario, self.terms, &money)
    }

    fn is_paid(&self) -> bool {
        let on_time =
            |taken: &Taken<'_>| (taken.is_late(self.terms) == Some(false)).then(|| taken.net());
        !self.case.is_canceled() && self.pays(on_time)
    }

    fn was_answered(&self, answer: Answer) -> bool {
        self.case.calls.iter().any(|(call, _)| call.answer == answer)
    }

    fn status(&self) -> Check {
        let (case, status) = (self.case, self.shown["status"].as_str().unwrap_or("never seen"));
        let was_called = case.calls.iter().any(|(call, _)| call.answer.may_have_acted());
        // "Our crash under the lease" counts as a call of unknown outcome, even if none was made.
        let is_endangered = case.history.leases_endangered.contains(&case.id);
        let counts_as_called = was_called || is_endangered;
        let known = || self.finals.iter().filter(|taken| self.is_known(taken));
        let has_money = known().any(|taken| taken.net() > 0);
        let is_all_gone = !has_money && !self.finals.is_empty();
        let is_true = match (status, self.shown["hold"].as_str().unwrap_or_default()) {
            ("fulfilled", "") => {
                self.was_answered(Answer::Done) && !(is_all_gone && self.knows_all())
            }
            ("reversed", "") => counts_as_called && is_all_gone,
            ("held", "outcome_unknown") => {
                let is_unknown = self.was_answered(Answer::Unknown) || is_endangered;
                is_unknown && !case.scenario.idempotent
            }
            ("held", "rejected") => self.was_answered(Answer::Rejected),
            ("held", "gave_up") => {
                let ends = case.calls.first().zip(case.calls.last());
                let tried_for = ends.map_or(0, |(first, last)| last.0.began_at - first.0.began_at);
                case.scenario.outage == Some(Party::Shop) && tried_for > 2 * DAY
            }
            ("held", "before_start") => !self.finals.iter().all(|taken| self.is_new(taken)),
            _ if was_called || self.is_paid() => false,
            ("held", hold) => !self.knows_all() || self.explains(hold),
            ("open", "") => !has_money && self.may_be_open(),
            ("closed", "") => !has_money && self.may_be_closed(),
            ("never seen", "") => known().next().is_none(),
            _ => false,
        };
        require(is_true, 5, || format!("{} ends {status}, hold {}", case.id, self.shown["hold"]))
    }

    fn lists_no_attempt(&self) -> bool {
        self.shown["payments"].as_array().is_none_or(Vec::is_empty)
    }

    /// Money may yet come. "The reconciler leaves alone what was final before the start", so
    /// paylatch need not learn that such an attempt has ended.
    fn may_be_open(&self) -> bool {
        let is_awaited = self.lists_no_attempt() || self.case.payments.iter().any(is_under_way);
        !self.case.is_canceled() && (is_awaited || !self.knows_all())
    }

    /// "Every attempt ended with no money." Promise 5 has paylatch find paid orders, so an unpaid
    /// attempt counts only once it has been listed or asked about.
    fn may_be_closed(&self) -> bool {
        let is_heard_of = |taken: &&Taken<'_>| {
            taken.reads.first_at.is_some() || listed(self.shown, &taken.id).is_some()
        };
        let is_awaited = self.case.payments.iter().filter(is_heard_of).any(is_under_way);
        self.case.is_canceled() || !(is_awaited || self.lists_no_attempt())
    }

    /// Whether `hold` is a true reason for which the money does not pay.
    fn explains(&self, hold: &str) -> bool {
        let left = || self.finals.iter().filter(|taken| taken.net() > 0);
        let accept = || self.terms.iter().flat_map(|terms| &terms.accept);
        let is_asked = |taken: &&&Taken<'_>| accept().any(|a| a.currency == taken.payment.currency);
        match hold {
            "canceled" => self.case.is_canceled(),
            "refunded" => self.pays(|t| Some(t.net() + t.deducted(|d| !d.is_dispute))),
            "disputed" => {
                self.pays(|t| Some(t.payment.cents))
                    && self.finals.iter().any(|t| t.deducted(|d| d.is_dispute) > 0)
            }
            "late" => left().any(|taken| taken.is_late(self.terms) != Some(false)),
            "underpaid" => left().any(|taken| is_asked(&taken)),
            "wrong_currency" => self.terms.is_some() && left().any(|taken| !is_asked(&taken)),
            "unregistered" => left().any(|taken| {
                let needs_amount = taken.payment.channel == Channel::PaymentLink;
                match self.terms {
                    None => needs_amount || self.case.scenario.require_registration,
                    Some(_) => needs_amount && accept().any(|accept| accept.cents.is_none()),
                }
            }),
            _ => false,
        }
    }
}

fn is_under_way(taken: &Taken<'_>) -> bool {
    let stage = taken.payment.stage_at(Millis::MAX);
    matches!(stage, Some(Stage::Created | Stage::Detected | Stage::Confirmed))
}

/// `[notify]` has taken the order's last version.
pub fn notice(id: &str, shown: &Value, scenario: &Scenario, history: &History) -> Check {
    let is_last = |notice: &Value| {
        let fields = ["order_id", "version", "status", "hold", "amount"];
        fields.iter().all(|field| notice["data"][field] == shown[field])
    };
    let is_owed = scenario.notify && !shown.is_null();
    require(!is_owed || history.notices.iter().any(is_last), 5, || {
        format!("the shop never heard of version {} of {id}", shown["version"])
    })
}
