//! `paylatch import`. The whole file is checked before anything is written.

mod sheet;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use paylatch_core::rules::act::Act;
use serde_json::json;

use super::site::{Place, ReasonOrDryRun, Site, Unused};
use crate::print::{Progress, line, quoted};

const WRITES_AT_ONCE: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with an order_id column; its other columns are not read
    file: PathBuf,
    #[command(flatten)]
    why: ReasonOrDryRun,
    #[command(flatten)]
    place: Place,
}

pub async fn run(Options { file, why, place }: Options) -> anyhow::Result<()> {
    let (ids, rows) =
        checked(&file).with_context(|| format!("nothing was imported from {}", file.display()))?;
    let site = place.open_or(if why.dry_run { Unused::Imagine } else { Unused::Begin }).await?;
    let Some(reason) = why.reason() else {
        return site.output.print(&json!({"rows": rows}), || {
            line(format!("The file is valid, with {rows} orders."))
        });
    };
    let act = site.act(reason).await?;
    let command = format!("import {} ({rows} orders)", quoted(&file.display().to_string()));
    let imported = site.operator.journalled(&act, command, apply(&site, ids, rows, &act)).await?;
    let known = rows - imported;
    site.output.print(
        &json!({"rows": rows, "imported": imported, "already_fulfilled": known}),
        || {
            line(format!(
                "Imported {imported} orders as fulfilled; {known} were fulfilled already."
            ))
        },
    )
}

/// The ids, one to a line, in a file of our own: what was checked is then what is imported.
fn checked(path: &Path) -> anyhow::Result<(File, u64)> {
    let mut spool = BufWriter::new(tempfile::tempfile()?);
    let (mut rows, mut last) = (0, None);
    sheet::read(File::open(path)?, |id| {
        // Many shops export a row for each of an order's items.
        if last.replace(id.clone()).as_ref() == Some(&id) {
            return Ok(());
        }
        rows += 1;
        writeln!(spool, "{id}")
    })?;
    let mut ids = spool.into_inner()?;
    ids.rewind()?;
    Ok((ids, rows))
}

async fn apply(site: &Site, ids: File, rows: u64, act: &Act) -> anyhow::Result<u64> {
    let mut progress = Progress::new(format!("of {rows} orders"));
    let import = |id: std::io::Result<String>| async {
        anyhow::Ok(site.operator.import(&id?.parse()?, act).await?)
    };
    let results =
        stream::iter(BufReader::new(ids).lines()).map(import).buffer_unordered(WRITES_AT_ONCE);
    let count = |imported, is_news| {
        progress.add(1);
        std::future::ready(Ok(imported + u64::from(is_news)))
    };
    results
        .try_fold(0, count)
        .await
        .context("the import is not complete; it is safe to run it again")
}
