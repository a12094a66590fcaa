//! Lists of the scheduler's priorities.

use std::fmt;
use std::str::FromStr;

use crate::{Cpu, CpuSet, Error};

const LOWEST: u16 = 139;

/// Some of the kernel's own priorities, written as `0-99,120`. Real-time ones are under 100, and nice 0 is 120.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Priorities(CpuSet);

impl Priorities {
    /// A deadline thread's priority is -1, which counts as 0.
    pub fn contains(&self, priority: i32) -> bool {
        u16::try_from(priority.max(0)).is_ok_and(|priority| self.0.contains(Cpu(priority)))
    }
}

impl FromStr for Priorities {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let set = text.parse().ok().filter(|set: &CpuSet| set.iter().all(|one| one.0 <= LOWEST));
        set.map(Self).ok_or_else(|| {
            Error::new(format!("expected priorities from 0 to {LOWEST}, such as 0-99,120"))
        })
    }
}

impl fmt::Display for Priorities {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
