//! Resumes what is due and finds what no webhook brought.

use lambda_runtime::{Error, LambdaEvent, service_fn};
use paylatch_core::adapters::function::{self, Setup};
use serde::de::IgnoredAny;

fn main() -> std::process::ExitCode {
    function::main(async {
        let pipeline = &Setup::with_queue().await?.pipeline();
        lambda_runtime::run(service_fn(|event: LambdaEvent<IgnoredAny>| async move {
            Ok::<_, Error>(pipeline.reconcile(function::deadline(&event.context)).await)
        }))
        .await
    })
}
