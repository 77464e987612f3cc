//! `[[sources.<name>.refunds]]`: events that take money back from a payment.

use super::fields::path;
use super::payment::MoneyMap;
use crate::providers::ProviderError;
use crate::providers::json::Object;
use crate::providers::reference::{FieldPath, Reference};
use crate::rules::money::{Amount, Money};
use crate::rules::payment::{Cause, Chooser, Claim, Deduction, Facts, Observation, State};
use crate::settings::{ConfigError, Section, Setting};

const KEYS: &[&str] =
    &["types", "only", "cause", "id", "payment", "amount", "currency", "status", "undone"];

pub struct RefundMap {
    kinds: Vec<String>,
    only: Reference,
    cause: Cause,
    id: FieldPath,
    payment: FieldPath,
    amount: FieldPath,
    currency: Option<FieldPath>,
    /// Where its status is, and those that mean that the money stays after all.
    undone: Option<(FieldPath, Vec<String>)>,
}

impl RefundMap {
    pub fn read(section: &Section<'_>) -> Result<Self, ConfigError> {
        section.allow(KEYS)?;
        let causes = [("refund", Cause::Refund), ("dispute", Cause::Dispute)];
        let cause = section.optional("cause", |setting| setting.choice(&causes))?;
        let undone = if section.get("status").or(section.get("undone")).is_some() {
            let undone = section.require("undone", "undone = [\"<a status that cancels it>\"]")?;
            Some((path(section, "status", "the refund's status")?, undone.parse_each()?))
        } else {
            None
        };
        Ok(Self {
            kinds: section.require("types", "types = [\"<a type of event>\"]")?.parse_each()?,
            only: Reference::with_default(section, &[])?,
            cause: cause.unwrap_or(Cause::Refund),
            id: path(section, "id", "the refund's own id")?,
            payment: path(section, "payment", "the id of the payment that it refunds")?,
            amount: path(section, "amount", "the amount that it takes back")?,
            currency: section.optional("currency", Setting::parse)?,
            undone,
        })
    }

    pub fn takes(&self, kind: &str, event: &Object<'_>) -> bool {
        self.kinds.iter().any(|listed| listed == kind) && self.only.admits(event)
    }

    /// It may come before its payment, so it says the least that can be said of that.
    pub fn observe(
        &self,
        event: &Object<'_>,
        map: &MoneyMap,
    ) -> Result<Observation, ProviderError> {
        let amount: String = event.require(self.amount.as_str())?;
        // Some providers write refunds as negative amounts.
        let amount = amount.strip_prefix('-').unwrap_or(&amount);
        let money = map.of(event, amount, self.currency.as_ref())?;
        let is_undone = self.undone.as_ref().is_some_and(|(path, statuses)| {
            statuses.iter().any(|status| event.is(path.as_str(), status))
        });
        let (stage, amount) = if is_undone { (1, Amount::ZERO) } else { (0, money.amount) };
        let mut facts = Facts::new(State::Pending, Money { amount: Amount::ZERO, ..money });
        let deduction = Deduction { stage, cause: self.cause, amount };
        facts.deductions.insert(event.require(self.id.as_str())?, deduction);
        let claim = Claim::new(None, Chooser::Payer);
        Ok(Observation { id: event.require(self.payment.as_str())?, facts, claim })
    }
}
