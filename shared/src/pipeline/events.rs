//! Takes a stored event through to its payments and orders, and only then finishes it.

use std::time::Duration;

use futures::future::{join, join_all};

use super::fulfil::Visit;
use super::records::{Content, Event, Followed, Progress};
use super::table::{Record, Slot};
use super::{Error, Pipeline, Run};
use crate::config::Source;
use crate::ports::{Key, describe};
use crate::providers::{ProviderError, Reading};
use crate::rules::time::{Backoff, DAY, HOUR};

/// How long to ask for an object that the provider says it does not have.
const NOT_FOUND_FOR: Duration = DAY.saturating_mul(3);

impl Pipeline {
    pub(super) async fn process_event(&self, key: Key, run: Run) -> Result<(), Error> {
        let mut slot = self.receiver.table.read::<Event>(key).await?;
        let is_ready = |event: &&Event| match event.progress {
            Progress::Failing { retry_at, .. } => retry_at <= self.now(),
            _ => event.due().is_some(),
        };
        let Some(event) = slot.value().filter(is_ready).cloned() else { return Ok(()) };
        // Before the provider is asked, which may fail for longer than the start's grace.
        self.receiver.starts(event.received_at).await?;
        let (source, observations) = match self.read_event(&event).await {
            Ok((source, Reading::Observed(observations))) => (source, observations),
            Ok((_, Reading::Ignored(why))) => {
                tracing::info!(why, "event ignored");
                return self
                    .advance(&mut slot, Progress::Ignored { at: self.now(), why: why.into() })
                    .await;
            }
            Err(error) => return self.advance(&mut slot, self.setback(&event, &error)).await,
        };
        let mut payments: Vec<Slot<Followed>> = Vec::new();
        for observation in &observations {
            payments.push(self.absorb(source, observation, &event).await?);
        }
        let shares = payments.iter().filter_map(Slot::value).flat_map(|followed| {
            let payment = &followed.payment;
            let orders = payment.former_order.iter().chain(&payment.claim.order);
            orders
                .filter(|_| !payment.dormant)
                .map(|order| self.credit(order, payment, &event.id, run))
        });
        let visits: Vec<Result<Visit<'_>, Error>> = join_all(shares.collect::<Vec<_>>()).await;
        // A lease that was taken is used, whatever became of the other writes.
        let is_complete = visits.iter().all(Result::is_ok);
        let finish = async {
            if is_complete {
                self.advance(&mut slot, Progress::Done { at: self.now() }).await
            } else {
                Ok(())
            }
        };
        let calls =
            join_all(visits.into_iter().map(|visit| async { self.carry_out(visit?, run).await }));
        let (finished, called) = join(finish, calls).await;
        for payment in &mut payments {
            self.announce(payment, run).await?;
        }
        called.into_iter().chain([finished]).collect()
    }

    async fn read_event(&self, event: &Event) -> Result<(&Source, Reading), Error> {
        let gone =
            || ProviderError::unavailable(format!("source {} is not configured", event.source));
        let source = self.receiver.config.sources.get(&event.source).ok_or_else(gone)?;
        let api = self.provider_api(source).await?;
        let reading = match &event.content {
            Content::Body(body) => {
                source.provider.read(&body.bytes(), event.received_at, &api).await?
            }
            Content::Fetch(payment) => source.provider.fetch(payment, &api).await?,
            Content::Observed(observations) => Reading::Observed(observations.clone()),
        };
        Ok((source, reading))
    }

    /// What becomes of an event that could not be read this time.
    fn setback(&self, event: &Event, error: &Error) -> Progress {
        let why = describe(error);
        let (is_hopeless, retry_after) = match error {
            Error::Provider(ProviderError::Unreadable(_)) => (true, None),
            Error::Provider(ProviderError::NotFound(_)) => {
                (self.now().since(event.received_at) > NOT_FOUND_FOR, None)
            }
            Error::Provider(error) => (false, error.retry_after()),
            _ => (false, None),
        };
        if is_hopeless {
            tracing::error!(why, "event unreadable; kept for an operator");
            return Progress::Unreadable { why };
        }
        let earlier =
            if let Progress::Failing { failures, .. } = event.progress { failures } else { 0 };
        let backoff = Backoff::RETRY.wait(earlier, self.receiver.clock.random());
        let retry_at = self.after(backoff.max(retry_after.unwrap_or_default().min(HOUR)));
        tracing::warn!(why, %retry_at, "event will be retried");
        Progress::Failing { failures: earlier.saturating_add(1), why, retry_at }
    }

    /// Leaves alone an event that another worker has finished.
    async fn advance(&self, slot: &mut Slot<Event>, progress: Progress) -> Result<(), Error> {
        let set = |event: &mut Event| {
            if event.due().is_some() {
                event.progress = progress.clone();
            }
        };
        self.receiver.table.modify(slot, set).await
    }
}
