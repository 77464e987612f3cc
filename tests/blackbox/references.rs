//! Orders that are found by what a bank's payer wrote.

use http::Method;
use paylatch_core::rules::time::MINUTE;
use serde_json::json;

use crate::column::Bank;
use crate::harness::World;

const PATTERN: &str = r"order_pattern = '\binv\W*(\d+)'
    order_format = 'INV-${1}'";

/// Registers an order for 42.00 USD, and runs the worker.
pub async fn ask(world: &World, id: &str) {
    let terms = json!({ "accept": [{ "amount": "42.00", "currency": "USD" }] });
    assert_eq!(world.api(Method::PUT, &format!("/orders/{id}"), &terms).await.0, 200);
    world.work().await;
}

#[tokio::test]
async fn loose_text_finds_its_order_whether_that_is_registered_before_or_after() {
    let bank = Bank::with(PATTERN).await;
    ask(&bank, "INV-1042").await;
    bank.wire("wire_1", "Inv 1042 thanks").await;
    bank.assert_fulfilled_once("INV-1042").await;

    bank.wire("wire_2", "Inv 1043 thanks, inv#1043").await;
    assert_eq!(bank.reconcile_after(MINUTE).await.unmatched, 1);
    ask(&bank, "INV-1043").await;
    bank.assert_fulfilled_once("INV-1043").await;
    assert_eq!(bank.reconcile_after(MINUTE).await.unmatched, 0);
}

#[tokio::test]
async fn text_that_names_two_orders_stays_unmatched_whichever_are_registered() {
    let bank = Bank::with(PATTERN).await;
    ask(&bank, "INV-1").await;
    bank.wire("wire_1", "inv 1 and inv 2").await;
    ask(&bank, "INV-2").await;
    ask(&bank, "o-3").await;
    let fields = json!({ "description": "inv 1", "beneficiary_reference": "o-3" });
    bank.tell("wire.incoming_transfer.completed", &bank.transfer("wire_2", fields)).await;
    assert_eq!(bank.reconcile_after(10 * MINUTE).await.unmatched, 2);
    assert!(bank.shop.shipments().is_empty());
}

#[tokio::test]
async fn text_claims_nothing_that_is_not_registered() {
    let bank = Bank::with(PATTERN).await;
    ask(&bank, "INV-104").await;
    bank.wire("wire_1", "INV-1042").await;
    assert_eq!(bank.status("INV-1042").await, "unknown");
    assert_eq!(bank.reconcile_after(10 * MINUTE).await.unmatched, 1);
    assert!(bank.shop.shipments().is_empty());
}

#[tokio::test]
async fn only_the_listed_fields_are_read_in_whatever_case_the_bank_gives() {
    let bank = Bank::with("order_from = ['end_to_end_id', 'receiver_id']").await;
    ask(&bank, "listed").await;
    ask(&bank, "unlisted").await;
    let fields = json!({ "receiver_id": " LISTED ", "description": "unlisted" });
    bank.tell("ach.incoming_transfer.completed", &bank.transfer("acht_1", fields)).await;
    assert_eq!(bank.shop.shipments(), ["listed"]);
}
