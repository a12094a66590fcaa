//! Has the simulator's threads behave like a launched program: they wake each other, wait for
//! reasons, make calls, take faults, serve requests and are sampled.

use std::collections::HashMap;

use prof_core::disk::DiskRequest;
use prof_core::sched::{Reason, WakerKind};
use prof_core::source::{Membership, Needs, Record, RecordData, TaskKey, TracedEvents};
use prof_core::stack::{Frame, Frames, Moment, Stack};
use prof_core::traffic::{Action, ConnectionId, Traffic};
use prof_core::{Comm, Cpu, Nanos, State};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::simulator::Simulation;

const REASONS: [Reason; 6] =
    [Reason::Futex, Reason::Pipe, Reason::Child, Reason::Disk, Reason::Poll, Reason::Timer];
const FUNCTIONS: [&str; 3] = ["f", "g", "h"];

#[derive(Default)]
struct Doing {
    calls: Vec<&'static str>,
    is_in_system_call: bool,
    connection: ConnectionId,
}

struct Program<'a> {
    needs: &'a Needs,
    random: SmallRng,
    records: Vec<Record>,
    births: u32,
    connections: u32,
    running: HashMap<Cpu, TaskKey>,
    threads: HashMap<TaskKey, Doing>,
}

/// The simulation's records in order, with those of the program among them. The first thread is
/// the command. The nth is called `t` and its number in letters, so that no two share a name or a
/// pool. Every seventh is outside the scope.
pub fn records(simulation: &Simulation, needs: &Needs, seed: u64) -> Vec<Record> {
    let mut plain = simulation.buffers.concat();
    plain.sort_by_key(|record| record.time);
    let (records, births, connections, running, threads) = Default::default();
    let random = SmallRng::seed_from_u64(seed);
    let mut program = Program { needs, random, records, births, connections, running, threads };
    plain.into_iter().for_each(|record| program.take(record));
    program.records
}

impl Program<'_> {
    fn take(&mut self, mut record: Record) {
        let Record { time, cpu, .. } = record;
        let current = self.running.get(&cpu).copied().unwrap_or(TaskKey::IDLE);
        match &mut record.what {
            RecordData::Born(child, _) => {
                self.births += 1;
                let letters =
                    self.births.to_string().into_bytes().into_iter().map(|digit| digit + 49);
                child.thread.comm =
                    Comm::new(&[b't'].into_iter().chain(letters).collect::<Vec<_>>());
                let is_outside = self.births.is_multiple_of(7);
                child.membership =
                    Some(if is_outside { Membership::Outside } else { Membership::Family });
                self.threads.remove(&child.key);
            }
            // A thread's first wakeup has no waker.
            RecordData::Wakeup(target) if self.threads.contains_key(target) => {
                let kind =
                    if current == TaskKey::IDLE { WakerKind::Timer } else { WakerKind::Task };
                self.records.push(Record::new(
                    time,
                    cpu,
                    RecordData::Waking { target: *target, kind, current },
                ));
            }
            RecordData::Switch { prev, state, reason, next } => {
                if *prev != TaskKey::IDLE {
                    self.act(*prev, time, cpu);
                    self.serve(*prev, time, cpu);
                    self.complete_request(*prev, time, cpu);
                }
                if !state.is_runnable() && *state != State::Dead {
                    *reason = *REASONS.choose(&mut self.random).unwrap();
                }
                self.running.insert(cpu, *next);
            }
            _ => {}
        }
        self.records.push(record);
    }

    /// Each thread has a connection, on which it reads and answers by turns.
    fn serve(&mut self, key: TaskKey, time: Nanos, cpu: Cpu) {
        let wanted = self.needs.subscriptions.iter().find(|one| one.origin == Traffic::origin());
        let Some(wanted) = wanted else { return };
        let doing = self.threads.entry(key).or_default();
        let mut actions = vec![if doing.is_in_system_call { Action::Read } else { Action::Send }];
        if doing.connection == ConnectionId(0) {
            self.connections += 1;
            doing.connection = ConnectionId(self.connections);
            actions.insert(0, Action::Open);
        }
        for action in actions {
            let mut fields = Traffic { action, connection: doing.connection, ..Traffic::default() };
            (fields.first_at, fields.last_at) = (time, time);
            (fields.bytes, fields.first_bytes, fields.is_accepted) = (100, 100, true);
            let mut bytes = Vec::new();
            fields.write_open(["10.0.0.1:80", "10.0.0.2:4000"], &mut bytes);
            let fields =
                TracedEvents { events: vec![(key, 0..bytes.len())], bytes, by_visible_tid: false };
            self.records.push(Record::new(
                time,
                cpu,
                RecordData::Traced(wanted.kind, 0, fields.into()),
            ));
        }
    }

    fn complete_request(&mut self, key: TaskKey, time: Nanos, cpu: Cpu) {
        let wanted =
            self.needs.subscriptions.iter().find(|one| one.origin == DiskRequest::of_issuers());
        let Some(wanted) = wanted else { return };
        let (start, duration) = (Nanos(time.0 / 2), time - Nanos(time.0 / 2));
        let bytes =
            bytemuck::bytes_of(&DiskRequest { start, duration, ..DiskRequest::default() }).to_vec();
        let fields =
            TracedEvents { events: vec![(key, 0..bytes.len())], bytes, by_visible_tid: false };
        self.records.push(Record::new(
            time,
            cpu,
            RecordData::Traced(wanted.kind, 0, fields.into()),
        ));
    }

    /// What a thread does just before it leaves its CPU.
    fn act(&mut self, key: TaskKey, time: Nanos, cpu: Cpu) {
        let doing = self.threads.entry(key).or_default();
        let mut events = vec![("page-faults".to_owned(), 0)];
        if self.random.random_bool(0.45) && doing.calls.len() < 5 {
            let function = FUNCTIONS.choose(&mut self.random).unwrap();
            doing.calls.push(function);
            events.push((format!("enter:{function}"), 900 - doing.calls.len() as i64));
        } else if let Some(function) = doing.calls.pop() {
            events.push((format!("return:{function}"), 899 - doing.calls.len() as i64));
        }
        doing.is_in_system_call ^= true;
        let edge = if doing.is_in_system_call { "enter" } else { "exit" };
        events.push((format!("raw_syscalls:sys_{edge}"), self.random.random_range(0..3)));
        events.push(("timers:late@1000000".into(), 200));
        for (name, first_field) in events {
            let mut wanted = self.needs.subscriptions.iter();
            let is_it = |origin: String| {
                origin.trim_start_matches("counters:").trim_start_matches("unscoped:") == name
            };
            let Some(wanted) = wanted.find(|one| is_it(one.origin.to_string())) else { continue };
            let bytes = bytemuck::bytes_of(&[first_field, 0x40_1234, 0]).to_vec();
            let fields =
                TracedEvents { events: vec![(key, 0..bytes.len())], bytes, by_visible_tid: false };
            self.records.push(Record::new(
                time,
                cpu,
                RecordData::Traced(wanted.kind, 0, fields.into()),
            ));
        }
        let frames: Frames =
            doing.calls.iter().rev().chain(&["main"]).map(|name| Frame::user(name)).collect();
        for moment in [Moment::Sampled, Moment::Leaving] {
            let stack = Box::new(Stack::new(frames.clone()));
            self.records.push(Record::new(time, cpu, RecordData::Stack(key, moment, stack)));
        }
    }
}
