//! The features that are checked, and what each asks of a source.

use anyhow::{Context as _, Result};
use prof_core::cpu_times::CpuTimes;
use prof_core::disk::DiskRequest;
use prof_core::object::{Sent, WaitObject};
use prof_core::report::Report;
use prof_core::sched::{CPU_SAMPLE, FOLLOWED, HANDOVER, SWITCH_IN, SWITCH_OUT, WAKEUP, WAKING};
use prof_core::source::{Needs, Origin};
use prof_core::stack::{Sampling, StackNeeds};
use prof_core::summing::Allowance;
use prof_core::{Batch, Context, Device, Engine, Filter, Graph, Kind, Nanos, Outcome, Plan, Setup};
use prof_sources::internal::Requirement::{self, *};
use prof_sources::{Backend, KernelCatalog};

/// Something that a backend may be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Follow threads' states.
    States,
    /// Tell who woke a thread, and what it waited for.
    Wakers,
    /// Take the stacks of waits and of their wakers.
    WaitStacks,
    /// Sample running threads.
    CpuSamples,
    /// All that it takes to follow a chain of waits.
    WaitChains,
    /// Trace tracepoints.
    Tracepoints,
    /// Probe functions of programs.
    Uprobes,
    /// Probe functions of the kernel.
    Kprobes,
}

impl Feature {
    /// Those that a backend can have besides [states](Self::States).
    pub(super) const EXTRAS: [Self; 7] = [
        Self::Wakers,
        Self::WaitStacks,
        Self::CpuSamples,
        Self::WaitChains,
        Self::Tracepoints,
        Self::Uprobes,
        Self::Kprobes,
    ];

    /// Its name in the report.
    pub fn name(self) -> &'static str {
        match self {
            Self::States => "states",
            Self::Wakers => "wakers and reasons",
            Self::WaitStacks => "stacks of waits",
            Self::CpuSamples => "CPU samples",
            Self::WaitChains => "why",
            Self::Tracepoints => "tracepoints",
            Self::Uprobes => "uprobes",
            Self::Kprobes => "kprobes",
        }
    }

    /// Without these it fails on this backend.
    pub(super) fn required(self, backend: Backend) -> Vec<Requirement> {
        let of_backend: &[_] = match backend {
            Backend::Bpf => &[RecentKernel, Btf, Bpf],
            Backend::Perf => &[Perfmon, Tracefs],
            _ => &[OwnPerfEvents],
        };
        let own: &[_] = match self {
            Self::States | Self::Wakers => &[],
            Self::WaitStacks | Self::CpuSamples | Self::WaitChains => &[Perfmon],
            Self::Tracepoints => &[Perfmon, Tracefs],
            Self::Uprobes => &[Uprobes, Probing],
            Self::Kprobes => &[Kprobes, Probing],
        };
        [of_backend, own].concat()
    }

    /// Without these it works, but less well.
    pub(super) fn recommended(self, backend: Backend) -> Vec<Requirement> {
        match self {
            Self::States if backend == Backend::Bpf => vec![TypedPrograms],
            Self::Wakers if backend == Backend::Perf => vec![KernelNames],
            Self::WaitStacks if backend == Backend::Bpf => vec![KernelNames, ResumingHook],
            Self::WaitStacks | Self::CpuSamples => vec![KernelNames],
            Self::WaitChains => vec![KernelNames, BlockedStacks],
            Self::States | Self::Wakers | Self::Tracepoints | Self::Uprobes | Self::Kprobes => {
                vec![]
            }
        }
    }

    /// What a source is asked for, to check it.
    pub fn needs(self) -> Result<Needs> {
        let mut graph = Graph::with_catalog(Box::new(KernelCatalog::default()));
        graph.add(self.name(), Box::new(self.request()?), &[]);
        Ok(Engine::new(graph, Plan::default(), Vec::<Report>::new())?.needs())
    }

    fn request(self) -> Result<Request> {
        let (mut filter, mut origin) = (Filter::default(), None);
        let stacks = &mut filter.stacks;
        let sampling = |by_clock| Sampling {
            hertz: 99,
            in_user: true,
            in_kernel: true,
            by_clock,
            callers: true,
        };
        let kinds: &[Kind] = match self {
            Self::States => &[SWITCH_IN, SWITCH_OUT, WAKEUP],
            Self::Wakers => &[SWITCH_IN, SWITCH_OUT, WAKEUP, WAKING],
            Self::WaitStacks => {
                (stacks.waits_over, stacks.wakers) = (Some(Nanos::seconds(1)), true);
                &[SWITCH_IN, SWITCH_OUT, WAKEUP, WAKING]
            }
            Self::CpuSamples => {
                stacks.sampling = Some(sampling(false));
                &[CPU_SAMPLE]
            }
            Self::WaitChains => {
                (stacks.waits_over, stacks.short_waits) = (Some(StackNeeds::TICK), true);
                (stacks.sampling, stacks.samples_are_optional) = (Some(sampling(true)), true);
                &[SWITCH_IN, SWITCH_OUT, WAKEUP, WAKING, CPU_SAMPLE, HANDOVER, FOLLOWED]
            }
            Self::Tracepoints => {
                origin = Some(Origin::Tracepoint {
                    system: "sched".into(),
                    event: "sched_process_exit".into(),
                });
                &[]
            }
            Self::Uprobes => {
                let file = c_library().context("prof has no C library to put a probe in")?.into();
                origin = Some(Origin::Uprobe { function: "rexec".into(), file, on_return: false });
                &[]
            }
            Self::Kprobes => {
                origin = Some(Origin::Kprobe { function: "do_exit".into(), on_return: false });
                &[]
            }
        };
        let has_stacks = stacks.waits_over.is_some() || stacks.sampling.is_some();
        (stacks.user, stacks.kernel) = (has_stacks, has_stacks);
        filter.reasons = kinds.contains(&WAKING);
        filter.summing = kinds.contains(&HANDOVER).then_some(Allowance::ANY);
        Ok(Request { kinds, origin, filter })
    }
}

/// It has function names even where prof has been stripped of its own.
fn c_library() -> Option<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    maps.split_whitespace()
        .find(|path| path.contains("/libc.so") || path.contains("/libc-"))
        .map(Into::into)
}

/// A device that only subscribes, so that the engine works out the needs.
struct Request {
    kinds: &'static [Kind],
    origin: Option<Origin>,
    filter: Filter,
}

impl Device for Request {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.kinds.iter().for_each(|kind| setup.want(*kind));
        if let Some(origin) = &self.origin {
            setup.find(origin)?.into_iter().for_each(|(kind, _)| setup.want(kind));
        }
        if self.kinds.contains(&FOLLOWED) {
            for (origin, with_stack) in [
                (WaitObject::origin(), true),
                (Sent::origin(), false),
                (DiskRequest::sampled(), false),
                (CpuTimes::origin(), false),
            ] {
                let found = setup.find(&origin)?;
                found.into_iter().for_each(|(kind, _)| setup.want_narrowed(kind, None, with_stack));
            }
        }
        Ok(())
    }

    fn filter(&self) -> Filter {
        self.filter.clone()
    }

    fn sample(&mut self, _: Batch, _: &mut Context) -> Outcome {
        Ok(())
    }
}
