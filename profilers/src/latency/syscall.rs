//! System calls' numbers and names.

use std::borrow::Cow;

use prof_core::Architecture;

/// A system call's number, and the table that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Syscall {
    pub(crate) architecture: Architecture,
    pub(crate) is_32_bit: bool,
    pub(crate) number: i32,
}

impl Syscall {
    pub(crate) fn known_name(self) -> Option<&'static str> {
        self.architecture.syscall_name(self.number.try_into().ok()?, self.is_32_bit)
    }

    pub(crate) fn name(self) -> Cow<'static, str> {
        self.known_name().map_or_else(|| format!("syscall_{}", self.number).into(), Cow::from)
    }
}
