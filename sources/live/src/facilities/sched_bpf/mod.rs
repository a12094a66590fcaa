//! The `bpf` backend: programs on the scheduler's tracepoints, filtered by scope in the kernel.

mod addresses;
mod by_call;
mod cgroups;
mod counting;
mod decode;
mod gates;
mod load;
mod objects;
mod percpu;
mod python;
mod resuming;
mod rings;
mod shared;
mod sizes;
mod stacks;
mod summing;
mod thread_names;
mod traffic;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result, ensure};
use prof_core::source::{Coverage, Membership, Needs, Record, Subscription};
use prof_core::stack::Moment;
use prof_core::{Cpu, Gap, GapCause, Nanos, Pid, State, StateSet};
use prof_kernel::cgroups::CgroupPaths;
use prof_kernel::{Backend, Scope, host};

use crate::bpf::{self, Ebpf, Kernel, RingBuffer, SharedWords};
use crate::facility::{Facility, Opening, Stage, register_facility};
use crate::feed::{CpuCoverage, DrainAll, Feed, SHARED_BUFFER, Scheduler, Settings, Sink};
use crate::requirements::Requirement;
use crate::system::Unprivileged;
use crate::system::census::Listing;
use cgroups::ChosenCgroups;
use counting::Counting;
use decode::SLOT_WORDS;
use load::Loaded;
use objects::Objects;
use python::Pythons;
use resuming::Resuming;
pub(crate) use resuming::has_resuming_hook;
use rings::{RING_WORDS, Rings, SLACK};
use shared::Notice;
use shared::limit::TID_BITS;
use sizes::Sizes;
use summing::Summing;
use thread_names::ThreadNames;
use traffic::TrafficRing;

register_facility!(SchedBpf);

struct SchedBpf;

impl Facility for SchedBpf {
    fn name(&self) -> &'static str {
        "sched-bpf"
    }

    fn stage(&self) -> Stage {
        Stage::Scheduler(Backend::Bpf)
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        ensure!(
            host::may_load_bpf(),
            Unprivileged("needs root, or CAP_BPF and CAP_PERFMON".into())
        );
        let kernel = Kernel::find(run.settings.btf.as_deref())?;
        ensure!(kernel.is_recent(), Requirement::RecentKernel.lack());
        run.allow_maps(&kernel);
        let mut needs = run.needs.clone();
        // Counting keeps its records in storage that only typed programs have.
        needs.counting.take_if(|_| !kernel.is_typed);
        let mut feed = open(kernel, run.scope, &needs, run.settings, &mut run.notes)?;
        if run.needs.stacks.sampling.is_some() {
            run.sample_program = Some(feed.ebpf.program(load::SAMPLE)?.try_clone()?);
        }
        if run.needs.stacks.user && run.needs.stacks.of_waits_or_samples() {
            run.pythons = Some(python::finder(&mut feed.ebpf)?);
        }
        if counting::request(run.scope, &needs).is_some_and(|request| request.layers) {
            run.feeds.push(Box::new(counting::Faults::open(&feed.ebpf, &mut run.notes)?));
        }
        run.probe_gate = gates::for_probes(&feed.ebpf, run.needs)?;
        run.plain_probe_gate = gates::for_plain_probes(&feed.ebpf)?;
        if !matches!(run.scope, Scope::System) {
            run.software_gate = gates::for_software(&feed.ebpf)?;
        }
        run.has_objects = feed.objects.is_some();
        run.has_traffic = feed.traffic.is_some();
        run.is_counting = feed.counting.is_some();
        run.scheduler = Some(Box::new(feed));
        Ok(())
    }
}

struct BpfFeed {
    ebpf: Ebpf,
    attached: Vec<&'static str>,
    _resuming: Option<Resuming>,
    rings: Rings,
    notices: RingBuffer,
    stacks: RingBuffer,
    pythons: Pythons,
    thread_names: ThreadNames,
    objects: Option<Objects>,
    traffic: Option<TrafficRing>,
    counting: Option<Counting>,
    summing: Option<Summing>,
    cgroups: CgroupPaths,
    chosen_cgroups: Option<ChosenCgroups>,
    wants_census: bool,
    coverage: Coverage,
    skipped_runs: u64,
    last_drain: Nanos,
}

