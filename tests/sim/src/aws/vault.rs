//! Parameter Store and the environment.

use async_trait::async_trait;
use paylatch_core::ports::{Cause, Vault};
use paylatch_core::secret::{Secret, SecretRef};

use super::Process;
use crate::faults::Fault;

pub const API_TOKEN: &str = "simulated-token-of-32-characters";

#[async_trait]
impl Vault for Process {
    async fn read(&self, reference: &SecretRef) -> Result<Option<Secret>, Cause> {
        let path = match reference {
            SecretRef::Env(name) if name == "TOKEN" => return Ok(Secret::new(API_TOKEN)),
            SecretRef::Env(name) if name == "SHOP" => return Ok(Secret::new("whsec_c2hvcA==")),
            SecretRef::Env(_) => return Ok(Secret::new("simulated-key")),
            SecretRef::Ssm(path) => path,
        };
        self.travel().await;
        if self.world.strikes(Fault::VaultDown) {
            return Err("the vault is unavailable".into());
        }
        let secret = self.world.providers.secret(u32::from(path == "/previous"));
        self.travel().await;
        Ok(secret.as_deref().and_then(Secret::new))
    }
}
