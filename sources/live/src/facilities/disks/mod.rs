//! Requests to block devices, each with the times of its stages and the thread that submitted it.
//!
//! It has a BPF object of its own, and so works beside any backend.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use prof_core::disk::{DiskName, DiskRequest, FACILITY, Operation};
use prof_core::source::{Origin, Record, RecordData, Subscription, TaskKey};
use prof_core::stack::StackNeeds;
use prof_core::{Comm, Cpu, Gap, GapCause, Kind, Nanos, Pid, Schema, Thread, Tid};
use prof_kernel::host;
use rustc_hash::FxHashMap;

use crate::bpf::{self, Ebpf, Kernel, Loader, RingBuffer, SharedWords};
use crate::facility::{Facility, Lookup, Opening, register_facility};
use crate::feed::{CpuCoverage, EventWriter, Feed, SHARED_BUFFER, Sink};
use crate::system::memory;
use shared::{Progress, Settings, limit};

#[allow(dead_code, reason = "some fields and values are only for the programs")]
mod shared {
    include!(concat!(env!("OUT_DIR"), "/disks.rs"));
}

const _: () = assert!(StackNeeds::TICK.0 == 1 << limit::TICK_BITS);

static UNTYPED: &[u8] = aya::include_bytes_aligned!("bpf/untyped.bpf.o");
static OBJECT: &[u8] = aya::include_bytes_aligned!("bpf/disks.bpf.o");
/// Each comes after those that clear what it sets.
const HOOKS: [&str; 5] =
    ["block_rq_complete", "block_rq_merge", "block_rq_issue", "block_rq_insert", "block_bio_queue"];
const RING_BYTES: usize = 2 << 20;
/// A sample is far rarer, and `why` always takes it.
const SAMPLE_RING_BYTES: u32 = 256 << 10;

register_facility!(Disks);

struct Disks;

impl Facility for Disks {
    fn name(&self) -> &'static str {
        FACILITY
    }

    fn look_up(&self, origin: &Origin, _: &mut Lookup) -> Result<Vec<(Origin, Schema)>> {
        let is_known =
            [DiskRequest::of_issuers(), DiskRequest::of_anyone(), DiskRequest::sampled()]
                .contains(origin);
        ensure!(is_known, "there is no event {origin}");
        Ok(vec![(origin.clone(), DiskRequest::schema(&origin.to_string()))])
    }

    fn open(&self, run: &mut Opening, wanted: &[&Subscription]) -> Result<()> {
        let kind_of = |origin| wanted.iter().find(|one| one.origin == origin).map(|one| one.kind);
        let (all, sampled) = (kind_of(DiskRequest::of_issuers()), kind_of(DiskRequest::sampled()));
        // Without that backend, a note already says that waits have no objects.
        if all.is_none() && (sampled.is_none() || !run.has_objects) {
            return Ok(());
        }
        let bytes = all.map_or(SAMPLE_RING_BYTES, |_| {
            let wanted = run.settings.buffer_bytes(RING_BYTES, 1).min(1 << 28) * 4;
            memory::affordable(wanted, RING_BYTES, |size| size, &mut run.notes) as u32
        });
        match bpf::with_memory_returned(|| DiskFeed::open(all, sampled, bytes, run)) {
            Ok(feed) => run
                .feeds
                .push(Box::new(DiskFeed { anyones: kind_of(DiskRequest::of_anyone()), ..feed })),
            Err(error) if all.is_none() => {
                run.notes.push(format!("prof cannot tell why a disk was slow: {error:#}"))
            }
            Err(error) => return Err(error.context("cannot follow requests to disks")),
        }
        Ok(())
    }
}

struct DiskFeed {
    ebpf: Ebpf,
    ring: RingBuffer,
    losses: SharedWords,
    all: Option<Kind>,
    anyones: Option<Kind>,
    sampled: Option<Kind>,
    names: FxHashMap<u32, DiskName>,
    in_namespace: bool,
    lost: u64,
    has_missed_ends: bool,
    last_drain: Nanos,
}

impl DiskFeed {
    fn open(
        all: Option<Kind>,
        sampled: Option<Kind>,
        ring_bytes: u32,
        run: &mut Opening,
    ) -> Result<Self> {
        ensure!(host::may_load_bpf(), "it needs root, or CAP_BPF and CAP_PERFMON");
        let kernel = Kernel::find(run.settings.btf.as_deref())?;
        run.allow_maps(&kernel);
        let object = if kernel.is_typed { OBJECT } else { UNTYPED };
        let settings = Settings { wants_all: all.is_some().into() };
        let entries =
            [("submissions", limit::SUBMISSIONS), ("losses", 2), ("completions", ring_bytes)];
        let mut loader = Loader::new(object, kernel, bytemuck::bytes_of(&settings), &entries)?;
        HOOKS.iter().try_for_each(|name| loader.attach_to(name, name))?;
        let ebpf = loader.finish();
        Ok(Self {
            ring: ebpf.ring("completions", size_of::<Progress>())?,
            losses: ebpf.share("losses", 2)?,
            ebpf,
            all,
            anyones: None,
            sampled,
            names: FxHashMap::default(),
            in_namespace: host::pid_namespace().is_some(),
            lost: 0,
            has_missed_ends: false,
            last_drain: host::now(),
        })
    }

