//! A run that is being opened: what facilities are told, and what they hand over.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use prof_core::source::{Needs, Subscription};
use prof_core::{Cpu, Kind, Nanos, Tid};
use prof_kernel::{Scope, host};
use prof_symbols::python;

use super::probing::{Argument, ProbeGate};
use crate::bpf::{Kernel, LockedMemory};
use crate::feed::{Feed, Scheduler, Settings};
use crate::perf::{EventPlan, Sample};

pub(crate) struct Opening<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) needs: &'a Needs,
    pub(crate) settings: &'a Settings,
    /// The threads that read the events and run the engine.
    pub(crate) own_tids: Vec<Tid>,
    /// What the user must be told, such as a fallback.
    pub(crate) notes: Vec<String>,
    pub(crate) scheduler: Option<Box<dyn Scheduler>>,
    /// They are drained in this order, after the scheduler.
    pub(crate) feeds: Vec<Box<dyn Feed>>,
    /// It is drained last, and turns the others' captures into records.
    pub(crate) stack_feed: Option<Box<dyn Feed>>,
    /// Perf events to open in one ring for each CPU, which keeps them in order.
    pub(crate) sampled: Vec<SampledEvent>,
    /// A BPF program that takes a sample's stack, if the scheduler's facility has loaded one.
    pub(crate) sample_program: Option<OwnedFd>,
    /// The same for one that passes a software event only for the threads that are watched.
    pub(crate) software_gate: Option<Arc<OwnedFd>>,
    /// What does that for probes in programs.
    pub(crate) probe_gate: Option<ProbeGate>,
    /// What does it for them on a kernel that is too old for that.
    pub(crate) plain_probe_gate: Option<Arc<OwnedFd>>,
    /// What tells the programs that take stacks about each Python, if there are such programs.
    pub(crate) pythons: Option<python::Finder>,
    /// Whether the scheduler's facility also says what threads wait on, and follows their wakers.
    pub(crate) has_objects: bool,
    /// Whether it also reports reads and sends on sockets.
    pub(crate) has_traffic: bool,
    /// Whether it counts stays.
    pub(crate) is_counting: bool,
    /// What a pair of probes adds to a call, if functions are timed.
    pub(crate) probe_cost: Option<Nanos>,
    locked_memory: Option<LockedMemory>,
}

impl<'a> Opening<'a> {
    pub(crate) fn new(scope: &'a Scope, needs: &'a Needs, settings: &'a Settings) -> Self {
        Self {
            scope,
            needs,
            settings,
            own_tids: Vec::new(),
            notes: Vec::new(),
            scheduler: None,
            feeds: Vec::new(),
            stack_feed: None,
            sampled: Vec::new(),
            sample_program: None,
            software_gate: None,
            probe_gate: None,
            plain_probe_gate: None,
            pythons: None,
            has_objects: false,
            has_traffic: false,
            is_counting: false,
            probe_cost: None,
            locked_memory: None,
        }
    }

    /// Call this before loading BPF programs.
    pub(crate) fn allow_maps(&mut self, kernel: &Kernel) {
        if !kernel.is_typed {
            self.locked_memory.get_or_insert_with(LockedMemory::lift);
        }
    }

    /// Whether the scope is a command that this thread is about to launch, and may inherit its events.
    /// With `PREEMPT_RT`, each event that a thread has inherited holds up its exit for a grace period of RCU.
    pub(crate) fn can_inherit(&self) -> bool {
        let is_real_time =
            || rustix::system::uname().version().to_string_lossy().contains("PREEMPT_RT");
        matches!(self.scope, Scope::Launched) && !is_real_time()
    }

    /// Every id that a thread in scope can have, if that is known now. `exec` gives it its leader's.
    pub(crate) fn fixed_tids(&self) -> Option<Vec<Tid>> {
        let Scope::Attached { pids, tids, .. } = self.scope else { return None };
        let leaders = self.scope.first_processes()?.into_iter().map(|pid| Tid(pid.0));
        let mut all: Vec<Tid> = tids.iter().copied().chain(leaders).collect();
        all.sort();
        all.dedup();
        (pids.is_empty() && host::pid_namespace().is_none()).then_some(all)
    }

    /// A tracepoint filter that passes what any device wants.
    pub(crate) fn wanted_filter(subscription: &Subscription) -> Option<String> {
        // In a pid namespace, the kernel's ids are not those that the user typed.
        let is_usable =
            |filter: &String| !filter.contains("common_pid") || host::pid_namespace().is_none();
        let filters = subscription.filters.iter().map(|filter| filter.clone().filter(is_usable));
        filters.collect::<Option<_>>().map(any)
    }

    /// The same, of the threads that can be in scope.
    pub(crate) fn kernel_filter(&self, subscription: &Subscription) -> Option<String> {
        let wanted = Self::wanted_filter(subscription);
        let tests = |tids: Vec<Tid>| tids.iter().map(|tid| format!("common_pid=={tid}")).collect();
        let threads = self.fixed_tids().map(tests).map(any);
        [wanted, threads].into_iter().flatten().reduce(|a, b| format!("{a}&&{b}"))
    }
}

fn any(terms: Vec<String>) -> String {
    format!("({})", terms.join("||"))
}

/// Decides by its CPU and time whether a sample is kept, and gives a number in place of its address.
pub(crate) type Screen = Box<dyn FnMut(Cpu, Nanos) -> Option<u64> + Send>;

/// Appends an event's fields, given its sample and the address in that. `None` if it lacks a part.
pub(crate) type FieldWriter = Box<dyn Fn(&Sample, u64, &mut Vec<u8>) -> Option<()> + Send>;

/// A perf event that makes a record each time it fires.
pub(crate) struct SampledEvent {
    pub(crate) kind: Kind,
    pub(crate) plan: EventPlan,
    pub(crate) with_stack: bool,
    /// How much of the user stack to copy, if less than usual will do.
    pub(crate) stack_bytes: Option<u32>,
    /// Without one, the fields are the sample's raw data.
    pub(crate) write_fields: Option<FieldWriter>,
    pub(crate) screen: Option<Screen>,
    /// Whether it is taken in every thread, and belongs to none.
    pub(crate) is_unscoped: bool,
    /// For a probe, what a BPF program must read for it.
    pub(crate) arguments: Vec<Argument>,
}

impl SampledEvent {
    pub(crate) fn new(wanted: &Subscription, plan: EventPlan) -> Self {
        Self {
            kind: wanted.kind,
            plan,
            with_stack: wanted.with_stack,
            stack_bytes: None,
            write_fields: None,
            screen: None,
            is_unscoped: false,
            arguments: Vec::new(),
        }
    }
}
