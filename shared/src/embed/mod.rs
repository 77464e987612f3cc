//! The whole pipeline inside your own program, with a [`Shop`] in the place of `[fulfill]`.

mod shop;

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join;
use futures::stream::{self, Stream, StreamExt};
use tokio::sync::{Mutex, mpsc};

use self::shop::{ADDRESS, InProcess};
pub use self::shop::{Fulfilment, Shop, Unfulfilled};
use crate::config::{Config, Destination, FUNCTION_TIMEOUT};
use crate::local::{FixedSecrets, MemoryStore, Offline, SystemClock};
use crate::pipeline::{self, Pipeline, Ports, Receiver};
use crate::ports::{Cause, Clock, Http, Queue, Store, Vault};
use crate::rules::ids::Mode;
use crate::rules::time::{MINUTE, Time};
use crate::secret::NotAReference;
use crate::settings::ConfigError;

const JOBS_AT_ONCE: usize = 32;
/// Work beyond this waits for the sweep.
const BACKLOG: usize = 10_000;

/// What an [`Embedded`] is connected to. With the `aws` feature, `adapters` has one of each.
pub struct Services {
    /// Its order records are all that prevents a second fulfilment, so it must be durable.
    pub store: Arc<dyn Store>,
    pub vault: Arc<dyn Vault>,
    /// Reaches providers' APIs, `[notify]` and `forward`.
    pub http: Arc<dyn Http>,
}

/// Why an [`Embedded`] did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("the configuration, to which the Shop adds [fulfill], is invalid")]
    Config(#[from] ConfigError),
    #[error("an embedded pipeline cannot reach {0}; give that target a url")]
    Unreachable(String),
    #[error("in live mode a store in memory would ship again after a restart; use Embedded::start")]
    LiveInMemory,
    #[error("a secret's name {0}")]
    SecretName(NotAReference),
    #[error(transparent)]
    Store(#[from] pipeline::Error),
}

/// Ingest, the orders API, the worker and the reconciler in one value. Any number of processes may
/// share a store. It needs a Tokio runtime with timers.
pub struct Embedded {
    pipeline: Pipeline,
    rings: Mutex<mpsc::Receiver<String>>,
}

impl Embedded {
    /// Takes the text of a configuration file that has no `[fulfill]`.
    pub async fn start(
        config: &str,
        services: Services,
        shop: impl Shop,
    ) -> Result<Self, StartError> {
        Self::connect(configure(config, &shop)?, services, shop).await
    }

    /// For tests: keeps nothing and reaches no network, so only a source that needs no provider's
    /// API can pay an order. Fails in live mode. `secrets` is as for [`FixedSecrets::new`].
    pub async fn in_memory(
        config: &str,
        secrets: &[(&str, &str)],
        shop: impl Shop,
    ) -> Result<Self, StartError> {
        let config = configure(config, &shop)?;
        if config.mode == Mode::Live {
            return Err(StartError::LiveInMemory);
        }
        let vault = Arc::new(FixedSecrets::new(secrets).map_err(StartError::SecretName)?);
        let (store, http) = (Arc::new(MemoryStore::default()), Arc::new(Offline));
        Self::connect(config, Services { store, vault, http }, shop).await
    }

    async fn connect(
        config: Config,
        Services { store, vault, http }: Services,
        shop: impl Shop,
    ) -> Result<Self, StartError> {
        let (bell, rings) = mpsc::channel(BACKLOG);
        let (queue, clock) = (Arc::new(Doorbell(bell)), Arc::new(SystemClock));
        let receiver = Receiver::new(Arc::new(config), Ports { store, queue, vault, clock, http });
        receiver.begin().await?;
        let pipeline = Pipeline::new(receiver, Arc::new(InProcess(shop)));
        Ok(Self { pipeline, rings: Mutex::new(rings) })
    }

    /// Answers `/webhooks/…`, `/orders/…` and `/accounts/…`. The body must be as it was received.
    /// A webhook is only stored here: [`Embedded::run`] acts on it.
    pub async fn handle(&self, request: http::Request<impl AsRef<[u8]>>) -> http::Response<String> {
        let (head, body) = request.into_parts();
        self.pipeline.receiver().handle(&head, body.as_ref(), SystemClock.now()).await
    }

    /// Does work as it arrives, and reconciles now and every minute. Spawn it beside your server.
    /// Dropping it is like a crash: nothing is lost, and a call under way has an unknown outcome.
    pub async fn run(&self) -> Infallible {
        let mut rings = self.rings.lock().await;
        let reconcile = async {
            loop {
                join(self.pipeline.reconcile(deadline()), SystemClock.sleep(MINUTE)).await;
            }
        };
        join(self.attend(stream::poll_fn(|cx| rings.poll_recv(cx))), reconcile).await.1
    }

    /// In the place of [`Embedded::run`] in a test: does the work that has arrived, and returns.
    pub async fn work(&self) {
        let mut rings = self.rings.lock().await;
        while !rings.is_empty() {
            self.attend(stream::iter(std::iter::from_fn(|| rings.try_recv().ok()))).await;
        }
    }

    async fn attend(&self, messages: impl Stream<Item = String>) {
        // A job that fails stays due in the store, where the sweep finds it.
        let job = |message: String| async move {
            self.pipeline.work(&[&message], deadline()).await;
        };
        messages.for_each_concurrent(JOBS_AT_ONCE, job).await;
    }
}

fn deadline() -> Time {
    SystemClock.now() + FUNCTION_TIMEOUT
}

/// The table goes last, so that errors name the caller's own lines.
fn configure<S: Shop>(text: &str, _: &S) -> Result<Config, StartError> {
    let (idempotent, millis) = (S::IDEMPOTENT, S::TIMEOUT.as_millis());
    let fulfill =
        format!("lambda = '{ADDRESS}'\nidempotent = {idempotent}\ntimeout = '{millis}ms'");
    let config: Config = format!("{text}\n[fulfill]\n{fulfill}").parse()?;
    let unreachable = (config.targets())
        .filter(|target| !matches!(target.destination, Destination::Url { .. }))
        .map(|target| target.destination.address())
        .find(|address| address != ADDRESS);
    unreachable.map_or(Ok(config), |address| Err(StartError::Unreachable(address)))
}

struct Doorbell(mpsc::Sender<String>);

#[async_trait]
impl Queue for Doorbell {
    async fn send(&self, message: String) -> Result<(), Cause> {
        Ok(self.0.try_send(message)?)
    }
}
