//! What each answer of a URL target leads to.

use std::sync::Arc;
use std::time::Duration;

use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::Shop;
use paylatch::standin::shop::{Answer, FULFILL, Kind};
use paylatch_core::pipeline::Receiver;
use paylatch_core::pipeline::operator::Operator;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::{DAY, HOUR, MINUTE};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use crate::harness::{Setup, World};

const SECOND: Duration = Duration::from_secs(1);
const UNKNOWN: &str = "held outcome_unknown";

fn setup(shop: Kind, url: &str, timeout: &str) -> Setup {
    let fulfill = format!("url = '{url}'\nsecret = 'env:SHOP_SECRET'\ntimeout = '{timeout}'");
    Setup { shop, fulfill, ..Setup::default() }
}

/// Gives each answer to the first call for an order of its own, and 200 to any later one.
async fn check(shop: Kind, answers: &[Answer], status: &str, calls: usize, shipments: usize) {
    let world = World::with(Setup { shop, ..Setup::default() }).await;
    for (number, answer) in answers.iter().enumerate() {
        world.shop.script(FULFILL, [answer.clone()]);
        world.deliver(&world.stableops.paid(&format!("o-{number}"), "25.00")).await;
    }
    world.reconcile_after(DAY).await;
    for (number, answer) in answers.iter().enumerate() {
        let order = format!("o-{number}");
        let mut made = world.shop.calls(FULFILL);
        made.retain(|call| call.order_id() == order);
        let shipped = made.iter().filter(|call| call.shipped).count();
        let seen = (world.status(&order).await, made.len(), shipped);
        assert_eq!(seen, (status.into(), calls, shipments), "{shop:?} shop, {answer:?}");
        assert!(made.iter().all(|call| (call.key(), &call.body) == (made[0].key(), &made[0].body)));
    }
}

#[tokio::test]
async fn any_2xx_is_done() {
    check(Kind::Plain, &[200, 201, 202, 204].map(Answer::status), "fulfilled", 1, 1).await;
}

