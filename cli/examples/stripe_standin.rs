//! Serves a stand-in Stripe on loopback, for programs in other languages.
//!
//! It prints one line of JSON with its URL and secrets. Then it answers each command on its
//! standard input, such as `["checkout", "order-1", "4200"]`, with one line of JSON.

use std::sync::Arc;

use anyhow::bail;
use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::Webhook;
use paylatch::standin::stripe::{API_KEY, Attempt, SECRET, Stripe};
use paylatch_core::local::SystemClock;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let stripe = Stripe::start(ANY_LOOPBACK_PORT, Arc::new(SystemClock)).await?;
    println!("{}", json!({ "url": stripe.url(), "key": API_KEY, "secret": SECRET }));
    // The server runs on other threads, so this one may block.
    for line in std::io::stdin().lines() {
        let words: Vec<String> = serde_json::from_str(&line?)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        println!("{}", obey(&words, &stripe)?);
    }
    Ok(())
}

fn obey(command: &[&str], stripe: &Stripe) -> anyhow::Result<Value> {
    let webhooks = match *command {
        ["checkout", order, cents] => {
            return Ok(stripe.checkout(order, cents.parse()?, "usd").into());
        }
        ["checkout", order, units, currency] => {
            return Ok(stripe.checkout(order, units.parse()?, currency).into());
        }
        ["pay", payment] => stripe.confirm(payment, Attempt::Card),
        ["decline", payment] => stripe.confirm(payment, Attempt::Declined),
        ["debit", payment] => stripe.confirm(payment, Attempt::Delayed),
        ["authorise", payment] => stripe.confirm(payment, Attempt::Authorised),
        ["collect", payment, cents] => stripe.collect(payment, cents.parse()?),
        ["bounce", payment] => stripe.bounce(payment),
        ["expire", session] => stripe.expire(session),
        ["refund", payment, cents] => stripe.refund(payment, cents.parse()?).1,
        ["fail_refund", refund] => stripe.fail_refund(refund),
        ["dispute", payment, status] => stripe.dispute(payment, status),
        ["thin", body] => vec![stripe.thin(&Webhook::json(body.to_owned()))],
        ["connect_and_pay", account, order, cents] => {
            stripe.connect(account).paid(order, cents.parse()?).1
        }
        ["rate_limit_once"] => {
            stripe.rate_limit(0, 1);
            Vec::new()
        }
        _ => bail!("unknown command {command:?}"),
    };
    let shown = |webhook: &Webhook| {
        let signature = webhook.headers["stripe-signature"].to_str().ok();
        json!({ "signature": signature, "body": String::from_utf8_lossy(&webhook.body) })
    };
    Ok(webhooks.iter().map(shown).collect())
}
