//! The doorbell: queue messages that name an item with work to do.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use crate::pipeline::records::Job;
use crate::pipeline::table::{FORMAT, Record, Slot};
use crate::pipeline::{Error, Pipeline, Receiver, Run};
use crate::ports::{Key, describe};
use crate::rules::time::Time;

#[derive(Serialize, Deserialize)]
struct Doorbell {
    format: u32,
    item: Key,
}

impl Receiver {
    /// A failure costs only time: the item is due, so the sweep will find it.
    pub(crate) async fn ring(&self, item: &Key) {
        let message = serde_json::to_string(&Doorbell { format: FORMAT, item: item.clone() });
        if let Err(error) = self.queue.send(message.expect("a key is plain data")).await {
            tracing::warn!(
                item = item.pk,
                error = describe(&*error),
                "enqueue failed; left to the sweep"
            );
        }
    }

    pub(crate) async fn ring_if_due<R: Record>(&self, slot: &Slot<R>) {
        if slot.value().and_then(R::due).is_some_and(|(_, at)| at <= self.clock.now()) {
            self.ring(slot.key()).await;
        }
    }
}

impl Pipeline {
    /// Handles a batch of queue messages at once, and says of each whether it may be deleted.
    pub async fn work(&self, messages: &[&str], deadline: Time) -> Vec<bool> {
        let run = Run { deadline, urgent: true };
        join_all(messages.iter().map(|message| async move {
            match read(message) {
                Ok(item) => self.attend(item, run).await,
                Err(error) => {
                    tracing::error!(error = describe(&error), "message not understood");
                    false
                }
            }
        }))
        .await
    }

    /// Does whatever the item is owed, and says whether the result was recorded.
    pub(crate) async fn attend(&self, item: Key, run: Run) -> bool {
        let _in_hand = self.in_hand.take(&item);
        let span = tracing::info_span!("job", item = item.pk);
        let job = async {
            match Job::of(&item) {
                Some(Job::Event) => self.process_event(item, run).await,
                Some(Job::Payment) => self.follow_payment(item, run).await,
                Some(Job::Order) => self.visit_order(item, run).await,
                Some(Job::Transaction) => {
                    self.follow_transaction(self.receiver.table.read(item).await?, run).await
                }
                Some(Job::Address) => self.adopt(self.receiver.table.read(item).await?, run).await,
                None => Ok(()),
            }
        };
        // One job's bug must not strand the leases of the jobs beside it.
        let result = AssertUnwindSafe(job.instrument(span.clone())).catch_unwind().await;
        let log =
            |error: &Error| tracing::error!(parent: &span, error = describe(error), "job failed");
        result.unwrap_or(Err(Error::Panicked)).inspect_err(log).is_ok()
    }
}

fn read(message: &str) -> Result<Key, Error> {
    let name = || "a queue message".to_string();
    match serde_json::from_str(message).map_err(|error| Error::Damaged(name(), error))? {
        Doorbell { format, .. } if format > FORMAT => Err(Error::NewerFormat(name(), format)),
        Doorbell { item, .. } => Ok(item),
    }
}
