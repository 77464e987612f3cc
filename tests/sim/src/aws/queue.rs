//! SQS, and the batches in which Lambda hands its messages to workers.

use std::sync::Arc;

use async_trait::async_trait;
use paylatch_core::ports::{Cause, Queue};

use super::Process;
use crate::faults::Fault;
use crate::scheduler::{MINUTE, Millis, SECOND};
use crate::world::World;

/// As in the template.
const VISIBILITY_TIMEOUT: Millis = 540 * SECOND;
const MAX_RECEIVES: u8 = 5;
const BATCH: usize = 10;

#[derive(Default)]
pub struct Messages {
    visible: Vec<Message>,
    purges: u32,
}

struct Message {
    body: String,
    receives: u8,
    /// How many purges came before it. One more deletes it.
    purges: u32,
}

impl World {
    fn enqueue(self: &Arc<Self>, message: Message, delay: Millis) {
        self.spawn_at(self.now() + delay, |world| async move {
            world.messages.get().visible.push(message);
            world.scheduler.sleep(world.span(0..=30)).await;
            world.poll_queue().await;
        });
    }

    async fn poll_queue(self: &Arc<Self>) {
        let batch = self.receive();
        if batch.is_empty() {
            return;
        }
        let bodies: Vec<&str> = batch.iter().map(|message| message.body.as_str()).collect();
        let handled = self.work(&bodies).await.unwrap_or_else(|| vec![false; batch.len()]);
        for (message, _) in batch.into_iter().zip(handled).filter(|(_, is_handled)| !is_handled) {
            if message.receives + 1 < MAX_RECEIVES {
                self.reach("queue: a message came back");
                self.enqueue(
                    Message { receives: message.receives + 1, ..message },
                    VISIBILITY_TIMEOUT,
                );
            }
        }
    }

    fn receive(&self) -> Vec<Message> {
        let Messages { visible, purges } = &mut *self.messages.get();
        if !visible.is_empty() && self.strikes(Fault::QueuePurged) {
            *purges += 1;
        }
        visible.retain(|message| message.purges == *purges);
        if visible.len() > 1 && self.strikes(Fault::MessagesReordered) {
            self.shuffle(visible);
        }
        visible.drain(..visible.len().min(self.pick(&[1, BATCH]))).collect()
    }
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, body: String) -> Result<(), Cause> {
        self.travel().await;
        let world = &self.world;
        if world.strikes(Fault::EnqueueFails) {
            return Err("the queue is unavailable".into());
        }
        for _ in 0..=u8::from(world.strikes(Fault::MessageRepeated)) {
            let longest = if world.strikes(Fault::MessageDelayed) { 3 * MINUTE } else { 40 };
            let purges = world.messages.get().purges;
            world.enqueue(
                Message { body: body.clone(), receives: 0, purges },
                world.span(1..=longest),
            );
        }
        self.travel().await;
        Ok(())
    }
}
