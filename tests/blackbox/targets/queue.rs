//! For a queue, fulfilled means enqueued.

use std::sync::{Arc, Mutex};

use aws_sdk_sqs::types::QueueAttributeName;
use axum::Router;
use bytes::Bytes;
use http::StatusCode;
use paylatch::embedded::{ANY_LOOPBACK_PORT, Queue};
use paylatch::standin::Serving;
use serde_json::Value;

use super::dev::Dev;
use crate::harness::Setup;

fn setup(url: &str) -> Setup {
    Setup { fulfill: format!("queue = '{url}'"), ..Setup::default() }
}

async fn receive(sqs: &Queue, url: &str) -> Vec<Value> {
    let receive = sqs.client.receive_message().queue_url(url).max_number_of_messages(10);
    let messages = receive.wait_time_seconds(20).send().await.unwrap().messages.unwrap_or_default();
    messages.iter().map(|message| serde_json::from_str(message.body().unwrap()).unwrap()).collect()
}

#[tokio::test]
async fn fulfilments_and_notices_reach_their_own_queues() {
    let sqs = Queue::start(ANY_LOOPBACK_PORT).await.unwrap();
    let create = sqs.client.create_queue().queue_name("orders.fifo");
    let created = create.attributes(QueueAttributeName::FifoQueue, "true").send().await.unwrap();
    let fifo = created.queue_url.unwrap();
    let tables = format!("[notify]\nqueue = '{}'", sqs.url);
    let dev = Dev::start(Setup { tables, ..setup(&fifo) }, &sqs.endpoint).await;
    dev.pay("o-1").await;
    assert_eq!(dev.ending("o-1").await, "fulfilled");
    let [message] = &receive(&sqs, &fifo).await[..] else { panic!("not one message") };
    assert_eq!([&message["type"], &message["data"]["order_id"]], ["order.fulfill", "o-1"]);
    assert_eq!(receive(&sqs, &sqs.url).await[0]["type"], "order.updated");
}

#[tokio::test]
async fn a_missing_queue_is_tried_until_it_exists() {
    let sqs = Queue::start(ANY_LOOPBACK_PORT).await.unwrap();
    let url = format!("{}-orders", sqs.url);
    let dev = Dev::start(setup(&url), &sqs.endpoint).await;
    dev.pay("o-1").await;
    assert!(!dev.first_failure_may_have_acted("o-1").await);
    sqs.client.create_queue().queue_name(url.rsplit('/').next().unwrap()).send().await.unwrap();
    assert_eq!(dev.ending("o-1").await, "fulfilled");
    assert_eq!(receive(&sqs, &url).await.len(), 1);
}

#[tokio::test]
async fn a_send_that_may_have_worked_is_repeated_under_the_same_deduplication_id() {
    let sends = Arc::new(Mutex::new(Vec::<Value>::new()));
    let record = sends.clone();
    let fail_once = move |body: Bytes| async move {
        let mut sends = record.lock().unwrap();
        sends.push(serde_json::from_slice(&body).unwrap());
        (if sends.len() == 1 { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }, "{}")
    };
    let sqs = Serving::start(ANY_LOOPBACK_PORT, Router::new().fallback(fail_once)).await.unwrap();
    let dev = Dev::start(setup(&format!("{}/1/orders.fifo", sqs.url)), &sqs.url).await;
    dev.pay("o-1").await;
    assert_eq!(dev.ending("o-1").await, "fulfilled");
    assert!(dev.first_failure_may_have_acted("o-1").await);
    let sends = sends.lock().unwrap();
    assert_eq!(*sends, [sends[0].clone(), sends[0].clone()]);
    let message: Value = serde_json::from_str(sends[0]["MessageBody"].as_str().unwrap()).unwrap();
    assert_eq!(sends[0]["MessageDeduplicationId"], message["data"]["key"]);
}
