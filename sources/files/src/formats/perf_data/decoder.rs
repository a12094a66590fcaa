//! What perf's samples mean.

use anyhow::Result;
use linux_perf_data::linux_perf_event_reader::{SampleFormat, SamplingPolicy};
use perf_event_open_sys::bindings as abi;
use prof_core::source::{Needs, TaskKey};
use prof_core::stack::{Moment, StackNeeds};
use prof_core::{Architecture, Cpu, Gap, GapCause, Kind, Nanos, Pid, State};
use prof_kernel::reasons::WaitClassifier;
use prof_kernel::tracepoints::{IN_INTERRUPT, SchedEvent};
use prof_symbols::recorded::{Chain, KernelImage, RecordedCode};
use rustc_hash::FxHashMap;

use super::events::{Event, Events, Role};
use super::ids::EventIds;
use super::preamble::Preamble;
use super::records::Raw;
use super::sample::word;
use super::stacks::{Addresses, StackReader};
use crate::import::interpreter::{EventData, Interpreter, TraceEvent};
use crate::import::reorder::Reorder;
use crate::import::tracepoint;
use crate::trace::{Available, Chunk, Cursor, Header, cpu};

/// Side records that wait for the first tracepoint.
const MAX_EARLY: usize = 1 << 18;
/// A thread that has given up its id shows as -1.
const NO_TID: u32 = u32::MAX;

pub(super) struct Decoder {
    pub(super) reorder: Reorder,
    pub(super) events: Vec<Event>,
    pub(super) by_id: EventIds,
    /// For each available event.
    pub(super) kinds: Vec<Option<Kind>>,
    /// For each available event, whether its stack is wanted.
    with_stacks: Vec<bool>,
    pub(super) stacks: StackReader,
    /// Whether reasons are wanted, and once one is, what tells them.
    clues: Option<Option<WaitClassifier>>,
    /// Whether the ids in perf's own records are not the kernel's, which tracepoints have.
    pub(super) in_namespace: bool,
    /// If so, the kernel's id for each of perf's.
    kernel_ids: FxHashMap<u32, TaskKey>,
    /// What perf has said of threads before the first tracepoint showed whose ids those are.
    pub(super) early: Option<Vec<TraceEvent>>,
    /// Whether only perf's own records tell of new threads.
    pub(super) lacks_births: bool,
    /// By event and CPU: since when it has been throttled.
    pub(super) throttled: FxHashMap<(usize, Option<Cpu>), Nanos>,
    /// The same for the latest sample of a tracepoint that has a frequency.
    sampled: FxHashMap<(usize, Cpu), Nanos>,
    /// With `--overwrite`, the time of each CPU's oldest tracepoint.
    starts: Option<FxHashMap<Cpu, Nanos>>,
    online_cpus: Option<u32>,
    pub(super) counts: Counts,
    notes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) lost: u64,
    pub(super) skips: u64,
    lost_by_events: u64,
    unreadable: u64,
    of_other_events: u64,
    of_no_thread: u64,
}

impl Decoder {
    pub(super) fn new(preamble: Preamble) -> Result<(Self, Vec<Available>, Header)> {
        let Events { opened, available, header, notes, overwrites } = Events::new(&preamble)?;
        let ids = preamble.attributes.iter().enumerate();
        let by_id =
            ids.flat_map(|(event, (_, ids))| ids.iter().map(move |id| (*id, event))).collect();
        let has = |name| tracepoint::is_among(name, &available);
        let kernel = KernelImage::new(&preamble.provenance, header.kernel.as_deref());
        let architecture = header.architecture.as_deref().unwrap_or(std::env::consts::ARCH);
        let mut interpreter = Interpreter::new(header.caveats, has("sched_waking"));
        interpreter.code = Some(RecordedCode::new(preamble.provenance));
        let decoder = Self {
            reorder: Reorder::new(interpreter, false),
            events: opened,
            by_id: EventIds::new(by_id),
            kinds: Vec::new(),
            with_stacks: Vec::new(),
            stacks: StackReader {
                needs: StackNeeds::default(),
                kernel,
                can_unwind: Architecture::named(architecture) == Architecture::default(),
            },
            clues: None,
            in_namespace: false,
            kernel_ids: FxHashMap::default(),
            early: (!available.is_empty()).then(Vec::new),
            lacks_births: !["sched_switch", "sched_process_fork", "task_newtask"]
                .into_iter()
                .any(has),
            throttled: FxHashMap::default(),
            sampled: FxHashMap::default(),
            starts: overwrites.then(FxHashMap::default),
            online_cpus: preamble.online_cpus,
            counts: Counts::default(),
            notes,
        };
        Ok((decoder, available, header))
    }

