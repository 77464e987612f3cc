//! One type for each kind of id, so that a payment id can never stand in for an order id.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The longest id, in bytes.
pub const MAX_ID_BYTES: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("must not be empty")]
    Empty,
    #[error("must be at most {MAX_ID_BYTES} bytes")]
    TooLong,
    #[error("must not contain control characters")]
    Control,
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Result<Self, IdError> {
                checked(text.into()).map(Self)
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = IdError;

            fn try_from(text: String) -> Result<Self, IdError> {
                Self::new(text)
            }
        }

        impl FromStr for $name {
            type Err = IdError;

            fn from_str(text: &str) -> Result<Self, IdError> {
                Self::new(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id! {
    /// The shop's own id for an order: the unit that is fulfilled once.
    OrderId
}
id! {
    /// The provider's id for one attempt to pay.
    PaymentId
}
id! {
    /// The sender's id for an event, the same in every retry.
    EventId
}
id! {
    /// The sender's id for one delivery of an event.
    DeliveryId
}
id! {
    /// The name of a `[sources.<name>]` table.
    SourceName
}

id! {
    /// The shop's own id for a customer's balance, to which every deposit is credited.
    AccountId
}
id! {
    /// An address on a chain, in its one normal spelling.
    Address
}
id! {
    /// A transaction's hash, in its chain's normal spelling.
    TxId
}

impl EventId {
    const FOUND: &str = "found_";

    /// The id of news that no webhook brought. `name` is short, and of our own making.
    pub fn found(name: &str) -> Self {
        Self(format!("{}{name}", Self::FOUND))
    }

    pub fn is_found(&self) -> bool {
        self.0.starts_with(Self::FOUND)
    }
}

fn checked(text: String) -> Result<String, IdError> {
    if text.trim().is_empty() {
        Err(IdError::Empty)
    } else if text.len() > MAX_ID_BYTES {
        Err(IdError::TooLong)
    } else if text.chars().any(char::is_control) {
        Err(IdError::Control)
    } else {
        Ok(text)
    }
}

/// Names a payment by its provider, not its source: two sources may report the same money.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PaymentKey {
    pub provider: String,
    pub id: PaymentId,
}

impl fmt::Display for PaymentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider, self.id)
    }
}

/// Whether a deployment handles real money. The two modes share no stored item and no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Test,
    Live,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A 128-bit digest of several parts that no shift of bytes between the parts can reproduce.
///
/// Idempotency keys and item keys are made of it, so it must never change.
pub fn digest(parts: &[&[u8]]) -> [u8; 16] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let full = hash.finalize();
    std::array::from_fn(|i| full[i])
}
