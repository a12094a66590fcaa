//! How deep each disk's queue was while threads waited for it, and whose requests were in it.
//!
//! Requests and waits are sampled at the same ticks, so all times here are counted in those.

use std::collections::{BTreeMap, VecDeque};

use prof_core::disk::{DiskName, DiskRequest};
use prof_core::object::{ObjectKind, WaitObject};
use prof_core::report::{Column, Report, Row, RowType};
use prof_core::sched::Reason;
use prof_core::stack::StackNeeds;
use prof_core::stay::Stay;
use prof_core::{
    Batch, Comm, Context, Error, Kind, Nanos, Outcome, PerThread, Pid, Setup, Window, sched,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

const KEPT: usize = 16_384;
const MAX_ISSUERS: usize = 4_096;
/// The time of a shorter wait is looked at only if no other wait has had it.
const LONG_WAIT: Nanos = Nanos::millis(10);
/// Fewer ticks of waiting say too little.
const MIN_TICKS: u64 = 5;
/// A lone fsync can have its data and its journal in the queue at once.
const DEEP: f64 = 2.5;
const IDLE: f64 = 0.3;

pub(crate) struct Past {
    span: Window,
    device_time: Nanos,
    pub(crate) process: (Pid, Comm),
}

/// A disk's latest requests.
#[derive(Default)]
pub(crate) struct Completed(VecDeque<Past>);

impl Completed {
    pub(crate) fn add(
        &mut self,
        &DiskRequest { start, duration, device_time, issuer, .. }: &DiskRequest,
    ) {
        if self.0.len() == KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Past {
            span: Window { start, end: start + duration },
            device_time,
            process: (issuer.pid, issuer.comm),
        });
    }

    /// Those that completed after this time, the latest first.
    pub(crate) fn since(&self, time: Nanos) -> impl Iterator<Item = &Past> {
        self.0.iter().rev().take_while(move |past| past.span.end > time)
    }
}

fn ticks(start: Nanos, end: Nanos) -> u64 {
    (end.0 / StackNeeds::TICK.0).saturating_sub(start.0 / StackNeeds::TICK.0)
}

#[derive(Default)]
struct Disk {
    completed: Completed,
    covered_until: Nanos,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    waited: u64,
    by_issuer: FxHashMap<(Pid, Comm), u64>,
    /// An estimate of how many requests there were, and of their time in the device.
    requests: f64,
    device_time: f64,
}

