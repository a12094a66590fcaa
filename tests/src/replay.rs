//! Runs the engine on records that a test makes up.

use prof_core::report::Report;
use prof_core::source::{
    Catalog, CensusEntry, Coverage, Membership, Origin, Record, Round, Sighting, TaskKey,
    TracedEvents, What,
};
use prof_core::stack::{Frame, Frames, Moment, Stack};
use prof_core::{
    Comm, Cpu, Device, Engine, Error, FieldType, Gap, GapCause, Graph, Kind, Nanos, Pid, Plan,
    Schema, State, Thread, Tid,
};
use prof_profilers as _;
use serde_json::{Value, json};

use crate::Rows;

/// A registered profiler's device, from a line such as `task-state --perins`.
pub fn device(command_line: &str) -> Box<dyn Device> {
    let words = shlex::split(command_line).unwrap();
    let profilers = prof_core::profilers();
    let profiler =
        profilers.iter().find(|profiler| profiler.name() == words[0]).expect("no such profiler");
    profiler.create(&profiler.command().try_get_matches_from(words).unwrap()).unwrap()
}

/// A graph of just that device.
pub fn alone(command_line: &str) -> Graph {
    let mut graph = Graph::with_catalog(Box::new(MadeUpKernel));
    graph.add(command_line.split(' ').next().unwrap(), device(command_line), &[]);
    graph
}

/// It has every tracepoint, each with the 64-bit fields `id` and `ret`, and then `compat`.
struct MadeUpKernel;

impl Catalog for MadeUpKernel {
    fn find(&mut self, origin: &Origin) -> Result<Vec<(Origin, Schema)>, Error> {
        let Origin::Tracepoint { system, event } = origin else {
            return Err(Error::new("no such event"));
        };
        let fields =
            [("id", 0, FieldType::I64), ("ret", 8, FieldType::I64), ("compat", 16, FieldType::I64)];
        Ok(vec![(origin.clone(), Schema::new(&format!("{system}:{event}"), &fields))])
    }
}

/// A plan for the whole system.
pub fn whole_system() -> Plan {
    let mut plan = Plan::default();
    plan.whole_system = true;
    plan
}

/// An engine that started at time zero.
pub fn started(graph: Graph, plan: Plan) -> Engine<Vec<Report>> {
    let mut engine = Engine::new(graph, plan, Vec::new()).unwrap();
    engine.start(Nanos(0), Coverage::Complete);
    engine
}

/// Runs the rounds and ends the run.
pub fn replay(graph: Graph, plan: Plan, rounds: impl IntoIterator<Item = Round>) -> Vec<Report> {
    let mut engine = started(graph, plan);
    rounds.into_iter().for_each(|mut round| engine.feed(&mut round));
    engine.finish();
    std::mem::take(engine.output())
}

/// The reports as JSON would have them, with notes as rows of type `note`, and events last and without fields.
pub fn rows(reports: &[Report]) -> Rows {
    let typed = |json_type: &str, mut fields: Value| {
        fields["type"] = json_type.into();
        Some(fields)
    };
    let rows = reports.iter().filter_map(|report| match report {
        Report::Row(row) => typed(row.layout().json_type, row.fields().clone().into()),
        Report::Lost(gap) => typed("lost", json!(gap)),
        Report::Note(text) => typed("note", json!({ "text": text })),
        _ => None,
    });
    let listed = reports.iter().filter_map(|report| {
        if let Report::Events(events) = report { Some(&events.listed) } else { None }
    });
    let events = listed.flatten().filter_map(|event| {
        typed("event", json!({ "name": event.event_type.label, "time_ns": event.time, "tid": event.thread.tid }))
    });
    Rows(rows.chain(events).collect())
}

/// A thread whose key is its tid.
pub fn sighting(tid: u32, pid: u32, name: &str) -> Sighting {
    Sighting::new(
        TaskKey(tid),
        Thread { tid: Tid(tid), pid: Pid(pid), comm: Comm::new(name.as_bytes()) },
        None,
    )
}

