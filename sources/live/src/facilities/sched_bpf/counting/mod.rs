//! Reads the stays that the programs count, for a run that needs no stream of events.
//!
//! Every round swaps the banks, and empties the one that was in use. The programs also swap them at
//! a time that they are given, so a window's totals end exactly where the window does.

mod banks;
mod cuts;
mod layers;
mod settings;

use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result};
use prof_core::counting::Counted;
use prof_core::source::{Needs, Record, RecordData, TaskKey};
use prof_core::{Cpu, Gap, GapCause, Nanos, State};
use prof_kernel::{Scope, host};

use super::decode::{reason, state};
use super::rings::Rings;
use super::shared::{CountingTimes, Notice, notice_kind, word};
use crate::bpf::{Ebpf, SharedWords};
use crate::feed::{SHARED_BUFFER, Sink};
use banks::{Banks, record};
use cuts::Cuts;
pub(super) use layers::{Faults, load_layers};
pub(super) use settings::{configure, map_entries, replaces_stream, request};

pub(super) const OPEN_STAYS: &str = "open_stays";

/// By then, a program that saw the former bank has been seen to raise its flag.
const SETTLING: Nanos = Nanos::micros(10);
/// Two cuts that are closer than this can pass in one round though the reader is on time.
const NEAR: Nanos = Nanos::millis(50);

pub(super) struct Counting {
    times: SharedWords,
    banks: Banks,
    /// The one in use, and since when.
    bank: (usize, Nanos),
    start: Nanos,
    interval: Option<Nanos>,
    cuts: Cuts,
    /// The cut that this drain has made.
    fresh_cut: Option<Nanos>,
    /// The open stays of threads that exited just after a cut.
    exited: Vec<Notice>,
}

impl Counting {
    pub(super) fn open(
        ebpf: &Ebpf,
        scope: &Scope,
        needs: &Needs,
        cpus: usize,
    ) -> Result<Option<Self>> {
        let Some(request) = request(scope, needs) else { return Ok(None) };
        Ok(Some(Self {
            times: ebpf.share("counting_times", size_of::<CountingTimes>() / size_of::<u64>())?,
            banks: Banks::open(ebpf, request, cpus)?,
            bank: (0, Nanos(0)),
            start: Nanos(0),
            interval: needs.interval,
            cuts: Cuts::new(Nanos(0), None),
            fresh_cut: None,
            exited: Vec::new(),
        }))
    }

    pub(super) fn start(&mut self, time: Nanos) {
        (self.start, self.bank.1, self.cuts) = (time, time, Cuts::new(time, self.interval));
        self.plan_cut(Nanos::NEVER);
        self.set(word!(CountingTimes, start), time.0);
    }

    fn set(&self, word: usize, value: u64) {
        self.times.words()[word].store(value, SeqCst);
    }

    fn swap_banks_at(&self, time: Nanos) {
        self.set(word!(CountingTimes, cut), time.0 << 1 | self.bank.0 as u64);
    }

    fn plan_cut(&self, end: Nanos) {
        self.swap_banks_at(self.cuts.next(end));
        self.set(word!(CountingTimes, open_at), self.cuts.next(end).0);
    }

    /// Begins a drain.
    pub(super) fn collect(&mut self, ebpf: &Ebpf, rings: &Rings, sink: &mut Sink) -> Result<()> {
        let records = sink.round.buffer(SHARED_BUFFER);
        self.cuts.asked = sink.window_end;
        let passed = self.cuts.pass(sink.started, sink.end);
        if let Some((first, last)) = passed {
            self.swap_banks(rings, first, first - Nanos(1), records)?;
            for cut in std::iter::once(first).chain((last > first).then_some(last)) {
                self.set(word!(CountingTimes, open_at), cut.0);
                let open: Vec<Notice> =
                    ebpf.iterate(OPEN_STAYS).context("cannot list open stays")?;
                records.extend(open.iter().filter_map(|notice| self.open_stay(notice, cut)));
            }
            if last - first > NEAR {
                let note = "prof was held up for longer than a window, so one window has the totals \
                            of those after it too; with -m, each gets its own";
                records.push(Record::new(first, Cpu(0), RecordData::Note(Box::new(note.into()))));
            }
        }
        self.fresh_cut = passed.map(|(first, _)| first);
        // Whatever ends after the run would take earlier stays of its thread along.
        let is_last = passed.is_some_and(|(first, last)| first < last && last == sink.end);
        let limit = if is_last { sink.end - Nanos(1) } else { Nanos::NEVER };
        self.swap_banks(rings, sink.started, limit, records)?;
        self.plan_cut(sink.end);
        Ok(())
    }

    /// Empties the bank in use. The other one is taken to have what ends from `time` on.
    fn swap_banks(
        &mut self,
        rings: &Rings,
        time: Nanos,
        limit: Nanos,
        records: &mut Vec<Record>,
    ) -> Result<()> {
        let (full, start) = self.bank;
        self.bank = (1 - full, time);
        self.swap_banks_at(Nanos::NEVER);
        let settled = host::now() + SETTLING;
        while host::now() < settled {
            std::hint::spin_loop();
        }
        rings.await_writers();
        self.banks.empty(full, (start.min(limit), limit), records)
    }

    fn open_stay(&self, notice: &Notice, cut: Nanos) -> Option<Record> {
        let (state, since) = (state(notice.state), Nanos(notice.value));
        let at_least = notice.at_least != 0 || since < self.start;
        let open = Counted::Open {
            state,
            reason: reason(notice.reason),
            start: since.max(self.start),
            at_least,
        };
        (state != State::Dead && since < cut)
            .then(|| record(cut - Nanos(1), Cpu(notice.other as u16), TaskKey(notice.key), open))
    }

    /// Takes any notice.
    pub(super) fn take(&mut self, notice: &Notice, sink: &mut Sink) {
        let (time, cpu, start) = (Nanos(notice.time), Cpu(notice.cpu), Nanos(notice.value));
        let found = match u32::from(notice.kind) {
            notice_kind::OPEN_STAY => return self.exited.push(*notice),
            notice_kind::UNKNOWN_TIME => {
                let unfinished = Some(state(notice.state)).filter(|state| *state != State::Dead);
                record(time, cpu, TaskKey(notice.key), Counted::Unknown { unfinished, start })
            }
            notice_kind::HIDDEN_SWITCH => {
                let cause = GapCause::Unreported;
                let gap = Gap { cpu: Some(cpu), events: 1, start, end: time, cause };
                Record::new(time, cpu, RecordData::Gap(gap.into()))
            }
            notice_kind::NO_TRACK => {
                let note = "some threads are missing from the totals, since the kernel had no memory \
                            for them; with -m, it needs none";
                Record::new(time, cpu, RecordData::Note(Box::new(note.into())))
            }
            _ => return,
        };
        sink.round.push(SHARED_BUFFER, found);
    }

    pub(super) fn end_drain(&mut self, sink: &mut Sink) {
        let Some(cut) = self.fresh_cut.take() else { return };
        let exited = std::mem::take(&mut self.exited);
        let in_time = exited.iter().filter(|notice| Nanos(notice.time) >= cut);
        sink.round.buffer(SHARED_BUFFER).extend(in_time.filter_map(|one| self.open_stay(one, cut)));
    }
}
