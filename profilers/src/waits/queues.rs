//! Who released each contended lock, and when. With that, a wait is split among the lock's holders,
//! and a queue of any length is one step.
//!
//! Where all wait on one address, every wakeup on it is a release. Where each thread parks on an
//! address of its own, a queue is a line of threads that each woke the next.

use std::collections::VecDeque;

use prof_core::Nanos;
use rustc_hash::FxHashMap;

use super::timeline::TimelineId;

const MAX_RELEASES_PER_QUEUE: usize = 16_384;
const MAX_RELEASES: usize = 524_288;
const MAX_QUEUES: usize = 32_768;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct QueueId(u32);

pub(super) type Release = (Nanos, TimelineId);

#[derive(Default)]
pub(super) struct Queue {
    pub(super) releases: VecDeque<Release>,
    /// Releases up to this time have been dropped.
    pub(super) forgotten_until: Nanos,
}

impl Queue {
    /// The place of the first release after `time`.
    pub(super) fn after(&self, time: Nanos) -> usize {
        self.releases.partition_point(|(at, _)| *at <= time)
    }

    pub(super) fn latest(&self) -> Nanos {
        self.releases.back().map_or(Nanos(0), |(time, _)| *time)
    }

    fn keep_latest(&mut self, count: usize) {
        let excess = self.releases.len().saturating_sub(count);
        if let Some((time, _)) = self.releases.drain(..excess).next_back() {
            self.forgotten_until = time;
        }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    all: FxHashMap<QueueId, Queue>,
    by_lock: FxHashMap<u64, QueueId>,
    latest_id: u32,
    /// It keeps this many powers of two fewer than usual.
    pub(super) thrift: u32,
    /// How many releases there are, at most.
    releases: usize,
}

impl Queues {
    #[inline]
    pub(super) fn get(&self, id: QueueId) -> Option<&Queue> {
        if id == QueueId::default() { None } else { self.all.get(&id) }
    }

    pub(super) fn of_lock(&self, lock: u64) -> QueueId {
        self.by_lock.get(&lock).copied().unwrap_or_default()
    }

    fn new_id(&mut self) -> QueueId {
        self.latest_id = self.latest_id.checked_add(1).unwrap_or(1);
        QueueId(self.latest_id)
    }

    pub(super) fn release_lock(&mut self, lock: u64, release: Release) {
        let id = self.by_lock.get(&lock).copied().unwrap_or_else(|| self.new_id());
        self.by_lock.insert(lock, id);
        self.push(id, release);
    }

    /// Adds a thread to the line that its waker was in, unless another has already come after that.
    pub(super) fn extend_line(&mut self, line: QueueId, before: Release, own: Release) -> QueueId {
        let is_last = self.get(line).is_some_and(|queue| queue.releases.back() == Some(&before));
        let id = if is_last { line } else { self.new_id() };
        if !is_last {
            self.push(id, before);
        }
        self.push(id, own);
        id
    }

    fn push(&mut self, id: QueueId, release: Release) {
        let queue = self.all.entry(id).or_default();
        queue.keep_latest(MAX_RELEASES_PER_QUEUE - 1);
        queue.releases.push_back(release);
        self.releases += 1;
        if self.releases > MAX_RELEASES >> self.thrift || self.all.len() > MAX_QUEUES >> self.thrift
        {
            self.make_room();
        }
    }

    /// Keeps the queues that were used last, in half the room.
    #[cold]
    fn make_room(&mut self) {
        let mut all: Vec<_> = self.all.drain().collect();
        all.sort_by_key(|(_, queue)| std::cmp::Reverse(queue.latest()));
        self.releases = 0;
        for (id, queue) in all.into_iter().take((MAX_QUEUES / 2) >> self.thrift) {
            if self.releases + queue.releases.len() <= (MAX_RELEASES / 2) >> self.thrift {
                self.releases += queue.releases.len();
                self.all.insert(id, queue);
            }
        }
        self.by_lock.retain(|_, id| self.all.contains_key(id));
    }
}
