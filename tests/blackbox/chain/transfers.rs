//! What is read out of each chain's transactions, and what is held or left alone.

use paylatch::standin::chaingateway::{Body, Transaction};
use paylatch_core::rules::time::DAY;
use serde_json::{Value, json};

use super::rig::*;

/// Changes what the provider says of a transaction: an EVM transaction and its receipt, or
/// Tron's raw and decoded forms.
fn altered(mut transaction: Transaction, change: fn(&mut Value, &mut Value)) -> Transaction {
    match &mut transaction.body {
        Body::Evm { transaction: a, receipt: b } | Body::Tron { raw: a, decoded: b } => {
            change(a, b)
        }
        Body::Bitcoin { .. } => panic!("a Bitcoin transaction has one form"),
    }
    transaction
}

#[tokio::test]
async fn each_evm_chain_credits_its_coin_and_a_listed_token() {
    for (chain, coin) in
        [("ethereum", "ETH"), ("bsc", "BNB"), ("polygon", "POL"), ("arbitrum", "ETH")]
    {
        let rig = Rig::with_alice(chain, "").await;
        rig.pay(&fixture("coin")).await;
        rig.pay(&fixture("token")).await;
        assert_quiet(&rig.finalize().await);
        let coin = format!("alice 1.500000000000000001 {coin}");
        assert_eq!(rig.credits(), [&coin, "alice 25.000000 USDT"], "{chain}");
    }
}

#[tokio::test]
async fn each_token_transfer_inside_a_contract_call_is_a_deposit_of_its_own() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.bind("bob", SECOND_DEPOSIT).await;
    let payout = fixture("token_in_a_call");
    rig.pay(&payout).await;
    rig.finalize().await;
    assert_eq!(
        rig.credits(),
        ["alice 10.000000 USDT", "alice 10.000000 USDT", "bob 7.250000 USDT"]
    );
    for position in ["0", "1", "2"] {
        rig.assert_fulfilled_once(&rig.deposit(&payout, position)).await;
    }
}

#[tokio::test]
async fn bitcoin_outputs_are_read_exactly_and_each_counts() {
    let rig = Rig::with_alice("bitcoin", "").await;
    let outputs = [
        (BTC_DEPOSIT, "1.0e-5"),
        ("", "0.00000000"),
        (BTC_OTHER, "3.5"),
        (BTC_DEPOSIT, "1.0e-5"),
        (BTC_DEPOSIT, "20999999.99999999"),
    ];
    let payment = Transaction::bitcoin(1, BTC_COIN, &outputs);
    rig.pay(&payment).await;
    assert_quiet(&rig.finalize().await);
    let small = "alice 0.00001000 BTC";
    assert_eq!(rig.credits(), [small, small, "alice 20999999.99999999 BTC"]);
    assert_eq!(rig.account("alice").await["totals"], json!({ "BTC": "21000000.00001999" }));
    rig.assert_fulfilled_once(&rig.deposit(&payment, "3")).await;
}

#[tokio::test]
async fn tron_credits_its_coin_and_a_listed_token() {
    let rig = Rig::with_alice("tron", "").await;
    let token = |serial, contract| {
        Transaction::tron_token(serial, [contract; 2], TRON_PAYER, TRON_DEPOSIT, 108_935_000)
    };
    rig.pay(&Transaction::tron_coin(1, TRON_PAYER, TRON_DEPOSIT, 1_000_001)).await;
    rig.pay(&token(2, TRON_TOKEN)).await;
    rig.pay(&token(3, TRON_PAYER)).await;
    rig.pay(&altered(token(4, TRON_TOKEN), |raw, _| {
        raw["ret"][0]["contractRet"] = json!("OUT_OF_ENERGY");
    }))
    .await;
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 1.000001 TRX", "alice 108.935000 USDT"]);
}

#[tokio::test]
async fn failures_sweeps_gas_dust_and_look_alikes_raise_nothing() {
    let rig = Rig::with_alice("ethereum", &format!("ignore_from = ['{GAS_WALLET}']")).await;
    rig.bind("treasury", SECOND_DEPOSIT).await;
    let ignored = [
        fixture("reverted"),
        altered(fixture("coin"), |_, receipt| receipt["status"] = json!("0x0")),
        fixture("look_alike"),
        fixture("nothing"),
        Transaction::evm_token(1, TOKEN, PAYER, DEPOSIT, 999_999),
        Transaction::evm_coin(2, GAS_WALLET, DEPOSIT, 10u128.pow(16)),
        Transaction::evm_token(3, TOKEN, DEPOSIT, GAS_WALLET, 50_000_000),
        Transaction::evm_token(4, TOKEN, DEPOSIT, SECOND_DEPOSIT, 50_000_000),
        usdt(5, GAS_WALLET, 50),
    ];
    for transaction in &ignored {
        rig.pay(transaction).await;
    }
    assert_quiet(&rig.finalize().await);
    assert!(rig.shop.shipments().is_empty());
    assert_eq!(rig.account("alice").await["deposits"], json!([]));
    assert!(!crate::harness::logs::captured().contains("\"ERROR\""));
}

