//! Reads the bursts that the programs sum, and sets their pace. bpf/bursts.h describes the other side.
//!
//! A burst's records are stamped from its start, so the run's time is held at the start of the
//! current tick, before which every burst has ended.

mod pacer;

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use anyhow::Result;
use prof_core::sched::Left;
use prof_core::source::{Needs, Record, RecordData, TaskKey};
use prof_core::summing::{Pace, Sum};
use prof_core::{Cpu, GapCause, Nanos, StateSet};
use prof_kernel::host;
use rustc_hash::FxHashSet;

use super::decode::{reason, state};
use super::objects;
use super::rings::{RING_WORDS, Rings, SLACK};
use super::shared::limit::FEWEST_SWITCHES;
use super::shared::{Burst, Ring, state::RUN_DELAY, word};
use crate::bpf::{Ebpf, SharedWords};
use crate::feed::{SHARED_BUFFER, Sink, buffer_of};
use pacer::{Pacer, Work};

const BURST_WORDS: usize = size_of::<Burst>() / size_of::<u64>();
/// A thread that switches more often than this in one tick has its stays summed under any load.
const FRENZY: u64 = 32;
/// The engine is behind if this many records wait for it.
const BACKLOG: usize = 250_000;

/// The size of the table for threads, or 0 if the run sums nothing.
pub(super) fn places(needs: &Needs, cpus: usize) -> usize {
    let has_all = needs.all_switches && needs.wakeups && needs.switch_outs == StateSet::ALL;
    let sums = needs.summing.is_some() && has_all && objects::are_wanted(needs);
    if sums { (1_024 * cpus.next_power_of_two()).clamp(1 << 13, 1 << 18) } else { 0 }
}

pub(super) struct Summing {
    table: SharedWords,
    /// The round's buffer for sums. Being last, it loses ties.
    buffer: usize,
    pacer: Pacer,
    frenzy: u64,
    /// The devices can keep less history once they know that busy threads will be summed.
    must_tell_pace: bool,
    /// What the programs go by.
    setting: (Pace, bool),
    /// The bits of the longest tick before the latest change, and when every CPU had heard of that.
    former: (u8, Nanos),
    horizon: Nanos,
    /// prof's time on CPUs so far.
    spent: Nanos,
    /// The bursts that were taken from the table, which the programs will send all the same.
    taken: FxHashSet<(u64, u32, u8)>,
    found: Vec<Burst>,
}

fn id_of(burst: &Burst) -> (u64, u32, u8) {
    (burst.start, if burst.is_cpu == 0 { burst.tid } else { burst.cpu.into() }, burst.is_cpu)
}

impl Summing {
    pub(super) fn open(ebpf: &Ebpf, needs: &Needs, cpus: usize) -> Result<Option<Self>> {
        let places = places(needs, cpus);
        let Some(allowance) = needs.summing.filter(|_| places > 0) else { return Ok(None) };
        Ok(Some(Self {
            table: ebpf.share("bursts", (places + cpus) * BURST_WORDS)?,
            buffer: buffer_of(Cpu(cpus as u16)),
            pacer: Pacer::new(host::online_cpus()?.iter().count(), allowance, host::now()),
            frenzy: if allowance.is_eager { FRENZY } else { u32::MAX.into() },
            must_tell_pace: allowance.is_eager,
            setting: Default::default(),
            former: Default::default(),
            horizon: Nanos(0),
            spent: host::own_cpu_time(),
            taken: FxHashSet::default(),
            found: Vec::new(),
        }))
    }

    /// Until this is first called, the programs sum nothing.
    pub(super) fn announce(&self, rings: &Rings) {
        let (pace, is_thrifty) = self.setting;
        let switches = if is_thrifty { FEWEST_SWITCHES.into() } else { self.frenzy };
        // The floor comes first, so that a longer tick reaches no stay that has been passed on.
        let words = [
            (word!(Ring, tick_floor), self.horizon.0),
            (word!(Ring, exact_switches), switches),
            (word!(Ring, stack_mask), pace.stack_tick().0.wrapping_neg()),
            (word!(Ring, tick_mask), pace.tick().0.wrapping_neg()),
        ];
        for control in rings.controls.words().chunks_exact(RING_WORDS) {
            words.iter().for_each(|(word, value)| control[*word].store(*value, SeqCst));
        }
    }

