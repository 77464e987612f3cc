//! Serves a stand-in StableOps and shop on loopback, for programs in other languages.
//!
//! It prints one line of JSON with their URLs and secrets. Then it answers each command on its
//! standard input, such as `["create", "order-1", "25.00"]`, with one line of JSON.

use std::sync::Arc;

use anyhow::bail;
use http::HeaderMap;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::{self, Kind};
use paylatch::standin::stableops::{self, Fault};
use paylatch::standin::{Shop, StableOps, Webhook};
use paylatch_core::local::SystemClock;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let provider = StableOps::start(ANY_LOOPBACK_PORT, Arc::new(SystemClock)).await?;
    let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, Arc::new(SystemClock)).await?;
    let greeting = json!({
        "stableops_url": provider.url(),
        "stableops_key": stableops::API_KEY,
        "stableops_secret": stableops::SECRET,
        "shop_url": shop.url(""),
        "shop_secret": shop::SECRET,
    });
    println!("{greeting}");
    // The servers run on other threads, so this one may block.
    for line in std::io::stdin().lines() {
        let words: Vec<String> = serde_json::from_str(&line?)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        println!("{}", obey(&words, &provider, &shop)?);
    }
    Ok(())
}

fn obey(command: &[&str], provider: &StableOps, shop: &Shop) -> anyhow::Result<Value> {
    let webhook = |webhook: Webhook| request(&webhook.headers, &webhook.body);
    Ok(match *command {
        ["create", order, amount] => provider.create(order, amount).into(),
        ["created", id] => webhook(provider.created(id)),
        ["advance", id, status] => webhook(provider.advance(id, status)),
        ["refund", payment, amount] => provider.refund(payment, amount).0.into(),
        ["advance_refund", id, status] => webhook(provider.advance_refund(id, status)),
        ["rate_limit_once"] => {
            let mut fault = Some(Fault::RateLimit { retry_after_seconds: 1 });
            provider.intercept(move |_| fault.take());
            Value::Null
        }
        ["requests"] => provider.take_requests().into(),
        ["calls", path] => shop.calls(path).iter().map(|c| request(&c.headers, &c.body)).collect(),
        _ => bail!("unknown command {command:?}"),
    })
}

fn request(headers: &HeaderMap, body: &[u8]) -> Value {
    let headers = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
    json!({ "headers": headers.collect::<Value>(), "body": String::from_utf8_lossy(body) })
}
