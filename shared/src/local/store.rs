//! A table in memory. The simulator wraps its faults around this one.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;

use crate::ports::{
    Entries, Entry, Item, Key, Put, Query, Store, StoreError, Version, max_document,
};

/// A [`Store`] in memory, whose indexes never lag. It forgets what was fulfilled when it is
/// dropped, so it is for tests only.
#[derive(Default)]
pub struct MemoryStore(Mutex<BTreeMap<Key, Item>>);

impl MemoryStore {
    #[doc(hidden)]
    pub fn items(&self) -> MutexGuard<'_, BTreeMap<Key, Item>> {
        self.0.lock().expect("no holder of the lock panics")
    }

    #[doc(hidden)]
    pub fn write(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        if item.document.len() > max_document(expected) {
            return Err(StoreError::TooLarge);
        }
        let mut items = self.items();
        let stored = items.get(&item.key);
        if stored.map(|stored| stored.version) != expected {
            return Ok(Put::Conflict(stored.cloned()));
        }
        items.insert(item.key.clone(), item.clone());
        Ok(Put::Written)
    }
}

/// Answers `query` as an index over `items` would.
#[doc(hidden)]
pub fn select<'a>(items: impl Iterator<Item = &'a Item>, query: &Query) -> Entries {
    let entry = |item: &Item| {
        let mark = item.mark(query.index)?;
        let is_wanted = mark.at <= query.until && mark.group == query.group;
        is_wanted.then(|| Entry { at: mark.at, key: item.key.clone() })
    };
    let is_ahead = |entry: &Entry| query.after.as_ref().is_none_or(|after| entry > after);
    let mut entries: Vec<Entry> = items.filter_map(entry).filter(is_ahead).collect();
    entries.sort();
    entries.truncate(query.limit.into());
    // Like DynamoDB, a full page names a next one without looking whether there is any.
    let next = entries.last().filter(|_| entries.len() == usize::from(query.limit)).cloned();
    Entries { entries, next }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        Ok(self.items().get(key).cloned())
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        self.write(item, expected)
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        Ok(select(self.items().values(), query))
    }
}
