//! Notifications that never arrived, and subscriptions that would send none.

use paylatch::standin::chaingateway::ListOrder;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};

use super::rig::*;

const ORDERS: [ListOrder; 3] =
    [ListOrder::NewestFirst, ListOrder::OldestFirst, ListOrder::Shuffled];

/// With `pages` of notifications from before the source's start.
async fn with_history(order: ListOrder, pages: u64) -> Rig {
    let rig = Rig::undeployed("ethereum").await;
    rig.gateway.list_in(order);
    for serial in 0..pages * 15 {
        rig.chain.mine(&usdt(1_000 + serial, DEPOSIT, 1_000));
        rig.clock.advance(MINUTE);
    }
    rig.clock.advance(2 * DAY);
    rig.deploy_on(rig.setup("confirmations = 1"), rig.in_memory()).await;
    rig.bind("alice", DEPOSIT).await;
    rig
}

#[tokio::test]
async fn lost_notifications_are_found_whatever_the_lists_order() {
    for order in ORDERS {
        let rig = with_history(order, 10).await;
        for serial in 0..20 {
            rig.chain.mine(&usdt(serial, DEPOSIT, 2));
            rig.clock.advance(MINUTE);
        }
        assert_eq!(rig.reconcile_after(MINUTE).await.found, 20, "{order:?}");
        assert_eq!(rig.credits(), ["alice 2.000000 USDT"; 20], "{order:?}");
        let pages = rig.requests_for("/notifications?");
        assert!(pages <= 4 || order == ListOrder::Shuffled, "{order:?} took {pages} pages");
        assert_eq!(rig.reconcile_after(HOUR).await.found, 0, "{order:?}");
        assert_eq!(rig.requests_for("/transactions/"), 0, "{order:?}");
    }
}

#[tokio::test]
async fn the_failed_list_drains_with_one_resend_each() {
    for order in ORDERS {
        let rig = with_history(order, 0).await;
        for serial in 0..32 {
            rig.chain.fail(&rig.chain.mine(&usdt(serial, DEPOSIT, 2)));
            rig.clock.advance(MINUTE);
        }
        assert_quiet(&rig.reconcile_after(MINUTE).await);
        assert_eq!((rig.chain.failed(), rig.requests_for("/retry")), (0, 32), "{order:?}");
        for webhook in rig.chain.take_resent() {
            assert_eq!(rig.post_to("chain", &webhook).await / 100, 2);
        }
        rig.work().await;
        assert_eq!(rig.credits(), ["alice 2.000000 USDT"; 32], "{order:?}");
    }
}

#[tokio::test]
async fn a_refused_resend_delays_no_money_and_is_asked_for_again() {
    let rig = with_history(ListOrder::NewestFirst, 0).await;
    rig.chain.fail(&rig.chain.mine(&usdt(1, DEPOSIT, 2)));
    rig.gateway.on_request(|path| path.ends_with("/retry").then_some(500));
    rig.reconcile_after(MINUTE).await;
    assert_eq!((rig.credits().len(), rig.chain.failed()), (1, 1));
    rig.gateway.on_request(|_| None);
    rig.reconcile_after(HOUR).await;
    assert_eq!((rig.credits().len(), rig.chain.failed()), (1, 0));
}

#[tokio::test]
async fn what_was_notified_during_a_long_outage_is_found_after_it() {
    let rig = with_history(ListOrder::OldestFirst, 2).await;
    rig.reconcile_after(MINUTE).await;
    rig.gateway.on_request(|_| Some(503));
    rig.chain.mine(&usdt(1, DEPOSIT, 2));
    assert_eq!(rig.reconcile_after(3 * DAY).await.failed, 1);
    rig.gateway.on_request(|_| None);
    assert_quiet(&rig.reconcile_after(HOUR).await);
    assert_eq!(rig.credits(), ["alice 2.000000 USDT"]);
}

#[tokio::test]
async fn a_disabled_subscription_is_reported_until_it_is_switched_on() {
    let rig = Rig::with_alice("tron", "").await;
    rig.chain.subscribe(TRON_PAYER);
    let subscription = rig.chain.subscribe(TRON_DEPOSIT);
    assert_quiet(&rig.reconcile_after(HOUR).await);
    rig.chain.set_active(subscription, false);
    assert_eq!(rig.reconcile_after(HOUR).await.disabled, 1);
    assert_eq!(rig.reconcile_after(MINUTE).await.disabled, 1);
    rig.chain.set_active(subscription, true);
    assert_quiet(&rig.reconcile_after(HOUR).await);
}
