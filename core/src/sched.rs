//! The scheduler's events as devices see them, whichever backend they came from.

use std::mem::offset_of;

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::ser::{Serialize, SerializeMap, Serializer};

#[cfg(doc)]
use crate::Nanos;
use crate::stack::Moment;
use crate::stack::StackId;
use crate::{Extent, FieldType, Kind, Schema, State, Thread};

/// The thread came into the device's scope: it was born, found, renamed or moved. Its bytes are
/// for prof's own use.
pub const ENTER: Kind = Kind(0);
/// The thread left the device's scope. The one field is a `bool`: whether it has exited.
pub const LEAVE: Kind = Kind(1);
/// A census, at the start or after a gap, looked at the thread. See [`Found`].
pub const FOUND: Kind = Kind(2);
/// The thread got a CPU. No fields.
pub const SWITCH_IN: Kind = Kind(3);
/// The thread left its CPU. See [`Left`].
pub const SWITCH_OUT: Kind = Kind(4);
/// The thread became runnable, perhaps for the first time. No fields.
pub const WAKEUP: Kind = Kind(5);
/// Something began to wake the thread, which may not have left its CPU yet. See [`Waker`].
pub const WAKING: Kind = Kind(6);

/// The thread's stack as it [left its CPU](Moment::Leaving). The one field is a [`StackId`].
/// A source gives either this or [`RESUMING_STACK`].
pub const LEAVING_STACK: Kind = Kind(7);
/// The thread's stack as it [came back](Moment::Resuming). The one field is a [`StackId`].
pub const RESUMING_STACK: Kind = Kind(8);
/// The stack of the thread's [waker](Moment::Waking). The one field is a [`StackId`].
pub const WAKER_STACK: Kind = Kind(9);
/// The stack of the [running](Moment::Sampled) thread. See [`Sample`].
pub const CPU_SAMPLE: Kind = Kind(10);
/// A CPU changed hands, whether or not either thread is in scope. See [`Handover`]. The event's
/// own thread means nothing, and no clone gets it.
pub const HANDOVER: Kind = Kind(11);
/// The thread waits for a CPU, and may not have one until its cgroup gets more quota. The bytes are
/// that cgroup's path. It comes if a device's [filter](crate::Filter::reasons) asks for reasons.
pub const THROTTLED: Kind = Kind(12);
/// The thread is no longer [throttled](THROTTLED). The one field is the [`Nanos`] at which that
/// ended, which is found out only when the thread runs or is throttled again.
pub const UNTHROTTLED: Kind = Kind(13);

/// The thread that has just [entered](ENTER) is outside the run's scope. The source follows it
/// because it has woken a thread in scope. Only a device that wants this kind is shown such threads.
pub const FOLLOWED: Kind = Kind(14);
/// Wanting this as well as [`FOLLOWED`] lets the source read the user stacks of those threads. No
/// event has this kind.
pub const FOLLOWED_STACKS: Kind = Kind(15);
/// The source has [counted](crate::counting) stays. The bytes are for prof's own use.
#[doc(hidden)]
pub const COUNTED: Kind = Kind(16);
/// The source has only [the sum](crate::summing::Sum) of the thread's next stays.
#[doc(hidden)]
pub const SUMMED: Kind = Kind(17);
/// The source samples at this [pace](crate::summing::Pace). The event's own thread means nothing.
#[doc(hidden)]
pub const PACE: Kind = Kind(18);

pub(crate) fn stack_kind(moment: Moment) -> Option<Kind> {
    match moment {
        Moment::Leaving => Some(LEAVING_STACK),
        Moment::Resuming => Some(RESUMING_STACK),
        Moment::Waking => Some(WAKER_STACK),
        Moment::Sampled => Some(CPU_SAMPLE),
        Moment::Traced => None,
    }
}

/// What a thread that is off its CPU waits for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, NoUninit, CheckedBitPattern,
)]
#[repr(u8)]
#[non_exhaustive]
pub enum Reason {
    /// It is not blocked, or the source does not say.
    #[default]
    None,
    /// A lock or a condition in user space.
    Futex,
    /// A file system or a block device.
    Disk,
    /// A socket.
    Net,
    /// A pipe.
    Pipe,
    /// Any of several things, as in `epoll_wait`.
    Poll,
    /// A sleep of some length.
    Timer,
    /// A child process.
    Child,
    /// A page fault outside any system call.
    Fault,
    /// A signal or a tracer has stopped it.
    Stopped,
    /// Anything else.
    Other,
    /// It could run, but its cgroup has used up its share of CPU time.
    Quota,
    /// A file lock, a System V semaphore, or a lock of the kernel's own.
    Lock,
    /// Its cgroup is frozen.
    Frozen,
}

impl Reason {
    /// What reports call them, by number.
    pub const NAMES: &[&str] = &[
        "none", "futex", "disk", "net", "pipe", "poll", "timer", "child", "fault", "stopped",
        "other", "quota", "lock", "frozen",
    ];

    /// What reports call it, if there is one.
    pub fn name(self) -> Option<&'static str> {
        (self != Self::None).then(|| Self::NAMES[self as usize])
    }

    /// The field of a reason that lies at `offset` in an event.
    pub fn field(offset: usize) -> (&'static str, usize, FieldType) {
        ("reason", offset, FieldType::Symbol(Self::NAMES))
    }
}

/// How a thread left its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Left {
    /// The state that it went into.
    pub state: State,
    /// Known if a device's [filter](crate::Filter::reasons) asks for it.
    pub reason: Reason,
}

