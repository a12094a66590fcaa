//! The fields of Perfetto's `trace.proto` that its scheduler tracks are made from.

use std::io::{self, Write};

use prof_core::{Cpu, Nanos, State};
use prost::Message;

use super::picture::{Lane, Picture, Span};

const EVENTS_IN_BUNDLE: usize = 4_096;
/// Priorities are not recorded. This is the usual one.
const PRIORITY: i32 = 120;

#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = "1")]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = "1")]
    ftrace_events: Option<Bundle>,
    #[prost(message, optional, tag = "2")]
    process_tree: Option<ProcessTree>,
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, required, tag = "10")]
    sequence: u32,
}

#[derive(Message)]
struct Bundle {
    #[prost(uint32, required, tag = "1")]
    cpu: u32,
    #[prost(message, repeated, tag = "2")]
    events: Vec<Event>,
    #[prost(bool, tag = "3")]
    lost_events: bool,
}

#[derive(Clone, Message)]
struct Event {
    #[prost(uint64, required, tag = "1")]
    timestamp: u64,
    #[prost(uint32, required, tag = "2")]
    pid: u32,
    #[prost(message, optional, boxed, tag = "4")]
    switch: Option<Box<Switch>>,
    #[prost(message, optional, boxed, tag = "20")]
    waking: Option<Box<Waking>>,
}

#[derive(Clone, Message)]
struct Switch {
    #[prost(string, required, tag = "1")]
    prev_comm: String,
    #[prost(uint32, required, tag = "2")]
    prev_pid: u32,
    #[prost(int32, required, tag = "3")]
    prev_prio: i32,
    #[prost(int64, required, tag = "4")]
    prev_state: i64,
    #[prost(string, required, tag = "5")]
    next_comm: String,
    #[prost(uint32, required, tag = "6")]
    next_pid: u32,
    #[prost(int32, required, tag = "7")]
    next_prio: i32,
}

#[derive(Clone, Message)]
struct Waking {
    #[prost(string, required, tag = "1")]
    comm: String,
    #[prost(uint32, required, tag = "2")]
    pid: u32,
    #[prost(int32, required, tag = "3")]
    prio: i32,
    #[prost(uint32, required, tag = "5")]
    target_cpu: u32,
}

#[derive(Message)]
struct ProcessTree {
    #[prost(message, repeated, tag = "1")]
    processes: Vec<Process>,
    #[prost(message, repeated, tag = "2")]
    threads: Vec<Thread>,
}

#[derive(Message)]
struct Process {
    #[prost(uint32, required, tag = "1")]
    pid: u32,
    #[prost(string, required, tag = "3")]
    name: String,
}

#[derive(Message)]
struct Thread {
    #[prost(uint32, required, tag = "1")]
    tid: u32,
    #[prost(string, required, tag = "2")]
    name: String,
    #[prost(uint32, required, tag = "3")]
    tgid: u32,
}

