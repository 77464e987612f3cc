//! However its events arrive, a paid order is fulfilled once.

use paylatch::standin::shop::FULFILL;
use paylatch_core::rules::time::HOUR;

use crate::harness::World;

#[tokio::test]
async fn only_a_final_payment_fulfils() {
    let world = World::new().await;
    let id = world.stableops.create("o-1", "25.00");
    world.deliver(&world.stableops.created(&id)).await;
    for status in ["detected", "confirmed"] {
        world.deliver(&world.stableops.advance(&id, status)).await;
        assert_eq!(world.status("o-1").await, "open");
        assert_eq!(world.shop.calls(FULFILL).len(), 0);
    }
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    world.assert_fulfilled_once("o-1").await;
    assert_eq!(world.reconcile_after(HOUR).await.failed, 0);
    assert_eq!(world.shop.calls(FULFILL).len(), 1);
}
