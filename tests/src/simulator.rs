//! A random scheduler for any number of CPUs, which knows the right answers.

use prof_core::sched::{Reason, WakerKind};
use prof_core::source::{Record, RecordData, Round, TaskKey};
use prof_core::{Cpu, Gap, GapCause, Nanos, State, Tid};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::replay::sighting;

const BLOCKED: [State; 8] = {
    use State::*;
    [Sleeping, Sleeping, Sleeping, Uninterruptible, Stopped, Traced, Idle, Parked]
};

/// A stay as it really was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrueStay {
    /// When it ended.
    pub end: Nanos,
    /// Whose.
    pub tid: Tid,
    /// Its state.
    pub state: State,
    /// When it began.
    pub start: Nanos,
    /// The CPU that it ran on, waited for, or left.
    pub cpu: Cpu,
}

/// What happened on a simulated machine.
#[derive(Clone, Debug, Default)]
pub struct Simulation {
    /// Each CPU's records.
    pub buffers: Vec<Vec<Record>>,
    /// Every stay that ended, in that order.
    pub stays: Vec<TrueStay>,
    /// By tid: the time for which threads with that tid were alive.
    pub lifetimes: Vec<Nanos>,
    /// When it ended.
    pub end: Nanos,
}

#[derive(Clone, Copy)]
struct Task {
    tid: u32,
    state: State,
    since: Nanos,
    cpu: Cpu,
    born: Nanos,
}

struct Machine {
    random: SmallRng,
    running: Vec<Option<Task>>,
    runnable: Vec<Task>,
    blocked: Vec<Task>,
    /// Tids are reused as soon as they are free.
    free: Vec<u32>,
    /// Of a thousand switches, how many are a thread's last.
    exits: u32,
    result: Simulation,
}

impl Simulation {
    /// Runs `steps` random scheduling decisions, each of which makes one or two records.
    pub fn run(seed: u64, cpus: u16, threads: u32, steps: usize) -> Self {
        Self::with_exits(seed, cpus, threads, steps, 2)
    }

    /// The same, where `exits` of a thousand switches are a thread's last.
    pub fn with_exits(seed: u64, cpus: u16, threads: u32, steps: usize, exits: u32) -> Self {
        let mut machine = Machine {
            random: SmallRng::seed_from_u64(seed),
            running: vec![None; cpus.into()],
            runnable: Vec::new(),
            blocked: Vec::new(),
            free: (1..=threads).collect(),
            exits,
            result: Self {
                buffers: vec![Vec::new(); cpus.into()],
                lifetimes: vec![Nanos(0); threads as usize + 1],
                ..Self::default()
            },
        };
        for _ in 0..steps {
            let cpu = Cpu(machine.random.random_range(0..cpus));
            match machine.free.pop() {
                Some(tid) => machine.fork(cpu, tid),
                None if machine.random.random_bool(0.42) => machine.wake(cpu),
                None => machine.switch(cpu),
            }
        }
        let Machine { running, runnable, blocked, mut result, .. } = machine;
        result.end += Nanos(1);
        for task in running.into_iter().flatten().chain(runnable).chain(blocked) {
            result.lifetimes[task.tid as usize] += result.end - task.born;
        }
        result
    }

    /// The buffers, in which whoever is on the CPU is the waker of each wakeup.
    pub fn with_wakers(&self) -> Vec<Vec<Record>> {
        let add_wakers = |records: &Vec<Record>| {
            let (mut all, mut current) = (Vec::new(), TaskKey::IDLE);
            for record in records {
                match record.what {
                    RecordData::Switch { next, .. } => current = next,
                    RecordData::Wakeup(target) => {
                        let kind =
                            if current == TaskKey::IDLE { WakerKind::Irq } else { WakerKind::Task };
                        all.push(Record {
                            what: RecordData::Waking { target, kind, current },
                            ..*record
                        });
                    }
                    _ => {}
                }
                all.push(record.clone());
            }
            all
        };
        self.buffers.iter().map(add_wakers).collect()
    }

    /// Drops one CPU's switches and wakeups between two times, as a full buffer would.
    pub fn lose(&mut self, cpu: Cpu, start: Nanos, end: Nanos) -> Gap {
        let buffer = &mut self.buffers[cpu.index()];
        let before = buffer.len();
        buffer.retain(|record| {
            let is_exit = matches!(record.what, RecordData::Switch { state: State::Dead, .. });
            let is_common =
                matches!(record.what, RecordData::Switch { .. } | RecordData::Wakeup(_));
            is_exit || !is_common || !(start..=end).contains(&record.time)
        });
        let gap = Gap {
            cpu: Some(cpu),
            events: (before - buffer.len()) as u64,
            start,
            end,
            cause: GapCause::Overflow,
        };
        buffer.insert(buffer.partition_point(|record| record.time < start), Record::gap(gap));
        gap
    }
}

