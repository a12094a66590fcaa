//! Names kernel stacks, from /proc/kallsyms, which has the modules too.

use std::cell::LazyCell;
use std::fs::File;
use std::io::BufReader;

use prof_core::stack::Frame;
use rustc_hash::FxHashMap;

use super::demangle::readable;
use super::kallsyms::Kallsyms;
use super::recorded::Chain;
use super::{Capture, arch};

/// The functions between a tracepoint and the code that takes the stack.
const TRACER: [&str; 8] = [
    "bpf_prog_",
    "bpf_trace_run",
    "bpf_get_stack",
    "__bpf_trace_",
    "__traceiter_",
    "__probestub_",
    "perf_trace_",
    "finish_task_switch",
];
const TRACER_DEPTH: usize = 6;
pub(super) const UNNAMED: &str = "[kernel]";
const MAX_NAMES: usize = 100_000;
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub(super) struct KernelNames {
    symbols: LazyCell<Kallsyms>,
    names: FxHashMap<u64, Frame>,
}

impl KernelNames {
    pub(super) fn new() -> Self {
        let read = || {
            File::open("/proc/kallsyms")
                .map(BufReader::new)
                .map(Kallsyms::parse)
                .unwrap_or_default()
        };
        Self { symbols: LazyCell::new(read), names: FxHashMap::default() }
    }

    /// Adds the frames of `addresses`, which start the capture's.
    pub(super) fn add_frames(
        &mut self,
        addresses: &[u64],
        capture: &Capture,
        frames: &mut Vec<Frame>,
    ) {
        // A return address may be the first byte of the next function.
        frames.extend(
            addresses
                .iter()
                .enumerate()
                .map(|(depth, address)| self.frame(address - u64::from(depth > 0))),
        );
        trim(frames, capture.moment != prof_core::stack::Moment::Sampled, capture.in_interrupt);
        if addresses.len() >= Capture::KERNEL_FRAMES && !capture.in_interrupt {
            frames.push(Frame::marker(Frame::TRUNCATED).in_kernel());
        }
    }

    /// The frames of a stack that another tool recorded.
    pub(super) fn recorded_frames(&mut self, chain: &Chain) -> Vec<Frame> {
        let frame = |(depth, address): (usize, &Option<u64>)| match address {
            Some(address) => self.frame(address.saturating_sub(u64::from(depth > 0))),
            None => Frame::marker(UNNAMED).in_kernel(),
        };
        let mut frames = chain.kernel.iter().enumerate().map(frame).collect();
        trim(&mut frames, chain.moment != prof_core::stack::Moment::Sampled, chain.in_interrupt);
        frames
    }

    /// The symbol that starts exactly there. /proc/kallsyms has no sizes, so no other can be trusted.
    pub(super) fn variable_at(&self, address: u64) -> Option<String> {
        self.symbols.find(address).filter(|(_, offset)| *offset == 0).map(|(name, _)| name.into())
    }

    pub(super) fn function_at(&self, address: u64) -> Result<Option<String>, &'static str> {
        self.symbols.find(u64::MAX).ok_or("/proc/kallsyms shows addresses only with CAP_SYSLOG")?;
        let found = self.symbols.find(address).filter(|(_, offset)| *offset < MAX_FUNCTION_BYTES);
        Ok(found.map(|(name, _)| readable(name)))
    }

    fn frame(&mut self, address: u64) -> Frame {
        if self.names.len() >= MAX_NAMES {
            self.names.clear();
        }
        let look_up = || match self.symbols.find(address) {
            Some((name, _)) => Frame::function(readable(name)).in_kernel(),
            None => Frame::marker(UNNAMED).in_kernel(),
        };
        self.names.entry(address).or_insert_with(look_up).clone()
    }
}

fn trim(frames: &mut Vec<Frame>, from_tracepoint: bool, in_interrupt: bool) {
    let is_tracer = |frame: &Frame| TRACER.iter().any(|prefix| frame.name.starts_with(prefix));
    if let Some(last) =
        frames.iter().take(TRACER_DEPTH).rposition(is_tracer).filter(|_| from_tracepoint)
    {
        frames.drain(..=last);
    }
    // Some kernels give a tracepoint's own place twice.
    if from_tracepoint
        && frames.get(1).is_some_and(|second| *second == frames[0] && &*second.name != UNNAMED)
    {
        frames.remove(0);
    }
    if let Some(entry) =
        frames.iter().position(|frame| in_interrupt && arch::is_interrupt_entry(&frame.name))
    {
        frames.truncate(entry + 1);
    }
    frames.dedup_by(|a, b| &*a.name == UNNAMED && a == b);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trimmed(names: &str, from_tracepoint: bool, in_interrupt: bool) -> String {
        let mut frames: Vec<_> = names.split(' ').map(Frame::user).collect();
        trim(&mut frames, from_tracepoint, in_interrupt);
        frames.iter().map(|frame| &*frame.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn drops_the_tracer_and_whatever_an_interrupt_interrupted() {
        let waking = "[kernel] bpf_trace_run1 try_to_wake_up hrtimer_wakeup asm_sysvec_apic_timer_interrupt vfs_read";
        assert_eq!(
            trimmed(waking, true, true),
            "try_to_wake_up hrtimer_wakeup asm_sysvec_apic_timer_interrupt"
        );
        assert_eq!(trimmed("__schedule __schedule schedule", true, false), "__schedule schedule");
        // A sample that lands in a tracer shows what tracing costs.
        assert_eq!(trimmed(waking, false, false), waking);
    }
}
