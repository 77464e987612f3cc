//! The things that go wrong, one order each.

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;
use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use serde_json::json;

use super::stage::{Scene, USDT};
use crate::standin::chaingateway::Transaction;
use crate::standin::shop::{Answer, FULFILL};
use crate::standin::stableops::sign;

pub struct Story {
    pub title: &'static str,
    /// Whether the order ends up paid in full, and so must ship.
    pub is_paid: bool,
    pub act: for<'a> fn(&'a mut Scene<'_>) -> LocalBoxFuture<'a, Result<()>>,
}

pub const ALL: &[Story] = &[
    Story {
        title: "The same webhook arrives three times",
        is_paid: true,
        act: |scene| Box::pin(duplicates(scene)),
    },
    Story {
        title: "Webhooks arrive in reverse order",
        is_paid: true,
        act: |scene| Box::pin(reordering(scene)),
    },
    Story {
        title: "Someone forges a webhook for an unpaid order",
        is_paid: false,
        act: |scene| Box::pin(forgery(scene)),
    },
    Story {
        title: "The customer pays twice for one order",
        is_paid: true,
        act: |scene| Box::pin(two_attempts(scene)),
    },
    Story {
        title: "The customer pays too little, then the rest",
        is_paid: true,
        act: |scene| Box::pin(top_up(scene)),
    },
    Story {
        title: "The shop refuses all calls for a while",
        is_paid: true,
        act: |scene| Box::pin(outage(scene)),
    },
    Story {
        title: "The webhook is lost",
        is_paid: true,
        act: |scene| Box::pin(lost_webhook(scene)),
    },
    Story {
        title: "A chain deposit is reorged away, then mined again",
        is_paid: true,
        act: |scene| Box::pin(reorged_deposit(scene)),
    },
];

async fn duplicates(scene: &mut Scene<'_>) -> Result<()> {
    let finalized = scene.provider.paid(&scene.order, "25.00");
    scene.send(&[&finalized, &finalized, &finalized]).await
}

async fn reordering(scene: &mut Scene<'_>) -> Result<()> {
    let payment = scene.provider.create(&scene.order, "12.50");
    let [detected, confirmed, finalized] = scene.provider.pay(&payment);
    scene.send(&[&finalized, &confirmed, &detected]).await?;
    let order = scene.record().await?.order;
    ensure!(order["payments"][0]["state"] == "final", "a late event undid a final payment");
    Ok(())
}

async fn forgery(scene: &mut Scene<'_>) -> Result<()> {
    let payment = scene.provider.create(&scene.order, "999.00");
    scene.send(&[&scene.provider.created(&payment)]).await?;
    let lie = scene.provider.event("payment.finalized", &json!({ "payment_order_id": payment }));
    scene.forge(&sign(&lie, "whsec_a_guess", SystemClock.now())).await
}

async fn two_attempts(scene: &mut Scene<'_>) -> Result<()> {
    for _ in 0..2 {
        scene.send(&[&scene.provider.paid(&scene.order, "60.00")]).await?;
    }
    let order = scene.record().await?.order;
    ensure!(order["surplus"] == "60.00", "the second payment does not show as surplus");
    Ok(())
}

async fn top_up(scene: &mut Scene<'_>) -> Result<()> {
    scene.register("40.00").await?;
    scene.send(&[&scene.provider.paid(&scene.order, "30.00")]).await?;
    scene.await_status("held (underpaid)").await?;
    scene.send(&[&scene.provider.paid(&scene.order, "10.00")]).await
}

/// A 429 says that nothing was done. After a 5xx, only an idempotent shop would be called again.
async fn outage(scene: &mut Scene<'_>) -> Result<()> {
    scene.shop.script(FULFILL, [Answer::status(429), Answer::status(429)]);
    scene.send(&[&scene.provider.paid(&scene.order, "8.00")]).await
}

async fn lost_webhook(scene: &mut Scene<'_>) -> Result<()> {
    scene.lose(&scene.provider.paid(&scene.order, "75.00"));
    scene.await_status("fulfilled").await
}

async fn reorged_deposit(scene: &mut Scene<'_>) -> Result<()> {
    let [payer, address] = ["b0", "a1"].map(|byte| format!("0x{}", byte.repeat(20)));
    let deposit = Transaction::evm_token(1, USDT, &payer, &address, 250_000_000);
    scene.order = format!("ethereum:{}:0", deposit.id);
    scene.bind("alice", &address).await?;
    let webhook = scene.on_chain("mines 250 USDT to alice's address").mine(&deposit);
    scene.notify(&webhook).await?;
    scene.await_status("open").await?;
    scene.on_chain("drops that block, and nobody says so").reorg(&deposit);
    scene.await_status("closed").await?;
    let webhook = scene.on_chain("mines the transfer again").mine(&deposit);
    scene.notify(&webhook).await?;
    scene.await_status("open").await?;
    scene.on_chain("grows by 63 blocks").grow(63);
    scene.await_status("fulfilled").await
}
