//! Counts events, gaps and waits into buckets of time. Memory grows only with the gaps shown.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use paylatch_core::pipeline::Error;
use paylatch_core::pipeline::chain::records::Transaction;
use paylatch_core::pipeline::records::{Event, Job, Origin, Progress};
use paylatch_core::pipeline::table::Table;
use paylatch_core::ports::Item;
use paylatch_core::rules::ids::OrderId;
use paylatch_core::rules::order::{Happening, Order, Ruling, Status};
use paylatch_core::rules::time::{DAY, HOUR, Time};
use serde_json::{Value, json};

/// Each range's name, and the width and number of its buckets. One reading fills them all.
const RANGES: [(&str, Duration, u32); 3] =
    [("24 h", HOUR, 24), ("7 d", HOUR.saturating_mul(6), 28), ("30 d", DAY, 30)];
/// A listing and a look at an open payment may each find the same lost webhook. Findings about one
/// payment that are no further apart than this are one gap.
const ONE_GAP: Duration = HOUR;

/// What one stored item adds to the plot.
#[derive(Debug, PartialEq)]
pub enum Sample {
    Webhook(Time),
    /// Something that the reconciler had to find.
    Gap {
        at: Time,
        /// The key of the payment that it told of, if any.
        about: Option<String>,
    },
    Fulfilled {
        at: Time,
        wait_ms: u64,
        order: OrderId,
    },
}

impl Sample {
    pub fn of(table: &Table, item: Item) -> Result<Option<Self>, Error> {
        Ok(match Job::of(&table.key_of(&item)) {
            Some(Job::Event) => Self::event(table.open(item)?.1),
            // A transaction that a listing found has no event.
            Some(Job::Transaction) => {
                let Transaction { origin, paid_at, .. } = table.open(item)?.1;
                (origin == Origin::Reconciler)
                    .then(|| Self::Gap { at: paid_at.time(), about: None })
            }
            Some(Job::Order) => {
                let order: Order = table.open(item)?.1;
                let finals: Vec<Time> = order.ledger.funds().filter_map(|it| it.final_at).collect();
                Self::fulfilment(&order, &finals)
            }
            _ => None,
        })
    }

    fn event(Event { origin, received_at: at, progress, .. }: Event) -> Option<Self> {
        Some(match (origin, progress) {
            (Origin::Webhook, _) => Self::Webhook(at),
            // In a moment it will say whether it repeats another finding.
            (_, Progress::New) => return None,
            (_, Progress::Done { about, .. }) => Self::Gap { at, about: about.into_iter().next() },
            _ => Self::Gap { at, about: None },
        })
    }

    /// From the last payment that became final before the shop's confirmation, to that.
    fn fulfilment(order: &Order, finals: &[Time]) -> Option<Self> {
        let (at, what) = order.timeline.iter().find(|(_, what)| match what {
            Happening::Operator { action, .. } => {
                matches!(action, Ruling::MarkFulfilled | Ruling::Import)
            }
            what => matches!(what, Happening::Status { status: Status::Fulfilled, .. }),
        })?;
        // Nobody knows when the shop fulfilled an order that was only marked so.
        let Happening::Status { .. } = what else { return None };
        // The provider's clock may be ahead of ours.
        let paid = finals.iter().filter(|paid| *paid <= at).max().or(finals.iter().min())?;
        let wait_ms = at.since(*paid).as_millis().try_into().ok()?;
        Some(Self::Fulfilled { at: *at, wait_ms, order: order.id.clone() })
    }

    fn at(&self) -> Time {
        let (Self::Webhook(at) | Self::Gap { at, .. } | Self::Fulfilled { at, .. }) = self;
        *at
    }
}

#[derive(Clone, Default)]
struct Tally {
    webhooks: u64,
    gaps: u64,
    /// How many orders had each wait, cut to two digits: 90 entries for each power of ten.
    waits_ms: BTreeMap<u64, u64>,
    worst: Option<(u64, OrderId)>,
}

impl Tally {
    fn add(&mut self, sample: &Sample) {
        match sample {
            Sample::Webhook(_) => self.webhooks += 1,
            Sample::Gap { .. } => self.gaps += 1,
            Sample::Fulfilled { wait_ms, order, .. } => {
                let unit = 10_u64.pow(wait_ms.checked_ilog10().unwrap_or(0).saturating_sub(1));
                *self.waits_ms.entry(wait_ms / unit * unit).or_default() += 1;
                self.worst = self.worst.take().max(Some((*wait_ms, order.clone())));
            }
        }
    }