/// Records written one by one, with plain numbers.
#[derive(Default)]
pub struct Script {
    round: Round,
    time: Nanos,
    cpu: Cpu,
}

impl Script {
    /// Sets the time of the records that follow.
    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = Nanos(time);
        self
    }

    /// Sets their CPU.
    pub fn on(&mut self, cpu: u16) -> &mut Self {
        self.cpu = Cpu(cpu);
        self
    }

    /// Any record.
    pub fn record(&mut self, what: What) -> &mut Self {
        self.round.push(self.cpu.index(), Record::new(self.time, self.cpu, what));
        self
    }

    /// A census finds a thread.
    pub fn listed(
        &mut self,
        sighting: Sighting,
        membership: Option<Membership>,
        state: State,
    ) -> &mut Self {
        let sighting = Sighting { membership, ..sighting };
        self.record(What::Listed(Box::new(CensusEntry {
            sighting,
            parent: Pid(1),
            state,
            switches: None,
        })))
    }

    /// `parent` makes a thread.
    pub fn born(&mut self, tid: u32, pid: u32, name: &str, parent: u32) -> &mut Self {
        self.record(What::Born(Box::new(sighting(tid, pid, name)), TaskKey(parent)))
    }

    /// A thread names itself.
    pub fn rename(&mut self, tid: u32, name: &str) -> &mut Self {
        self.record(What::Renamed {
            key: TaskKey(tid),
            comm: Box::new(Comm::new(name.as_bytes())),
            by_other: false,
        })
    }

    /// A switch. The idle task is 0.
    pub fn switch(&mut self, prev: u32, state: State, next: u32) -> &mut Self {
        self.record(What::Switch { prev: TaskKey(prev), state, next: TaskKey(next) })
    }

    /// An idle CPU switches to a thread.
    pub fn runs(&mut self, tid: u32) -> &mut Self {
        self.switch(0, State::RunDelay, tid)
    }

    /// A thread leaves its CPU idle.
    pub fn leaves(&mut self, tid: u32, state: State) -> &mut Self {
        self.switch(tid, state, 0)
    }

    /// A tracepoint of the made-up kernel fires in a thread.
    pub fn traced(&mut self, kind: Kind, tid: u32, fields: [i64; 3]) -> &mut Self {
        let bytes = bytemuck::bytes_of(&fields).to_vec();
        let events = vec![(TaskKey(tid), 0..bytes.len())];
        self.record(What::Traced(
            kind,
            0,
            TracedEvents { bytes, events, by_visible_tid: false }.into(),
        ))
    }

    /// A wakeup.
    pub fn wakeup(&mut self, tid: u32) -> &mut Self {
        self.record(What::Wakeup(TaskKey(tid)))
    }

    /// A stack, as names apart by spaces, innermost first. The kernel's start with `k:`.
    pub fn stack(&mut self, tid: u32, moment: Moment, names: &str) -> &mut Self {
        let frame = |name: &str| Frame {
            name: name.trim_start_matches("k:").into(),
            kernel: name.starts_with("k:"),
        };
        let frames: Frames = names.split(' ').map(frame).collect();
        self.record(What::Stack(TaskKey(tid), moment, Box::new(Stack::new(frames))))
    }

    /// The CPU's buffer overflows from now until `end`.
    pub fn gap(&mut self, end: u64, events: u64) -> &mut Self {
        let cause = GapCause::Overflow;
        self.record(What::Gap(Box::new(Gap {
            cpu: Some(self.cpu),
            events,
            start: self.time,
            end: Nanos(end),
            cause,
        })))
    }

    /// The records so far, as a round with this watermark.
    pub fn round(&mut self, watermark: u64) -> Round {
        self.round.watermark = Nanos(watermark);
        std::mem::take(&mut self.round)
    }
}
