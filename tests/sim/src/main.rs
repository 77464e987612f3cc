//! The command line of the simulator.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use paylatch_sim::campaign::explore;
use paylatch_sim::run;
use paylatch_sim::scenario::Scenario;

/// One fault in the pipeline usually breaks many schedules, and any one of them shows it.
const VIOLATIONS_SHOWN: usize = 20;

/// Runs paylatch's pipeline under simulated faults, and checks its five promises.
#[derive(Parser)]
struct Arguments {
    /// How many schedules to run. Every fault must strike, which takes a few hundred
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop at the first violation
    #[arg(long)]
    fail_fast: bool,
    /// Replay one schedule as a trace
    #[arg(long, conflicts_with_all = ["seeds", "from", "fail_fast"])]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let (arguments, out) = (Arguments::parse(), &mut io::stdout());
    let passed = match arguments.seed {
        Some(seed) => replay(seed, out),
        None => campaign(&arguments, out),
    };
    if matches!(passed, Ok(true)) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64, out: &mut impl Write) -> io::Result<bool> {
    let scenario = Scenario::generate(seed);
    writeln!(out, "{scenario}")?;
    let outcome = run(scenario, seed, true);
    outcome.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
    outcome.violations.iter().try_for_each(|found| writeln!(out, "seed {seed}: {found}"))?;
    writeln!(out, "1 schedules, {} violations", outcome.violations.len())?;
    Ok(outcome.violations.is_empty())
}

fn campaign(arguments: &Arguments, out: &mut impl Write) -> io::Result<bool> {
    let seeds = arguments.from..arguments.from.saturating_add(arguments.seeds);
    let summary = explore(seeds, arguments.fail_fast, Scenario::generate);
    write!(out, "{}", summary.coverage)?;
    let unfired = summary.coverage.unfired();
    for fault in &unfired {
        writeln!(out, "never struck, so run more seeds: {}", fault.text())?;
    }
    for (seed, violation) in summary.violations.iter().take(VIOLATIONS_SHOWN) {
        writeln!(out, "seed {seed}: {violation}")?;
    }
    writeln!(out, "{} schedules, {} violations", summary.schedules, summary.violations.len())?;
    Ok(summary.violations.is_empty() && unfired.is_empty())
}
