//! The simulated providers, which tell the scenario's payments in each provider's wire format.

mod chaingateway;
mod stableops;
mod standard_webhooks;
mod stripe;
mod webhooks;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use paylatch_core::providers::signature::Encoding;

use crate::faults::Fault;
use crate::scenario::{MAX_LAG, Party, Payment, Provider, Scenario, order_id};
use crate::scheduler::{MINUTE, Millis, SECOND, Shared};
use crate::world::World;

/// Something that a provider announces.
struct Event {
    at: Millis,
    provider: Provider,
    /// An index into the scenario's payments.
    payment: usize,
    id: String,
    body: String,
    /// Its id and body for an endpoint that takes Stripe's thin events.
    thin: Option<(String, String)>,
}

pub struct Providers {
    /// Oldest first.
    events: Vec<Event>,
    notifications: Shared<Vec<chaingateway::Notification>>,
    /// By source.
    down_until: Shared<BTreeMap<String, Millis>>,
    /// Rows of other shops that have been put at the head of StableOps' list.
    shifts: Shared<usize>,
    rotations: Shared<u32>,
}

impl Providers {
    pub fn new(scenario: &Scenario) -> Self {
        let of_payment = |(index, payment): (usize, &Payment)| match payment.provider() {
            Provider::StableOps => stableops::events(index, payment),
            Provider::Stripe => stripe::events(index, payment),
        };
        let mut events: Vec<_> =
            scenario.payments.iter().enumerate().flat_map(of_payment).collect();
        events.sort_by_key(|event| event.at);
        let (down_until, shifts, rotations) = Default::default();
        let notifications = scenario.chain.as_ref().map(chaingateway::notifications);
        let notifications = Shared::new(notifications.unwrap_or_default());
        Self { events, notifications, down_until, shifts, rotations }
    }

    /// The webhook key of `age` rotations ago.
    fn key(&self, age: u32) -> Option<Vec<u8>> {
        let number = self.rotations.get().checked_sub(age)?;
        Some(format!("simulated webhook key {number:04}").into_bytes())
    }

    /// The same, as the merchant stores it.
    pub fn secret(&self, age: u32) -> Option<String> {
        self.key(age).map(|key| format!("whsec_{}", Encoding::Base64.encode(&key)))
    }
}

/// A request to a provider's API.
struct Question<'a> {
    world: &'a Arc<World>,
    /// The segments after `/v1/` or `/ethereum/`.
    path: Vec<&'a str>,
    query: &'a str,
    /// The moment that the answer describes.
    as_of: Millis,
}

impl<'a> Question<'a> {
    fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut pairs = form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The payment that an id such as `po_3` or `re_3_0` belongs to.
    fn payment(&self, id: &str) -> Option<(usize, &'a Payment)> {
        let index = id.split('_').nth(1)?.parse().ok()?;
        Some((index, self.world.scenario.payments.get(index)?))
    }

    fn record_read(&self, index: usize) {
        let reads = &mut self.world.history.get().reads[index];
        reads.first_at.get_or_insert(self.world.now());
        reads.lagged |= self.as_of < self.world.now();
    }

    fn record_list(&self, index: usize) {
        self.world.history.get().reads[index].list_lagged |= self.as_of < self.world.now();
    }

    /// The first page of `rows`, joined, and whether more follow.
    fn page(&self, rows: &[impl AsRef<str>], may_be_short: bool) -> (String, bool) {
        let limit = self.parameter("limit").and_then(|limit| limit.parse().ok()).unwrap_or(10);
        let is_short = may_be_short && rows.len() > 1 && self.world.strikes(Fault::ShortPage);
        let count = rows.len().min(if is_short { rows.len().div_ceil(2) } else { limit });
        let page: Vec<&str> = rows[..count].iter().map(AsRef::as_ref).collect();
        (page.join(","), count < rows.len())
    }
}

/// What a payment's creator wrote on it.
fn metadata(payment: &Payment) -> String {
    let order = payment.order.map(|order| format!(r#","order_id":"{}""#, order_id(order)));
    let shop = if payment.foreign { "theirs" } else { "ours" };
    format!(r#"{{"shop":"{shop}"{}}}"#, order.unwrap_or_default())
}

impl World {
    /// A status and a body, or `None` for silence.
    pub fn ask_provider(
        self: &Arc<Self>,
        source: &str,
        request: &Request<Bytes>,
    ) -> Option<(u16, String)> {
        let (uri, mut outages) = (request.uri(), self.providers.down_until.get());
        let down_until = outages.entry(source.into()).or_default();
        if self.strikes(Fault::ProviderDown) {
            *down_until = self.calm_at.min(self.now() + self.span(SECOND..=5 * MINUTE));
        }
        let is_down = self.now() < *down_until || self.is_out(Party::Providers);
        if is_down || self.strikes(Fault::ProviderError) {
            let failures = [(500, "{}"), (429, "{}"), (200, "<html>"), (503, "")];
            let (status, body) = self.pick(&[true, true, false]).then(|| self.pick(&failures))?;
            return Some((status, body.into()));
        }
        let lag = if self.strikes(Fault::ProviderStale) { self.span(1..=MAX_LAG) } else { 0 };
        let question = Question {
            world: self,
            path: uri.path().split('/').skip(2).collect(),
            query: uri.query().unwrap_or_default(),
            as_of: self.now() - lag,
        };
        if self.scenario.unlisted && matches!(question.path[..], ["payment-orders" | "events"]) {
            return Some((403, "{}".into()));
        }
        let is_testnet = request.headers().get("x-network").is_some_and(|name| name == "testnet");
        let provider = Provider::ALL.into_iter().find(|provider| provider.source() == source);
        let answer = match (provider, &self.scenario.chain) {
            (Some(Provider::StableOps), _) => stableops::answer(&question),
            (Some(Provider::Stripe), _) => stripe::answer(&question),
            (None, Some(chain)) if is_testnet => {
                return Some(chaingateway::answer(&question, chain));
            }
            (None, _) => None,
        };
        Some(answer.map_or_else(|| (404, "{}".into()), |body| (200, body)))
    }
}
