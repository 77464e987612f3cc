//! What an operator asks of a provider directly.

use crate::config::Source;
use crate::pipeline::{Error, Pipeline};
use crate::providers::{FailedDelivery, Window};
use crate::rules::time::Time;

impl Pipeline {
    /// The webhooks that the provider has given up on since the source's start, oldest first.
    /// `None` if it cannot say.
    pub async fn failed_deliveries(
        &self,
        source: &Source,
    ) -> Result<Option<Vec<FailedDelivery>>, Error> {
        let start = self.receiver.starts(self.now()).await?.of(source);
        self.failed_since(source, start).await
    }

    pub(crate) async fn failed_since(
        &self,
        source: &Source,
        from: Time,
    ) -> Result<Option<Vec<FailedDelivery>>, Error> {
        Ok(source.provider.failed_deliveries(from, &self.provider_api(source).await?).await?)
    }

    /// Asks the provider to send again a webhook that [`Self::failed_deliveries`] listed.
    pub async fn redeliver(&self, source: &Source, id: &str) -> Result<(), Error> {
        Ok(source.provider.redeliver(id, &self.provider_api(source).await?).await?)
    }

    /// Reads the first page of a listing and drops it, which takes the key, the mode and the
    /// access that the reconciler needs. `false` if the source has no `api_key`, and so no API.
    pub async fn probe(&self, source: &Source) -> Result<bool, Error> {
        if source.api_key.is_none() {
            return Ok(false);
        }
        let api = self.provider_api(source).await?;
        source.provider.list(Window { from: api.now, until: api.now }, None, &api).await?;
        Ok(true)
    }
}
