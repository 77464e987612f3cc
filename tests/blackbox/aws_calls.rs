//! How many requests the SDK puts on the wire.

use std::sync::{Arc, Mutex};

use aws_sdk_dynamodb::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use paylatch::embedded::NAME;
use paylatch_core::adapters::{DynamoStore, SqsQueue};
use paylatch_core::pipeline::Ports;

use crate::harness::{Setup, World};

/// The operation of each request.
#[derive(Clone, Debug, Default)]
struct Wire(Arc<Mutex<Vec<String>>>);

impl Intercept for Wire {
    fn name(&self) -> &'static str {
        "Wire"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let target = context.request().headers().get("x-amz-target").unwrap_or_default();
        self.0.lock().unwrap().extend(target.rsplit('.').next().map(String::from));
        Ok(())
    }
}

impl Wire {
    async fn tap(world: &World) -> Self {
        let wire = Self::default();
        let table = world.table.client.config().to_builder().interceptor(wire.clone()).build();
        let queue = world.queue.client.config().to_builder().interceptor(wire.clone()).build();
        let store = DynamoStore::new(aws_sdk_dynamodb::Client::from_conf(table), NAME.into());
        let queue = SqsQueue::new(aws_sdk_sqs::Client::from_conf(queue), world.queue.url.clone());
        let ports = Ports { store: Arc::new(store), queue: Arc::new(queue), ..world.ports() };
        world.deploy_on(Setup::default(), ports).await;
        wire
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[tokio::test]
async fn a_warm_ingest_makes_two_calls_for_a_new_event_and_one_for_a_duplicate() {
    let world = World::new().await;
    let wire = Wire::tap(&world).await;
    assert_eq!(world.post(&world.stableops.paid("warm-up", "1.00")).await, 204);
    wire.take();
    let vault_reads = world.vault.reads();

    let webhook = world.stableops.paid("o-1", "25.00");
    assert_eq!(world.post(&webhook).await, 204);
    assert_eq!(wire.take(), ["PutItem", "SendMessage"]);
    assert_eq!(world.post(&world.stableops.redeliver(&webhook)).await, 204);
    assert_eq!(wire.take(), ["PutItem"]);
    assert_eq!(world.vault.reads(), vault_reads);
    assert_eq!(world.stableops.take_requests(), [""; 0]);
}
