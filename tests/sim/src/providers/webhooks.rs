//! Signs and delivers the providers' events, and mistreats them on the way.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Method};
use sha2::Sha256;

use super::{Event, stableops};
use crate::faults::Fault;
use crate::history::Acknowledged;
use crate::scenario::{Provider, Stage};
use crate::scheduler::{MINUTE, Millis, SECOND};
use crate::world::{World, time};

/// More tries than there is time for before faults stop.
const MAX_TRIES: usize = 1000;

#[derive(Clone)]
struct Webhook {
    provider: Provider,
    id: String,
    body: String,
    is_authentic: bool,
}

impl World {
    /// Plans every webhook of the schedule.
    pub fn send_webhooks(self: &Arc<Self>) {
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
        let webhook = Webhook { provider: event.provider, id, body, is_authentic: true };
        if self.strikes(Fault::SecretRotated) {
            *self.providers.rotations.get() += 1;
        }
        if event.provider == Provider::StableOps {
            self.tamper_with(event, &webhook);
        }
        if self.strikes(Fault::WebhookLost) {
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
    /// it, the provider soon gives up.
    fn post(self: &Arc<Self>, webhook: Webhook, delay: Millis) {
        let tries = match (webhook.is_authentic, self.scenario.unlisted) {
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
        });
    }

    async fn deliver(self: &Arc<Self>, webhook: &Webhook) -> bool {
        let path = format!("/webhooks/{}", webhook.provider.source());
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

    fn sign(&self, webhook: &Webhook) -> HeaderMap {
        let secret = self.providers.secret(0).filter(|_| webhook.is_authentic);
        let secret = secret.as_deref().unwrap_or("whsec_wrong");
        let seconds = time(self.now()).seconds();
        let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("any key will do");
        mac.update(format!("{seconds}.{}", webhook.body).as_bytes());
        let signature = format!("t={seconds},v1={}", hex::encode(mac.finalize().into_bytes()));
        let mut headers = HeaderMap::new();
        let mut set = |name, value: &str| headers.insert(name, value.parse().expect("it is ASCII"));
        if webhook.provider == Provider::Stripe {
            set("stripe-signature", &signature);
        } else {
            set("x-product-signature", &signature);
            set("x-event-id", &webhook.id);
        }
        headers
    }
}
