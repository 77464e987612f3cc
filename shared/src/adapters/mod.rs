//! The [ports](crate::ports) on AWS, HTTPS and the operating system.

mod aws;
#[doc(hidden)]
pub mod batch;
mod browse;
mod dynamodb;
#[doc(hidden)]
pub mod function;
#[doc(hidden)]
pub mod gateway;
mod https;
mod invoker;
#[doc(hidden)]
pub mod logging;
mod metrics;
mod sqs;
mod vault;

pub use aws::{Aws, LazyAws};
pub use dynamodb::DynamoStore;
pub use https::Https;
pub use invoker::AwsInvoker;
pub use metrics::Metrics;
pub use sqs::SqsQueue;
pub use vault::AwsVault;
