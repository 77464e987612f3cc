//! `assign` and `dismiss`.

use http::Method;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::HOUR;
use serde_json::Value;

use super::desk::{Desk, chatty, each, header, plain};
use crate::chain::rig::{DEPOSIT, SECOND_DEPOSIT, TOKEN, usdt};
use crate::forwarding::signers::{WEBHOOK, dotted, v1};

const ELSEWHERE: &str = "If the money is another order's";
const DEALT_WITH: &str = "Once you have dealt with it";

#[tokio::test]
async fn unmatched_money_is_given_whole_or_in_parts_and_never_beyond_its_total() {
    let desk = Desk::new().await;
    let (whole, wire) = (desk.pay("", "25.00").await, desk.pay("", "100.00").await);
    for (id, price) in [("a", "40"), ("b", "60"), ("c", "1")] {
        desk.ask(id, price).await;
    }
    for (parts, why) in [
        ("ORDER", "in place of ORDER"),
        ("a=40 b=60.01", "beyond the 100.00"),
        ("a b", "only one order can take the rest"),
        ("a=4,00", "the amount"),
    ] {
        desk.run(&format!("assign {wire} {parts} --reason r")).await.fails(why);
    }
    desk.run("assign po_9999 a --reason r").await.fails("there is no payment");
    desk.follow(&whole, "To give it to an order").await;
    assert!(desk.change(&format!("assign {wire} a=40")).await.contains("60.00 USDC of it"));
    desk.change(&format!("assign {wire} b")).await;
    desk.run(&format!("assign {wire} c=1 --reason r")).await.fails("beyond");
    desk.run(&format!("assign {wire} a=39 c=1 --reason r")).await.fails("so it stays there");
    assert_eq!(desk.sweep().await.unmatched, 0);
    assert_eq!(desk.shipped(), ["a", "b", "other"]);
    desk.run("show b").await.says("assigned by ann: a test");
}

#[tokio::test]
async fn misdirected_money_moves_by_the_printed_command() {
    let desk = Desk::new().await;
    desk.ask("-wrong=1", "90").await;
    desk.ask("other", "25").await;
    desk.pay("-wrong=1", "20.00").await;
    // The last payment by id has no money.
    desk.deliver(&desk.stableops.advance(&desk.stableops.create("-wrong=1", "90"), "expired"))
        .await;
    desk.follow("-wrong=1", ELSEWHERE).await;
    assert_eq!(desk.status("other").await, "held underpaid");

    desk.ask("generous", "25").await;
    desk.pay("generous", "30.00").await;
    desk.follow("generous", ELSEWHERE).await;
    assert_eq!(desk.shipped(), ["generous", "other"]);
    assert_eq!(desk.status("generous").await, "fulfilled");
    assert_eq!(each(&desk.json("list --attention").await, "id"), [""; 0]);
}

#[tokio::test]
async fn a_chain_payment_is_assigned_by_its_hash() {
    let desk = Desk::new().await;
    let gateway = desk.add_chain("").await;
    let chain = gateway.testnet("ethereum");
    for (id, amount, address) in [("dear", "90", DEPOSIT), ("cheap", "25", SECOND_DEPOSIT)] {
        let accept = serde_json::json!({"amount": amount, "currency": "USDT", "address": address});
        desk.tell(Method::PUT, id, "", serde_json::json!({ "accept": [accept] })).await;
    }
    let transfer = usdt(1, DEPOSIT, 25);
    let notification = chain.mine(&transfer);
    chain.grow(5_000);
    desk.hear("chain", &notification).await;
    desk.change(&format!("assign {} cheap", transfer.id)).await;
    assert_eq!(desk.shipped(), ["cheap"]);
}

#[tokio::test]
async fn dismissing_each_kind_clears_its_alarm() {
    let desk = Desk::new().await;
    let gateway = desk.add_chain("").await;
    let chain = gateway.testnet("ethereum");
    desk.api(Method::PUT, &format!("/accounts/alice/addresses/chain/{DEPOSIT}"), &Value::Null)
        .await;
    chain.set_balance(DEPOSIT, Some(TOKEN), "5");
    chain.set_active(chain.subscribe(DEPOSIT), false);
    desk.refund(&desk.pay("gone", "25.00").await, "25.00").await;
    desk.pay("twice", "25.00").await;
    desk.pay("twice", "25.00").await;
    desk.ask("short", "25").await;
    desk.pay("short", "1.00").await;
    let (stray, garbage) = (desk.pay("", "7.00").await, desk.stableops.signed("garbage"));
    desk.deliver(&garbage).await;
    let transfer = usdt(1, SECOND_DEPOSIT, 25);
    gateway.on_request(|path| path.contains("/transactions/").then_some(500));
    desk.hear("chain", &chain.mine(&transfer)).await;
    for _ in 0..7 {
        desk.reconcile_after(HOUR).await;
    }
    let alarms = async || {
        let report = desk.sweep().await;
        [report.reversed, report.unmatched, report.stuck, report.unexplained]
    };
    assert_eq!(alarms().await, [1, 1, 2, 1]);
    assert_eq!(each(&desk.json("list --reversed").await, "id"), ["gone"]);
    desk.run("replay --stuck --source chain").await.says(&transfer.id);

    for (id, when) in [
        ("gone", DEALT_WITH),
        ("twice", DEALT_WITH),
        (&stray, "If it is for no order"),
        (header(&garbage, "x-event-id"), "If it does not matter"),
        (&transfer.id, "If it does not matter"),
        (DEPOSIT, "Once you have accounted for it"),
    ] {
        desk.follow(id, when).await;
    }
    desk.run("dismiss short --reason r").await.fails("takes a decision");
    desk.run("dismiss gone --reason r").await.fails("nothing with the id gone needs attention");
    desk.run("dismiss ethereum --reason r").await.fails("switch them on there");
    assert_eq!(alarms().await, [0; 4]);
    desk.run("list --reversed").await.says("Nothing matches");
    assert_eq!(each(&desk.json("list --status reversed").await, "id"), ["gone"]);
    assert_eq!(each(&desk.json("list --attention").await, "id"), ["ethereum", "short"]);
    desk.pay("twice", "25.00").await;
    assert_eq!(each(&desk.json("list --surplus").await, "id"), ["twice"]);
}

#[tokio::test]
async fn a_stuck_event_of_a_source_that_was_removed_can_be_dismissed() {
    let desk = Desk::with(chatty(), 12 * HOUR).await;
    desk.post_to("app", &dotted(WEBHOOK, "left", "{}", desk.clock.now(), v1)).await;
    desk.deploy(plain()).await;
    for _ in 0..7 {
        desk.reconcile_after(HOUR).await;
    }
    assert_eq!(desk.sweep().await.stuck, 1);
    desk.run("dismiss eft --reason r").await.fails("nothing with the id eft");
    desk.change("dismiss left").await;
    assert_eq!(desk.sweep().await.stuck, 0);
}

#[tokio::test]
async fn two_events_with_one_id_are_dismissed_only_when_both_are_meant() {
    let desk = Desk::new().await;
    for body in ["garbage", "rubbish"] {
        desk.deliver(&desk.stableops.signed(body).with("x-event-id", "same")).await;
    }
    desk.run("dismiss same --reason r").await.fails("names 2 that need attention");
    assert_eq!(desk.sweep().await.stuck, 2);
    desk.change("dismiss same --all").await;
    assert_eq!(desk.sweep().await.stuck, 0);
}
