//! Reads one page of a provider's listing, and stores as events whatever no webhook brought.

use futures::stream::{self, StreamExt, TryStreamExt};

use super::finding::Finding;
use crate::config::Source;
use crate::pipeline::chain::Prompt;
use crate::pipeline::records::{
    Body, Content, Event, Followed, Origin, Progress, event_key, payment_key,
};
use crate::pipeline::table::Slot;
use crate::pipeline::{Error, Pipeline};
use crate::ports::{Key, StoreError};
use crate::providers::api::Api;
use crate::providers::{Lead, ProviderError, Window};
use crate::rules::ids::{EventId, PaymentId, digest};
use crate::rules::payment::{Observation, Payment, State};
use crate::rules::time::Time;

const LEADS_AT_ONCE: usize = 16;
const GIVEN_UP: &str = "its sender gave up on this event and cannot send it again";
const TOO_LARGE: &str = "this event is too large to store";

/// A page whose news is stored.
pub(crate) struct Page {
    pub findings: Vec<Found>,
    /// The leads that are about the provider's failed deliveries.
    pub failed: Vec<Lead>,
    pub next: Option<String>,
}

pub(crate) struct Found {
    pub finding: Finding,
    /// Whether a webhook [should have brought it](Pipeline::was_missed).
    pub was_missed: bool,
}

impl Pipeline {
    pub(crate) async fn take_page(
        &self,
        source: &Source,
        (window, cursor): (Window, Option<&str>),
        start: Time,
        api: &Api<'_>,
    ) -> Result<Page, Error> {
        let page = source.provider.list(window, cursor, api).await?;
        if cursor.is_some() && page.next.as_deref() == cursor {
            return Err(ProviderError::unavailable("the provider's cursor does not advance").into());
        }
        let is_failure =
            |lead: &Lead| matches!(lead, Lead::Resend { .. } | Lead::Undelivered { .. });
        let (failed, leads): (Vec<_>, Vec<_>) = page.leads.into_iter().partition(is_failure);
        let leads: Vec<_> =
            leads.into_iter().map(|lead| self.pursue(source, lead, start)).collect();
        let found: Vec<_> =
            stream::iter(leads).buffer_unordered(LEADS_AT_ONCE).try_collect().await?;
        Ok(Page { findings: found.into_iter().flatten().collect(), failed, next: page.next })
    }

    /// `None` unless the lead was news.
    async fn pursue(
        &self,
        source: &Source,
        lead: Lead,
        start: Time,
    ) -> Result<Option<Found>, Error> {
        let Some(item) = self.follow_lead(source, lead.clone(), start).await? else {
            return Ok(None);
        };
        // Before the worker is rung, which would change the answer.
        let was_missed = self.was_missed(source, &lead).await;
        self.receiver.ring(&item).await;
        Ok(Finding::of(&lead, start).map(|finding| Found { finding, was_missed }))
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
            Lead::Resend { .. } | Lead::Undelivered { .. } => return Ok(None),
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
            Lead::Deduction { payment, id, deduction, stated_in: Some(currency) } => {
                let known = self.stored_payment(source, &payment).await?;
                let known = known.filter(|known| known.facts.money.currency == currency);
                let Some(Payment { mut facts, claim, .. }) = known else { return Ok(None) };
                facts.deductions.insert(id, deduction);
                let seen = Observation { id: payment, facts, claim };
                return self.store_if_news(source, seen, start).await;
            }
            Lead::Deduction { payment, id, deduction, stated_in: None } => {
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

    pub(crate) async fn stored_payment(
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
    pub(crate) async fn store_finding(
        &self,
        source: &Source,
        content: Content,
        about: &str,
    ) -> Result<Option<Key>, Error> {
        let text = serde_json::to_vec(&content).expect("a finding is plain data");
        let id = EventId::found(&hex::encode(&digest(&[&text, about.as_bytes()])[..12]));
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