    pub(super) fn prepare(&mut self, needs: &Needs, kinds: Vec<Option<Kind>>) {
        let with_stack = |kind: &Option<Kind>| {
            needs.subscriptions.iter().any(|wanted| wanted.with_stack && Some(wanted.kind) == *kind)
        };
        self.with_stacks = kinds.iter().map(with_stack).collect();
        (self.kinds, self.stacks.needs) = (kinds, needs.stacks);
        self.clues = needs.reasons.then_some(None);
        self.reorder.prepare(needs);
    }

    #[inline]
    pub(super) fn take(&mut self, raw: Raw) {
        let read = match raw.kind {
            abi::PERF_RECORD_SAMPLE => self.sample(raw),
            abi::PERF_RECORD_LOST_SAMPLES => Cursor(raw.body).u64().map(|lost| {
                self.counts.lost_by_events = self.counts.lost_by_events.saturating_add(lost)
            }),
            _ if self.reads(raw) => self.side_record(raw),
            _ => Some(()),
        };
        self.counts.unreadable += u64::from(read.is_none());
        if self.early.as_ref().is_some_and(|early| early.len() > MAX_EARLY) {
            self.learn_early();
        }
    }

    /// Whether it is one of the side records that tell something.
    fn reads(&self, raw: Raw) -> bool {
        matches!(raw.kind, abi::PERF_RECORD_MMAP..=abi::PERF_RECORD_FORK | abi::PERF_RECORD_MMAP2)
    }

    /// When a record was written, if it says.
    pub(super) fn time_of(&self, raw: Raw) -> Option<Nanos> {
        match raw.kind {
            abi::PERF_RECORD_SAMPLE => {
                word(raw.body, self.events[self.event_of(raw)?].layout.time).map(Nanos)
            }
            _ => self.side_record_time(Some(raw).filter(|raw| self.reads(*raw))?),
        }
    }

    #[inline]
    fn event_of(&self, sample: Raw) -> Option<usize> {
        match &self.events[..] {
            [_] => Some(0),
            all => self.by_id.event_of(word(sample.body, all[0].layout.id)?),
        }
    }

    #[inline]
    fn sample(&mut self, raw: Raw) -> Option<()> {
        let index = self.event_of(raw)?;
        let event @ Event { layout, role } = &self.events[index];
        let tracepoint = match role {
            Role::Tracepoint(tracepoint) => tracepoint,
            Role::Sampler => return self.cpu_sample(raw, index),
            Role::Other => {
                self.counts.of_other_events += 1;
                return Some(());
            }
        };
        let time = Nanos(word(raw.body, layout.time)?);
        let cpu = cpu(word(raw.body, layout.cpu)? as u32)?;
        if let Some(starts) = &mut self.starts {
            starts.entry(cpu).and_modify(|start| *start = time.min(*start)).or_insert(time);
        }
        let kind = self.kinds[tracepoint.event];
        if kind.is_none() && !tracepoint.has_meaning() {
            self.reorder.reach(cpu, time);
            return Some(());
        }
        let sample = layout.parse(raw.body)?;
        let parsed = tracepoint.parse(sample.fields)?;
        let (pid, tid) = ids(word(raw.body, layout.ids));
        let pid = (tid == parsed.current.0 && pid as i32 > 0).then_some(Pid(pid));
        if tid != parsed.current.0 && tid != NO_TID {
            self.in_namespace = true;
            self.kernel_ids.insert(tid, parsed.current);
        }
        let has_frequency = matches!(event.policy(), SamplingPolicy::Frequency(_));
        let (has_chain, with_stack) =
            (!sample.chain.is_empty(), self.with_stacks[tracepoint.event]);
        if parsed.current != TaskKey::IDLE && self.early.is_some() {
            self.learn_early();
        }
        if has_frequency {
            self.count_skipped(raw, index, time, cpu);
        }
        if has_chain || with_stack {
            let mut seen = TraceEvent { pid, ..parsed.into_event(time, cpu, kind) };
            self.take_stacks(raw, index, with_stack, &mut seen)?;
            self.reorder.push(seen);
        } else {
            let blank = self.reorder.push_blank(cpu, time);
            let seen = TraceEvent { pid, ..parsed.into_event(time, cpu, kind) };
            // An assignment would make a call to drop the blank.
            std::mem::forget(std::mem::replace(blank, seen));
        }
        Some(())
    }

