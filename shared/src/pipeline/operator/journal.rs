//! The record of every changing command. It never expires.

use serde::{Deserialize, Serialize};

use super::Operator;
use crate::pipeline::Error;
use crate::pipeline::records::key;
use crate::pipeline::table::{Record, Slot};
use crate::ports::Key;
use crate::rules::act::Act;
use crate::rules::time::Time;

/// The journal's group in the due index.
pub const JOURNAL: &str = "journal";

/// Where the entry for an act is, if `id` looks like an act's.
pub fn journal_key(id: &str) -> Option<Key> {
    id.starts_with(Act::ID_PREFIX).then(|| entry_key(id))
}

fn entry_key(id: &str) -> Key {
    key(format!("journal#{id}"))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub act: Act,
    pub command: String,
    /// `done`, or why not. Absent if the command was stopped before it could say.
    pub outcome: Option<String>,
}

impl Record for JournalEntry {
    fn rota(&self) -> Option<(String, Time)> {
        Some((JOURNAL.into(), self.act.at))
    }
}

impl Operator {
    /// Starts `work` only once it is written down.
    pub async fn journalled<T, E: From<Error> + std::fmt::Display>(
        &self,
        act: &Act,
        command: String,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let table = &self.receiver().table;
        let mut slot = Slot::presumed_empty(entry_key(&act.id));
        let entry = JournalEntry { act: act.clone(), command, outcome: None };
        table.update(&mut slot, |_| (Some(entry.clone()), ())).await?;
        let result = work.await;
        let outcome = result.as_ref().map_or_else(|error| format!("{error:#}"), |_| "done".into());
        // The work's own result matters more than a missing outcome, which the journal shows.
        drop(table.modify(&mut slot, |entry| entry.outcome = Some(outcome.clone())).await);
        result
    }
}
