//! A table that finds itself under another name.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use paylatch::standin::shop::FULFILL;
use paylatch_core::pipeline::operator::Operator;
use paylatch_core::pipeline::{Ports, Receiver};
use paylatch_core::ports::{Entries, Item, Key, Put, Query, Store, StoreError, Version};

use crate::harness::{Setup, World};

pub struct Named(pub &'static str, pub Arc<dyn Store>);

#[async_trait]
impl Store for Named {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.1.get(key).await
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        self.1.put(item, expected).await
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        self.1.query(query).await
    }

    fn name(&self) -> Option<&str> {
        Some(self.0)
    }
}

#[tokio::test]
async fn a_restored_table_calls_nobody_until_it_is_resumed() {
    let world = World::new().await;
    let named = |name| Ports { store: Arc::new(Named(name, world.store.clone())), ..world.ports() };
    world.deploy_on(Setup::default(), named("first")).await;
    world.deliver(&world.stableops.paid("before", "25.00")).await;
    world.assert_fulfilled_once("before").await;

    let config = Setup::default().toml(&world.stableops, &world.shop).parse().unwrap();
    let operator = Operator::new(Receiver::new(Arc::new(config), named("restored")));
    world.store.take_writes();
    assert!(operator.paused().await.unwrap().is_some());
    assert!(world.store.take_writes().is_empty(), "looking must change nothing");

    world.deploy_on(Setup::default(), named("restored")).await;
    world.deliver(&world.stableops.paid("after", "25.00")).await;
    world.reconcile_after(Duration::from_secs(60)).await;
    assert_eq!(world.shop.calls(FULFILL).len(), 1);
    let pause = world.pipeline().receiver().paused().await.unwrap().unwrap();
    assert!(pause.reason.contains("restored from first"), "{pause:?}");

    assert!(operator.set_paused(false, &operator.act("ann", "imported").unwrap()).await.unwrap());
    world.deploy_on(Setup::default(), named("restored")).await;
    world.reconcile_after(Duration::from_secs(60)).await;
    world.assert_fulfilled_once("after").await;
}
