//! StableOps: USDC and USDT payment orders.
//!
//! The API's payment order is the record of money. A webhook names one, and can move its state
//! ahead of an API that lags.

mod dead_letters;
mod listing;
mod objects;

use std::sync::Arc;

use async_trait::async_trait;

use super::api::{Api, in_answer};
use super::json::{Object, missing};
use super::reference::{FILTERED, Reference};
use super::signature::Scheme;
use super::{
    FailedDelivery, Identity, Kind, Listing, Needs, Provider, ProviderError, Reading, Rejection,
    Webhook, Window,
};
use crate::rules::ids::{Mode, PaymentId};
use crate::rules::payment::{Chooser, Facts, Moment, Observation, State};
use crate::rules::time::{MINUTE, Time};

pub const KIND: Kind = Kind {
    name: "stableops",
    api_url: "https://api.stableops.dev",
    keys: &["order_from", "only", "endpoint_id"],
    beat: MINUTE.saturating_mul(5),
    needs: Needs::PAYMENTS,
    build: |section, mode| {
        Ok(Arc::new(StableOps {
            mode,
            scheme: Scheme::timestamped("x-product-signature"),
            reference: Reference::read(section)?,
            endpoint: section.optional("endpoint_id", |it| it.id())?,
        }))
    },
};

const PAGE_ROWS: usize = 200;

struct StableOps {
    mode: Mode,
    scheme: Scheme,
    reference: Reference,
    /// Which of the account's webhook endpoints is this source.
    endpoint: Option<String>,
}

/// Older versions of the API send no `has_more`.
fn has_more(page: &Object<'_>, rows: usize) -> Result<bool, ProviderError> {
    Ok(rows > 0 && page.optional("has_more")?.unwrap_or(rows >= PAGE_ROWS))
}

#[async_trait]
impl Provider for StableOps {
    fn schemes(&self) -> &[Scheme] {
        std::slice::from_ref(&self.scheme)
    }

    fn identify(&self, webhook: Webhook<'_>) -> Result<Identity, Rejection> {
        let event = webhook.header("x-event-id").and_then(|id| id.parse().ok());
        Ok(Identity {
            event: event.ok_or(Rejection::Header("x-event-id".into()))?,
            delivery: webhook.header("x-delivery-id").and_then(|id| id.parse().ok()),
            id_is_signed: false,
        })
    }

    async fn read(
        &self,
        body: &[u8],
        received_at: Time,
        api: &Api<'_>,
    ) -> Result<Reading, ProviderError> {
        let event = Object::parse(body)?;
        let state = match event.require::<String>("type")?.as_str() {
            "payment_order.created" | "payment.detected" => State::Pending,
            "payment.confirmed" => State::Confirmed,
            "payment.finalized" => State::Final,
            "payment.reverted" => State::Reverted,
            "payment.expired" => State::Expired,
            "payment_order.canceled" => State::Canceled,
            // Their bodies are undocumented, so they only prompt a look at the API.
            refund if refund.starts_with("refund.") => {
                return self.fetch(&event.require("data.payment_order_id")?, api).await;
            }
            _ => return Ok(Reading::Ignored("its type is not about a payment order")),
        };
        let data = event.object("data").ok_or_else(|| missing("data"))?;
        let id = data.optional("payment_order_id")?.map_or_else(|| data.require("id"), Ok)?;
        let Some(mut seen) = self.look_up(&id, Some(state), api).await? else {
            return Ok(Reading::Ignored(FILTERED));
        };
        let mut signed = Facts::new(state, seen.facts.money.clone());
        signed.final_at = (state == State::Final).then_some(Moment::Estimate(received_at));
        signed.refs = objects::transfer_refs(&data);
        let paid_in = data.text("asset").and_then(|asset| asset.parse().ok());
        signed.money.currency = objects::narrow(signed.money.currency, paid_in);
        seen.facts.merge(&signed);
        Ok(Reading::Observed(vec![seen]))
    }

    async fn fetch(&self, id: &PaymentId, api: &Api<'_>) -> Result<Reading, ProviderError> {
        let seen = self.look_up(id, None, api).await?;
        Ok(seen.map_or(Reading::Ignored(FILTERED), |seen| Reading::Observed(vec![seen])))
    }

    async fn list(
        &self,
        window: Window,
        cursor: Option<&str>,
        api: &Api<'_>,
    ) -> Result<Listing, ProviderError> {
        self.check_key(api)?;
        listing::page(&self.reference, window, cursor, api).await.map_err(in_answer)
    }

    async fn failed_deliveries(
        &self,
        from: Time,
        api: &Api<'_>,
    ) -> Result<Option<Vec<FailedDelivery>>, ProviderError> {
        self.check_key(api)?;
        dead_letters::list(self.endpoint.as_deref(), from, api).await.map(Some).map_err(in_answer)
    }

    async fn redeliver(&self, id: &str, api: &Api<'_>) -> Result<(), ProviderError> {
        self.check_key(api)?;
        dead_letters::replay(self.endpoint.as_deref(), id, api).await.map_err(in_answer)
    }
}

impl StableOps {
    /// Only the key tells sandbox from live.
    fn check_key(&self, api: &Api<'_>) -> Result<(), ProviderError> {
        api.check_mode(self.mode, &["sk_sandbox_"], &["sk_live_"])
    }

    /// `None` if the payment order fails `only`. The state that an event `signed` may be ahead.
    async fn look_up(
        &self,
        id: &PaymentId,
        signed: Option<State>,
        api: &Api<'_>,
    ) -> Result<Option<Observation>, ProviderError> {
        self.check_key(api)?;
        let read = async {
            let answer = api.get(&["v1", "payment-orders", id.as_str()], &[]).await?;
            let order = Object::parse(&answer)?;
            if !self.reference.admits(&order) {
                return Ok(None);
            }
            let mut facts = objects::facts(&order)?;
            if facts.state == State::Final || signed == Some(State::Final) {
                add_refunds(&mut facts, id, api).await?;
            }
            let claim = self.reference.claim(&order, Chooser::Shop);
            Ok(Some(Observation { id: id.clone(), facts, claim }))
        };
        read.await.map_err(in_answer)
    }
}

/// Reads the first 200 refunds of one payment order.
async fn add_refunds(
    facts: &mut Facts,
    id: &PaymentId,
    api: &Api<'_>,
) -> Result<(), ProviderError> {
    let limit = PAGE_ROWS.to_string();
    let query = [("payment_order_id", id.as_str()), ("limit", &limit)];
    let answer = match api.get(&["v1", "refunds"], &query).await {
        // Where the API has no refunds, none can have been made.
        Err(ProviderError::NotFound(_)) => return Ok(()),
        answer => answer?,
    };
    let page = Object::parse(&answer)?;
    for refund in page.objects("items").ok_or_else(|| missing("items"))? {
        if refund.is("payment_order_id", id.as_str()) {
            facts.deductions.insert(refund.require("id")?, objects::deduction(&refund)?);
        }
    }
    Ok(())
}
