//! A custom provider's event, made by writing a paid payment where its mapping reads one.

use http::HeaderName;
use serde_json::{Value, json};

use super::events::{Sample, put};
use crate::standin::Webhook;

pub fn webhook(sample: &Sample<'_>) -> anyhow::Result<Webhook> {
    let Sample { settings, amount, currency, .. } = sample;
    let amount: Value = match settings.first("payment.unit").unwrap_or_default() {
        "major" => amount.to_string().into(),
        "minor" => sample.minor(currency.decimals())?.into(),
        places => sample.minor(places.parse().ok())?.into(),
    };
    let mode = settings.first("event.mode.test").unwrap_or_default();
    let now = json!(sample.now.to_string());
    let fields = [
        ("event.id", json!(sample.id)),
        ("event.time", now.clone()),
        ("event.mode.field", mode.parse().map_or(json!(mode), Value::Bool)),
        ("payment.id", json!(sample.object("pay_"))),
        ("payment.amount", amount),
        ("payment.currency", json!(currency.as_str())),
        ("payment.paid_at", now.clone()),
        ("payment.final_at", now),
    ];
    let mut body = sample.claimed(json!({}));
    for (key, value) in fields {
        if let Some(path) = settings.first(key) {
            put(&mut body, path, value);
        }
    }
    // A type that is read from several fields is their values, joined by spaces.
    let paths: Vec<&str> = settings.all("event.type").collect();
    let kind = settings.first("payment.states.final").unwrap_or_default();
    for (path, word) in paths.iter().zip(kind.splitn(paths.len(), ' ')) {
        put(&mut body, path, word.into());
    }
    let mut webhook = Webhook::json(body.to_string());
    let signed = settings.first("signature.signed").unwrap_or_default().split("{header:").skip(1);
    let signed = signed.filter_map(|rest| Some(rest.split_once('}')?.0));
    for name in signed.chain(settings.first("event.id_header")) {
        webhook.headers.insert(name.parse::<HeaderName>()?, sample.id.parse()?);
    }
    Ok(webhook)
}
