//! `paylatch replay`. It changes nothing without `--apply`.

use std::future::ready;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use paylatch_core::pipeline::operator::Denied;
use paylatch_core::pipeline::records::Event;
use paylatch_core::ports::Key;
use paylatch_core::providers::FailedDelivery;
use paylatch_core::rules::act::Act;
use paylatch_core::rules::order::Ruling;
use paylatch_core::rules::time::Time;
use paylatch_core::rules::verdict::Hold;
use serde::Serialize;
use tokio::time::MissedTickBehavior;

use super::dead_letters::Queues;
use super::find;
use super::list::Filter;
use super::site::{Place, Site};
use super::story::{self, Story};
use super::when::{self, Span};
use crate::print::{Progress, line, table};

/// One replay takes this many at most, so that its preview fits in memory.
const MOST: usize = 100_000;
const PREVIEW_ROWS: usize = 20;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["ids", "stuck", "events", "gave_up", "dead_letters", "provider"]))]
pub struct Options {
    /// Events, by their id or their delivery's, transactions, and given-up orders
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Events and transactions that cannot be read, or keep failing
    #[arg(long)]
    stuck: bool,
    /// Every stored event from --since on, finished ones too; forwarded ones are sent again
    #[arg(long, requires = "since")]
    events: bool,
    /// Orders whose calls to the shop failed for three days
    #[arg(long)]
    gave_up: bool,
    /// The messages in the stack's dead-letter queue
    #[arg(long, conflicts_with_all = ["since", "until"])]
    dead_letters: bool,
    /// The webhooks that this source's provider gave up on; it is asked to send them again
    #[arg(long, value_name = "SOURCE")]
    provider: Option<String>,
    /// Only this source's events
    #[arg(long, value_name = "NAME", conflicts_with_all = ["gave_up", "dead_letters", "provider"])]
    source: Option<String>,
    #[command(flatten)]
    span: Span,
    /// Do it; without this, only show what would be replayed
    #[arg(long, requires = "reason")]
    apply: bool,
    /// Why; it is recorded with your name and the time
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// How many to replay each second, at most
    #[arg(long, value_name = "N", default_value = "10")]
    rate: NonZeroU32,
    #[command(flatten)]
    place: Place,
}

/// One thing to replay.
#[derive(Serialize)]
struct Candidate {
    kind: &'static str,
    id: String,
    #[serde(serialize_with = "paylatch_core::rfc3339::optional")]
    at: Option<Time>,
    why: String,
    /// `preview`, `replayed`, or `skipped` if it had moved on by then.
    result: &'static str,
    #[serde(skip)]
    key: Option<Key>,
}

impl Candidate {
    fn new(kind: &'static str, id: String, at: Option<Time>, why: String) -> Self {
        Self { kind, id, at, why, result: "preview", key: None }
    }
}

impl Options {
    fn candidate(&self, (key, story): (Key, Story)) -> Option<Candidate> {
        let is_from = |source: &String| {
            let mut watchers = story.details["sources"].as_array().into_iter().flatten();
            story.details["source"] == *source || watchers.any(|name| name == source)
        };
        let is_wanted = self.source.as_ref().is_none_or(is_from)
            && self.span.holds(story.at)
            && story.details["gap"] != true;
        let Story { kind, id, at, why, .. } = story;
        is_wanted.then(|| Candidate { key: Some(key), ..Candidate::new(kind, id, Some(at), why) })
    }