#[tokio::test]
async fn a_422_with_a_reason_is_a_refusal_for_good() {
    let refusal = [Answer::status(422).body(r#"{"reject": "out of stock"}"#)];
    for shop in [Kind::Idempotent, Kind::Plain] {
        check(shop, &refusal, "held rejected", 1, 0).await;
    }
}

#[tokio::test]
async fn any_other_4xx_is_not_done_and_is_retried_for_any_shop() {
    let mut answers = [400, 401, 403, 404, 410, 422, 429].map(Answer::status).to_vec();
    answers.push(Answer::status(422).body(r#"{"errors": ["a framework's own 422"]}"#));
    answers.push(Answer::status(400).body(r#"{"reject": "only a 422 may say this"}"#));
    check(Kind::Plain, &answers, "fulfilled", 2, 1).await;
}

#[tokio::test]
async fn a_doubtful_answer_is_retried_only_for_an_idempotent_shop() {
    let answers = [301, 307, 408, 409, 500, 502, 503, 504];
    let answers = answers.map(|status| Answer::status(status).having_acted());
    check(Kind::Idempotent, &answers, "fulfilled", 2, 1).await;
    check(Kind::Plain, &answers, UNKNOWN, 1, 1).await;
}

#[tokio::test]
async fn a_timeout_is_retried_only_for_an_idempotent_shop() {
    for (shop, status) in [(Kind::Idempotent, "fulfilled"), (Kind::Plain, UNKNOWN)] {
        let world = World::with(setup(shop, "{shop}/fulfill", "2s")).await;
        world.shop.script(FULFILL, [Answer::hang()]);
        world.deliver(&world.stableops.paid("o-1", "25.00")).await;
        world.deliver(&world.stableops.paid("o-1", "25.00")).await;
        world.reconcile_after(DAY).await;
        assert_eq!(world.status("o-1").await, status);
        assert_eq!(world.shop.calls(FULFILL).len(), if shop == Kind::Plain { 1 } else { 2 });
        assert_eq!(world.shop.shipments(), ["o-1"]);
    }
}

#[tokio::test]
async fn a_lost_reply_holds_a_plain_shops_order() {
    let listener = TcpListener::bind(ANY_LOOPBACK_PORT).await.unwrap();
    let url = format!("http://{}/fulfill", listener.local_addr().unwrap());
    let world = World::with(setup(Kind::Plain, &url, "10s")).await;
    let hang_up = async {
        let (stream, _) = listener.accept().await.unwrap();
        stream.peek(&mut [0]).await.unwrap();
    };
    let webhook = world.stableops.paid("o-1", "25.00");
    tokio::join!(world.deliver(&webhook), hang_up);
    assert_eq!(world.status("o-1").await, UNKNOWN);
}

#[tokio::test]
async fn no_connection_is_retried_even_for_a_plain_shop() {
    // Bound but not listening: the port is ours, and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(ANY_LOOPBACK_PORT).unwrap();
    let address = socket.local_addr().unwrap();
    let world = World::with(setup(Kind::Plain, &format!("http://{address}/fulfill"), "10s")).await;
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    world.reconcile_after(MINUTE).await;
    assert_eq!(world.status("o-1").await, "fulfilling");

    let shop = Shop::start(address, Kind::Plain, world.clock.clone()).await.unwrap();
    world.reconcile_after(MINUTE).await;
    assert_eq!(world.status("o-1").await, "fulfilled");
    assert_eq!(shop.shipments(), ["o-1"]);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let world = World::new().await;
    let elsewhere = world.shop.url("/elsewhere");
    let redirects = [302, 307].map(|status| Answer::status(status).header("location", &elsewhere));
    world.shop.script(FULFILL, redirects);
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    assert_eq!(world.status("o-1").await, "fulfilling");
    assert_eq!((world.shop.calls(FULFILL).len(), world.shop.calls("/elsewhere").len()), (2, 0));
}

#[tokio::test]
async fn retry_after_is_obeyed_in_both_forms_up_to_an_hour() {
    let world = World::new().await;
    let date = jiff::Timestamp::from_second((world.clock.now() + 10 * MINUTE).seconds()).unwrap();
    let date = date.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    let cases = [(date.as_str(), 10 * MINUTE), ("120", 2 * MINUTE), ("999999", HOUR)];
    for (number, (header, wait)) in cases.into_iter().enumerate() {
        let order = format!("o-{number}");
        world.shop.script(FULFILL, [Answer::status(429).header("retry-after", header)]);
        world.deliver(&world.stableops.paid(&order, "25.00")).await;
        world.reconcile_after(wait - SECOND).await;
        assert_eq!(world.status(&order).await, "fulfilling", "{header}");
        world.reconcile_after(SECOND).await;
        world.assert_fulfilled_once(&order).await;
    }
}

#[tokio::test]
async fn retries_slow_down_bypass_the_queue_and_end_after_three_days() {
    let world = World::new().await;
    world.shop.always(FULFILL, Answer::status(503));
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    for (calls, seconds) in [(2, 5), (3, 10), (4, 20), (5, 40)] {
        // Jitter takes off up to a quarter.
        world.reconcile_after(seconds * SECOND * 3 / 4).await;
        assert_eq!(world.shop.calls(FULFILL).len(), calls);
        world.clock.advance(seconds * SECOND / 4);
        world.pipeline().reconcile(world.deadline()).await;
        assert_eq!(world.shop.calls(FULFILL).len(), calls + 1);
        assert_eq!(world.take_messages().await, [""; 0]);
    }
    world.reconcile_after(3 * DAY - HOUR).await;
    assert_eq!(world.status("o-1").await, "fulfilling");
    assert_eq!(world.reconcile_after(HOUR).await.held, 1);
    assert_eq!(world.status("o-1").await, "held gave_up");
    let calls = world.shop.calls(FULFILL).len();
    world.reconcile_after(DAY).await;
    assert_eq!(world.shop.calls(FULFILL).len(), calls);
}

#[tokio::test]
async fn a_pause_does_not_use_up_the_days_of_retries() {
    let world = World::new().await;
    world.shop.always(FULFILL, Answer::status(503));
    world.deliver(&world.stableops.paid("o-1", "25.00")).await;
    let config = Setup::default().toml(&world.stableops, &world.shop).parse().unwrap();
    let operator = Operator::new(Receiver::new(Arc::new(config), world.ports()));
    for (paused, wait) in [(true, 4 * DAY), (false, HOUR)] {
        operator.set_paused(paused, &operator.act("ann", "outage").unwrap()).await.unwrap();
        world.reconcile_after(wait).await;
    }
    assert_eq!(world.shop.calls(FULFILL).len(), 3);
    assert_eq!(world.status("o-1").await, "fulfilling");
    world.reconcile_after(3 * DAY).await;
    assert_eq!(world.status("o-1").await, "held gave_up");
}

#[tokio::test]
async fn the_message_is_frozen_at_the_first_attempt_and_signed_afresh() {
    let world = World::new().await;
    world.shop.script(FULFILL, [Answer::status(500), Answer::status(500)]);
    let id = world.stableops.create("o-1", "25.00");
    world.stableops.edit(&id, |order| order["amount"] = "25.000003".into());
    world.deliver(&world.stableops.advance(&id, "finalized")).await;
    world.deliver(&world.stableops.paid("o-1", "7.00")).await;
    world.reconcile_after(HOUR).await;

    let [first, _, last] = &world.shop.calls(FULFILL)[..] else { panic!("not three calls") };
    assert_eq!((last.status, &last.body), (200, &first.body));
    assert_eq!(last.header("webhook-timestamp"), world.clock.now().seconds().to_string());
    assert_eq!(last.header("idempotency-key"), first.key());
    assert_eq!(last.message["type"], "order.fulfill");
    let data = &last.message["data"];
    let shown = ["key", "mode", "order_id", "status", "amount", "currency"].map(|f| &data[f]);
    assert_eq!(json!(shown), json!([first.key(), "test", "o-1", "fulfilling", "25.00", "USDC"]));
    assert_eq!(data["payments"][0]["refs"]["merchant_order_id"], format!("attempt-{id}"));
    assert_eq!(world.order("o-1").await["amount"], "32.00");
}
