//! Which events count, in which shapes.

use paylatch::standin::Webhook;
use paylatch::standin::shop::FULFILL;
use paylatch::standin::stripe::Attempt;
use paylatch_core::pipeline::table::List;
use paylatch_core::rules::time::{HOUR, MINUTE};
use serde_json::{Value, json};

use super::{Till, only};
use crate::harness::logs;

#[tokio::test]
async fn thin_events_alone_tell_the_whole_story() {
    let till = Till::new().await;
    let thin = |all: Vec<Webhook>| all.iter().map(|w| till.stripe.thin(w)).collect::<Vec<_>>();
    let (payment, paid) = till.stripe.paid("o-1", 4200);
    till.hear(&only(&thin(paid.clone()), "v1.checkout")).await;
    till.assert_fulfilled_once("o-1").await;
    for kind in ["v1.refund", "v1.charge"] {
        till.hear(&only(&thin(till.stripe.refund(&payment, 100).1), kind)).await;
    }
    assert_eq!(till.order("o-1").await["refunded"], "2.00");
    till.hear(&thin(till.stripe.dispute(&payment, "lost"))).await;
    till.hear(&[thin(paid.clone()), paid].concat()).await;
    assert_eq!(till.status("o-1").await, "reversed");
    assert_eq!(till.shop.calls(FULFILL).len(), 1);
}

#[tokio::test]
async fn a_changed_body_is_refused_and_a_changed_delivery_count_is_a_duplicate() {
    let till = Till::new().await;
    let completed = only(&till.stripe.paid("o-1", 4200).1, "checkout").remove(0);
    let again = till.stripe.rewrite(&completed, |event| event["pending_webhooks"] = 0.into());
    let forged = Webhook { body: again.body.clone(), ..completed.clone() };
    assert_eq!(till.post_to("card", &forged).await, 400);
    till.hear(&[completed]).await;
    assert_eq!(till.post_to("card", &again).await, 204);
    assert!(till.take_messages().await.is_empty());
    till.assert_fulfilled_once("o-1").await;
}

#[tokio::test]
async fn the_other_modes_events_and_keys_do_nothing() {
    let till = Till::new().await;
    let paid = only(&till.stripe.paid("o-1", 4200).1, "checkout");
    let live = till.stripe.rewrite(&paid[0], |event| {
        (event["id"], event["livemode"]) = ("evt_live".into(), true.into());
    });
    till.hear(&[live]).await;
    till.vault.set("env:STRIPE_KEY", "rk_live_wrong");
    till.restart().await;
    till.hear(&paid).await;
    assert_eq!(till.status("o-1").await, "unknown");
    assert!(till.stripe.take_requests().is_empty());
    assert!(logs::captured().contains("api_key starts with rk_live_"));
}

#[tokio::test]
async fn a_connect_source_takes_only_its_recipients_money() {
    let till = Till::with("recipient = 'acct_ours'").await;
    let [ours, theirs] = ["acct_ours", "acct_theirs"].map(|id| till.stripe.connect(id));
    for (account, id) in [(&ours, "ours"), (&theirs, "theirs"), (&till.stripe, "platform")] {
        till.hear(&account.paid(id, 4200).1).await;
        let completed = only(&account.paid(&format!("{id}-thin"), 4200).1, "checkout");
        till.hear(&[account.thin(&completed[0])]).await;
        account.paid(&format!("{id}-lost"), 4200);
    }
    let report = till.reconcile_after(MINUTE).await;
    assert_eq!([report.failed, report.unmatched, report.stuck], [0; 3]);
    assert_eq!(till.shop.shipments(), ["ours", "ours-thin", "ours-lost"]);
}

#[tokio::test]
async fn a_source_without_a_recipient_ignores_connected_accounts() {
    let till = Till::new().await;
    till.hear(&till.stripe.connect("acct_theirs").paid("o-1", 4200).1).await;
    assert_eq!(till.status("o-1").await, "unknown");
    assert!(till.stripe.take_requests().is_empty());
}

#[tokio::test]
async fn the_api_decides_whose_event_a_bare_context_names() {
    let till = Till::new().await;
    let sibling = till.stripe.connect("acct_sibling");
    for (account, id) in [(&till.stripe, "own"), (&sibling, "sibling")] {
        let completed = only(&account.paid(id, 4200).1, "checkout").remove(0);
        let through_organisation = account.rewrite(&completed, |event| {
            event.as_object_mut().unwrap().remove("account");
            event["context"] = format!("acct_{id}").into();
        });
        till.hear(&[through_organisation]).await;
    }
    assert_eq!(till.shop.shipments(), ["own"]);
    let report = till.reconcile_after(MINUTE).await;
    assert_eq!([report.failed, report.stuck], [0; 2]);
    assert_eq!(till.status("sibling").await, "unknown");
}

