//! Whose money it is: orders at their own address, accounts, and the bindings behind both.

use http::{HeaderMap, Method};
use paylatch::standin::shop::{FULFILL, Kind};
use paylatch_core::config::Config;
use paylatch_core::ports::{Item, Store};
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::{Value, json};

use super::rig::*;
use crate::harness::Setup;
use crate::harness::store::Fault;

#[tokio::test]
async fn an_order_is_fulfilled_once_its_address_has_been_paid_enough() {
    let rig = Rig::new("ethereum", "").await;
    let (status, order) = rig.register("order-1", "20", DEPOSIT).await;
    assert_eq!((status, &order["accept"][0]["source"]), (200, &json!("chain")));
    let first = usdt(1, DEPOSIT, 18);
    rig.pay(&first).await;
    assert_eq!(rig.status("order-1").await, "open");
    rig.finalize().await;
    assert_eq!(rig.status("order-1").await, "held underpaid");
    rig.pay(&usdt(2, DEPOSIT, 3)).await;
    assert_quiet(&rig.finalize().await);
    rig.assert_fulfilled_once("order-1").await;

    let message = &rig.shop.calls(FULFILL)[0].message;
    let data = &message["data"];
    assert_eq!(message["type"], "order.fulfill");
    assert_eq!([&data["amount"], &data["surplus"]], ["21.000000", "1.000000"]);
    let refs = json!({ "address": DEPOSIT, "tx_hash": first.id });
    assert!(data["payments"].as_array().unwrap().iter().any(|payment| payment["refs"] == refs));
}

#[tokio::test]
async fn another_listed_asset_does_not_pay_an_order() {
    let rig = Rig::new("ethereum", "").await;
    rig.register("order-1", "1", DEPOSIT).await;
    rig.pay(&fixture("coin")).await;
    rig.finalize().await;
    assert_eq!(rig.status("order-1").await, "held wrong_currency");
}

#[tokio::test]
async fn an_account_shows_its_addresses_deposits_and_final_totals() {
    let rig = Rig::with_alice("ethereum", "require_registration = true").await;
    rig.bind("alice", SECOND_DEPOSIT).await;
    rig.pay(&usdt(1, DEPOSIT, 5)).await;
    rig.pay(&usdt(2, SECOND_DEPOSIT, 7)).await;
    rig.finalize().await;
    let latest = usdt(3, DEPOSIT, 100);
    rig.pay(&latest).await;

    let account = rig.account("alice").await;
    let addresses = [DEPOSIT, SECOND_DEPOSIT].map(|a| json!({ "source": "chain", "address": a }));
    assert_eq!(account["addresses"], json!(addresses));
    assert_eq!(account["totals"], json!({ "USDT": "12.000000" }));
    assert_eq!(account["deposits"][0]["order_id"], rig.deposit(&latest, "0"));
    assert_eq!(account["deposits"][0]["state"], "confirmed");
    assert_eq!(rig.credits(), ["alice 5.000000 USDT", "alice 7.000000 USDT"]);
    assert_eq!(rig.api(Method::GET, "/accounts/bob", &Value::Null).await.0, 404);
    let stranger = rig.request(Method::GET, "/accounts/alice", &HeaderMap::new(), b"").await;
    assert_eq!(stranger.status(), 401);
}

#[tokio::test]
async fn money_that_beats_its_binding_counts_once_bound() {
    let rig = Rig::new("ethereum", "").await;
    rig.pay(&fixture("token_in_a_call")).await;
    assert_quiet(&rig.finalize().await);
    assert!(rig.shop.shipments().is_empty());

    rig.bind("alice", DEPOSIT).await;
    rig.work().await;
    assert_eq!(rig.credits(), ["alice 10.000000 USDT"; 2]);
    rig.register("order-1", "7.25", SECOND_DEPOSIT).await;
    rig.work().await;
    rig.assert_fulfilled_once("order-1").await;
    rig.bind("alice", DEPOSIT).await;
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.shop.shipments().len(), 3);
}

#[tokio::test]
async fn several_shelves_of_waiting_deposits_are_all_credited() {
    let rig = Rig::undeployed("ethereum").await;
    rig.deploy_on(rig.setup("confirmations = 1"), rig.in_memory()).await;
    let webhooks: Vec<_> = (1..=60).map(|n| rig.chain.mine(&usdt(n, DEPOSIT, n.into()))).collect();
    for webhook in &webhooks {
        assert_eq!(rig.post_to("chain", webhook).await / 100, 2);
    }
    rig.work().await;
    rig.bind("alice", DEPOSIT).await;
    rig.work().await;
    assert_quiet(&rig.reconcile_after(MINUTE).await);
    let mut expected: Vec<_> = (1..=60).map(|n| format!("alice {n}.000000 USDT")).collect();
    expected.sort();
    assert_eq!(rig.credits(), expected);
    assert_eq!(rig.account("alice").await["totals"], json!({ "USDT": "1830.000000" }));
}

