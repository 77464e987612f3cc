//! The doorbell on SQS.

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::QueueAttributeName;

use super::Aws;
use super::aws::client_config;
use crate::ports::{Cause, Queue};

pub struct SqsQueue {
    client: Client,
    url: String,
}

impl SqsQueue {
    pub fn new(client: Client, url: String) -> Self {
        Self { client, url }
    }

    pub fn connect(aws: &Aws, url: String) -> Self {
        Self::new(Client::from_conf(client_config!(aws_sdk_sqs, aws, "SQS").build()), url)
    }

    /// Opens the connection with a call that changes nothing.
    pub async fn warm_up(&self) {
        let call = self.client.get_queue_attributes().queue_url(&self.url);
        drop(call.attribute_names(QueueAttributeName::QueueArn).send().await);
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, message: String) -> Result<(), Cause> {
        self.client.send_message().queue_url(&self.url).message_body(message).send().await?;
        Ok(())
    }
}
