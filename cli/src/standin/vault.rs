//! Secrets in memory.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use async_trait::async_trait;
use paylatch_core::ports::{Cause, Vault};
use paylatch_core::secret::{Secret, SecretRef};

use super::lock;

#[derive(Default)]
pub struct MemoryVault {
    values: Mutex<BTreeMap<String, String>>,
    is_down: AtomicBool,
    reads: AtomicUsize,
}

impl MemoryVault {
    /// `reference` is spelt as in a configuration, such as `env:HOOK_SECRET`.
    pub fn set(&self, reference: &str, value: &str) {
        lock(&self.values).insert(reference.into(), value.into());
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::Relaxed);
    }

    pub fn reads(&self) -> usize {
        self.reads.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Vault for MemoryVault {
    async fn read(&self, reference: &SecretRef) -> Result<Option<Secret>, Cause> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        if self.is_down.load(Ordering::Relaxed) {
            return Err("the vault is down".into());
        }
        Ok(lock(&self.values).get(&reference.to_string()).and_then(|text| Secret::new(text)))
    }
}