#[tokio::test]
async fn new_fields_types_and_values_break_nothing_and_pay_for_nothing() {
    let till = Till::new().await;
    let intent = till.stripe.intent("o-1", 4200, "usd");
    let processing = till.stripe.confirm(&intent, Attempt::Delayed).remove(0);
    till.stripe.edit(&intent, |intent| intent["status"] = "teleporting".into());
    let variants =
        ["payment_intent.teleported", "v2.core.event_destination.ping", "novel"].map(|kind| {
            till.stripe.rewrite(&processing, |event| {
                (event["id"], event["type"]) = (kind.into(), kind.into());
                event["data"]["object"]["status"] = "teleporting".into();
            })
        });
    till.hear(&variants).await;
    assert_eq!(till.status("o-1").await, "open");

    let succeeded = only(&till.stripe.collect(&intent, 4200), "payment_intent").remove(0);
    let reshaped = till.stripe.rewrite(&succeeded, |event| {
        let object = &mut event["data"]["object"];
        object["latest_charge"] = json!({ "id": object["latest_charge"], "novel": [1.5, null] });
        object.as_object_mut().unwrap().remove("capture_method");
        event["api_version"] = "2031-01-01.zucchini".into();
    });
    till.hear(&[reshaped]).await;
    till.assert_fulfilled_once("o-1").await;
    assert!(till.listed(List::Stuck).await.is_empty());
}

#[tokio::test]
async fn a_signed_success_does_not_wait_for_an_api_that_lags() {
    let till = Till::new().await;
    let intent = till.stripe.intent("o-1", 4200, "usd");
    let paid = till.stripe.confirm(&intent, Attempt::Card);
    till.stripe.edit(&intent, |intent| {
        (intent["status"], intent["amount_received"]) = ("processing".into(), 0.into());
    });
    till.hear(&paid).await;
    till.assert_fulfilled_once("o-1").await;
    assert_eq!(till.order("o-1").await["amount"], "42.00");
}

#[tokio::test]
async fn a_signed_success_heeds_a_refund_though_the_intent_lags() {
    let till = Till::new().await;
    let intent = till.stripe.intent("o-1", 4200, "usd");
    till.stripe.confirm(&intent, Attempt::Declined);
    let mut declined = Value::Null;
    till.stripe.edit(&intent, |intent| declined = intent.clone());
    let paid = only(&till.stripe.confirm(&intent, Attempt::Card), "payment_intent");
    till.stripe.refund(&intent, 4200);
    till.stripe.edit(&intent, |intent| *intent = declined);
    till.hear(&paid).await;
    assert_eq!(till.status("o-1").await, "held refunded");
}

#[tokio::test]
async fn a_signed_success_has_its_own_currency_though_the_intent_lags() {
    let till = Till::new().await;
    let intent = till.stripe.intent("o-1", 4200, "jpy");
    let paid = only(&till.stripe.confirm(&intent, Attempt::Card), "payment_intent");
    till.stripe.edit(&intent, |intent| {
        (intent["status"], intent["currency"]) = ("requires_payment_method".into(), "usd".into());
    });
    till.hear(&paid).await;
    let order = till.order("o-1").await;
    assert_eq!([&order["amount"], &order["currency"]], ["4200", "JPY"]);
}

#[tokio::test]
async fn a_debit_that_the_api_does_not_show_yet_has_not_failed() {
    let till = Till::new().await;
    let session = till.stripe.checkout("o-1", 4200, "usd");
    let begun = till.stripe.confirm(&session, Attempt::Delayed);
    let intent = till.stripe.intent_of(&session);
    till.stripe.edit(&intent, |intent| intent["status"] = "requires_payment_method".into());
    till.hear(&begun).await;
    assert_eq!(till.status("o-1").await, "open");
}

#[tokio::test]
async fn an_api_that_refuses_delays_an_event_and_loses_nothing() {
    let till = Till::new().await;
    till.stripe.rate_limit(0, usize::MAX);
    till.hear(&till.stripe.paid("o-1", 4200).1).await;
    assert_eq!(till.status("o-1").await, "unknown");
    till.stripe.rate_limit(0, 0);
    assert_eq!(till.reconcile_after(HOUR).await.found, 0);
    till.assert_fulfilled_once("o-1").await;
}
