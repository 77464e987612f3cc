//! Money that a first, plain reading of a transaction would get wrong.

use paylatch::standin::chaingateway::{Body, Transaction, tron_address};
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::Value;

use super::rig::{
    BTC_COIN, BTC_DEPOSIT, BTC_OTHER, DEPOSIT, PAYER, Rig, SECOND_DEPOSIT, TRON_DEPOSIT,
    TRON_PAYER, TRON_TOKEN, assert_quiet, usdt,
};

fn edited(
    mut transaction: Transaction,
    change: impl FnOnce(&mut Value, &mut Value),
) -> Transaction {
    if let Body::Evm { transaction, receipt } = &mut transaction.body {
        change(transaction, receipt);
    }
    transaction
}

#[tokio::test]
async fn change_from_earlier_change_is_no_deposit() {
    let rig = Rig::with_alice("bitcoin", "").await;
    let mut last = Transaction::bitcoin(1, BTC_COIN, &[(BTC_DEPOSIT, "1.0")]);
    rig.pay(&last).await;
    for (serial, change) in [(2, "0.9"), (3, "0.8")] {
        last = Transaction::bitcoin(
            serial,
            (&last.id, 0),
            &[(BTC_DEPOSIT, change), (BTC_OTHER, "0.1")],
        );
        rig.pay(&last).await;
    }
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 1.00000000 BTC"]);
}

#[tokio::test]
async fn coin_sent_inside_a_call_is_held_and_never_credited() {
    let rig = Rig::with_alice("ethereum", "").await;
    let call = edited(Transaction::evm_coin(1, PAYER, SECOND_DEPOSIT, 0), |call, receipt| {
        (call["input"], receipt["coinSentTo"]) = ("0x6a761202".into(), DEPOSIT.into());
    });
    rig.pay(&call).await;
    rig.finalize().await;
    assert_eq!(
        rig.status(&rig.deposit(&call, &format!("call-{DEPOSIT}"))).await,
        "held unconfirmed"
    );
    assert_eq!(rig.credits(), [""; 0]);
}

#[tokio::test]
async fn dust_inside_a_tron_call_raises_nothing() {
    let rig = Rig::with_alice("tron", "").await;
    let mut spam =
        Transaction::tron_token(1, [TRON_PAYER, TRON_TOKEN], TRON_PAYER, TRON_DEPOSIT, 1);
    if let Body::Tron { decoded, .. } = &mut spam.body {
        assert_eq!(decoded["to"], tron_address(TRON_DEPOSIT));
        decoded["amount"] = "0.000001".into();
    }
    rig.pay(&spam).await;
    assert_quiet(&rig.finalize().await);
}

#[tokio::test]
async fn a_failed_transaction_that_succeeds_in_another_block_is_credited() {
    let rig = Rig::with_alice("ethereum", "").await;
    let paid = usdt(1, DEPOSIT, 25);
    rig.pay(&edited(paid.clone(), |_, receipt| receipt["status"] = "0x0".into())).await;
    rig.chain.mine_unnoticed(&paid);
    rig.finalize().await;
    assert_eq!(rig.credits(), ["alice 25.000000 USDT"]);
}

#[tokio::test]
async fn a_block_that_cannot_be_read_only_delays_its_deposit() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.gateway
        .on_request(|path| (path.contains("/blocks/") && !path.ends_with("number")).then_some(500));
    rig.pay(&usdt(1, DEPOSIT, 25)).await;
    for _ in 0..4 {
        rig.finalize().await;
    }
    assert_eq!(rig.credits(), ["alice 25.000000 USDT"]);
}

#[tokio::test]
async fn a_deposit_mined_just_before_the_start_is_held_not_dropped() {
    let rig = Rig::with_alice("ethereum", "").await;
    let deposit = usdt(1, DEPOSIT, 25);
    drop(rig.chain.mine(&deposit));
    rig.configure(&format!("since = {}", rig.clock.now() + MINUTE)).await;
    rig.finalize().await;
    assert_eq!(rig.status(&rig.deposit(&deposit, "0")).await, "held before_start");
}

#[tokio::test]
async fn a_reorganisation_does_not_close_an_order() {
    let rig = Rig::new("ethereum", "").await;
    assert_eq!(rig.register("o-1", "25", DEPOSIT).await.0, 200);
    let payment = usdt(1, DEPOSIT, 25);
    rig.pay(&payment).await;
    rig.chain.reorg(&payment);
    rig.reconcile_after(HOUR).await;
    let order = rig.order("o-1").await;
    assert_eq!([&order["status"], &order["payments"][0]["state"]], ["open", "reverted"]);
}

#[tokio::test]
async fn a_notification_that_keeps_failing_is_asked_for_a_few_times() {
    let rig = Rig::with_alice("ethereum", "").await;
    let webhook = rig.chain.mine(&usdt(1, DEPOSIT, 25));
    let mut asked = 0;
    for _ in 0..60 {
        rig.chain.fail(&webhook);
        rig.reconcile_after(30 * MINUTE).await;
        asked += rig.chain.take_resent().len();
    }
    assert!((5..=10).contains(&asked), "asked {asked} times");
}
