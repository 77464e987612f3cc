//! A webhook as an HTTP API hands it to the ingest function.

use base64::prelude::{BASE64_STANDARD, Engine};
use paylatch_core::rules::time::Time;
use serde_json::{Map, Value, json};

use crate::standin::Webhook;

const ROUTE: &str = "POST /webhooks/{source}";
const HOST: &str = "abc123.execute-api.us-east-1.amazonaws.com";

/// It never goes stale, because freshness is judged against its own time of arrival.
pub fn event(source: &str, webhook: &Webhook, now: Time) -> Value {
    let path = format!("/webhooks/{source}");
    let mut headers = Map::from_iter([("host".into(), HOST.into())]);
    for (name, value) in &webhook.headers {
        headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into());
    }
    let text = str::from_utf8(&webhook.body).ok();
    json!({
        "version": "2.0",
        "routeKey": ROUTE,
        "rawPath": path,
        "rawQueryString": "",
        "headers": headers,
        "requestContext": {
            "domainName": HOST,
            "http": {
                "method": "POST",
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
                "userAgent": "paylatch send",
            },
            "requestId": "send",
            "routeKey": ROUTE,
            "stage": "$default",
            "timeEpoch": now.millis(),
        },
        "pathParameters": { "source": source },
        "body": text.map_or_else(|| BASE64_STANDARD.encode(&webhook.body), String::from),
        "isBase64Encoded": text.is_none(),
    })
}
