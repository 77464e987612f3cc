//! Tries again, or lets go of, the things other than orders that are on an operator's lists.

use super::{Denied, Operator};
use crate::pipeline::chain::records::{Transaction, Watched};
use crate::pipeline::records::{Event, Followed, Job, Progress};
use crate::pipeline::table::Record;
use crate::ports::Key;
use crate::rules::act::Act;
use crate::rules::outbox::Notice;

impl Operator {
    /// Has an event or a transaction read anew, and a forwarded event sent again under its old key.
    /// Money that is already recorded changes nothing.
    pub async fn replay(&self, key: &Key) -> Result<(), Denied> {
        let now = self.0.now();
        let unknown = || Denied::Unknown(key.pk.clone());
        let event = |event: &mut Event| {
            event.progress = Progress::New;
            if let Some(forward) = &mut event.forward {
                forward.notice = Notice::default();
                forward.notice.owe(1, now);
            }
        };
        let transaction = |record: &mut Transaction| {
            record.prompts += 1;
            (record.look_at, record.changed_at, record.failures) = (Some(now), now, None);
        };
        let was_there = match Job::of(key) {
            Some(Job::Event) => self.change(key, |known: &Event| !known.is_gap(), event).await?,
            Some(Job::Transaction) => self.change(key, |_| true, transaction).await?,
            _ => false,
        };
        was_there.then_some(()).ok_or_else(unknown)
    }

    /// Takes an unmatched payment, a stuck event or transaction, or an unexplained balance off its
    /// list. Nothing is deleted.
    pub async fn dismiss(&self, key: &Key, act: &Act) -> Result<(), Denied> {
        let now = self.0.now();
        let event = |event: &mut Event| {
            let why = format!("dismissed by {}: {}", act.by, act.reason);
            event.progress = Progress::Ignored { at: now, why };
            event.forward.iter_mut().for_each(|forward| forward.notice = Notice::default());
        };
        let payment = |followed: &mut Followed| {
            (followed.dismissed, followed.notice) = (Some(act.clone()), Notice::default());
        };
        let transaction =
            |record: &mut Transaction| (record.look_at, record.failures) = (None, None);
        let address = |watched: &mut Watched| watched.ceiling.accept_surplus();
        let was_listed = match Job::of(key) {
            Some(Job::Event) => self.change(key, is_listed, event).await?,
            Some(Job::Payment) => self.change(key, is_listed, payment).await?,
            Some(Job::Transaction) => self.change(key, is_listed, transaction).await?,
            Some(Job::Address) => self.change(key, is_listed, address).await?,
            Some(Job::Order) | None => false,
        };
        was_listed.then_some(()).ok_or_else(|| Denied::NotListed(key.pk.clone()))
    }

    /// Says whether the record was there and `is_eligible`.
    async fn change<R: Record>(
        &self,
        key: &Key,
        is_eligible: fn(&R) -> bool,
        change: impl Fn(&mut R) + Sync,
    ) -> Result<bool, Denied> {
        let table = &self.receiver().table;
        let mut slot = table.read::<R>(key.clone()).await?;
        let was_eligible = slot.value().is_some_and(is_eligible);
        let step = |record: &mut R| {
            if is_eligible(record) {
                change(record);
            }
        };
        table.modify(&mut slot, step).await?;
        self.receiver().ring_if_due(&slot).await;
        Ok(was_eligible)
    }
}

fn is_listed<R: Record>(record: &R) -> bool {
    record.list().is_some()
}
