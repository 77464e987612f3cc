//! Shops that are Lambda functions or queues, and the cap on concurrent calls.

mod concurrency;
mod dev;
mod lambda;
mod queue;