fn open(
    kernel: Kernel,
    scope: &Scope,
    needs: &Needs,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<BpfFeed> {
    let only_counts = counting::replaces_stream(scope, needs);
    let sizes @ Sizes { cpus, slots, .. } = Sizes::plan(settings, needs, only_counts, notes)?;
    let Loaded { ebpf, attached, scope_words, resuming } =
        bpf::with_memory_returned(|| load::load(kernel, scope, needs, &sizes, notes)).map_err(
            |error| match &settings.btf {
                Some(file) => {
                    error.context(format!("{file:?} may not describe the kernel that is running"))
                }
                None => error,
            },
        )?;

    let rings = Rings {
        controls: ebpf.share("rings", cpus * RING_WORDS)?,
        slots: ebpf.share("slots", cpus * slots * SLOT_WORDS)?,
        gap_ends: vec![[Nanos(0); 3]; cpus],
    };
    let notices = ebpf.ring("notices", size_of::<Notice>())?;
    let stacks = ebpf.ring("stacks", stacks::MAX_RECORD_BYTES)?;
    let objects = Objects::open(&ebpf, needs)?;
    let traffic = TrafficRing::open(&ebpf, needs)?;
    log::debug!("the BPF rings hold {slots} records for each of {cpus} CPUs");
    let counting = Counting::open(&ebpf, scope, needs, cpus)?;
    let summing = Summing::open(&ebpf, needs, cpus)?;
    summing.iter().for_each(|summing| summing.announce(&rings));
    let is_complete = needs.switch_ins && needs.switch_outs == StateSet::ALL && !only_counts;
    let coverage = if is_complete { Coverage::Complete } else { Coverage::Partial };
    let mut feed = BpfFeed {
        ebpf,
        attached,
        _resuming: resuming,
        rings,
        notices,
        stacks,
        pythons: Pythons::default(),
        thread_names: ThreadNames::new(needs.picked_names.clone()),
        objects,
        traffic,
        counting,
        summing,
        cgroups: CgroupPaths::default(),
        chosen_cgroups: None,
        wants_census: false,
        coverage,
        skipped_runs: 0,
        last_drain: host::now(),
    };
    if let Some(file) = &settings.btf {
        ensure!(feed.sees_itself()?, "{file:?} does not describe the kernel that is running");
    }
    if matches!(scope, Scope::Attached { .. } | Scope::Cgroups(_)) {
        let bits = feed.ebpf.share("scope", scope_words)?;
        let chosen = ChosenCgroups::open(&feed.ebpf, scope, scope_words)?;
        feed.admit_all(scope, &bits)?;
        feed.chosen_cgroups = chosen;
    } else if feed.counting.is_some() && matches!(scope, Scope::System) {
        // A census before the start gives each thread in scope its track.
        feed.census()?;
    }
    Ok(feed)
}

impl BpfFeed {
    fn census(&mut self) -> Result<Vec<Notice>> {
        self.ebpf.iterate(load::CENSUS).context("cannot list threads")
    }

    /// With another kernel's types the programs read the wrong places, which this shows.
    fn sees_itself(&mut self) -> Result<bool> {
        let (tid, name) = (rustix::thread::gettid().as_raw_pid(), rustix::thread::name()?);
        Ok(self.census()?.iter().map(Notice::listing).any(|Listing { entry, .. }| {
            let thread = entry.sighting.thread;
            (thread.pid, thread.tid.0, entry.state)
                == (host::own_pid(), tid.cast_unsigned(), State::Running)
                && thread.comm.text() == name.to_string_lossy()
        }))
    }

    fn admit_all(&mut self, scope: &Scope, bits: &SharedWords) -> Result<()> {
        // A member may fork before its bit is set, so look again until nobody is new.
        while self.admit(scope, bits)? {}
        Ok(())
    }

    fn follow_cgroups(&mut self, now: Nanos) -> Result<()> {
        let Some(mut chosen) = self.chosen_cgroups.take() else { return Ok(()) };
        if let Some(scope) = chosen.renew(now) {
            self.admit_all(&scope, &chosen.scope_bits)?;
            self.wants_census = true;
        }
        self.chosen_cgroups = Some(chosen);
        Ok(())
    }

    /// Sets the bits of the threads that are in scope now. Returns whether any was not yet set.
    fn admit(&mut self, scope: &Scope, bits: &SharedWords) -> Result<bool> {
        let notices = self.census()?;
        let mut entries: Vec<_> = notices.iter().map(|notice| notice.listing().entry).collect();
        scope.judge(&mut entries, true, Default::default());
        let mut any_new = false;
        for (notice, entry) in notices.iter().zip(entries) {
            let bit = match entry.sighting.membership {
                Some(Membership::Thread) => (1 << TID_BITS) + entry.sighting.key.0,
                Some(Membership::Process | Membership::Family) => notice.leader_key,
                Some(Membership::Outside) | None => continue,
            };
            let mask = 1 << (bit % 64);
            any_new |= bits.words()[bit as usize / 64].fetch_or(mask, SeqCst) & mask == 0;
        }
        Ok(any_new)
    }

    /// The kernel skips a program that interrupts itself, and only counts that it did.
    fn take_skipped(&mut self) -> Result<Option<Gap>> {
        let mut total = 0;
        for name in self.attached.iter().filter(|name| !name.contains("timer")) {
            total += bpf::skipped_runs(self.ebpf.program(name)?.as_fd())?;
        }
        let events = total - std::mem::replace(&mut self.skipped_runs, total);
        let end = host::now();
        let start = std::mem::replace(&mut self.last_drain, end);
        Ok((events > 0).then_some(Gap { cpu: None, events, start, end, cause: GapCause::Skipped }))
    }
}

impl Feed for BpfFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        self.rings.await_writers();
        let (started, earlier) = (host::now(), sink.captures.len());
        self.thread_names.begin_drain(sink.started);
        if let Some(counting) = &mut self.counting {
            counting.collect(&self.ebpf, &self.rings, sink)?;
        }
        while let Some(item) = self.notices.next() {
            // Anything shorter is only there to wake the reader.
            if let Ok(notice) = bytemuck::try_pod_read_unaligned::<Notice>(item) {
                let record =
                    notice.record(&mut self.cgroups).inspect(|it| self.thread_names.see(it));
                sink.round.buffer(SHARED_BUFFER).extend(record);
                self.counting.iter_mut().for_each(|counting| counting.take(&notice, sink));
            }
        }
        self.counting.iter_mut().for_each(|counting| counting.end_drain(sink));
        // Stacks can come faster than they are read, and the rings must have their turn.
        while let Some(item) = self.stacks.next() {
            sink.captures.extend(stacks::decode(item, &mut self.pythons));
            let renamed = self.pythons.started.take().and_then(|one| self.thread_names.rename(one));
            sink.round.buffer(SHARED_BUFFER).extend(renamed);
            if sink.captures.last().is_some_and(|capture| capture.time > started + SLACK) {
                break;
            }
        }
        if let Some(objects) = &mut self.objects {
            objects.drain(&self.ebpf, sink)?;
        }
        self.traffic.iter_mut().for_each(|traffic| traffic.drain(sink));
        match &mut self.summing {
            Some(summing) => {
                // A kernel that takes a stack at every switch takes no fewer at any pace.
                let sampled =
                    sink.captures[earlier..].iter().filter(|it| it.moment == Moment::Resuming);
                summing.drain(&mut self.rings, sampled.count() as u64, sink)
            }
            None => drop(self.rings.drain(sink.round, drop)),
        }
        sink.round.buffer(SHARED_BUFFER).extend(self.take_skipped()?.map(Record::gap));
        self.follow_cgroups(started)
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        let objects = self.objects.as_ref().map(Objects::as_fd);
        let traffic = self.traffic.as_ref().map(TrafficRing::as_fd);
        [self.notices.as_fd(), self.stacks.as_fd()]
            .into_iter()
            .chain(objects)
            .chain(traffic)
            .collect()
    }

    fn cpu_online(&mut self, _: Cpu) -> CpuCoverage {
        CpuCoverage::Unbroken
    }

    fn loss(&self) -> GapCause {
        GapCause::Hotplug
    }

    fn slack(&self) -> Nanos {
        SLACK
    }

    fn start(&mut self, time: Nanos) -> Result<()> {
        self.counting.iter_mut().for_each(|counting| counting.start(time));
        self.rings.announce_start();
        Ok(())
    }
}

impl Scheduler for BpfFeed {
    fn coverage(&self) -> Coverage {
        self.coverage
    }

    fn take_census_request(&mut self) -> bool {
        std::mem::take(&mut self.wants_census)
    }

    fn list_threads(&mut self, _: Option<&[Pid]>, _: &mut DrainAll) -> Result<Vec<Listing>> {
        let mut all: Vec<_> = self.census()?.iter().map(Notice::listing).collect();
        for task in all.iter_mut().map(|listing| &mut listing.entry.sighting) {
            task.thread.comm = self.thread_names.of(task.key).unwrap_or(task.thread.comm);
        }
        Ok(all)
    }
}
