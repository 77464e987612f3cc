//! Snapshot and thin events, reduced to the object that they are about.

use crate::providers::ProviderError;
use crate::providers::json::{Object, missing};
use crate::rules::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum About {
    Session,
    Intent,
    Charge,
    Refund,
    Dispute,
}

impl About {
    fn of(kind: &str) -> Option<Self> {
        Some(match kind.rsplit_once('.')? {
            ("checkout.session", _) => Self::Session,
            ("payment_intent", _) => Self::Intent,
            ("charge", "refunded") => Self::Charge,
            ("refund" | "charge.refund", _) => Self::Refund,
            ("charge.dispute", _) => Self::Dispute,
            _ => return None,
        })
    }

    /// Where the API keeps such an object. A thin event's own `url` is never followed.
    pub fn path(self, id: &str) -> Vec<&str> {
        let collection: &[&str] = match self {
            Self::Session => &["checkout", "sessions"],
            Self::Intent => &["payment_intents"],
            Self::Charge => &["charges"],
            Self::Refund => &["refunds"],
            Self::Dispute => &["disputes"],
        };
        [&["v1"], collection, &[id]].concat()
    }
}

pub struct Event<'a> {
    /// Without a thin event's `v1.`.
    pub kind: String,
    pub about: About,
    pub created: Time,
    pub object_id: String,
    /// The object as it then was. A thin event has none.
    pub snapshot: Option<Object<'a>>,
}

impl<'a> Event<'a> {
    /// `None` for a type that is not about a payment.
    pub fn read(envelope: &Object<'a>) -> Result<Option<Self>, ProviderError> {
        let kind: String = envelope.require("type")?;
        let kind = kind.strip_prefix("v1.").unwrap_or(&kind).to_owned();
        let Some(about) = About::of(&kind) else { return Ok(None) };
        let snapshot = envelope.object("data.object");
        let object_id = snapshot
            .as_ref()
            .and_then(|object| object.text("id"))
            .or(envelope.text("related_object.id"));
        let seconds = envelope.require("created").map(Time::from_seconds);
        Ok(Some(Self {
            kind,
            about,
            created: seconds.or_else(|_| envelope.require("created"))?,
            object_id: object_id.ok_or_else(|| missing("data.object.id"))?,
            snapshot,
        }))
    }

    /// When the money became final, if that is what this event reports. No object holds that time.
    pub fn final_at(&self) -> Option<Time> {
        let is_success = match self.kind.as_str() {
            "payment_intent.succeeded" | "checkout.session.async_payment_succeeded" => true,
            "checkout.session.completed" => {
                self.snapshot.as_ref().is_some_and(|s| !s.is("payment_status", "unpaid"))
            }
            _ => false,
        };
        is_success.then_some(self.created)
    }
}

/// The connected account that an event belongs to.
pub fn account(envelope: &Object<'_>) -> Option<String> {
    let innermost = |context: String| context.rsplit('/').next().map(String::from);
    envelope.text("account").or_else(|| envelope.text("context").and_then(innermost))
}
