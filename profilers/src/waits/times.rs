//! How long each thread was in scope in a window, and on a CPU.

use prof_core::identity::Serial;
use prof_core::summing::Pace;
use prof_core::{Nanos, Thread, Window};
use rustc_hash::FxHashMap;

use super::attribution::Attribution;
use super::stacks::StackKey;
use super::tracker::Tracker;

const MAX_THREADS: usize = 100_000;

/// How long each thread was there in a window, and which ran the longest.
#[derive(Default)]
pub(crate) struct ThreadTimes {
    /// Each thread's time in scope, and on a CPU.
    times: FxHashMap<Serial, (Nanos, Nanos)>,
    /// The part of the window for which the run was stopped.
    pub(crate) stopped: Nanos,
    /// In how many ticks a thread answered a request.
    pub(crate) answers: u64,
    /// If any were, under what length waits were summed, and under what they may lack their own stacks.
    pub(super) coarsest: Option<(Nanos, Nanos)>,
    pub(crate) busiest: Option<Busiest>,
}

pub(crate) struct Busiest {
    pub(crate) thread: Thread,
    pub(crate) run_time: Nanos,
    pub(crate) time_in_scope: Nanos,
    pub(crate) samples: Vec<StackKey>,
}

impl ThreadTimes {
    /// Takes the thread's time up to `now`.
    pub(super) fn add(&mut self, tracker: &mut Tracker, now: Nanos, attribution: &Attribution) {
        let span = Window { start: std::mem::replace(&mut tracker.since, now), end: now };
        let (mut run_time, mut time_in_scope) =
            (std::mem::take(&mut tracker.run_time), span.end - span.start);
        let Some(timeline) = attribution
            .history
            .get(tracker.timeline)
            .filter(|timeline| tracker.is_in_scope && attribution.explains(&timeline.thread.comm))
        else {
            return;
        };
        if self.times.len() < MAX_THREADS {
            let so_far = self.times.entry(timeline.thread.serial).or_default();
            *so_far = (so_far.0 + time_in_scope, so_far.1 + run_time);
            (time_in_scope, run_time) = *so_far;
        }
        if run_time > self.busiest.as_ref().map_or(Nanos(0), |busiest| busiest.run_time) {
            let samples = timeline.samples_during(span).collect();
            self.busiest =
                Some(Busiest { thread: *timeline.thread, run_time, time_in_scope, samples });
        }
    }

    pub(super) fn note_pace(&mut self, pace: Pace) {
        self.coarsest = self.coarsest.max(Some((pace.summed_under(), pace.stack_tick())));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// The time of all these threads, if that is known.
    pub(crate) fn of(&self, threads: impl Iterator<Item = Serial>) -> Option<Nanos> {
        let times = threads.map(|serial| self.times.get(&serial).map(|(time, _)| time.0));
        times.sum::<Option<u64>>().map(Nanos)
    }

    /// Whether the thread is one of those whose waits are explained.
    pub(crate) fn has(&self, thread: Serial) -> bool {
        self.times.contains_key(&thread)
    }
}
