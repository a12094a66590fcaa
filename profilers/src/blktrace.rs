//! `blktrace`: the latency of disks by stage, their slow requests, and who issued them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use prof_core::disk::{DiskName, DiskRequest, Operation};
use prof_core::report::{Column, Format, Metric, Report, Row, RowType};
use prof_core::{
    Batch, Comm, Context, Device, Distribution, Error, Event, Kind, Nanos, Outcome, Pid, Setup,
    Summary, Thread, TypedTime, Window,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::columns::{CALLS, COMM, DISTRIBUTION, PID, TOTAL, WINDOW};
use crate::disk_queues::Completed;
use crate::heat::{Heat, HeatOption};
use crate::threshold;

prof_core::register_profiler!("blktrace", Options => BlkTrace, DiskRequest::schema(EVENT));

const EVENT: &str = "blktrace:request";
const STAGES: [&str; 4] = ["submit", "queue", "device", "total"];
const LISTED: usize = 10;
/// In one window. Later processes go by their names alone.
const MAX_ISSUERS: usize = 20_000;

/// Show each disk's latency by stage, its slow requests, and who issued them
///
/// A request is first submitted: it may be batched with others, or wait for room in the queue. It may
/// then wait in the I/O scheduler's queue. Last it is with the driver and the device.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof blktrace -i 1s -d 10                       every disk, every second
  prof blktrace --device sda --than 20ms -d 60    slow requests, and whose were ahead of them
  prof blktrace --heatmap disks.svg -d 60         latency over time")]
struct Options {
    /// Only these disks or partitions, as in sda or /dev/nvme0n1p2. perf-prof's -d /dev/sda works too
    #[arg(long = "device", value_name = "DEVICES", value_delimiter = ',', value_parser = parse_device)]
    devices: Vec<DiskName>,

    /// Print each request that takes longer than this (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// List every process that issued requests, not only the first ten
    #[arg(long)]
    perins: bool,

    #[command(flatten)]
    heatmap: HeatOption,
}

/// The path need not exist, since a recording may be of another machine.
fn parse_device(text: &str) -> Result<DiskName, Error> {
    let path = Path::new("/dev").join(text);
    let path = path.canonicalize().unwrap_or(path);
    let name =
        path.strip_prefix("/dev").ok().and_then(Path::to_str).filter(|name| !name.is_empty());
    name.map(DiskName::new)
        .ok_or_else(|| Error::new("expected a block device, such as sda or /dev/nvme0n1"))
}

const DISK: Column = Column::label("disk").titled("disk");
const OPERATION: Column = Column::label("operation").titled("operation");
const BYTES: Column = Column::size("bytes").titled("bytes");
static STAGE: RowType = RowType::table(
    "disk_stage",
    &[DISK, OPERATION, Column::label("stage").titled("stage"), DISTRIBUTION, WINDOW],
)
.primary();
static TRAFFIC: RowType = RowType::table(
    "disk",
    &[DISK, OPERATION, CALLS, BYTES, Column::count("errors").titled("errors"), WINDOW],
)
.with_metrics(Metric::Counter);
static ISSUER: RowType = RowType::table(
    "disk_issuer",
    &[
        DISK,
        PID.titled("process"),
        COMM,
        OPERATION,
        CALLS,
        BYTES,
        TOTAL,
        Column::duration("max_ns").titled("max"),
        WINDOW,
    ],
);
static SLOW: RowType = RowType::sentence(
    "slow_request",
    &[
        Column::comm("comm").shown(),
        Column::id("tid").titled("["),
        OPERATION.titled("] "),
        BYTES.titled(" of "),
        Column::id("sector").titled(" bytes at sector "),
        DISK.titled(" of "),
        Column::duration("duration_ns").formatted(Format::Rounded).titled(" took "),
        Column::duration("submit_ns").formatted(Format::Rounded).titled(": submit "),
        Column::duration("queue_ns").formatted(Format::Rounded).titled(", queue "),
        Column::duration("device_ns").formatted(Format::Rounded).titled(", device "),
        Column::flag("failed", ", and failed").shown(),
        Column::count("ahead").titled("; others that completed meanwhile: ").optional(),
        Column::label("ahead_comm").titled(", most from ").optional(),
        Column::id("ahead_pid").titled(", process ").optional(),
        PID,
        WINDOW,
    ],
);

#[derive(Default)]
struct Traffic {
    stages: [Distribution; STAGES.len()],
    sum: Sum,
    errors: u64,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    bytes: u64,
    total: Nanos,
    longest: Nanos,
}

impl Sum {
    fn add(&mut self, request: &DiskRequest) {
        self.calls += 1;
        self.bytes += u64::from(request.bytes);
        self.total += request.duration;
        self.longest = self.longest.max(request.duration);
    }
}

#[derive(Serialize)]
struct StageRow {
    disk: DiskName,
    operation: Operation,
    stage: &'static str,
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct TrafficRow {
    disk: DiskName,
    operation: Operation,
    calls: u64,
    bytes: u64,
    errors: u64,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct IssuerRow {
    disk: DiskName,
    pid: Pid,
    comm: Comm,
    operation: Operation,
    calls: u64,
    bytes: u64,
    total_ns: Nanos,
    max_ns: Nanos,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct SlowRow {
    #[serde(flatten)]
    issuer: Thread,
    operation: Operation,
    bytes: u32,
    sector: u64,
    disk: DiskName,
    duration_ns: Nanos,
    submit_ns: Nanos,
    queue_ns: Nanos,
    device_ns: Nanos,
    failed: bool,
    #[serde(flatten)]
    ahead: Option<Ahead>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct Ahead {
    ahead: u64,
    ahead_comm: Comm,
    ahead_pid: Pid,
}

#[derive(Default)]
struct BlkTrace {
    options: Options,
    emits: Option<Kind>,
    traffic: BTreeMap<(DiskName, Operation), Traffic>,
    issuers: FxHashMap<(DiskName, Pid, Comm, Operation), Sum>,
    completed: FxHashMap<DiskName, Completed>,
    heat: Heat<(DiskName, Operation)>,
    has_seen_any: bool,
    /// With a scope, the kind under which every request comes once more.
    anyones: Option<Kind>,
    /// The disks that the scope has written to.
    written: BTreeSet<DiskName>,
    /// The disks that `--device` left out.
    others: BTreeSet<DiskName>,
}

impl From<Options> for BlkTrace {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Device for BlkTrace {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        threshold::note_if_bare(self.options.than, setup);
        setup.find(&DiskRequest::of_issuers())?.into_iter().for_each(|(kind, _)| setup.want(kind));
        let anyones =
            (!setup.whole_system()).then(|| setup.find(&DiskRequest::of_anyone()).ok()?.pop());
        self.anyones = anyones.flatten().map(|(kind, _)| kind).inspect(|kind| setup.want(*kind));
        self.emits =
            setup.is_producer().then(|| setup.emits(DiskRequest::schema(EVENT))).transpose()?;
        self.heat = Heat::plan(&self.options.heatmap, setup);
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            let Some(request) = batch.payload::<DiskRequest>(event) else { continue };
            let is_anyones = Some(event.kind) == self.anyones;
            // The kernel's own threads issue the flushes that others ask for.
            let is_shared = self.anyones.is_some() && request.operation == Operation::Flush;
            if is_anyones == is_shared && (!is_shared || self.written.contains(&request.disk)) {
                self.take(&request, batch, event, context)?;
            }
            if self.options.than.is_some() && (is_anyones || self.anyones.is_none()) {
                self.completed.entry(request.disk).or_default().add(&request);
            }
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        self.heat.cover(window);
        context.report(Report::Heading(window, None));
        if self.traffic.is_empty() {
            context.report(Report::Remark("no request completed in this window".into()));
        }
        let mut totals = Vec::new();
        for ((disk, operation), Traffic { stages, sum, errors }) in
            std::mem::take(&mut self.traffic)
        {
            for (stage, summary) in STAGES
                .into_iter()
                .zip(stages)
                .filter_map(|(name, all)| Some((name, all.summary()?)))
            {
                context.report(Report::Row(Row::of(
                    &STAGE,
                    &StageRow { disk, operation, stage, summary, window },
                )?));
            }
            totals.push(Row::of(
                &TRAFFIC,
                &TrafficRow { disk, operation, calls: sum.calls, bytes: sum.bytes, errors, window },
            )?);
        }
        totals.into_iter().for_each(|row| context.report(Report::Row(row)));
        self.report_issuers(window, context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if !self.has_seen_any && self.emits.is_none() && context.has_run() {
            context.report(Report::Note(self.why_none()));
        }
        self.heat.finish(|(disk, operation)| format!("{disk} {}", operation.name()), context);
        Ok(())
    }
}

impl BlkTrace {
    fn take(
        &mut self,
        request: &DiskRequest,
        batch: Batch,
        event: &Event,
        context: &mut Context,
    ) -> Outcome {
        let Options { devices, than, .. } = &self.options;
        let is_long = than.map(|than| request.duration > than.span);
        let is_chosen = |name| devices.is_empty() || devices.contains(name);
        if !is_chosen(&request.disk) && !is_chosen(&request.partition) {
            self.others.insert(request.disk);
            return Ok(());
        }
        self.written.extend((request.operation == Operation::Write).then_some(request.disk));
        match self.emits {
            Some(kind) if is_long != Some(false) => {
                context.emit_like(event, kind, batch.bytes(event))
            }
            Some(_) => {}
            None => self.count(request, event.time),
        }
        if is_long == Some(true) && self.emits.is_none() {
            report_slow(
                request,
                self.completed.entry(request.disk).or_default(),
                event.time,
                context,
            )?;
        }
        Ok(())
    }

    fn why_none(&self) -> String {
        let place = |name: &DiskName| Path::new("/sys/class/block").join(name.to_string());
        let others: Vec<_> = self.others.iter().map(DiskName::to_string).collect();
        let others = if others.is_empty() {
            String::new()
        } else {
            format!("; {} had some", others.join(", "))
        };
        match self.options.devices.iter().find(|name| !place(name).exists()) {
            Some(name) => format!("{name} had no request, and this machine has no such device{others}"),
            None if !self.options.devices.is_empty() => {
                format!("--device had no request from the scope{others}. LVM and RAID devices have none of their own, so name the disks under them")
            }
            None if self.anyones.is_some() => "no request of a thread in scope was completed. The kernel's own threads issue buffered writes".into(),
            None => "no request was completed".into(),
        }
    }

    fn count(&mut self, request: &DiskRequest, now: Nanos) {
        let DiskRequest { disk, operation, issuer, .. } = *request;
        self.has_seen_any = true;
        let traffic = self.traffic.entry((disk, operation)).or_default();
        let queued = request.was_queued.then_some(request.queue_time);
        let times =
            [Some(request.submit_time), queued, Some(request.device_time), Some(request.duration)];
        traffic
            .stages
            .iter_mut()
            .zip(times)
            .for_each(|(all, time)| time.into_iter().for_each(|time| all.add(time)));
        traffic.sum.add(request);
        traffic.errors += u64::from(request.has_failed);
        let mut key = (disk, issuer.pid, issuer.comm, operation);
        if self.issuers.len() >= MAX_ISSUERS && !self.issuers.contains_key(&key) {
            key.1 = Pid(0);
        }
        self.issuers.entry(key).or_default().add(request);
        self.heat.add((disk, operation), now, request.duration.0);
    }

    fn report_issuers(&mut self, window: Window, context: &mut Context) -> Outcome {
        let mut issuers: Vec<_> = self.issuers.drain().collect();
        issuers.sort_by_key(|(key, sum)| (Reverse(sum.total), *key));
        let listed = if self.options.perins { usize::MAX } else { LISTED };
        for (rank, &((disk, pid, comm, operation), sum)) in issuers.iter().enumerate() {
            let Sum { calls, bytes, total: total_ns, longest: max_ns } = sum;
            let row =
                IssuerRow { disk, pid, comm, operation, calls, bytes, total_ns, max_ns, window };
            context.report(Report::Row(Row::of(&ISSUER, &row)?.shown_in_text(rank < listed)));
        }
        if let unlisted @ 1.. = issuers.len().saturating_sub(listed) {
            context.report(Report::Remark(format!("and {unlisted} more; --perins lists them all")));
        }
        Ok(())
    }
}

fn report_slow(
    request: &DiskRequest,
    completed: &Completed,
    now: Nanos,
    context: &mut Context,
) -> Outcome {
    let mut counts = BTreeMap::<_, u64>::new();
    completed.since(request.start).for_each(|other| *counts.entry(other.process).or_default() += 1);
    let most = counts.iter().max_by_key(|(_, count)| **count);
    let row = SlowRow {
        issuer: request.issuer,
        operation: request.operation,
        bytes: request.bytes,
        sector: request.sector,
        disk: request.disk,
        duration_ns: request.duration,
        submit_ns: request.submit_time,
        queue_ns: request.queue_time,
        device_ns: request.device_time,
        failed: request.has_failed,
        ahead: most.map(|(&(ahead_pid, ahead_comm), _)| Ahead {
            ahead: counts.values().sum(),
            ahead_comm,
            ahead_pid,
        }),
        window: Window { start: request.start, end: now },
    };
    context.report(Report::Row(Row::of(&SLOW, &row)?.at(now)));
    Ok(())
}
