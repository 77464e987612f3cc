//! Money that goes back.

use paylatch_core::rules::time::MINUTE;
use serde_json::json;

use super::Bank;
use crate::references::ask;

#[tokio::test]
async fn a_returned_ach_credit_is_gone_in_either_order_of_arrival() {
    let bank = Bank::with("").await;
    for (order, arrival, status) in [("a", [0, 1], "reversed"), ("b", [1, 0], "held refunded")] {
        ask(&bank, order).await;
        let ach = bank.transfer(&format!("acht_{order}"), json!({ "description": order }));
        let events = ["completed", "returned"]
            .map(|stage| bank.event(&format!("ach.incoming_transfer.{stage}"), &ach));
        for at in arrival {
            bank.hear(&events[at]).await;
        }
        assert_eq!(bank.status(order).await, status);
        let order = bank.order(order).await;
        assert_eq!([&order["amount"], &order["refunded"]], ["0.00", "42.00"]);
    }
    assert_eq!(bank.shop.shipments(), ["a"]);
}

#[tokio::test]
async fn a_wire_or_realtime_return_counts_only_once_it_has_completed() {
    let bank = Bank::with("").await;
    let rails = [
        ("wire", "wire", "reversal_pair_transfer_id"),
        ("realtime", "rttr", "return_pair_transfer_id"),
    ];
    for (rail, prefix, link) in rails {
        ask(&bank, rail).await;
        let (id, back_id) = (format!("{prefix}_in"), format!("{prefix}_back"));
        let mut paid = bank.transfer(&id, json!({ "description": rail }));
        bank.tell(&format!("{rail}.incoming_transfer.completed"), &paid).await;
        bank.clock.advance(MINUTE);
        paid[link] = back_id.as_str().into();
        bank.set(rail, &paid, "completed");
        let back = bank.transfer(&back_id, json!({ "is_incoming": false, link: id }));
        for stage in ["initiated", "rejected"] {
            bank.tell(&format!("{rail}.outgoing_transfer.{stage}"), &back).await;
        }
        bank.assert_fulfilled_once(rail).await;
        bank.tell(&format!("{rail}.outgoing_transfer.completed"), &back).await;
        assert_eq!(bank.status(rail).await, "reversed");
    }
}

#[tokio::test]
async fn a_payers_reversal_that_comes_first_keeps_the_order_from_shipping() {
    let bank = Bank::with("").await;
    ask(&bank, "o-1").await;
    let paid = bank.transfer("acht_1", json!({ "description": "o-1" }));
    let completed = bank.event("ach.incoming_transfer.completed", &paid);
    bank.clock.advance(MINUTE);
    let debit = json!({ "type": "DEBIT", "reversal_pair_transfer_id": "acht_1" });
    let debit = bank.transfer("acht_2", debit);
    bank.tell("ach.incoming_transfer.settled", &debit).await;
    bank.hear(&completed).await;
    assert_eq!(bank.status("o-1").await, "held disputed");

    bank.tell("ach.incoming_transfer.returned", &debit).await;
    bank.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn the_merchants_own_wire_coming_back_is_no_payment() {
    let bank = Bank::with("").await;
    ask(&bank, "o-1").await;
    bank.set("wire", &bank.transfer("wire_out", json!({ "is_incoming": false })), "completed");
    bank.clock.advance(MINUTE);
    let back = json!({ "description": "o-1", "reversal_pair_transfer_id": "wire_out" });
    bank.tell("wire.incoming_transfer.completed", &bank.transfer("wire_back", back)).await;
    assert_eq!(bank.order("o-1").await["payments"], json!([]));
}

#[tokio::test]
async fn a_contested_return_is_put_before_an_operator() {
    let bank = Bank::with("").await;
    ask(&bank, "o-1").await;
    let ach = bank.transfer("acht_1", json!({ "description": "o-1" }));
    let events = ["return_dishonored", "completed"]
        .map(|stage| bank.event(&format!("ach.incoming_transfer.{stage}"), &ach));
    for event in &events {
        bank.hear(event).await;
    }
    assert_eq!(bank.reconcile_after(MINUTE).await.stuck, 1);
    assert_eq!(bank.status("o-1").await, "held refunded");
}

#[tokio::test]
async fn a_status_that_we_do_not_know_pays_nothing() {
    let bank = Bank::with("").await;
    ask(&bank, "o-1").await;
    let data = bank.transfer("acht_1", json!({ "description": "o-1", "status": "PENDING_RETURN" }));
    let (kind, at) = ("ach.incoming_transfer.completed", &data["created_at"]);
    bank.hear(&Bank::sign(
        &json!({ "id": "evnt_x", "created_at": at, "type": kind, "data": data }),
    ))
    .await;
    assert_eq!(bank.reconcile_after(MINUTE).await.stuck, 1);
    assert_eq!(bank.status("o-1").await, "open");
}
