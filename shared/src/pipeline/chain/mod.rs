//! Chain sources, whose provider has no payments to report: only transactions to follow and
//! addresses to watch.

mod addresses;
mod chores;
mod look;
pub mod records;
mod transactions;

pub(super) use self::transactions::Prompt;
use super::{Error, Pipeline};
use crate::config::Source;
use crate::providers::ProviderError;
use crate::providers::chain::Chain;

impl Pipeline {
    /// The source that watches `chain`. The configuration allows only one.
    fn watcher(&self, chain: &str) -> Result<(&Source, &dyn Chain), Error> {
        let sources = self.receiver.config.sources.values();
        let mut chains = sources.filter_map(|source| Some((source, source.provider.chain()?)));
        let gone = || ProviderError::unavailable(format!("no source watches {chain}")).into();
        chains.find(|(_, watched)| watched.profile().name == chain).ok_or_else(gone)
    }
}
