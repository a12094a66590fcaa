//! What passes between a source of events and the engine.

use std::ops::Range;
use std::sync::Arc;

use crate::counting::{self, Counted};
use crate::cpus::grown_to;
pub use crate::origin::{Origin, Role};
use crate::sched::{Reason, WakerKind};
use crate::stack::{Frames, Moment, Stack, StackNeeds};
use crate::summing::{Allowance, Pace};
use crate::{
    Comm, Cpu, CpuSet, Error, Follow, Gap, Kind, NameFilter, Nanos, Pid, Schema, State, StateSet,
    Thread,
};

/// What the devices ask of a source. Giving more is harmless: the engine filters again.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Every switch to a thread in scope.
    pub switch_ins: bool,
    /// Switches away from a thread in scope into these states. Exits are always needed.
    pub switch_outs: StateSet,
    /// Every switch, in scope or not.
    pub all_switches: bool,
    /// Wakeups of threads in scope.
    pub wakeups: bool,
    /// Who wakes them.
    pub wakers: bool,
    /// What they wait for.
    pub reasons: bool,
    /// How far to follow wakers outside the scope.
    pub follow: Follow,
    /// If given, only threads with these names matter.
    pub names: Option<NameFilter>,
    /// All names by which any device picks threads. A source gives no thread that has one another.
    #[doc(hidden)]
    pub picked_names: Option<NameFilter>,
    /// Stacks.
    pub stacks: StackNeeds,
    /// The kernel's other events, each once.
    pub subscriptions: Vec<Subscription>,
    /// If given, [totals](Origin::Totals) are wanted for these CPUs only.
    pub cpus: Option<CpuSet>,
    /// The length of the run's windows. Totals are read at the end of each.
    pub interval: Option<Nanos>,
    /// The totals that some devices would rather have, of stays on [`cpus`](Self::cpus).
    #[doc(hidden)]
    pub counting: Option<counting::Request>,
    /// Whether a source that gives those may leave out subscriptions, wakeups, and all switches but exits.
    #[doc(hidden)]
    pub counting_is_enough: bool,
    /// Whether short stays may be [summed](crate::summing), and which.
    #[doc(hidden)]
    pub summing: Option<Allowance>,
}

/// Knows which events a source can give.
pub trait Catalog {
    /// The events that `origin` names, of which there is at least one.
    fn find(&mut self, origin: &Origin) -> Result<Vec<(Origin, Schema)>, Error>;
}

/// One of the kernel's events that devices want.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subscription {
    /// The kind for its records.
    pub kind: Kind,
    /// Which.
    pub origin: Origin,
    /// Its name and fields.
    pub schema: Schema,
    /// For each device, the kernel's filter for those that it needs, or `None` for all.
    pub filters: Vec<Option<String>>,
    /// Whether any needs its stack.
    pub with_stack: bool,
}

/// The fields of many traced events, which their records share.
#[doc(hidden)]
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TracedEvents {
    /// The fields.
    pub bytes: Vec<u8>,
    /// For each event, the thread on the CPU and where its fields are.
    pub events: Vec<(TaskKey, Range<usize>)>,
    /// Whether those keys are really the ids that the user sees.
    pub by_visible_tid: bool,
}

/// Which switches a source delivers. It tells the engine when a break in the chain is a loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coverage {
    /// All of them, as far as devices asked for those outside the scope.
    Everything,
    /// All that involve a thread in scope.
    Complete,
    /// Only some.
    Partial,
}

/// The number by which a source's records name a thread: for a kernel, its global tid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(pub u32);

impl TaskKey {
    /// The idle task of every CPU.
    pub const IDLE: Self = Self(0);
    /// Takes the place of a thread in [totals](Origin::Totals). No kernel gives out this id.
    #[doc(hidden)]
    pub const TOTALS: Self = Self(i32::MAX as u32);
}

/// Whether a thread is in the run's scope, and which of its offspring will be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    /// Not in scope.
    #[default]
    Outside,
    /// This thread alone.
    Thread,
    /// It and the threads that it starts.
    Process,
    /// It and the threads and processes that it starts.
    Family,
}

