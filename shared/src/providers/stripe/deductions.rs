//! A PaymentIntent's refunds and disputes.

use super::event::About;
use super::lookup::{Lookup, Prompt, next_after, rows};
use super::objects::{self, Units, link};
use crate::providers::ProviderError;
use crate::providers::json::Object;
use crate::rules::money::Amount;
use crate::rules::payment::{Cause, Facts, State};

/// A thousand refunds of one payment.
const MAX_PAGES: usize = 10;

impl Lookup<'_> {
    /// Lists refunds and disputes, unless the charge shows that there are none.
    pub async fn add_deductions(
        &self,
        facts: &mut Facts,
        intent: &Object<'_>,
        prompt: Option<Prompt<'_>>,
        units: &Units,
    ) -> Result<(), ProviderError> {
        // An intent that lags behind a signed success may show an earlier attempt's charge.
        let charge = intent.object("latest_charge").filter(|_| intent.is("status", "succeeded"));
        let is_clear = |field, clear| {
            facts.state != State::Final || charge.as_ref().is_some_and(|c| c.is(field, clear))
        };
        let signed_charge = Prompt::about(prompt, About::Charge);
        let kinds = [
            ("refunds", About::Refund, is_clear("amount_refunded", "0") && signed_charge.is_none()),
            ("disputes", About::Dispute, is_clear("disputed", "false")),
        ];
        let (id, mut ever_refunded) = (intent.require::<String>("id")?, Amount::ZERO);
        for (collection, about, is_clear) in kinds {
            let signed = Prompt::about(prompt, about);
            let pages = if is_clear && signed.is_none() {
                Vec::new()
            } else {
                self.pages(collection, &id).await?
            };
            let listed = pages.iter().map(|page| rows(page)).collect::<Result<Vec<_>, _>>()?;
            let listed = listed
                .iter()
                .flatten()
                .filter(|row| link(row, "payment_intent").is_none_or(|of| of == id));
            for object in listed.chain(signed) {
                let key: String = object.require("id")?;
                let deduction = match about {
                    About::Dispute => objects::dispute(object, units)?,
                    _ if self.is_release(object, charge.as_ref()).await? => objects::VOID_REFUND,
                    _ => objects::refund(object, units)?,
                };
                if about == About::Refund && !facts.deductions.contains_key(&key) {
                    ever_refunded =
                        ever_refunded + Amount::from_minor(object.require("amount")?, 0);
                }
                let known = facts.deductions.entry(key).or_insert(deduction.clone());
                *known = deduction.max(known.clone());
            }
        }
        let totals = charge
            .iter()
            .chain(signed_charge)
            .filter_map(|c| c.require::<Amount>("amount_refunded").ok());
        if facts.state == State::Final && totals.max().is_some_and(|total| total > ever_refunded) {
            return Err(ProviderError::unavailable(
                "the charge shows refunds that are not listed yet",
            ));
        }
        let is_disputed = charge.is_some_and(|charge| charge.is("disputed", "true"));
        let has_dispute = facts.deductions.values().any(|known| known.cause == Cause::Dispute);
        if facts.state == State::Final && is_disputed && !has_dispute {
            return Err(ProviderError::unavailable("the charge's dispute is not listed yet"));
        }
        Ok(())
    }

    /// A partial capture made in an API version before 2025-03-31 releases the rest as a refund,
    /// which `amount_received` already leaves out. Only its balance transaction tells it from a
    /// real refund of the same amount.
    async fn is_release(
        &self,
        refund: &Object<'_>,
        charge: Option<&Object<'_>>,
    ) -> Result<bool, ProviderError> {
        let uncaptured = charge.and_then(objects::uncaptured);
        let is_as_large = uncaptured == Some(refund.require("amount")?);
        let Some(id) = link(refund, "balance_transaction").filter(|_| is_as_large) else {
            return Ok(false);
        };
        let Some(movement) = self.if_allowed(&["v1", "balance_transactions", &id], &[]).await?
        else {
            return Ok(false);
        };
        Ok(Object::parse(&movement)?.is("reporting_category", "partial_capture_reversal"))
    }

    async fn pages(
        &self,
        collection: &str,
        intent: &str,
    ) -> Result<Vec<bytes::Bytes>, ProviderError> {
        let (mut pages, mut after) = (Vec::new(), None::<String>);
        while pages.len() < MAX_PAGES {
            let mut query = vec![("payment_intent", intent), ("limit", "100")];
            query.extend(after.as_deref().map(|id| ("starting_after", id)));
            let page = self.api.get(&["v1", collection], &query).await?;
            after = next_after(&page)?;
            pages.push(page);
            if after.is_none() {
                return Ok(pages);
            }
        }
        Err(ProviderError::unavailable(format!("{intent} has more {collection} than can be read")))
    }
}
