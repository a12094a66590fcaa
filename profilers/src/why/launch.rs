//! Keeps the paths of a launched command's threads.

use std::collections::VecDeque;

use prof_core::sched::Reason;
use prof_core::{Nanos, State, Thread, Tid, Window};
use rustc_hash::FxHashMap;

use super::history::{Ending, History, LifeId, Past};
use super::path::{Leg, Path, Use};

/// A thread's last wakeup can take effect after it has gone, so its path outlives it a little.
const MOST_GONE: usize = 256;
/// With fewer it is a program, perhaps with wrappers, and not a build or a script.
const FEWEST_PROCESSES: u64 = 4;

pub(super) struct Launch {
    command: LifeId,
    /// For the command, and for any thread whose birth was missed.
    start: Path,
    paths: FxHashMap<LifeId, Path>,
    gone: VecDeque<LifeId>,
    processes: u64,
    /// All threads' time in real blocking so far.
    pub(super) blocking: Nanos,
    finished: Option<CriticalPath>,
}

pub(super) struct CriticalPath {
    pub(super) command: Thread,
    pub(super) legs: Vec<Leg>,
    pub(super) has_many_processes: bool,
}

impl CriticalPath {
    pub(super) fn total(&self) -> Nanos {
        Nanos(self.legs.iter().map(|leg| leg.total().0).sum())
    }

    /// The longest leg, if it is a child's and little was blocked meanwhile. Then nothing but
    /// its own slowness explains why everyone waited.
    pub(super) fn serial_step(&self) -> Option<&Leg> {
        let named = self.legs.iter().filter(|leg| leg.process.tid != Tid(0));
        named.max_by_key(|leg| leg.total()).filter(|leg| {
            self.has_many_processes
                && leg.process.pid != self.command.pid
                && leg.blocking().0 < leg.total().0 / 4
        })
    }
}

impl Launch {
    pub(super) fn new(command: LifeId, thread: Thread, now: Nanos) -> Self {
        let (paths, gone, processes, blocking, finished) = Default::default();
        Self { command, start: Path::new(thread, now), paths, gone, processes, blocking, finished }
    }

    #[inline]
    pub(super) fn add(&mut self, id: LifeId, thread: Thread, past: &Past, history: &History) {
        // A lock inside the kernel is held briefly, by a thread that has nothing to do with this one.
        let is_incidental = matches!(past.reason, Reason::Timer | Reason::Disk | Reason::Fault)
            || past.state == State::Uninterruptible && past.reason != Reason::Child;
        if let Ending::WokenBy(waker) = past.ending
            && let Some((path, waker)) =
                self.paths.get(&waker).zip(history.get(waker)).filter(|_| !is_incidental)
        {
            let path = path.handed_to(waker.thread, thread, past.end, self.blocking);
            self.paths.insert(id, path);
        } else if past.state != super::history::UNBORN {
            let path = self.paths.entry(id).or_insert_with(|| self.start.clone());
            let span = Window { start: past.start, end: past.end };
            path.extend(thread, Use::of(past.state, past.reason), span, self.blocking);
        }
    }

    pub(super) fn leave(&mut self, id: LifeId, thread: Thread, has_exited: bool) {
        self.processes += u64::from(thread.is_leader());
        if id == self.command && has_exited {
            let has_many_processes = self.processes >= FEWEST_PROCESSES;
            let legs = self.paths.get(&id).map(Path::legs);
            self.finished =
                legs.map(|legs| CriticalPath { command: thread, legs, has_many_processes });
        }
        self.gone.push_back(id);
        if self.gone.len() > MOST_GONE {
            self.gone.pop_front().and_then(|earliest| self.paths.remove(&earliest));
        }
    }

    /// Once, after the command has exited.
    pub(super) fn take_critical_path(&mut self) -> Option<CriticalPath> {
        self.finished.take()
    }
}
