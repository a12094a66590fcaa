//! Bounds the work of following chains, which could otherwise grow with the square of the threads.
//! What it does not pay for is judged by a few moments in it.

use std::hash::BuildHasher;

use prof_core::{Nanos, Window};
use rustc_hash::FxBuildHasher;

use super::{StandIn, Walk, length};

/// Such a span gets a moment for each this many ticks, up to the limit.
const TICKS_FOR_MOMENT: u64 = 4;
const MAX_MOMENTS: u64 = 64;

pub(in crate::waits) struct Budget {
    left: u64,
    most: u64,
    for_each_stay: u64,
}

impl Budget {
    pub(in crate::waits) fn new(most: u64) -> Self {
        Self { left: most, most, for_each_stay: 16 }
    }

    /// Enough for chains of ordinary length.
    pub(in crate::waits) fn frugal() -> Self {
        Self { for_each_stay: 2, ..Self::new(2_000_000) }
    }

    /// Short waits leave half of it to the long ones.
    #[inline]
    pub(in crate::waits) fn is_ample(&self) -> bool {
        self.left > self.most / 2
    }

    #[inline]
    pub(in crate::waits) fn earn(&mut self) {
        self.left = self.most.min(self.left + self.for_each_stay);
    }

    /// Returns whether there was that much left.
    #[inline]
    pub(in crate::waits) fn spend_many(&mut self, steps: u64) -> bool {
        self.left.checked_sub(steps).map(|left| self.left = left).is_some()
    }

    #[inline]
    pub(super) fn spend(&mut self) -> bool {
        self.spend_many(1)
    }
}

/// One nanosecond of a span that is not empty, by lot.
pub(super) fn any_moment(span: Window) -> Window {
    let start = span.start + Nanos(FxBuildHasher.hash_one(span.start) % length(span).0);
    Window { start, end: start + Nanos(1) }
}

impl Walk<'_> {
    /// The last of the budget is kept for moments. Each has one chain, which is followed in any case.
    #[inline]
    pub(super) fn may_go_on(&mut self) -> bool {
        let may = self.stand_in.is_some() || self.budget.left > self.budget.most / 8;
        self.budget.spend_many(may.into());
        may
    }

    /// Has `charge` take a few moments of the span, each in place of an equal part.
    pub(super) fn by_moments(&mut self, span: Window, mut charge: impl FnMut(&mut Self, Window)) {
        let Nanos(whole) = length(span);
        let wanted = (whole / self.pace.tick().0 / TICKS_FOR_MOMENT).min(MAX_MOMENTS);
        let parts = wanted.min(self.budget.left).max(1).min(whole);
        let edge = |index: u64| {
            span.start + Nanos((u128::from(whole) * u128::from(index) / u128::from(parts)) as u64)
        };
        let was_estimating = std::mem::replace(&mut self.is_estimating, true);
        for extent in (0..parts).map(|index| Window { start: edge(index), end: edge(index + 1) }) {
            self.stand_in = Some(StandIn { weight: length(extent), extent });
            charge(self, any_moment(extent));
        }
        (self.stand_in, self.is_estimating) = (None, was_estimating);
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(4_000_000)
    }
}
