//! Sends the notices that orders and payments owe to `[notify]`.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::records::Followed;
use super::table::{Record, Slot};
use super::{Error, Pipeline, Run, messages};
use crate::ports::Message;
use crate::rules::ids::Mode;
use crate::rules::order::Order;
use crate::rules::outbox::{LEASE_GRACE, Notice, Outcome};

/// A notice, and one retry or one newer version; the sweep does the rest.
const SENDS_PER_VISIT: usize = 2;
/// A target this slow would keep the worker from its fulfilments.
const SLOW: Duration = Duration::from_secs(2);
const SLOW_FOR: Duration = Duration::from_secs(30);

pub(super) trait Announces: Record {
    fn notice(&self) -> &Notice;
    fn notice_mut(&mut self) -> &mut Notice;
    fn message(&self, mode: Mode) -> Message;
}

impl Announces for Order {
    fn notice(&self) -> &Notice {
        &self.notice
    }

    fn notice_mut(&mut self) -> &mut Notice {
        &mut self.notice
    }

    fn message(&self, mode: Mode) -> Message {
        messages::order_updated(mode, self)
    }
}

impl Announces for Followed {
    fn notice(&self) -> &Notice {
        &self.notice
    }

    fn notice_mut(&mut self) -> &mut Notice {
        &mut self.notice
    }

    fn message(&self, mode: Mode) -> Message {
        messages::payment_unmatched(mode, &self.payment)
    }
}

impl Pipeline {
    /// Whatever this does not send stays due.
    pub(super) async fn announce<R: Announces>(
        &self,
        slot: &mut Slot<R>,
        run: Run,
    ) -> Result<(), Error> {
        let (table, config) = (&self.receiver.table, &self.receiver.config);
        let Some(target) = &config.notify else {
            return table.modify(slot, |record| *record.notice_mut() = Notice::default()).await;
        };
        for _ in 0..SENDS_PER_VISIT {
            let Some(record) = slot.value() else { break };
            let Some(version) = record.notice().ready(self.now()) else { break };
            let permit = if run.urgent {
                let is_quick =
                    self.notices_slow_until.load(Ordering::Relaxed) <= self.now().millis();
                self.notice_slots.try_acquire().ok().filter(|_| is_quick)
            } else {
                self.notice_slots.acquire().await.ok()
            };
            let began = self.now();
            if permit.is_none() || began + target.timeout + LEASE_GRACE > run.deadline {
                break;
            }
            let outcome = self.deliver(target, &record.message(config.mode), run.deadline).await;
            drop(permit);
            if self.now().since(began) >= SLOW {
                self.notices_slow_until.store(self.after(SLOW_FOR).millis(), Ordering::Relaxed);
            }
            if outcome != Outcome::Done {
                tracing::warn!(?outcome, "a notice was not taken");
            }
            let dice = self.receiver.clock.random();
            table
                .modify(slot, |record| {
                    record.notice_mut().settle(version, &outcome, self.now(), dice)
                })
                .await?;
        }
        Ok(())
    }
}
