//! Balances against recorded transfers.

use paylatch::standin::chaingateway::{Transaction, tron_address};
use paylatch_core::rules::time::HOUR;

use super::rig::*;

/// The most unexplained addresses that any of four beats reports. That is two looks at each of
/// one address's two assets.
async fn unexplained(rig: &Rig) -> usize {
    let mut most = 0;
    for _ in 0..4 {
        let report = rig.reconcile_after(HOUR).await;
        assert_eq!(report.failed, 0);
        most = most.max(report.unexplained);
    }
    most
}

#[tokio::test]
async fn deposits_dust_gas_and_sweeps_leave_nothing_unexplained() {
    let rig = Rig::with_alice("bsc", &format!("ignore_from = ['{GAS_WALLET}']")).await;
    rig.pay(&usdt(1, DEPOSIT, 25)).await;
    rig.pay(&Transaction::evm_token(2, TOKEN, PAYER, DEPOSIT, 900_000)).await;
    rig.pay(&Transaction::evm_coin(3, GAS_WALLET, DEPOSIT, 10u128.pow(16))).await;
    rig.chain.grow(100);
    rig.chain.set_balance(DEPOSIT, Some(TOKEN), "25.9");
    rig.chain.set_balance(DEPOSIT, None, "0.010000000000000000");
    assert_eq!(unexplained(&rig).await, 0);
    assert_eq!(rig.requests_for("/balances/"), 4);

    rig.chain.set_balance(DEPOSIT, Some(TOKEN), "0");
    rig.chain.set_balance(DEPOSIT, None, "0.0093");
    assert_eq!(unexplained(&rig).await, 0);
    // What was swept no longer explains anything.
    rig.chain.set_balance(DEPOSIT, Some(TOKEN), "5");
    assert_eq!(unexplained(&rig).await, 1);
}

#[tokio::test]
async fn coin_moved_inside_a_call_is_reported_and_not_credited() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.pay(&fixture("coin_in_a_call")).await;
    rig.chain.set_balance(DEPOSIT, None, "1.000000000000000000");
    rig.chain.grow(100);
    assert_eq!(unexplained(&rig).await, 1);
    assert!(rig.credits().is_empty());
}

#[tokio::test]
async fn a_surplus_ends_when_its_transfer_turns_up() {
    let rig = Rig::with_alice("tron", "").await;
    rig.chain.set_balance(&tron_address(TRON_DEPOSIT), Some(&tron_address(TRON_TOKEN)), "40");
    assert_eq!(unexplained(&rig).await, 1);
    rig.pay(&Transaction::tron_token(1, [TRON_TOKEN; 2], TRON_PAYER, TRON_DEPOSIT, 40_000_000))
        .await;
    unexplained(&rig).await;
    assert_quiet(&rig.finalize().await);
}

#[tokio::test]
async fn an_address_whose_balance_fails_does_not_block_the_others() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.bind("bob", SECOND_DEPOSIT).await;
    rig.gateway.on_request(|path| path.contains(DEPOSIT).then_some(500));
    assert_eq!(rig.reconcile_after(HOUR).await.failed, 1);
    assert_quiet(&rig.reconcile_after(HOUR).await);
    assert_eq!(rig.requests_for(SECOND_DEPOSIT), 1);
}

#[tokio::test]
async fn bitcoin_has_no_balances_to_ask_for() {
    let rig = Rig::with_alice("bitcoin", "").await;
    assert_eq!(unexplained(&rig).await, 0);
    assert_eq!(rig.requests_for("/balances/"), 0);
}
