//! The DynamoDB store, with a record of its writes and a fault at any one of them.

use std::sync::Mutex;

use async_trait::async_trait;
use paylatch_core::adapters::DynamoStore;
use paylatch_core::ports::{Entries, Item, Key, Put, Query, Store, StoreError, Version};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The function dies just before the write.
    CrashBefore,
    /// The function dies once the write has committed.
    CrashAfter,
    /// The write commits, and its reply is lost.
    LostReply,
    /// The write commits, its reply is lost, and the SDK sends it again.
    SentTwice,
    /// The table fails from this write on.
    Outage,
}

#[derive(Default)]
struct Watch {
    /// The fault, and how many writes come before it.
    plan: Option<(Fault, usize)>,
    struck: Option<Fault>,
    written: Vec<Item>,
}

pub struct WatchedStore {
    store: DynamoStore,
    watch: Mutex<Watch>,
    crashed: Notify,
}

impl WatchedStore {
    pub fn new(store: DynamoStore) -> Self {
        Self { store, watch: Mutex::default(), crashed: Notify::new() }
    }

    /// The items that were written since this was last called.
    pub fn take_writes(&self) -> Vec<Item> {
        std::mem::take(&mut self.watch.lock().unwrap().written)
    }

    /// Runs `function` with `fault` at the write that has `earlier` writes before it. Returns
    /// what it returned, unless it crashed, and whether it got as far as that write.
    pub async fn with_fault<T>(
        &self,
        (fault, earlier): (Fault, usize),
        function: impl Future<Output = T>,
    ) -> (Option<T>, bool) {
        self.watch.lock().unwrap().plan = Some((fault, earlier));
        let result = tokio::select! {
            biased;
            () = self.crashed.notified() => None,
            result = function => Some(result),
        };
        let mut watch = self.watch.lock().unwrap();
        watch.plan = None;
        (result, watch.struck.take().is_some())
    }

    fn next_fault(&self) -> Option<Fault> {
        let mut watch = self.watch.lock().unwrap();
        let (fault, earlier) = watch.plan.take()?;
        match earlier.checked_sub(1) {
            Some(fewer) => watch.plan = Some((fault, fewer)),
            None => watch.struck = Some(fault),
        }
        watch.struck
    }

    fn check_outage(&self) -> Result<(), StoreError> {
        let is_out = self.watch.lock().unwrap().struck == Some(Fault::Outage);
        if is_out { Err(StoreError::Unavailable("the table is down".into())) } else { Ok(()) }
    }

    async fn crash<T>(&self) -> T {
        self.crashed.notify_one();
        std::future::pending().await
    }
}

#[async_trait]
impl Store for WatchedStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        self.check_outage()?;
        self.store.get(key).await
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        let fault = self.next_fault();
        self.check_outage()?;
        if fault == Some(Fault::CrashBefore) {
            return self.crash().await;
        }
        let put = self.store.put(item, expected).await?;
        if put == Put::Written {
            self.watch.lock().unwrap().written.push(item.clone());
        }
        match fault {
            Some(Fault::CrashAfter) => self.crash().await,
            Some(Fault::LostReply) => Err(StoreError::Unavailable("the reply was lost".into())),
            Some(Fault::SentTwice) => self.store.put(item, expected).await,
            _ => Ok(put),
        }
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        self.check_outage()?;
        self.store.query(query).await
    }
}
