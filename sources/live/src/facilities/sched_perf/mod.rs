//! The `perf` backend: the scheduler's tracepoints through `perf_event_open`.
//!
//! Events are opened for each CPU, never for each thread: a thread's own events would miss its
//! switch-in, and would cost descriptors. The engine therefore does most of the scope's filtering.

mod decode;
mod filters;
mod keys;
mod stacks;

use std::os::fd::BorrowedFd;

use anyhow::Result;
use prof_core::source::{Coverage, Needs, Subscription, TaskKey};
use prof_core::{Cpu, GapCause, Nanos, Pid, Tid};
use prof_kernel::reasons::{self, WaitClassifier};
use prof_kernel::tracepoints::{CpuState, Format, StateBits};
use prof_kernel::{Backend, Scope, host};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::facility::{Facility, Opening, Stage, register_facility};
use crate::feed::{CpuCoverage, DrainAll, Feed, SHARED_BUFFER, Scheduler, Sink, buffer_of};
use crate::perf::{self, Buffers, Contents, EventPlan, Sizes};
use crate::system::census::{self, Listing};
use crate::system::tracefs::Tracefs;
use decode::Decoder;
use filters::Filters;
use keys::Identities;
use stacks::WaitStacks;

/// Its records are five times the size of the `bpf` backend's.
const DEFAULT_RING_BYTES: usize = 4 << 20;

register_facility!(SchedPerf);

struct SchedPerf;

impl Facility for SchedPerf {
    fn name(&self) -> &'static str {
        "sched-perf"
    }

    fn stage(&self) -> Stage {
        Stage::Scheduler(Backend::Perf)
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        let Opening { scope, needs, settings, .. } = *run;
        let tracefs = Tracefs::open()?;
        let formats = tracepoints(scope, needs).into_iter().map(|event| tracefs.format(event));
        let formats = formats.collect::<Result<Vec<_>>>()?;
        let states = StateBits::parse(&formats[0].print_format)?;
        let filters = Filters::new(needs, run.fixed_tids().as_deref(), &states);
        log::debug!("filtering the scheduler's tracepoints by {filters:?}");
        let identities = Identities::new(host::pid_namespace().is_some());
        let mut decoder = Decoder::new(&formats, scope, identities)?;
        decoder.classifier = needs.reasons.then(WaitClassifier::load).flatten();
        if needs.reasons && decoder.classifier.is_none() {
            run.notes.push(
                "waits have no reasons: /proc/kallsyms shows addresses only with CAP_SYSLOG".into(),
            );
        }

        let cpus = host::online_cpus()?.iter().count();
        let sizes = Sizes {
            wanted: settings.buffer_bytes(DEFAULT_RING_BYTES, cpus),
            least: rustix::param::page_size(),
            parts: if needs.stacks.any() { 4 } else { 1 },
        };
        let with_reasons = decoder.classifier.is_some();
        let plans: Vec<_> =
            formats.iter().map(|format| plan(format, &filters, with_reasons)).collect();
        let wake_level = |size| settings.wake_level(size);
        let buffers = Buffers::open(&plans, sizes, wake_level, Contents::EVENTS, &mut run.notes)?;
        if let Some(stacks) = WaitStacks::open(run, &formats, &filters)? {
            run.feeds.push(Box::new(stacks));
        }
        let (cpus, coverage) = (FxHashMap::default(), filters.coverage());
        run.scheduler = Some(Box::new(PerfFeed { buffers, cpus, decoder, coverage }));
        Ok(())
    }
}

fn plan(format: &Format, filters: &Filters, with_reasons: bool) -> EventPlan {
    let mut plan = EventPlan::tracepoint(format);
    if with_reasons {
        // Every sample in the ring must have one layout, so the others get an empty chain.
        let attributes = &mut plan.attributes;
        attributes.sample_type |= u64::from(perf_event_open_sys::bindings::PERF_SAMPLE_CALLCHAIN);
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_callchain_kernel((format.name != "sched_switch").into());
        attributes.sample_max_stack = reasons::MAX_DEPTH;
    }
    if format.name == "sched_switch" {
        plan.attributes.set_comm(1);
        plan.attributes.set_task(1);
        plan.filter = filters.switch.clone();
    } else if format.name.starts_with("sched_wak") {
        plan.filter = filters.wakeup.clone();
    }
    plan
}

fn tracepoints(scope: &Scope, needs: &Needs) -> Vec<&'static str> {
    let mut events = vec!["sched/sched_switch", "task/task_newtask", "sched/sched_process_exec"];
    if needs.wakeups {
        events.push("sched/sched_wakeup");
    }
    // A first wakeup starts a run delay and ends nothing, so it matters only with switch-ins.
    if needs.wakeups && needs.switch_ins {
        events.push("sched/sched_wakeup_new");
    }
    if needs.wakers {
        events.extend(["timer/hrtimer_expire_exit", "timer/timer_expire_exit"]);
        events.extend([
            "timer/hrtimer_expire_entry",
            "timer/timer_expire_entry",
            "sched/sched_waking",
        ]);
    }
    if matches!(scope, Scope::Cgroups(_)) {
        events.push("cgroup/cgroup_attach_task");
    }
    events
}

struct PerfFeed {
    buffers: Buffers,
    cpus: FxHashMap<Cpu, CpuState>,
    decoder: Decoder,
    coverage: Coverage,
}

impl Feed for PerfFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        for buffer in &mut self.buffers.all {
            let (cpu, state) = (buffer.cpu, self.cpus.entry(buffer.cpu).or_default());
            let records = sink.round.buffer(buffer_of(cpu));
            if buffer
                .drain(records, |raw, records| self.decoder.decode(raw, cpu, state, records))?
            {
                *state = CpuState::default();
            }
        }
        let shared = sink.round.buffer(SHARED_BUFFER);
        self.decoder.identities.release(sink.started, shared);
        self.buffers.note_programs(shared);
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.poll_fds()
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        self.cpus.remove(&cpu);
        self.buffers.cpu_online(cpu)
    }

    fn loss(&self) -> GapCause {
        GapCause::Hotplug
    }

    fn slack(&self) -> Nanos {
        perf::SLACK
    }

    fn fills_before_start(&self) -> bool {
        true
    }
}

impl Scheduler for PerfFeed {
    fn coverage(&self) -> Coverage {
        self.coverage
    }

    fn list_threads(
        &mut self,
        only: Option<&[Pid]>,
        drain_all: &mut DrainAll,
    ) -> Result<Vec<Listing>> {
        // The census is stamped before whatever happens meanwhile, so it uses the keys of then, and
        // leaves a thread that is born meanwhile to the record of its birth.
        drain_all(self)?;
        let keys = self.decoder.identities.keys.clone();
        self.decoder.identities.newborn = Some(FxHashSet::default());
        let mut listings = census::from_proc(only, || drain_all(self))?;
        drain_all(self)?;
        let newborn = self.decoder.identities.newborn.take().unwrap_or_default();
        listings.retain(|listing| !newborn.contains(&listing.entry.sighting.thread.tid));
        for listing in &mut listings {
            let task = &mut listing.entry.sighting;
            task.key = keys.of(task.thread.tid);
            if self.decoder.classifier.is_some() {
                census::add_reason(&mut listing.entry);
            }
        }
        Ok(listings)
    }

    fn take_census_request(&mut self) -> bool {
        std::mem::take(&mut self.decoder.identities.wants_census)
    }

    fn key_of(&self, tid: Tid) -> TaskKey {
        self.decoder.identities.keys.of(tid)
    }
}
