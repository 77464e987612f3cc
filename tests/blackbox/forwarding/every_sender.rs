//! What holds for all four senders.

use paylatch::standin::Webhook;
use paylatch::standin::shop::{Answer, FULFILL};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{HOUR, Time};
use serde_json::{Value, json};

use super::{FORWARD, adobe, send, signers, taken, taken_ids, world};
use crate::harness::World;
use crate::harness::store::Fault;

const EARLIER: &str = "2027-01-01T08:00:00.000001Z";
const LATER: &str = "2027-01-01T08:00:00.000002Z";

struct Sender {
    keys: &'static str,
    acknowledgement: u16,
    /// From the event's id, its object and its time.
    body: fn(&str, &str, &str) -> Value,
    /// From the event's id, its body and the time of sending.
    sign: fn(&str, &str, Time) -> Webhook,
}

impl Sender {
    fn event(&self, world: &World, id: &str, object: &str, at: &str) -> Webhook {
        (self.sign)(id, &(self.body)(id, object, at).to_string(), world.clock.now())
    }

    async fn check(&self) {
        let world = world(self.keys).await;
        self.answers_our_faults_with_503(&world).await;
        self.drops_duplicates_and_marks_late_events(&world).await;
        self.refuses_a_changed_body(&world).await;
        self.outlasts_a_dead_target(&world).await;
        assert!(world.shop.calls(FULFILL).is_empty());
    }

    /// All four retry a 503, and none is disabled by one.
    async fn answers_our_faults_with_503(&self, world: &World) {
        let event = self.event(world, "e2", "thing-1", LATER);
        world.vault.set_down(true);
        assert_eq!(world.post_to("app", &event).await, 503);
        world.vault.set_down(false);
        world.restart().await;
        let post = world.store.with_fault((Fault::Outage, 0), world.post_to("app", &event));
        assert_eq!(post.await, (Some(503), true));
    }

    async fn drops_duplicates_and_marks_late_events(&self, world: &World) {
        let events = [
            ("e2", "thing-1", LATER),
            ("e2", "thing-1", LATER),
            ("e1", "thing-1", EARLIER),
            ("e3", "thing-2", EARLIER),
            ("e4", "thing-1", LATER),
        ];
        for (id, object, at) in events {
            world.clock.advance(HOUR);
            assert_eq!(send(world, &self.event(world, id, object, at)).await, self.acknowledgement);
        }
        let taken = taken(world);
        let marks: Value =
            taken.iter().map(|it| json!([it["event_id"], it["superseded"]])).collect();
        assert_eq!(marks, json!([["e2", false], ["e1", true], ["e3", false], ["e4", false]]));
        assert_eq!(taken[0]["payload"], (self.body)("e2", "thing-1", LATER));
        assert_eq!(taken[0]["source"], "app");
        assert_eq!(world.shop.calls(FORWARD)[0].message["type"], "event.received");
    }

    async fn refuses_a_changed_body(&self, world: &World) {
        let body = self.event(world, "e9", "thing-8", LATER).body;
        let changed = Webhook { body, ..self.event(world, "e9", "thing-9", LATER) };
        assert_eq!(send(world, &changed).await, 400);
    }

    async fn outlasts_a_dead_target(&self, world: &World) {
        world.shop.always(FORWARD, Answer::status(502));
        let event = self.event(world, "e5", "thing-3", EARLIER);
        assert_eq!(send(world, &event).await, self.acknowledgement);
        world.reconcile_after(HOUR).await;
        assert_eq!(taken(world).len(), 4);
        world.shop.always(FORWARD, Answer::status(200));
        world.restart().await;
        world.reconcile_after(HOUR).await;
        world.reconcile_after(HOUR).await;
        assert_eq!(taken_ids(world), ["e1", "e2", "e3", "e4", "e5"]);
        let attempts = &world.shop.calls(FORWARD)[4..];
        assert!(attempts.len() >= 3);
        assert!(attempts.iter().all(|call| call.body == attempts[0].body));
    }
}

#[tokio::test]
async fn standard_webhooks() {
    let sender = Sender {
        keys: "provider = 'standard-webhooks'\nsecrets = ['env:SENDER']",
        acknowledgement: 204,
        body: |_, id, at| json!({ "type": "user.updated", "timestamp": at, "data": { "id": id } }),
        sign: |id, body, now| signers::dotted(signers::WEBHOOK, id, body, now, signers::v1),
    };
    sender.check().await;
}

#[tokio::test]
async fn adobe() {
    let sender = Sender {
        keys: adobe::WITH_PEMS,
        acknowledgement: 200,
        body: |id, object, at| json!({ "eventid": id, "recipientclientid": "ours", "time": at, "data": { "id": object } }),
        sign: |_, body, _| signers::adobe(body),
    };
    sender.check().await;
}

#[tokio::test]
async fn probo() {
    let sender = Sender {
        keys: "provider = 'probo'\nsecrets = ['env:SENDER']",
        acknowledgement: 204,
        body: |id, object, at| json!({ "eventId": id, "createdAt": at, "data": { "id": object } }),
        sign: |_, body, now| signers::probo(body, now),
    };
    sender.check().await;
}

#[tokio::test]
async fn thrivedesk() {
    let sender = Sender {
        keys: "provider = 'thrivedesk'\nsecrets = ['env:SENDER']",
        acknowledgement: 204,
        body: |id, object, at| json!({ "id": id, "timestamp": at, "data": { "id": object } }),
        sign: signers::thrivedesk,
    };
    sender.check().await;
}
