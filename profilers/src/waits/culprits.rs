//! The root causes that chains end in, each with the wall time for which it held anybody up.

use std::collections::VecDeque;

use prof_core::identity::Serial;
use prof_core::sched::Reason;
use prof_core::{Comm, Nanos, Pid, Window};
use rustc_hash::FxHashMap;

use super::chains::{Root, Step};
use super::objects::PlaceKey;
use super::stacks::StackKey;
use super::verdict::Verdict;

/// Waits are charged nearly in the order of their ends, so older spans rarely meet a new one.
const MAX_SPANS: usize = 1_024;
const MAX_SPANS_IN_ALL: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CulpritId(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// Whatever happens while a process's world is stopped.
    Pause(Pid),
    /// A disk or a remote peer, whoever waits for it and wherever.
    Place(Root, PlaceKey),
    /// A cgroup's quota. Its path stands in for a stack.
    Quota(StackKey),
    Threads {
        root: Root,
        group: Comm,
        apart: Option<Serial>,
        reason: Reason,
        stack: StackKey,
        is_sustained: bool,
    },
}

/// The length of the union of some spans.
#[derive(Default)]
struct Union {
    /// The latest ones, disjoint and in order.
    spans: VecDeque<Window>,
    /// Nothing before this is counted any more.
    forgotten_until: Nanos,
    total: Nanos,
}

impl Union {
    #[inline]
    fn add(&mut self, mut span: Window, max_spans: usize) {
        span.start = span.start.max(self.forgotten_until);
        if span.start >= span.end {
            return;
        }
        match self.spans.back_mut() {
            Some(last) if span.start < last.start => span = self.merge(span),
            Some(last) if span.start <= last.end => {
                (span.start, last.end) = (last.end, last.end.max(span.end));
            }
            _ => self.spans.push_back(span),
        }
        self.total += span.end - span.start;
        if self.spans.len() > max_spans {
            self.forgotten_until = self.spans.pop_front().map_or(Nanos(0), |first| first.end);
        }
    }

    /// Replaces the spans that it touches. Returns the result, which the total does not include.
    fn merge(&mut self, span: Window) -> Window {
        let touched = self.spans.partition_point(|known| known.end < span.start)
            ..self.spans.partition_point(|known| known.start <= span.end);
        let mut merged = span;
        for known in self.spans.drain(touched.clone()) {
            merged =
                Window { start: merged.start.min(known.start), end: merged.end.max(known.end) };
            self.total = self.total - (known.end - known.start);
        }
        self.spans.insert(touched.start, merged);
        merged
    }
}

#[derive(Default)]
pub(crate) struct Culprits {
    ids: FxHashMap<Key, CulpritId>,
    /// One for each verdict that the waits could get at most, with the time that was charged.
    walls: Vec<[(Union, Nanos); 3]>,
    max_spans: usize,
}

impl Culprits {
    /// That of a chain's last step. `pause` is the process whose pause the chain passes through.
    pub(super) fn of(&mut self, last: &Step, root: Root, pause: Option<Pid>) -> CulpritId {
        let Step { group, apart, reason, stack, place, is_sustained, .. } = *last;
        let key = match (pause, root) {
            (Some(process), _) => Key::Pause(process),
            (_, Root::Disk | Root::Net) if place != PlaceKey::default() => Key::Place(root, place),
            (_, Root::Quota) => Key::Quota(stack),
            _ => Key::Threads { root, group, apart, reason, stack, is_sustained },
        };
        *self.ids.entry(key).or_insert_with(|| {
            self.walls.push(Default::default());
            self.max_spans = (MAX_SPANS_IN_ALL / self.walls.len()).min(MAX_SPANS);
            CulpritId(self.walls.len() as u32 - 1)
        })
    }

    #[inline]
    pub(super) fn add(&mut self, id: CulpritId, at_most: Verdict, (time, span): (Nanos, Window)) {
        let (union, charged) = &mut self.walls[id.0 as usize][at_most as usize];
        union.add(span, self.max_spans);
        *charged += time;
    }

    /// For how long it kept somebody in a wait that could get this verdict at most.
    pub(crate) fn wall_time(&self, id: CulpritId, at_most: Verdict) -> Nanos {
        let (union, charged) = &self.walls[id.0 as usize][at_most as usize];
        // A sample's span can be longer than the time that it stands for.
        union.total.min(*charged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_counts_each_moment_once() {
        let (mut union, mut covered, mut seed) = (Union::default(), [false; 4_000], 1u64);
        for _ in 0..400 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (start, length) = ((seed >> 33) % 3_980, (seed >> 20) % 20);
            union.add(Window { start: Nanos(start), end: Nanos(start + length) }, MAX_SPANS);
            covered[start as usize..][..length as usize].fill(true);
            assert_eq!(union.total.0 as usize, covered.iter().filter(|it| **it).count());
        }
    }
}
