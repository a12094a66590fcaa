//! Reads the perf events that other facilities have asked for, such as tracepoints and probes.
//!
//! They share one ring for each CPU, whichever backend has the scheduler's events.

mod tids;
mod uprobes;

use std::os::fd::BorrowedFd;

use anyhow::{Result, bail};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Record, Subscription, TaskKey};
use prof_core::stack::Moment;
use prof_core::{Cpu, Gap, GapCause, Nanos, Pid, Tid};
use prof_kernel::{Scope, host};
use prof_symbols::Capture;
use rustc_hash::FxHashMap;

use crate::facility::{Facility, Opening, SampledEvent, Stage, register_facility};
use crate::feed::{
    CpuCoverage, EventWriter, Feed, MIN_STACK_BUFFER, SHARED_BUFFER, Sink, traced_buffer_of,
};
use crate::perf::{
    self, Buffers, Contents, CpuBuffer, EventPlan, MAX_SAMPLE_BYTES, RawRecord, Sample, Sizes,
};
use tids::{Outlook, TidFilter};
use uprobes::ProbeLinks;

const DEFAULT_RING_BYTES: usize = 8 << 20;
/// Every sample starts with a pid, a tid, a time, an address, its event's id and a period.
const FIXED_PART: usize = 40;
const COMMON_PID: usize = 4;

register_facility!(SharedRings);

struct SharedRings;

impl Facility for SharedRings {
    fn name(&self) -> &'static str {
        "shared-rings"
    }

    fn stage(&self) -> Stage {
        Stage::Shared
    }

    fn open(&self, run: &mut Opening, _: &[&Subscription]) -> Result<()> {
        let (mut events, settings) = (std::mem::take(&mut run.sampled), run.settings);
        if events.is_empty() {
            return Ok(());
        }
        for SampledEvent { plan, with_stack, stack_bytes, .. } in &mut events {
            // Some tracepoints count nanoseconds rather than hits. Unless the sample can carry that
            // count, the kernel repeats it for each nanosecond until it throttles the event.
            plan.attributes.sample_type |=
                u64::from(abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_ID | abi::PERF_SAMPLE_PERIOD);
            if plan.uprobe_returns.is_some() {
                plan.program = run.plain_probe_gate.clone();
            }
            if *with_stack {
                plan.add_stack(run.needs.stacks, true);
                let copied = &mut plan.attributes.sample_stack_user;
                *copied = stack_bytes.unwrap_or(u32::MAX).min(*copied);
            }
        }
        let cpus = host::online_cpus()?.iter().count();
        let mut contents =
            Contents { loss: GapCause::Traced, trailer: 24, max_record_bytes: 8192 + 64 };
        let mut sizes =
            Sizes::new(settings.buffer_bytes(DEFAULT_RING_BYTES, cpus), rustix::param::page_size());
        if events.iter().any(|event| event.with_stack) {
            contents.max_record_bytes = MAX_SAMPLE_BYTES;
            sizes = Sizes::new(settings.stack_bytes(cpus), MIN_STACK_BUFFER);
        }
        if let Some(event) =
            events.iter().find(|event| !event.arguments.is_empty() && run.probe_gate.is_none())
        {
            bail!(
                "{} reads the program's memory, which needs the bpf backend, Linux 5.18 and the kernel's own BTF",
                event.plan.name
            );
        }
        let has_uprobes = events.iter().any(|event| event.plan.uprobe_returns.is_some());
        let keeps_to_scope = run.probe_gate.as_ref().is_some_and(|gate| gate.for_many.is_some());
        let mut links =
            run.probe_gate.take().map(|gate| ProbeLinks::divert(gate, &mut events)).transpose()?;
        if has_uprobes && !keeps_to_scope && matches!(run.scope, Scope::Attached { .. }) {
            let note = "prof cannot keep probes to the scope here, so other processes that run the same code \
                        pay for them too; that needs the bpf backend and Linux 6.10";
            run.notes.push(note.into());
        }
        let tids = TidFilter::of(run.scope).filter(|_| events.iter().any(takes_filter));
        let narrowed = |event: &SampledEvent| {
            let tids = tids.as_ref().filter(|_| takes_filter(event));
            EventPlan { filter: tids.map(TidFilter::passing), ..event.plan.clone() }
        };
        let plans: Vec<_> = events.iter().map(narrowed).collect();
        let wake_level = |size| settings.wake_level(size);
        let buffers = Buffers::open(&plans, sizes, wake_level, contents, &mut run.notes)?;
        let in_namespace = host::pid_namespace().is_some();
        links.iter_mut().try_for_each(|links| links.attach(run.scope))?;
        let order = (0..events.len()).collect();
        let mut decoder = Decoder { events, order, by_id: FxHashMap::default(), in_namespace };
        buffers.all.iter().try_for_each(|buffer| decoder.learn_ids(buffer))?;
        let writer = EventWriter::new(in_namespace);
        run.feeds.push(Box::new(RingFeed { links, tids, buffers, decoder, writer }));
        Ok(())
    }
}

/// Whether it is a trace event that fires for every thread.
fn takes_filter(SampledEvent { plan, is_unscoped, .. }: &SampledEvent) -> bool {
    !is_unscoped && plan.thread.is_none() && plan.attributes.type_ != abi::PERF_TYPE_SOFTWARE
}

