//! The DynamoDB adapter, and the typed table above it, when HTTP goes wrong under the SDK.

use std::sync::Arc;

use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::Error;
use paylatch_core::pipeline::table::{Record, Table};
use paylatch_core::ports::{Index, Put, Store, StoreError, describe};
use paylatch_core::rules::ids::Mode;
use serde::{Deserialize, Serialize};

use super::proxy::{Fault, Proxy};
use super::{FOR_EVER, item, query};

/// How often the SDK tries one call to DynamoDB.
const ATTEMPTS: usize = 4;

/// Unlike a real record it is incremented, so that a change that is applied twice shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Count(u32);

impl Record for Count {}

fn table(store: impl Store + 'static) -> Table {
    Table::new(Arc::new(store), Arc::new(SystemClock), Mode::Test)
}

/// Returns the count that it believes it wrote.
async fn increment(table: &Table) -> Result<u32, Error> {
    let mut slot = table.read(item("count", 0).key).await?;
    let change = |known: Option<&Count>| {
        let next = known.map_or(1, |count| count.0 + 1);
        (Some(Count(next)), next)
    };
    table.update(&mut slot, change).await
}

async fn stored_count(proxy: &Proxy) -> Option<Count> {
    table(proxy.table.store()).read(item("count", 0).key).await.unwrap().value().cloned()
}

#[tokio::test]
async fn the_sdks_retry_of_a_committed_write_conflicts_with_that_write() {
    for fault in [Fault::LostReply, Fault::ErrorAfterCommit] {
        let proxy = Proxy::start().await;
        let (store, first, second) = (proxy.store(), item("a", 1), item("a", 2));
        for (expected, item) in [(None, first.clone()), (Some(first.version), second)] {
            proxy.spoil_writes([fault]);
            assert_eq!(store.put(&item, expected).await.unwrap(), Put::Conflict(Some(item)));
            assert_eq!(proxy.take_operations(), ["PutItem"; 2], "{fault:?}");
        }
    }
}

#[tokio::test]
async fn a_write_that_fails_may_have_been_made() {
    let (proxy, item) = (Proxy::start().await, item("a", 1));
    proxy.spoil_all(Some(Fault::LostReply));
    assert!(matches!(proxy.store().put(&item, None).await, Err(StoreError::Unavailable(_))));
    assert_eq!(proxy.take_operations(), ["PutItem"; ATTEMPTS]);
    assert_eq!(proxy.table.store().get(&item.key).await.unwrap(), Some(item));
}

#[tokio::test]
async fn brief_throttling_is_outlasted() {
    let proxy = Proxy::start().await;
    proxy.spoil_writes([Fault::Throttled]);
    assert_eq!(proxy.store().put(&item("a", 1), None).await.unwrap(), Put::Written);
    assert_eq!(proxy.take_operations(), ["PutItem"; 2]);
}

#[tokio::test]
async fn lasting_throttling_is_never_taken_for_a_conflict_or_an_absence() {
    let (proxy, item) = (Proxy::start().await, item("a", 1));
    let (store, query) = (proxy.store(), query(Index::Due, "g", FOR_EVER, 10));
    proxy.spoil_all(Some(Fault::Throttled));
    let (put, get, page) =
        tokio::join!(store.put(&item, None), store.get(&item.key), store.query(&query));
    for error in [put.unwrap_err(), get.unwrap_err(), page.unwrap_err()] {
        assert!(matches!(error, StoreError::Unavailable(_)), "{error:?}");
        assert!(describe(&error).contains("ProvisionedThroughputExceeded"), "{error:?}");
    }
    proxy.spoil_all(None);
    assert_eq!(store.put(&item, None).await.unwrap(), Put::Written);
}

#[tokio::test]
async fn the_table_applies_a_change_once_whatever_becomes_of_its_replies() {
    use Fault::{ErrorAfterCommit, LostReply, Throttled};
    let cases: [(&[Fault], &str); 5] = [
        // The SDK's retry is refused, and the table finds its own version in the refusal.
        (&[LostReply], "Get Put Put"),
        (&[ErrorAfterCommit], "Get Put Put"),
        // The SDK gives up, and the table reads to learn that it wrote, or that it did not.
        (&[LostReply; ATTEMPTS], "Get Put Put Put Put Get"),
        (&[LostReply, Throttled, Throttled, Throttled], "Get Put Put Put Put Get"),
        (&[Throttled; ATTEMPTS], "Get Put Put Put Put Get Put"),
    ];
    for (faults, operations) in cases {
        let proxy = Proxy::start().await;
        let table = table(proxy.store());
        // The first write creates the item and the second replaces it.
        for count in [1, 2] {
            proxy.spoil_writes(faults.iter().copied());
            assert_eq!(increment(&table).await.unwrap(), count, "{faults:?}");
            assert_eq!(stored_count(&proxy).await, Some(Count(count)), "{faults:?}");
            assert_eq!(proxy.take_operations().join(" ").replace("Item", ""), operations);
        }
    }
}

#[tokio::test]
async fn the_table_reports_a_write_that_is_throttled_for_good() {
    let proxy = Proxy::start().await;
    proxy.spoil_writes([Fault::Throttled; 100]);
    let result = increment(&table(proxy.store())).await;
    assert!(matches!(result, Err(Error::Store(StoreError::Unavailable(_)))), "{result:?}");
    assert_eq!(stored_count(&proxy).await, None);
}
