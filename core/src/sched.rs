//! The scheduler's events as devices see them, whichever backend they came from.

use std::mem::offset_of;

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{FieldType, Kind, Schema, State, Thread};

/// The thread came into the device's scope: it was born, found, renamed or moved. No fields.
pub const ENTER: Kind = Kind(0);
/// The thread left the device's scope. The one field is a `bool`: whether it has exited.
pub const LEAVE: Kind = Kind(1);
/// A census, at the start or after a gap, looked at the thread. See [`Found`].
pub const FOUND: Kind = Kind(2);
/// The thread got a CPU. No fields.
pub const SWITCH_IN: Kind = Kind(3);
/// The thread left its CPU. The one field is the [`State`] that it went into.
pub const SWITCH_OUT: Kind = Kind(4);
/// The thread became runnable, perhaps for the first time. No fields.
pub const WAKEUP: Kind = Kind(5);
/// Something began to wake the thread, which may not have left its CPU yet. See [`Waker`].
pub const WAKING: Kind = Kind(6);

/// What a census saw. The event's CPU is where the thread last ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Found {
    /// The thread's state.
    pub state: State,
    /// Whether the kernel's counts show that it has not been switched since the census before.
    pub unmoved: bool,
}

/// What sort of thing woke a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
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
}

/// Who woke a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Waker {
    /// What it was.
    pub kind: WakerKind,
    /// For a task, which. All zeros otherwise, and for a task outside the user's pid namespace.
    pub thread: Thread,
}

impl Waker {
    /// Nobody that we know of.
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
            ("waker_comm", thread + offset_of!(Thread, comm), FieldType::Comm),
        ]
    }
}

impl Serialize for Waker {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", WakerKind::NAMES[self.kind as usize])?;
        if self.kind == WakerKind::Task {
            map.serialize_entry("tid", &self.thread.tid)?;
            map.serialize_entry("pid", &self.thread.pid)?;
            map.serialize_entry("comm", &self.thread.comm)?;
        }
        map.end()
    }
}

/// The schemas of the kinds above, in their order.
pub(crate) fn schemas() -> Vec<Schema> {
    let state = ("state", 0, FieldType::Symbol(State::LETTERS));
    vec![
        Schema::new("thread:enter", &[]),
        Schema::new("thread:leave", &[("exited", 0, FieldType::U8)]),
        Schema::new(
            "thread:found",
            &[state, ("unmoved", offset_of!(Found, unmoved), FieldType::U8)],
        ),
        Schema::new("thread:switch_in", &[]),
        Schema::new("thread:switch_out", &[state]),
        Schema::new("thread:wakeup", &[]),
        Schema::new("thread:waking", &Waker::fields(0)),
    ]
}
