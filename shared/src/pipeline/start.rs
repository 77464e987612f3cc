//! Each source's start: money that was final before it is not ours to fulfil.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::records::key;
use super::table::{Record, Table};
use super::{Error, Receiver};
use crate::config::Source;
use crate::ports::{Clock, Store};
use crate::rules::ids::SourceName;
use crate::rules::time::{MINUTE, Time};
use crate::rules::verdict::{Policies, Policy};

/// A webhook may be under way, or a clock slightly off, while paylatch is being installed.
const GRACE: Duration = MINUTE.saturating_mul(10);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// Stored too, so that taking `since` out of the file does not bring back an earlier start.
    Since(Time),
    FirstLoaded(Time),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Stored(BTreeMap<SourceName, Start>);

impl Record for Stored {}

/// The configuration that is running, for an operator's commands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Published(String);

impl Record for Published {}

const PUBLISHED: &str = "config";

/// The text of the configuration that was last [begun](Receiver::begin) with.
pub async fn published_config(
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
) -> Result<Option<String>, Error> {
    let slot = Table::shared(store, clock).read::<Published>(key(PUBLISHED.into())).await?;
    Ok(slot.value().map(|Published(text)| text.clone()))
}

pub struct Starts {
    stored: Stored,
    pub policies: Policies,
}

impl Starts {
    /// The start of a configured source, without any grace.
    pub fn of(&self, source: &Source) -> Time {
        let (Start::Since(at) | Start::FirstLoaded(at)) = self.stored.0[&source.name];
        at
    }
}

impl Receiver {
    /// Stores the start of each source that has none yet, as all work does when it first runs, and
    /// publishes the configuration.
    pub async fn begin(&self) -> Result<(), Error> {
        self.starts(self.clock.now()).await?;
        let (table, running) = (self.table.without_mode(), Published(self.config.text.clone()));
        let mut slot = table.read(key(PUBLISHED.into())).await?;
        table.update(&mut slot, |_| (Some(running.clone()), ())).await
    }

    /// `running_at` is the earliest time at which the caller knows paylatch to have been running.
    pub(super) async fn starts(&self, running_at: Time) -> Result<&Starts, Error> {
        self.starts.get_or_try_init(|| self.load_starts(running_at)).await
    }

    async fn load_starts(&self, running_at: Time) -> Result<Starts, Error> {
        let mut slot = self.table.read(key("starts".into())).await?;
        let fill_in = |known: Option<&Stored>| {
            let mut starts = known.cloned().unwrap_or_default();
            for Source { name, since, .. } in self.config.sources.values() {
                let start = starts.0.entry(name.clone()).or_insert(Start::FirstLoaded(running_at));
                *start = since.map_or(*start, Start::Since);
            }
            (self.stores_starts.then(|| starts.clone()), starts)
        };
        let stored = self.table.update(&mut slot, fill_in).await?;
        let policy = |source: &Source| Policy {
            require_registration: source.require_registration,
            tolerance: source.tolerance.clone(),
            start: match stored.0[&source.name] {
                Start::Since(at) => at,
                Start::FirstLoaded(at) => at - GRACE,
            },
        };
        let policies =
            self.config.sources.values().map(|source| (source.name.clone(), policy(source)));
        Ok(Starts { policies: Policies(policies.collect()), stored })
    }
}
