//! One module per provider: verify its webhooks, read them into observations, list its objects.
//!
//! A provider knows its own JSON and nothing of the store. To add one, write its module and list
//! it in [`ALL`].

pub mod api;
pub mod chain;
mod chaingateway;
pub mod json;
mod reference;
pub mod signature;
mod stableops;
mod stripe;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;

use self::api::Api;
use self::chain::Chain;
use crate::rules::ids::{DeliveryId, EventId, Mode, PaymentId, TxId};
use crate::rules::payment::{Deduction, Observation, State};
use crate::rules::time::Time;
use crate::secret::Secret;
use crate::settings::{ConfigError, Section};

pub static ALL: &[Kind] = &[stableops::KIND, stripe::KIND, chaingateway::KIND];

/// A provider, as the configuration names it.
pub struct Kind {
    pub name: &'static str,
    pub api_url: &'static str,
    /// The keys of `[sources.<name>]` that only this provider takes.
    pub keys: &'static [&'static str],
    /// How often to list its objects, within its smallest quota.
    pub beat: Duration,
    pub build: Build,
}

type Build = fn(&Section<'_>, Mode) -> Result<Arc<dyn Provider>, ConfigError>;

/// A request as it reached the gateway.
#[derive(Clone, Copy)]
pub struct Webhook<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    pub received_at: Time,
}

impl Webhook<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// Why a request is not taken as the provider's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the {0} header is missing or malformed")]
    Header(&'static str),
    #[error("the body's {0} is missing or malformed")]
    Field(&'static str),
    #[error("the signature's timestamp is more than 300 seconds from the time of arrival")]
    Stale,
    #[error("the signature matches no configured secret")]
    Mismatch,
}

/// Which event an authentic request carries.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    pub event: EventId,
    pub delivery: Option<DeliveryId>,
    /// If the id is not signed, the same id with another body is another event.
    pub id_is_signed: bool,
}

/// What an event or a look-up amounts to.
#[derive(Debug, PartialEq)]
pub enum Reading {
    Observed(Vec<Observation>),
    /// It names a transaction on the provider's [chain](Provider::chain), and proves no more.
    Transaction(TxId),
    /// Not this merchant's money, or not about money, for this reason.
    Ignored(&'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    /// Reading the same event again cannot help. The text never quotes the body.
    #[error("{0}")]
    Unreadable(String),
    #[error("the provider has no {0}; check that api_key belongs to this account and mode")]
    NotFound(String),
    #[error("{why}")]
    Unavailable {
        why: String,
        retry_after: Option<Duration>,
        /// An outage or a rate limit, as against an answer that we cannot use.
        passing: bool,
    },
}

impl ProviderError {
    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable { why: why.into(), retry_after: None, passing: false }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unavailable { retry_after, .. } => *retry_after,
            Self::Unreadable(_) | Self::NotFound(_) => None,
        }
    }
}

/// The span that a listing must cover.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Window {
    /// Changes before this were seen by a completed listing, or precede the start.
    pub from: Time,
    /// When this listing began.
    pub until: Time,
}

/// Something in a listing that the store may not know.
#[derive(Debug, PartialEq)]
pub enum Lead {
    /// News if the stored payment has not got this far.
    State { payment: PaymentId, state: State, created_at: Time },
    /// News if the stored payment lacks this stage of it.
    Deduction { payment: PaymentId, id: String, deduction: Deduction },
    /// A whole event with a signed id, as its webhook would carry it. News if it is not stored.
    Event { id: EventId, body: String },
    /// A notification of a transaction. News if it is later than all that is stored of that.
    Transaction { tx: TxId, seen_at: Time },
    /// A failed notification, to [ask for again](Chain::resend) once the page's news is stored.
    Resend { id: String, failed_at: Time },
}

#[derive(Debug, Default)]
pub struct Listing {
    pub leads: Vec<Lead>,
    /// The cursor of the next page, or `None` once the window is covered.
    pub next: Option<String>,
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Checks the raw bytes against every secret.
    fn verify(&self, webhook: Webhook<'_>, secrets: &[Secret]) -> Result<(), Rejection>;

    /// Names the event in a verified request. It must not refuse a body for being unreadable.
    fn identify(&self, webhook: Webhook<'_>) -> Result<Identity, Rejection>;

    /// Reads a verified event, asking the API for whatever it leaves out.
    async fn read(
        &self,
        body: &[u8],
        received_at: Time,
        api: &Api<'_>,
    ) -> Result<Reading, ProviderError>;

    /// Reads a payment's present state from the API.
    async fn fetch(&self, id: &PaymentId, api: &Api<'_>) -> Result<Reading, ProviderError>;

    /// Lists one page of what changed in `window`.
    async fn list(
        &self,
        window: Window,
        cursor: Option<&str>,
        api: &Api<'_>,
    ) -> Result<Listing, ProviderError>;

    /// For a provider that watches a chain.
    fn chain(&self) -> Option<&dyn Chain> {
        None
    }
}