/// An event to come, small enough to sort millions of.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// From one lane's run to another lane. `None` is the idle task.
    Switch(Option<(&'a Span, usize)>, Option<usize>),
    /// The start of a lane's run delay.
    Waking(&'a Span, usize),
}

pub(super) fn write(out: &mut impl Write, picture: &Picture) -> io::Result<()> {
    let mut send = |packet| {
        out.write_all(&Trace { packet: Some(Packet { sequence: 1, ..packet }) }.encode_to_vec())
    };
    let timestamp = Some(picture.window().start.0);
    send(Packet {
        process_tree: Some(process_tree(&picture.lanes)),
        timestamp,
        ..Packet::default()
    })?;
    let mut steps = steps(picture);
    steps.sort_by_key(|(cpu, time, step)| (*cpu, *time, matches!(step, Step::Switch(..))));
    for bundle in
        steps.chunk_by(|a, b| a.0 == b.0).flat_map(|of_cpu| of_cpu.chunks(EVENTS_IN_BUNDLE))
    {
        let (cpu, first, last) = (bundle[0].0, bundle[0].1, bundle[bundle.len() - 1].1);
        let bundle = Bundle {
            cpu: cpu.0.into(),
            events: bundle
                .iter()
                .map(|(_, time, step)| event(*time, *step, &picture.lanes))
                .collect(),
            lost_events: picture.gaps.iter().any(|gap| {
                gap.cpu.is_none_or(|own| own == cpu) && gap.start <= last && gap.end >= first
            }),
        };
        send(Packet { ftrace_events: Some(bundle), ..Packet::default() })?;
    }
    Ok(())
}

fn process_tree(lanes: &[Lane]) -> ProcessTree {
    let threads = || lanes.iter().map(|lane| (lane.thread, lane.thread.comm.text().into_owned()));
    let leaders = threads().filter(|(thread, _)| thread.is_leader());
    ProcessTree {
        processes: leaders.map(|(thread, name)| Process { pid: thread.pid.0, name }).collect(),
        threads: threads()
            .map(|(thread, name)| Thread { tid: thread.tid.0, name, tgid: thread.pid.0 })
            .collect(),
    }
}

fn steps(picture: &Picture) -> Vec<(Cpu, Nanos, Step<'_>)> {
    let mut steps = Vec::new();
    for (cpu, runs) in picture.cpus() {
        let mut before: Option<(&Span, usize)> = None;
        for (span, lane) in runs {
            if let Some(ended) = before.take_if(|(before, _)| before.end < span.start) {
                steps.push((cpu, ended.0.end, Step::Switch(Some(ended), None)));
            }
            steps.push((cpu, span.start, Step::Switch(before.replace((span, lane)), Some(lane))));
        }
        steps.extend(before.map(|last| (cpu, last.0.end, Step::Switch(Some(last), None))));
    }
    for (index, lane) in picture.lanes.iter().enumerate() {
        let befores = [None].into_iter().chain(lane.spans.iter().map(Some));
        for (span, before) in
            lane.spans.iter().zip(befores).filter(|(span, _)| span.state == State::RunDelay)
        {
            if before.is_none_or(|before| before.state != State::Running || before.end < span.start)
            {
                steps.push((span.cpu, span.start, Step::Waking(span, index)));
            }
        }
    }
    steps
}

fn event(Nanos(timestamp): Nanos, step: Step, lanes: &[Lane]) -> Event {
    let named = |lane: Option<usize>| {
        lane.map_or(("swapper".into(), 0), |lane| {
            (lanes[lane].thread.comm.text().into(), lanes[lane].thread.tid.0)
        })
    };
    match step {
        Step::Switch(prev, next) => {
            let ((prev_comm, prev_pid), (next_comm, next_pid)) =
                (named(prev.map(|(_, lane)| lane)), named(next));
            let prev_state = prev.map_or(0, |(span, _)| state_bits(span.next_state));
            let switch = Switch {
                prev_comm,
                prev_pid,
                prev_prio: PRIORITY,
                prev_state,
                next_comm,
                next_pid,
                next_prio: PRIORITY,
            };
            Event { timestamp, pid: prev_pid, switch: Some(switch.into()), waking: None }
        }
        Step::Waking(span, lane) => {
            let ((comm, pid), (_, waker)) =
                (named(Some(lane)), named(span.waker.map(|lane| lane as usize)));
            let waking = Waking { comm, pid, prio: PRIORITY, target_cpu: span.cpu.0.into() };
            Event { timestamp, pid: waker, switch: None, waking: Some(waking.into()) }
        }
    }
}

/// As Linux 4.4 had them, which Perfetto assumes of a trace that names no kernel.
fn state_bits(state: State) -> i64 {
    match state {
        State::Running | State::RunDelay => 0,
        State::Uninterruptible => 2,
        State::Stopped => 4,
        State::Traced => 8,
        State::Dead => 16,
        State::Parked => 512,
        State::Idle => 1026,
        _ => 1,
    }
}
