//! The orders API.

use lambda_http::{Error, Request, service_fn};
use paylatch_core::adapters::function::{self, Setup};
use paylatch_core::adapters::{SystemClock, gateway};
use paylatch_core::ports::Clock;

fn main() -> std::process::ExitCode {
    function::main(async {
        let receiver = &Setup::with_queue().await?.receiver();
        gateway::run(service_fn(|event: Request| async move {
            Ok::<_, Error>(receiver.api(gateway::request(&event, SystemClock.now())).await)
        }))
        .await
    })
}
