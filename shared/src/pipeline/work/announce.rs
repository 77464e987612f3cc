//! Sends the at-least-once messages: notices to `[notify]`, and events to their `forward` targets.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::config::{Config, Target};
use crate::pipeline::records::{Event, Followed};
use crate::pipeline::table::{Record, Slot};
use crate::pipeline::{Error, Pipeline, Run, messages};
use crate::ports::Message;
use crate::rules::ids::Mode;
use crate::rules::order::Order;
use crate::rules::outbox::{Failure, LEASE_GRACE, Notice, Outcome};
use crate::rules::time::{MINUTE, Time};

/// A notice, and one retry or one newer version; the sweep does the rest.
const SENDS_PER_VISIT: usize = 2;
/// A target this slow would keep the worker from its fulfilments.
const SLOW: Duration = Duration::from_secs(2);
const SLOW_FOR: Duration = Duration::from_secs(30);

/// How often a notice that cannot be parked asks whether the pause is over.
const PAUSE_POLL: Duration = MINUTE.saturating_mul(5);

/// Why a message was not sent.
enum Unsent {
    Paused,
    LeftToSweep,
}

/// One target, as this process has found it.
pub(crate) struct Outlet {
    slots: Semaphore,
    /// Until this time, in milliseconds, the worker leaves its messages to the sweep.
    slow_until: AtomicI64,
}

impl Outlet {
    pub fn new(target: &Target) -> Self {
        Self {
            slots: Semaphore::new(target.concurrency as usize),
            slow_until: AtomicI64::new(i64::MIN),
        }
    }
}

pub(crate) trait Announces: Record {
    fn notice(&self) -> Option<&Notice>;
    fn notice_mut(&mut self) -> Option<&mut Notice>;
    fn message(&self, mode: Mode) -> Message;

    /// Takes it out of the sweep's way during a pause, or brings it back.
    fn park(&mut self, parked: bool, now: Time);

    /// The target; or if there is none, what becomes of the message.
    fn target<'a>(&self, config: &'a Config) -> Result<&'a Target, Outcome> {
        config.notify.as_ref().ok_or(Outcome::Done)
    }
}

impl Announces for Order {
    fn notice(&self) -> Option<&Notice> {
        Some(&self.notice)
    }

    fn notice_mut(&mut self) -> Option<&mut Notice> {
        Some(&mut self.notice)
    }

    fn message(&self, mode: Mode) -> Message {
        messages::order_updated(mode, self)
    }

    fn park(&mut self, parked: bool, _: Time) {
        Order::park(self, parked);
    }
}

impl Announces for Followed {
    fn notice(&self) -> Option<&Notice> {
        Some(&self.notice)
    }

    fn notice_mut(&mut self) -> Option<&mut Notice> {
        Some(&mut self.notice)
    }

    fn message(&self, mode: Mode) -> Message {
        messages::payment_unmatched(mode, &self.payment)
    }

    /// Its looks at the provider go on, so it keeps its lane.
    fn park(&mut self, parked: bool, now: Time) {
        if parked {
            self.notice.postpone(now + PAUSE_POLL);
        }
    }
}

impl Announces for Event {
    fn notice(&self) -> Option<&Notice> {
        Some(&self.forward.as_ref()?.notice)
    }

    fn notice_mut(&mut self) -> Option<&mut Notice> {
        Some(&mut self.forward.as_mut()?.notice)
    }

    fn message(&self, mode: Mode) -> Message {
        messages::event_received(mode, self)
    }

    fn park(&mut self, parked: bool, _: Time) {
        self.forward.iter_mut().for_each(|forward| forward.parked = parked);
    }

    /// An acknowledged event is kept until its target is configured again.
    fn target<'a>(&self, config: &'a Config) -> Result<&'a Target, Outcome> {
        let target = config.sources.get(&self.source).and_then(|source| source.forward.as_ref());
        target.ok_or_else(|| {
            Outcome::NotDone(Failure::new(format!("source {} has no `forward`", self.source)))
        })
    }
}

impl Pipeline {
    /// Whatever this does not send stays due.
    pub(crate) async fn announce<R: Announces>(
        &self,
        slot: &mut Slot<R>,
        run: Run,
    ) -> Result<(), Error> {
        let config = &self.receiver.config;
        for _ in 0..SENDS_PER_VISIT {
            let Some(record) = slot.value() else { break };
            let Some(version) = record.notice().and_then(|notice| notice.ready(self.now())) else {
                break;
            };
            let outcome = match record.target(config) {
                Ok(target) => self.send_notice(target, &record.message(config.mode), run).await?,
                Err(outcome) => Ok(outcome),
            };
            let outcome = match outcome {
                Ok(outcome) => outcome,
                Err(Unsent::LeftToSweep) => break,
                Err(Unsent::Paused) => {
                    let park = |record: &mut R| record.park(true, self.now());
                    return self.receiver.table.modify(slot, park).await;
                }
            };
            if outcome != Outcome::Done {
                tracing::warn!(%outcome, "a notice was not taken");
            }
            let dice = self.receiver.clock.random();
            let settle = |record: &mut R| {
                record.park(false, self.now());
                record
                    .notice_mut()
                    .into_iter()
                    .for_each(|notice| notice.settle(version, &outcome, self.now(), dice));
            };
            self.receiver.table.modify(slot, settle).await?;
        }
        Ok(())
    }

    async fn send_notice(
        &self,
        target: &Target,
        message: &Message,
        run: Run,
    ) -> Result<Result<Outcome, Unsent>, Error> {
        let Outlet { slots, slow_until } = &self.outlets[&target.destination.address()];
        let permit = if run.urgent {
            slots
                .try_acquire()
                .ok()
                .filter(|_| slow_until.load(Ordering::Relaxed) <= self.now().millis())
        } else {
            slots.acquire().await.ok()
        };
        if permit.is_none() || self.now() + target.timeout + LEASE_GRACE > run.deadline {
            return Ok(Err(Unsent::LeftToSweep));
        }
        // Asked last, because the wait for a permit can be long.
        if self.receiver.paused().await?.is_some() {
            return Ok(Err(Unsent::Paused));
        }
        let began = self.now();
        let outcome = self.deliver(target, message, run.deadline).await;
        if self.now().since(began) >= SLOW {
            slow_until.store(self.after(SLOW_FOR).millis(), Ordering::Relaxed);
        }
        Ok(Ok(outcome))
    }
}
