//! The small traits through which the pipeline reaches the outside.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::rules::outbox::Outcome;
use crate::rules::time::Time;
use crate::secret::{Secret, SecretRef};

/// Why an outside service failed, as its client told it.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An error with its causes, on one line.
pub fn describe(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
    async fn sleep(&self, span: Duration);
    /// A random number, for tokens and jitter. It is here so that a simulation can seed it.
    fn random(&self) -> u64;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Key {
    pub pk: String,
    pub sk: String,
}

/// Names one write. It is random, so a writer can tell its own write from a rival's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u64);

/// The store's sparse indexes. Each may lag the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// Items with unfinished work, by when it is due.
    Due,
    /// Items that need an operator, by since when.
    List,
    /// Items by another id that an operator may search for.
    Alias,
}

impl Index {
    pub const ALL: [Self; 3] = [Self::Due, Self::List, Self::Alias];
}

/// An item's place in an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub group: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub key: Key,
    pub version: Version,
    /// The format of `document`.
    pub format: u32,
    pub document: String,
    pub due: Option<Mark>,
    pub list: Option<Mark>,
    pub alias: Option<Mark>,
    /// When the store may delete it.
    pub expires: Option<Time>,
}

impl Item {
    pub fn mark(&self, index: Index) -> Option<&Mark> {
        match index {
            Index::Due => self.due.as_ref(),
            Index::List => self.list.as_ref(),
            Index::Alias => self.alias.as_ref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Put {
    Written,
    /// The version was not the expected one; this is what is stored.
    Conflict(Option<Item>),
}

/// An item as an index lists it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub at: Time,
    pub key: Key,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub index: Index,
    pub group: String,
    /// The latest time to include.
    pub until: Time,
    /// The `next` of the page before.
    pub after: Option<Entry>,
    pub limit: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Entries {
    /// Earliest first. May be empty although more follow.
    pub entries: Vec<Entry>,
    pub next: Option<Entry>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the item is too large for the table")]
    TooLarge,
    /// A write that fails in this way may still have been made.
    #[error("the table did not answer")]
    Unavailable(#[source] Cause),
}

/// The most bytes that a store keeps of a document. DynamoDB's limit is 409,600 for the whole item,
/// and a new one must leave room to grow, or it could be stored and then never finished.
pub(crate) fn max_document(expected: Option<Version>) -> usize {
    if expected.is_some() { 404_000 } else { 390_000 }
}

#[async_trait]
pub trait Store: Send + Sync {
    /// A strongly consistent read.
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError>;
    /// Replaces the item if its version is `expected`; `None` expects no item.
    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError>;
    async fn query(&self, query: &Query) -> Result<Entries, StoreError>;

    /// A name that a restored copy does not share, if it has one.
    fn name(&self) -> Option<&str> {
        None
    }
}

/// Wakes a worker. A lost message loses nothing but time.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn send(&self, message: String) -> Result<(), Cause>;
}

#[async_trait]
pub trait Vault: Send + Sync {
    /// `None` if the secret is missing or empty.
    async fn read(&self, reference: &SecretRef) -> Result<Option<Secret>, Cause>;
}

#[derive(Debug)]
pub struct HttpRequest {
    pub request: http::Request<Bytes>,
    /// For the whole exchange.
    pub timeout: Duration,
    /// Whether it is harmless to send twice. If not, it gets a connection of its own: on a kept
    /// one that the peer has dropped, nobody can tell whether the request arrived.
    pub repeatable: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("no connection")]
    NotSent(#[source] Cause),
    #[error("no answer")]
    NoAnswer(#[source] Cause),
}

/// An HTTP client that never retries and follows no redirect.
#[async_trait]
pub trait Http: Send + Sync {
    async fn send(&self, request: HttpRequest) -> Result<http::Response<Bytes>, HttpError>;
}

/// A message for the shop.
#[derive(Clone, Debug)]
pub struct Message {
    /// The same in every attempt.
    pub key: String,
    pub body: String,
}

/// Reaches the targets that are not URLs, with one attempt per call.
#[async_trait]
pub trait Invoker: Send + Sync {
    async fn invoke(&self, function: &str, message: &Message, timeout: Duration) -> Outcome;
    async fn enqueue(&self, queue_url: &str, message: &Message, timeout: Duration) -> Outcome;
}
