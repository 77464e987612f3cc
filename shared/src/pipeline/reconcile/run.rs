//! One scheduled run: the sweep, each provider's listing, and a count of what needs a person.

use std::time::Duration;

use futures::future::{join, join_all, join5};
use serde::{Deserialize, Serialize};

use super::listing::Listed;
use crate::pipeline::records::key;
use crate::pipeline::table::{Lane, List, Record};
use crate::pipeline::{Error, Pipeline, Report, Run};
use crate::ports::{Index, describe};
use crate::rules::ids::digest;
use crate::rules::time::{MINUTE, Time};

/// New work stops in time for the next scheduled run to take over.
const WORK_FOR: Duration = Duration::from_secs(50);
/// Kept back for the last writes.
const WIND_DOWN: Duration = Duration::from_secs(15);
/// A provider's shorter outages need nobody.
const FAILING_AFTER: Duration = MINUTE.saturating_mul(15);

/// A digest of the policies by which the held orders were last judged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct JudgedBy(String);

impl Record for JudgedBy {}

impl Pipeline {
    /// No failure stops another part of the run, and runs may overlap.
    pub async fn reconcile(&self, deadline: Time) -> Report {
        let (began, run) = (self.now(), Run { deadline, urgent: false });
        let time_left = deadline.since(began);
        let stop_at = began + WORK_FOR.min(time_left - WIND_DOWN.min(time_left / 2));
        let sources =
            self.receiver.config.sources.values().filter(|source| source.api_key.is_some());
        let list = |source| async move {
            let mut listed = Listed::default();
            let result = self.list_source(source, &mut listed, stop_at).await;
            (source, listed, result)
        };
        let (work, later, listings, rejudged, (begun, pause)) = join5(
            self.sweep(Lane::Work, Run { urgent: true, ..run }, stop_at),
            self.sweep(Lane::Later, run, stop_at),
            join_all(sources.map(list)),
            self.rejudge(run, stop_at),
            join(self.receiver.begin(), self.receiver.paused()),
        )
        .await;
        let mut report = Report { failed: work.failed + later.failed, ..Report::default() };
        let failed = &mut report.failed;
        settle(failed, "configuration", begun);
        report.resumed = work.attended + later.attended + settle(failed, "held orders", rejudged);
        let pause = settle(failed, "pause", pause);
        let earliest = work.earliest.into_iter().chain(later.earliest.filter(|_| pause.is_none()));
        report.overdue_seconds = earliest.min().map_or(0, |at| began.since(at).as_secs());
        report.paused_seconds = pause.map_or(0, |pause| began.since(pause.at).as_secs());
        for (source, Listed { found, missed, point, .. }, result) in listings {
            settle(failed, source.name.as_str(), result);
            let is_failing = point.trouble.is_some_and(|it| began.since(it.since) >= FAILING_AFTER);
            report.found += found;
            report.missed += missed;
            report.failing_sources += usize::from(is_failing);
            report.failed_deliveries += point.undelivered.and_then(Result::ok).unwrap_or(0);
        }
        self.count_lists(&mut report).await;
        report.log();
        report
    }

    async fn count_lists(&self, report: &mut Report) {
        let lists = [
            (List::Held, &mut report.held),
            (List::Unmatched, &mut report.unmatched),
            (List::Stuck, &mut report.stuck),
            (List::Unexplained, &mut report.unexplained),
            (List::Disabled, &mut report.disabled),
            (List::Reversed, &mut report.reversed),
        ];
        let counts = join_all(lists.each_ref().map(|(list, _)| self.count(*list))).await;
        for ((list, field), count) in lists.into_iter().zip(counts) {
            *field = settle(&mut report.failed, list.group(), count);
        }
    }

    async fn count(&self, list: List) -> Result<usize, Error> {
        let page = self.receiver.table.page(Index::List, list.group(), Time::MAX, None).await?;
        Ok(page.entries.len())
    }

    /// Judges the held orders again when `tolerance`, `require_registration` or `since` changes.
    async fn rejudge(&self, run: Run, stop_at: Time) -> Result<usize, Error> {
        let policies = &self.receiver.starts(self.now()).await?.policies;
        let text = serde_json::to_vec(policies).expect("policies are plain data");
        let current = JudgedBy(hex::encode(digest(&[&text])));
        let mut slot = self.receiver.table.read(key("judged-by".into())).await?;
        if slot.value() == Some(&current) {
            return Ok(0);
        }
        let held = self.receiver.table.entries(Index::List, List::Held.group().into(), Time::MAX);
        let tally = self.attend_all(held, 16, run, stop_at).await;
        if tally.failed == 0 && !tally.cut_short {
            self.receiver.table.update(&mut slot, |_| (Some(current.clone()), ())).await?;
        }
        Ok(tally.attended)
    }
}

/// Logs and counts a failure, and carries on with an empty result.
fn settle<T: Default>(failed: &mut usize, part: &str, result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| {
        tracing::error!(part, error = describe(&error), "part of the reconcile run failed");
        *failed += 1;
        T::default()
    })
}
