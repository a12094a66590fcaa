//! A filter that keeps most threads outside the scope out of a tracepoint's samples.
//!
//! A filter cannot be changed, and must pass threads that are yet to be born. The kernel gives out
//! ids in a cycle, so it passes the scope's threads and the next half of that cycle. Before those ids
//! run out, a second event takes all that the filter does not.

use std::ops::RangeInclusive;

use procfs::{Current, CurrentSI, KernelStats, LoadAverage};
use prof_core::Nanos;
use prof_kernel::{Scope, host};

use crate::system::census;

/// Each is a test at every hit.
const MAX_RANGES: usize = 12;
/// In less time than this, ids cannot go through a whole cycle unseen.
const LAP_TIME: Nanos = Nanos::seconds(2);

pub(super) struct TidFilter {
    ranges: Vec<RangeInclusive<u32>>,
    latest: u32,
    cycle: u32,
    forks: u64,
    looked_at: Nanos,
}

/// How much longer a filter will do.
pub(super) enum Outlook {
    Fine,
    RunningOut,
    /// It may have stopped threads in scope since this time.
    RanOut(Nanos),
}

fn latest_tid() -> Option<u32> {
    Some(LoadAverage::current().ok()?.latest_pid)
}

fn forks() -> Option<u64> {
    Some(KernelStats::current().ok()?.processes)
}

impl TidFilter {
    pub(super) fn of(scope: &Scope) -> Option<Self> {
        let pids = scope
            .first_processes()
            .filter(|_| host::pid_namespace().is_none() && host::proc_is_ours())?;
        let (looked_at, forks, latest) = (host::now(), forks()?, latest_tid()?);
        let cycle = procfs::sys::kernel::pid_max().ok()?.cast_unsigned();
        let threads = |pid| census::numbered(&format!("/proc/{pid}/task")).unwrap_or_default();
        let ranges = ranges(pids.iter().flat_map(threads), latest, cycle);
        Some(Self { ranges, latest, cycle, forks, looked_at })
    }

    pub(super) fn passing(&self) -> String {
        let test = |range: &RangeInclusive<u32>| {
            format!("(common_pid>={}&&common_pid<={})", range.start(), range.end())
        };
        format!("({})", self.ranges.iter().map(test).collect::<Vec<_>>().join("||"))
    }

    pub(super) fn the_rest(&self) -> String {
        let test = |range: &RangeInclusive<u32>| {
            format!("(common_pid<{}||common_pid>{})", range.start(), range.end())
        };
        self.ranges.iter().map(test).collect::<Vec<_>>().join("&&")
    }

    pub(super) fn outlook(&mut self) -> Outlook {
        let now = host::now();
        let before = std::mem::replace(&mut self.looked_at, now);
        let moved = latest_tid()
            .map_or(u64::MAX, |latest| ((latest + self.cycle - self.latest) % self.cycle).into());
        let born = if now - before > LAP_TIME {
            forks().map_or(u64::MAX, |forks| forks - self.forks)
        } else {
            0
        };
        match moved.max(born) {
            used if used >= (self.cycle / 2).into() => Outlook::RanOut(before),
            used if used >= (self.cycle / 4).into() => Outlook::RunningOut,
            _ => Outlook::Fine,
        }
    }
}

/// Few ranges that have these ids, and the half of the cycle that comes after `latest`.
fn ranges(tids: impl Iterator<Item = u32>, latest: u32, cycle: u32) -> Vec<RangeInclusive<u32>> {
    let last = latest + cycle / 2;
    let coming = [Some(latest + 1..=last), last.checked_sub(cycle).map(|last| 1..=last)];
    let mut all: Vec<_> = tids.map(|tid| tid..=tid).chain(coming.into_iter().flatten()).collect();
    all.sort_by_key(|range| *range.start());
    let mut holes: Vec<_> =
        all.windows(2).map(|pair| pair[1].start().saturating_sub(*pair[0].end())).collect();
    holes.sort_by_key(|hole| std::cmp::Reverse(*hole));
    let widest_joined = holes.get(MAX_RANGES - 1).copied().unwrap_or(0).max(1);
    all.dedup_by(|next, range| {
        let joins = *next.start() <= range.end() + widest_joined;
        *range = *range.start()..=*range.end().max(if joins { next.end() } else { range.end() });
        joins
    });
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_have_the_scope_and_the_coming_ids_and_leave_others_out() {
        assert_eq!(ranges([7, 8, 9, 40].into_iter(), 100, 1_000), [7..=9, 40..=40, 101..=600]);
        assert_eq!(ranges([50, 700].into_iter(), 900, 1_000), [1..=400, 700..=700, 901..=1_400]);
        let scattered = || (1..200).map(|nth| nth * nth);
        let few = ranges(scattered(), 50_000, 100_000);
        assert!(
            few.len() <= MAX_RANGES
                && scattered().all(|tid| few.iter().any(|it| it.contains(&tid)))
        );
    }
}
