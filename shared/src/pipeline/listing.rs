//! Lists a provider's objects, and stores as events whatever no webhook brought.

use std::time::Duration;

use futures::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::chain::Prompt;
use super::records::{
    Body, Content, Event, Followed, Origin, Progress, event_key, key, payment_key,
};
use super::table::{Record, Slot};
use super::{Error, Pipeline};
use crate::config::Source;
use crate::ports::{Key, StoreError};
use crate::providers::{Lead, ProviderError, Window};
use crate::rules::ids::{EventId, PaymentId, digest};
use crate::rules::payment::{Observation, Payment, State};
use crate::rules::time::{Backoff, MINUTE, Time};

/// Listings overlap, because a provider's list may lag and its clock differ.
const OVERLAP: Duration = MINUTE.saturating_mul(15);
const LEADS_AT_ONCE: usize = 16;
/// After this many failures in a row, the saved cursor itself may be what is refused.
const FAILURES_PER_CURSOR: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_secs(30);
const GIVEN_UP: &str = "its sender gave up on this event and cannot send it again";
const TOO_LARGE: &str = "this event is too large to store";

/// How far a source has been reconciled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Checkpoint {
    /// The source's start when this was written. An earlier one means listing again from there.
    start: Time,
    /// When the last completed listing began.
    covered: Option<Time>,
    /// An unfinished listing, and the cursor of its next page.
    place: Option<(Window, String)>,
    failures: u32,
    next_at: Time,
}

impl Record for Checkpoint {}

impl Pipeline {
    /// Lists `source` if its beat has come, until `stop_at`, and says how many events it stored.
    pub(super) async fn list_source(&self, source: &Source, stop_at: Time) -> Result<usize, Error> {
        let (table, now) = (&self.receiver.table, self.now());
        let start = self.receiver.starts(now).await?.of(source);
        let mut slot = table.read::<Checkpoint>(key(format!("checkpoint#{}", source.name))).await?;
        let read = slot.value().cloned();
        let mut point =
            Checkpoint { start, ..read.clone().filter(|p| p.start <= start).unwrap_or_default() };
        // The second test lets a local cap apply to a wait that was stored without one.
        if point.next_at > now && point.next_at <= self.after(Duration::MAX) {
            return Ok(0);
        }
        let mut found = 0;
        let result = self.list_pages(source, &mut point, &mut found, stop_at).await;
        if let Err(error) = &result {
            // An outage must not cost more requests than health does.
            point.next_at = self.after(self.wait_after(
                error,
                Backoff { first: FIRST_RETRY, longest: source.beat() },
                point.failures,
            ));
            point.failures += 1;
            point.place.take_if(|_| {
                error.retry_after().is_none() && point.failures.is_multiple_of(FAILURES_PER_CURSOR)
            });
        }
        // Of two overlapping runs, the one that has covered more keeps its checkpoint.
        let save = |known: Option<&Checkpoint>| {
            let is_ahead =
                known == read.as_ref() || known.is_none_or(|k| k.covered < point.covered);
            (is_ahead.then(|| point.clone()), ())
        };
        table.update(&mut slot, save).await?;
        result?;
        if let (Some(chain), true) =
            (source.provider.chain(), point.covered > read.and_then(|read| read.covered))
        {
            self.do_chores(source, chain, stop_at).await?;
        }
        Ok(found)
    }

    /// Moves `point` on after each page whose findings are stored.
    async fn list_pages(
        &self,
        source: &Source,
        point: &mut Checkpoint,
        found: &mut usize,
        stop_at: Time,
    ) -> Result<(), Error> {
        let api = self.provider_api(source).await?;
        let from = point.covered.map_or(point.start, |covered| point.start.max(covered - OVERLAP));
        let window =
            point.place.as_ref().map_or(Window { from, until: self.now() }, |(window, _)| *window);
        while self.now() < stop_at {
            let cursor = point.place.as_ref().map(|(_, cursor)| cursor.as_str());
            let page = source.provider.list(window, cursor, &api).await?;
            if cursor.is_some() && page.next.as_deref() == cursor {
                return Err(
                    ProviderError::unavailable("the provider's cursor does not advance").into()
                );
            }
            let (resends, leads): (Vec<_>, Vec<_>) =
                page.leads.into_iter().partition(|lead| matches!(lead, Lead::Resend { .. }));
            let leads: Vec<_> =
                leads.into_iter().map(|lead| self.pursue(source, lead, point.start)).collect();
            let stored: Vec<bool> =
                stream::iter(leads).buffer_unordered(LEADS_AT_ONCE).try_collect().await?;
            *found += stored.into_iter().filter(|stored| *stored).count();
            for resend in resends.into_iter().take_while(|_| self.now() < stop_at) {
                self.follow_lead(source, resend, point.start).await?;
            }
            point.failures = 0;
            point.place = page.next.map(|cursor| (window, cursor));
            if point.place.is_none() {
                point.covered = Some(window.until);
                point.next_at = window.until + source.beat().min(self.wait_cap);
                break;
            }
        }
        Ok(())
    }

    /// Says whether the lead was news.
    async fn pursue(&self, source: &Source, lead: Lead, start: Time) -> Result<bool, Error> {
        let Some(item) = self.follow_lead(source, lead, start).await? else { return Ok(false) };
        self.receiver.ring(&item).await;
        Ok(true)
    }

