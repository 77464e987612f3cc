//! What an operator changes by hand. Each change is a conditional write under the same rules as a
//! webhook's, and is written down first. Nothing here calls the shop: it rings for a worker.

mod assign;
mod attention;
mod journal;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::journal::{JOURNAL, JournalEntry, journal_key};
use super::pause::Switch;
use super::records::order_key;
use super::table::Slot;
use super::{Error, Pipeline, Receiver, Run};
use crate::ports::{Invoker, Message};
use crate::rules::act::{Act, BadReason};
use crate::rules::assignment::AssignError;
use crate::rules::ids::OrderId;
use crate::rules::order::{Context, Order, Refusal, Ruling};
use crate::rules::outbox::{Failure, Notice, Outcome};
use crate::rules::time::Time;

/// A run with no time left takes no lease and sends no notice.
const NO_CALLS: Run = Run { deadline: Time::from_millis(i64::MIN), urgent: true };

/// Why an operator's change was not made.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("there is no {0}; ids are case-sensitive")]
    Unknown(String),
    #[error("order {0}: {1}")]
    Order(OrderId, Refusal),
    #[error(transparent)]
    Assignment(#[from] AssignError),
    #[error("{0} is on no list that can be dismissed")]
    NotListed(String),
    /// The change may have been made.
    #[error(transparent)]
    Fault(#[from] Error),
}

pub struct Operator(Pipeline);

impl Operator {
    pub fn new(receiver: Receiver) -> Self {
        Self(Pipeline::new(Receiver { stores_starts: false, ..receiver }, Arc::new(NoTargets)))
    }

    pub fn receiver(&self) -> &Receiver {
        &self.0.receiver
    }

    /// For asking providers. It reaches no function or queue of the shop's.
    pub fn pipeline(&self) -> &Pipeline {
        &self.0
    }

    /// Names a change that `by` is about to make.
    pub fn act(&self, by: &str, reason: &str) -> Result<Act, BadReason> {
        Act::new(by, reason, self.0.now(), self.receiver().clock.random())
    }

    /// Rules on a stored order, unless it is no longer at `version`; by default, as it is read here.
    pub async fn rule(
        &self,
        id: &OrderId,
        ruling: Ruling,
        version: Option<u64>,
        act: &Act,
    ) -> Result<Order, Denied> {
        let mut slot = self.receiver().table.read::<Order>(order_key(id)).await?;
        let known = slot.value().ok_or_else(|| Denied::Unknown(format!("order {id}")))?;
        let seen = Some(version.unwrap_or(known.version));
        let rule = |order: &mut Order, context: Context<'_>| order.rule(ruling, act, seen, context);
        let ruled =
            self.receiver().change_order((id, &mut slot), Default::default(), &rule, |_, (), _| {});
        ruled.await?.map_err(|refusal| Denied::Order(id.clone(), refusal))?;
        self.receiver().ring_if_due(&slot).await;
        Ok(slot.value().expect("an order is never deleted").clone())
    }

    /// Records that an earlier system fulfilled the order, and says whether that was news.
    pub async fn import(&self, id: &OrderId, act: &Act) -> Result<bool, Denied> {
        let mut slot = Slot::presumed_empty(order_key(id));
        let rule = |order: &mut Order, context: Context<'_>| {
            let was_imported = order.knows_of(act);
            order.rule(Ruling::Import, act, None, context)?;
            Ok(order.knows_of(act) && !was_imported)
        };
        // The shop has just told us, and needs no notice of it. It does of what came since.
        let hush = |order: &mut Order, is_news, _| {
            if is_news {
                order.notice = Notice::default();
            }
        };
        let ruled = self.receiver().change_order((id, &mut slot), Default::default(), &rule, hush);
        ruled.await?.map_err(|refusal| Denied::Order(id.clone(), refusal))
    }

    /// As [`Receiver::paused`], but it leaves the pause of a restored table for others to write.
    pub async fn paused(&self) -> Result<Option<Act>, Error> {
        self.0.rehearsal().receiver.paused().await
    }

    /// Pauses or resumes, and says whether that changed anything.
    pub async fn set_paused(&self, paused: bool, act: &Act) -> Result<bool, Denied> {
        let wanted = if paused { Switch::Paused(act.clone()) } else { Switch::Resumed(act.at) };
        let flip = |known: Option<&Switch>| {
            let is_news = matches!(known, Some(Switch::Paused(_))) != paused;
            (is_news.then(|| wanted.clone()), is_news)
        };
        Ok(self.receiver().table.update(&mut self.receiver().switch().await?, flip).await?)
    }
}

struct NoTargets;

#[async_trait]
impl Invoker for NoTargets {
    async fn invoke(&self, _: &str, _: &Message, _: Duration) -> Outcome {
        Outcome::NotDone(Failure::new("an operator's command calls no target"))
    }

    async fn enqueue(&self, url: &str, message: &Message, timeout: Duration) -> Outcome {
        self.invoke(url, message, timeout).await
    }
}
