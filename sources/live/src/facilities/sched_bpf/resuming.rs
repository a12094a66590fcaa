//! Finds a hook at which a thread is back on a CPU, with the stack that it waited in intact.
//!
//! Only there is it known whether a wait's stack matters. Without one, every switch takes a stack.

use std::os::fd::AsFd;

use anyhow::Result;
use prof_kernel::host;

use crate::bpf::{Kernel, Loader};
use crate::perf::{EventPlan, PerfEvent};

const TRACEPOINT: &str = "sched_exit_tp";
const PROGRAM: &str = "after_switch";
/// GCC may have given the function a suffix.
const FUNCTIONS: [&str; 2] = ["finish_task_switch.isra.0", "finish_task_switch"];

pub(super) enum Resuming {
    Tracepoint,
    /// A probe's program runs on every CPU, whichever its event is for.
    Kprobe(PerfEvent),
}

pub(crate) fn has_resuming_hook(kernel: &Kernel) -> bool {
    Resuming::find(kernel).is_some()
}

impl Resuming {
    pub(super) const LACK: &str = "this kernel has no sched_exit_tp, and prof can set no kprobe in its place, \
                                   so a stack is taken at every switch, which costs more";

    pub(super) fn find(kernel: &Kernel) -> Option<Self> {
        if kernel.has_tracepoint(TRACEPOINT) {
            return Some(Self::Tracepoint);
        }
        let cpu = host::online_cpus().ok()?.iter().next()?;
        let open = |function| EventPlan::kprobe(function, false)?.open(cpu);
        let refusal =
            |error: &anyhow::Error| log::debug!("cannot probe the end of a switch: {error:#}");
        FUNCTIONS
            .into_iter()
            .find_map(|function| open(function).inspect_err(refusal).ok())
            .map(Self::Kprobe)
    }

    /// Returns the program's name.
    pub(super) fn attach(&self, loader: &mut Loader) -> Result<&'static str> {
        match self {
            Self::Tracepoint => loader.attach_to(TRACEPOINT, TRACEPOINT).map(|()| TRACEPOINT),
            Self::Kprobe(event) => {
                event.run_program(loader.load_for_kprobe(PROGRAM)?.as_fd())?;
                Ok(PROGRAM)
            }
        }
    }
}
