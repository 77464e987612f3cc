//! Webhooks and configurations that must not be believed.

use paylatch::standin::Webhook;
use paylatch::standin::chaingateway::{SECRET, SIGNATURE_HEADER, sign};
use paylatch_core::config::Config;
use paylatch_core::ports::describe;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};
use serde_json::{Value, json};

use super::rig::*;

#[tokio::test]
async fn the_signature_covers_the_txid_exactly_as_it_is_written() {
    let rig = Rig::new("ethereum", "").await;
    let (bare, prefixed) = ("ab".repeat(32), format!("0x{}", "ab".repeat(32)));
    let of_bare = "QGnHcWxQ8nvLNPhwiYZO4NkHxeqitDqL5LLgIqsEQuE=";
    let of_prefixed = "i0golI6Olh6ZvD7LeMTpjM4ssGGupo8QLnxYKDM0cGc=";
    for (txid, signature, status) in [
        (json!(bare), of_bare, 204),
        (json!(prefixed), of_prefixed, 204),
        (json!(prefixed), of_bare, 400),
        (json!(bare.to_uppercase()), of_bare, 400),
        (json!(bare), &of_bare[..40], 400),
        (json!(bare), "", 400),
        (Value::Null, of_bare, 400),
    ] {
        let webhook = Webhook::json(json!({ "txid": txid }).to_string());
        assert_eq!(rig.post_to("chain", &webhook).await, 400);
        let signed = webhook.with(SIGNATURE_HEADER, signature);
        assert_eq!(rig.post_to("chain", &signed).await, status, "{txid} {signature}");
    }
    assert_eq!(rig.post_to("chain", &sign(&json!({ "txid": bare }), "a guess")).await, 400);
    assert!(rig.gateway.take_requests().is_empty(), "ingest called the provider");
}

#[tokio::test]
async fn a_body_that_lies_changes_nothing() {
    let rig = Rig::with_alice("ethereum", "").await;
    rig.bind("mallory", SECOND_DEPOSIT).await;
    let transaction = usdt(1, DEPOSIT, 2);
    let captured = rig.chain.mine(&transaction);
    let lie = |amount: u32| {
        let body = json!({
            "id": amount.to_string(), "txid": transaction.id, "to": SECOND_DEPOSIT, "amount": amount,
            "type": "ETH", "contractaddress": null, "blocknumber": "1", "confirmations": 999,
            "datetime": "2001-01-01 00:00:00",
        });
        Webhook { body: body.to_string().into(), ..captured.clone() }
    };
    rig.notify(&lie(1_000)).await;
    assert!(rig.credits().is_empty());
    rig.finalize().await;
    rig.gateway.take_requests();
    rig.notify(&lie(2_000)).await;
    assert_eq!(rig.credits(), ["alice 2.000000 USDT"]);
    assert!(rig.gateway.take_requests().is_empty(), "a replay spent the quota");
}

#[tokio::test]
async fn another_spelling_of_a_txid_is_the_same_transaction() {
    let (rig, transaction) = (Rig::with_alice("ethereum", "").await, fixture("token"));
    rig.pay(&transaction).await;
    rig.notify(&sign(&json!({ "txid": transaction.id[2..].to_uppercase() }), SECRET)).await;
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 25.000000 USDT"]);
}

#[tokio::test]
async fn a_txid_that_is_no_hash_never_reaches_a_url() {
    let rig = Rig::new("ethereum", "").await;
    let txids = ["../../account".into(), "ab".repeat(31), "zz".repeat(32), "ab".repeat(32) + "?x"];
    for txid in &txids {
        let mut listed = usdt(1, DEPOSIT, 2);
        listed.id.clone_from(txid);
        rig.notify(&rig.chain.notify(&listed)).await;
    }
    assert_eq!(rig.reconcile_after(HOUR).await.stuck, txids.len());
    let requests = rig.gateway.take_requests();
    assert!(requests.iter().all(|path| path.starts_with("/ethereum/webhooks")), "{requests:?}");
}

#[tokio::test]
async fn an_unknown_transaction_is_asked_for_during_a_day_and_shown() {
    for chain in ["ethereum", "bitcoin"] {
        let rig = Rig::undeployed(chain).await;
        rig.deploy_on(rig.setup(""), rig.in_memory()).await;
        rig.notify(&sign(&json!({ "txid": "ab".repeat(32) }), SECRET)).await;
        assert_quiet(&rig.reconcile_after(MINUTE).await);
        for _ in 0..9 {
            rig.reconcile_after(3 * HOUR).await;
        }
        assert!(rig.requests_for("/transactions/") >= 10);
        assert_eq!(rig.reconcile_after(DAY).await.stuck, 1, "{chain}");
        assert_eq!(rig.requests_for("/transactions/"), 0, "{chain}");
    }
}

#[tokio::test]
async fn a_transaction_that_the_api_shows_late_is_credited() {
    let (rig, transaction) = (Rig::with_alice("ethereum", "").await, fixture("token"));
    rig.notify(&rig.chain.notify(&transaction)).await;
    rig.chain.mine(&transaction);
    assert_quiet(&rig.finalize().await);
    assert_eq!(rig.credits(), ["alice 25.000000 USDT"]);
}

#[test]
fn a_configuration_that_cannot_work_says_why() {
    let local = "http://127.0.0.1:9";
    let with = |chain, more| source(chain, local, more);
    let edited = |from, to| with("ethereum", "").replace(from, to);
    let twice = with("tron", "") + &with("tron", "").replace("sources.chain", "sources.other");
    let same_contract = format!("USDC = {{ contract = '{TOKEN}', decimals = 6 }}");
    for (source, expected) in [
        (with("solana", ""), "cannot be solana: Chaingateway sends no webhooks"),
        (with("dogecoin", ""), "must be one of ethereum, bsc, polygon, arbitrum, tron, bitcoin"),
        (edited("chain = 'ethereum'", ""), "one of ethereum"),
        (edited("ETH = {}", "BNB = {}"), "the token's contract"),
        (edited("decimals = 6, ", ""), "the token's decimals"),
        (edited("ETH = {}", &same_contract), "is the same asset"),
        (edited("ETH = {}", "ETH = { decimals = 6 }"), "decimals"),
        (edited(TOKEN, "0x1234"), "must be a valid ethereum address"),
        (edited("min_amount = '1'", "min_amount = '-1'"), "must not be negative"),
        (with("bitcoin", "").replace("BTC = {}", ""), "at least one coin or token"),
        (with("bitcoin", "").replace("BTC", "USDT"), "has only BTC"),
        (with("bitcoin", "ignore_from = ['x']"), "name no sender"),
        (with("tron", "ignore_from = ['0x1234']"), "must be a valid tron address"),
        (with("tron", "confirmations = 0"), "confirmations"),
        (with("tron", "requests_per_month = 100"), "requests_per_month"),
        (with("tron", "order_from = 'reference'"), "order_from"),
        (twice, "watches the same chain as another source"),
    ] {
        let error =
            describe(&alone("test", &source, local).parse::<Config>().err().expect(expected));
        assert!(error.contains(expected) && error.contains("line "), "{expected}: {error}");
    }
}
