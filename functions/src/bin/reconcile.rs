//! Resumes what is due and finds what no webhook brought.

use lambda_runtime::{Error, LambdaEvent, service_fn};
use paylatch_core::adapters::Metrics;
use paylatch_core::adapters::function::{self, Setup};
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use serde::de::IgnoredAny;

fn main() -> std::process::ExitCode {
    function::main(async {
        let pipeline = &Setup::with_queue().await?.pipeline();
        let metrics = &Metrics::from_environment();
        lambda_runtime::run(service_fn(|event: LambdaEvent<IgnoredAny>| async move {
            let report = pipeline.reconcile(function::deadline(&event.context)).await;
            if let Some(line) = metrics.of_run(&report, SystemClock.now()) {
                println!("{line}");
            }
            Ok::<_, Error>(report)
        }))
        .await
    })
}
