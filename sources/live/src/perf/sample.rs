//! The parts of a sample that vary in length, and how to ask for them.

use perf_event_open_sys::bindings as abi;
use prof_core::stack::StackNeeds;
use prof_core::{Pid, Tid};
use prof_symbols::{Capture, Host, Processor, Registers, StackCopy, UserStack};

use super::open::EventPlan;

/// Each sample takes this much of the ring, however little of the stack is in use.
const USER_BYTES: u32 = 32 << 10;
pub(crate) const MAX_SAMPLE_BYTES: usize = USER_BYTES as usize + 8192;

impl EventPlan {
    pub(crate) fn add_registers(&mut self) {
        self.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_REGS_USER);
        self.attributes.sample_regs_user |= Host::PERF_MASK;
    }

    /// All of them, as they were at a probe.
    pub(crate) fn add_probed_registers(&mut self) {
        if self.uprobe_returns.is_some() {
            self.attributes.sample_regs_user = Host::FULL_PERF_MASK;
            return self.add_registers();
        }
        self.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_REGS_INTR);
        self.attributes.sample_regs_intr = Host::FULL_PERF_MASK;
    }

    /// Without `copies`, the user part is the registers alone.
    pub(crate) fn add_stack(&mut self, needs: StackNeeds, copies: bool) {
        self.add_registers();
        let attributes = &mut self.attributes;
        attributes.sample_regs_user = Host::FULL_PERF_MASK;
        attributes.sample_type |= u64::from(
            abi::PERF_SAMPLE_CALLCHAIN | abi::PERF_SAMPLE_RAW | abi::PERF_SAMPLE_STACK_USER,
        );
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_callchain_kernel((!needs.kernel).into());
        attributes.sample_max_stack = Capture::KERNEL_FRAMES as u16;
        attributes.sample_stack_user = if needs.user && copies { USER_BYTES } else { 0 };
    }

    /// Makes it an event of the command that this thread launches, which spares everyone else.
    pub(crate) fn inherit(&mut self) {
        self.thread = Some(Tid(0));
        self.attributes.set_inherit(1);
        self.attributes.set_enable_on_exec(1);
    }
}

#[derive(Default)]
pub(crate) struct Sample<'a> {
    chain: &'a [u8],
    pub(crate) fields: &'a [u8],
    /// A word for each bit of the mask.
    registers: &'a [u8],
    register_mask: u64,
    pub(crate) is_32_bit: bool,
    pub(crate) memory: &'a [u8],
    /// The kernel's own registers, if the event asks for those.
    interrupted: &'a [u8],
}

impl<'a> Sample<'a> {
    /// Reads from where the call chain would be, as `sample_type` says.
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8], sample_type: u64) -> Option<Self> {
        let has_stack = sample_type & u64::from(abi::PERF_SAMPLE_CALLCHAIN) != 0;
        Self::with_mask(
            bytes,
            sample_type,
            if has_stack { Host::FULL_PERF_MASK } else { Host::PERF_MASK },
        )
    }

    /// The same for an event that may have chosen other registers.
    #[inline(always)]
    pub(crate) fn of_event(bytes: &'a [u8], event: &abi::perf_event_attr) -> Option<Self> {
        Self::with_mask(bytes, event.sample_type, event.sample_regs_user)
    }

    #[inline(always)]
    fn with_mask(bytes: &'a [u8], sample_type: u64, register_mask: u64) -> Option<Self> {
        let has = |part: u32| sample_type & u64::from(part) != 0;
        let (mut rest, mut sample) = (Cursor(bytes), Self::default());
        if has(abi::PERF_SAMPLE_CALLCHAIN) {
            let frames = rest.word()?;
            sample.chain = rest.take(frames.checked_mul(8)?)?;
        }
        if has(abi::PERF_SAMPLE_RAW) {
            let length = u32::from_ne_bytes(*rest.take(4)?.first_chunk()?);
            sample.fields = rest.take(length.into())?;
        }
        let kind = if has(abi::PERF_SAMPLE_REGS_USER) { rest.word()? } else { 0 };
        if kind != 0 {
            sample.is_32_bit = kind == u64::from(abi::PERF_SAMPLE_REGS_ABI_32);
            sample.register_mask = register_mask;
            sample.registers = rest.take(8 * u64::from(sample.register_mask.count_ones()))?;
        }
        let size = if has(abi::PERF_SAMPLE_STACK_USER) { rest.word()? } else { 0 };
        if size != 0 {
            sample.memory = rest.take(size)?.get(..rest.word()? as usize)?;
        }
        if has(abi::PERF_SAMPLE_REGS_INTR) && rest.word()? != 0 {
            sample.interrupted = rest.0;
        }
        Some(sample)
    }

    /// Those that [`add_probed_registers`](EventPlan::add_probed_registers) asked for.
    pub(crate) fn probed_registers(&self) -> Option<Registers> {
        Registers::among(Host::FULL_PERF_MASK, self.interrupted).or_else(|| self.registers())
    }

    pub(crate) fn registers(&self) -> Option<Registers> {
        Registers::among(self.register_mask, self.registers)
    }

    pub(crate) fn kernel_stack(&self) -> Vec<u64> {
        self.kernel_frames().collect()
    }

    pub(crate) fn kernel_frames(&self) -> impl Iterator<Item = u64> {
        let words = self.chain.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        // The highest numbers mark where the kernel's part starts.
        words.filter(|address| *address < abi::PERF_CONTEXT_MAX)
    }

    /// Threads outside our pid namespace, and those that have given up their id, have none.
    pub(crate) fn user_stack(&self, pid: Pid, tid: Tid) -> Option<UserStack> {
        let registers =
            self.registers().filter(|registers| registers.ip() != 0 && tid.0 as i32 > 0)?;
        Some(UserStack::new(pid, tid, registers, StackCopy::whole(registers.sp(), self.memory)))
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    #[inline]
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.take(8)?.first_chunk()?))
    }
}
