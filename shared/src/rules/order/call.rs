//! An order's one fulfilment: its lease, its frozen body and what became of each call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Happening, Order, Status};
use crate::rules::is_default;
use crate::rules::outbox::{Attempts, Outcome, Owner};
use crate::rules::time::Time;
use crate::rules::verdict::Hold;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum End {
    Done,
    Held(Hold),
    /// By an operator.
    Closed,
}

/// The order's one fulfilment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Fulfilment {
    /// The exact body of every attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Attempts,
    /// A finished call took, or may have taken, effect. Never cleared.
    #[serde(skip_serializing_if = "is_default")]
    pub called: bool,
    /// An operator allows calls although `called`, until another one may have taken effect.
    #[serde(skip_serializing_if = "is_default")]
    pub pardoned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

impl Fulfilment {
    pub(super) fn done() -> Self {
        Self { called: true, end: Some(End::Done), ..Self::default() }
    }
}

/// What makes sure that someone comes back to an order with unfinished work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watch {
    /// It is due itself.
    #[default]
    Own,
    /// The payment that brought its lease is still due, which saves two writes to the index.
    /// Whoever next brings that payment here changes this, before the payment stops being due.
    Payment,
    /// It waits for the end of a pause.
    Parked,
}

impl Order {
    /// Whether a call took, may have taken, or may now be taking effect.
    pub fn is_called(&self) -> bool {
        self.fulfilment.called || self.fulfilment.attempts.lease.is_some()
    }

    /// Records what became of the call made under `owner`'s lease.
    pub fn settle(&mut self, owner: Owner, outcome: &Outcome, context: Context<'_>) {
        // Success is true whoever reports it, and however late.
        if *outcome == Outcome::Done {
            self.fulfilment = Fulfilment::done();
        } else if self.fulfilment.attempts.is_leased_to(owner) {
            self.fail(outcome, owner.0, context);
        }
    }

    pub(super) fn fail(&mut self, outcome: &Outcome, dice: u64, Context { now, .. }: Context<'_>) {
        let call = &mut self.fulfilment;
        let happening = match outcome {
            Outcome::Done => return,
            Outcome::Rejected(why) => {
                call.attempts.lease = None;
                call.end = Some(End::Held(Hold::Rejected));
                Happening::Rejected { why: why.clone() }
            }
            Outcome::NotDone(failure) | Outcome::Unknown(failure) => {
                let may_have_acted = matches!(outcome, Outcome::Unknown(_));
                call.called |= may_have_acted;
                call.pardoned &= !may_have_acted;
                call.attempts.fail(failure, now, dice);
                if call.attempts.is_exhausted(now) {
                    call.end = Some(End::Held(Hold::GaveUp));
                }
                Happening::CallFailed { why: failure.why.clone(), may_have_acted }
            }
        };
        self.log(now, happening);
    }

    /// Lets the next attempt describe the order anew, unless the shop may hold the old body.
    pub(super) fn thaw(&mut self) {
        if !self.is_called() {
            self.fulfilment.body = None;
        }
    }

    pub fn wants_call(&self, now: Time) -> bool {
        self.status == Status::Fulfilling && self.fulfilment.attempts.is_ready(now)
    }

    /// Takes the lease on an order that [wants a call](Self::wants_call). The first attempt's
    /// `body` is kept for all later ones.
    pub fn lease(
        &mut self,
        owner: Owner,
        timeout: Duration,
        now: Time,
        body: impl FnOnce(&Self) -> String,
    ) {
        if self.fulfilment.body.is_none() {
            self.fulfilment.body = Some(body(self));
        }
        self.fulfilment.attempts.begin(owner, timeout, now);
    }

    /// The body to send and the end of the lease, if `owner` holds it.
    pub fn call_of(&self, owner: Owner) -> Option<(&str, Time)> {
        let lease = self.fulfilment.attempts.lease.filter(|lease| lease.owner == owner)?;
        Some((self.fulfilment.body.as_deref()?, lease.until))
    }

    /// Says whether what it owes waits for the end of a pause. A lease never does: it must be seen
    /// to run out, or no operator could rule on the order while the pause lasts.
    pub fn park(&mut self, is_paused: bool) {
        let is_owed = self.call_due().or(self.notice.due()).is_some();
        let waits = is_paused && is_owed && self.fulfilment.attempts.lease.is_none();
        self.watch = if waits { Watch::Parked } else { Watch::Own };
        if waits {
            self.fulfilment.attempts.restart_days();
        }
    }

    /// When the fulfilment next needs attention, if ever.
    pub fn call_due(&self) -> Option<Time> {
        let attempts = &self.fulfilment.attempts;
        let unfinished = self.status == Status::Fulfilling || attempts.lease.is_some();
        unfinished.then(|| attempts.due(self.updated_at))
    }
}
