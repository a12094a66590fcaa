//! What an open facility is to the reader: something to poll and to drain into a round.

mod settings;
mod writer;

use std::os::fd::BorrowedFd;

use anyhow::Result;
use prof_core::source::{Coverage, Round, TaskKey};
use prof_core::{Cpu, GapCause, Nanos, Pid, Tid};
use prof_symbols::Capture;

use crate::system::census::Listing;
pub(crate) use settings::MIN_STACK_BUFFER;
pub use settings::Settings;
pub(crate) use writer::EventWriter;

/// The buffer of a round that holds a census. Being first, it wins ties.
pub(crate) const CENSUS_BUFFER: usize = 0;
/// The buffer of a round for records that all CPUs share.
pub(crate) const SHARED_BUFFER: usize = 1;

/// The buffer of a round for stacks.
pub(crate) const STACK_BUFFER: usize = 2;

pub(crate) fn buffer_of(cpu: Cpu) -> usize {
    2 * cpu.index() + 3
}

/// After the scheduler's, so that an event's stack comes before it.
pub(crate) fn traced_buffer_of(cpu: Cpu) -> usize {
    buffer_of(cpu) + 1
}

/// An open facility. Its events are on until it is dropped.
pub(crate) trait Feed: Send {
    /// Moves everything that it has to `sink`, with gaps for what was lost.
    fn drain(&mut self, sink: &mut Sink) -> Result<()>;

    /// Descriptors that turn readable when a buffer is filling.
    fn poll_fds(&self) -> Vec<BorrowedFd<'_>>;

    /// Starts to watch a CPU that has come online, if it can.
    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage;

    /// The cause to report for time in which it did not watch a CPU.
    fn loss(&self) -> GapCause;

    /// How long after its timestamp a record may still be missing from a drain.
    fn slack(&self) -> Nanos {
        Nanos(0)
    }

    /// Whether the whole machine's events have been filling it while the other facilities were opened.
    /// Then it is drained just before the start, so that the run does not begin with a full buffer.
    fn fills_before_start(&self) -> bool {
        false
    }

    /// The run has just started, at this time, and all facilities are open. Totals count from here.
    fn start(&mut self, _: Nanos) -> Result<()> {
        Ok(())
    }
}

/// The feed of the scheduler's events. Every run has one, and it knows who the threads are.
pub(crate) trait Scheduler: Feed {
    fn coverage(&self) -> Coverage;

    /// Lists live threads. Of processes not in `only`, the main thread is enough. If that takes
    /// long, it calls `drain_all` meanwhile.
    fn list_threads(
        &mut self,
        only: Option<&[Pid]>,
        drain_all: &mut DrainAll,
    ) -> Result<Vec<Listing>>;

    /// Whether something happened that only a census can explain. Asking clears it.
    fn take_census_request(&mut self) -> bool {
        false
    }

    /// The key of the thread that has this id in prof's pid namespace.
    fn key_of(&self, tid: Tid) -> TaskKey {
        TaskKey(tid.0)
    }
}

/// Drains every feed, given the scheduler's.
pub(crate) type DrainAll<'a> = dyn FnMut(&mut dyn Scheduler) -> Result<()> + 'a;

/// Where a drain puts what it finds.
pub(crate) struct Sink<'a> {
    pub(crate) round: &'a mut Round,
    /// Stacks that have yet to be joined with their maps of code.
    pub(crate) captures: &'a mut Vec<Capture>,
    /// A time before any feed was drained.
    pub(crate) started: Nanos,
    /// Whether a window or the run has just ended, so that totals must be read now.
    pub(crate) is_boundary: bool,
    /// When the run will end, as far as is known.
    pub(crate) end: Nanos,
    /// The end of the latest window that was asked for.
    pub(crate) window_end: Nanos,
    /// [`Scheduler::key_of`], for the other feeds.
    pub(crate) key_of: &'a dyn Fn(Tid) -> TaskKey,
}

/// From when a feed watches a CPU that has come online.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CpuCoverage {
    Unbroken,
    FromNow,
    NotYet,
}
