//! The `paylatch` binary itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::{FULFILL, Kind};
use paylatch::standin::stableops::Fault;
use paylatch::standin::{Client, Shop, StableOps};
use paylatch_core::local::SystemClock;

use crate::harness::binary::{BINARY, Dev, sealed};
use crate::harness::{Setup, until};

const CONFIG: &str = r#"mode = "test"
[sources.usdc]
provider = "stableops"
secrets = ["env:HOOK_SECRET"]
api_key = "env:STABLEOPS_KEY"
order_from = "metadata.order_id"
api_url = "http://127.0.0.1:9"
[fulfill]
url = "http://127.0.0.1:9/fulfill?token=hunter2"
secret = "env:SHOP_SECRET"
idempotent = false
"#;

/// The exit code, and what was printed on both streams.
fn run(config: Option<&str>, arguments: &[&str]) -> (Option<i32>, String) {
    let directory = tempfile::tempdir().unwrap();
    if let Some(config) = config {
        std::fs::write(directory.path().join("paylatch.toml"), config).unwrap();
    }
    let output = sealed(BINARY, directory.path()).args(arguments).output().unwrap();
    assert_eq!(directory.path().read_dir().unwrap().count(), config.iter().count());
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_demo_keeps_every_promise_with_no_configuration() {
    let began = Instant::now();
    let (code, output) = run(None, &["demo"]);
    assert_eq!(code, Some(0), "{output}");
    assert!(began.elapsed() < Duration::from_secs(30));
    for expected in [
        "order-1003 is open: 0.00 USDC paid, nothing shipped",
        "120.00 USDC paid (60.00 USDC too much), shipped once",
        "order is held (underpaid)",
        "turns away order-1006",
        "75.00 USDC is final (found by the reconciler)",
        "of 250.000000 USDT is reverted",
        "is fulfilled: 250.000000 USDT paid, credited once",
        "Every promise held: 7 paid orders, 7 shipments.",
    ] {
        assert!(output.contains(expected), "{expected} is not in\n{output}");
    }
    assert!(!output.contains('\x1b'), "a pipe gets no colours");
}

#[test]
fn check_describes_a_good_configuration() {
    let (code, output) = run(Some(CONFIG), &["check", "paylatch.toml"]);
    assert_eq!(code, Some(0), "{output}");
    assert!(output.contains("POST /webhooks/usdc: stableops"), "{output}");
    assert!(output.contains("held for an operator") && !output.contains("hunter2"), "{output}");
}

#[test]
fn a_bad_configuration_fails_with_its_line_and_the_fix() {
    for (from, to, line, fix) in [
        ("\"test\"", "\"prod\"", 1, "must be \"test\" or \"live\""),
        ("\"stableops\"", "\"stableop\"", 3, "must be \"stableops\""),
        ("env:HOOK_SECRET", "whsec_hunter2", 4, "never the secret itself"),
        ("order_from", "order_form", 6, "order_from"),
        ("idempotent = false", "", 8, "add idempotent = true"),
        ("\"env:SHOP_SECRET\"", "whsec_hunter2", 10, "not TOML"),
    ] {
        let config = CONFIG.replace(from, to);
        for arguments in [&["check", "paylatch.toml"][..], &["dev", "--listen", "127.0.0.1:0"]] {
            let (code, output) = run(Some(&config), arguments);
            assert_eq!(code, Some(1), "{output}");
            assert!(output.contains(&format!("paylatch.toml: line {line}: ")), "{output}");
            assert!(output.contains(fix) && !output.contains("hunter2"), "{output}");
        }
    }
    let (code, output) = run(None, &["check", "absent.toml"]);
    assert!(code == Some(1) && output.contains("cannot read absent.toml"), "{output}");
}

#[tokio::test]
async fn dev_loses_nothing_acknowledged_to_kill_9() {
    let provider = StableOps::start(ANY_LOOPBACK_PORT, Arc::new(SystemClock)).await.unwrap();
    let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, Arc::new(SystemClock)).await.unwrap();
    let directory = tempfile::tempdir().unwrap();
    let config = Setup { shop: Kind::Plain, ..Setup::default() }.toml(&provider, &shop);
    std::fs::write(directory.path().join("paylatch.toml"), config).unwrap();
    // The event cannot be finished before the kill, nor found in a listing after it.
    provider.fail(Some(Fault::Outage));
    provider.cap_pages(0);
    let mut command = Dev::command(directory.path(), "100ms");
    let (client, dev) = (Client::default(), Dev::start(&mut command).await);
    let url = format!("{}/webhooks/usdc", dev.url);
    let oversized = provider.signed(vec![b' '; 3 * 1024 * 1024]);
    assert_eq!(client.deliver(&url, &oversized).await.unwrap(), 413);
    assert_eq!(client.deliver(&url, &provider.paid("o-1", "25.00")).await.unwrap(), 204);
    drop(dev);

    provider.fail(None);
    let _dev = Dev::start(&mut command).await;
    until(|| !shop.calls(FULFILL).is_empty()).await;
    assert_eq!(shop.shipments(), ["o-1"]);
}
