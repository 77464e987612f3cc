//! The `t=<seconds>,v1=<hex>` signature that StableOps and Stripe share.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Rejection, Webhook};
use crate::secret::Secret;

const TOLERANCE_SECONDS: u64 = 300;

/// HMAC-SHA256 over `parts`, joined by dots.
pub fn hmac_dotted(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    for (at, part) in parts.iter().enumerate() {
        mac.update(if at == 0 { b"" } else { b"." });
        mac.update(part);
    }
    mac.finalize().into_bytes().into()
}

fn digest(secret: &Secret, seconds: i64, body: &[u8]) -> String {
    hex::encode(hmac_dotted(secret.expose().as_bytes(), &[seconds.to_string().as_bytes(), body]))
}

/// The header value that a provider would send; for stand-ins and tests.
pub fn sign(secret: &Secret, seconds: i64, body: &[u8]) -> String {
    format!("t={seconds},v1={}", digest(secret, seconds, body))
}

/// Passes if any `v1` in `header` was made with any of `secrets`, at a time close to arrival.
pub fn verify(
    header: &'static str,
    webhook: Webhook<'_>,
    secrets: &[Secret],
) -> Result<(), Rejection> {
    // A gateway may hand over a header with commas as several values.
    let values = webhook.headers.get_all(header).iter().filter_map(|value| value.to_str().ok());
    let pairs: Vec<_> =
        values.flat_map(|v| v.split(',')).filter_map(|p| p.trim().split_once('=')).collect();
    let all = |wanted| pairs.iter().filter(move |(key, _)| *key == wanted).map(|(_, value)| *value);
    let seconds = all("t").next_back().and_then(|t| t.parse::<i64>().ok());
    let (Some(seconds), Some(_)) = (seconds, all("v1").next()) else {
        return Err(Rejection::Header(header));
    };
    if webhook.received_at.seconds().abs_diff(seconds) > TOLERANCE_SECONDS {
        return Err(Rejection::Stale);
    }
    let matches = |secret| {
        let expected = digest(secret, seconds, webhook.body);
        all("v1").any(|given| given.as_bytes().ct_eq(expected.as_bytes()).into())
    };
    if secrets.iter().any(matches) { Ok(()) } else { Err(Rejection::Mismatch) }
}
