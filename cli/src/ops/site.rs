//! Connects a command to a deployed stack, or to a local server's data.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use paylatch_core::adapters::{AwsVault, DynamoStore, Https, LazyAws, SqsQueue};
use paylatch_core::config::{Config, Source};
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::operator::Operator;
use paylatch_core::pipeline::table::Table;
use paylatch_core::pipeline::{Ports, Receiver, published_config};
use paylatch_core::ports::{Item, Queue, Vault};
use paylatch_core::rules::act::Act;
use paylatch_core::rules::ids::Mode;

use super::stack::{self, Stack};
use crate::check;
use crate::dev::doorbell::Doorbell;
use crate::embedded::{self, ANY_LOOPBACK_PORT};
use crate::print::{Output, Progress, note, quoted};

#[derive(clap::Args)]
#[command(next_help_heading = "Where")]
#[command(group = clap::ArgGroup::new("where").required(true).args(["stack", "data"]))]
pub struct Place {
    /// A deployed stack, reached with your AWS credentials and region
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// A local server's folder; the server may be running
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Another table than the stack's, which the stack's OperatorPolicy does not cover
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    table: Option<String>,
    /// The configuration, if not the one that last ran there
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
}

#[derive(clap::Args)]
pub struct Reason {
    /// Why; it is recorded with your name and the time
    #[arg(long, value_name = "TEXT")]
    pub reason: String,
}

#[derive(clap::Args)]
pub struct ReasonOrDryRun {
    /// Only check and show; change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Why; it is recorded with your name and the time
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
}

impl ReasonOrDryRun {
    /// `None` in a dry run.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref().filter(|_| !self.dry_run)
    }
}

pub struct Site {
    pub operator: Operator,
    pub store: Arc<DynamoStore>,
    pub vault: Arc<dyn Vault>,
    pub stack: Option<Stack>,
    /// The configuration that last ran here.
    pub published: Option<String>,
    pub output: Output,
    /// A local server's.
    pub(super) doorbell: Option<Doorbell>,
    /// The mode that last ran here, if `--config` has the other.
    other_mode: Option<Mode>,
    /// The flags that lead here, for the commands that we suggest.
    flags: String,
}

/// What a command that has `--config` makes of a folder in which no server has run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unused {
    Refuse,
    /// For what must be in place before the first start.
    Begin,
    /// Goes on with an empty table, and creates nothing.
    Imagine,
}

impl Place {
    pub async fn open(&self) -> anyhow::Result<Site> {
        self.open_or(Unused::Refuse).await
    }

    pub(super) async fn open_or(&self, unused: Unused) -> anyhow::Result<Site> {
        let given = self.config.as_deref().map(Config::load).transpose()?;
        let (stack, store, queue, aws): (_, _, Arc<dyn Queue>, _) = match (&self.stack, &self.data)
        {
            (Some(name), _) => {
                let stack = Stack::find(name, self.table.clone()).await?;
                let store = DynamoStore::connect(&stack.aws, stack.table.clone());
                let queue = SqsQueue::connect(&stack.aws, stack.output("QueueUrl")?.into());
                let aws = stack.aws.clone().into();
                (Some(stack), store, Arc::new(queue), aws)
            }
            (None, data) => {
                let data = data.as_deref().context("give --stack NAME or --data DIR")?;
                let store =
                    open_data(data, if given.is_some() { unused } else { Unused::Refuse }).await?;
                (None, store, Arc::new(Doorbell::of(data)), LazyAws::default())
            }
        };
        let (store, clock) = (Arc::new(store), Arc::new(SystemClock));
        let published = published_config(store.clone(), clock.clone()).await?;
        let config = match (given, &published) {
            (Some(config), _) => config,
            (None, Some(text)) => text.parse().context(
                "cannot read the running configuration; use the paylatch release that is deployed",
            )?,
            (None, None) => anyhow::bail!(
                "nothing has run here yet; wait a minute for the reconciler, or give --config FILE"
            ),
        };
        let last = published.as_ref().and_then(|text| text.parse::<Config>().ok());
        let other_mode = last.map(|last| last.mode).filter(|mode| *mode != config.mode);
        if let Some(mode) = other_mode {
            note(format!(
                "this site last ran in {mode} mode, and the modes share no order or pause"
            ));
        }
        let (vault, http) = (Arc::new(AwsVault::new(aws)), Arc::new(Https::default()));
        let ports = Ports { store: store.clone(), queue, vault: vault.clone(), clock, http };
        let operator = Operator::new(Receiver::new(Arc::new(config), ports));
        let (output, flags) = (Output { json: self.json }, self.flags());
        let doorbell = self.data.as_deref().map(Doorbell::of);
        Ok(Site { operator, store, vault, stack, published, output, doorbell, other_mode, flags })
    }