    async fn candidates(&self, site: &Site) -> anyhow::Result<Vec<Candidate>> {
        self.source.as_deref().map(|name| site.source(name)).transpose()?;
        let mut all = Vec::new();
        if self.dead_letters
            && let Some(stack) = &site.stack
        {
            let count = Queues::of(stack)?.dead().await?;
            let letter = |n| {
                Candidate::new("dead letter", format!("{n}"), None, "It failed five times.".into())
            };
            all.extend((1..=count).take(MOST).map(letter));
        }
        if let Some(name) = &self.provider {
            let failed = site.operator.pipeline().failed_deliveries(site.source(name)?).await?;
            let failed = failed.with_context(|| {
                format!(
                    "{name}'s provider does not list failed deliveries; use `paylatch reconcile`"
                )
            })?;
            let failed = failed.into_iter().filter(|one| self.span.holds(one.failed_at));
            all.extend(failed.map(|FailedDelivery { id, failed_at, kind, about, endpoint }| {
                let told =
                    [kind, about, endpoint].into_iter().flatten().collect::<Vec<_>>().join(" ");
                Candidate::new("delivery", id, Some(failed_at), told)
            }));
        }
        for id in &self.ids {
            let mut found = find::some(site, id, &["event", "transaction", "order"]).await?;
            found.retain(|(_, story)| story.kind != "order" || story.hold == Some(Hold::GaveUp));
            let show = site.command("show", &[id], "");
            ensure!(!found.is_empty(), "order {id} was not given up; `{show}` says what to do");
            all.extend(found.into_iter().filter_map(|found| self.candidate(found)));
        }
        let hold = self.gave_up.then_some(Hold::GaveUp);
        let filter = Filter { stuck: self.stuck, hold, ..Filter::default() };
        let mut stories = if self.events {
            let tell = |(key, event): (Key, Event)| (key, story::event(site, &event));
            site.scan(&["event"])
                .and_then(move |item| ready(site.table().open(item).map(tell).map_err(Into::into)))
                .boxed()
        } else if self.stuck || self.gave_up {
            filter.stories(site)
        } else {
            return Ok(all);
        };
        while let Some(found) = stories.try_next().await? {
            all.extend(self.candidate(found));
            ensure!(
                all.len() <= MOST,
                "more than {MOST} match; narrow it with --since and --until"
            );
        }
        all.sort_by_key(|candidate| candidate.at);
        Ok(all)
    }

    /// Says whether it was replayed.
    async fn replay(&self, site: &Site, one: &Candidate, act: &Act) -> anyhow::Result<bool> {
        let operator = &site.operator;
        let result = match (&one.key, &self.provider, &site.stack) {
            (Some(_), ..) if one.kind == "order" => {
                operator.rule(&one.id.parse()?, Ruling::Retry, None, act).await.map(drop)
            }
            (Some(key), ..) => operator.replay(key).await,
            (_, Some(name), _) => {
                Ok(operator.pipeline().redeliver(site.source(name)?, &one.id).await?)
            }
            (.., Some(stack)) => return Queues::of(stack)?.revive().await,
            _ => bail!("a local server has no dead letters"),
        };
        match result {
            Err(Denied::Fault(fault)) => Err(fault.into()),
            result => Ok(result.is_ok()),
        }
    }

    async fn apply(&self, site: &Site, all: &mut [Candidate], act: &Act) -> anyhow::Result<()> {
        let mut ticks = tokio::time::interval(
            (Duration::from_secs(1) / self.rate.get()).max(Duration::from_micros(1)),
        );
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut progress = Progress::new(format!("of {} replayed", all.len()));
        for (done, one) in all.iter_mut().enumerate() {
            ticks.tick().await;
            let stopped = || {
                format!(
                    "stopped at {} {}, after {done}; it is safe to run this again",
                    one.kind, one.id
                )
            };
            let is_replayed = self.replay(site, one, act).await.with_context(stopped)?;
            one.result = if is_replayed { "replayed" } else { "skipped" };
            progress.add(1);
        }
        Ok(())
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    options.span.check()?;
    let site = options.place.open().await?;
    let mut all = options.candidates(&site).await?;
    if let (true, Some(reason), Some(first)) = (options.apply, &options.reason, all.first()) {
        let act = site.act(reason).await?;
        let command = format!("replay of {}, from {} {}", all.len(), first.kind, first.id);
        site.operator.journalled(&act, command, options.apply(&site, &mut all, &act)).await?;
    }
    site.output.print(&all, || {
        let row = |one: &Candidate| [one.at.map(when::shown).unwrap_or_default(), one.kind.into(), one.id.clone(), one.why.clone()];
        table(all.iter().take(PREVIEW_ROWS).map(row))?;
        if all.len() > PREVIEW_ROWS {
            line(format!("and {} more; --json shows all.", all.len() - PREVIEW_ROWS))?;
        }
        let replayed = all.iter().filter(|one| one.result == "replayed").count();
        line(match all.len() {
            0 => "There is nothing to replay.".into(),
            count if options.apply => format!("Replayed {replayed}; {} had moved on.", count - replayed),
            count => format!(
                "This is a preview: {count} would be replayed, {} a second. Add --apply --reason 'WHY' to do it.",
                options.rate
            ),
        })
    })
}
