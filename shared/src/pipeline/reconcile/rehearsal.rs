//! A pipeline that reads the real table and keeps its writes to itself, so that a dry run takes
//! the very path that the real one would.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::pipeline::{Pipeline, Ports, Receiver};
use crate::ports::{Cause, Entries, Item, Key, Put, Query, Queue, Store, StoreError, Version};

struct Overlay {
    real: Arc<dyn Store>,
    written: Mutex<BTreeMap<Key, Item>>,
}

#[async_trait]
impl Store for Overlay {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let written = self.written.lock().await.get(key).cloned();
        if written.is_some() { Ok(written) } else { self.real.get(key).await }
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        let real = self.real.get(&item.key).await?;
        let mut written = self.written.lock().await;
        let found = written.get(&item.key).cloned().or(real);
        if found.as_ref().map(|found| found.version) != expected {
            return Ok(Put::Conflict(found));
        }
        written.insert(item.key.clone(), item.clone());
        Ok(Put::Written)
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        self.real.query(query).await
    }

    fn name(&self) -> Option<&str> {
        self.real.name()
    }
}

struct NoQueue;

#[async_trait]
impl Queue for NoQueue {
    async fn send(&self, _: String) -> Result<(), Cause> {
        Ok(())
    }
}

impl Pipeline {
    /// It still reaches providers and targets: give it only work that calls no shop.
    pub(crate) fn rehearsal(&self) -> Self {
        let Receiver { config, ports, .. } = &self.receiver;
        let store = Arc::new(Overlay { real: ports.store.clone(), written: Mutex::default() });
        let ports = Ports { store, queue: Arc::new(NoQueue), ..ports.clone() };
        let pipeline = Self::new(Receiver::new(config.clone(), ports), self.invoker.clone());
        pipeline.with_wait_cap(self.wait_cap)
    }
}