impl Disk {
    fn waited(&mut self, Window { start, end }: Window) {
        let start = if end - start < LONG_WAIT { start.max(self.covered_until) } else { start };
        let (tally, waited) = (&mut self.tally, ticks(start, end));
        if waited == 0 {
            return;
        }
        self.covered_until = end;
        // Its part from before the oldest request that is kept would look idle.
        let oldest = self.completed.0.front().filter(|_| self.completed.0.len() == KEPT);
        let start = oldest.map_or(start, |oldest| start.max(oldest.span.end));
        tally.waited += ticks(start, end);
        for past in self.completed.since(start) {
            let has_room =
                tally.by_issuer.len() < MAX_ISSUERS || tally.by_issuer.contains_key(&past.process);
            let issuer = if has_room { past.process } else { (Pid(0), past.process.1) };
            *tally.by_issuer.entry(issuer).or_default() +=
                ticks(past.span.start.max(start), past.span.end);
            let stands_for = (StackNeeds::TICK.0 as f64
                / (past.span.end - past.span.start).0.max(1) as f64)
                .max(1.0);
            tally.requests += stands_for;
            tally.device_time += stands_for * past.device_time.0 as f64;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Idle,
    Short,
    Deep,
}

/// One disk's queue during the waits of a window.
#[derive(Serialize)]
pub(crate) struct Queue {
    pub(crate) disk: DiskName,
    /// The disk's own name, and its partitions'.
    #[serde(skip)]
    pub(crate) places: Vec<DiskName>,
    pub(crate) verdict: Verdict,
    pub(crate) depth: f64,
    /// The mean for a request.
    pub(crate) device_ns: Nanos,
    #[serde(flatten)]
    pub(crate) filler: Option<Filler>,
    #[serde(flatten)]
    window: Window,
}

/// The process whose requests were most of a queue.
#[derive(Serialize)]
pub(crate) struct Filler {
    pub(crate) pid: Pid,
    pub(crate) comm: Comm,
    pub(crate) percent: f64,
}

static ROW: RowType = RowType::data(
    "disk_queue",
    &[
        Column::label("disk"),
        Column::label("verdict"),
        Column::id("depth"),
        Column::duration("device_ns"),
        Column::pid("pid"),
        Column::comm("comm"),
        Column::percent("percent"),
        Column::WINDOW,
    ],
);

#[derive(Default)]
pub(crate) struct DiskQueues {
    /// Of requests, objects and stays, if the source has all.
    kinds: Option<[Kind; 3]>,
    disks: BTreeMap<DiskName, Disk>,
    disk_of_place: BTreeMap<DiskName, DiskName>,
    /// Where the file is that each thread last waited on.
    places: PerThread<DiskName>,
}

impl DiskQueues {
    /// The device must want objects, stays and [`sched::LEAVE`] by itself.
    pub(crate) fn want(setup: &mut Setup) -> Result<Self, Error> {
        let stay = setup.want_named(Stay::NAME)?;
        let mut find = |origin| Some(setup.find(&origin).ok()?.pop()?.0);
        let kinds = find(WaitObject::origin())
            .and_then(|object| Some([find(DiskRequest::sampled())?, object, stay]));
        kinds.into_iter().for_each(|[request, ..]| setup.want(request));
        Ok(Self { kinds, ..Self::default() })
    }

    pub(crate) fn sample(&mut self, batch: Batch) {
        let Some([request, object, stay]) = self.kinds else { return };
        for event in batch.events() {
            if event.kind == stay {
                if let Some(place) = self.places.get(event.thread)
                    && let Some(stay) =
                        batch.payload::<Stay>(event).filter(|stay| stay.reason == Reason::Disk)
                    && let Some(disk) =
                        self.disk_of_place.get(place).and_then(|disk| self.disks.get_mut(disk))
                {
                    disk.waited(Window { start: stay.start, end: event.time });
                }
            } else if event.kind == object {
                let is_on_disk = |fields: &WaitObject| {
                    matches!(fields.kind, ObjectKind::File | ObjectKind::Disk)
                };
                if let Some(fields) = batch.payload(event).filter(is_on_disk) {
                    let [_, place] = fields.names(batch.bytes(event));
                    *self.places.slot(event.thread) =
                        Some(DiskName::new(&String::from_utf8_lossy(place)));
                }
            } else if event.kind == sched::LEAVE {
                self.places.take(event.thread);
            } else if let Some(request) =
                (event.kind == request).then(|| batch.payload::<DiskRequest>(event)).flatten()
            {
                self.disk_of_place
                    .extend([(request.partition, request.disk), (request.disk, request.disk)]);
                self.disks.entry(request.disk).or_default().completed.add(&request);
            }
        }
    }

    /// Those of the disks that were waited for. It then starts afresh.
    pub(crate) fn take(&mut self, window: Window) -> Vec<Queue> {
        let judge = |(&disk, own): (&DiskName, &mut Disk)| {
            let tally =
                Some(std::mem::take(&mut own.tally)).filter(|tally| tally.waited >= MIN_TICKS)?;
            let queued = tally.by_issuer.values().sum::<u64>() as f64;
            let depth = queued / tally.waited as f64;
            let most = tally
                .by_issuer
                .into_iter()
                .filter(|(_, ticks)| *ticks > 0)
                .max_by_key(|(process, ticks)| (*ticks, *process));
            Some(Queue {
                disk,
                places: self
                    .disk_of_place
                    .iter()
                    .filter(|(_, own)| **own == disk)
                    .map(|(place, _)| *place)
                    .collect(),
                verdict: match depth {
                    ..IDLE => Verdict::Idle,
                    DEEP.. => Verdict::Deep,
                    _ => Verdict::Short,
                },
                depth,
                device_ns: Nanos((tally.device_time / tally.requests.max(1.0)) as u64),
                filler: most.map(|((pid, comm), ticks)| Filler {
                    pid,
                    comm,
                    percent: 100.0 * ticks as f64 / queued,
                }),
                window,
            })
        };
        self.disks.iter_mut().filter_map(judge).collect()
    }
}

pub(crate) fn report(queues: &[Queue], context: &mut Context) -> Outcome {
    queues
        .iter()
        .try_for_each(|queue| Row::of(&ROW, queue).map(|row| context.report(Report::Row(row))))
}