    /// With `-F`, a tracepoint that fires more often than that stands for several hits.
    #[cold]
    fn count_skipped(&mut self, raw: Raw, index: usize, time: Nanos, cpu: Cpu) {
        let start = self.sampled.insert((index, cpu), time).unwrap_or(time);
        if let Some(hits @ 2..) = word(raw.body, self.events[index].layout.period) {
            self.skip((index, Some(cpu)), hits - 1, start, time);
        }
    }

    /// Pushes the stacks that go before a tracepoint's event, and finds the reason for a switch.
    #[inline(never)]
    fn take_stacks(
        &mut self,
        raw: Raw,
        index: usize,
        with_stack: bool,
        seen: &mut TraceEvent,
    ) -> Option<()> {
        let (layout, needs) = (&self.events[index].layout, self.stacks.needs);
        if !layout.has(SampleFormat::CALLCHAIN) {
            return Some(());
        }
        let sample = layout.parse(raw.body)?;
        let in_interrupt = seen.flags? & IN_INTERRUPT != 0;
        let mut comm = None;
        let of_wait = match seen.data {
            EventData::Sched(SchedEvent::Switch { prev, state, .. })
                if prev.0 != TaskKey::IDLE && state != State::Dead =>
            {
                let kernel = &mut self.stacks.kernel;
                if let Some(clues) = self.clues.as_mut().filter(|_| !state.is_runnable()) {
                    let addresses = Addresses::of(&sample).kernel;
                    let known: Vec<_> =
                        addresses.iter().filter_map(|at| kernel.locate(*at)).collect();
                    if !known.is_empty() && clues.is_none() {
                        *clues = WaitClassifier::load();
                    }
                    if let Some(clues) = clues.as_mut().filter(|_| !known.is_empty()) {
                        seen.reason = clues.reason(known.into_iter(), state);
                    }
                }
                comm = Some(prev.1).filter(|_| prev.0 == seen.current);
                Some((prev.0, Moment::Leaving))
            }
            EventData::Sched(ref event) if needs.wakers => {
                let woken = self.reorder.interpreter.wakeups.woken_by(event, seen.context());
                woken.map(|woken| (woken, Moment::Waking))
            }
            _ => None,
        };
        let of_wait = of_wait.filter(|_| needs.waits_over.is_some());
        for (subject, moment) in
            of_wait.into_iter().chain(with_stack.then_some((seen.current, Moment::Traced)))
        {
            let in_interrupt = in_interrupt && moment == Moment::Waking;
            let chain = self.stacks.read(raw, layout, &sample, moment, in_interrupt)?;
            let TraceEvent { time, cpu, current, pid, .. } = *seen;
            self.reorder.push_aside(TraceEvent {
                current,
                pid,
                comm,
                ..TraceEvent::stack(time, cpu, subject, chain)
            });
        }
        Some(())
    }

