//! Times, as an operator types and reads them. All are UTC.

use paylatch_core::local::SystemClock;
use paylatch_core::ports::Clock;
use paylatch_core::rules::time::Time;

/// Reads `2027-01-02T09:00:00Z`, a date, or how long ago.
pub fn parse(text: &str) -> Result<Time, &'static str> {
    let ago = || {
        let span = text.parse::<jiff::Span>().ok()?;
        let span = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(SystemClock.now() - span.unsigned_abs())
    };
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
    time.or_else(ago).ok_or("write 2027-01-02T09:00:00Z, a UTC date such as 2027-01-02, or how long ago, such as 2h or 7d")
}

/// To the second.
pub fn shown(time: Time) -> String {
    Time::from_seconds(time.seconds()).to_string()
}

/// Such as `2027-01-02T09:00:00Z (5 min ago)`.
pub fn with_age(time: Option<Time>) -> String {
    let Some(time) = time else { return "never".into() };
    let age = match SystemClock.now().since(time).as_secs() {
        seconds @ 0..120 => format!("{seconds} s"),
        seconds @ 0..7200 => format!("{} min", seconds / 60),
        seconds @ 0..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    format!("{} ({age} ago)", shown(time))
}

/// A span of dates, open at either end.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Span {
    /// From this time on: 2027-01-02T09:00:00Z, a UTC date, or how long ago, such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse)]
    pub since: Option<Time>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = parse)]
    pub until: Option<Time>,
}

impl Span {
    /// A span that is the wrong way round would look like a time in which nothing happened.
    pub(super) fn check(self) -> anyhow::Result<()> {
        let is_empty = self.since.zip(self.until).is_some_and(|(since, until)| since >= until);
        anyhow::ensure!(!is_empty, "--since must be before --until, which is itself left out");
        Ok(())
    }

    pub fn holds(self, time: Time) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}
