//! The memory of the real `reconcile` binary, under a stand-in for Lambda's runtime API.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use paylatch::embedded::{self, ANY_LOOPBACK_PORT};
use paylatch::standin::Serving;
use paylatch::standin::shop::FULFILL;
use paylatch_core::config::FUNCTION_TIMEOUT;
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};

use super::budget::{ADDRESSES, address, bind_all};
use super::rig::{self, Rig, alone, source};
use crate::harness::{self};

const MAX_RESIDENT_BYTES: u64 = 64_000_000;

/// Hands out one invocation, and passes on the answer to it.
async fn runtime_api(answers: mpsc::Sender<String>) -> Serving {
    let invocations = Arc::new(Semaphore::new(1));
    let next = async move || {
        invocations.acquire().await.unwrap().forget();
        let deadline = (SystemClock.now() + FUNCTION_TIMEOUT).millis().to_string();
        let id = ("lambda-runtime-aws-request-id", "run".into());
        ([id, ("lambda-runtime-deadline-ms", deadline)], "{}")
    };
    let answer = async move |body: String| answers.send(body).await.unwrap();
    let routes = (Router::new().route("/2018-06-01/runtime/invocation/next", get(next)))
        .route("/2018-06-01/runtime/invocation/run/{outcome}", post(answer));
    Serving::start(ANY_LOOPBACK_PORT, routes).await.unwrap()
}

struct Function(Child);

impl Function {
    fn start(rig: &Rig, config: &Path, runtime: &Serving) -> Self {
        let built = || Path::new(env!("CARGO_BIN_EXE_paylatch")).with_file_name("reconcile");
        let program = std::env::var_os("PAYLATCH_RECONCILE_BIN").map_or_else(built, PathBuf::from);
        let mut command = Command::new(program);
        command.env_clear().envs(harness::SECRETS).envs(rig::SECRETS).envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL", &rig.table.endpoint),
            ("AWS_ENDPOINT_URL_SQS", &rig.queue.endpoint),
            ("AWS_LAMBDA_RUNTIME_API", runtime.url.trim_start_matches("http://")),
            ("AWS_LAMBDA_FUNCTION_NAME", "reconcile"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ("PAYLATCH_TABLE", embedded::NAME),
            ("PAYLATCH_QUEUE_URL", &rig.queue.url),
        ]);
        command.env("PAYLATCH_CONFIG", config).stdin(Stdio::null());
        Self(command.spawn().expect("run `cargo build --workspace` first"))
    }

    fn peak_resident_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

#[tokio::test]
#[ignore = "takes minutes, and needs Linux and `cargo build --workspace`"]
async fn a_run_over_ten_thousand_addresses_stays_under_64_mb() {
    let rig = Rig::new("ethereum", "").await;
    bind_all(&rig).await;
    for number in 0..ADDRESSES {
        rig.chain.subscribe(&address(number));
    }
    let source = source("ethereum", rig.gateway.url(), "requests_per_month = 200_000_000");
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, alone("test", &source, &rig.shop.url(FULFILL))).unwrap();
    let (answers, mut answered) = mpsc::channel(1);
    let runtime = runtime_api(answers).await;
    let function = Function::start(&rig, config.path(), &runtime);

    let answer = tokio::time::timeout(FUNCTION_TIMEOUT, answered.recv()).await;
    let report: Value =
        serde_json::from_str(&answer.expect("it met its deadline").unwrap()).unwrap();
    let (peak, balances) = (function.peak_resident_bytes(), rig.requests_for("/balances/"));
    println!("reconcile peaked at {} kB resident, and compared {balances} balances", peak / 1000);
    assert_eq!(report["failed"], 0, "{report}");
    assert!(balances > 100 && peak < MAX_RESIDENT_BYTES);
}