/// A thread that a source tells the engine of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskInfo {
    /// How records name it.
    pub key: TaskKey,
    /// How users do.
    pub thread: Thread,
    /// `None` leaves a known thread as it is, and lets a new one inherit.
    pub membership: Option<Membership>,
}

impl TaskInfo {
    /// Describes a thread.
    pub fn new(key: TaskKey, thread: Thread, membership: Option<Membership>) -> Self {
        Self { key, thread, membership }
    }
}

/// One thread's line in a census.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CensusEntry {
    /// The thread.
    pub sighting: TaskInfo,
    /// Its process's parent.
    pub parent: Pid,
    /// Its state at some moment during the census.
    pub state: State,
    /// What it was waiting for.
    pub reason: Reason,
    /// A count that grows whenever it runs, if the kernel keeps one.
    pub switches: Option<u64>,
}

/// What a record says. The rare, large cases are boxed to keep the common ones small.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordData {
    /// A CPU went from one thread to another.
    Switch {
        /// The thread that left.
        prev: TaskKey,
        /// The state that it went into.
        state: State,
        /// What it waits for.
        reason: Reason,
        /// The thread that came.
        next: TaskKey,
    },
    /// The thread became runnable.
    Wakeup(TaskKey),
    /// Something began to wake a thread.
    Waking {
        /// The thread being woken.
        target: TaskKey,
        /// The context that did it.
        kind: WakerKind,
        /// The thread that was on the CPU, which is the waker only if `kind` is a task.
        current: TaskKey,
    },
    /// A new thread or process, and the thread that made it.
    Born(Box<TaskInfo>, TaskKey),
    /// A trace mentions a thread whose birth it lacks, or now tells its process. Unlike a census, it
    /// says nothing of the thread's state.
    Met(Box<TaskInfo>),
    /// A thread has a new name.
    Renamed {
        /// The thread.
        key: TaskKey,
        /// The name.
        comm: Box<Comm>,
        /// Whether another thread gave it, so that this one may be blocked.
        by_other: bool,
    },
    /// A thread ran `exec`, and so took its leader's key.
    Exec {
        /// Its key until then.
        old: TaskKey,
        /// Its key from now on.
        new: TaskKey,
    },
    /// The source learned the real key of a thread that it had listed under a stand-in.
    Rekeyed {
        /// The stand-in.
        old: TaskKey,
        /// The real key.
        new: TaskKey,
    },
    /// A thread was moved to a cgroup.
    Moved {
        /// The thread.
        key: TaskKey,
        /// Whether, if it is a leader, its whole process went along.
        whole_process: bool,
        /// Whether the cgroup is in scope.
        inside: bool,
    },
    /// An event that was subscribed to, by its place among these.
    #[doc(hidden)]
    Traced(Kind, u32, Arc<TracedEvents>),
    /// A stack that belongs with this thread.
    Stack(TaskKey, Moment, Box<Stack>),
    /// A census found a thread. It is stamped with the census's start, parents first.
    Listed(Box<CensusEntry>),
    /// The census that started at this time is over: older threads that it missed are gone.
    CensusEnd(Nanos),
    /// Records are missing. It is stamped with the gap's start.
    Gap(Box<Gap>),
    /// A thread that waits for a CPU is held back by the quota of the cgroup with this path.
    Throttled(TaskKey, Arc<String>),
    /// It has not been since this time.
    Unthrottled(TaskKey, Nanos),
    /// Something that the user must know of the source. The engine says it once, however often it comes.
    Note(Box<String>),
    /// From now on the source also gives the events of this thread's process, which is outside the
    /// scope, and of the processes that it starts.
    Followed(TaskKey),
    /// Stays of this thread that the source has counted, or of [all](TaskKey::TOTALS).
    #[doc(hidden)]
    Counted(TaskKey, Box<Counted>),
    /// A thread and a [`Sum`](crate::summing::Sum), whose fields are spread out to keep records small.
    #[doc(hidden)]
    Summed { key: TaskKey, length: u32, count: u32, state: State, reason: Reason },
    /// The CPU's switches are left out from here on, or else up to here, when this thread has it.
    #[doc(hidden)]
    SummedSwitches(Option<TaskKey>),
    /// How coarsely the source samples from here on.
    #[doc(hidden)]
    Pace(Pace),
}

