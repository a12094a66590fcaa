//! Counts software events, tracepoints and hardware events in the kernel, without sampling them.
//!
//! Its totals are named as perf names events: `cycles`, `instructions:u`, `sched:sched_wak*`, or
//! `sched:sched_switch/prev_pid==1/`. The name `*` stands for the usual set.

mod counter;
mod events;
mod targets;

use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use anyhow::{Result, bail};
use prof_core::source::{Origin, Subscription, TaskKey};
use prof_core::{Cpu, FieldType, GapCause, Kind, Names, Nanos, Schema};
use prof_kernel::host;

use crate::facility::{Facility, Lookup, Opening, register_facility};
use crate::feed::{CpuCoverage, EventWriter, Feed, SHARED_BUFFER, Sink};
use counter::{Counter, Reading, Status};
use events::Class;
pub(crate) use events::{Event, built_in};
use targets::{Target, Targets};

/// Also the shortest time between readings, except at the end of a window.
const SLACK: Nanos = Nanos::millis(20);

register_facility!(Counters);

struct Counters;

impl Facility for Counters {
    fn name(&self) -> &'static str {
        "counters"
    }

    fn look_up(&self, origin: &Origin, lookup: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let (Origin::Totals { name, .. } | Origin::Events { name, .. }) = origin else {
            bail!("{origin} is not a counter");
        };
        let describe = |event: Event| {
            let origin = Origin::Totals { facility: self.name().into(), name: event.name };
            let schema = schema(&origin.to_string(), event.class);
            (origin, schema)
        };
        Ok(events::find(name, lookup)?.into_iter().map(describe).collect())
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let (mut lookup, mut events) = (Lookup::default(), Vec::new());
        for Subscription { origin, kind, .. } in wanted {
            let Origin::Totals { name, .. } = origin else { bail!("{origin} is not a counter") };
            events.extend(events::find(name, &mut lookup)?.into_iter().map(|event| (*kind, event)));
        }
        let targets = Targets::of(run)?;
        let mut feed = CounterFeed { events, targets, groups: Vec::new(), read_at: Nanos(0) };
        for cpu in feed.targets.cpus()? {
            feed.open_on(cpu)?;
        }
        run.feeds.push(Box::new(feed));
        Ok(())
    }
}

/// A clock's first field is `time_ns` rather than `count`.
fn schema(name: &str, class: Class) -> Schema {
    let value = if class == Class::Clock { "time_ns" } else { "count" };
    let mut schema = Schema::new(
        name,
        &[
            (value, offset_of!(Reading, count), FieldType::U64),
            ("enabled_ns", offset_of!(Reading, enabled), FieldType::U64),
            ("running_ns", offset_of!(Reading, running), FieldType::U64),
            ("period_ns", offset_of!(Reading, period), FieldType::U64),
            ("status", offset_of!(Reading, status), FieldType::U64),
        ],
    );
    let values = Status::NAMES.map(|(status, name)| (status as u64, name.into())).into();
    if let Some(status) = schema.fields.last_mut() {
        status.names = Some(Arc::new(Names { are_flags: false, values }));
    }
    schema
}

struct CounterFeed {
    events: Vec<(Kind, Event)>,
    targets: Targets,
    groups: Vec<Group>,
    read_at: Nanos,
}

/// The counters of one event on one CPU, or on all CPUs. Each period, they give one total.
struct Group {
    kind: Kind,
    cpu: Option<Cpu>,
    is_hardware: bool,
    status: Status,
    counters: Vec<Counter>,
    /// Its CPU went offline, so it is closed after one more reading.
    is_retired: bool,
}

impl CounterFeed {
    fn open_on(&mut self, cpu: Option<Cpu>) -> Result<()> {
        host::allow_more_descriptors(2 * self.events.len() * self.targets.all.len());
        let open = |(kind, event): &(Kind, Event)| {
            let (status, counters) = counter::open_all(event, &self.targets.all, cpu)?;
            log::debug!("{} counters of {} on CPU {cpu:?}: {status:?}", counters.len(), event.name);
            let is_hardware = event.class == Class::Hardware;
            Ok(Group { kind: *kind, cpu, is_hardware, status, counters, is_retired: false })
        };
        let opened = self.events.iter().map(open).collect::<Result<Vec<_>>>()?;
        self.groups.iter_mut().for_each(|old| old.is_retired |= old.cpu == cpu);
        self.groups.extend(opened);
        Ok(())
    }
}

impl Feed for CounterFeed {
    fn start(&mut self, _: Nanos) -> Result<()> {
        self.read_at = host::now();
        let mut counters = self.groups.iter_mut().flat_map(|group| &mut group.counters);
        counters.try_for_each(|counter| counter.add_to(&mut Reading::default()))
    }

    /// A total is stamped with the start of its period, so it must be read before the watermark
    /// passes that time. A run that ends within the period then still gets it.
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        if !sink.is_boundary && sink.started < self.read_at + SLACK {
            return Ok(());
        }
        let start = std::mem::replace(&mut self.read_at, host::now());
        let mut writer = EventWriter::default();
        for group in &mut self.groups {
            let (period, status) = ((self.read_at - start).0, group.status as u64);
            let mut reading = Reading { period, status, ..Reading::default() };
            group.counters.iter_mut().try_for_each(|counter| counter.add_to(&mut reading))?;
            // Even without a count, a hardware counter's times are needed to scale the others.
            if reading.count > 0 || group.is_hardware || group.status != Status::Counted {
                let stamp = (start, group.cpu.unwrap_or_default());
                writer.push(stamp, group.kind, TaskKey::TOTALS, |bytes| {
                    bytes.extend_from_slice(bytemuck::bytes_of(&reading));
                    Some(())
                });
            }
        }
        self.groups.retain(|group| !group.is_retired);
        writer.flush(sink.round.buffer(SHARED_BUFFER));
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        // A thread's counters outlast a CPU's being offline.
        let of_threads = self.targets.all.iter().all(Target::is_thread);
        if of_threads || !self.targets.includes(cpu) {
            return CpuCoverage::Unbroken;
        }
        self.open_on(Some(cpu)).map_or(CpuCoverage::NotYet, |()| CpuCoverage::FromNow)
    }

    fn loss(&self) -> GapCause {
        GapCause::Traced
    }

    fn slack(&self) -> Nanos {
        SLACK
    }
}
