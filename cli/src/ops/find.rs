//! Finds whatever an id names, by keys and indexes, never by a scan.

use std::collections::BTreeSet;
use std::future::ready;

use anyhow::ensure;
use futures::future::{try_join, try_join_all};
use futures::{StreamExt, TryStreamExt};
use paylatch_core::pipeline::chain::records::{address_key, disabled_key, transaction_key};
use paylatch_core::pipeline::operator::journal_key;
use paylatch_core::pipeline::records::{Job, account_key, event_key, order_key, payment_key};
use paylatch_core::pipeline::table::List;
use paylatch_core::ports::{Index, Key};
use paylatch_core::rules::ids::{AccountId, EventId, OrderId, PaymentId, PaymentKey, TxId};
use paylatch_core::rules::time::Time;

use super::site::Site;
use super::story::{self, Story};

/// A batch of deposits can lead to thousands of orders.
const MOST_STORIES: usize = 100;
/// How many of the oldest stuck events are searched for an id that names nothing else.
const MOST_STUCK: usize = 10_000;

/// The things that `id` names, an order first. A payment may be named as `provider:id`.
pub async fn named(site: &Site, id: &str) -> anyhow::Result<Vec<(Key, Story)>> {
    let (direct, indirect) = try_join(tell(site, keys(site, id)), looked_up(site, id)).await?;
    let is_new = |key: &Key| direct.iter().all(|(known, _)| known != key);
    let indirect = tell(site, indirect.into_iter().filter(is_new).collect()).await?;
    let found: Vec<_> = direct.into_iter().chain(indirect).collect();
    if found.is_empty() { stranded(site, id).await } else { Ok(found) }
}

/// A stuck event may be of a source that is configured no more, and so have a key that we cannot guess.
async fn stranded(site: &Site, id: &str) -> anyhow::Result<Vec<(Key, Story)>> {
    let stuck = site.table().entries(Index::List, List::Stuck.group().into(), Time::MAX);
    let keys = stuck.take(MOST_STUCK).map_ok(|entry| entry.key);
    let keys =
        keys.try_filter(|key| ready(Job::of(key) == Some(Job::Event) && key.pk.ends_with(id)));
    let mut found = tell(site, keys.try_collect().await?).await?;
    found.retain(|(_, story)| story.id == id);
    Ok(found)
}

/// What `id` names, and all that this leads to: an event's payments, and their orders.
pub async fn stories(site: &Site, id: &str) -> anyhow::Result<Vec<Story>> {
    let (mut level, mut all) = (named(site, id).await?, Vec::new());
    let mut seen: BTreeSet<Key> = level.iter().map(|(key, _)| key.clone()).collect();
    while !level.is_empty() {
        let leads = level.iter().flat_map(|(_, story)| story.leads.clone());
        let leads = leads.filter(|key| seen.len() < MOST_STORIES && seen.insert(key.clone()));
        let next = tell(site, leads.collect()).await?;
        all.extend(std::mem::replace(&mut level, next).into_iter().map(|(_, story)| story));
    }
    try_join_all(all.iter_mut().map(|story| story::annotate(site, story))).await?;
    Ok(all)
}

/// As [`named`], of some `kinds`; finding none is an error.
pub async fn some(site: &Site, id: &str, kinds: &[&str]) -> anyhow::Result<Vec<(Key, Story)>> {
    let mut found = named(site, id).await?;
    found.retain(|(_, story)| kinds.contains(&story.kind));
    ensure!(!found.is_empty(), "there is no {} with the id {id}", kinds.join(" or "));
    Ok(found)
}

async fn tell(site: &Site, keys: Vec<Key>) -> anyhow::Result<Vec<(Key, Story)>> {
    let stories = try_join_all(keys.iter().map(|key| story::of(site, key))).await?;
    Ok(keys.into_iter().zip(stories).filter_map(|(key, story)| Some((key, story?))).collect())
}

/// Every key that `id` could be part of.
fn keys(site: &Site, id: &str) -> Vec<Key> {
    let mut keys = BTreeSet::from_iter(journal_key(id));
    keys.extend(AccountId::new(id).map(|id| account_key(&id)));
    if let Some((provider, Ok(id))) = id.split_once(':').map(|(name, id)| (name, id.parse())) {
        keys.insert(payment_key(&PaymentKey { provider: provider.into(), id }));
    }
    for source in site.config().sources.values() {
        keys.extend(PaymentId::new(id).map(|id| payment_key(&source.payment_key(&id))));
        if let Some((chain, Ok(address))) = source.address(id) {
            keys.insert(address_key(chain, &address));
        }
        if let Some(chain) = source.provider.chain() {
            keys.extend((chain.profile().name == id).then(|| disabled_key(id)));
            let hashes = spellings(id).into_iter().flat_map(TxId::new);
            keys.extend(hashes.map(|hash| transaction_key(chain.profile().name, &hash)));
        }
    }
    OrderId::new(id).iter().map(order_key).chain(keys).collect()
}

/// People paste a hash with or without its `0x`, in either case.
fn spellings(hash: &str) -> [String; 2] {
    let hash = hash.to_lowercase();
    let digits = hash.strip_prefix("0x").unwrap_or(&hash);
    [digits.into(), format!("0x{digits}")]
}

/// The keys that take a query: events, whose sort key varies, and aliases.
async fn looked_up(site: &Site, id: &str) -> anyhow::Result<BTreeSet<Key>> {
    let (table, Ok(event)) = (site.table(), EventId::new(id)) else { return Ok(BTreeSet::new()) };
    let events = site.config().sources.keys().map(|source| async {
        let Key { pk, .. } = event_key(source, &event, None);
        let items = site.store.partition(&format!("{}{pk}", table.prefix())).await?;
        anyhow::Ok(items.into_iter().map(move |item| Key { pk: pk.clone(), sk: item.key.sk }))
    });
    let aliases = futures::stream::select_all(spellings(id).map(|alias| table.aliased(&alias)));
    let aliases = aliases.take(MOST_STORIES).map_ok(|entry| entry.key).err_into();
    let (events, aliases): (_, Vec<Key>) =
        try_join(try_join_all(events), aliases.try_collect()).await?;
    Ok(events.into_iter().flatten().chain(aliases).collect())
}
