//! Puts one test vector to paylatch, at a time of the caller's choosing.
//!
//! It reads `{"provider", "secrets", "headers", "body", "now"}` from its standard input, with `now`
//! in Unix seconds and perhaps an `endpoint_id`. It prints `valid`, the answer to a challenge, or
//! the reason for the refusal. With the argument `sign`, it reads `{"secret", "id", "timestamp",
//! "body"}` and prints the signature that a shop would get.

use std::collections::HashMap;
use std::io::stdin;

use anyhow::Context;
use paylatch_core::config::Config;
use paylatch_core::pipeline::{signature_header, signing_key};
use paylatch_core::providers::Webhook;
use paylatch_core::rules::time::Time;
use paylatch_core::secret::Secret;

#[derive(serde::Deserialize)]
struct Case {
    provider: String,
    secrets: Vec<String>,
    endpoint_id: Option<String>,
    headers: HashMap<String, String>,
    body: String,
    now: i64,
}

#[derive(serde::Deserialize)]
struct Message {
    secret: String,
    id: String,
    timestamp: i64,
    body: String,
}

fn main() -> anyhow::Result<()> {
    let answer = if std::env::args().any(|argument| argument == "sign") {
        sign(&serde_json::from_reader(stdin())?)?
    } else {
        judge(&serde_json::from_reader(stdin())?)?
    };
    println!("{answer}");
    Ok(())
}

fn sign(Message { secret, id, timestamp, body }: &Message) -> anyhow::Result<String> {
    let key = signing_key(&Secret::new(secret).context("the secret is empty")?)?;
    Ok(signature_header(&key, id, &timestamp.to_string(), body.as_bytes()))
}

fn judge(case: &Case) -> anyhow::Result<String> {
    let config = config(case)?;
    let provider = &config.source("only").context("the source is missing")?.provider;
    let secrets: Vec<Secret> = case.secrets.iter().filter_map(|text| Secret::new(text)).collect();
    let webhook = Webhook {
        headers: &(&case.headers).try_into()?,
        body: case.body.as_bytes(),
        received_at: Time::from_seconds(case.now),
    };
    if provider.is_handshake(webhook) {
        let answer = provider.handshake(webhook, &secrets)?;
        let proof = answer.headers().get("webhook-challenge-response").context("no proof")?;
        return Ok(proof.to_str()?.into());
    }
    Ok(provider.verify(webhook, &secrets).map_or_else(|why| why.to_string(), |()| "valid".into()))
}

/// The least that the case's provider needs.
fn config(case: &Case) -> anyhow::Result<Config> {
    let forward = "forward = { url = 'http://127.0.0.1/events', secret = 'env:UNUSED' }";
    let keys = match case.provider.as_str() {
        "stableops" | "stripe" => "api_key = 'env:UNUSED'\norder_from = 'id'",
        "wise" => "api_key = 'env:UNUSED'\nrecipient = '1'",
        "adobe" => &format!("recipient = 'unused'\n{forward}"),
        _ => forward,
    };
    let endpoint = case.endpoint_id.as_ref().map(|id| format!("endpoint_id = '{id}'"));
    let text = format!(
        "mode = 'test'
        [sources.only]
        provider = '{}'
        secrets = ['env:UNUSED']
        {keys}
        {}
        [fulfill]
        url = 'http://127.0.0.1/unused'
        secret = 'env:UNUSED'
        idempotent = true",
        case.provider,
        endpoint.unwrap_or_default()
    );
    Ok(text.parse()?)
}
