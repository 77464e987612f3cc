//! What a source asks of the provider, on a simulated clock.

use std::collections::BTreeSet;
use std::time::Duration;

use paylatch_core::pipeline::chain::records::{Watched, address_key};
use paylatch_core::pipeline::table::Slot;
use paylatch_core::ports::Clock;
use paylatch_core::rules::chain::Holder;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};

use super::rig::*;

pub const ADDRESSES: usize = 10_000;

pub fn address(number: usize) -> String {
    format!("{:#042x}", number + 1)
}

/// Writes the item that a binding writes, without the account's own, which no run reads.
pub async fn bind_all(rig: &Rig) {
    let pipeline = rig.pipeline();
    for number in 0..ADDRESSES {
        let address = address(number).parse().unwrap();
        let holder = Some(Holder::Account(format!("user-{number}").parse().unwrap()));
        let watched = Watched { holder, ..Watched::new("ethereum", &address, rig.clock.now()) };
        let mut slot = Slot::presumed_empty(address_key("ethereum", &address));
        let table = pipeline.receiver().table();
        table.update(&mut slot, |_| (Some(watched.clone()), ())).await.unwrap();
    }
}

#[tokio::test]
async fn an_idle_month_takes_under_a_fifth_of_the_smallest_plan() {
    let rig = Rig::undeployed("ethereum").await;
    // The dearest idle case: both lists have more than one page, and there are balances to check.
    for serial in 0..16 {
        rig.chain.fail(&rig.chain.mine(&usdt(serial, PAYER, 1)));
        rig.clock.advance(MINUTE);
    }
    rig.clock.advance(2 * DAY);
    let ports = rig.in_memory();
    rig.deploy_on(rig.setup(""), ports.clone()).await;
    for number in 0..3 {
        rig.bind("alice", &address(number)).await;
    }
    let pipeline = rig.pipeline_alone("test", ports);
    let end = rig.clock.now() + 31 * DAY;
    // On the first day it runs every minute, as deployed; a run between beats asks for nothing.
    let mut steps = std::iter::repeat_n(MINUTE, 24 * 60).chain(std::iter::repeat(15 * MINUTE));
    while rig.clock.now() < end {
        assert_quiet(&pipeline.reconcile(rig.deadline()).await);
        rig.clock.advance(steps.next().unwrap());
    }
    let requests = rig.gateway.take_requests().len();
    assert!(requests < 50_000 / 5);
    assert_eq!(requests, 8_928, "docs/providers/chaingateway.md gives this figure");
}

#[tokio::test]
async fn waiting_transactions_share_one_height_request() {
    let rig = Rig::undeployed("ethereum").await;
    rig.deploy_on(rig.setup(""), rig.in_memory()).await;
    rig.bind("alice", DEPOSIT).await;
    rig.reconcile_after(MINUTE).await;
    for serial in 0..40 {
        rig.post_to("chain", &rig.chain.mine(&usdt(serial, DEPOSIT, 2))).await;
    }
    rig.work().await;
    assert_eq!(rig.requests_for("/blocks/number"), 1);

    rig.reconcile_after(MINUTE).await;
    assert!(rig.gateway.take_requests().is_empty(), "none can be deep enough yet");
    assert_eq!(rig.reconcile_after(10 * MINUTE).await.resumed, 40);
    assert_eq!(rig.gateway.take_requests(), ["/ethereum/blocks/number"]);
    rig.chain.grow(64);
    rig.reconcile_after(15 * MINUTE).await;
    assert_eq!((rig.requests_for("/blocks/number"), rig.credits().len()), (1, 40));
}

#[tokio::test]
async fn runs_keep_to_their_budget_and_deadline_and_reach_all_of_ten_thousand_addresses() {
    let rig = Rig::undeployed("ethereum").await;
    let ports = rig.in_memory();
    rig.deploy_on(rig.setup(""), ports.clone()).await;
    bind_all(&rig).await;
    // Each balance takes 20 ms, so that the largest plan's share outlasts a run.
    let clock = rig.clock.clone();
    rig.gateway.on_request(move |path| {
        clock.advance(Duration::from_millis(if path.contains("/balances/") { 20 } else { 0 }));
        None
    });
    let mut reached = BTreeSet::new();
    for (plan, share) in [(50_000, 1..=1), (2_000_000, 39..=39)]
        .into_iter()
        .chain(std::iter::repeat_n((200_000_000, 2_500..=2_510), 4))
    {
        rig.deploy_on(rig.setup(&format!("requests_per_month = {plan}")), ports.clone()).await;
        rig.clock.advance(HOUR);
        let deadline = rig.deadline();
        assert_quiet(&rig.pipeline().reconcile(deadline).await);
        assert!(rig.clock.now() + Duration::from_secs(15) < deadline);
        let requests = rig.gateway.take_requests();
        let asked = requests.iter().filter_map(|path| path.strip_prefix("/ethereum/balances/"));
        let asked: Vec<String> = asked.map(|path| path[..42].into()).collect();
        assert!(share.contains(&asked.len()), "{} balances on a plan of {plan}", asked.len());
        assert_eq!(requests.len() - asked.len(), 3);
        reached.extend(asked);
    }
    assert_eq!(reached, (0..ADDRESSES).map(address).collect());
}
