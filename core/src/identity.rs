//! Tells apart threads that had the same ids at different times.
//!
//! The engine numbers every thread and process that it meets. The numbers follow the documented
//! fields of a few events, so they reach a plugin too.

use std::ops::Deref;

use bytemuck::{Pod, Zeroable};

use crate::sched::{self, Handover, Left, Waker};
use crate::{Batch, Context, Event, PerThread, Thread, ThreadId};

/// The engine's number for a thread or a process. It outlasts a time out of scope, and no other
/// gets it. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Serial(pub(crate) u32);

/// The fields of [`ENTER`](sched::ENTER).
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entered {
    /// The thread's number.
    pub serial: Serial,
    /// Its process's.
    pub process_serial: Serial,
    pub(crate) is_born: u32,
}

impl Entered {
    /// Whether the thread was made at this moment, and not just seen for the first time.
    pub fn is_born(&self) -> bool {
        self.is_born != 0
    }
}

/// The fields of [`WAKING`](sched::WAKING).
#[derive(Clone, Copy, Debug, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[repr(C)]
pub struct NumberedWaker {
    /// The documented fields.
    pub waker: Waker,
    /// The waker's number.
    pub serial: Serial,
}

/// The fields of [`HANDOVER`](sched::HANDOVER).
#[derive(Clone, Copy, Debug, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[repr(C)]
pub struct NumberedHandover {
    /// The documented fields.
    pub handover: Handover,
    /// The number of the thread that left.
    pub left: Serial,
    /// The number of the one that came.
    pub came: Serial,
    /// How the first one left.
    pub how: Left,
    /// Whether it is no switch, but the start of some that were [summed](crate::summing).
    pub begins_sum: bool,
    /// Whether it is the end of those.
    pub ends_sum: bool,
}

/// A thread's ids and name, with its numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    /// What reports show.
    pub thread: Thread,
    /// What to key by.
    pub serial: Serial,
    /// The same for its process, if the thread is in scope.
    pub process_serial: Serial,
}

impl Identity {
    /// Of a thread that may be outside the scope.
    #[inline]
    pub fn new(thread: Thread, serial: Serial) -> Self {
        Self { thread, serial, process_serial: Serial::default() }
    }
}

impl Deref for Identity {
    type Target = Thread;

    #[inline]
    fn deref(&self) -> &Thread {
        &self.thread
    }
}

/// The numbers of a device's threads. The device must want [`ENTER`](sched::ENTER).
#[derive(Debug, Default)]
pub struct Identities(PerThread<Entered>);

impl Identities {
    /// Takes any event, and returns its fields if it is an `ENTER`.
    #[inline]
    pub fn see(&mut self, batch: Batch, event: &Event) -> Option<Entered> {
        let fields = || batch.payload(event).unwrap_or_default();
        (event.kind == sched::ENTER).then(|| *self.0.slot(event.thread).insert(fields()))
    }

    /// The thread as of the events being shown.
    #[inline]
    pub fn of(&self, id: ThreadId, context: &Context) -> Identity {
        let Entered { serial, process_serial, .. } = self.0.get(id).copied().unwrap_or_default();
        Identity { thread: context.thread(id), serial, process_serial }
    }
}
