//! The settings that all AWS clients share.

use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_dynamodb::config::{Credentials, SharedCredentialsProvider, SharedHttpClient};
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use tokio::sync::OnceCell;

use crate::ports::Cause;

/// Ingest's two calls must end within the 10 s that providers wait for an answer.
const ATTEMPT_TIMEOUT: Duration = Duration::from_millis(1500);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Aws {
    pub config: SdkConfig,
    tls: TlsContext,
}

/// A variable that is empty counts as unset: SAM passes those for parameters left out.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Aws {
    /// From the standard variables and files, endpoint overrides and `AWS_CA_BUNDLE` included.
    pub async fn from_environment() -> Result<Self, Cause> {
        let mut roots = TrustStore::default();
        if let Some(path) = variable("AWS_CA_BUNDLE") {
            let pem =
                std::fs::read(&path).map_err(|error| format!("AWS_CA_BUNDLE {path}: {error}"))?;
            roots = TrustStore::empty().with_pem_certificate(pem);
        }
        let tls = TlsContext::builder().with_trust_store(roots).build()?;
        let config = aws_config::defaults(BehaviorVersion::latest())
            .http_client(client(&tls, usize::MAX))
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(25)))
            .timeout_config(timeouts())
            .load()
            .await;
        Ok(Self { config, tls })
    }

    /// For a stand-in at `url`. It reads no credentials and nothing else from the environment.
    pub fn local(url: &str) -> SdkConfig {
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static("us-east-1"))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new(
                "local", "local", None, None, "local",
            )))
            .endpoint_url(url)
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(25)))
            .timeout_config(timeouts())
            .build()
    }

    /// The endpoint override for `service`, as its variable spells it, unless that is empty.
    pub(super) fn endpoint(&self, service: &str) -> Option<String> {
        let shared = self.config.endpoint_url().filter(|url| !url.is_empty()).map(String::from);
        variable(&format!("AWS_ENDPOINT_URL_{service}")).or(shared)
    }

    /// A client that opens a connection for each call; see [`HttpRequest::repeatable`].
    ///
    /// [`HttpRequest::repeatable`]: crate::ports::HttpRequest::repeatable
    pub(super) fn unpooled_client(&self) -> SharedHttpClient {
        client(&self.tls, 0)
    }
}

/// AWS settings that are loaded when first needed. Loading may ask the instance metadata service
/// for a region, which a local server that uses nothing of AWS must never do.
#[derive(Clone, Default)]
pub struct LazyAws(Arc<OnceCell<Aws>>);

impl LazyAws {
    pub(super) async fn get(&self) -> Result<&Aws, Cause> {
        self.0.get_or_try_init(Aws::from_environment).await
    }
}

impl From<Aws> for LazyAws {
    fn from(aws: Aws) -> Self {
        Self(Arc::new(OnceCell::from(aws)))
    }
}

/// Builds an SDK client from an [`Aws`], taking an empty endpoint variable as unset.
macro_rules! client_config {
    ($sdk:ident, $aws:expr, $service:literal) => {{
        let mut builder = $sdk::config::Builder::from(&$aws.config);
        builder.set_endpoint_url($aws.endpoint($service));
        builder
    }};
}
pub(super) use client_config;

fn client(tls: &TlsContext, idle_connections: usize) -> SharedHttpClient {
    aws_smithy_http_client::Builder::new()
        .pool_max_idle_per_host(idle_connections)
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .tls_context(tls.clone())
        .build_https()
}

fn timeouts() -> TimeoutConfig {
    let builder = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT);
    builder.operation_timeout(OPERATION_TIMEOUT).build()
}
