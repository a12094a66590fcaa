//! Short waits that there is no time to follow one by one. One of each sort stands for the rest.

use std::hash::BuildHasher;

use prof_core::sched::Reason;
use prof_core::{Comm, Nanos, State, Window};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pending::PendingWait;
use super::stacks::StackKey;
use super::timeline::Ending;

const MAX_SORTS: usize = 1_024;
/// A sample's culprit may be blamed for the whole span of its lot.
const MAX_DELAY: Nanos = Nanos::millis(50);

/// Waits of one sort.
pub(super) struct Lot {
    /// Each had a chance to be this one in proportion to its length.
    pub(super) sample: PendingWait,
    pub(super) total: Nanos,
    pub(super) count: u64,
    /// From the start of the first to the end of the last.
    pub(super) span: Window,
}

impl Lot {
    pub(super) fn of(wait: &PendingWait) -> Self {
        let count = if let Ending::Summed(summed) = wait.past.ending { summed.count } else { 1 };
        let span = Window { start: wait.from, end: wait.past.end };
        Self { sample: *wait, total: span.end - span.start, count: count.into(), span }
    }
}

#[derive(Default)]
pub(super) struct Deferred {
    lots: FxHashMap<(Comm, State, Reason, StackKey), Lot>,
    /// When the first of them ended.
    since: Nanos,
}

impl Deferred {
    /// Returns whether there was room for it.
    pub(super) fn add(&mut self, group: Comm, wait: &PendingWait) -> bool {
        let (sort, new) =
            ((group, wait.past.state, wait.past.reason, wait.past.stack), Lot::of(wait));
        let has_room = self.lots.len() < MAX_SORTS;
        let Some(lot) = self.lots.get_mut(&sort) else {
            if self.lots.is_empty() {
                self.since = new.span.end;
            }
            self.lots.extend(has_room.then_some((sort, new)));
            return has_room;
        };
        (lot.total, lot.count) = (lot.total + new.total, lot.count + new.count);
        lot.span = Window {
            start: lot.span.start.min(new.span.start),
            end: lot.span.end.max(new.span.end),
        };
        if FxBuildHasher.hash_one((new.span.end, lot.count)) % lot.total.0 < new.total.0 {
            lot.sample = new.sample;
        }
        true
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.lots.is_empty()
    }

    #[inline]
    pub(super) fn is_due(&self, now: Nanos) -> bool {
        now > self.since + MAX_DELAY
    }

    pub(super) fn take(&mut self) -> Vec<Lot> {
        self.lots.drain().map(|(_, lot)| lot).collect()
    }
}
