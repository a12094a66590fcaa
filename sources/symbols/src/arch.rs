//! What unwinding needs to know of the processor. Only x86-64 is supported.

/// The kernel and its modules lie above this.
pub(super) const KERNEL_IMAGE: u64 = 0xffff_ffff_8000_0000;
pub(super) const CAN_UNWIND: bool = cfg!(target_arch = "x86_64");

/// A register, by DWARF's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub(crate) u16);

pub(crate) const AX: Register = Register(0);
const CX: Register = Register(2);
pub(crate) const BX: Register = Register(3);
pub(crate) const DI: Register = Register(5);
pub(crate) const BP: Register = Register(6);
pub(crate) const SP: Register = Register(7);
pub(crate) const R13: Register = Register(13);
pub(crate) const R14: Register = Register(14);
pub(crate) const IP: Register = Register(16);
const COUNT: usize = 17;
/// Those that a function gives back to its caller as it found them.
const PRESERVED: u32 = 1 << BX.0 | 1 << BP.0 | 0b1111 << 12;

// Where each register is in a perf mask, in `struct pt_regs`, and in a signal's saved context.
const IN_PERF: [u32; COUNT] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
const IN_PT_REGS: [usize; COUNT] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const IN_CONTEXT: [u64; COUNT] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];

/// The names of each one's lowest 64, 32, 16 and 8 bits. Those from `r8` on follow a rule.
const NAMES: [&str; 8] = [
    "rax eax ax al",
    "rdx edx dx dl",
    "rcx ecx cx cl",
    "rbx ebx bx bl",
    "rsi esi si sil",
    "rdi edi di dil",
    "rbp ebp bp bpl",
    "rsp esp sp spl",
];

impl Register {
    /// Those that hold a function's first integer arguments.
    pub const ARGUMENTS: [Self; 6] = [DI, Self(4), Self(1), CX, Self(8), Self(9)];
    /// The one that holds its result.
    pub const RESULT: Self = AX;
    pub const INSTRUCTION: Self = IP;

    /// By an assembler's name for it, or for its lowest part.
    pub fn named(name: &str) -> Option<Self> {
        let numbered = || name.strip_prefix('r')?.trim_end_matches(['d', 'w', 'b']).parse().ok();
        let lettered = NAMES.iter().position(|names| names.split(' ').any(|own| own == name));
        match name {
            "rip" => Some(IP),
            _ => lettered
                .or_else(|| numbered().filter(|number| (8..16).contains(number)))
                .map(|number| Self(number as u16)),
        }
    }

    /// Its place in `struct pt_regs`, in words.
    pub fn in_pt_regs(self) -> usize {
        IN_PT_REGS[usize::from(self.0)]
    }
}

/// What is known of a thread's user registers, in one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    /// The instruction and stack pointers, `ax`, and what [`Self::came_by_syscall`] needs.
    pub const PERF_MASK: u64 = 1 | 1 << 2 | 0b11 << 7;
    /// All that unwinding can need.
    pub const FULL_PERF_MASK: u64 = 0x1ff | 0xff << 16;

    pub(crate) fn at(ip: u64, sp: u64) -> Self {
        Self::default().with(IP, Some(ip)).with(SP, Some(sp))
    }

    fn from_fn(mut value: impl FnMut(usize) -> Option<u64>) -> Option<Self> {
        let add = |all: Self, index| all.with(Register(index as u16), value(index));
        Some((0..COUNT).fold(Self::default(), add))
            .filter(|all| all.get(IP).and(all.get(SP)).is_some())
    }

    /// Picks them out of `words`, which has one for each bit of a perf mask.
    pub fn among(mask: u64, words: &[u8]) -> Option<Self> {
        Self::from_fn(|index| {
            let number = Some(IN_PERF[index]).filter(|number| mask >> number & 1 != 0)?;
            let word = words.as_chunks().0.get((mask % (1 << number)).count_ones() as usize);
            word.map(|word| u64::from_le_bytes(*word))
        })
    }

    /// `None` if the words are blank.
    pub fn from_pt_regs(words: &[u64; 21]) -> Option<Self> {
        Self::from_fn(|index| Some(words[IN_PT_REGS[index]])).filter(|all| all.ip() != 0)
    }

    pub fn ip(&self) -> u64 {
        self.values[usize::from(IP.0)]
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP.0)]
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
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    /// What is left of them once the function has returned.
    pub(crate) fn preserved(self) -> Self {
        Self { known: self.known & PRESERVED, ..self }
    }

    /// Whether a system call came by the `syscall` instruction, which leaves its return address in
    /// `cx`. Any other way in uses the 32-bit numbers.
    pub fn came_by_syscall(&self) -> bool {
        self.get(CX) == Some(self.ip())
    }
}

/// Whether [`Registers::came_by_syscall`] can be trusted. With FRED, `syscall` leaves `cx` alone.
pub fn registers_tell_compat() -> bool {
    std::fs::read_to_string("/proc/cpuinfo")
        .is_ok_and(|text| !text.split_whitespace().any(|flag| flag == "fred"))
}

/// The code that a signal handler returns to: `mov $15, %rax; syscall`.
pub(super) const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// The registers of the code that a signal interrupted. The handler has returned, so that `sp` is
/// at the saved `ucontext_t`.
pub(super) fn interrupted_frame(sp: u64, read: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    Registers::from_fn(|index| read(sp.checked_add(40 + 8 * IN_CONTEXT[index])?))
}

/// The caller of a frame that keeps a frame pointer.
pub(crate) fn by_frame_pointer(
    frame: &Registers,
    read: impl Fn(u64) -> Option<u64>,
) -> Option<Registers> {
    let bp = frame.get(BP).filter(|bp| *bp >= frame.sp())?;
    Some(Registers::at(read(bp.checked_add(8)?)?, bp.checked_add(16)?).with(BP, read(bp)))
}

/// The caller of a frame that has this many bytes under its return address.
pub(crate) fn by_frame_size(
    frame: &Registers,
    size: u64,
    read: impl Fn(u64) -> Option<u64>,
) -> Option<Registers> {
    let at = frame.sp().checked_add(size)?;
    // A runtime's compiler saves the frame pointer first, whether or not it then sets one.
    let bp = if size == 0 { frame.get(BP) } else { read(at.checked_sub(8)?) };
    Some(Registers::at(read(at)?, at.checked_add(8)?).with(BP, bp))
}

/// Whether this kernel function is where an interrupt or softirq begins. What lies under it is
/// whatever happened to be running.
pub(super) fn is_interrupt_entry(function: &str) -> bool {
    let entries = [
        "asm_sysvec_",
        "asm_common_interrupt",
        "asm_fred_entry",
        "asm_exc_nmi",
        "handle_softirqs",
        "__do_softirq",
    ];
    entries.iter().any(|entry| function.starts_with(entry))
}
