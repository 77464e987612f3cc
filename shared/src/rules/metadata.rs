//! The shop's own data on an order: bounded, and handed back with every digit as it came.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The most bytes of JSON in an order's metadata.
pub const MAX_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
#[error("must be a JSON object of at most {MAX_BYTES} bytes")]
pub struct MetadataError;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metadata(BTreeMap<String, Box<RawValue>>);

impl Metadata {
    /// All of `json`, or an error.
    pub fn whole(json: &RawValue) -> Result<Self, MetadataError> {
        let all: Self = serde_json::from_str(json.get()).map_err(|_| MetadataError)?;
        let fits = all.0.iter().map(|(key, value)| size(key, value)).sum::<usize>() < MAX_BYTES;
        fits.then_some(all).ok_or(MetadataError)
    }

    /// As many members of `json` as fit: a payment is not refused for its metadata.
    pub fn trimmed(json: &RawValue) -> Self {
        let mut all: Self = serde_json::from_str(json.get()).unwrap_or_default();
        let mut room = MAX_BYTES - 1;
        all.0.retain(|key, value| {
            room.checked_sub(size(key, value)).map(|left| room = left).is_some()
        });
        all
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// As it is written: with the key's quotes and escapes, a colon and a comma.
fn size(key: &str, value: &RawValue) -> usize {
    serde_json::Value::from(key).to_string().len() + value.get().len() + 2
}

impl PartialEq for Metadata {
    /// Spacing and the order of nested keys make no difference.
    fn eq(&self, other: &Self) -> bool {
        let parsed = |raw: &RawValue| serde_json::from_str::<serde_json::Value>(raw.get()).ok();
        let same = |a: &RawValue, b: &RawValue| {
            a.get() == b.get() || parsed(a).is_some_and(|a| Some(a) == parsed(b))
        };
        self.0.keys().eq(other.0.keys())
            && self.0.values().zip(other.0.values()).all(|(a, b)| same(a, b))
    }
}
