//! What a thread can be doing.

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::{Serialize, Serializer};

/// A thread's scheduling state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, NoUninit, CheckedBitPattern)]
#[repr(u8)]
#[non_exhaustive]
pub enum State {
    /// `R`: on a CPU.
    Running,
    /// `RD`: runnable, waiting for a CPU.
    RunDelay,
    /// `S`: sleeping, and a signal would wake it.
    Sleeping,
    /// `D`: uninterruptible, killable included.
    Uninterruptible,
    /// `T`: stopped by a signal.
    Stopped,
    /// `t`: stopped by a tracer.
    Traced,
    /// `I`: a kernel thread with no work.
    Idle,
    /// `P`: a parked kernel thread.
    Parked,
    /// `X`: exited. No thread stays in it.
    Dead,
    /// `W`: blocked, where the source cannot tell how.
    Blocked,
}

impl State {
    /// The short names, indexed by a state's number.
    pub const LETTERS: &[&str] = &["R", "RD", "S", "D", "T", "t", "I", "P", "X", "W"];

    /// Every state, indexed by its number.
    pub const ALL: &[Self] = &[
        Self::Running,
        Self::RunDelay,
        Self::Sleeping,
        Self::Uninterruptible,
        Self::Stopped,
        Self::Traced,
        Self::Idle,
        Self::Parked,
        Self::Dead,
        Self::Blocked,
    ];

    /// The short name that reports show.
    pub fn letters(self) -> &'static str {
        Self::LETTERS[self as usize]
    }

    /// Whether the thread is on a CPU or waiting for one.
    #[inline]
    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Running | Self::RunDelay)
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.letters())
    }
}

/// Some states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateSet(u16);

impl StateSet {
    /// Every state.
    pub const ALL: Self = Self((1 << State::ALL.len()) - 1);

    /// Whether `state` is one of them.
    #[inline]
    pub fn contains(self, state: State) -> bool {
        self.0 & (1 << state as u16) != 0
    }

    /// These and `state`.
    #[must_use]
    pub const fn with(self, state: State) -> Self {
        Self(self.0 | 1 << state as u16)
    }

    /// These but `state`.
    #[must_use]
    pub const fn without(self, state: State) -> Self {
        Self(self.0 & !(1 << state as u16))
    }

    /// These and `others`.
    #[must_use]
    pub(crate) const fn union(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    /// Each of them, in the order of reports.
    pub fn iter(self) -> impl Iterator<Item = State> {
        State::ALL.iter().copied().filter(move |state| self.contains(*state))
    }
}
