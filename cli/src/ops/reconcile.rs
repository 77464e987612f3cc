//! `paylatch reconcile`.

use anyhow::ensure;
use paylatch_core::config::Source;
use paylatch_core::pipeline::{Finding, RelistProgress};
use paylatch_core::ports::describe;
use paylatch_core::rules::time::Time;
use serde::Serialize;

use super::site::{Place, ReasonOrDryRun, Site};
use super::when;
use crate::print::{Progress, line, table};

#[derive(clap::Args)]
pub struct Options {
    /// List from this time, such as 2027-01-02 or 3d [default: where the last listing ended]
    #[arg(long, value_name = "TIME", value_parser = when::parse)]
    since: Option<Time>,
    /// Only this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    #[command(flatten)]
    why: ReasonOrDryRun,
    #[command(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Found<'a> {
    source: &'a str,
    #[serde(flatten)]
    finding: Finding,
}

impl Options {
    /// One source's failure does not stop the others, and is in the error at the end.
    async fn list<'a>(
        &self,
        site: &Site,
        sources: &[&'a Source],
        found: &mut Vec<Found<'a>>,
    ) -> anyhow::Result<()> {
        let mut failures = Vec::new();
        for source in sources {
            let name = source.name.as_str();
            let mut pages = Progress::new(format!("pages of {name}"));
            let progress = |step: RelistProgress| match step.pages {
                0 if step.cut_to_start => eprintln!(
                    "{name}: listing from its start, {}; to go further back, move `since` in the configuration",
                    when::shown(step.from)
                ),
                0 => {}
                _ => pages.add(1),
            };
            match site
                .operator
                .pipeline()
                .relist(source, self.since, self.why.dry_run, progress)
                .await
            {
                Ok(findings) => found
                    .extend(findings.into_iter().map(|finding| Found { source: name, finding })),
                Err(error) => failures.push(format!("{name}: {}", describe(&error))),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(())
    }
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let site = options.place.open().await?;
    let sources = match &options.source {
        Some(name) => vec![site.source(name)?],
        None => site.config().sources.values().filter(|source| source.api_key.is_some()).collect(),
    };
    ensure!(!sources.is_empty(), "no source has an api_key, so none can be listed");
    let mut found = Vec::new();
    let work = options.list(&site, &sources, &mut found);
    let result = match options.why.reason() {
        Some(reason) => {
            let since = options.since.map(|since| format!(" --since {since}")).unwrap_or_default();
            site.operator
                .journalled(&site.act(reason).await?, format!("reconcile{since}"), work)
                .await
        }
        None => work.await,
    };
    site.output.print(&found, || {
        table(
            found.iter().map(|Found { source, finding }| {
                [*source, finding.kind, &finding.id, &finding.news]
            }),
        )?;
        match found.len() {
            0 if result.is_err() => Ok(()),
            0 => line("The providers have nothing new."),
            count if options.why.dry_run => {
                line(format!("This is a dry run: {count} would be taken in."))
            }
            count => line(format!("Stored {count} for the worker.")),
        }
    })?;
    result
}
