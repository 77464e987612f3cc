//! Takes a stored event through to its payments and orders, and only then finishes it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::{join, join_all, try_join_all};

use super::chain::Prompt;
use super::fulfil::Visit;
use super::records::{Content, Event, Followed, Origin, Progress};
use super::table::Slot;
use super::{Error, Pipeline, Run};
use crate::config::Source;
use crate::ports::{Key, describe};
use crate::providers::{ProviderError, Reading};
use crate::rules::ids::EventId;
use crate::rules::payment::Observation;
use crate::rules::time::{Backoff, DAY};

/// How long to ask for an object that the provider says it does not have.
const NOT_FOUND_FOR: Duration = DAY.saturating_mul(3);

/// Where some observations came from.
#[derive(Clone, Copy)]
pub(super) struct Provenance<'a> {
    pub event: &'a EventId,
    pub origin: Origin,
}

impl Pipeline {
    pub(super) async fn process_event(&self, key: Key, run: Run) -> Result<(), Error> {
        let mut slot = self.receiver.table.read::<Event>(key).await?;
        let is_ready = |event: &&Event| {
            event.progress == Progress::New || event.read_at().is_some_and(|at| at <= self.now())
        };
        if let Some(event) = slot.value().filter(is_ready).cloned() {
            self.owe_forward(&mut slot).await?;
            self.take_in(event, &mut slot, run).await?;
        }
        self.announce(&mut slot, run).await
    }

    async fn take_in(&self, event: Event, slot: &mut Slot<Event>, run: Run) -> Result<(), Error> {
        // Before the provider is asked, which may fail for longer than the start's grace.
        self.receiver.starts(event.received_at).await?;
        let provenance = Provenance { event: &event.id, origin: event.origin };
        let done = Progress::Done { at: self.now() };
        let progress = match self.read_event(&event).await {
            Ok((source, Reading::Contested(seen, why))) => {
                tracing::error!(why, "event needs an operator");
                let kept = self.advance(slot, Progress::Unreadable { why: why.into() });
                return self.apply(source, &seen, provenance, kept, run).await;
            }
            Ok((source, Reading::Observed(seen))) => {
                return self.apply(source, &seen, provenance, self.advance(slot, done), run).await;
            }
            Ok((source, Reading::Transaction(tx))) => {
                let chain =
                    source.provider.chain().expect("only a chain has transactions").profile().name;
                let (transaction, _) = self
                    .prompt(chain, &tx, Prompt::Notified(event.origin, event.received_at))
                    .await?;
                self.advance(slot, done).await?;
                return self.follow_transaction(transaction, run).await;
            }
            Ok((_, Reading::Ignored(why))) => {
                tracing::info!(why, "event ignored");
                Progress::Ignored { at: self.now(), why: why.into() }
            }
            Err(error) => self.setback(&event, &error),
        };
        self.advance(slot, progress).await
    }

    /// Takes observations to their payments, accounts and orders. Only if every one of those writes
    /// is made does `finish` run, to clear the due mark that has covered them.
    pub(super) async fn apply(
        &self,
        source: &Source,
        observations: &[Observation],
        provenance: Provenance<'_>,
        finish: impl Future<Output = Result<(), Error>>,
        run: Run,
    ) -> Result<(), Error> {
        let mut payments: Vec<Slot<Followed>> = Vec::new();
        for observation in observations {
            payments.push(self.absorb(source, observation, provenance.origin).await?);
        }
        let mut credits = Vec::new();
        for Followed { payment, .. } in payments.iter().filter_map(Slot::value) {
            for account in payment
                .claims()
                .filter(|_| !payment.dormant)
                .filter_map(|claim| claim.account.as_ref())
                .collect::<BTreeSet<_>>()
            {
                self.receiver.count_deposit(account, payment).await?;
            }
            let orders: BTreeSet<_> =
                payment.claims().filter_map(|claim| claim.order.as_ref()).collect();
            credits.extend(
                orders.into_iter().map(|order| self.credit(order, payment, provenance.event, run)),
            );
        }
        let visits: Vec<Result<Visit<'_>, Error>> = join_all(credits).await;
        // A lease that was taken is used, whatever became of the other writes.
        let is_complete = visits.iter().all(Result::is_ok);
        let finish = async {
            if !is_complete {
                return Ok(());
            }
            let releases = try_join_all(
                payments.iter_mut().map(|slot| self.release(slot)).collect::<Vec<_>>(),
            );
            let (finished, released) = join(finish, releases).await;
            finished.and(released.map(drop))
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
        // A sender without payments needs its key only for listing.
        let api = if source.kind.needs.carries_payments() {
            self.provider_api(source).await?
        } else {
            self.keyless_api(source)
        };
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
        let is_hopeless = match error {
            Error::Provider(ProviderError::Unreadable(_)) => true,
            Error::Provider(ProviderError::NotFound(_)) => {
                self.now().since(event.received_at) > NOT_FOUND_FOR
            }
            _ => false,
        };
        if is_hopeless {
            tracing::error!(why, "event unreadable; kept for an operator");
            return Progress::Unreadable { why };
        }
        let earlier =
            if let Progress::Failing { failures, .. } = event.progress { failures } else { 0 };
        let retry_at = self.after(self.wait_after(error, Backoff::RETRY, earlier));
        tracing::warn!(why, %retry_at, "event will be retried");
        Progress::Failing { failures: earlier.saturating_add(1), why, retry_at }
    }

    /// Leaves alone an event that another worker has finished.
    async fn advance(&self, slot: &mut Slot<Event>, progress: Progress) -> Result<(), Error> {
        let set = |event: &mut Event| {
            if event.read_at().is_some() {
                event.progress = progress.clone();
            }
        };
        self.receiver.table.modify(slot, set).await
    }
}