#[tokio::test]
async fn a_crash_at_any_write_of_an_adoption_loses_no_deposit() {
    for earlier in 0.. {
        let rig = Rig::undeployed("ethereum").await;
        // Declared idempotent, so that a crash under the lease is retried.
        rig.deploy(Setup { shop: Kind::Idempotent, ..rig.setup("confirmations = 1") }).await;
        let transaction = usdt(1, DEPOSIT, 5);
        rig.pay(&transaction).await;
        rig.bind("alice", DEPOSIT).await;
        let (_, struck) = rig.store.with_fault((Fault::CrashAfter, earlier), rig.work()).await;
        rig.restart().await;
        rig.finalize().await;
        assert_eq!(rig.status(&rig.deposit(&transaction, "0")).await, "fulfilled");
        let mut calls = rig.shop.calls(FULFILL);
        calls.dedup_by_key(|call| (call.key().to_string(), call.body.clone()));
        assert_eq!(calls.len(), 1, "a repeat has the same key and body");
        assert_eq!(rig.account("alice").await["totals"], json!({ "USDT": "5.000000" }));
        if !struck {
            assert!(earlier > 4);
            break;
        }
    }
}

#[tokio::test]
async fn an_address_is_bound_once_in_any_spelling() {
    let rig = Rig::new("ethereum", "").await;
    let checksummed = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
    let lower = checksummed.to_lowercase();
    assert_eq!(rig.bind("alice", checksummed).await.0, 200);
    assert_eq!(rig.bind("alice", &lower).await.1["addresses"].as_array().unwrap().len(), 1);
    assert_eq!(rig.bind("bob", &lower).await.0, 409);
    assert_eq!(rig.register("alice", "1", &lower).await.0, 409);
    assert_eq!(rig.status("alice").await, "unknown");

    assert_eq!(rig.register("order-1", "1", DEPOSIT).await.0, 200);
    assert_eq!(rig.register("order-1", "1", DEPOSIT).await.0, 200);
    assert_eq!(rig.register("order-2", "1", DEPOSIT).await.0, 409);
    assert_eq!(rig.bind("bob", DEPOSIT).await.0, 409);
    // A registration that is refused binds nothing.
    assert_eq!(rig.register("order-1", "1", SECOND_DEPOSIT).await.0, 409);
    assert_eq!(rig.bind("bob", SECOND_DEPOSIT).await.0, 200);
}

#[tokio::test]
async fn a_binding_or_registration_that_cannot_work_names_its_field() {
    let rig = Rig::new("ethereum", "").await;
    let (status, body) = rig.bind("alice", "0x1234").await;
    assert_eq!((status, &body["field"]), (400, &json!("address")));
    let path = format!("/accounts/alice/addresses/usdc/{DEPOSIT}");
    assert_eq!(rig.api(Method::PUT, &path, &Value::Null).await.1["field"], "source");
    for (accept, field) in [
        (json!({ "amount": "1", "currency": "USDT", "address": BTC_DEPOSIT }), "address"),
        (json!({ "currency": "USDT", "address": DEPOSIT }), "amount"),
        (json!({ "amount": "1.0000001", "currency": "USDT", "address": DEPOSIT }), "amount"),
        (json!({ "amount": "1", "currency": "USDC", "address": DEPOSIT }), "source"),
    ] {
        let (status, body) =
            rig.api(Method::PUT, "/orders/a", &json!({ "accept": [accept] })).await;
        assert_eq!((status, &body["field"]), (400, &json!(format!("accept[0].{field}"))));
    }
}

#[test]
fn addresses_are_checked_and_given_one_spelling() {
    let evm = "0x5aaeb6053f3e94c9b9a09f33669435e7ef1beaed";
    let tron = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t";
    let segwit = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4";
    let taproot = "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0";
    let legacy = "1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa";
    for (chain, given, expected) in [
        ("bsc", "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed", Some(evm)),
        ("bsc", "0x5AAEB6053F3E94C9B9A09F33669435E7EF1BEAED", Some(evm)),
        ("bsc", "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAeD", None),
        ("bsc", &evm[2..], None),
        ("bsc", &evm[..41], None),
        ("bsc", tron, None),
        ("tron", tron, Some(tron)),
        ("tron", TRON_TOKEN, Some(tron)),
        ("tron", "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6u", None),
        ("tron", legacy, None),
        ("tron", evm, None),
        ("bitcoin", &segwit.to_uppercase(), Some(segwit)),
        ("bitcoin", taproot, Some(taproot)),
        ("bitcoin", legacy, Some(legacy)),
        ("bitcoin", "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t5", None),
        ("bitcoin", "bc1Qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", None),
        ("bitcoin", BTC_DEPOSIT, None),
        ("bitcoin", BTC_OTHER, None),
        ("bitcoin", tron, None),
        ("bitcoin", "", None),
    ] {
        let local = "http://127.0.0.1:9";
        let config: Config = alone("live", &source(chain, local, ""), local).parse().unwrap();
        let address = config.source("chain").unwrap().provider.chain().unwrap().address(given);
        assert_eq!(address.as_ref().ok().map(|address| address.as_str()), expected, "{given}");
    }
}

#[tokio::test]
async fn a_deposit_is_credited_though_its_account_cannot_be_written() {
    let rig = Rig::new("ethereum", "").await;
    rig.bind("alice", DEPOSIT).await;
    rig.pay(&usdt(1, DEPOSIT, 5)).await;
    let sound = rig.store.take_writes().into_iter().rfind(|it| it.key.pk == "test#account#alice");
    let sound = sound.unwrap();
    let damaged = Item { document: "damaged".into(), ..sound.clone() };
    rig.store.put(&damaged, Some(sound.version)).await.unwrap();
    rig.finalize().await;
    assert_eq!(rig.credits(), ["alice 5.000000 USDT"]);

    rig.store.put(&sound, Some(sound.version)).await.unwrap();
    rig.reconcile_after(HOUR).await;
    assert_eq!(rig.account("alice").await["totals"], json!({ "USDT": "5.000000" }));
    assert_eq!(rig.credits().len(), 1);
}
