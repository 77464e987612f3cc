//! An interleaving whose harm the auditor cannot see: it only lets calls to an idempotent shop
//! overlap, which a lease that runs out may do anyway.

use std::time::Duration;

use paylatch_core::rules::ids::OrderId;
use paylatch_core::rules::order::{Context, Order};
use paylatch_core::rules::outbox::{Failure, Outcome, Owner};
use paylatch_core::rules::snapshot::Snapshot;
use paylatch_core::rules::time::{MINUTE, Time};
use paylatch_core::rules::verdict::Policies;

#[test]
fn a_caller_that_wakes_late_does_not_end_its_successors_lease() {
    let (sleeper, successor, timeout) = (Owner(1), Owner(2), Duration::from_secs(10));
    let (began, policies) = (Time::from_seconds(0), &Policies::default());
    let later = Context { now: began + MINUTE, policies, idempotent: true, notify: false };
    let mut order = Order::new(OrderId::new("order-1").unwrap(), began);
    order.lease(sleeper, timeout, began, |_| "body".into());
    order.review(&Snapshot::of(&order), later);
    order.lease(successor, timeout, later.now, |_| "another body".into());

    order.settle(sleeper, &Outcome::NotDone(Failure::new("connection refused")), later);

    assert_eq!(order.call_of(sleeper), None);
    assert_eq!(order.call_of(successor).map(|(body, _)| body), Some("body"));
}
