//! Secrets from the environment and from Parameter Store.

use std::sync::OnceLock;

use async_trait::async_trait;
use aws_sdk_ssm::Client;

use super::LazyAws;
use super::aws::{client_config, variable};
use crate::ports::{Cause, Vault};
use crate::secret::{Secret, SecretRef};

pub struct AwsVault {
    aws: LazyAws,
    /// Built when first needed, so that a configuration without `ssm:` pays nothing for it.
    ssm: OnceLock<Client>,
}

impl AwsVault {
    pub fn new(aws: LazyAws) -> Self {
        Self { aws, ssm: OnceLock::new() }
    }

    async fn parameter(&self, name: &str) -> Result<Option<String>, Cause> {
        let aws = self.aws.get().await?;
        let ssm = self
            .ssm
            .get_or_init(|| Client::from_conf(client_config!(aws_sdk_ssm, aws, "SSM").build()));
        match ssm.get_parameter().name(name).with_decryption(true).send().await {
            Ok(output) => Ok(output.parameter.and_then(|parameter| parameter.value)),
            Err(error) if error.as_service_error().is_some_and(|e| e.is_parameter_not_found()) => {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Vault for AwsVault {
    async fn read(&self, reference: &SecretRef) -> Result<Option<Secret>, Cause> {
        let text = match reference {
            SecretRef::Env(name) => variable(name),
            SecretRef::Ssm(name) => self.parameter(name).await?,
        };
        Ok(text.as_deref().and_then(Secret::new))
    }
}
