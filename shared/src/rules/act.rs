//! Who changed something by hand, when and why.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// A reason is copied into every order that its act changes.
pub const MAX_REASON_CHARS: usize = 300;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reason must say why, in 1 to {MAX_REASON_CHARS} characters")]
pub struct BadReason;

/// One run of one changing command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Act {
    /// Random, so that a write whose reply was lost can be recognised.
    pub id: String,
    pub at: Time,
    pub by: String,
    pub reason: String,
}

impl Act {
    pub const ID_PREFIX: &str = "act_";

    pub fn new(by: &str, reason: &str, at: Time, dice: u64) -> Result<Self, BadReason> {
        let reason = reason.trim();
        if !(1..=MAX_REASON_CHARS).contains(&reason.chars().count()) {
            return Err(BadReason);
        }
        Ok(Self {
            id: format!("{}{dice:016x}", Self::ID_PREFIX),
            at,
            by: by.into(),
            reason: reason.into(),
        })
    }
}
