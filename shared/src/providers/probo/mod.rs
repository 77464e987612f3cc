//! Probo, a compliance platform. It never sends a failed event again, so those are reported.

mod gaps;

use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderName;

use super::api::{Api, in_answer};
use super::forwarding::{ANOTHER_RECIPIENT, Forwarding, Ordering};
use super::json::Object;
use super::signature::{Scheme, Timestamp};
use super::{
    Identity, Kind, Listing, Need, Needs, Provider, ProviderError, Rejection, Webhook, Window,
};
use crate::rules::ids::Mode;
use crate::rules::time::MINUTE;
use crate::settings::{ConfigError, Section};

pub const KIND: Kind = Kind {
    name: "probo",
    // No default: a self-hosted instance's key must not be sent to the hosted one.
    api_url: "",
    keys: &["recipient", "subscription_id", "object_from", "time_from", "sequence_from"],
    beat: MINUTE.saturating_mul(15),
    needs: Needs { api_key: Need::Optional, ..Needs::FORWARDS },
    build: Probo::build,
};

struct Probo {
    scheme: Scheme,
    /// The organisation whose events these are.
    recipient: Option<String>,
    subscription_id: Option<String>,
    ordering: Ordering,
}

impl Probo {
    fn build(section: &Section<'_>, _: Mode) -> Result<Arc<dyn Provider>, ConfigError> {
        if section.get("api_key").is_some() || section.get("subscription_id").is_some() {
            section.require("api_key", "api_key = \"env:PROBO_KEY\", to look for failed events")?;
            section.require("api_url", "api_url = the address of your Probo console")?;
            section.require("subscription_id", "subscription_id = any event's subscriptionId")?;
        }
        let timestamp = HeaderName::from_static("x-probo-webhook-timestamp");
        Ok(Arc::new(Self {
            scheme: Scheme {
                timestamp: Some(Timestamp::Header(timestamp)),
                ..Scheme::hmac("x-probo-webhook-signature", "{timestamp}:{body}")
            },
            recipient: section.optional("recipient", |it| it.id())?,
            subscription_id: section.optional("subscription_id", |it| it.id())?,
            ordering: Ordering::read(section, [&["data.id"], &["createdAt"], &[]])?,
        }))
    }
}

#[async_trait]
impl Provider for Probo {
    fn schemes(&self) -> &[Scheme] {
        std::slice::from_ref(&self.scheme)
    }

    fn identify(&self, webhook: Webhook<'_>) -> Result<Identity, Rejection> {
        Ok(Identity::in_signed_field(webhook.body, "eventId"))
    }

    fn forwarding(&self, body: &[u8]) -> Result<Forwarding, ProviderError> {
        let event = Object::parse(body)?;
        if let Some(ours) = &self.recipient
            && event.require::<String>("organizationId")? != *ours
        {
            return Ok(Forwarding::Skip(ANOTHER_RECIPIENT));
        }
        Ok(Forwarding::Forward(self.ordering.position(&event)))
    }

    async fn list(
        &self,
        window: Window,
        cursor: Option<&str>,
        api: &Api<'_>,
    ) -> Result<Listing, ProviderError> {
        let Some(subscription) = &self.subscription_id else { return Ok(Listing::default()) };
        gaps::page(subscription, window, cursor, api).await.map_err(in_answer)
    }
}