    fn flags(&self) -> String {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("stack", self.stack.clone()),
            ("data", path(&self.data)),
            ("table", self.table.clone()),
            ("config", path(&self.config)),
        ];
        let given = flags.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.map(|(name, value)| format!(" --{name} {}", quoted(&value))).collect()
    }
}

/// A mistyped folder must not look like one with no orders.
async fn open_data(directory: &Path, unused: Unused) -> anyhow::Result<DynamoStore> {
    let (is_used, name) = (embedded::Table::file(directory).exists(), directory.display());
    if !is_used {
        ensure!(
            unused != Unused::Refuse,
            "{name} holds no paylatch data; give the --data folder of `paylatch dev`. Before its \
             first start, only pause, import and doctor work, and need --config FILE"
        );
        note(format!("no server has ever run on {name}; check that it is the folder you mean"));
    }
    let directory = (is_used || unused == Unused::Begin).then_some(directory);
    let table = embedded::Table::start(directory, ANY_LOOPBACK_PORT).await?;
    let config = table.client.config().to_builder().timeout_config(stack::timeouts()).build();
    Ok(DynamoStore::new(aws_sdk_dynamodb::Client::from_conf(config), embedded::NAME.into()))
}

impl Site {
    pub fn config(&self) -> &Config {
        self.operator.receiver().config()
    }

    pub fn table(&self) -> &Table {
        self.operator.receiver().table()
    }

    pub fn source(&self, name: &str) -> anyhow::Result<&Source> {
        check::source(self.config(), name)
    }

    /// Names a change: by the AWS identity on a stack, and by the login name elsewhere.
    pub async fn act(&self, reason: &str) -> anyhow::Result<Act> {
        // A pause or an import would seem to work, and protect nothing. The other way round, it
        // prepares for going live.
        ensure!(
            self.other_mode != Some(Mode::Live),
            "--config is in test mode, so this would leave the live orders as they are; leave it out"
        );
        let by = match &self.stack {
            Some(stack) => stack.caller().await?,
            None => std::env::var("USER").unwrap_or_else(|_| "a local user".into()),
        };
        let act = self.operator.act(&by, reason)?;
        if self.doorbell.as_ref().is_some_and(|doorbell| doorbell.queue_url().is_none()) {
            note("no server is running on this folder; the next one carries on from this change");
        }
        Ok(act)
    }

    /// A command line that works on this site.
    pub fn command(&self, name: &str, ids: &[&str], rest: &str) -> String {
        let words: String = ids.iter().map(|id| format!(" {}", quoted(id))).collect();
        let rest = if rest.is_empty() { String::new() } else { format!(" {rest}") };
        if ids.iter().any(|id| id.starts_with('-')) {
            format!("paylatch {name}{}{rest} --{words}", self.flags)
        } else {
            format!("paylatch {name}{words}{}{rest}", self.flags)
        }
    }

    /// This mode's items of some `kinds`, such as `order`, in no order. It reads the whole table.
    pub fn scan(
        &self,
        kinds: &[&str],
    ) -> impl Stream<Item = anyhow::Result<Item>> + Send + Unpin + use<> {
        let prefixes = kinds.iter().map(|kind| format!("{}{kind}#", self.table().prefix()));
        let mut progress = Progress::new("items read");
        let pages = self.store.scan(prefixes.collect()).map_ok(move |(items, read)| {
            progress.add(read);
            stream::iter(items).map(Ok)
        });
        pages.try_flatten().boxed()
    }
}
