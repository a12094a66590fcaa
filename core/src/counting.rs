//! Totals of stays that a source keeps by itself, in place of a stream of the scheduler's events.
//!
//! A device [says](crate::Filter::counting) which totals would do for it. It must still handle the
//! events, since most sources cannot count. If its first event is [`Counted::Begun`], it goes by
//! events of the kind [`COUNTED`](crate::sched::COUNTED), and ignores switches and wakeups.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::sched::{self, Reason};
use crate::{Batch, Event, Histogram, Nanos, Resolution, State};

/// When a run takes totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// A run that may be paused, reset or told to report must choose this.
    #[default]
    Never,
    /// If they do for every device.
    WhenEnough,
    /// For each device that they do for, though the others get the events.
    Always,
}

/// The totals that a device needs. It always gets those that are rare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// [`Counted::Lengths`].
    pub lengths: bool,
    /// A [`Counted::Sum`] for `R`.
    pub runs: bool,
    /// The same for the other states.
    pub waits: bool,
    /// [`Counted::Layer`].
    pub layers: bool,
}

/// What can be going on while a thread runs, besides its own code. Each hides those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A system call.
    Call,
    /// A page fault.
    Fault,
    /// A softirq.
    Softirq,
    /// A hardware interrupt.
    Irq,
}

impl Layer {
    /// By number.
    pub const ALL: [Self; 4] = [Self::Call, Self::Fault, Self::Softirq, Self::Irq];
}

impl Request {
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            lengths: self.lengths || other.lengths,
            runs: self.runs || other.runs,
            waits: self.waits || other.waits,
            layers: self.layers || other.layers,
        }
    }
}

/// What a source has counted, on the run's chosen CPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counted {
    /// It will count.
    Begun,
    /// It has dealt with this many more switches and wakeups. No device is told.
    Events(u64),
    /// Whole stays of the whole scope, which ended after the event and within its window.
    Lengths {
        /// Their state.
        state: State,
        /// Whether they are run delays that began on a CPU, and not at a wakeup.
        were_preempted: bool,
        /// How long they took.
        histogram: Histogram,
    },
    /// Stays of one thread, of which the last ends at the event. Only the first may have begun in
    /// an earlier window. A run delay in which the thread was throttled comes by itself.
    Sum {
        /// Their state.
        state: State,
        /// What they waited for.
        reason: Reason,
        /// How many there are.
        count: u64,
        /// How long they took in all.
        total: Nanos,
        /// When the first began, or else the run.
        start: Nanos,
    },
    /// So much of the thread's time on a CPU was in a layer. It may come a timer tick late.
    Layer(Layer, Nanos),
    /// The stay that the thread is in as a window ends.
    Open {
        /// Its state.
        state: State,
        /// What it waits for.
        reason: Reason,
        /// When it began.
        start: Nanos,
        /// Whether it may have begun before that.
        at_least: bool,
    },
    /// The thread's time up to the event is in no stay, since the kernel hid a switch.
    Unknown {
        /// The state of a stay whose end never came, unless a gap touched that too.
        unfinished: Option<State>,
        /// Since when.
        start: Nanos,
    },
}

#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(u8)]
enum Form {
    Begun,
    Lengths,
    Sum,
    Layer,
    Open,
    Unknown,
}

/// An event's bytes. A histogram's counts follow them.
#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(C)]
struct Head {
    numbers: [u64; 3],
    form: Form,
    state: State,
    reason: Reason,
    flag: bool,
    padding: u32,
}

impl Counted {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let (none, dead, mut counts) = (Reason::None, State::Dead, Vec::new());
        let (form, state, reason, flag, numbers) = match *self {
            Self::Begun | Self::Events(_) => (Form::Begun, dead, none, false, [0; 3]),
            Self::Lengths { state, were_preempted, ref histogram } => {
                for (low, _, count) in histogram.buckets() {
                    counts.resize(Resolution::Fine.index(low), 0);
                    counts.push(count);
                }
                let (min, max) = histogram.range().unwrap_or_default();
                (Form::Lengths, state, none, were_preempted, [histogram.total().0, min.0, max.0])
            }
            Self::Sum { state, reason, count, total, start } => {
                (Form::Sum, state, reason, false, [start.0, total.0, count])
            }
            Self::Layer(layer, time) => (Form::Layer, dead, none, false, [time.0, layer as u64, 0]),
            Self::Open { state, reason, start, at_least } => {
                (Form::Open, state, reason, at_least, [start.0, 0, 0])
            }
            Self::Unknown { unfinished, start } => {
                (Form::Unknown, unfinished.unwrap_or(dead), none, false, [start.0, 0, 0])
            }
        };
        let head = Head { numbers, form, state, reason, flag, padding: 0 };
        [bytemuck::bytes_of(&head), bytemuck::cast_slice(&counts)].concat()
    }

    /// What an event says, if it is of the kind [`COUNTED`](sched::COUNTED).
    #[inline]
    pub fn of(batch: Batch, event: &Event) -> Option<Self> {
        if event.kind == sched::COUNTED { Self::from_bytes(batch.bytes(event)) } else { None }
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (head, counts) = bytes.split_at_checked(size_of::<Head>())?;
        let Head { numbers, form, state, reason, flag, .. } =
            bytemuck::checked::try_pod_read_unaligned(head).ok()?;
        let start = Nanos(numbers[0]);
        Some(match form {
            Form::Begun => Self::Begun,
            Form::Lengths => {
                let [total, min, max] = numbers.map(Nanos);
                let counts = counts.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
                let counts: Vec<_> = counts.collect();
                let histogram =
                    Histogram::from_counts(Resolution::Fine, &counts, total, (min, max));
                Self::Lengths { state, were_preempted: flag, histogram: histogram.ok()? }
            }
            Form::Sum => {
                Self::Sum { state, reason, count: numbers[2], total: Nanos(numbers[1]), start }
            }
            Form::Layer => Self::Layer(*Layer::ALL.get(numbers[1] as usize)?, Nanos(numbers[0])),
            Form::Open => Self::Open { state, reason, start, at_least: flag },
            Form::Unknown => {
                Self::Unknown { unfinished: (state != State::Dead).then_some(state), start }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_survives_its_bytes() {
        let mut histogram = Histogram::default();
        [0, 7, 7, 1_000, 1_001, 1 << 40].into_iter().for_each(|one| histogram.add(Nanos(one)));
        let (state, reason, start) = (State::Sleeping, Reason::Pipe, Nanos(5));
        for counted in [
            Counted::Begun,
            Counted::Lengths { state: State::RunDelay, were_preempted: true, histogram },
            Counted::Sum { state, reason, count: 3, total: Nanos(4), start },
            Counted::Layer(Layer::Softirq, Nanos(9)),
            Counted::Open { state, reason, start, at_least: true },
            Counted::Unknown { unfinished: Some(state), start },
            Counted::Unknown { unfinished: None, start },
        ] {
            assert_eq!(Counted::from_bytes(&counted.to_bytes()), Some(counted));
        }
    }
}