struct RingFeed {
    links: Option<ProbeLinks>,
    /// Until it is no longer enough.
    tids: Option<TidFilter>,
    buffers: Buffers,
    decoder: Decoder,
    writer: EventWriter,
}

impl RingFeed {
    fn follow_tids(&mut self, records: &mut Vec<Record>) -> Result<()> {
        let outlook = self.tids.as_mut().map_or(Outlook::Fine, TidFilter::outlook);
        let Some(tids) = self.tids.take_if(|_| !matches!(outlook, Outlook::Fine)) else {
            return Ok(());
        };
        log::debug!("taking the events of every thread, since so many have been started");
        for (index, event) in self.decoder.events.iter().enumerate() {
            if takes_filter(event) {
                self.buffers
                    .add(EventPlan { filter: Some(tids.the_rest()), ..event.plan.clone() })?;
                self.decoder.order.push(index);
            }
        }
        self.buffers.all.iter().try_for_each(|buffer| self.decoder.learn_ids(buffer))?;
        if let Outlook::RanOut(start) = outlook {
            let (end, cause) = (host::now(), GapCause::Traced);
            records.push(Record::gap(Gap { cpu: None, events: 0, start, end, cause }));
        }
        Ok(())
    }
}

impl Feed for RingFeed {
    fn drain(&mut self, sink: &mut Sink) -> Result<()> {
        let shared = sink.round.buffer(SHARED_BUFFER);
        self.links.iter_mut().try_for_each(|links| links.follow_scope(shared))?;
        self.follow_tids(shared)?;
        for buffer in &mut self.buffers.all {
            let (cpu, mut gaps) = (buffer.cpu, Vec::new());
            buffer.drain(&mut gaps, |raw, _| match raw.kind {
                abi::PERF_RECORD_SAMPLE => {
                    self.decoder.decode(raw, cpu, &mut self.writer, sink.captures)
                }
                _ => Some(()),
            })?;
            let records = sink.round.buffer(traced_buffer_of(cpu));
            self.writer.flush(records);
            records.extend(gaps);
        }
        self.buffers.note_programs(sink.round.buffer(SHARED_BUFFER));
        Ok(())
    }

    fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        self.buffers.poll_fds()
    }

    fn cpu_online(&mut self, cpu: Cpu) -> CpuCoverage {
        match (self.buffers.cpu_online(cpu), self.buffers.all.last()) {
            (CpuCoverage::FromNow, Some(new)) if self.decoder.learn_ids(new).is_err() => {
                CpuCoverage::NotYet
            }
            (outcome, _) => outcome,
        }
    }

    fn loss(&self) -> GapCause {
        GapCause::Traced
    }

    fn slack(&self) -> Nanos {
        perf::SLACK
    }
}

struct Decoder {
    events: Vec<SampledEvent>,
    /// Their indexes, in the order of a ring's events.
    order: Vec<usize>,
    /// Their indexes, by the kernel's id for an open event.
    by_id: FxHashMap<u64, usize>,
    in_namespace: bool,
}

impl Decoder {
    fn learn_ids(&mut self, buffer: &CpuBuffer) -> std::io::Result<()> {
        self.by_id.extend(buffer.event_ids()?.into_iter().zip(self.order.iter().copied()));
        Ok(())
    }

    /// Gives `None` if the sample cannot be read.
    #[inline]
    fn decode(
        &mut self,
        raw: RawRecord,
        cpu: Cpu,
        writer: &mut EventWriter,
        captures: &mut Vec<Capture>,
    ) -> Option<()> {
        let (pid, tid, time) = (Pid(raw.u32_at(0)?), Tid(raw.u32_at(4)?), raw.time()?);
        let event = &mut self.events[*self.by_id.get(&raw.u64_at(24)?)?];
        let Some(address) =
            event.screen.as_mut().map_or(raw.u64_at(16), |screen| screen(cpu, time))
        else {
            return Some(());
        };
        let sample = Sample::of_event(raw.body.get(FIXED_PART..)?, &event.plan.attributes)?;
        // Unlike the sample's own tid, this one lasts until the thread's last switch.
        let global = sample.fields.get(COMMON_PID..).and_then(|bytes| bytes.first_chunk());
        let global = global.map(|bytes| u32::from_ne_bytes(*bytes));
        if self.in_namespace && tid == Tid(0) && global != Some(0) && !event.is_unscoped {
            // The thread is outside our pid namespace.
            return Some(());
        }
        let key = TaskKey(global.filter(|_| !self.in_namespace).unwrap_or(tid.0));
        let thread = if event.is_unscoped { TaskKey::TOTALS } else { key };
        writer.push((time, cpu), event.kind, thread, |bytes| match &event.write_fields {
            Some(write) => write(&sample, address, bytes),
            None => {
                bytes.extend_from_slice(sample.fields);
                Some(())
            }
        })?;
        if event.with_stack {
            captures.push(Capture {
                time,
                cpu,
                subject: key,
                moment: Moment::Traced,
                in_interrupt: false,
                period: 0,
                kernel: sample.kernel_stack(),
                user: sample.user_stack(pid, tid),
            });
        }
        Some(())
    }
}
