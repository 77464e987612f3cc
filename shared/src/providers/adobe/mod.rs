//! Adobe I/O Events. They carry no payments.
//!
//! The same keys sign for all of Adobe's customers, so only the signed recipient makes an event ours.

mod handshake;
mod journal;

use std::sync::Arc;

use async_trait::async_trait;
use http::StatusCode;
use serde_json::value::RawValue;

use self::journal::Journal;
use super::api::{Api, in_answer};
use super::forwarding::{ANOTHER_RECIPIENT, Forwarding, Ordering};
use super::json::{Object, missing};
use super::signature::{Algorithm, Encoding, KeyForm, Scheme, verify_any};
use super::{
    Handshake, Identity, Kind, Listing, Need, Needs, Provider, ProviderError, Rejection, Webhook,
    Window,
};
use crate::rules::ids::Mode;
use crate::rules::time::MINUTE;
use crate::secret::Secret;
use crate::settings::{ConfigError, Section};

pub const KIND: Kind = Kind {
    name: "adobe",
    api_url: "https://static.adobeioevents.com",
    keys: &[
        "recipient",
        "journal_url",
        "ims_org_id",
        "token_url",
        "scopes",
        "object_from",
        "time_from",
        "sequence_from",
    ],
    beat: MINUTE.saturating_mul(5),
    needs: Needs { secrets: Need::Optional, api_key: Need::Optional, ..Needs::FORWARDS },
    build: Adobe::build,
};

const SIGNATURES: [&str; 2] = ["x-adobe-digital-signature-1", "x-adobe-digital-signature-2"];
const KEY_PATHS: [&str; 2] = ["x-adobe-public-key1-path", "x-adobe-public-key2-path"];

struct Adobe {
    schemes: [Scheme; 2],
    /// The client id.
    recipient: String,
    journal: Option<Journal>,
    ordering: Ordering,
}

impl Adobe {
    fn build(section: &Section<'_>, mode: Mode) -> Result<Arc<dyn Provider>, ConfigError> {
        let fix = "recipient = your project's client id; Adobe signs for everyone with one key";
        let recipient = section.require("recipient", fix)?.id()?;
        let ordering = Ordering::read(section, [&["subject", "data.id"], &["time"], &[]])?;
        Ok(Arc::new(Self {
            schemes: SIGNATURES.map(|header| Scheme {
                encoding: Encoding::Base64,
                algorithm: Algorithm::RsaSha256,
                key: KeyForm::Pem,
                ..Scheme::hmac(header, "{body}")
            }),
            journal: Journal::read(section, mode, &recipient)?,
            recipient,
            ordering: ordering.within(|event| event.text("source")),
        }))
    }
}

fn recipient_of(event: &Object<'_>) -> Option<String> {
    event.text("recipientclientid").or_else(|| event.text("recipient_client_id"))
}

fn identity_of(body: &[u8]) -> Identity {
    let event = Object::parse(body).ok();
    let id = event.and_then(|event| event.text("eventid").or_else(|| event.text("event_id")));
    Identity::signed(id.and_then(|id| id.parse().ok()), body)
}

/// `/prod/keys/pub-key-<uuid>.pem` and nothing else, because the caller chooses the path.
fn is_key_path(path: &str) -> bool {
    let uuid = path.strip_prefix("/prod/keys/pub-key-").and_then(|rest| rest.strip_suffix(".pem"));
    uuid.is_some_and(|uuid| {
        uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && uuid.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit())
    })
}

#[async_trait]
impl Provider for Adobe {
    fn schemes(&self) -> &[Scheme] {
        &self.schemes
    }

    /// Keys are listed in pairs, and signature N goes with a pair's key N.
    fn verify(&self, webhook: Webhook<'_>, secrets: &[Secret]) -> Result<(), Rejection> {
        // A key that is not set has shifted the others, so their places say nothing.
        if secrets.len() % 2 == 1 {
            return verify_any(&self.schemes, webhook, secrets);
        }
        let check = |n: usize| {
            let keys: Vec<Secret> = secrets.iter().skip(n).step_by(2).cloned().collect();
            self.schemes[n].verify(webhook, &keys)
        };
        check(0).or_else(|first| {
            check(1).map_err(|second| std::cmp::max_by_key(second, first, Rejection::progress))
        })
    }

    fn key_paths(&self, webhook: Webhook<'_>) -> Option<Result<Vec<(&Scheme, String)>, Rejection>> {
        let named = self.schemes.iter().zip(KEY_PATHS).filter_map(|(scheme, header)| {
            let path = webhook.header(header).filter(|path| is_key_path(path))?;
            webhook.headers.contains_key(&scheme.header).then(|| (scheme, path.into()))
        });
        let paths = Some(named.collect::<Vec<_>>()).filter(|paths| !paths.is_empty());
        let is_signed = SIGNATURES.iter().any(|header| webhook.headers.contains_key(*header));
        let at_fault = if is_signed { KEY_PATHS[0] } else { SIGNATURES[0] };
        Some(paths.ok_or_else(|| Rejection::Header(at_fault.into())))
    }

    fn echo(&self, challenge: &str) -> Option<Handshake> {
        Some(handshake::echo(challenge))
    }

    fn is_handshake(&self, webhook: Webhook<'_>) -> bool {
        handshake::validation_url(webhook.body).is_some()
    }

    fn handshake(&self, webhook: Webhook<'_>, _: &[Secret]) -> Result<Handshake, Rejection> {
        let url = handshake::validation_url(webhook.body);
        Ok(handshake::announce(&url.ok_or(Rejection::Field("validationUrl".into()))?))
    }

    fn members<'a>(&self, body: &'a [u8]) -> Vec<&'a [u8]> {
        match serde_json::from_slice::<Vec<&RawValue>>(body) {
            Ok(batch) => batch.into_iter().map(|event| event.get().as_bytes()).collect(),
            Err(_) => vec![body],
        }
    }

    /// Another recipient's copy of an event is kept apart, or ours would count as its duplicate.
    fn identify(&self, webhook: Webhook<'_>) -> Result<Identity, Rejection> {
        let recipient = Object::parse(webhook.body).ok().and_then(|event| recipient_of(&event));
        let is_ours = recipient.as_ref() == Some(&self.recipient);
        Ok(Identity { id_is_signed: is_ours, ..identity_of(webhook.body) })
    }

    fn acknowledgement(&self) -> StatusCode {
        StatusCode::OK
    }

    fn forwarding(&self, body: &[u8]) -> Result<Forwarding, ProviderError> {
        let event = Object::parse(body)?;
        if recipient_of(&event).ok_or_else(|| missing("recipientclientid"))? != self.recipient {
            return Ok(Forwarding::Skip(ANOTHER_RECIPIENT));
        }
        Ok(Forwarding::Forward(self.ordering.position(&event)))
    }

    async fn list(
        &self,
        window: Window,
        cursor: Option<&str>,
        api: &Api<'_>,
    ) -> Result<Listing, ProviderError> {
        let Some(journal) = &self.journal else { return Ok(Listing::default()) };
        journal.page(window, cursor, api).await.map_err(in_answer)
    }
}
