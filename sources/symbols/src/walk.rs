//! One user stack while it is being unwound, and the part that a language's runtime plays in that.

use prof_core::Nanos;
use prof_core::stack::Frame;

use crate::arch::Registers;
use crate::spaces::{CodeMap, Mapping};
use crate::user_stack::UserStack;

pub(crate) const UNKNOWN: &str = Frame::UNKNOWN;

/// Knows the frames of one language. Whatever it reads may have been made to mislead it, so every
/// loop has a bound.
pub(crate) trait Runtime: Send {
    /// If the code is this runtime's, adds its frames and finds its caller.
    fn step(&mut self, _place: &Place, _walk: &mut Walk) -> Option<Step> {
        None
    }

    /// Revises the stack once it has been unwound.
    fn finish(&mut self, _walk: &mut Walk) {}

    /// Reads what a stack's copy lacks, while the thread is still blocked.
    fn read_parked(&mut self, _user: &mut UserStack, _code: &CodeMap) {}
}

/// Where one frame is.
pub(crate) struct Place<'a> {
    pub(crate) registers: Registers,
    /// Whether it stopped at any instruction, and not at a call.
    pub(crate) was_interrupted: bool,
    pub(crate) mapping: &'a Mapping,
}

impl Place<'_> {
    /// An address in the instruction. A return address may be the first byte of the next function.
    pub(crate) fn address(&self) -> u64 {
        self.registers.ip().wrapping_sub(u64::from(!self.was_interrupted))
    }

    /// The same as an offset in the file.
    pub(crate) fn offset(&self) -> u64 {
        self.mapping.offset + (self.address() - self.mapping.addresses.start)
    }
}

pub(crate) enum Step {
    Caller(Registers),
    /// The frame is a signal's, and this is what it interrupted.
    Interrupted(Registers),
    Outermost,
    Lost,
}

impl From<Option<Registers>> for Step {
    fn from(caller: Option<Registers>) -> Self {
        caller.map_or(Self::Lost, Self::Caller)
    }
}

pub(crate) struct Placed {
    pub(crate) frame: Frame,
    pub(crate) sp: u64,
    /// The serial number of its file, or 0.
    pub(crate) file: u64,
}

pub(crate) struct Walk<'a> {
    pub(crate) user: &'a UserStack,
    pub(crate) code: &'a CodeMap,
    /// When the stack was taken. It is absent for another tool's, whose process cannot be read.
    pub(crate) time: Option<Nanos>,
    pub(crate) with_lines: bool,
    /// Innermost first.
    pub(crate) frames: Vec<Placed>,
    /// Whether it reached the thread's outermost frame.
    pub(crate) is_whole: bool,
    pub(crate) notes: Vec<String>,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(
        user: &'a UserStack,
        code: &'a CodeMap,
        time: Option<Nanos>,
        with_lines: bool,
    ) -> Self {
        let (frames, notes) = (Vec::with_capacity(16), Vec::new());
        Self { user, code, time, with_lines, frames, is_whole: false, notes }
    }

    pub(crate) fn add(&mut self, place: &Place, frames: impl IntoIterator<Item = Frame>) {
        let (sp, file) = (place.registers.sp(), place.mapping.file.as_ref());
        let file = file.map_or(0, |file| file.serial);
        self.frames.extend(frames.into_iter().map(|frame| Placed { frame, sp, file }));
    }

    /// Reads words of the stack's copy.
    pub(crate) fn reader(&self) -> impl Fn(u64) -> Option<u64> + Copy + use<'a> {
        let memory = &self.user.memory;
        move |address| memory.word(address)
    }
}