    fn describe(&mut self, progress: &Progress) -> DiskRequest {
        let mut name = |number| {
            *self.names.entry(number).or_insert_with(|| DiskName::new(&host::disk_name(number)))
        };
        let [start, inserted, issued, completed] =
            [progress.issuer.time, progress.inserted, progress.issued, progress.completed]
                .map(Nanos);
        let queued = if inserted > Nanos(0) { inserted } else { issued };
        let start = start.min(queued);
        // The kernel's ids would mean nothing there.
        let [tid, pid] =
            if self.in_namespace { [0; 2] } else { [progress.issuer.tid, progress.issuer.pid] };
        // These are the kernel's REQ_OP_ numbers.
        let operations = [Operation::Read, Operation::Write, Operation::Flush, Operation::Discard];
        DiskRequest {
            start,
            duration: completed - start,
            submit_time: queued - start,
            queue_time: issued - queued,
            device_time: completed - issued,
            sector: if progress.bytes > 0 { progress.sector } else { 0 },
            bytes: progress.bytes,
            issuer: Thread { tid: Tid(tid), pid: Pid(pid), comm: Comm::new(&progress.issuer.comm) },
            disk: name(progress.disk),
            partition: name(if progress.partition > 0 {
                progress.partition
            } else {
                progress.disk
            }),
            operation: operations
                .get(usize::from(progress.operation))
                .copied()
                .unwrap_or(Operation::Other),
            has_failed: progress.has_failed != 0,
            was_queued: inserted > Nanos(0),
            padding: 0,
        }
    }

    fn report_losses(&mut self, now: Nanos, records: &mut Vec<Record>) -> Result<()> {
        if self.all.is_some()
            && self.losses.words()[1].load(Relaxed) > 0
            && !std::mem::replace(&mut self.has_missed_ends, true)
        {
            let note =
                "the kernel did not trace the end of some requests to disks, so those are left out";
            records.push(Record::new(now, Cpu(0), RecordData::Note(Box::new(note.into()))));
        }
        let mut lost = self.losses.words()[0].load(Relaxed);
        for name in HOOKS {
            lost += bpf::skipped_runs(self.ebpf.program(name)?.as_fd())?;
        }
        let events = lost - std::mem::replace(&mut self.lost, lost);
        let start = std::mem::replace(&mut self.last_drain, now);
        match (events, self.all) {
            (0, _) => {}
            (_, Some(_)) => records.push(Record::gap(Gap {
                cpu: None,
                events,
                start,
                end: host::now(),
                cause: GapCause::Traced,
            })),
            // A gap would cost `why` and `requests` far more than the sample is worth.
            (_, None) => {
                let note = "some requests to disks were lost, so their queues may have been deeper than shown";
                records.push(Record::new(now, Cpu(0), RecordData::Note(Box::new(note.into()))))
            }
        }
        Ok(())
    }
}

impl Feed for DiskFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let mut writer = EventWriter::default();
        while let Some(bytes) = self.ring.next() {
            let progress: Progress = bytemuck::try_pod_read_unaligned(bytes)
                .ok()
                .context("a request's record is damaged")?;
            let (request, end) = (self.describe(&progress), Nanos(progress.completed));
            let sampled = self.sampled.filter(|_| StackNeeds::spans_tick(request.start, end));
            for (kind, thread) in [
                (self.all, TaskKey(progress.issuer.tid)),
                (self.anyones, TaskKey::TOTALS),
                (sampled, TaskKey::TOTALS),
            ] {
                kind.and_then(|kind| {
                    writer.push_fields((end, Cpu(progress.cpu)), kind, thread, &request)
                });
            }
        }
        let records = sink.round.buffer(SHARED_BUFFER);
        writer.flush(records);
        self.report_losses(sink.started, records)
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.ring.as_fd()]
    }

    fn cpu_online(&mut self, _: Cpu) -> CpuCoverage {
        CpuCoverage::Unbroken
    }

    fn loss(&self) -> GapCause {
        GapCause::Traced
    }

    fn slack(&self) -> Nanos {
        if self.all.is_some() { crate::perf::SLACK } else { Nanos(0) }
    }
}
