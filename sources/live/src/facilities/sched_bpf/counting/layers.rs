//! The hooks that tell system calls, faults and interrupts from a thread's own code.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use anyhow::Result;
use perf_event_open_sys::bindings as abi;
use prof_core::{Cpu, GapCause};

use crate::bpf::{Ebpf, Loader};
use crate::feed::{CpuCoverage, Feed, Sink};
use crate::perf::{Buffers, Contents, EventPlan, Sizes};

/// Each end comes before its beginning, so that no CPU is left marked as being in a layer.
const HOOKS: [&str; 14] = [
    "layer_sys_exit",
    "layer_sys_enter",
    "layer_softirq_exit",
    "layer_softirq_entry",
    "layer_irq_handler_exit",
    "layer_irq_handler_entry",
    "layer_local_timer_exit",
    "layer_local_timer_entry",
    "layer_reschedule_exit",
    "layer_reschedule_entry",
    "layer_call_function_exit",
    "layer_call_function_entry",
    "layer_call_function_single_exit",
    "layer_call_function_single_entry",
];
const FAULT_HOOKS: [(u32, &str); 3] = [
    (abi::PERF_COUNT_SW_PAGE_FAULTS_MIN, "fault_ends"),
    (abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ, "fault_ends"),
    (abi::PERF_COUNT_SW_PAGE_FAULTS, "fault_begins"),
];

/// A long run is summed up at each tick, which only x86 has a tracepoint for.
pub(super) fn can_be_counted() -> bool {
    let tickless = std::fs::read_to_string("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    cfg!(target_arch = "x86_64") && !tickless.contains(|letter: char| letter.is_ascii_digit())
}

pub(in super::super) fn load_layers(loader: &mut Loader) -> Result<()> {
    HOOKS.iter().try_for_each(|name| loader.attach_to(name.trim_start_matches("layer_"), name))?;
    FAULT_HOOKS[1..].iter().try_for_each(|(_, name)| loader.load_sampler(name))
}

/// The events that run the programs for faults. They write nothing.
pub(in super::super) struct Faults(Buffers);

impl Faults {
    pub(in super::super) fn open(ebpf: &Ebpf, notes: &mut Vec<String>) -> Result<Self> {
        let plan = |(config, program): &(u32, &str)| {
            let mut plan = EventPlan::new("page faults", abi::PERF_TYPE_SOFTWARE, (*config).into());
            plan.program = Some(Arc::new(ebpf.program(program)?.try_clone()?));
            Ok(plan)
        };
        let plans = FAULT_HOOKS.iter().map(plan).collect::<Result<Vec<_>>>()?;
        let page = rustix::param::page_size();
        let sizes = Sizes::new(page, page);
        Buffers::open(&plans, sizes, |size| size - 1, Contents::EVENTS, notes).map(Self)
    }
}

impl Feed for Faults {
    fn drain(&mut self, _: &mut Sink) -> Result<()> {
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        self.0.cpu_online(cpu)
    }

    fn loss(&self) -> GapCause {
        GapCause::Traced
    }
}