    fn shown(&self) -> Value {
        let (fulfilled, mut passed) = (self.waits_ms.values().sum::<u64>(), 0);
        let median = self.waits_ms.iter().find_map(|(wait, orders)| {
            passed += orders;
            (passed * 2 >= fulfilled).then_some(wait)
        });
        let (worst, worst_order) = self.worst.clone().unzip();
        json!({
            "webhooks": self.webhooks, "gaps": self.gaps, "fulfilled": fulfilled,
            "median_ms": median, "worst_ms": worst, "worst_order": worst_order,
        })
    }
}

struct Range {
    name: &'static str,
    start: Time,
    width_ms: i64,
    buckets: Vec<Tally>,
    total: Tally,
}

pub struct Plot {
    ranges: [Range; 3],
    /// When the reconciler found news of each payment.
    findings: BTreeMap<String, BTreeSet<Time>>,
}

impl Plot {
    /// Buckets begin at round UTC times, and the last one holds `now`.
    pub fn ending(now: Time) -> Self {
        let ranges = RANGES.map(|(name, width, count)| {
            let width_ms = (Time::default() + width).millis();
            let last = Time::from_millis(now.millis() - now.millis().rem_euclid(width_ms));
            let (start, buckets) = (last - width * (count - 1), vec![Tally::default(); count as _]);
            Range { name, start, width_ms, buckets, total: Tally::default() }
        });
        Self { ranges, findings: BTreeMap::new() }
    }

    pub fn add(&mut self, sample: &Sample) {
        match sample {
            Sample::Gap { at, about: Some(payment) } => self.add_finding(*at, payment),
            _ => self.change(sample.at(), |tally| tally.add(sample)),
        }
    }

    /// A gap stands at the first of its findings, in whichever order the scan brings them.
    fn add_finding(&mut self, at: Time, payment: &str) {
        if self.ranges.iter().all(|range| at < range.start) {
            return;
        }
        let times = self.findings.entry(payment.into()).or_default();
        let is_first = |at: Time| times.range(at - ONE_GAP..at).next().is_none();
        let overtaken = times.range(at..=at + ONE_GAP).next().copied().filter(|it| is_first(*it));
        let is_counted = is_first(at);
        times.insert(at);
        if let Some(later) = overtaken {
            self.change(later, |tally| tally.gaps -= 1);
        }
        if is_counted {
            self.change(at, |tally| tally.gaps += 1);
        }
    }

    /// Changes every tally that covers `at`.
    fn change(&mut self, at: Time, change: impl Fn(&mut Tally)) {
        for Range { start, width_ms, buckets, total, .. } in &mut self.ranges {
            let place = at.millis().saturating_sub(start.millis()).div_euclid(*width_ms);
            if let Some(bucket) = usize::try_from(place).ok().and_then(|at| buckets.get_mut(at)) {
                change(bucket);
                change(total);
            }
        }
    }