    #[inline(never)]
    fn cpu_sample(&mut self, raw: Raw, index: usize) -> Option<()> {
        let event @ Event { layout, .. } = &self.events[index];
        let time = Nanos(word(raw.body, layout.time)?);
        let cpu = cpu(word(raw.body, layout.cpu).unwrap_or(0) as u32)?;
        self.reorder.reach(cpu, time);
        let (pid, tid) = ids(word(raw.body, layout.ids));
        let in_user = raw.mode() == abi::PERF_RECORD_MISC_USER;
        let sampling = self.stacks.needs.sampling;
        let is_wanted =
            sampling.is_some_and(|parts| if in_user { parts.in_user } else { parts.in_kernel });
        if !is_wanted || tid == TaskKey::IDLE.0 {
            return Some(());
        }
        let (current, pid) = match self.in_namespace {
            true => (self.kernel_ids.get(&tid).copied(), None),
            false => (Some(TaskKey(tid)).filter(|_| tid != NO_TID), Some(Pid(pid))),
        };
        let Some(current) = current else {
            self.counts.of_no_thread += 1;
            return Some(());
        };
        let chain =
            self.stacks.read(raw, layout, &layout.parse(raw.body)?, Moment::Sampled, false)?;
        let period = match event.policy() {
            SamplingPolicy::Period(fixed) => fixed.get(),
            _ => chain.period,
        };
        let seen = TraceEvent::stack(time, cpu, current, Chain { period, ..chain });
        self.reorder.push_aside(TraceEvent { current, pid, ..seen });
        Some(())
    }

    #[cold]
    fn learn_early(&mut self) {
        for seen in self.early.take().into_iter().flatten().filter(|_| !self.in_namespace) {
            self.reorder.push_aside(seen);
        }
    }

    /// Releases what is safe, given that nothing more comes up to `promised`.
    pub(super) fn release(&mut self, promised: Nanos, chunk: &mut Chunk) {
        // Samples must not go out ahead of their threads' names.
        if promised > Nanos(0) && self.stacks.needs.sampling.is_some() {
            self.learn_early();
        }
        self.reorder.release(promised, chunk);
    }

    /// For a loss whose CPU and start are not known.
    pub(super) fn lose_at(&mut self, end: Nanos, events: u64) {
        self.reorder.add_gap(Gap { cpu: None, events, start: end, end, cause: GapCause::Overflow });
    }

    pub(super) fn finish(&mut self, chunk: &mut Chunk) {
        self.learn_early();
        let starts = self.starts.take().unwrap_or_default();
        let start = starts.values().min().copied().unwrap_or_default();
        for (cpu, end) in starts.into_iter().filter(|(_, end)| *end > start) {
            let cause = GapCause::Overflow;
            self.reorder.add_gap(Gap { cpu: Some(cpu), events: 0, start, end, cause });
        }
        let end = self.reorder.latest();
        for (key, start) in std::mem::take(&mut self.throttled) {
            self.skip(key, 0, start.min(end), end);
        }
        // The kernel tells of a loss only before the next record that fits, so not of the last.
        if self.counts.lost_by_events > self.counts.lost {
            self.lose_at(end, self.counts.lost_by_events - self.counts.lost);
        }
        self.reorder.finish(self.online_cpus, chunk);
        chunk.notes.append(&mut self.notes);
        let Counts { unreadable, of_other_events, of_no_thread, skips, .. } = self.counts;
        let counts = [
            (unreadable, "records could not be understood, and were left out"),
            (of_other_events, "samples are of events that prof does not read, and were left out"),
            (
                of_no_thread,
                "samples do not tell their thread, as when it is exiting, and were left out",
            ),
            (
                skips,
                "of its gaps are where the kernel kept an event to a rate, as -F does to tracepoints too; `-e cpu-clock/freq=999/` sets one for samples alone",
            ),
        ];
        let told = counts.iter().filter(|(count, _)| *count > 0);
        chunk.notes.extend(told.map(|(count, what)| format!("{count} {what}")));
        if self.in_namespace {
            chunk.notes.push("it was recorded in a pid namespace; the ids shown are the kernel's own, and each thread stands as a process".into());
        }
    }
}

/// A sample's pid and tid.
#[inline]
fn ids(both: Option<u64>) -> (u32, u32) {
    both.map_or((0, NO_TID), |both| (both as u32, (both >> 32) as u32))
}
