//! Opens a set of events on every CPU, with one ring for each CPU.

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Record, RecordData};
use prof_core::{Cpu, Nanos, Tid};
use prof_kernel::host;
use prof_kernel::tracepoints::Format;

use super::buffer::{Contents, CpuBuffer};
use super::pmu::Pmu;
use super::sys::{Observed, PerfEvent, Ring};
use crate::feed::CpuCoverage;
use crate::system::{Unprivileged, memory};

/// How often to look for other tools' programs on our tracepoints.
const PROGRAM_CHECK_PERIOD: Nanos = Nanos::millis(100);

/// A column in an array of events that has a row for each CPU.
#[derive(Clone)]
pub(crate) struct OutputPlace {
    pub(crate) array: Arc<OwnedFd>,
    pub(crate) row_length: u32,
    pub(crate) column: u32,
}

/// An event to open.
#[derive(Clone)]
pub(crate) struct EventPlan {
    pub(crate) name: String,
    pub(crate) attributes: abi::perf_event_attr,
    pub(crate) filter: Option<String>,
    /// A filter that only saves work, so that the kernel may refuse it.
    pub(crate) optional_filter: Option<String>,
    /// A probe's function or file.
    pub(crate) target: Option<CString>,
    /// The one thread that it is for, where 0 is the calling one.
    pub(crate) thread: Option<Tid>,
    /// A BPF program to run first. The sample is written only if that returns 1.
    pub(crate) program: Option<Arc<OwnedFd>>,
    /// For a probe in a program, whether it is on the return.
    pub(crate) uprobe_returns: Option<bool>,
    /// Where programs find it, if they write to it.
    pub(crate) output: Option<OutputPlace>,
}

impl EventPlan {
    /// Every record has a pid, a tid and a time on the monotonic clock.
    pub(crate) fn new(name: &str, kind: u32, config: u64) -> Self {
        let mut attributes = abi::perf_event_attr::default();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.type_ = kind;
        attributes.config = config;
        attributes.sample_period = 1;
        attributes.sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
        attributes.read_format = abi::PERF_FORMAT_LOST.into();
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_disabled(1);
        Self {
            name: name.into(),
            attributes,
            filter: None,
            optional_filter: None,
            target: None,
            thread: None,
            program: None,
            uprobe_returns: None,
            output: None,
        }
    }

    pub(crate) fn tracepoint(format: &Format) -> Self {
        let mut plan = Self::new(&format.name, abi::PERF_TYPE_TRACEPOINT, format.id.into());
        plan.attributes.sample_type |= u64::from(abi::PERF_SAMPLE_RAW);
        plan
    }

    /// A probe on a function of the kernel's.
    pub(crate) fn kprobe(function: &str, on_return: bool) -> Result<Self> {
        let pmu = Pmu::find("kprobe")?;
        let config = if on_return { pmu.on_return } else { 0 };
        let plan = Self::new(&format!("a probe on {function}"), pmu.number, config);
        Ok(Self { target: Some(CString::new(function)?), ..plan })
    }

    /// A probe at this offset in a program's file.
    pub(crate) fn uprobe(
        function: &str,
        file: &Path,
        offset: u64,
        on_return: bool,
    ) -> Result<Self> {
        let pmu = Pmu::find("uprobe")?;
        let config = if on_return { pmu.on_return } else { 0 };
        let mut plan = Self::new(&format!("a probe on {function}"), pmu.number, config);
        plan.attributes.config2 = offset;
        plan.target = Some(CString::new(file.as_os_str().as_bytes())?);
        Ok(Self { uprobe_returns: Some(on_return), ..plan })
    }

    /// The kernel raises the counter at this offset in a probe's file while the probe is set.
    pub(crate) fn set_semaphore(&mut self, offset: u32) {
        self.attributes.config |= u64::from(offset) << 32;
    }

    pub(crate) fn semaphore(&self) -> u64 {
        self.attributes.config >> 32
    }

