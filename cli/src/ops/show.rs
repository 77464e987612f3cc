//! `paylatch show`.

use std::io;

use anyhow::bail;
use serde::Serialize;

use super::site::Place;
use super::story::Story;
use super::{find, when};
use crate::print::{line, table};

#[derive(clap::Args)]
pub struct Options {
    /// The id of an order, account, payment, event or delivery, a transaction hash or an address
    id: String,
    #[command(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    first: &'a Story,
    related: &'a [Story],
}

pub async fn run(Options { id, place }: Options) -> anyhow::Result<()> {
    let site = place.open().await?;
    let stories = find::stories(&site, &id).await?;
    let Some((first, related)) = stories.split_first() else {
        bail!(
            "nothing has the id {id} in {} mode. If it was paid, its money may have reached no order \
             (`{}`) or its webhook may be lost (`{}`)",
            site.config().mode,
            site.command("list", &[], "--unmatched --stuck"),
            site.command("reconcile", &[], "--since 3d --dry-run"),
        );
    };
    site.output.print(&Shown { first, related }, || {
        tell(first)?;
        related.iter().try_for_each(|story| line("").and_then(|()| tell(story)))
    })
}

fn tell(story: &Story) -> io::Result<()> {
    headline(story)?;
    if !story.facts.is_empty() {
        line("")?;
        table(story.facts.iter().map(|(label, text)| ["", label, text]))?;
    }
    if !story.timeline.is_empty() {
        line("")?;
        table(
            story.timeline.iter().map(|one| [String::new(), when::shown(one.at), one.text.clone()]),
        )?;
    }
    next_steps(story)
}

pub fn headline(story: &Story) -> io::Result<()> {
    let amount = story.money.as_ref().map(|_| format!(", {}", story.amount()));
    line(format!(
        "{} {}: {}{}",
        story.kind,
        story.id,
        story.standing(),
        amount.unwrap_or_default()
    ))?;
    line(format!("  {}", story.why))
}

pub fn next_steps(story: &Story) -> io::Result<()> {
    if !story.next.is_empty() {
        line("")?;
    }
    story.next.iter().try_for_each(|step| {
        line(format!("  {}:", step.when))?;
        line(format!("    {}", step.command))
    })
}
