//! `paylatch dev`: the functions' own code in one process.

pub mod doorbell;
mod routes;
mod triggers;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use paylatch_core::adapters::{AwsInvoker, AwsVault, Https, LazyAws, logging};
use paylatch_core::config::Config;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::{Pipeline, Ports, Receiver};
use paylatch_core::ports::{Invoker, Vault};
use paylatch_core::rules::time::MINUTE;
use paylatch_core::secret::SecretRef;
use tokio::task::JoinSet;

use self::doorbell::Doorbell;
use crate::check;
use crate::embedded::{self, ANY_LOOPBACK_PORT};

#[derive(clap::Args)]
pub struct Options {
    /// The configuration file
    #[arg(long, value_name = "FILE", default_value = "paylatch.toml")]
    config: PathBuf,
    /// Where to keep events and orders
    #[arg(long, value_name = "DIR", default_value = ".paylatch")]
    data: PathBuf,
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Sweep and ask providers this often, such as 2s. It caps every other wait too, except
    /// leases and retries to the shop
    #[arg(long, value_name = "TIME", value_parser = duration)]
    reconcile_every: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok());
    span.filter(|span: &Duration| !span.is_zero()).ok_or("write a time such as 2s, 500ms or 1m")
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let file = &options.config;
    ensure!(
        file.exists(),
        "there is no {}; run `paylatch init`, or give --config FILE",
        file.display()
    );
    let config = Config::load(file)?;
    logging::init(std::io::stderr);
    let aws = LazyAws::default();
    let vault = Arc::new(AwsVault::new(aws.clone()));
    check_secrets(&config, &*vault).await?;
    let mut addresses =
        tokio::net::lookup_host(&options.listen).await.context("--listen must be HOST:PORT")?;
    let listen = addresses.next().context("--listen names no address")?;
    let outside = Outside { vault, invoker: Arc::new(AwsInvoker::new(aws)) };
    let mut server =
        Server::start(config, outside, Some(&options.data), listen, options.reconcile_every)
            .await?;
    println!("paylatch is listening on http://{}", server.address);
    tokio::select! {
        signal = tokio::signal::ctrl_c() => Ok(signal?),
        ended = server.tasks.join_next() => Err(anyhow!("the server stopped: {ended:?}")),
    }
}

/// A secret that could never work is better reported now than with the first order.
async fn check_secrets(config: &Config, vault: &dyn Vault) -> anyhow::Result<()> {
    for name in config.secret_refs().filter(|name| matches!(name, SecretRef::Env(_))) {
        let Ok(Some(secret)) = vault.read(name).await else {
            tracing::warn!(secret = %name, "not set");
            continue;
        };
        check::form(config, name, &secret)?;
    }
    Ok(())
}

/// The ports that a local server does not embed.
pub struct Outside {
    pub vault: Arc<dyn Vault>,
    pub invoker: Arc<dyn Invoker>,
}

/// A running local server. Dropping it stops its routes, worker and schedule.
pub struct Server {
    pub address: SocketAddr,
    pub pipeline: Arc<Pipeline>,
    pub table: embedded::Table,
    tasks: JoinSet<()>,
    _doorbell: Option<std::fs::File>,
}

impl Server {
    /// Keeps its data in memory if `data` is `None`.
    pub async fn start(
        config: Config,
        outside: Outside,
        data: Option<&Path>,
        listen: SocketAddr,
        reconcile_every: Option<Duration>,
    ) -> anyhow::Result<Self> {
        // First, so that a second server on the same port leaves the data as it is.
        let listener = embedded::listen(listen).await?;
        let table = embedded::Table::start(data, ANY_LOOPBACK_PORT).await?;
        let queue = embedded::Queue::start(ANY_LOOPBACK_PORT).await?;
        let ports = Ports {
            store: Arc::new(table.store()),
            queue: Arc::new(queue.doorbell()),
            vault: outside.vault,
            clock: Arc::new(SystemClock),
            http: Arc::new(Https::default()),
        };
        let receiver = Receiver::new(Arc::new(config), ports);
        receiver.begin().await?;
        let pipeline = Pipeline::new(receiver, outside.invoker);
        let pipeline = Arc::new(pipeline.with_wait_cap(reconcile_every.unwrap_or(Duration::MAX)));
        let address = listener.local_addr()?;
        let mut tasks = JoinSet::new();
        tasks.spawn(routes::serve(listener, pipeline.clone()));
        let doorbell = data.map(|data| Doorbell::of(data).hang(&queue.url)).transpose()?;
        tasks.spawn(triggers::consume(queue, pipeline.clone()));
        tasks.spawn(triggers::schedule(reconcile_every.unwrap_or(MINUTE), pipeline.clone()));
        Ok(Self { address, pipeline, table, tasks, _doorbell: doorbell })
    }
}
