//! A thread's registers, from each of the forms in which the kernel gives them.

use super::{Host, Processor};

const COUNT: usize = Host::IN_PERF.len();

/// A register, by DWARF's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub(crate) u16);

impl Register {
    /// Its place in `struct pt_regs`, in words.
    pub fn in_pt_regs(self) -> usize {
        Host::IN_PT_REGS[usize::from(self.0)]
    }
}

/// What is known of a thread's user registers, in one frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Registers {
    values: [u64; COUNT],
    known: u64,
    /// Whether the true stack pointer may be higher than this one.
    pub(crate) is_sp_a_guess: bool,
    /// Whether they were found by trusting such a guess.
    pub(crate) is_doubtful: bool,
}

impl Default for Registers {
    fn default() -> Self {
        Self { values: [0; COUNT], known: 0, is_sp_a_guess: false, is_doubtful: false }
    }
}

impl Registers {
    pub(crate) fn at(ip: u64, sp: u64) -> Self {
        Self::default().with(Host::IP, Some(ip)).with(Host::SP, Some(sp))
    }

    pub(super) fn from_fn(mut value: impl FnMut(Register) -> Option<u64>) -> Option<Self> {
        let all = (0..COUNT as u16)
            .map(Register)
            .fold(Self::default(), |all, one| all.with(one, value(one)));
        all.get(Host::IP).and(all.get(Host::SP)).map(|_| all)
    }

    /// Picks them out of `words`, which has one for each bit of a perf mask.
    pub fn among(mask: u64, words: &[u8]) -> Option<Self> {
        Self::from_fn(|Register(index)| {
            let number =
                Some(Host::IN_PERF[usize::from(index)]).filter(|number| mask >> number & 1 != 0)?;
            let word = words.as_chunks().0.get((mask % (1 << number)).count_ones() as usize);
            word.map(|word| u64::from_le_bytes(*word))
        })
    }

    /// `None` if the words are blank.
    pub fn from_pt_regs(words: &[u64]) -> Option<Self> {
        Self::from_fn(|register| words.get(register.in_pt_regs()).copied())
            .filter(|all| all.ip() != 0)
    }

    pub fn ip(&self) -> u64 {
        self.values[usize::from(Host::IP.0)]
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(Host::SP.0)]
    }

    pub fn get(&self, Register(number): Register) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    #[must_use]
    pub(crate) fn with(mut self, register: Register, value: Option<u64>) -> Self {
        self.set(register, value);
        self
    }

    #[inline]
    pub(crate) fn set(&mut self, Register(number): Register, value: Option<u64>) {
        if let Some(place) = self.values.get_mut(usize::from(number)) {
            *place = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }

    /// What is left of them once the function has returned.
    pub(crate) fn preserved(self) -> Self {
        Self {
            known: self.known & Host::PRESERVED,
            is_sp_a_guess: false,
            is_doubtful: false,
            ..self
        }
    }
}
