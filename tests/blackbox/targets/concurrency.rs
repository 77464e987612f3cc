//! A burst of paid orders never has more calls under way than the shop allows.

use std::time::Duration;

use paylatch::standin::shop::{Answer, FULFILL};
use paylatch_core::config::FUNCTION_TIMEOUT;
use paylatch_core::pipeline::records::order_key;
use paylatch_core::rules::order::Order;

use crate::harness::{Setup, World, until};

#[tokio::test]
async fn calls_wait_for_a_free_place_and_take_no_lease_meanwhile() {
    let fulfill = format!("{}\nconcurrency = 3\ntimeout = '60s'", Setup::default().fulfill);
    let world = World::with(Setup { fulfill, ..Setup::default() }).await;
    world.shop.script(FULFILL, vec![Answer::hang(); 3]);
    let ids: Vec<String> = (0..10).map(|n| format!("o-{n}")).collect();
    for id in &ids {
        assert_eq!(world.post(&world.stableops.paid(id, "25.00")).await, 204);
    }
    let watch = async {
        until(|| world.shop.calls(FULFILL).len() >= 3).await;
        let (pipeline, mut leased) = (world.pipeline(), 0);
        for id in &ids {
            while world.status(id).await == "unknown" {}
            let slot = pipeline.receiver().table().read::<Order>(order_key(&id.parse().unwrap()));
            leased += usize::from(slot.await.unwrap().value().unwrap().is_called());
        }
        assert_eq!((leased, world.shop.calls(FULFILL).len()), (3, 3));
    };
    tokio::select! {
        () = world.work() => panic!("the worker ended although the shop hangs"),
        watched = tokio::time::timeout(Duration::from_secs(30), watch) => watched.unwrap(),
    }

    // The worker is gone. The sweep takes all ten through the same three places.
    world.reconcile_after(FUNCTION_TIMEOUT).await;
    for id in &ids {
        world.assert_fulfilled_once(id).await;
    }
}
