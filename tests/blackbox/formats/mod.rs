//! What each format stored, kept in `tests/formats/`, must open for ever.

mod data_set;
mod deployment;
mod record;

use std::collections::BTreeSet;
use std::sync::Arc;

use paylatch::standin::shop::FULFILL;
use paylatch_core::local::MemoryStore;
use paylatch_core::pipeline::chain::records::{Disabled, Height, Transaction, Waiting, Watched};
use paylatch_core::pipeline::operator::JournalEntry;
use paylatch_core::pipeline::published_config;
use paylatch_core::pipeline::records::{Event, Followed};
use paylatch_core::pipeline::table::{FORMAT, Record, Slot, Table};
use paylatch_core::ports::{Item, Key, Store};
use paylatch_core::rules::account::Account;
use paylatch_core::rules::ids::Mode;
use paylatch_core::rules::ledger::Page;
use paylatch_core::rules::order::Order;
use paylatch_core::rules::time::HOUR;
use serde_json::Value;

use self::data_set::DataSet;
use self::deployment::{Deployment, FORWARD};
use crate::chain::rig::{DEPOSIT, usdt};
use crate::harness::logs;
use crate::references::ask;

/// The kinds whose types the pipeline keeps to itself. Carrying on has it read each of them.
const PRIVATE: [&str; 9] =
    ["checkpoint", "config", "heard", "home", "judged-by", "newest", "pause", "starts", "wanted"];

/// So that the sources' starts and policies are written again.
const NEW_SOURCE: &str = "[sources.added]
    provider = 'probo'
    secrets = ['env:SENDER']
    forward = { url = '{shop}/added', secret = 'env:SHOP_SECRET' }";

fn kind(key: &Key) -> &str {
    let name = if key.sk.contains('#') { &key.sk } else { key.pk.trim_start_matches("test#") };
    name.split('#').next().unwrap()
}

fn document(item: &Item) -> Value {
    serde_json::from_str(&item.document).unwrap()
}

/// Whether `new` has all the fields of `old`, with values that `same` accepts.
fn keeps(new: &Value, old: &Value, same: fn(&Value, &Value) -> bool) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| keeps(new, old, same)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() >= old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old, same))
        }
        _ => same(new, old),
    }
}

async fn written_back<R: Record>(site: &Deployment, item: &Item) -> Item {
    let key = Key { pk: item.key.pk.replacen("test#", "", 1), sk: item.key.sk.clone() };
    let read = site.pipeline().receiver().table().read::<R>(key.clone()).await.unwrap();
    let copy = Arc::new(MemoryStore::default());
    let table = Table::new(copy.clone(), site.clock.clone(), Mode::Test);
    table.update(&mut Slot::presumed_empty(key), |_| (read.value().cloned(), ())).await.unwrap();
    copy.get(&item.key).await.unwrap().unwrap()
}

#[tokio::test]
async fn every_item_is_written_back_whole() {
    for format in 1..=FORMAT {
        let site = Deployment::new().await;
        for old in DataSet::read(format).load(&site).await {
            let new = match kind(&old.key) {
                "account" => written_back::<Account>(&site, &old).await,
                "address" => written_back::<Watched>(&site, &old).await,
                "disabled" => written_back::<Disabled>(&site, &old).await,
                "event" => written_back::<Event>(&site, &old).await,
                "height" => written_back::<Height>(&site, &old).await,
                "journal" => written_back::<JournalEntry>(&site, &old).await,
                "order" => written_back::<Order>(&site, &old).await,
                "page" => written_back::<Page>(&site, &old).await,
                "payment" => written_back::<Followed>(&site, &old).await,
                "tx" => written_back::<Transaction>(&site, &old).await,
                "waiting" => written_back::<Waiting>(&site, &old).await,
                kind if PRIVATE.contains(&kind) => continue,
                kind => panic!("say here how to read an item of the kind {kind}"),
            };
            assert!(keeps(&document(&new), &document(&old), Value::eq), "{old:?} became {new:?}");
            let places = |item: Item| (item.key, item.due, item.list, item.alias, item.expires);
            assert_eq!(places(new), places(old));
        }
    }
}

#[tokio::test]
async fn the_pipeline_carries_on_from_each_format() {
    for format in 1..=FORMAT {
        let (site, set) = (Deployment::new().await, DataSet::read(format));
        let items = set.load(&site).await;
        let config = published_config(site.store.clone(), site.clock.clone()).await.unwrap();
        assert!(config.unwrap().contains("[sources.bank]"));
        site.redeploy(NEW_SOURCE).await;
        let pause = site.pipeline().receiver().paused().await.unwrap().unwrap();
        assert_eq!(serde_json::to_value(&pause).unwrap(), stored(&items, "pause")["paused"]);
        site.operator().set_paused(false, &site.act()).await.unwrap();

        assert_eq!(site.pipeline().work(&[set.message.get()], site.deadline()).await, [true]);
        assert_eq!(site.shop.shipments(), ["queued"]);
        for order in ["shipped", "imported", "paged", "rejected"] {
            site.wire(&format!("again_{order}"), order, 4200).await;
        }
        site.wire("another", "unregistered", 1).await;
        ask(&site, "unregistered").await;
        site.news("older", "2020-01-01T00:00:00Z").await;
        site.news("newer", "2020-01-03T00:00:00Z").await;
        site.pay(&usdt(500, DEPOSIT, 5)).await;
        site.finalize().await;
        site.reconcile_after(HOUR).await;

        let mut shipped = site.shop.shipments();
        shipped.retain(|order| !order.starts_with("ethereum:"));
        shipped.sort();
        assert_eq!(shipped, ["parked", "queued", "retrying", "unregistered"]);
        assert_eq!(site.credits(), ["alice 5.000000 USDT"]);
        assert_eq!(site.status("leased").await, "held outcome_unknown");
        assert_eq!(site.order("paged").await["amount"], "84.40");
        assert_eq!(site.shop.calls(FORWARD)[0].message["data"]["superseded"], true);
        let retry = site.shop.calls(FULFILL).into_iter().find(|c| c.order_id() == "retrying");
        assert_eq!(retry.unwrap().body, set.first_attempt.get());
        assert!(!logs::captured().contains("damaged"), "{}", logs::captured());

        assert!(site.pause_as("copy").await.unwrap().reason.contains("restored from original"));

        let mut rewritten = BTreeSet::new();
        for old in items.iter().filter(|old| PRIVATE.contains(&kind(&old.key))) {
            let new = site.store.get(&old.key).await.unwrap().unwrap();
            rewritten.extend((new.version != old.version).then(|| kind(&old.key)));
            let is_whole = keeps(&document(&new), &document(old), |_, _| true);
            assert!(is_whole || kind(&old.key) == "pause", "{old:?} became {new:?}");
        }
        assert_eq!(Vec::from_iter(rewritten), PRIVATE);
    }
}

fn stored(items: &[Item], wanted: &str) -> Value {
    document(items.iter().find(|item| kind(&item.key) == wanted).unwrap())
}