    /// The event starts out disabled.
    pub(crate) fn open(&self, cpu: Cpu) -> Result<PerfEvent> {
        let mut attributes = self.attributes;
        attributes.config1 = self.target.as_ref().map_or(0, |target| target.as_ptr() as u64);
        let observed = self.thread.map_or(Observed::Everyone, Observed::Thread);
        let mut opened = PerfEvent::open(&mut attributes, observed, Some(cpu));
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            // Kernels before 6.0 keep no count of lost records.
            attributes.read_format = 0;
            opened = PerfEvent::open(&mut attributes, observed, Some(cpu));
        }
        let event = opened.map_err(|error| match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => {
                anyhow!(Unprivileged(
                    "needs root, or CAP_PERFMON with kernel.perf_event_paranoid at 2 or less"
                        .into()
                ))
            }
            Some(libc::EMFILE) => {
                anyhow!("too many open files: each CPU needs several (ulimit -n)")
            }
            _ => anyhow!(error).context(format!("cannot open {} on CPU {cpu}", self.name)),
        })?;
        // An event takes only one.
        let both = match (&self.filter, &self.optional_filter) {
            (Some(needed), Some(optional)) => Some(format!("({needed})&&({optional})")),
            (_, optional) => optional.clone(),
        };
        let set = |filter: &str| anyhow::Ok(event.set_filter(&CString::new(filter)?)?);
        let attempt = both.as_deref().map(|both| {
            set(both).inspect_err(|error| {
                log::debug!(
                    "filtering {} in prof, since the kernel refused {both:?}: {error}",
                    self.name
                )
            })
        });
        if let Some(filter) = self.filter.as_ref().filter(|_| !matches!(attempt, Some(Ok(())))) {
            set(filter).with_context(|| format!("the kernel refused the filter {filter}"))?;
        }
        if let Some(program) = &self.program {
            event.run_program(program.as_fd()).context("cannot start sampling")?;
        }
        if let Some(OutputPlace { array, row_length, column }) = &self.output {
            let index = u32::from(cpu.0) * row_length + column;
            crate::bpf::set_output(array.as_fd(), index, event.as_fd())
                .context("cannot hand an event to BPF")?;
        }
        Ok(event)
    }
}

/// Each ring's size in bytes. It is halved, down to `least`, until the rings can be locked.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) wanted: usize,
    pub(crate) least: usize,
    /// The rings take one of this many equal parts of what can be locked, and leave the rest to others.
    pub(crate) parts: usize,
}

impl Sizes {
    pub(crate) fn new(wanted: usize, least: usize) -> Self {
        Self { wanted, least, parts: 1 }
    }
}

#[derive(Debug)]
struct LockedMemory;

impl fmt::Display for LockedMemory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the locked-memory limit is too low (ulimit -l, kernel.perf_event_mlock_kb)")
    }
}

impl std::error::Error for LockedMemory {}

/// A ring for each CPU, and what it takes to open another.
pub(crate) struct Buffers {
    pub(crate) all: Vec<CpuBuffer>,
    plans: Vec<EventPlan>,
    size: usize,
    wake_level: usize,
    contents: Contents,
    next_program_check: Nanos,
}

