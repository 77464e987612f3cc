//! Each sender's signature, made from its published description and not by paylatch's schemes.

use base64::prelude::{BASE64_STANDARD, Engine};
use paylatch::standin::Webhook;
use paylatch_core::rules::time::Time;
use ring::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};

/// `whsec_` and the base64 of [`KEY`].
pub const SECRET: &str = "whsec_YS1zZW5kZXJzLWtleS1vZi0yNC1ieXRl";
pub const KEY: &[u8] = b"a-senders-key-of-24-byte";
pub const RSA: [&str; 2] = [include_str!("keys/rsa1.pem"), include_str!("keys/rsa2.pem")];
pub const RSA_PUBLIC: [&str; 2] = [include_str!("keys/rsa1.pub"), include_str!("keys/rsa2.pub")];
pub const ED25519: &str = include_str!("keys/ed25519.pem");
pub const KEY_PATHS: [&str; 2] = [
    "/prod/keys/pub-key-00000000-0000-4000-8000-000000000001.pem",
    "/prod/keys/pub-key-00000000-0000-4000-8000-000000000002.pem",
];

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn der(pem: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(pem.split("-----").nth(2).unwrap().replace('\n', "")).unwrap()
}

pub fn hmac_sha256(key: &[u8], message: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(HMAC_SHA256, key), message.as_bytes())
}

pub fn ed25519() -> Ed25519KeyPair {
    Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der(ED25519)).unwrap()
}

pub fn whpk() -> String {
    format!("whpk_{}", base64(ed25519().public_key()))
}

pub fn rsa(n: usize, body: &str) -> String {
    let (key, mut signature) = (RsaKeyPair::from_pkcs8(&der(RSA[n])).unwrap(), [0; 256]);
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), body.as_bytes(), &mut signature).unwrap();
    base64(signature)
}

/// `names` are those of the id, the timestamp and the signature.
pub fn dotted(
    names: [&'static str; 3],
    id: &str,
    body: &str,
    now: Time,
    sign: impl Fn(&str) -> String,
) -> Webhook {
    let seconds = now.seconds().to_string();
    let signature = sign(&format!("{id}.{seconds}.{body}"));
    let webhook = Webhook::json(body.to_owned());
    webhook.with(names[0], id).with(names[1], &seconds).with(names[2], &signature)
}

pub const WEBHOOK: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];
pub const SVIX: [&str; 3] = ["svix-id", "svix-timestamp", "svix-signature"];

pub fn v1(message: &str) -> String {
    format!("v1,{}", base64(hmac_sha256(KEY, message)))
}

pub fn adobe(body: &str) -> Webhook {
    Webhook::json(body.to_owned())
        .with("x-adobe-digital-signature-1", &rsa(0, body))
        .with("x-adobe-digital-signature-2", &rsa(1, body))
        .with("x-adobe-public-key1-path", KEY_PATHS[0])
        .with("x-adobe-public-key2-path", KEY_PATHS[1])
}

pub fn probo(body: &str, now: Time) -> Webhook {
    let tag = hmac_sha256(SECRET.as_bytes(), &format!("{}:{body}", now.seconds()));
    let hex: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Webhook::json(body.to_owned())
        .with("x-probo-webhook-timestamp", &now.seconds().to_string())
        .with("x-probo-webhook-signature", &hex)
}

pub fn thrivedesk(id: &str, body: &str, now: Time) -> Webhook {
    let names = ["x-td-webhook-id", "x-td-webhook-timestamp", "x-td-webhook-signature"];
    let sign = |message: &str| format!("v1,{}", base64(hmac_sha256(SECRET.as_bytes(), message)));
    dotted(names, id, body, now, sign)
}

pub fn older_thrivedesk(body: &str, signed: &str) -> Webhook {
    let key = hmac::Key::new(HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET.as_bytes());
    Webhook::json(body.to_owned())
        .with("x-td-signature", &base64(hmac::sign(&key, signed.as_bytes())))
}
