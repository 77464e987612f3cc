//! Bad input is refused by name; odd but valid ids work.

use paylatch::standin::shop::FULFILL;
use serde_json::{Value, json};

use super::{cancel, put, register, usdc};
use crate::harness::World;

async fn assert_refused(
    world: &World,
    (id, body): (&str, impl ToString),
    status: u16,
    field: &str,
) {
    world.store.take_writes();
    let response = put(world, id, body.to_string(), None).await;
    let answer: Value = serde_json::from_str(response.body()).unwrap();
    let got = (response.status().as_u16(), answer["field"].as_str());
    assert_eq!(got, (status, Some(field)), "{id} {:.200}", body.to_string());
    assert!(answer["error"].as_str().unwrap().starts_with(field));
    assert!(world.store.take_writes().is_empty());
}

#[tokio::test]
async fn a_bad_price_is_refused_by_name() {
    let world = World::new().await;
    let huge = "9".repeat(78);
    let amounts =
        ["", "abc", "1,00", "1e3", ".5", "5.", " 5", "+5", "-5", "-0", "NaN", "５", "1.001", &huge];
    let amounts = amounts.map(Value::from).into_iter().chain([json!(25), json!(0.1), json!([])]);
    let bad_amounts =
        amounts.map(|amount| (json!({ "amount": amount, "currency": "USD" }), ".amount"));
    let others = [
        (json!({ "amount": "1.5", "currency": "JPY" }), ".amount"),
        (json!({ "amount": "1.0000001", "currency": "USDC" }), ".amount"),
        (json!({ "amount": "1" }), ".currency"),
        (json!({ "amount": "1", "currency": "ZZZ" }), ".currency"),
        (json!({ "amount": "1", "currency": "USDC/USDT" }), ".currency"),
        (json!({ "currency": "" }), ".currency"),
        (json!({ "source": "nowhere" }), ".source"),
        (json!({ "ammount": "1" }), ".ammount"),
        (json!("25 USD"), ""),
    ];
    for (entry, field) in bad_amounts.chain(others) {
        let body = json!({ "accept": [{}, entry] });
        assert_refused(&world, ("o-1", body), 400, &format!("accept[1]{field}")).await;
    }
    assert_eq!(world.status("o-1").await, "unknown");
}

#[tokio::test]
async fn a_bad_body_id_or_header_is_refused_by_name() {
    let world = World::new().await;
    let with = |key: &str, value: Value| json!({ "accept": [{}], key: value }).to_string();
    let note = |bytes: usize| json!({ "note": "x".repeat(bytes) });
    let bodies = [
        (String::new(), "body"),
        ("[]".into(), "body"),
        ("{}".into(), "accept"),
        (with("accept", json!([])), "accept"),
        (with("accept", vec![json!({}); 17].into()), "accept"),
        (with("expires_at", "2027-01-01T00:00:00".into()), "expires_at"),
        (with("expires_at", 1_800_000_000.into()), "expires_at"),
        (with("metadata", "text".into()), "metadata"),
        (with("metadata", note(4086)), "metadata"),
        (with("expiry", "soon".into()), "expiry"),
    ];
    for (body, field) in bodies {
        assert_refused(&world, ("o-1", body), 400, field).await;
    }
    assert_refused(&world, ("o-1", with("metadata", note(70_000))), 413, "body").await;
    for id in ["", "%20", "a%0Ab", "%FF", &"x".repeat(257), &"%C3%A9".repeat(129)] {
        assert_refused(&world, (id, usdc("25")), 400, "order_id").await;
    }
    let response = put(&world, "o-1", usdc("25"), Some("latest")).await;
    assert!(response.status() == 400 && response.body().contains("If-Match"));
    assert_eq!(put(&world, "o-1", with("metadata", note(4085)), None).await.status(), 200);
}

#[tokio::test]
async fn odd_ids_work_from_registration_to_the_shop() {
    let world = World::new().await;
    let longest = "x".repeat(256);
    let ids = [
        ("2027/01/17", "2027%2F01%2F17"),
        ("a/b", "a/b"),
        ("a/cancel", "a%2Fcancel"),
        ("order #1 + tip?", "order%20%231%20+%20tip%3F"),
        ("注文-é", "%E6%B3%A8%E6%96%87-%C3%A9"),
        ("100%41", "100%2541"),
        (&longest, &longest),
    ];
    for (id, encoded) in ids {
        register(&world, encoded, &usdc("25")).await;
        world.deliver(&world.stableops.paid(id, "20.00")).await;
        assert_eq!(world.status(encoded).await, "held underpaid", "{id}");
        world.deliver(&world.stableops.paid(id, "5.00")).await;
        assert_eq!(world.order(encoded).await["order_id"], id);
        assert_eq!(cancel(&world, encoded).await, 409, "{id}");
    }
    assert_eq!(world.shop.shipments(), ids.map(|(id, _)| id));
}

#[tokio::test]
async fn a_number_and_its_digits_as_text_are_one_order() {
    let world = World::new().await;
    // No 64-bit float can hold it.
    let id = "9007199254740993";
    register(&world, id, &usdc("25")).await;
    let numeric = world.stableops.create("", "20.00");
    let number: u64 = id.parse().unwrap();
    world.stableops.edit(&numeric, |order| order["metadata"]["order_id"] = number.into());
    world.deliver(&world.stableops.pay(&numeric)[2]).await;
    world.deliver(&world.stableops.paid(id, "5.00")).await;
    world.assert_fulfilled_once(id).await;
    assert_eq!(world.shop.calls(FULFILL)[0].message["data"]["amount"], "25.00");
}
