//! Signs by a provider's own schemes, so that a new provider needs nothing here.

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use paylatch_core::providers::signature::{Algorithm, Scheme, Timestamp};
use paylatch_core::providers::{self, Provider};
use paylatch_core::rules::time::Time;
use paylatch_core::secret::Secret;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};

use crate::standin::Webhook;

pub enum PrivateKey {
    Rsa(RsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl PrivateKey {
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        const FORM: &str = "it must hold an RSA key of 2048 to 4096 bits or an Ed25519 key, \
                            under BEGIN PRIVATE KEY, as `openssl genpkey` writes it";
        let text = String::from_utf8_lossy(pem);
        let (_, rest) = text.split_once("-----BEGIN PRIVATE KEY-----").context(FORM)?;
        let lines: String = rest.split_once("-----").context(FORM)?.0.split_whitespace().collect();
        let der = BASE64_STANDARD.decode(lines).ok().context(FORM)?;
        let ed25519 = |_| Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der).map(Self::Ed25519);
        RsaKeyPair::from_pkcs8(&der).map(Self::Rsa).or_else(ed25519).map_err(|_| anyhow!(FORM))
    }

    /// `None` if it is not a key for `algorithm`.
    fn sign(&self, algorithm: Algorithm, message: &[u8]) -> Option<Vec<u8>> {
        match (self, algorithm) {
            (Self::Rsa(key), Algorithm::RsaSha256) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).ok()?;
                Some(signature)
            }
            (Self::Ed25519(key), Algorithm::Ed25519) => Some(key.sign(message).as_ref().into()),
            (Self::Ed25519(_), Algorithm::Ed25519Sha256) => {
                self.sign(Algorithm::Ed25519, digest(&SHA256, message).as_ref())
            }
            _ => None,
        }
    }
}

/// Uses the first scheme that the key suits and that the source would accept.
pub fn sign(
    provider: &dyn Provider,
    unsigned: &Webhook,
    secrets: &[Secret],
    private_key: Option<&PrivateKey>,
    now: Time,
) -> anyhow::Result<Webhook> {
    let signature = |scheme: &Scheme, message: &[u8]| match private_key {
        Some(key) => key.sign(scheme.algorithm, message),
        None => scheme.algorithm.mac(&secrets.iter().find_map(|s| scheme.key.decode(s))?, message),
    };
    let mut unsignable = None;
    for scheme in provider.schemes() {
        let mut webhook = unsigned.clone();
        if let Some(Timestamp::Header(name)) = &scheme.timestamp {
            webhook.headers.insert(name, now.seconds().into());
        }
        let message = match scheme.signed.fill(arrived(&webhook, now), &now.seconds().to_string()) {
            Ok(message) => message,
            Err(lack) => {
                unsignable.get_or_insert(lack);
                continue;
            }
        };
        let Some(signature) = signature(scheme, &message) else { continue };
        let value = scheme.header_value(&signature, now.seconds());
        webhook.headers.insert(&scheme.header, value.try_into()?);
        if provider.verify(arrived(&webhook, now), secrets).is_ok() {
            return Ok(webhook);
        }
    }
    match (unsignable, private_key) {
        (Some(lack), _) if provider.schemes().len() == 1 => bail!("cannot sign: {lack}"),
        (_, Some(_)) => bail!("--private-key matches no public key in the source's `secrets`"),
        (_, None) => bail!(
            "none of the source's `secrets` can sign; if they are public keys, pass --private-key"
        ),
    }
}

fn arrived(webhook: &Webhook, received_at: Time) -> providers::Webhook<'_> {
    providers::Webhook { headers: &webhook.headers, body: &webhook.body, received_at }
}
