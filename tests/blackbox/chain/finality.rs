//! Depth, reorganisations, networks and the source's start.

use http::Method;
use paylatch::standin::chaingateway::Transaction;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};
use serde_json::{Value, json};

use super::rig::*;

/// A payment to Alice, and its position.
fn payment(chain: &str) -> (Transaction, &'static str) {
    match chain {
        "bitcoin" => (Transaction::bitcoin(1, BTC_COIN, &[(BTC_DEPOSIT, "0.5")]), "0"),
        "tron" => (Transaction::tron_coin(1, TRON_PAYER, TRON_DEPOSIT, 5), "0"),
        "polygon" => (fixture("token"), "0"),
        _ => (fixture("coin"), "value"),
    }
}

async fn state(rig: &Rig, order: &str) -> Value {
    rig.order(order).await["payments"][0]["state"].take()
}

#[tokio::test]
async fn a_transfer_is_final_at_its_chains_depth_and_no_block_sooner() {
    for (chain, keys, depth) in [
        ("ethereum", "", 64),
        ("bsc", "", 60),
        ("polygon", "", 128),
        ("arbitrum", "", 4_800),
        ("tron", "", 20),
        ("bitcoin", "", 6),
        ("ethereum", "confirmations = 3", 3),
    ] {
        let (rig, (transaction, position)) = (Rig::with_alice(chain, keys).await, payment(chain));
        let id = rig.deposit(&transaction, position);
        rig.pay(&transaction).await;
        rig.chain.grow(depth - 2);
        rig.reconcile_after(HOUR).await;
        assert_eq!(state(&rig, &id).await, "confirmed", "{chain}");
        assert!(rig.credits().is_empty(), "{chain}");
        rig.chain.grow(1);
        rig.reconcile_after(HOUR).await;
        rig.assert_fulfilled_once(&id).await;
    }
}

