//! The `perf` backend: tracepoints through `perf_event_open`.
//!
//! Events are opened for each CPU, never for each thread: a thread's own events would miss its
//! switch-in, and would cost descriptors. The engine therefore does most of the scope's filtering.

mod buffer;
mod decode;
mod filters;
mod keys;
mod sys;

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, anyhow};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Coverage, Needs, Round};
use prof_core::{Cpu, Nanos, Pid, Tid};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::backend::{Tap, Unprivileged, buffer_of};
use crate::census::{self, Listing};
use crate::tracefs::{Format, StateBits, Tracefs};
use crate::{Scope, Settings, host};
use buffer::CpuBuffer;
use decode::{Decoder, Timers};
use filters::Filters;
use keys::Keys;
use sys::{PerfEvent, Ring};

/// Its records are five times the size of the `bpf` backend's.
const USUAL_RING_BYTES: usize = 4 << 20;

struct PerfTap {
    buffers: Vec<(CpuBuffer, Timers)>,
    decoder: Decoder,
    coverage: Coverage,
}

pub(crate) fn open(
    scope: &Scope,
    needs: &Needs,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<Box<dyn Tap>> {
    let tracefs = Tracefs::open()?;
    let formats = tracepoints(scope, needs).into_iter().map(|event| tracefs.format(event));
    let formats = formats.collect::<Result<Vec<_>>>()?;
    let states = StateBits::parse(&formats[0].print_format)?;
    let keys = Keys::new(host::pid_namespace().is_some());
    let filters = Filters::new(needs, fixed_tids(scope, &keys).as_deref(), &states);
    let decoder = Decoder::new(&formats, states, scope, keys)?;

    let cpus: Vec<Cpu> = host::online_cpus()?.iter().collect();
    allow_descriptors(cpus.len() * formats.len());
    let wanted = settings.buffer_bytes(USUAL_RING_BYTES, cpus.len());
    let mut size = wanted;
    let buffers = loop {
        let opener = Opener {
            formats: &formats,
            filters: &filters,
            size,
            wake_level: settings.wake_level(size),
        };
        let buffers: Result<Vec<_>> =
            cpus.iter().map(|cpu| Ok((opener.open(*cpu)?, Timers::default()))).collect();
        match buffers {
            Err(error) if error.is::<LockedMemory>() && size > rustix::param::page_size() => {
                size /= 2
            }
            outcome => break outcome?,
        }
    };
    if size < wanted {
        notes.push(format!(
            "using buffers of {} KiB a CPU, not {} KiB: {LockedMemory}",
            size >> 10,
            wanted >> 10
        ));
    }
    for event in buffers.iter().flat_map(|(buffer, _)| &buffer.events) {
        event.enable().context("cannot enable an event")?;
    }
    Ok(Box::new(PerfTap { buffers, decoder, coverage: filters.coverage() }))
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

/// Every id that a thread in scope can have, if that is known now. `exec` gives it its leader's.
fn fixed_tids(scope: &Scope, keys: &Keys) -> Option<Vec<Tid>> {
    let Scope::Attached { pids, tids, .. } = scope else { return None };
    let leaders = scope.first_processes()?.into_iter().map(|pid| Tid(pid.0));
    let mut all: Vec<Tid> = tids.iter().copied().chain(leaders).collect();
    all.sort();
    all.dedup();
    (pids.is_empty() && !keys.in_namespace()).then_some(all)
}

fn allow_descriptors(count: usize) {
    let mut limit = getrlimit(Resource::Nofile);
    let needed = count as u64 + 64;
    if limit.current.is_some_and(|current| current < needed) {
        limit.current = Some(limit.maximum.map_or(needed, |maximum| maximum.min(needed)));
        // If this fails, so does opening the events, which names the limit.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

#[derive(Debug)]
struct LockedMemory;

impl std::fmt::Display for LockedMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the locked-memory limit is too low (ulimit -l, kernel.perf_event_mlock_kb)")
    }
}

impl std::error::Error for LockedMemory {}

struct Opener<'a> {
    formats: &'a [Format],
    filters: &'a Filters,
    size: usize,
    wake_level: usize,
}

impl Opener<'_> {
    fn open(&self, cpu: Cpu) -> Result<CpuBuffer> {
        let events = self.formats.iter().map(|format| self.open_event(format, cpu));
        let events = events.collect::<Result<Vec<_>>>()?;
        let ring = Ring::map(&events[0], self.size).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => anyhow!(LockedMemory),
            _ => anyhow!("cannot map a buffer of {} KiB: {error}", self.size >> 10),
        })?;
        for event in &events[1..] {
            event.redirect_to(&events[0]).context("cannot share a buffer between events")?;
        }
        Ok(CpuBuffer::new(cpu, events, ring))
    }

    fn open_event(&self, format: &Format, cpu: Cpu) -> Result<PerfEvent> {
        let is_switch = format.name == "sched_switch";
        let mut attributes = abi::perf_event_attr::default();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.type_ = abi::PERF_TYPE_TRACEPOINT;
        attributes.config = format.id.into();
        attributes.sample_period = 1;
        attributes.sample_type =
            (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_RAW).into();
        attributes.read_format = abi::PERF_FORMAT_LOST.into();
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.wakeup_watermark = self.wake_level as u32;
        attributes.set_use_clockid(1);
        attributes.set_watermark(1);
        attributes.set_sample_id_all(1);
        attributes.set_disabled(1);
        attributes.set_comm(is_switch.into());
        attributes.set_task(is_switch.into());
        let mut opened = PerfEvent::open(&mut attributes, cpu);
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            // Kernels before 6.0 keep no count of lost records.
            attributes.read_format = 0;
            opened = PerfEvent::open(&mut attributes, cpu);
        }
        let event = opened.map_err(|error| match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => {
                anyhow!(Unprivileged("needs root, or CAP_PERFMON".into()))
            }
            Some(libc::EMFILE) => {
                anyhow!("too many open files: each CPU needs {} (ulimit -n)", self.formats.len())
            }
            _ => anyhow!("cannot open {} on CPU {cpu}: {error}", format.name),
        })?;

        let filter = match &format.name {
            _ if is_switch => self.filters.switch.as_deref(),
            name if name.starts_with("sched_wak") => self.filters.wakeup.as_deref(),
            _ => None,
        };
        if let Some(filter) = filter {
            event
                .set_filter(&CString::new(filter)?)
                .with_context(|| format!("the kernel refused the filter {filter}"))?;
        }
        Ok(event)
    }
}

