//! A batch from SQS, and the answer that tells Lambda which of its messages to keep.

use serde::{Deserialize, Serialize};

use crate::pipeline::Pipeline;
use crate::rules::time::Time;

#[derive(Deserialize)]
pub struct Batch {
    #[serde(rename = "Records")]
    records: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    message_id: String,
    body: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    batch_item_failures: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    item_identifier: String,
}

pub async fn work(pipeline: &Pipeline, batch: Batch, deadline: Time) -> Answer {
    let bodies: Vec<&str> =
        batch.records.iter().map(|r| r.body.as_deref().unwrap_or_default()).collect();
    let handled = pipeline.work(&bodies, deadline).await;
    let failed = batch.records.into_iter().zip(handled).filter(|(_, is_handled)| !is_handled);
    let failures = failed.map(|(record, _)| Failure { item_identifier: record.message_id });
    Answer { batch_item_failures: failures.collect() }
}
