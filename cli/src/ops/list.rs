//! `paylatch list`. What needs a person is read from an index; other orders take a scan.

use std::collections::BTreeMap;
use std::future::ready;
use std::io;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use paylatch_core::pipeline::operator::JOURNAL;
use paylatch_core::pipeline::records::Job;
use paylatch_core::pipeline::table::List;
use paylatch_core::ports::{Index, Key};
use paylatch_core::rules::order::{Order, Status};
use paylatch_core::rules::time::Time;
use paylatch_core::rules::verdict::Hold;
use serde::de::DeserializeOwned;

use super::site::{Place, Site};
use super::story::{self, Story};
use super::when::{self, Span};
use crate::print::{JsonArray, Progress, line, table};

const READS_AT_ONCE: usize = 32;
const TABLE_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    filter: Filter,
    /// Show only the latest N [default: 100 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    place: Place,
}

#[derive(Default, clap::Args)]
#[command(group = clap::ArgGroup::new("list").args(["unmatched", "reversed", "surplus", "stuck", "attention", "actions"]).multiple(true).conflicts_with_all(["status", "hold"]))]
pub struct Filter {
    /// Orders that are open, fulfilling, fulfilled, held, closed or reversed
    #[arg(long, value_parser = word::<Status>)]
    pub status: Option<Status>,
    /// Orders held for this reason, such as underpaid or outcome_unknown
    #[arg(long, value_name = "REASON", value_parser = word::<Hold>)]
    pub hold: Option<Hold>,
    /// Final payments that name no order
    #[arg(long)]
    pub unmatched: bool,
    /// Reversed orders that have not been dismissed
    #[arg(long)]
    pub reversed: bool,
    /// Fulfilled orders that were paid too much
    #[arg(long)]
    pub surplus: bool,
    /// Events and transactions that cannot be read, or keep failing
    #[arg(long)]
    pub stuck: bool,
    /// Everything that needs a person
    #[arg(long)]
    pub attention: bool,
    /// Operators' changes: who, when and why
    #[arg(long, conflicts_with_all = ["unmatched", "reversed", "surplus", "stuck", "attention"])]
    pub actions: bool,
    #[command(flatten)]
    pub span: Span,
}

fn word<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.to_lowercase().replace('-', "_").into())
}

impl Filter {
    /// The indexed lists that hold all that is wanted, if any do.
    fn lists(&self) -> Vec<List> {
        let is_wanted = |list: &List| match list {
            _ if self.attention => true,
            List::Held => self.hold.is_some() || self.status == Some(Status::Held),
            List::Reversed => self.reversed,
            List::Unmatched => self.unmatched,
            List::Surplus => self.surplus,
            List::Stuck => self.stuck,
            List::Unexplained | List::Disabled => false,
        };
        List::ALL.into_iter().filter(is_wanted).collect()
    }

    fn admits(&self, story: &Story) -> bool {
        self.status.is_none_or(|status| status.to_string() == story.status)
            && self.hold.is_none_or(|hold| Some(hold) == story.hold)
            && self.span.holds(story.at)
    }

    /// What it admits, each with its key. An indexed list comes oldest first.
    pub fn stories<'a>(&'a self, site: &'a Site) -> BoxStream<'a, anyhow::Result<(Key, Story)>> {
        let all = match self.lists() {
            _ if self.actions => self.indexed(site, Index::Due, JOURNAL),
            lists if lists.is_empty() => self.scanned(site),
            lists => stream::iter(lists)
                .flat_map(|list| self.indexed(site, Index::List, list.group()))
                .boxed(),
        };
        all.try_filter(|(_, story)| ready(self.admits(story))).boxed()
    }

    fn indexed<'a>(
        &'a self,
        site: &'a Site,
        index: Index,
        group: &'a str,
    ) -> BoxStream<'a, anyhow::Result<(Key, Story)>> {
        let mut progress = Progress::new("read");
        let entries = site.table().entries(index, group.into(), Time::MAX).err_into();
        let reads =
            entries.try_filter(|entry| ready(self.span.holds(entry.at))).map_ok(move |entry| {
                progress.add(1);
                // The index may lag, so the item itself says whether it is still listed.
                async move {
                    let story = story::of(site, &entry.key).await?;
                    let is_listed = |story: &Story| {
                        index != Index::List || story.list.is_some_and(|list| list.group() == group)
                    };
                    Ok(story.filter(is_listed).map(|story| (entry.key, story)))
                }
            });
        reads.try_buffered(READS_AT_ONCE).try_filter_map(|found| ready(Ok(found))).boxed()
    }

    fn scanned<'a>(&'a self, site: &'a Site) -> BoxStream<'a, anyhow::Result<(Key, Story)>> {
        let tell = move |item| {
            let (key, order) = site.table().open::<Order>(item)?;
            let is_wanted = !order.is_dormant()
                && self.span.holds(order.updated_at)
                && self.status.is_none_or(|status| status == order.status);
            Ok(is_wanted.then(|| (key, story::order(site, &order))))
        };
        let orders = site
            .scan(&["order"])
            .try_filter(|item| ready(Job::of(&site.table().key_of(item)).is_some()));
        orders.try_filter_map(move |item| ready(tell(item))).boxed()
    }
}

/// The latest `limit` of `stories`, newest first, and how many there were.
async fn latest(
    mut stories: BoxStream<'_, anyhow::Result<(Key, Story)>>,
    limit: usize,
) -> anyhow::Result<(Vec<Story>, usize)> {
    let (mut kept, mut count) = (BTreeMap::new(), 0);
    while let Some((key, story)) = stories.try_next().await? {
        kept.insert((story.at, key), story);
        count += 1;
        if kept.len() > limit {
            kept.pop_first();
        }
    }
    Ok((kept.into_values().rev().collect(), count))
}

pub async fn run(Options { filter, limit, place }: Options) -> anyhow::Result<()> {
    filter.span.check()?;
    let site = place.open().await?;
    let mut stories = filter.stories(&site);
    if site.output.json && limit.is_none() {
        let mut array = JsonArray::begin("")?;
        while let Some((_, story)) = stories.try_next().await? {
            array.push(&story)?;
        }
        return Ok(array.end("")?);
    }
    let (stories, count) = latest(stories, limit.unwrap_or(TABLE_ROWS)).await?;
    site.output.print(&stories, || {
        rows(&stories)?;
        if count > stories.len() {
            line(format!(
                "These are the latest {} of {count}; --limit or --json shows more.",
                stories.len()
            ))?;
        }
        Ok(())
    })
}

fn rows(stories: &[Story]) -> io::Result<()> {
    if stories.is_empty() {
        return line("Nothing matches.");
    }
    let head = ["TIME", "KIND", "ID", "STATUS", "AMOUNT", "WHY"].map(String::from);
    let row = |story: &Story| {
        [
            when::shown(story.at),
            story.kind.into(),
            story.id.clone(),
            story.standing(),
            story.amount(),
            story.why.clone(),
        ]
    };
    table([head].into_iter().chain(stories.iter().map(row)))
}