/// One thing that a source saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// When, on the monotonic clock.
    pub time: Nanos,
    /// On which CPU.
    pub cpu: Cpu,
    /// What.
    pub what: RecordData,
}

impl Record {
    /// A record from its parts.
    #[inline]
    pub const fn new(time: Nanos, cpu: Cpu, what: RecordData) -> Self {
        Self { time, cpu, what }
    }

    /// The record that announces `gap`.
    pub fn gap(gap: Gap) -> Self {
        Self::new(gap.start, gap.cpu.unwrap_or_default(), RecordData::Gap(Box::new(gap)))
    }
}

/// Something that a sorter can order.
#[doc(hidden)]
pub trait Timed: Sized {
    /// When it happened.
    fn time(&self) -> Nanos;

    /// Whether dropping it would do nothing.
    fn owns_nothing(&self) -> bool {
        false
    }

    /// Drops these. A plain drop is too large to be inlined, and so would cost a call for each.
    #[inline]
    fn discard(mut all: std::vec::Drain<'_, Self>) {
        // Looking before taking spares a copy.
        while let Some(next) = all.as_slice().first() {
            if next.owns_nothing() { std::mem::forget(all.next()) } else { drop(all.next()) }
        }
    }
}

impl Timed for Record {
    #[inline]
    fn time(&self) -> Nanos {
        self.time
    }

    #[inline]
    fn owns_nothing(&self) -> bool {
        use RecordData::{Switch, Wakeup, Waking};
        matches!(self.what, Switch { .. } | Wakeup(_) | Waking { .. })
    }
}

/// Is shown the records of a run in their order, as a recorder needs them.
#[doc(hidden)]
pub trait RecordObserver {
    /// The engine has just dealt with this record. It was of use unless it is a switch, wakeup or
    /// traced event that no device took.
    fn saw(&mut self, record: &Record, was_of_use: bool, engine: &mut dyn EngineView);
}

/// What the engine knows at that moment.
#[doc(hidden)]
pub trait EngineView {
    /// A live thread, with its membership.
    fn sighting(&self, key: TaskKey) -> Option<TaskInfo>;
    /// Whether the thread is [followed](RecordData::Followed).
    fn is_followed(&self, key: TaskKey) -> bool;
    /// The key of the thread that a traced event names [by the user's id](TracedEvents::by_visible_tid).
    fn key_of_visible(&mut self, tid: TaskKey) -> TaskKey;
    /// Unwinds and names a stack.
    fn frames(&mut self, stack: &Stack) -> Frames;
}

/// What one pass over a source's buffers found.
#[derive(Debug)]
pub struct Round<R = Record> {
    pub(crate) buffers: Vec<Vec<R>>,
    /// The source expects no more records stamped at or before this.
    pub watermark: Nanos,
}

impl<R> Default for Round<R> {
    fn default() -> Self {
        Self { buffers: Vec::new(), watermark: Nanos(0) }
    }
}

impl<R> Round<R> {
    /// The records of one buffer. Of two records with one time, the lower buffer's goes first.
    #[inline]
    pub fn buffer(&mut self, index: usize) -> &mut Vec<R> {
        grown_to(&mut self.buffers, index)
    }

    /// How many records it holds.
    pub fn records(&self) -> usize {
        self.buffers.iter().map(Vec::len).sum()
    }

    /// Adds a record to a buffer.
    #[inline(always)]
    pub fn push(&mut self, buffer: usize, record: R) {
        self.buffer(buffer).push(record);
    }
}

/// The former name of [`RecordData`].
#[deprecated = "use `RecordData`"]
pub use self::RecordData as What;
/// The former name of [`TaskInfo`].
#[deprecated = "use `TaskInfo`"]
pub use self::TaskInfo as Sighting;