impl Tap for PerfTap {
    fn coverage(&self) -> Coverage {
        self.coverage
    }

    fn slack(&self) -> Nanos {
        // Nothing tells us of a writer that a hypervisor has paused half way.
        Nanos::millis(20)
    }

    fn alarms(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.iter().map(|(buffer, _)| buffer.events[0].as_fd()).collect()
    }

    fn drain(&mut self, round: &mut Round) -> Result<()> {
        for (buffer, timers) in &mut self.buffers {
            let cpu = buffer.cpu;
            let records = round.buffer(buffer_of(cpu));
            if buffer
                .drain(records, |raw, records| self.decoder.decode(raw, cpu, timers, records))?
            {
                *timers = Timers::default();
            }
        }
        Ok(())
    }

    fn take_census_request(&mut self) -> bool {
        std::mem::take(&mut self.decoder.wants_census)
    }

    fn list_threads(&mut self, only: Option<&[Pid]>, round: &mut Round) -> Result<Vec<Listing>> {
        // The census is stamped before whatever is drained meanwhile, so it uses the keys of then.
        let keys = self.decoder.keys.clone();
        let mut listings = census::from_proc(only, || self.drain(round))?;
        for listing in &mut listings {
            let sighting = &mut listing.entry.sighting;
            sighting.key = keys.of(sighting.thread.tid);
        }
        Ok(listings)
    }
}
