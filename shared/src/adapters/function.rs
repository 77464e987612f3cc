//! What the four Lambda functions build before they take their first event.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use super::aws::variable;
use super::{Aws, AwsInvoker, AwsVault, DynamoStore, Https, SqsQueue, logging};
use crate::config::Config;
use crate::local::SystemClock;
use crate::pipeline::{Pipeline, Ports, Receiver};
use crate::ports::{Cause, Key, Store, describe};
use crate::rules::time::Time;

/// Init has spare CPU, but a slow service must not use up its ten seconds.
const WARM_UP_FOR: Duration = Duration::from_secs(1);

/// Runs a function on one thread, which is all that 128 MB buys. A failure to start is one log
/// line that names the cause.
pub fn main(function: impl Future<Output = Result<(), Cause>>) -> ExitCode {
    logging::init(std::io::stdout);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Cause::from).and_then(|runtime| runtime.block_on(function)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(error = describe(&*error), "cannot run");
            ExitCode::FAILURE
        }
    }
}

/// An invocation's deadline, which Lambda gives in milliseconds.
pub fn deadline(context: &lambda_runtime::Context) -> Time {
    Time::from_millis(context.deadline.try_into().unwrap_or(i64::MAX))
}

/// The configuration and the clients that the environment describes.
pub struct Setup {
    aws: Aws,
    config: Config,
    store: Arc<DynamoStore>,
    queue: Arc<SqsQueue>,
}

fn required(name: &str) -> Result<String, Cause> {
    variable(name).ok_or_else(|| format!("{name} is not set; the template sets it").into())
}

impl Setup {
    /// For a function that rings the worker.
    pub async fn with_queue() -> Result<Self, Cause> {
        Self::new(required("PAYLATCH_QUEUE_URL")?).await
    }

    /// For the worker, which never sends to its own queue.
    pub async fn without_queue() -> Result<Self, Cause> {
        Self::new(String::new()).await
    }

    async fn new(queue_url: String) -> Result<Self, Cause> {
        let config = Config::load(Path::new(&required("PAYLATCH_CONFIG")?))?;
        let aws = Aws::in_lambda().await?;
        let store = Arc::new(DynamoStore::connect(&aws, required("PAYLATCH_TABLE")?));
        Ok(Self { queue: Arc::new(SqsQueue::connect(&aws, queue_url)), aws, config, store })
    }

    /// Opens both connections now, so that the first webhook need not. A failure does no harm.
    pub async fn warmed_up(self) -> Self {
        let nothing = Key { pk: "warm-up".into(), sk: "-".into() };
        let calls = futures::future::join(self.store.get(&nothing), self.queue.warm_up());
        drop(tokio::time::timeout(WARM_UP_FOR, calls).await);
        self
    }

    pub fn receiver(self) -> Receiver {
        let Self { aws, config, store, queue } = self;
        let (vault, clock) = (Arc::new(AwsVault::new(aws.into())), Arc::new(SystemClock));
        Receiver::new(
            Arc::new(config),
            Ports { store, queue, vault, clock, http: Arc::new(Https::default()) },
        )
    }

    pub fn pipeline(self) -> Pipeline {
        let invoker = Arc::new(AwsInvoker::new(self.aws.clone().into()));
        Pipeline::new(self.receiver(), invoker)
    }
}
