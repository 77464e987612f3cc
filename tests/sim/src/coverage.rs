//! How often each fault struck and each rare branch was taken.

use std::collections::BTreeMap;
use std::fmt;

use crate::faults::Fault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage {
    faults: [u64; Fault::ALL.len()],
    branches: BTreeMap<String, u64>,
}

impl Default for Coverage {
    fn default() -> Self {
        Self { faults: [0; Fault::ALL.len()], branches: BTreeMap::new() }
    }
}

impl Coverage {
    pub(crate) fn strike(&mut self, fault: Fault) {
        self.faults[fault as usize] += 1;
    }

    pub(crate) fn reach(&mut self, branch: &str) {
        match self.branches.get_mut(branch) {
            Some(count) => *count += 1,
            None => drop(self.branches.insert(branch.into(), 1)),
        }
    }

    pub fn struck(&self, fault: Fault) -> u64 {
        self.faults[fault as usize]
    }

    pub fn reached(&self, branch: &str) -> u64 {
        self.branches.get(branch).copied().unwrap_or(0)
    }

    /// The faults that never struck, about which a run proves nothing.
    pub fn unfired(&self) -> Vec<Fault> {
        Fault::ALL.iter().copied().filter(|fault| self.struck(*fault) == 0).collect()
    }

    pub fn add(&mut self, other: Self) {
        self.faults.iter_mut().zip(other.faults).for_each(|(sum, count)| *sum += count);
        for (branch, count) in other.branches {
            *self.branches.entry(branch).or_default() += count;
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Faults")?;
        for fault in Fault::ALL {
            writeln!(f, "{:>10}  {}", self.struck(*fault), fault.text())?;
        }
        writeln!(f, "Branches")?;
        self.branches.iter().try_for_each(|(branch, count)| writeln!(f, "{count:>10}  {branch}"))
    }
}
