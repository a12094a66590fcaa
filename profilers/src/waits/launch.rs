//! Keeps the paths of a launched command's threads.

use std::collections::VecDeque;

use prof_core::identity::{Identity, Serial};
use prof_core::sched::Reason;
use prof_core::{Nanos, State, Tid, Window};
use rustc_hash::FxHashMap;

use super::history::History;
use super::path::{Activity, Path, Segment};
use super::timeline::{Ending, PastStay, UNBORN};

/// A thread's last wakeup can take effect after it has gone, so its path outlives it a little.
const MAX_EXITED: usize = 256;
/// With fewer it is a program, perhaps with wrappers, and not a build or a script.
const MIN_PROCESSES: u64 = 4;

pub(crate) struct Launch {
    pub(super) command: Serial,
    /// For the command, and for any thread whose birth was missed.
    start: Path,
    paths: FxHashMap<Serial, Path>,
    gone: VecDeque<Serial>,
    processes: u64,
    /// All threads' time in real blocking so far.
    pub(crate) blocking: Nanos,
    finished: Option<CriticalPath>,
}

pub(crate) struct CriticalPath {
    pub(crate) command: Identity,
    pub(crate) segments: Vec<Segment>,
    pub(crate) has_many_processes: bool,
}

impl CriticalPath {
    pub(crate) fn total(&self) -> Nanos {
        Nanos(self.segments.iter().map(|segment| segment.total().0).sum())
    }

    /// The longest segment, if it is a child's and little was blocked meanwhile. Then nothing but
    /// its own slowness explains why everyone waited.
    pub(crate) fn serial_step(&self) -> Option<&Segment> {
        let named = self.segments.iter().filter(|segment| segment.process.tid != Tid(0));
        named.max_by_key(|segment| segment.total()).filter(|segment| {
            self.has_many_processes
                && segment.process.process_serial != self.command.process_serial
                && segment.blocking().0 < segment.total().0 / 4
        })
    }
}

impl Launch {
    pub(crate) fn new(thread: Identity, now: Nanos) -> Self {
        let command = thread.serial;
        let (paths, gone, processes, blocking, finished) = Default::default();
        Self { command, start: Path::new(thread, now), paths, gone, processes, blocking, finished }
    }

    #[inline]
    pub(crate) fn add(&mut self, thread: Identity, past: &PastStay, history: &History) {
        let id = thread.serial;
        // A lock inside the kernel is held briefly, by a thread that has nothing to do with this one.
        let is_incidental = matches!(past.reason, Reason::Timer | Reason::Disk | Reason::Fault)
            || past.state == State::Uninterruptible && past.reason != Reason::Child;
        // A birth is told again at the thread's first run, when its parent's path has moved on.
        let is_told_again = past.state == UNBORN && self.paths.contains_key(&id);
        if let Ending::WokenBy(waker) = past.ending
            && let Some(waker) = history.get(waker).filter(|_| !is_incidental && !is_told_again)
            && let Some(path) = self.paths.get(&waker.thread.serial)
        {
            let path =
                path.handed_to(waker.thread, thread, past.end, history.blind_until, self.blocking);
            self.paths.insert(id, path);
        } else {
            let path = self.paths.entry(id).or_insert_with(|| self.start.clone());
            let start = if past.state == UNBORN && !is_told_again { past.end } else { past.start };
            let span = Window { start, end: past.end };
            path.extend(thread, Activity::of(past.state, past.reason), span, self.blocking);
        }
    }

    /// A thread that is only out of sight keeps its path, on which that time is then unknown.
    pub(crate) fn leave(&mut self, thread: Identity, now: Nanos, has_exited: bool) {
        if !has_exited {
            return;
        }
        let id = thread.serial;
        self.processes += u64::from(thread.is_leader());
        if id == self.command {
            let has_many_processes = self.processes >= MIN_PROCESSES;
            let mut path = self.paths.get(&id).unwrap_or(&self.start).clone();
            // A gap may have hidden its last stays.
            path.extend(thread, Activity::UNKNOWN, Window { start: now, end: now }, self.blocking);
            self.finished = Some(CriticalPath {
                command: thread,
                segments: path.segments(),
                has_many_processes,
            });
        }
        self.gone.push_back(id);
        if self.gone.len() > MAX_EXITED {
            self.gone.pop_front().and_then(|earliest| self.paths.remove(&earliest));
        }
    }

    /// Once, after the command has exited.
    pub(crate) fn take_critical_path(&mut self) -> Option<CriticalPath> {
        self.finished.take()
    }
}
