//! Verifies and records webhooks.

use paylatch_core::adapters::function::{self, Setup};
use paylatch_core::adapters::{Metrics, gateway};
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;

fn main() -> std::process::ExitCode {
    function::main(async {
        let receiver = Setup::with_queue().await?.warmed_up().await.receiver();
        let metrics = Metrics::from_environment();
        gateway::run(async |request| {
            let answer = receiver.ingest(request).await;
            if let Some(line) = metrics.of_webhook(&answer, SystemClock.now()) {
                println!("{line}");
            }
            answer
        })
        .await
    })
}
