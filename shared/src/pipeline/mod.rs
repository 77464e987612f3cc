//! The work of the four functions, written against [`ports`](crate::ports).
//!
//! The table is the truth and the queue only a doorbell: every write that leaves work undone marks
//! an item as due, and the sweep finishes whatever a crash or a lost message left.

mod accounts;
#[doc(hidden)]
pub mod chain;
mod health;
#[doc(hidden)]
pub mod messages;
#[doc(hidden)]
pub mod operator;
mod orders;
mod pause;
mod receive;
mod reconcile;
#[doc(hidden)]
pub mod records;
mod secrets;
mod start;
#[doc(hidden)]
pub mod table;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell, Semaphore};

use self::health::Hearing;
pub use self::health::{SecretUse, SourceHealth};
pub use self::receive::api::{MIN_TOKEN_CHARS, is_api_path};
pub use self::receive::ingest::MAX_BODY_BYTES;
use self::receive::keys::Keys;
pub use self::receive::web::{Request, Response};
pub use self::reconcile::finding::Finding;
pub use self::reconcile::relist::RelistProgress;
pub use self::reconcile::report::Report;
use self::secrets::Secrets;
use self::start::Starts;
pub use self::start::published_config;
use self::table::Table;
use self::work::announce::Outlet;
pub use self::work::courier::{signature_header, signing_key};
use self::work::in_hand::InHand;
use crate::config::{Config, Source};
use crate::ports::{Cause, Clock, Http, Invoker, Queue, Store, StoreError, Vault};
use crate::providers::api::Api;
use crate::providers::{ProviderError, Rejection};
use crate::rules::ids::SourceName;
use crate::rules::time::{Backoff, HOUR, Time};
use crate::secret::SecretRef;

/// A fault of ours, or of a service that we depend on. The work stays due.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("item {0} kept changing under other writers")]
    Contended(String),
    #[error("{0} has format {1}, which only a newer paylatch can read; deploy that release")]
    NewerFormat(String, u32),
    #[error("{0} is damaged")]
    Damaged(String, #[source] serde_json::Error),
    #[error("secret {0} is missing or empty; set it")]
    NoSecret(SecretRef),
    #[error("source {0}")]
    Unusable(SourceName, #[source] Rejection),
    #[error("cannot read secret {0}")]
    Vault(SecretRef, #[source] Cause),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error("a bug in paylatch stopped this job; please report the panic logged before this")]
    Panicked,
}

impl Error {
    /// How long the provider asked us to wait.
    fn retry_after(&self) -> Option<Duration> {
        if let Self::Provider(error) = self { error.retry_after() } else { None }
    }
}

/// What a [`Receiver`] is connected to.
#[derive(Clone)]
pub struct Ports {
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub vault: Arc<dyn Vault>,
    pub clock: Arc<dyn Clock>,
    pub http: Arc<dyn Http>,
}

/// The functions that answer requests, ingest and api. They call no shop and no provider's API.
pub struct Receiver {
    config: Arc<Config>,
    table: Table,
    queue: Arc<dyn Queue>,
    clock: Arc<dyn Clock>,
    http: Arc<dyn Http>,
    keys: Keys,
    secrets: Secrets,
    starts: OnceCell<Starts>,
    /// Not so for an operator, whose configuration may be a draft that has never run.
    stores_starts: bool,
    /// Set once the table is known not to be a restored one, or has been paused for it.
    at_home: OnceCell<()>,
    /// For a [rehearsal](Pipeline::rehearsal).
    ports: Ports,
}

impl Receiver {
    pub fn new(config: Arc<Config>, ports: Ports) -> Self {
        let Ports { store, queue, vault, clock, http } = ports.clone();
        Self {
            table: Table::new(store, clock.clone(), config.mode),
            secrets: Secrets::new(vault, clock.clone(), config.secret_refs()),
            starts: OnceCell::new(),
            stores_starts: true,
            at_home: OnceCell::new(),
            keys: Keys::new(http.clone()),
            http,
            config,
            queue,
            clock,
            ports,
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn table(&self) -> &Table {
        &self.table
    }
}

/// The functions that call providers and the shop, worker and reconcile.
pub struct Pipeline {
    receiver: Receiver,
    invoker: Arc<dyn Invoker>,
    wait_cap: Duration,
    in_hand: InHand,
    hearing: Hearing,
    call_slots: Semaphore,
    /// By each target's address.
    outlets: BTreeMap<String, Outlet>,
    height_requests: BTreeMap<SourceName, Mutex<()>>,
}

impl Pipeline {
    pub fn new(receiver: Receiver, invoker: Arc<dyn Invoker>) -> Self {
        let config @ Config { fulfill, sources, .. } = receiver.config();
        Self {
            call_slots: Semaphore::new(
                fulfill.as_ref().map_or(1, |target| target.concurrency as usize),
            ),
            outlets: config
                .targets()
                .map(|target| (target.destination.address(), Outlet::new(target)))
                .collect(),
            height_requests: sources.keys().map(|name| (name.clone(), Mutex::default())).collect(),
            wait_cap: Duration::MAX,
            in_hand: InHand::default(),
            hearing: Hearing::default(),
            receiver,
            invoker,
        }
    }

    /// Caps every wait except leases and retries to the shop, for local work.
    pub fn with_wait_cap(self, wait_cap: Duration) -> Self {
        Self { wait_cap, ..self }
    }

    pub fn receiver(&self) -> &Receiver {
        &self.receiver
    }

    fn now(&self) -> Time {
        self.receiver.clock.now()
    }

    /// The end of a wait that the cap applies to.
    fn after(&self, wait: Duration) -> Time {
        self.now() + wait.min(self.wait_cap)
    }

    /// The wait after `error` and `earlier` earlier failures, or longer if the provider asks.
    fn wait_after(&self, error: &Error, backoff: Backoff, earlier: u32) -> Duration {
        let asked = error.retry_after().unwrap_or_default().min(HOUR);
        backoff.wait(earlier, self.receiver.clock.random()).max(asked)
    }

    async fn provider_api<'a>(&'a self, source: &'a Source) -> Result<Api<'a>, Error> {
        let mut api = self.keyless_api(source);
        if let Some(name) = &source.api_key {
            api.key = Some(self.receiver.secrets.one(name).await?);
        }
        Ok(api)
    }

    fn keyless_api<'a>(&'a self, source: &'a Source) -> Api<'a> {
        let (http, base_url) = (&*self.receiver.http, &source.api_url);
        Api { http, base_url, key: None, now: self.now(), headers: Vec::new() }
    }
}

/// One invocation of the worker or the reconciler.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// When the function will be stopped.
    deadline: Time,
    /// Whether fulfilments are queued behind this run, which then waits for no slow notice.
    urgent: bool,
}
