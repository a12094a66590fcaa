//! What unwinding and probes need to know of the processor. Each one that prof supports has a module.

#[cfg(target_arch = "aarch64")]
mod arm64;
mod registers;
#[cfg(not(target_arch = "aarch64"))]
pub(crate) mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use arm64::Arm64 as Host;
pub use registers::{Register, Registers};
#[cfg(not(target_arch = "aarch64"))]
pub use x86_64::X86_64 as Host;

pub(super) const CAN_UNWIND: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Reads a word of a stack's copy.
pub trait Memory: Fn(u64) -> Option<u64> {}

impl<F: Fn(u64) -> Option<u64>> Memory for F {}

/// A kind of processor, with the conventions that Linux and its compilers have for it.
pub trait Processor {
    /// The kernel and its modules lie above this.
    const KERNEL_IMAGE: u64;
    /// The starts of the names of the kernel's functions in which an interrupt begins.
    const INTERRUPT_ENTRIES: &[&str];
    /// The code that a signal handler returns to.
    const SIGNAL_RETURN: &[u8];
    const DWARF_VENDOR: gimli::Vendor;
    /// In bytes.
    const SHORTEST_INSTRUCTION: u8;
    /// Whether a program's own unwinder, as in `pthread_exit` and `backtrace`, can read the code that a
    /// return probe returns to. It crashes if it cannot.
    const READS_PROBES_RETURN: bool;

    /// By a register's number, its bit in a perf mask.
    const IN_PERF: &[u32];
    /// The same for its word in `struct pt_regs`.
    const IN_PT_REGS: &[usize];
    /// The instruction and stack pointers, and what tells how a function or the kernel was entered.
    const PERF_MASK: u64;
    /// All that unwinding can need.
    const FULL_PERF_MASK: u64;

    const IP: Register;
    const SP: Register;
    const FRAME_POINTER: Register;
    /// Where a call leaves its return address, if not on the stack.
    const LINK: Option<Register>;
    /// Whether a frame pointer is always two words under its caller's stack pointer.
    const POINTS_AT_FRAMES_TOP: bool;
    /// A bit for each that a function gives back to its caller as it found it.
    const PRESERVED: u64;
    /// Those that hold a function's first integer arguments.
    const ARGUMENTS: [Register; 6];
    const RESULT: Register;
    /// Where Go keeps the running goroutine.
    const GOROUTINE: Register;

    /// By an assembler's name for it, or for its lowest part.
    fn register_named(name: &str) -> Option<Register>;

    /// How far above the stack pointer a signal's frame has a register, once the handler has returned.
    fn in_signal_frame(register: Register) -> u64;

    /// A return address without whatever signs it.
    fn code_address(address: u64) -> u64 {
        address
    }

    /// The caller of a frame of this size, as Go's tables give it. A stub's size is 0.
    fn by_frame_size(frame: &Registers, size: u64, read: impl Memory) -> Option<Registers>;

    /// A goroutine's registers as they were before Go forced a call on it.
    fn before_forced_call(caller: Registers, _read: impl Memory) -> Option<Registers> {
        Some(caller)
    }

    /// Whether a system call came by the usual instruction. Any other way in uses the 32-bit numbers.
    fn came_by_syscall(_: &Registers) -> bool {
        true
    }
}

/// Whether [`Processor::came_by_syscall`] can be trusted. With x86's FRED it cannot.
pub fn registers_tell_compat() -> bool {
    std::fs::read_to_string("/proc/cpuinfo")
        .is_ok_and(|text| !text.split_whitespace().any(|flag| flag == "fred"))
}

/// The registers of the code that a signal interrupted.
pub(super) fn interrupted_frame(sp: u64, read: impl Memory) -> Option<Registers> {
    Registers::from_fn(|register| read(sp.checked_add(Host::in_signal_frame(register))?))
}

/// The caller of a frame that keeps a frame pointer.
pub(crate) fn by_frame_pointer(frame: &Registers, read: impl Memory) -> Option<Registers> {
    let at = frame.get(Host::FRAME_POINTER).filter(|at| *at >= frame.sp())?;
    let ip = Host::code_address(read(at.checked_add(8)?)?);
    Some(Registers::at(ip, at.checked_add(16)?).with(Host::FRAME_POINTER, read(at)))
}

/// Whether this kernel function is where an interrupt or softirq begins. What lies under it is
/// whatever happened to be running.
pub(super) fn is_interrupt_entry(function: &str) -> bool {
    Host::INTERRUPT_ENTRIES
        .iter()
        .chain(&["handle_softirqs", "__do_softirq"])
        .any(|entry| function.starts_with(entry))
}