    pub fn shown(&self) -> Value {
        let shown = |Range { name, start, width_ms, buckets, total }: &Range| {
            json!({
                "name": name, "start_ms": start, "width_ms": width_ms, "total": total.shown(),
                "buckets": buckets.iter().map(Tally::shown).collect::<Value>(),
            })
        };
        self.ranges.iter().map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use paylatch_core::pipeline::records::Content;
    use paylatch_core::rules::ids::EventId;

    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn a_sample_counts_in_its_bucket_of_each_range_that_holds_it() {
        let mut plot = Plot::ending(time("2027-01-31T12:30:00Z"));
        for at in ["2027-01-31T12:00:00Z", "2027-01-30T13:00:00Z", "2027-01-30T12:59:59Z"] {
            plot.add(&Sample::Webhook(time(at)));
        }
        for at in ["2027-01-02T00:00:00Z", "2027-01-01T23:59:59Z", "2027-02-01T00:00:00Z"] {
            plot.add(&Sample::Gap { at: time(at), about: None });
        }
        let shown = plot.shown();
        let totals = |what| [0, 1, 2].map(|range| shown[range]["total"][what].as_u64().unwrap());
        assert_eq!((totals("webhooks"), totals("gaps")), ([2, 3, 3], [0, 0, 1]));
        assert_eq!([0, 23].map(|at| shown[0]["buckets"][at]["webhooks"].clone()), [1, 1]);
        assert_eq!(shown[2]["buckets"][0]["gaps"], 1);
    }

    #[test]
    fn findings_about_one_payment_within_an_hour_are_one_gap() {
        let now = time("2027-01-31T12:30:00Z");
        let done = |payment: &str| Progress::Done { at: now, about: vec![payment.into()] };
        let unreadable = || Progress::Unreadable { why: "its sender gave up".into() };
        let failing = Progress::Failing { failures: 1, why: "503".into(), retry_at: now };
        let cases = [
            ([("10:59", done("a")), ("11:01", done("a"))], 1),
            ([("11:01", done("a")), ("10:01", done("a"))], 1),
            ([("10:00", done("a")), ("11:01", done("a"))], 2),
            ([("11:00", done("a")), ("11:00", done("b"))], 2),
            ([("11:00", done("a")), ("11:00", Progress::New)], 1),
            ([("11:00", done("a")), ("11:00", done("a"))], 1),
            ([("11:00", done("a")), ("11:00", failing)], 2),
            ([("11:00", unreadable()), ("11:00", unreadable())], 2),
        ];
        for (findings, gaps) in cases {
            let mut plot = Plot::ending(now);
            for (at, progress) in findings.clone() {
                let (source, at) = ("usdc".parse().unwrap(), time(&format!("2027-01-31T{at}:00Z")));
                let content = Content::Fetch("po_1".parse().unwrap());
                let found = Event::found(&source, EventId::found("1"), content, at);
                Sample::event(Event { progress, ..found }).iter().for_each(|it| plot.add(it));
            }
            assert_eq!(plot.shown()[0]["total"]["gaps"], gaps, "{findings:?}");
        }
    }

    #[test]
    fn a_gap_stands_at_its_first_finding_in_any_order_of_the_scan() {
        let times = ["10:10", "11:00", "11:50"].map(|at| time(&format!("2027-01-31T{at}:00Z")));
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut plot = Plot::ending(times[2]);
            for place in order {
                plot.add(&Sample::Gap { at: times[place], about: Some("a".into()) });
            }
            let day = &plot.shown()[0];
            let counts = [&day["buckets"][22], &day["buckets"][23], &day["total"]];
            assert_eq!(counts.map(|it| it["gaps"].clone()), [1, 0, 1], "{order:?}");
        }
    }

    #[test]
    fn the_median_has_two_digits_and_the_worst_is_exact() {
        let mut tally = Tally::default();
        for wait_ms in 0..=123_456 {
            let order = format!("order-{wait_ms}").parse().unwrap();
            tally.add(&Sample::Fulfilled { at: Time::default(), wait_ms, order });
        }
        let shown = tally.shown();
        assert_eq!([&shown["median_ms"], &shown["worst_ms"]], [61_000, 123_456]);
        assert_eq!(shown["worst_order"], "order-123456");
        assert!(tally.waits_ms.len() < 400);
    }

    #[test]
    fn a_wait_runs_from_the_payment_that_completed_the_order() {
        let done = Happening::Status { status: Status::Fulfilled, hold: None };
        let (by, reason, act_id) = Default::default();
        let marked = Happening::Operator { action: Ruling::MarkFulfilled, by, reason, act_id };
        let cases: [(&[&Happening], &[i64], _); 5] = [
            (&[&done], &[10, 70, 500], Some(30)),
            (&[&done], &[101], Some(0)),
            (&[&done], &[], None),
            (&[&marked, &done], &[70], None),
            (&[&Happening::Registered], &[70], None),
        ];
        for (timeline, finals, wait) in cases {
            let at = Time::from_millis(100);
            let mut order = Order::new("order-1".parse().unwrap(), at);
            order.timeline = timeline.iter().map(|what| (at, (*what).clone())).collect();
            let finals: Vec<Time> = finals.iter().copied().map(Time::from_millis).collect();
            let sample = |wait_ms| Sample::Fulfilled { at, wait_ms, order: order.id.clone() };
            assert_eq!(Sample::fulfilment(&order, &finals), wait.map(sample), "{timeline:?}");
        }
    }
}
