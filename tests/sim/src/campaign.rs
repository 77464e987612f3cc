//! Runs many seeds on every core.

use std::num::NonZero;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use crate::coverage::Coverage;
use crate::scenario::Scenario;
use crate::{Violation, run};

#[derive(Debug, Default)]
pub struct Summary {
    pub schedules: u64,
    /// With their seeds, lowest first.
    pub violations: Vec<(u64, Violation)>,
    pub coverage: Coverage,
}

impl Summary {
    fn play(&mut self, scenario: Scenario, seed: u64) {
        self.schedules += 1;
        let violations = match catch_unwind(|| run(scenario, seed, false)) {
            Ok(outcome) => {
                self.coverage.add(outcome.coverage);
                outcome.violations
            }
            Err(_) => vec![Violation::new(5, "the schedule panicked".into())],
        };
        self.violations.extend(violations.into_iter().map(|violation| (seed, violation)));
    }

    fn add(mut self, other: Self) -> Self {
        self.schedules += other.schedules;
        self.violations.extend(other.violations);
        self.violations.sort_by_key(|(seed, _)| *seed);
        self.coverage.add(other.coverage);
        self
    }
}

/// Plays the scenario that `scenario` gives for each seed; if `fail_fast`, up to the first violation.
pub fn explore(
    seeds: Range<u64>,
    fail_fast: bool,
    scenario: impl Fn(u64) -> Scenario + Sync,
) -> Summary {
    let (next, stop) = (AtomicU64::new(seeds.start), AtomicBool::new(false));
    let work = || {
        let mut summary = Summary::default();
        while !stop.load(Relaxed)
            && let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| seeds.contains(seed))
        {
            summary.play(scenario(seed), seed);
            if fail_fast && !summary.violations.is_empty() {
                stop.store(true, Relaxed);
            }
        }
        summary
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        let summaries = threads.into_iter().map(|thread| thread.join().expect("panics are caught"));
        summaries.fold(Summary::default(), Summary::add)
    })
}