impl Buffers {
    /// Opens the events and turns them on. `wake_level` says, for a ring's size, how many bytes
    /// wake the reader.
    pub(crate) fn open(
        plans: &[EventPlan],
        Sizes { wanted, least, parts }: Sizes,
        wake_level: impl Fn(usize) -> usize,
        contents: Contents,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let cpus: Vec<Cpu> = host::online_cpus()?.iter().collect();
        host::allow_more_descriptors(cpus.len() * plans.len());
        let wanted = memory::affordable(wanted, least, |size| size * cpus.len(), notes);
        let share = memory::lockable(cpus.len()).map_or(usize::MAX, |bytes| bytes / parts);
        let mut size = wanted;
        while size > least && size > share {
            size /= 2;
        }
        let opened = loop {
            let on_each = cpus.iter().map(|cpu| open_on(*cpu, plans, size, wake_level(size)));
            match on_each.collect::<Result<Vec<_>>>() {
                Err(error) if error.is::<LockedMemory>() && size > least => size /= 2,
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
        let mut buffers = Vec::new();
        for (cpu, (events, ring)) in cpus.into_iter().zip(opened) {
            for (event, _) in
                events.iter().zip(plans).filter(|(_, plan)| plan.attributes.enable_on_exec() == 0)
            {
                event.enable().context("cannot enable an event")?;
            }
            buffers.push(CpuBuffer::new(cpu, events, ring, contents));
        }
        log::debug!(
            "opened {} on {} CPUs, with rings of {} KiB",
            plans.iter().map(|plan| &*plan.name).collect::<Vec<_>>().join(", "),
            buffers.len(),
            size >> 10
        );
        Ok(Self {
            all: buffers,
            plans: plans.into(),
            size,
            wake_level: wake_level(size),
            contents,
            next_program_check: Nanos(0),
        })
    }

    /// Adds a note for each tracepoint that has a BPF program. When such a program returns 0, the
    /// kernel gives the event to no user of perf, and counts no loss.
    pub(crate) fn note_programs(&mut self, records: &mut Vec<Record>) {
        let now = host::now();
        let Some(buffer) = self.all.first().filter(|_| now >= self.next_program_check) else {
            return;
        };
        self.next_program_check = now + PROGRAM_CHECK_PERIOD;
        let events = self.plans.iter().zip(buffer.events());
        for (plan, event) in
            events.filter(|(plan, _)| plan.attributes.type_ == abi::PERF_TYPE_TRACEPOINT)
        {
            let Some(id) = event.attached_program() else { continue };
            let note = format!(
                "{} events may be missing, with no count of the loss: another tool's BPF program \
                 (id {id}) is attached to that tracepoint, and hides each event for which it returns 0",
                plan.name
            );
            records.push(Record::new(now, buffer.cpu, RecordData::Note(note.into())));
        }
    }

    /// Opens one more event on each CPU, and turns it on.
    pub(crate) fn add(&mut self, plan: EventPlan) -> Result<()> {
        host::allow_more_descriptors(self.all.len());
        for buffer in &mut self.all {
            buffer.add(plan.open(buffer.cpu)?).context("cannot share a buffer between events")?;
        }
        self.plans.push(plan);
        Ok(())
    }

    /// Gives a CPU that has come online a new ring, which is then the last.
    pub(crate) fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        // A thread's events outlast a CPU's being offline, but its heirs cannot be given new ones.
        let of_threads = self.plans.iter().filter(|plan| plan.thread.is_some()).count();
        if of_threads == self.plans.len() && self.all.iter().any(|buffer| buffer.cpu == cpu) {
            return CpuCoverage::Unbroken;
        }
        let open = || {
            host::allow_more_descriptors(self.plans.len());
            let (events, ring) = open_on(cpu, &self.plans, self.size, self.wake_level).ok()?;
            events.iter().try_for_each(PerfEvent::enable).ok()?;
            Some(CpuBuffer::new(cpu, events, ring, self.contents))
        };
        let Some(buffer) = (of_threads == 0).then(open).flatten() else {
            return CpuCoverage::NotYet;
        };
        self.all.retain(|old| old.cpu != cpu);
        self.all.push(buffer);
        CpuCoverage::FromNow
    }

    pub(crate) fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.all.iter().map(CpuBuffer::poll_fd).collect()
    }
}

fn open_on(
    cpu: Cpu,
    plans: &[EventPlan],
    size: usize,
    wake_level: usize,
) -> Result<(Vec<PerfEvent>, Ring)> {
    let open = |plan: &EventPlan| {
        let mut plan = plan.clone();
        plan.attributes.set_watermark(1);
        plan.attributes.wakeup_watermark = wake_level as u32;
        plan.open(cpu)
    };
    let events = plans.iter().map(open).collect::<Result<Vec<_>>>()?;
    let ring = Ring::map(&events[0], size).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => anyhow!(LockedMemory),
        _ => anyhow!("cannot map a buffer of {} KiB: {error}", size >> 10),
    })?;
    for event in &events[1..] {
        event.redirect_to(&events[0]).context("cannot share a buffer between events")?;
    }
    Ok((events, ring))
}
