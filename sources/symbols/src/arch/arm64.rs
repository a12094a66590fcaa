//! arm64. DWARF, perf and `struct pt_regs` all number its registers alike.

use super::{Memory, Processor, Register, Registers};

const LR: Register = Register(30);
/// A program gets no higher addresses unless it asks for them. A signature takes the bits above.
const ADDRESS_BITS: u32 = 48;
/// A signal's frame has its `siginfo_t`, the start of its `ucontext_t`, and a fault's address first.
const SAVED_REGISTERS: u64 = 128 + 176 + 8;

macro_rules! in_order {
    () => {
        &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
            24, 25, 26, 27, 28, 29, 30, 31, 32,
        ]
    };
}

pub struct Arm64;

impl Processor for Arm64 {
    const KERNEL_IMAGE: u64 = 0xffff_8000_0000_0000;
    const INTERRUPT_ENTRIES: &[&str] =
        &["el1h_64_irq", "el0t_64_irq", "el1_irq", "el0_irq", "call_on_irq_stack"];
    /// `mov x8, #139; svc #0`.
    const SIGNAL_RETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
    const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    const SHORTEST_INSTRUCTION: u8 = 4;
    /// The kernel maps it to be executed only, which processors with enhanced PAN enforce.
    const READS_PROBES_RETURN: bool = false;

    const IN_PERF: &[u32] = in_order!();
    const IN_PT_REGS: &[usize] = in_order!();
    const PERF_MASK: u64 = 1 | 0b111 << 30;
    const FULL_PERF_MASK: u64 = (1 << 33) - 1;

    const IP: Register = Register(32);
    const SP: Register = Register(31);
    const FRAME_POINTER: Register = Register(29);
    const LINK: Option<Register> = Some(LR);
    /// GCC puts the local variables above it.
    const POINTS_AT_FRAMES_TOP: bool = false;
    const PRESERVED: u64 = 0x7ff << 19;
    const ARGUMENTS: [Register; 6] =
        [Register(0), Register(1), Register(2), Register(3), Register(4), Register(5)];
    const RESULT: Register = Register(0);
    const GOROUTINE: Register = Register(28);

    fn register_named(name: &str) -> Option<Register> {
        let numbered =
            || name.strip_prefix(['x', 'w'])?.parse().ok().filter(|number| *number <= LR.0);
        if name == "sp" { Some(Self::SP) } else { numbered().map(Register) }
    }

    fn in_signal_frame(Register(number): Register) -> u64 {
        SAVED_REGISTERS + 8 * u64::from(number)
    }

    fn code_address(address: u64) -> u64 {
        address % (1 << ADDRESS_BITS)
    }

    /// Go saves the return address at the bottom of a frame, and the frame pointer just under that.
    fn by_frame_size(frame: &Registers, size: u64, read: impl Memory) -> Option<Registers> {
        let ip = if size == 0 { frame.get(LR) } else { read(frame.sp()) };
        let kept = if size == 0 { frame.preserved() } else { Registers::default() };
        Some(
            kept.with(Self::IP, Some(Self::code_address(ip?)))
                .with(Self::SP, Some(frame.sp().checked_add(size)?)),
        )
    }

    /// Go pushes the link register, which the call takes.
    fn before_forced_call(caller: Registers, read: impl Memory) -> Option<Registers> {
        let sp = caller.sp();
        Some(caller.with(LR, read(sp)).with(Self::SP, Some(sp.checked_add(16)?)))
    }
}