#[tokio::test]
async fn the_change_of_a_bitcoin_sweep_is_no_deposit() {
    let rig = Rig::with_alice("bitcoin", "").await;
    let payment = Transaction::bitcoin(1, BTC_COIN, &[(BTC_DEPOSIT, "0.5")]);
    rig.pay(&payment).await;
    let outputs = [(BTC_OTHER, "0.4"), (BTC_DEPOSIT, "0.0999")];
    rig.pay(&Transaction::bitcoin(2, (&payment.id, 0), &outputs)).await;
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 0.50000000 BTC"]);
}

/// Pays an order with what the provider shows as `unclear`, and later as `clear`.
async fn check_held_until_readable(
    rig: &Rig,
    to: &str,
    unclear: &Transaction,
    clear: &Transaction,
) {
    assert_eq!(rig.register("order-1", "25", to).await.0, 200);
    rig.pay(unclear).await;
    assert_eq!(rig.finalize().await.held, 1, "{unclear:?}");
    assert_eq!(rig.status("order-1").await, "held unconfirmed");
    assert!(rig.shop.shipments().is_empty());

    rig.chain.mine(clear);
    rig.chain.grow(5_000);
    rig.reconcile_after(DAY).await;
    rig.assert_fulfilled_once("order-1").await;
    assert_eq!(rig.order("order-1").await["amount"], "25.000000");
}

#[tokio::test]
async fn an_evm_receipt_that_proves_nothing_holds_the_order() {
    let changes: [fn(&mut Value, &mut Value); 3] = [
        |_, receipt| receipt["logs"] = json!([{ "event": "Transfer", "value": "25" }]),
        |_, receipt| receipt["logs"] = Value::Null,
        |_, receipt| receipt["status"] = json!("mined"),
    ];
    for change in changes {
        let (rig, clear) = (Rig::new("ethereum", "").await, fixture("token"));
        check_held_until_readable(&rig, DEPOSIT, &altered(clear.clone(), change), &clear).await;
    }
}

/// Every receipt that the provider has published has an empty list.
#[tokio::test]
async fn a_token_transfer_whose_logs_are_left_out_holds_the_order() {
    let (rig, clear) = (Rig::new("ethereum", "").await, fixture("token"));
    let unclear = altered(clear.clone(), |_, receipt| receipt["logs"] = json!([]));
    check_held_until_readable(&rig, DEPOSIT, &unclear, &clear).await;
}

#[tokio::test]
async fn a_tron_transfer_that_cannot_be_proved_holds_the_order() {
    let through = |called| {
        Transaction::tron_token(1, [called, TRON_TOKEN], TRON_PAYER, TRON_DEPOSIT, 25_000_000)
    };
    let no_result = altered(through(TRON_TOKEN), |raw, _| raw["ret"] = Value::Null);
    for unclear in [through(TRON_PAYER), no_result] {
        let rig = Rig::new("tron", "").await;
        check_held_until_readable(&rig, TRON_DEPOSIT, &unclear, &through(TRON_TOKEN)).await;
    }
}

/// The specification shows the decoded form where the node's own should be.
#[tokio::test]
async fn a_decoded_token_transfer_is_never_taken_for_the_coin() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.pay(&altered(fixture("coin"), |call, _| {
        *call =
            json!({ "to": DEPOSIT, "amount": "1.5", "type": "ETH", "contractaddress": DEPOSIT });
    }))
    .await;
    rig.pay(&altered(fixture("look_alike"), |call, _| {
        *call = json!({ "to": DEPOSIT, "amount": "25", "type": "ERC20", "contractaddress": call["to"] });
    }))
    .await;
    assert_quiet(&rig.finalize().await);
    rig.pay(&altered(usdt(1, DEPOSIT, 0), |call, _| {
        *call = json!({ "to": DEPOSIT, "amount": "25", "type": "ERC20" });
    }))
    .await;
    assert_eq!(rig.finalize().await.held, 1);
    assert_eq!(rig.credits(), ["alice 1.5 ETH"]);
}
