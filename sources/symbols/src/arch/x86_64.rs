//! x86-64.

use super::{Memory, Processor, Register, Registers};

pub(crate) const AX: Register = Register(0);
const CX: Register = Register(2);
pub(crate) const BX: Register = Register(3);
pub(crate) const BP: Register = Register(6);
pub(crate) const R13: Register = Register(13);

/// By a register's number, its word in a signal's saved context.
const IN_CONTEXT: [u64; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];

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

pub struct X86_64;

impl Processor for X86_64 {
    const KERNEL_IMAGE: u64 = 0xffff_ffff_8000_0000;
    const INTERRUPT_ENTRIES: &[&str] =
        &["asm_sysvec_", "asm_common_interrupt", "asm_fred_entry", "asm_exc_nmi"];
    /// `mov $15, %rax; syscall`.
    const SIGNAL_RETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
    const SHORTEST_INSTRUCTION: u8 = 1;
    const READS_PROBES_RETURN: bool = true;

    const IN_PERF: &[u32] = &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
    const IN_PT_REGS: &[usize] = &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
    const PERF_MASK: u64 = 1 | 1 << 2 | 0b11 << 7;
    const FULL_PERF_MASK: u64 = 0x1ff | 0xff << 16;

    const IP: Register = Register(16);
    const SP: Register = Register(7);
    const FRAME_POINTER: Register = BP;
    const LINK: Option<Register> = None;
    const POINTS_AT_FRAMES_TOP: bool = true;
    const PRESERVED: u64 = 1 << BX.0 | 1 << BP.0 | 0b1111 << 12;
    const ARGUMENTS: [Register; 6] =
        [Register(5), Register(4), Register(1), CX, Register(8), Register(9)];
    const RESULT: Register = AX;
    const GOROUTINE: Register = Register(14);

    fn register_named(name: &str) -> Option<Register> {
        let numbered = || name.strip_prefix('r')?.trim_end_matches(['d', 'w', 'b']).parse().ok();
        let lettered = NAMES.iter().position(|names| names.split(' ').any(|own| own == name));
        match name {
            "rip" => Some(Self::IP),
            _ => lettered
                .or_else(|| numbered().filter(|number| (8..16).contains(number)))
                .map(|number| Register(number as u16)),
        }
    }

    fn in_signal_frame(Register(number): Register) -> u64 {
        40 + 8 * IN_CONTEXT[usize::from(number)]
    }

    /// The size is that of what lies under the return address.
    fn by_frame_size(frame: &Registers, size: u64, read: impl Memory) -> Option<Registers> {
        let at = frame.sp().checked_add(size)?;
        // A runtime's compiler saves the frame pointer first, whether or not it then sets one.
        let bp = if size == 0 { frame.get(BP) } else { read(at.checked_sub(8)?) };
        Some(Registers::at(read(at)?, at.checked_add(8)?).with(BP, bp))
    }

    /// `syscall` leaves its return address in `cx`.
    fn came_by_syscall(registers: &Registers) -> bool {
        registers.get(CX) == Some(registers.ip())
    }
}
