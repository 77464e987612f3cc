//! Has a provider's verifier judge one request, at a time of the caller's choosing.
//!
//! It reads `{"provider", "secrets", "headers", "body", "now"}` from its standard input, with
//! `now` in Unix seconds, and prints `valid` or the reason for the refusal.

use std::collections::HashMap;

use anyhow::Context;
use paylatch_core::config::Config;
use paylatch_core::providers::Webhook;
use paylatch_core::rules::time::Time;
use paylatch_core::secret::Secret;

#[derive(serde::Deserialize)]
struct Case {
    provider: String,
    secrets: Vec<String>,
    headers: HashMap<String, String>,
    body: String,
    now: i64,
}

fn main() -> anyhow::Result<()> {
    let case: Case = serde_json::from_reader(std::io::stdin())?;
    let config: Config = format!(
        "mode = 'test'
        [sources.only]
        provider = '{}'
        secrets = ['env:UNUSED']
        api_key = 'env:UNUSED'
        order_from = 'id'
        [fulfill]
        url = 'http://127.0.0.1/unused'
        secret = 'env:UNUSED'
        idempotent = true",
        case.provider
    )
    .parse()?;
    let source = config.source("only").context("the source is missing")?;
    let secrets: Vec<Secret> = case.secrets.iter().filter_map(|text| Secret::new(text)).collect();
    let webhook = Webhook {
        headers: &(&case.headers).try_into()?,
        body: case.body.as_bytes(),
        received_at: Time::from_seconds(case.now),
    };
    match source.provider.verify(webhook, &secrets) {
        Ok(()) => println!("valid"),
        Err(rejection) => println!("{rejection}"),
    }
    Ok(())
}
