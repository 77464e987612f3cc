//! `replay` and `reconcile`.

use std::time::{Duration, Instant};

use paylatch::standin::shop::{Answer, FULFILL};
use paylatch::standin::stableops::{ENDPOINT, Fault};
use paylatch_core::rules::time::{DAY, HOUR};

use super::desk::{Desk, FORWARD, chatty, each, header, plain};

#[tokio::test]
async fn given_up_orders_are_previewed_and_then_replayed_no_faster_than_asked() {
    let desk = Desk::with(plain(), 5 * DAY).await;
    desk.pay("done", "25.00").await;
    desk.shop.always(FULFILL, Answer::status(404));
    for id in ["a", "b", "c", "d", "e"] {
        desk.pay(id, "25.00").await;
    }
    desk.run("show a").await.says("a call to the shop failed");
    assert_eq!(desk.reconcile_after(4 * DAY).await.held, 5);
    desk.shop.always(FULFILL, Answer::status(200));
    let before = desk.versions().await;
    assert_eq!(each(&desk.json("replay --gave-up").await, "result"), ["preview"; 5]);
    desk.run("replay --gave-up --reason r").await.says("This is a preview");
    desk.run("replay --gave-up --apply").await.fails("--reason");
    desk.run("replay done --apply --reason r").await.fails("was not given up");
    assert_eq!(desk.versions().await, before);

    desk.follow("a", "To call the shop again").await;
    desk.change("replay b --apply").await;
    assert_eq!(desk.shipped(), ["a", "b", "done"]);
    let began = Instant::now();
    assert!(desk.change("replay --gave-up --rate 1 --apply").await.contains("Replayed 3"));
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(desk.shipped(), ["a", "b", "c", "d", "done", "e"]);
}

#[tokio::test]
async fn replayed_events_finish_what_was_stuck_and_ship_nothing_twice() {
    let desk = Desk::with(chatty(), DAY).await;
    desk.pay("done", "25.00").await;
    desk.hear_app("e-1").await;
    desk.stableops.fail(Some(Fault::Forbidden));
    let stuck = ["a", "b"].map(|id| desk.stableops.paid(id, "25.00"));
    for webhook in &stuck {
        desk.deliver(webhook).await;
    }
    for _ in 0..6 {
        desk.reconcile_after(HOUR).await;
    }
    assert_eq!(each(&desk.json("list --stuck").await, "status"), ["failing"; 2]);
    desk.stableops.fail(None);
    desk.follow(header(&stuck[0], "x-delivery-id"), "Once the cause is fixed").await;
    assert_eq!(desk.shipped(), ["a", "done"]);
    desk.change("replay --stuck --apply").await;

    let said = desk.change("replay --events --since 2d --source usdc --apply").await;
    assert!(said.contains("Replayed 3") && desk.shop.calls(FORWARD).len() == 1);
    desk.change("replay e-1 --apply").await;
    let forwarded = desk.shop.calls(FORWARD);
    assert_eq!(forwarded[0].key(), forwarded[1].key());
    assert_eq!(desk.sweep().await.stuck, 0);
    assert_eq!(desk.shipped(), ["a", "b", "done"]);
    desk.run("replay --stuck --source usd").await.fails("use one of app, usdc");
}

#[tokio::test]
async fn the_provider_is_asked_for_its_dead_letters_and_for_what_no_webhook_brought() {
    let desk = Desk::new().await;
    let letter = desk.stableops.give_up(ENDPOINT, &desk.stableops.paid("dead", "25.00"));
    assert_eq!(each(&desk.json("replay --provider usdc").await, "id"), [&letter]);
    desk.change("replay --provider usdc --apply").await;
    for webhook in desk.stableops.take_replayed() {
        desk.deliver(&webhook).await;
    }
    assert_eq!(desk.shipped(), ["dead"]);

    desk.ask("lost", "25").await;
    let lost = desk.stableops.create("lost", "25.00");
    desk.stableops.pay(&lost);
    assert_eq!(each(&desk.json("reconcile --dry-run").await, "id"), [&lost]);
    desk.follow("lost", "To ask the providers now").await;
    assert!(desk.change("reconcile --since 1d").await.contains("nothing new"));
    assert_eq!(desk.shipped(), ["dead", "lost"]);
    desk.stableops.fail(Some(Fault::Forbidden));
    desk.run("reconcile --reason r").await.fails("403");
}
