//! Sums a simulation's short stays, as the `bpf` backend does those of a busy machine.

use std::collections::{BTreeMap, HashMap};

use prof_core::sched::{Left, Reason};
use prof_core::source::{Record, RecordData, TaskKey};
use prof_core::summing::{Pace, Sum};
use prof_core::{Cpu, Nanos, State};

/// How many times a thread leaves its CPU in a tick before its stays are summed. It is one less
/// if they were in the tick before.
const EXACT_SWITCHES: u32 = 2;
const RUNNING: Left = Left { state: State::Running, reason: Reason::None };

struct Burst {
    start: Nanos,
    since: Nanos,
    sort: Left,
    cpu: Cpu,
    switches: u32,
    was_summed: bool,
    waking: Option<RecordData>,
    sums: BTreeMap<(State, Reason), Sum>,
}

#[derive(Default)]
struct Summer {
    threads: HashMap<TaskKey, Burst>,
    /// When each CPU last switched, and since when that has been left out.
    cpus: BTreeMap<Cpu, (Nanos, TaskKey, Option<Nanos>)>,
    sent: Vec<Vec<Record>>,
    sums: Vec<Record>,
    tick: Nanos,
}

/// Each CPU's records that remain, and then a buffer of sums.
pub fn summed(buffers: &[Vec<Record>], pace: Pace) -> Vec<Vec<Record>> {
    let mut all: Vec<_> = buffers.iter().flatten().collect();
    all.sort_by_key(|record| record.time);
    let mut summer = Summer { sent: vec![Vec::new(); buffers.len()], ..Summer::default() };
    summer.sums.push(Record::new(Nanos(0), Cpu(0), RecordData::Pace(pace)));
    for record in all {
        summer.tick = pace.tick_of(record.time);
        summer.take(record);
    }
    let Summer { threads, cpus, mut sent, mut sums, .. } = summer;
    threads.into_iter().for_each(|(key, mut own)| own.send(key, &mut sums));
    cpus.into_iter().for_each(|(cpu, turns)| send_turns(cpu, turns, &mut sums));
    sums.sort_by_key(|record| record.time);
    sent.push(sums);
    sent
}

fn send_turns(
    cpu: Cpu,
    (since, key, start): (Nanos, TaskKey, Option<Nanos>),
    sums: &mut Vec<Record>,
) {
    let both = start.map(|start| [(start, None), (since, Some(key))]).into_iter().flatten();
    sums.extend(both.map(|(time, key)| Record::new(time, cpu, RecordData::SummedSwitches(key))));
}

impl Burst {
    fn send(&mut self, key: TaskKey, records: &mut Vec<Record>) {
        if !self.sums.is_empty() {
            let sums = std::mem::take(&mut self.sums).into_values();
            Sum::lay_out((key, self.cpu), self.start, sums, self.sort, records);
        }
    }
}

impl Summer {
    fn may_sum(&self, key: TaskKey) -> bool {
        let is_busy = |own: &Burst| {
            own.sort.state != State::Dead
                && own.since >= self.tick
                && own.switches >= EXACT_SWITCHES
        };
        key == TaskKey::IDLE || self.threads.get(&key).is_some_and(is_busy)
    }

    fn take(&mut self, record: &Record) {
        let (time, cpu) = (record.time, record.cpu);
        let is_summed = match record.what {
            RecordData::Switch { prev, state, reason, next } => {
                let turns = self.cpus.get(&cpu).copied().filter(|_| state != State::Dead);
                let is_summed = turns.is_some_and(|(since, ..)| since >= self.tick)
                    && self.may_sum(prev)
                    && self.may_sum(next);
                let start =
                    turns.filter(|_| is_summed).map(|(since, _, start)| start.unwrap_or(since));
                let before = self.cpus.insert(cpu, (time, next, start)).filter(|_| !is_summed);
                before.into_iter().for_each(|turns| send_turns(cpu, turns, &mut self.sums));
                self.step(prev, record, Left { state, reason }, is_summed);
                self.threads.entry(prev).and_modify(|own| own.switches += 1);
                self.step(next, record, RUNNING, is_summed);
                is_summed
            }
            RecordData::Waking { target, .. } if self.may_sum(target) => {
                self.threads.entry(target).and_modify(|own| own.waking = Some(record.what.clone()));
                true
            }
            RecordData::Wakeup(key) => {
                let is_summed = self.may_sum(key);
                let waking = self.threads.get_mut(&key).and_then(|own| own.waking.take());
                self.sent[cpu.index()]
                    .extend(waking.filter(|_| !is_summed).map(|what| Record::new(time, cpu, what)));
                self.step(key, record, Left { state: State::RunDelay, ..RUNNING }, is_summed);
                is_summed
            }
            _ => false,
        };
        self.sent[cpu.index()].extend((!is_summed).then(|| record.clone()));
    }

    fn step(
        &mut self,
        key: TaskKey,
        &Record { time, cpu, .. }: &Record,
        sort: Left,
        is_summed: bool,
    ) {
        if key == TaskKey::IDLE {
            return;
        }
        let (start, since, switches, was_summed, waking, sums) = Default::default();
        let own = self.threads.entry(key).or_insert(Burst {
            start,
            since,
            sort,
            cpu,
            switches,
            was_summed,
            waking,
            sums,
        });
        if is_summed {
            own.was_summed = true;
            own.start = if own.sums.is_empty() { own.since } else { own.start };
            let sum = own
                .sums
                .entry((own.sort.state, own.sort.reason))
                .or_insert(Sum::new(own.sort, 0, 0));
            (sum.length, sum.count) = (sum.length + (time - own.since).0 as u32, sum.count + 1);
        } else {
            own.send(key, &mut self.sums);
            if own.since < self.tick || sort.state == State::Dead {
                own.switches = std::mem::take(&mut own.was_summed).into();
            }
        }
        (own.since, own.sort, own.cpu) = (time, sort, cpu);
    }
}