/// Cuts buffers into about `count` rounds, as drains at random moments would: each buffer is read
/// some way past the round's watermark.
pub fn drain(buffers: &[Vec<Record>], end: Nanos, count: u64, seed: u64) -> Vec<Round> {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut unread: Vec<&[Record]> = buffers.iter().map(Vec::as_slice).collect();
    let usual = end.0 / count + 1;
    let mut rounds: Vec<Round> = Vec::new();
    while rounds.last().is_none_or(|last| last.watermark < end) {
        let mut round = Round::default();
        let before = rounds.last().map_or(Nanos(0), |last| last.watermark);
        round.watermark = end.min(before + Nanos(random.random_range(0..=2 * usual)));
        for (index, records) in unread.iter_mut().enumerate() {
            let reach = round.watermark + Nanos(random.random_range(0..=usual / 4));
            let length = records.partition_point(|record| record.time <= reach);
            round.buffer(index).extend_from_slice(&records[..length]);
            *records = &records[length..];
        }
        rounds.push(round);
    }
    rounds
}

impl Machine {
    fn tick(&mut self) -> Nanos {
        self.result.end += Nanos(self.random.random_range(1..2_000));
        self.result.end
    }

    fn record(&mut self, cpu: Cpu, what: RecordData) {
        self.result.buffers[cpu.index()].push(Record::new(self.result.end, cpu, what));
    }

    fn change(&mut self, task: &mut Task, state: State) {
        let Task { tid, since: start, cpu, .. } = *task;
        self.result.stays.push(TrueStay {
            end: self.result.end,
            tid: Tid(tid),
            state: task.state,
            start,
            cpu,
        });
        (task.state, task.since) = (state, self.result.end);
    }

    fn fork(&mut self, cpu: Cpu, tid: u32) {
        let born = self.tick();
        let parent = self.running[cpu.index()].map_or(0, |task| task.tid);
        self.record(
            cpu,
            RecordData::Born(Box::new(sighting(tid, tid, "simulated")), TaskKey(parent)),
        );
        let since = self.tick();
        self.record(cpu, RecordData::Wakeup(TaskKey(tid)));
        self.runnable.push(Task { tid, state: State::RunDelay, since, cpu, born });
    }

    fn wake(&mut self, cpu: Cpu) {
        self.tick();
        if let Some(mut task) = take_any(&mut self.random, &mut self.blocked) {
            self.record(cpu, RecordData::Wakeup(TaskKey(task.tid)));
            self.change(&mut task, State::RunDelay);
            self.runnable.push(task);
        }
    }

    fn switch(&mut self, cpu: Cpu) {
        let now = self.tick();
        let (prev, next) =
            (self.running[cpu.index()], take_any(&mut self.random, &mut self.runnable));
        let state = match self.random.random_range(0..1_000) {
            _ if prev.is_none() => State::RunDelay,
            draw if draw < self.exits => State::Dead,
            ..250 if next.is_some() => State::RunDelay,
            _ => *BLOCKED.choose(&mut self.random).unwrap(),
        };
        let key = |task: Option<Task>| TaskKey(task.map_or(0, |task| task.tid));
        if prev.or(next).is_some() {
            self.record(
                cpu,
                RecordData::Switch {
                    prev: key(prev),
                    state,
                    reason: Reason::None,
                    next: key(next),
                },
            );
        }
        if let Some(mut task) = prev {
            self.change(&mut task, state);
            match state {
                State::RunDelay => self.runnable.push(task),
                State::Dead => {
                    self.result.lifetimes[task.tid as usize] += now - task.born;
                    self.free.push(task.tid);
                }
                _ => self.blocked.push(task),
            }
        }
        self.running[cpu.index()] = next.map(|mut task| {
            task.cpu = cpu;
            self.change(&mut task, State::Running);
            task
        });
    }
}

fn take_any(random: &mut SmallRng, tasks: &mut Vec<Task>) -> Option<Task> {
    (!tasks.is_empty()).then(|| tasks.swap_remove(random.random_range(0..tasks.len())))
}