    /// Drains the rings, whose writers have been waited for.
    pub(super) fn drain(&mut self, rings: &mut Rings, stacks: u64, sink: &mut Sink) {
        let (pace, (former, changed_at)) = (self.setting.0, self.former);
        let tick = pace.tick_of(sink.started - SLACK);
        let tick = if tick > changed_at {
            tick
        } else {
            Pace { tick_bits: former.max(pace.tick_bits), ..pace }.tick_of(sink.started - SLACK)
        };
        self.horizon = self.horizon.max(tick);
        sink.round.watermark = sink.round.watermark.min(self.horizon - Nanos(1));

        let waiting = sink.round.records();
        // A burst that leaves the table meanwhile is in a ring by then.
        let in_table = self.scan();
        let losses = rings.drain(sink.round, |burst| {
            let id = id_of(&burst);
            if !in_table.contains(&id) && !self.taken.contains(&id) {
                self.found.push(burst);
            }
        });
        self.taken = in_table;
        let summed =
            self.found.iter().flat_map(|burst| burst.parts).map(|part| u64::from(part.count)).sum();
        self.found.drain(..).for_each(|burst| lay_out(&burst, sink.round.buffer(self.buffer)));

        let records = (sink.round.records() - waiting) as u64;
        let (has_lost_stacks, is_behind) = (losses.contains(&GapCause::Stacks), waiting > BACKLOG);
        let spent = host::own_cpu_time();
        let spent = spent - std::mem::replace(&mut self.spent, spent);
        self.pacer.observe(
            sink.started,
            Work { records, summed, stacks, spent, has_lost_stacks, is_behind },
        );
        self.follow_pacer(rings, sink);
    }

    /// Finds the bursts that have ended and are still in the table, and returns them all.
    fn scan(&mut self) -> FxHashSet<(u64, u32, u8)> {
        let mut all = FxHashSet::default();
        for words in self.table.words().as_chunks::<BURST_WORDS>().0 {
            let start = words[word!(Burst, start)].load(Acquire);
            if start == 0 || words[word!(Burst, since)].load(Acquire) >= self.horizon.0 {
                continue;
            }
            let burst: Burst = bytemuck::must_cast(words.each_ref().map(|word| word.load(Relaxed)));
            fence(Acquire);
            if words[word!(Burst, start)].load(Relaxed) == start {
                all.insert(id_of(&burst));
                self.found.extend((!self.taken.contains(&id_of(&burst))).then_some(burst));
            }
        }
        all
    }

    fn follow_pacer(&mut self, rings: &Rings, sink: &mut Sink) {
        let mut pace = self.pacer.pace;
        // The run's end must not wait for that of a long tick.
        if sink.started >= sink.end {
            pace.tick_bits = Pace::default().tick_bits;
        }
        let before = std::mem::replace(&mut self.setting, (pace, self.pacer.is_thrifty));
        if before != self.setting {
            self.announce(rings);
            log::debug!(
                "summing at {pace:?}, {}",
                if self.setting.1 { "thriftily" } else { "only in a frenzy" }
            );
        }
        if before.0.tick_bits != pace.tick_bits {
            let unsettled = if self.horizon > self.former.1 { 0 } else { self.former.0 };
            self.former = (before.0.tick_bits.max(unsettled), host::now() + SLACK);
        }
        // A flight recorder's window may start at any time.
        if std::mem::take(&mut self.must_tell_pace) || before.0 != pace || pace != Pace::default() {
            sink.round
                .push(SHARED_BUFFER, Record::new(sink.started, Cpu(0), RecordData::Pace(pace)));
        }
    }
}

fn lay_out(burst: &Burst, records: &mut Vec<Record>) {
    let (key, cpu, start) = (TaskKey(burst.tid), Cpu(burst.cpu), Nanos(burst.start));
    if burst.is_cpu != 0 {
        records.push(Record::new(start, cpu, RecordData::SummedSwitches(None)));
        return records.push(Record::new(
            Nanos(burst.since),
            cpu,
            RecordData::SummedSwitches(Some(key)),
        ));
    }
    let sort = |key: u8| Left { state: state(key >> 4), reason: reason(key % 16) };
    let keys = (0..)
        .zip(burst.keys)
        .map(|(index, key)| if index <= RUN_DELAY as u8 { index << 4 } else { key });
    let sums =
        keys.zip(burst.parts).map(|(key, part)| Sum::new(sort(key), part.length, part.count));
    Sum::lay_out((key, cpu), start, sums, sort(burst.key), records);
}