    /// The item that it made due, if the lead was news.
    async fn follow_lead(
        &self,
        source: &Source,
        lead: Lead,
        start: Time,
    ) -> Result<Option<Key>, Error> {
        let (payment, about) = match lead {
            Lead::Event { id, body } => {
                let slot = self.receiver.table.read(event_key(&source.name, &id, None)).await?;
                let content = Content::Body(Body::Text(body));
                let event = Event::found(&source.name, id.clone(), content, self.now());
                return match self.store_event(slot, event, |_| false).await {
                    // It will never fit, and must not keep the listing from what comes after it.
                    Err(Error::Store(StoreError::TooLarge)) => {
                        self.report_gap(source, id, TOO_LARGE).await
                    }
                    stored => stored,
                };
            }
            Lead::Gap { created_at, .. } if created_at < start => return Ok(None),
            Lead::Gap { id, .. } => return self.report_gap(source, id, GIVEN_UP).await,
            Lead::Observed(seen) => return self.store_if_news(source, *seen, start).await,
            Lead::Transaction { tx, seen_at, coin_to } => {
                let Some(chain) = source.provider.chain() else { return Ok(None) };
                let prompt = Prompt::Notified(Origin::Reconciler, seen_at);
                let (mut slot, is_news) = self.prompt(chain.profile().name, &tx, prompt).await?;
                let mut is_news = is_news || self.wake(source, &mut slot, start).await?;
                if let Some(to) = &coin_to {
                    is_news |= self.hear_of_coin(&mut slot, to).await?;
                }
                return Ok(is_news.then(|| slot.key().clone()));
            }
            Lead::Resend { id, failed_at } => {
                // The money is recorded by now, so a refusal only leaves a row in the provider's list.
                if let Some(chain) = source.provider.chain().filter(|_| failed_at >= start)
                    && let Err(error) = chain.resend(&id, &self.provider_api(source).await?).await
                {
                    tracing::warn!(%error, "cannot have a notification sent again");
                }
                return Ok(None);
            }
            Lead::State { payment, state, created_at } => {
                let is_news = match self.stored_payment(source, &payment).await? {
                    Some(known) => {
                        known.facts.state < state
                            || (known.dormant && !known.facts.final_before(start))
                    }
                    // An old attempt that came to nothing is nobody's concern.
                    None => created_at >= start || state.is_open() || state == State::Final,
                };
                (is_news.then_some(payment), state.to_string())
            }
            Lead::Deduction { payment, id, deduction } => {
                let lacks_it =
                    |known: Payment| known.facts.deductions.get(&id).is_none_or(|d| *d < deduction);
                let is_news = self.stored_payment(source, &payment).await?.is_some_and(lacks_it);
                (is_news.then_some(payment), format!("{id} {}", deduction.stage))
            }
        };
        match payment {
            Some(payment) => self.store_finding(source, Content::Fetch(payment), &about).await,
            None => Ok(None),
        }
    }

    async fn store_if_news(
        &self,
        source: &Source,
        seen: Observation,
        start: Time,
    ) -> Result<Option<Key>, Error> {
        let is_news = match self.stored_payment(source, &seen.id).await? {
            Some(mut known) if !known.dormant => known.observe(&seen, self.now()),
            _ => !seen.facts.final_before(start),
        };
        if !is_news {
            return Ok(None);
        }
        self.store_finding(source, Content::Observed(vec![seen]), "").await
    }

    /// Kept beside the event's own key, which stays free in case it comes after all.
    async fn report_gap(
        &self,
        source: &Source,
        id: EventId,
        why: &str,
    ) -> Result<Option<Key>, Error> {
        let table = &self.receiver.table;
        if table.read::<Event>(event_key(&source.name, &id, None)).await?.value().is_some() {
            return Ok(None);
        }
        let slot = table.read(event_key(&source.name, &id, Some("gap".into()))).await?;
        let why = format!("{why}; read the object anew");
        let event = Event::found(&source.name, id, Content::Observed(Vec::new()), self.now());
        self.store_event(slot, Event { progress: Progress::Unreadable { why }, ..event }, |_| false)
            .await
    }

    async fn stored_payment(
        &self,
        source: &Source,
        id: &PaymentId,
    ) -> Result<Option<Payment>, Error> {
        let slot =
            self.receiver.table.read::<Followed>(payment_key(&source.payment_key(id))).await?;
        Ok(slot.value().map(|followed| followed.payment.clone()))
    }

    /// Stores news as an event named after it, so that finding it again adds no second one. If
    /// that event is finished and the news still is news, a stale API misled it: it runs again.
    pub(super) async fn store_finding(
        &self,
        source: &Source,
        content: Content,
        about: &str,
    ) -> Result<Option<Key>, Error> {
        let text = serde_json::to_vec(&content).expect("a finding is plain data");
        let id = format!("found_{}", hex::encode(&digest(&[&text, about.as_bytes()])[..12]));
        let id = EventId::new(id).expect("a digest is a valid id");
        let slot = Slot::presumed_empty(event_key(&source.name, &id, Some("found".into())));
        let event = Event::found(&source.name, id, content, self.now());
        self.store_event(slot, event, |known| {
            matches!(known.progress, Progress::Done { .. } | Progress::Ignored { .. })
        })
        .await
    }

    async fn store_event(
        &self,
        mut slot: Slot<Event>,
        event: Event,
        replaces: fn(&Event) -> bool,
    ) -> Result<Option<Key>, Error> {
        let insert = |known: Option<&Event>| {
            let is_new = known.is_none_or(replaces);
            (is_new.then(|| event.clone()), is_new)
        };
        let is_new = self.receiver.table.update(&mut slot, insert).await?;
        if is_new {
            tracing::info!(source = %event.source, event_id = %event.id, "found by the reconciler");
        }
        Ok(is_new.then(|| slot.key().clone()))
    }
}
