//! Reads single fields out of JSON, leaving the rest unparsed.
//!
//! Unknown fields and values can break nothing, and a number keeps its digits: none passes through
//! a float.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::value::RawValue;

use super::ProviderError;
use crate::rules::time::Time;

/// A JSON object whose members are parsed when asked for. A `null` counts as absent.
#[derive(Clone, Debug)]
pub struct Object<'a>(BTreeMap<Cow<'a, str>, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ProviderError> {
        // serde's own message may quote the body.
        serde_json::from_slice(bytes).map(Self).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            ProviderError::Unreadable(format!("not a JSON object (line {line}, column {column})"))
        })
    }

    /// The value at `path`: keys joined by dots. A key that itself holds dots is found too.
    pub fn raw(&self, path: &str) -> Option<&'a RawValue> {
        let value = self.0.get(path).copied().or_else(|| {
            let (key, rest) = path.split_once('.')?;
            Self::of(self.0.get(key)?)?.raw(rest)
        });
        value.filter(|value| value.get() != "null")
    }

    fn of(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).map(Self).ok()
    }

    pub fn object(&self, path: &str) -> Option<Self> {
        Self::of(self.raw(path)?)
    }

    /// The objects in the array at `path`, or `None` if there is no array.
    pub fn objects(&self, path: &str) -> Option<Vec<Self>> {
        Some(self.array(path)?.into_iter().filter_map(Self::of).collect())
    }

    pub fn array(&self, path: &str) -> Option<Vec<&'a RawValue>> {
        serde_json::from_str(self.raw(path)?.get()).ok()
    }

    /// A string's text, a number's digits, or `true` or `false`.
    pub fn text(&self, path: &str) -> Option<String> {
        let raw = self.raw(path)?.get();
        match raw.as_bytes().first()? {
            b'"' => serde_json::from_str(raw).ok(),
            b'{' | b'[' => None,
            _ => Some(raw.into()),
        }
    }

    pub fn is(&self, path: &str, text: &str) -> bool {
        self.text(path).is_some_and(|found| found == text)
    }

    /// Parses the [text](Self::text) at `path`, if there is any.
    pub fn optional<T: FromStr<Err: Display>>(
        &self,
        path: &str,
    ) -> Result<Option<T>, ProviderError> {
        let parsed =
            self.text(path).filter(|text| !text.is_empty()).map(|text| text.parse()).transpose();
        parsed.map_err(|error| ProviderError::Unreadable(format!("`{path}`: {error}")))
    }

    pub fn require<T: FromStr<Err: Display>>(&self, path: &str) -> Result<T, ProviderError> {
        self.optional(path)?.ok_or_else(|| missing(path))
    }
}

pub fn missing(path: &str) -> ProviderError {
    ProviderError::Unreadable(format!("`{path}` is missing"))
}

/// Reads RFC 3339, or Unix seconds or milliseconds.
pub fn time(text: &str) -> Option<Time> {
    nanoseconds(text).map(|nanoseconds| Time::from_millis(nanoseconds / 1_000_000))
}

pub fn nanoseconds(text: &str) -> Option<i64> {
    // As seconds this would be the year 5138, and as milliseconds it is 1973.
    const MILLISECONDS_FROM: i64 = 100_000_000_000;
    match text.parse::<i64>() {
        Ok(number @ MILLISECONDS_FROM..) => number.checked_mul(1_000_000),
        Ok(seconds) => seconds.checked_mul(1_000_000_000),
        Err(_) => text.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok(),
    }
}