/// A sample of a running thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Sample {
    /// Where it was.
    pub stack: StackId,
    padding: u32,
    /// How many cycles or nanoseconds it stands for, or 0 if that is not known.
    pub period: u64,
}

impl Sample {
    /// A sample from its parts.
    pub fn new(stack: StackId, period: u64) -> Self {
        Self { stack, padding: 0, period }
    }
}

/// What sort of thing has a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum OccupantKind {
    /// Threads whose switches the source lacks, or one outside the user's pid namespace.
    Unseen,
    /// Nothing.
    Idle,
    /// A thread.
    Thread,
}

/// Who has a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Occupant {
    /// What it is.
    pub kind: OccupantKind,
    /// For a thread, which. All zeros otherwise.
    pub thread: Thread,
}

/// The two sides of a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Handover {
    /// Who had the CPU.
    pub left: Occupant,
    /// Who has it now.
    pub came: Occupant,
}

impl Handover {
    fn schema() -> Schema {
        let [left, came] = [offset_of!(Self, left), offset_of!(Self, came)];
        let thread = offset_of!(Occupant, thread);
        let (tid, comm) = (thread + offset_of!(Thread, tid), thread + offset_of!(Thread, comm));
        let fields = [
            ("left_tid", left + tid, FieldType::U32),
            ("left_comm", left + comm, FieldType::COMM),
            ("came_tid", came + tid, FieldType::U32),
            ("came_comm", came + comm, FieldType::COMM),
        ];
        Schema::new("cpu:handover", &fields)
    }
}

/// What a census saw. The event's CPU is where the thread last ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Found {
    /// The thread's state.
    pub state: State,
    /// Whether the kernel's counts show that it has not been switched since the census before.
    pub unmoved: bool,
    /// What it waits for.
    pub reason: Reason,
}

/// What sort of thing woke a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum WakerKind {
    /// No wakeup was seen, or its context could not be told.
    Unknown,
    /// Another thread.
    Task,
    /// A timer ran out.
    Timer,
    /// An interrupt handler.
    Irq,
    /// A softirq, such as the network's.
    Softirq,
}

impl WakerKind {
    const NAMES: &[&str] = &["unknown", "task", "timer", "irq", "softirq"];

    /// What reports call it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// Who woke a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Waker {
    /// What it was.
    pub kind: WakerKind,
    /// For a task, which. All zeros otherwise, and for a task outside the user's pid namespace.
    pub thread: Thread,
}

impl Waker {
    /// Nobody that we know of.
    #[inline]
    pub fn unknown() -> Self {
        Self { kind: WakerKind::Unknown, thread: Thread::default() }
    }

    /// The fields of a waker that lies at `offset` in an event.
    pub fn fields(offset: usize) -> [(&'static str, usize, FieldType); 4] {
        let kind = offset + if cfg!(target_endian = "big") { 3 } else { 0 };
        let thread = offset + offset_of!(Self, thread);
        [
            ("waker", kind, FieldType::Symbol(WakerKind::NAMES)),
            ("waker_tid", thread + offset_of!(Thread, tid), FieldType::U32),
            ("waker_pid", thread + offset_of!(Thread, pid), FieldType::U32),
            ("waker_comm", thread + offset_of!(Thread, comm), FieldType::COMM),
        ]
    }
}

impl Serialize for Waker {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", self.kind.name())?;
        if self.kind == WakerKind::Task {
            map.serialize_entry("tid", &self.thread.tid)?;
            map.serialize_entry("pid", &self.thread.pid)?;
            map.serialize_entry("comm", &self.thread.comm)?;
        }
        map.end()
    }
}

/// Each of the kinds above, with its schema.
#[doc(hidden)]
pub fn kinds() -> impl Iterator<Item = (Kind, Schema)> {
    (0..).map(Kind).zip(schemas())
}

/// The schemas of the kinds above, in their order.
pub(crate) fn schemas() -> Vec<Schema> {
    let state = ("state", 0, FieldType::Symbol(State::LETTERS));
    let stack = ("stack", 0, FieldType::Stack);
    vec![
        Schema::new("thread:enter", &[]),
        Schema::new("thread:leave", &[("exited", 0, FieldType::U8)]),
        Schema::new(
            "thread:found",
            &[
                state,
                ("unmoved", offset_of!(Found, unmoved), FieldType::U8),
                Reason::field(offset_of!(Found, reason)),
            ],
        ),
        Schema::new("thread:switch_in", &[]),
        Schema::new("thread:switch_out", &[state, Reason::field(offset_of!(Left, reason))]),
        Schema::new("thread:wakeup", &[]),
        Schema::new("thread:waking", &Waker::fields(0)),
        Schema::new("thread:leaving_stack", &[stack]),
        Schema::new("thread:resuming_stack", &[stack]),
        Schema::new("thread:waker_stack", &[stack]),
        Schema::new(
            "thread:cpu_sample",
            &[stack, ("period", offset_of!(Sample, period), FieldType::U64)],
        ),
        Handover::schema(),
        Schema::new("thread:throttled", &[("cgroup", 0, FieldType::Text(Extent::Rest))]),
        Schema::new("thread:unthrottled", &[("since", 0, FieldType::U64)]),
        Schema::new("thread:followed", &[]),
        Schema::new("thread:followed_stacks", &[]),
        Schema::new("thread:counted", &[]),
        crate::summing::Sum::schema("thread:summed"),
        Schema::new("source:pace", &[]),
    ]
}
