//! The short stays of busy threads, which a source may sum in place of giving each event.
//!
//! Time is cut into *ticks*. A stay that crosses from one tick into the next is always given whole, so
//! at each such moment every thread's state and waker are known. Those stays are a sample in which each
//! has a chance in proportion to its length. The stays between two of them are a *burst*, of which only
//! the total for each state and reason is kept.
//!
//! A run sums only if the [filter](crate::Filter::summing) of every device allows it.

use std::mem::offset_of;

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::sched::{Left, Reason};
use crate::source::{Record, RecordData, TaskKey};
use crate::stack::StackNeeds;
use crate::{Cpu, FieldType, Nanos, Schema, State};

/// What a device lets a source sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// No longer stay.
    pub longest: Nanos,
    /// Whether to save work too, and not only when prof could not keep up.
    pub is_eager: bool,
}

impl Allowance {
    /// That of a device which leaves it to the others.
    pub const ANY: Self = Self::up_to(Nanos::NEVER);

    /// Eagerly, for stays up to this length.
    pub const fn up_to(longest: Nanos) -> Self {
        Self { longest, is_eager: true }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self { longest: self.longest.min(other.longest), is_eager: self.is_eager && other.is_eager }
    }
}

/// Some stays of a burst, laid end to end from the event on. Their real places in it are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Sum {
    /// How long they took in all, in nanoseconds.
    pub length: u32,
    /// How many there are. With none, the burst is over and a real stay begins.
    pub count: u32,
    /// Their state.
    pub state: State,
    /// What they waited for.
    pub reason: Reason,
    padding: u16,
}

impl Sum {
    /// The name under which `task-state` passes these on, in order with its stays.
    pub const NAME: &str = "task-state:sum";

    /// A sum from its parts.
    pub fn new(Left { state, reason }: Left, length: u32, count: u32) -> Self {
        Self { length, count, state, reason, padding: 0 }
    }

    /// Its fields, under this name.
    pub fn schema(name: &str) -> Schema {
        let fields = [
            ("state", offset_of!(Self, state), FieldType::Symbol(State::LETTERS)),
            Reason::field(offset_of!(Self, reason)),
            ("duration", offset_of!(Self, length), FieldType::U32),
            ("count", offset_of!(Self, count), FieldType::U32),
        ];
        Schema::new(name, &fields)
    }

    /// Appends the records of a burst that began at `start`, and was followed by a stay in `next`.
    pub fn lay_out(
        (key, cpu): (TaskKey, Cpu),
        start: Nanos,
        sums: impl Iterator<Item = Self>,
        next: Left,
        records: &mut Vec<Record>,
    ) {
        let mut time = start;
        let all = sums.filter(|sum| sum.count > 0).chain([Self::new(next, 0, 0)]);
        for Self { length, count, state, reason, .. } in all {
            let what = RecordData::Summed { key, length, count, state, reason };
            records.push(Record::new(time, cpu, what));
            time += Nanos(length.into());
        }
    }
}

/// How coarsely a source samples. Each length is a power of two of nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Pace {
    /// For the length of a tick.
    pub tick_bits: u8,
    /// For the length of a wait that is sure to have its own stack and object.
    pub stack_bits: u8,
}

impl Default for Pace {
    fn default() -> Self {
        let bits = StackNeeds::TICK.0.ilog2() as u8;
        Self { tick_bits: bits, stack_bits: bits }
    }
}

impl Pace {
    /// The length of a tick.
    #[inline]
    pub fn tick(self) -> Nanos {
        Nanos(1 << (self.tick_bits % 64))
    }

    /// No shorter wait is sure to have its own stack and object.
    #[inline]
    pub fn stack_tick(self) -> Nanos {
        Nanos(1 << (self.stack_bits % 64))
    }

    /// No wait this long is summed.
    #[inline]
    pub fn summed_under(self) -> Nanos {
        self.tick().min(self.stack_tick())
    }

    /// The start of the tick that `time` is in.
    #[inline]
    pub fn tick_of(self, time: Nanos) -> Nanos {
        Nanos(time.0 & !(self.tick().0 - 1))
    }
}
