//! Signs and delivers the providers' events, and mistreats them on the way.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, Method};
use paylatch_core::providers::signature::Encoding;
use sha2::Sha256;

use super::{Event, stableops};
use crate::faults::Fault;
use crate::history::Acknowledged;
use crate::scenario::{Provider, Stage};
use crate::scheduler::{MINUTE, Millis, SECOND};
use crate::world::{World, time};

/// More tries than there is time for before faults stop.
const MAX_TRIES: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Sender {
    Payments(Provider),
    /// Chaingateway, with the notification's number.
    Chain(usize),
    App,
}

#[derive(Clone)]
pub(super) struct Webhook {
    pub sender: Sender,
    pub id: String,
    pub body: String,
    pub is_authentic: bool,
}

impl World {
    /// Plans every webhook of the schedule.
    pub fn send_webhooks(self: &Arc<Self>) {
        self.send_notifications();
        self.send_changes();
        let wants_thin = self.pick(&[false, false, false, true]);
        for (number, event) in self.providers.events.iter().enumerate() {
            // Of what happened before the install, only some is still being retried.
            if event.at >= 0 || self.pick(&[true, false, false]) {
                let at = if event.at >= 0 { event.at } else { self.span(SECOND..=MINUTE) };
                self.spawn_at(at, move |world| async move {
                    world.announce(&world.providers.events[number], wants_thin);
                });
            }
        }
    }

    fn announce(self: &Arc<Self>, event: &Event, wants_thin: bool) {
        let (id, body) = match &event.thin {
            Some(thin) if wants_thin => thin.clone(),
            _ => (event.id.clone(), event.body.clone()),
        };
        let sender = Sender::Payments(event.provider);
        let webhook = Webhook { sender, id, body, is_authentic: true };
        if event.provider == Provider::StableOps {
            self.tamper_with(event, &webhook);
        }
        self.mistreat(webhook);
    }

    /// Sends it, unless it is lost; perhaps twice, late, or under a new secret.
    pub(super) fn mistreat(self: &Arc<Self>, webhook: Webhook) {
        if self.strikes(Fault::SecretRotated) {
            *self.providers.rotations.get() += 1;
        }
        if self.strikes(Fault::WebhookLost) {
            // Chaingateway may even believe that it was delivered.
            if self.pick(&[true, false]) {
                self.give_up(&webhook);
            }
            return;
        }
        if self.strikes(Fault::WebhookRepeated) {
            self.post(webhook.clone(), self.pick(&[50, 2 * MINUTE]));
        }
        self.post(webhook, if self.strikes(Fault::WebhookDelayed) { 4 * MINUTE } else { 100 });
    }

    /// StableOps does not sign its event ids, so a request can come again under any other.
    fn tamper_with(self: &Arc<Self>, event: &Event, webhook: &Webhook) {
        let new_id = || format!("evt_{:x}", self.random());
        if self.strikes(Fault::WebhookRenamed) {
            self.post(Webhook { id: new_id(), ..webhook.clone() }, self.pick(&[50, 2 * MINUTE]));
        }
        let mut later = self.providers.events.iter().filter(|other| other.at > event.at);
        if let Some(later) = later.rfind(|other| other.payment == event.payment)
            && self.strikes(Fault::WebhookIdTaken)
        {
            self.post(Webhook { id: later.id.clone(), ..webhook.clone() }, 100);
        }
        if self.strikes(Fault::WebhookForged) {
            let body = stableops::announcement(event.payment, Stage::Final);
            self.post(Webhook { id: new_id(), body, is_authentic: false, ..*webhook }, 100);
        }
    }

    /// Sends it within `delay`, and again until it is acknowledged. Where listings can make up for
    /// it, the provider soon gives up. Chaingateway never tries again by itself.
    pub(super) fn post(self: &Arc<Self>, webhook: Webhook, delay: Millis) {
        let tries = match (webhook.is_authentic, self.scenario.unlisted) {
            _ if matches!(webhook.sender, Sender::Chain(_)) => 1,
            (false, _) => 1,
            (true, false) => 3,
            (true, true) => MAX_TRIES,
        };
        self.spawn_at(self.now() + self.span(1..=delay), move |world| async move {
            for _ in 0..tries {
                if world.deliver(&webhook).await {
                    return;
                }
                world.scheduler.sleep(world.span(SECOND..=MINUTE)).await;
            }
            world.give_up(&webhook);
        });
    }

    fn give_up(&self, webhook: &Webhook) {
        if let (Sender::Chain(number), true) = (webhook.sender, webhook.is_authentic) {
            self.providers.notifications.get()[number].has_failed = true;
        }
    }

    async fn deliver(self: &Arc<Self>, webhook: &Webhook) -> bool {
        let source = match webhook.sender {
            Sender::Payments(provider) => provider.source(),
            Sender::Chain(_) => "eth",
            Sender::App => "app",
        };
        if webhook.is_authentic {
            self.history.get().offered_at.entry(webhook.id.clone()).or_insert(self.now());
        }
        let path = format!("/webhooks/{source}");
        let answer = self.request((Method::POST, &path), &self.sign(webhook), &webhook.body).await;
        let Some(status) = answer.map(|answer| answer.status()) else { return false };
        if status.is_success() {
            let (event, is_authentic) = (webhook.id.clone(), webhook.is_authentic);
            let was_stored = self.holds_event(&event);
            self.history.get().acknowledged.push(Acknowledged { event, is_authentic, was_stored });
        } else if webhook.is_authentic {
            self.reach(&format!("ingest: an authentic webhook answered {}", status.as_u16()));
        }
        status.is_success()
    }

    fn sign(&self, Webhook { sender, id, body, is_authentic }: &Webhook) -> HeaderMap {
        // Only Standard Webhooks decodes its secret.
        let key = match sender {
            Sender::App => self.providers.key(0),
            _ => self.providers.secret(0).map(String::into_bytes),
        };
        let key = key.filter(|_| *is_authentic).unwrap_or_else(|| b"wrong".into());
        let mac = |message: &str| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).expect("any key will do");
            mac.chain_update(message).finalize().into_bytes()
        };
        let seconds = time(self.now()).seconds();
        let dotted =
            || format!("t={seconds},v1={}", hex::encode(mac(&format!("{seconds}.{body}"))));
        let base64 = |message: &str| Encoding::Base64.encode(&mac(message));
        let headers = match sender {
            Sender::Payments(Provider::Stripe) => vec![("stripe-signature", dotted())],
            Sender::Payments(Provider::StableOps) => {
                vec![("x-product-signature", dotted()), ("x-event-id", id.clone())]
            }
            Sender::Chain(_) => vec![("x-signature", base64(id))],
            Sender::App => vec![
                ("webhook-id", id.clone()),
                ("webhook-timestamp", seconds.to_string()),
                ("webhook-signature", format!("v1,{}", base64(&format!("{id}.{seconds}.{body}")))),
            ],
        };
        let header = |(name, value): (&'static str, String)| {
            (HeaderName::from_static(name), value.parse().expect("it is ASCII"))
        };
        headers.into_iter().map(header).collect()
    }
}
