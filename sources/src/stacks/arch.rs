//! What unwinding needs to know of the processor. Only x86-64 is supported.

use framehop::MayAllocateDuringUnwind;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};

pub(super) const CAN_UNWIND: bool = cfg!(target_arch = "x86_64");

pub(super) type Unwinder = UnwinderX86_64<Vec<u8>, MayAllocateDuringUnwind>;
pub(super) type RuleCache = CacheX86_64<MayAllocateDuringUnwind>;
pub(super) type FrameRegisters = UnwindRegsX86_64;

/// A thread's user registers when it entered the kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    pub(crate) ip: u64,
    pub(crate) sp: u64,
    pub(crate) bp: u64,
}

impl Registers {
    /// The three, by perf's numbers for them.
    pub(crate) const PERF_MASK: u64 = 0b111 << 6;

    pub(crate) fn from_perf([bp, sp, ip]: [u64; 3]) -> Self {
        Self { ip, sp, bp }
    }

    pub(super) fn innermost_frame(self) -> FrameRegisters {
        FrameRegisters::new(self.ip, self.sp, self.bp)
    }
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
