//! What Lambda's queue poller and EventBridge do in a deployed stack.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;
use paylatch_core::config::FUNCTION_TIMEOUT;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::Pipeline;
use paylatch_core::ports::{Clock, describe};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::doorbell::SWEEP;
use crate::embedded::Queue;

/// Counted in messages, not batches, so that a backlog takes no more memory than a trickle can.
const JOBS: usize = 32;
/// Runs overlap, so that one slow call does not hold up the next sweep.
const RECONCILERS: usize = 4;

pub async fn consume(queue: Queue, pipeline: Arc<Pipeline>) {
    let mut workers = JoinSet::new();
    loop {
        make_room(&mut workers, JOBS).await;
        match take_batch(&queue).await {
            Ok(bodies) => {
                for body in bodies {
                    let pipeline = pipeline.clone();
                    workers.spawn(async move {
                        let deadline = SystemClock.now() + FUNCTION_TIMEOUT;
                        if body == SWEEP {
                            pipeline.reconcile(deadline).await;
                        } else {
                            pipeline.work(&[&body], deadline).await;
                        }
                    });
                }
            }
            Err(error) => {
                tracing::warn!(error = describe(&*error), "cannot read the local queue");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Deletes the messages at once: if their work fails, the sweep resumes it.
async fn take_batch(queue: &Queue) -> anyhow::Result<Vec<String>> {
    let receive = queue.client.receive_message().queue_url(&queue.url).max_number_of_messages(10);
    let messages = receive.wait_time_seconds(1).send().await?.messages.unwrap_or_default();
    if !messages.is_empty() {
        let mut delete = queue.client.delete_message_batch().queue_url(&queue.url);
        for (at, message) in messages.iter().enumerate() {
            let entry = DeleteMessageBatchRequestEntry::builder().id(at.to_string());
            delete =
                delete.entries(entry.set_receipt_handle(message.receipt_handle.clone()).build()?);
        }
        delete.send().await?;
    }
    Ok(messages.into_iter().filter_map(|message| message.body).collect())
}

pub async fn schedule(every: Duration, pipeline: Arc<Pipeline>) {
    let (mut ticks, mut runs) = (tokio::time::interval(every), JoinSet::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        make_room(&mut runs, RECONCILERS).await;
        let pipeline = pipeline.clone();
        runs.spawn(async move {
            pipeline.reconcile(SystemClock.now() + FUNCTION_TIMEOUT).await;
        });
    }
}

async fn make_room(tasks: &mut JoinSet<()>, most: usize) {
    while tasks.try_join_next().is_some() {}
    while tasks.len() >= most {
        tasks.join_next().await;
    }
}