#[tokio::test]
async fn a_transfer_that_is_reorged_away_and_mined_again_counts_once() {
    for chain in ["ethereum", "polygon", "tron", "bitcoin"] {
        let (rig, (transaction, position)) = (Rig::with_alice(chain, "").await, payment(chain));
        let id = rig.deposit(&transaction, position);
        rig.pay(&transaction).await;
        rig.chain.reorg(&transaction);
        assert_quiet(&rig.finalize().await);
        assert_eq!(state(&rig, &id).await, "reverted", "{chain}");
        assert_eq!(rig.status(&id).await, "closed", "{chain}");
        assert_eq!(rig.account("alice").await["totals"], json!({}));

        rig.pay(&transaction).await;
        assert_eq!(state(&rig, &id).await, "confirmed", "{chain}");
        rig.finalize().await;
        rig.notify(&rig.chain.notify(&transaction)).await;
        rig.assert_fulfilled_once(&id).await;
        assert_eq!(rig.credits().len(), 1, "{chain}");
        assert_eq!(rig.account("alice").await["deposits"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_transfer_in_the_mempool_is_pending_until_it_is_mined() {
    for chain in ["ethereum", "tron", "bitcoin"] {
        let (rig, (transaction, position)) = (Rig::with_alice(chain, "").await, payment(chain));
        let id = rig.deposit(&transaction, position);
        rig.chain.broadcast(&transaction);
        rig.notify(&rig.chain.notify(&transaction)).await;
        rig.finalize().await;
        assert_eq!(state(&rig, &id).await, "pending", "{chain}");
        rig.chain.mine(&transaction);
        rig.finalize().await;
        rig.assert_fulfilled_once(&id).await;
    }
}

#[tokio::test]
async fn depth_is_counted_from_the_block_that_holds_it_now() {
    let rig = Rig::with_alice("ethereum", "").await;
    let transaction = fixture("token");
    rig.pay(&transaction).await;
    rig.chain.grow(60);
    rig.chain.mine(&transaction);
    rig.chain.grow(10);
    rig.reconcile_after(15 * MINUTE).await;
    assert_eq!(state(&rig, &rig.deposit(&transaction, "0")).await, "confirmed");
    rig.finalize().await;
    assert_eq!(rig.credits(), ["alice 25.000000 USDT"]);
}

#[tokio::test]
async fn an_outage_of_the_provider_reverts_nothing() {
    for status in [404, 422, 429, 500] {
        let (rig, transaction) = (Rig::with_alice("ethereum", "").await, fixture("token"));
        let id = rig.deposit(&transaction, "0");
        rig.pay(&transaction).await;
        rig.gateway.on_request(move |path| path.contains("/transactions/").then_some(status));
        rig.finalize().await;
        assert_eq!(state(&rig, &id).await, "confirmed", "{status}");
        rig.gateway.on_request(|_| None);
        rig.finalize().await;
        rig.assert_fulfilled_once(&id).await;
    }
}

#[tokio::test]
async fn money_on_the_other_network_pays_for_nothing() {
    let rig = Rig::with_alice("ethereum", "").await;
    let mainnet = rig.gateway.mainnet("ethereum");
    rig.notify(&mainnet.mine(&fixture("token"))).await;
    mainnet.grow(5_000);
    rig.finalize().await;
    assert_eq!(rig.account("alice").await["deposits"], json!([]));
}

#[tokio::test]
async fn live_mode_reads_only_the_main_network() {
    let rig = Rig::undeployed("ethereum").await;
    let (real, play) = (usdt(1, DEPOSIT, 5), usdt(2, DEPOSIT, 5));
    rig.gateway.mainnet("ethereum").mine(&real);
    rig.chain.mine(&play);
    let live = rig.pipeline_alone("live", rig.in_memory());
    assert_eq!(live.reconcile(rig.deadline()).await.found, 1);
    live.reconcile(rig.deadline()).await;
    let requests = rig.gateway.take_requests().join(" ");
    assert!(requests.contains(&real.id) && !requests.contains(&play.id), "{requests}");
}

#[tokio::test]
async fn lateness_goes_by_the_blocks_time_not_the_webhooks() {
    let rig = Rig::new("ethereum", "").await;
    let expires_at = (rig.clock.now() + 10 * MINUTE).to_string();
    for (order, address) in [("early", DEPOSIT), ("late", SECOND_DEPOSIT)] {
        let accept = json!([{ "amount": "25", "currency": "USDT", "address": address }]);
        let terms = json!({ "accept": accept, "expires_at": expires_at });
        rig.api(Method::PUT, &format!("/orders/{order}"), &terms).await;
    }
    let slow = rig.chain.mine(&usdt(1, DEPOSIT, 25));
    rig.clock.advance(20 * MINUTE);
    rig.notify(&slow).await;
    rig.pay(&usdt(2, SECOND_DEPOSIT, 25)).await;
    rig.finalize().await;
    rig.assert_fulfilled_once("early").await;
    assert_eq!(rig.status("late").await, "held late");
}

#[tokio::test]
async fn installing_credits_nothing_old_and_follows_what_was_open() {
    let rig = Rig::undeployed("ethereum").await;
    let (old, recent, open) = (usdt(1, DEPOSIT, 1), usdt(2, DEPOSIT, 2), usdt(3, DEPOSIT, 3));
    let old_webhook = rig.chain.mine(&old);
    rig.clock.advance(DAY);
    rig.chain.fail(&rig.chain.mine(&recent));
    rig.chain.grow(100);
    rig.clock.advance(30 * MINUTE);
    rig.chain.mine(&open);
    rig.clock.advance(MINUTE);
    rig.configure("").await;
    rig.bind("alice", DEPOSIT).await;
    rig.reconcile_after(MINUTE).await;
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 3.000000 USDT"]);
    assert!(rig.chain.take_resent().is_empty());

    rig.notify(&old_webhook).await;
    assert_eq!(rig.status(&rig.deposit(&old, "0")).await, "held before_start");
    assert_eq!(rig.credits().len(), 1);
}

#[tokio::test]
async fn an_earlier_since_brings_in_what_was_left_alone() {
    let rig = Rig::undeployed("ethereum").await;
    let since = rig.clock.now();
    rig.chain.mine(&usdt(1, DEPOSIT, 1));
    rig.clock.advance(DAY);
    rig.chain.mine(&usdt(2, DEPOSIT, 2));
    rig.chain.grow(100);
    rig.clock.advance(20 * MINUTE);
    rig.configure("").await;
    rig.bind("alice", DEPOSIT).await;
    rig.finalize().await;
    assert!(rig.credits().is_empty());
    rig.configure(&format!("since = {since}")).await;
    rig.finalize().await;
    assert_eq!(rig.credits(), ["alice 1.000000 USDT", "alice 2.000000 USDT"]);
}
