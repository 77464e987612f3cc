//! `paylatch status`.

use std::collections::BTreeMap;
use std::future::ready;
use std::io;

use futures::future::{try_join_all, try_join5};
use futures::stream::{self, StreamExt, TryStreamExt};
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::SourceHealth;
use paylatch_core::pipeline::table::{Lane, List};
use paylatch_core::ports::{Clock, Entry, Index};
use paylatch_core::rfc3339;
use paylatch_core::rules::ids::Mode;
use paylatch_core::rules::time::Time;
use serde::Serialize;

use super::dead_letters::Queues;
use super::site::{Place, Site};
use super::when::with_age;
use crate::print::{line, table};

/// A count stops here, so that the answer comes quickly in the worst of incidents.
const MOST_COUNTED: usize = 10_000;

#[derive(Serialize)]
pub struct Status {
    mode: Mode,
    paused: Option<Pause>,
    /// Items whose time has come.
    backlog: usize,
    #[serde(serialize_with = "rfc3339::optional")]
    oldest_due: Option<Time>,
    /// Calls and notices that a pause has kept back.
    parked: usize,
    /// Absent for a local server, which has no dead-letter queue.
    dead_letters: Option<u64>,
    /// Whether a local server is running; absent for a stack.
    running: Option<bool>,
    #[serde(flatten)]
    lists: BTreeMap<&'static str, usize>,
    sources: Vec<SourceStatus>,
}

#[derive(Serialize)]
struct Pause {
    #[serde(serialize_with = "rfc3339::time")]
    at: Time,
    by: String,
    reason: String,
}

#[derive(Serialize)]
struct SourceStatus {
    name: String,
    provider: &'static str,
    /// Whether it has an API to reconcile against.
    reconciles: bool,
    #[serde(flatten)]
    health: SourceHealth,
}

/// How many entries these groups have up to `until`, and the earliest one's time.
async fn count(
    site: &Site,
    index: Index,
    groups: Vec<String>,
    until: Time,
) -> anyhow::Result<(usize, Option<Time>)> {
    let entries = stream::select_all(
        groups.into_iter().map(|group| site.table().entries(index, group, until)),
    );
    let add = |(count, earliest): (usize, Option<Time>), Entry { at, .. }| {
        ready(Ok((count + 1, earliest.into_iter().chain([at]).min())))
    };
    Ok(entries.take(MOST_COUNTED).try_fold((0, None), add).await?)
}

pub async fn due(
    site: &Site,
    lanes: &[Lane],
    until: Time,
) -> anyhow::Result<(usize, Option<Time>)> {
    let groups = lanes.iter().flat_map(|lane| (0..lane.shards()).map(|shard| lane.group(shard)));
    count(site, Index::Due, groups.collect(), until).await
}

pub async fn of(site: &Site) -> anyhow::Result<Status> {
    let receiver = site.operator.receiver();
    let lists = List::ALL.map(|list| async move {
        anyhow::Ok((
            list.group(),
            count(site, Index::List, vec![list.group().into()], Time::MAX).await?.0,
        ))
    });
    let sources = site.config().sources.values().map(|source| async {
        let (name, provider) = (source.name.to_string(), source.kind.name);
        let (reconciles, health) = (source.api_key.is_some(), receiver.health(source).await?);
        anyhow::Ok(SourceStatus { name, provider, reconciles, health })
    });
    let dead_letters = async {
        let Some(stack) = &site.stack else { return Ok(None) };
        Queues::of(stack)?.dead().await.map(Some)
    };
    let ((backlog, oldest_due), (parked, _), lists, sources, dead_letters) = try_join5(
        due(site, &[Lane::Work, Lane::Later], SystemClock.now()),
        due(site, &[Lane::Parked], Time::MAX),
        try_join_all(lists),
        try_join_all(sources.collect::<Vec<_>>()),
        dead_letters,
    )
    .await?;
    let paused = site.operator.paused().await?.map(|act| Pause {
        at: act.at,
        by: act.by,
        reason: act.reason,
    });
    let (mode, lists) = (site.config().mode, lists.into_iter().collect());
    let running = site.doorbell.as_ref().map(|doorbell| doorbell.queue_url().is_some());
    Ok(Status { mode, running, paused, backlog, oldest_due, parked, dead_letters, lists, sources })
}

pub async fn run(place: Place) -> anyhow::Result<()> {
    let site = place.open().await?;
    let status = of(&site).await?;
    site.output.print(&status, || tell(&site, &status))
}

fn tell(site: &Site, status: &Status) -> io::Result<()> {
    let counted =
        |count: usize| format!("{count}{}", if count >= MOST_COUNTED { " or more" } else { "" });
    let calls = status.paused.as_ref().map_or("on".into(), |Pause { at, by, reason }| {
        format!("PAUSED since {} by {by}: {reason}", with_age(Some(*at)))
    });
    let mut rows = vec![
        ("mode", status.mode.to_string()),
        ("calls to the shop", calls),
        ("backlog", counted(status.backlog)),
    ];
    rows.extend((status.running == Some(false)).then(|| ("server", "NOT RUNNING".into())));
    rows.extend(status.oldest_due.map(|at| ("oldest due", with_age(Some(at)))));
    rows.extend((status.parked > 0).then(|| ("kept back by a pause", counted(status.parked))));
    rows.extend(status.dead_letters.map(|count| ("dead letters", count.to_string())));
    rows.extend(List::ALL.map(|list| (list.group(), counted(status.lists[list.group()]))));
    table(rows.iter().map(|(label, value)| [*label, value]))?;
    line("")?;
    let head = ["SOURCE", "PROVIDER", "LAST WEBHOOK", "LAST RECONCILE", "FAILED DELIVERIES"];
    let row = |SourceStatus { name, provider, reconciles, health }: &SourceStatus| {
        let reconciled =
            if *reconciles { with_age(health.last_reconciled) } else { "has no API".into() };
        let failed = health.failed_deliveries.map_or("unknown".into(), |count| count.to_string());
        [name.clone(), provider.to_string(), with_age(health.last_webhook), reconciled, failed]
    };
    table([head.map(String::from)].into_iter().chain(status.sources.iter().map(row)))?;
    for SourceStatus { name, health, .. } in &status.sources {
        if let Some(why) = &health.listing_error {
            line(format!("{name}: the last {} listings failed: {why}", health.listing_failures))?;
        }
        if let Some(why) = &health.failed_deliveries_error {
            line(format!("{name}: its failed deliveries could not be counted: {why}"))?;
        }
    }
    if status.lists.values().any(|count| *count > 0) {
        line("")?;
        line(format!("To see what needs a person: {}", site.command("list", &[], "--attention")))?;
    }
    Ok(())
}
