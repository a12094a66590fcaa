//! CPU numbers and lists of them.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use crate::Error;

/// A CPU's number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Pod, Zeroable,
)]
#[repr(transparent)]
pub struct Cpu(pub u16);

impl Cpu {
    /// The number, for indexing.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Some CPUs, written as `0,2-3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(Vec<bool>);

impl CpuSet {
    /// Whether `cpu` is one of them.
    #[inline]
    pub fn contains(&self, cpu: Cpu) -> bool {
        self.0.get(cpu.index()) == Some(&true)
    }

    /// Adds `cpu`.
    pub fn insert(&mut self, cpu: Cpu) {
        *grown_to(&mut self.0, cpu.index()) = true;
    }

    /// Each of them, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Cpu> + '_ {
        (0..=u16::MAX).zip(&self.0).filter(|(_, member)| **member).map(|(number, _)| Cpu(number))
    }
}

impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut set = Self::default();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u16>(), last.trim().parse::<u16>()) {
                (Ok(first), Ok(last)) if first <= last => {
                    (first..=last).for_each(|number| set.insert(Cpu(number)));
                }
                _ => return Err(Error::new("expected CPU numbers and ranges, such as 0,2-3")),
            }
        }
        Ok(set)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<Cpu> = self.iter().collect();
        let ranges = cpus.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

/// The element at `index`, after growing `items` to hold it.
#[inline]
pub(crate) fn grown_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_lists() {
        let set: CpuSet = "7,0,2-3,4\n".parse().unwrap();
        assert_eq!(set.to_string(), "0,2-4,7");
        assert!(set.contains(Cpu(3)) && !set.contains(Cpu(1)) && !set.contains(Cpu(900)));
        for bad in ["", "3-1", "a", "0,,1", "-1", "70000"] {
            assert!(bad.parse::<CpuSet>().is_err(), "{bad}");
        }
    }
}
