//! `paylatch doctor`. It only reads, and sends nothing to the shop.

mod stack;

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use paylatch_core::config::Source;
use paylatch_core::local::SystemClock;
use paylatch_core::pipeline::table::Lane;
use paylatch_core::ports::{Clock, describe};
use paylatch_core::rules::time::MINUTE;
use paylatch_core::secret::SecretRef;
use serde::Serialize;

use super::site::{Place, Site, Unused};
use super::status;
use super::when::with_age;
use crate::check;
use crate::print::table;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    check: String,
    result: Verdict,
    detail: String,
}

#[derive(Default)]
struct Report(Vec<Check>);

impl Report {
    fn add(&mut self, check: impl Into<String>, result: anyhow::Result<String>) {
        self.note(check, result, Verdict::Failed);
    }

    /// For what may be as it should, but deserves a look.
    fn warn(&mut self, check: impl Into<String>, result: anyhow::Result<String>) {
        self.note(check, result, Verdict::Warning);
    }

    fn note(
        &mut self,
        check: impl Into<String>,
        result: anyhow::Result<String>,
        otherwise: Verdict,
    ) {
        let (result, detail) = match result {
            Ok(detail) => (Verdict::Ok, detail),
            Err(error) => (otherwise, format!("{error:#}")),
        };
        self.0.push(Check { check: check.into(), result, detail });
    }
}

pub async fn run(place: Place) -> anyhow::Result<()> {
    let (site, mut report) = (place.open_or(Unused::Imagine).await?, Report::default());
    let config = site.config();
    report.warn("configuration", configuration(&site));
    report.warn("calls to the shop", calls(&site).await);
    report.add("backlog", backlog(&site).await);
    for source in config.sources.values() {
        check_source(&site, source, &mut report).await?;
    }
    for name in config.targets().filter_map(|target| target.secret()).collect::<BTreeSet<_>>() {
        report.add(format!("shop secret {name}"), any_set(&site, std::slice::from_ref(name)).await);
    }
    if !config.api_tokens.is_empty() {
        report.add("orders API tokens", any_set(&site, &config.api_tokens).await);
    }
    if let Some(stack) = &site.stack {
        stack::check(config, stack, &mut report).await;
    }
    let word = |verdict| match verdict {
        Verdict::Ok => "ok",
        Verdict::Warning => "warning",
        Verdict::Failed => "FAILED",
    };
    let checks = &report.0;
    site.output.print(checks, || {
        table(checks.iter().map(|one| [word(one.result), &one.check, &one.detail]))
    })?;
    let failed = checks.iter().filter(|one| one.result == Verdict::Failed).count();
    ensure!(failed == 0, "{failed} of {} checks failed", checks.len());
    Ok(())
}

fn configuration(site: &Site) -> anyhow::Result<String> {
    let config = site.config();
    ensure!(site.published.is_some(), "it is valid, but nothing has run here yet");
    ensure!(
        site.published.as_ref() == Some(&config.text),
        "it is valid, but is not the one that last ran here"
    );
    Ok(format!("valid, in {} mode", config.mode))
}

async fn calls(site: &Site) -> anyhow::Result<String> {
    if let Some(act) = site.operator.paused().await? {
        bail!("paused since {} by {}: {}", with_age(Some(act.at)), act.by, act.reason);
    }
    Ok("on; this check makes none".into())
}

async fn backlog(site: &Site) -> anyhow::Result<String> {
    let (late, since) = status::due(site, &[Lane::Work], SystemClock.now() - 5 * MINUTE).await?;
    ensure!(
        late == 0,
        "{late} items are overdue, since {}; is the reconciler running?",
        with_age(since)
    );
    Ok("nothing is overdue".into())
}

async fn check_source(site: &Site, source: &Source, report: &mut Report) -> anyhow::Result<()> {
    let (name, health) = (&source.name, site.operator.receiver().health(source).await?);
    if !source.secrets.is_empty() {
        report.add(format!("{name}: webhook secrets"), any_set(site, &source.secrets).await);
    }
    for used in &health.secrets {
        let detail = format!("last matched: {}", with_age(used.last_matched));
        report.add(format!("{name}: {}", used.reference), Ok(detail));
    }
    let access = async {
        let is_listed = site.operator.pipeline().probe(source).await?;
        let mode = site.config().mode;
        Ok(if is_listed {
            format!("its key lists in {mode} mode")
        } else {
            "none; a lost webhook is not recovered".into()
        })
    };
    // A function's own variables are not ours to read.
    let is_ours = site.stack.is_none() || !matches!(source.api_key, Some(SecretRef::Env(_)));
    let otherwise = if is_ours { Verdict::Failed } else { Verdict::Warning };
    report.note(format!("{name}: provider API"), access.await, otherwise);
    if source.api_key.is_some() {
        let listing = match (health.listing_error, health.last_reconciled) {
            (Some(why), _) => {
                Err(anyhow::anyhow!("the last {} failed: {why}", health.listing_failures))
            }
            (None, last) => Ok(format!("last completed: {}", with_age(last))),
        };
        report.add(format!("{name}: scheduled listings"), listing);
    }
    Ok(())
}

/// One of `names` must be set, and each that is must have its right form.
async fn any_set(site: &Site, names: &[SecretRef]) -> anyhow::Result<String> {
    let mut set = Vec::new();
    for name in names {
        let secret =
            match (name, &site.stack) {
                (SecretRef::Env(variable), Some(stack)) => stack::variable(stack, variable).await?,
                _ => site.vault.read(name).await.map_err(|error| {
                    anyhow::anyhow!("cannot read {name}: {}", describe(&*error))
                })?,
            };
        if let Some(secret) = secret {
            check::form(site.config(), name, &secret)?;
            set.push(name.to_string());
        }
    }
    let is_ours = site.stack.is_none() && matches!(names[0], SecretRef::Env(_));
    let place = if is_ours { " in this shell, as in the server's" } else { "" };
    ensure!(!set.is_empty(), "{} is missing or empty; set it{place}", names[0]);
    Ok(format!("set: {}", set.join(", ")))
}
