//! ThriveDesk, a help desk. It has two schemes, and its own material disagrees on what the older
//! one signs.

use std::sync::Arc;

use http::HeaderName;

use super::forwarding::{Forwarding, Ordering};
use super::json::Object;
use super::signature::{Algorithm, DEFAULT_TOLERANCE_SECONDS, Encoding, Scheme, Timestamp};
use super::{Identity, Kind, Needs, Provider, ProviderError, Rejection, Webhook};
use crate::rules::ids::Mode;
use crate::rules::time::DAY;
use crate::secret::Secret;
use crate::settings::{ConfigError, Section};

pub const KIND: Kind = Kind {
    name: "thrivedesk",
    api_url: "",
    keys: &["signed", "tolerance_seconds", "object_from", "time_from", "sequence_from"],
    beat: DAY,
    needs: Needs::FORWARDS,
    build: ThriveDesk::build,
};

const NEWER_SIGNATURE: &str = "x-td-webhook-signature";
/// Far less than the time for which an event's id is remembered.
const MAX_TOLERANCE_SECONDS: u32 = 3 * 24 * 60 * 60;

struct ThriveDesk {
    /// The newer scheme, unless only `data` is signed; then the older one.
    schemes: Vec<Scheme>,
    signs_only_data: bool,
    ordering: Ordering,
}

impl ThriveDesk {
    fn build(section: &Section<'_>, _: Mode) -> Result<Arc<dyn Provider>, ConfigError> {
        let signs_only_data = section
            .optional("signed", |it| it.choice(&[("body", false), ("data", true)]))?
            == Some(true);
        let tolerance =
            section.optional("tolerance_seconds", |it| it.number(1, MAX_TOLERANCE_SECONDS))?;
        let newer = Scheme {
            separator: Some(' '),
            prefix: "v1,".into(),
            encoding: Encoding::Base64,
            timestamp: Some(Timestamp::Header(HeaderName::from_static("x-td-webhook-timestamp"))),
            tolerance_seconds: tolerance.unwrap_or(DEFAULT_TOLERANCE_SECONDS),
            ..Scheme::hmac(NEWER_SIGNATURE, "{header:x-td-webhook-id}.{timestamp}.{body}")
        };
        let older = |signed| Scheme {
            encoding: Encoding::Base64,
            algorithm: Algorithm::HmacSha1,
            ..Scheme::hmac("x-td-signature", signed)
        };
        let (schemes, object) = if signs_only_data {
            (vec![older("{json:data}")], "id")
        } else {
            (vec![newer, older("{body}")], "data.id")
        };
        let ordering = Ordering::read(section, [&[object], &["timestamp"], &[]])?;
        Ok(Arc::new(Self { schemes, signs_only_data, ordering }))
    }

    /// A request is read under one scheme only, or an id could be added to an older one unsigned.
    fn is_newer(&self, webhook: Webhook<'_>) -> bool {
        !self.signs_only_data && webhook.headers.contains_key(NEWER_SIGNATURE)
    }
}

impl Provider for ThriveDesk {
    fn schemes(&self) -> &[Scheme] {
        &self.schemes
    }

    fn verify(&self, webhook: Webhook<'_>, secrets: &[Secret]) -> Result<(), Rejection> {
        let at = if self.is_newer(webhook) { 0 } else { self.schemes.len() - 1 };
        self.schemes[at].verify(webhook, secrets)
    }

    /// What is not signed is not kept.
    fn members<'a>(&self, body: &'a [u8]) -> Vec<&'a [u8]> {
        if !self.signs_only_data {
            return vec![body];
        }
        let data = Object::parse(body).ok().and_then(|event| event.raw("data"));
        data.map(|data| data.get().as_bytes()).into_iter().collect()
    }

    fn identify(&self, webhook: Webhook<'_>) -> Result<Identity, Rejection> {
        if self.is_newer(webhook) {
            Identity::in_signed_header(webhook, "x-td-webhook-id")
        } else {
            Ok(Identity::signed(None, webhook.body))
        }
    }

    fn forwarding(&self, body: &[u8]) -> Result<Forwarding, ProviderError> {
        Ok(Forwarding::Forward(self.ordering.position(&Object::parse(body)?)))
    }
}
