//! The state of a message that is owed to the shop: its lease, its retries and its end.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use super::time::{Backoff, DAY, HOUR, Time};

/// How long a lease outlasts its call's timeout: room for two writes and some clock skew.
pub const LEASE_GRACE: Duration = Duration::from_secs(5);
/// How long failed calls are retried.
pub const GIVE_UP_AFTER: Duration = DAY.saturating_mul(3);

/// What became of one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The shop refused for good, for this reason.
    Rejected(String),
    /// The call certainly had no effect.
    NotDone(Failure),
    /// The call may have had its effect.
    Unknown(Failure),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Rejected(why) => write!(f, "rejected: {why}"),
            Self::NotDone(failure) => write!(f, "not done: {}", failure.why),
            Self::Unknown(failure) => write!(f, "unknown: {}", failure.why),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub why: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), retry_after: None }
    }
}

/// A random token that names one attempt, so that its owner can recognise its own write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub owner: Owner,
    pub until: Time,
}

/// The attempts to deliver one message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_at: Option<Time>,
}

impl Attempts {
    /// When someone must next look at this, given that the message has been owed since `owed_at`.
    pub fn due(&self, owed_at: Time) -> Time {
        self.lease.map(|lease| lease.until).or(self.next_at).unwrap_or(owed_at)
    }

    pub fn is_ready(&self, now: Time) -> bool {
        self.lease.is_none() && self.next_at.is_none_or(|at| at <= now)
    }

    pub fn is_leased_to(&self, owner: Owner) -> bool {
        self.lease.is_some_and(|lease| lease.owner == owner)
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.lease.is_some_and(|lease| lease.until <= now)
    }

    pub fn begin(&mut self, owner: Owner, timeout: Duration, now: Time) {
        self.lease = Some(Lease { owner, until: now + timeout + LEASE_GRACE });
        self.first_at.get_or_insert(now);
    }

    /// Ends the lease and sets the next attempt: at once after the first failure, then later and
    /// later.
    pub fn fail(&mut self, failure: &Failure, now: Time, dice: u64) {
        let backoff = match self.failures {
            0 => Duration::ZERO,
            failures => Backoff::RETRY.wait(failures - 1, dice),
        };
        self.lease = None;
        self.failures = self.failures.saturating_add(1);
        self.next_at = Some(now + backoff.max(failure.retry_after.unwrap_or_default().min(HOUR)));
    }

    /// Has the days of retries count from the next attempt.
    pub fn restart_days(&mut self) {
        self.first_at = None;
    }

    pub fn is_exhausted(&self, now: Time) -> bool {
        self.first_at.is_some_and(|first| now.since(first) >= GIVE_UP_AFTER)
    }
}

/// A notice. Only its latest version matters, and a repeat is harmless, so it needs no lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    /// The version that the shop has not heard of yet, and since when.
    #[serde(skip_serializing_if = "Option::is_none")]
    owed: Option<(u64, Time)>,
    #[serde(skip_serializing_if = "is_default")]
    attempts: Attempts,
}

impl Notice {
    pub fn owe(&mut self, version: u64, now: Time) {
        self.owed = Some((version, now));
    }

    pub fn due(&self) -> Option<Time> {
        self.owed.map(|(_, since)| self.attempts.due(since))
    }

    /// Puts it off without counting a failure.
    pub fn postpone(&mut self, until: Time) {
        if self.owed.is_some() {
            self.attempts.next_at = Some(until);
        }
    }

    pub fn failures(&self) -> u32 {
        self.attempts.failures
    }

    /// The version to send now, if any.
    pub fn ready(&self, now: Time) -> Option<u64> {
        self.owed.filter(|_| self.attempts.is_ready(now)).map(|(version, _)| version)
    }

    /// Records what became of sending `version`. A notice is retried until it is taken or
    /// refused: nothing else would ever tell the shop.
    pub fn settle(&mut self, version: u64, outcome: &Outcome, now: Time, dice: u64) {
        match outcome {
            _ if self.owed.is_none() => {}
            Outcome::Done | Outcome::Rejected(_) => {
                self.owed = self.owed.filter(|(owed, _)| *owed > version);
                self.attempts = Attempts::default();
            }
            Outcome::NotDone(why) | Outcome::Unknown(why) => self.attempts.fail(why, now, dice),
        }
    }
}
