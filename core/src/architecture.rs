//! The kinds of processor whose system calls prof can name, wherever it runs itself.

/// The kind of machine that a trace is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// Also called aarch64.
    Arm64,
    /// Any other. Its system calls go by their numbers.
    Other,
}

impl Default for Architecture {
    /// This machine's.
    fn default() -> Self {
        Self::named(std::env::consts::ARCH)
    }
}

impl Architecture {
    /// By the name that `uname -m` or perf gives it.
    pub fn named(name: &str) -> Self {
        match name {
            "x86_64" => Self::X86_64,
            "aarch64" | "arm64" => Self::Arm64,
            _ => Self::Other,
        }
    }

    /// A 32-bit program's calls have a table of their own.
    pub fn syscall_name(self, number: u64, is_32_bit: bool) -> Option<&'static str> {
        let number = number.try_into().ok()?;
        match (self, is_32_bit) {
            (Self::X86_64, false) => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
            (Self::X86_64, true) => syscalls::x86::Sysno::new(number).map(|call| call.name()),
            (Self::Arm64, false) => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
            _ => None,
        }
    }
}
