//! Stripe from the outside: a stand-in's webhooks and API on one side, the shop on the other.

mod events;
mod payments;
mod reconciling;
mod reversals;

use std::ops::Deref;

use http::Method;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::Webhook;
use paylatch::standin::stripe::{API_KEY, SECRET, Stripe};
use paylatch_core::pipeline::table::List;
use paylatch_core::ports::{Clock, Index};
use serde_json::{Value, json};

use crate::harness::{Setup, World};

/// A [`World`] with notices, and with the Stripe source `card` beside `usdc`.
pub struct Till {
    world: World,
    pub stripe: Stripe,
}

impl Deref for Till {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Till {
    pub async fn new() -> Self {
        Self::with("").await
    }

    pub async fn with(keys: &str) -> Self {
        let world = World::new().await;
        world.vault.set("env:STRIPE_SECRET", SECRET);
        world.vault.set("env:STRIPE_KEY", API_KEY);
        let stripe = Stripe::start(ANY_LOOPBACK_PORT, world.clock.clone()).await.unwrap();
        let till = Self { world, stripe };
        till.configure(keys).await;
        till
    }

    /// Deploys again, with `keys` added to `[sources.card]`.
    pub async fn configure(&self, keys: &str) {
        let tables = format!(
            "[sources.card]
            provider = 'stripe'
            secrets = ['env:STRIPE_SECRET']
            api_key = 'env:STRIPE_KEY'
            api_url = '{}'
            order_from = ['metadata.order_id', 'client_reference_id']
            {keys}",
            self.stripe.url()
        );
        self.deploy(Setup { tables, notify: true, ..Setup::default() }).await;
    }

    /// Delivers each webhook, signed afresh, and runs the worker before the next.
    pub async fn hear(&self, webhooks: &[Webhook]) {
        for webhook in webhooks {
            assert_eq!(self.post_to("card", &self.stripe.rewrite(webhook, |_| {})).await, 204);
            self.work().await;
        }
    }

    /// Registers one price.
    pub async fn ask(&self, id: &str, amount: &str, currency: &str) {
        let terms = json!({ "accept": [{ "amount": amount, "currency": currency }] });
        assert_eq!(self.api(Method::PUT, &format!("/orders/{id}"), &terms).await.0, 200);
        self.work().await;
    }

    /// The keys of the items on one of the operators' lists.
    pub async fn listed(&self, list: List) -> Vec<String> {
        let pipeline = self.pipeline();
        let page =
            pipeline.receiver().table().page(Index::List, list.group(), self.clock.now(), None);
        page.await.unwrap().entries.into_iter().map(|entry| entry.key.pk).collect()
    }

    /// The order's one payment.
    async fn payment(&self, id: &str) -> Value {
        let order = self.order(id).await;
        assert_eq!(order["payments"].as_array().map(Vec::len), Some(1), "{order}");
        order["payments"][0].clone()
    }
}

/// The webhooks whose type starts with `kind`. There must be some.
fn only(webhooks: &[Webhook], kind: &str) -> Vec<Webhook> {
    let is_kind = |webhook: &&Webhook| {
        let event: Value = serde_json::from_slice(&webhook.body).unwrap();
        event["type"].as_str().unwrap().starts_with(kind)
    };
    let found: Vec<Webhook> = webhooks.iter().filter(is_kind).cloned().collect();
    assert!(!found.is_empty(), "no {kind} event");
    found
}
