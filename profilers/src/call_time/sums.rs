//! The sums of calls, by function and by path, and their tables.

use std::cmp::Reverse;

use prof_core::identity::{Identity, Serial};
use prof_core::report::{Column, Format, Report, Row, RowType};
use prof_core::{Context, Event, Kind, Nanos, Outcome, State, Thread, Window};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::Serializer;

use super::event::{CallEvent, Ending};
use crate::columns::{CALLS, COMM, PID, THREAD, WINDOW};
use crate::heat::Heat;

/// Beyond either, a call counts under its caller's node.
const MAX_NODES: usize = 10_000;
const MAX_TREE_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct FunctionId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NodeId(usize);

/// Wall time, and how much of it was off a CPU in each state.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) wall: Nanos,
    pub(super) off_cpu: [Nanos; State::ALL.len()],
}

impl Times {
    pub(super) fn cpu(&self) -> Nanos {
        self.off_cpu.iter().fold(self.wall, |rest, time| rest - *time)
    }

    pub(super) fn less(&self, other: &Self) -> Self {
        Self {
            wall: self.wall - other.wall,
            off_cpu: std::array::from_fn(|state| self.off_cpu[state] - other.off_cpu[state]),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.wall += other.wall;
        self.off_cpu.iter_mut().zip(other.off_cpu).for_each(|(sum, time)| *sum += time);
    }
}

/// As the time off a CPU.
impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            State::LETTERS.iter().zip(self.off_cpu).filter(|(_, time)| *time > Nanos(0)),
        )
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    times: Times,
    own_cpu: Nanos,
}

impl Sum {
    fn add(&mut self, times: &Times, own_cpu: Nanos) {
        self.calls += 1;
        self.times.add(times);
        self.own_cpu += own_cpu;
    }
}

struct Node {
    function: FunctionId,
    depth: usize,
    children: Vec<NodeId>,
    sum: Sum,
}

/// With `--perins` it has a thread.
type Key = (Option<Serial>, FunctionId);

#[derive(Default)]
pub(super) struct Sums {
    by_thread: bool,
    with_tree: bool,
    names: Vec<String>,
    sums: FxHashMap<Key, (Thread, Sum)>,
    nodes: Vec<Node>,
    roots: Vec<NodeId>,
    /// By `Ending`.
    endings: [u64; 4],
    dropped: u64,
    /// For a producer: the calls that are still to be emitted. It sums nothing.
    pub(super) ended: Option<Vec<(FunctionId, CallEvent)>>,
    pub(super) heat: Heat<FunctionId>,
    /// The time of the event that is being taken.
    pub(super) now: Nanos,
}

#[derive(Serialize)]
struct CallRow<'a> {
    #[serde(flatten)]
    thread: Option<Thread>,
    function: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a [&'a str]>,
    calls: u64,
    wall_ns: Nanos,
    cpu_ns: Nanos,
    self_cpu_ns: Nanos,
    states: Times,
    #[serde(flatten)]
    window: Window,
}

impl<'a> CallRow<'a> {
    fn new(function: &'a str, &Sum { calls, times, own_cpu }: &Sum, window: Window) -> Self {
        let (wall_ns, cpu_ns) = (times.wall, times.cpu());
        Self {
            thread: None,
            function,
            path: None,
            calls,
            wall_ns,
            cpu_ns,
            self_cpu_ns: own_cpu,
            states: times,
            window,
        }
    }
}

#[derive(Serialize)]
struct IrregularRow {
    abandoned: u64,
    jumped: u64,
    exited: u64,
    dropped: u64,
    in_progress: u64,
    #[serde(flatten)]
    window: Window,
}

const COLUMNS: [Column; 10] = [
    THREAD,
    PID,
    COMM,
    Column::label("function").titled("function"),
    CALLS,
    Column::duration("wall_ns").titled("wall"),
    Column::duration("cpu_ns").titled("cpu"),
    Column::duration("self_cpu_ns").titled("own cpu"),
    Column::breakdown("states").titled("off cpu"),
    WINDOW,
];
static BY_THREAD: RowType = RowType::table("call", &COLUMNS);
static TOTALS: RowType = RowType::table("call", COLUMNS.split_at(3).1);
static TREE: RowType = RowType::table(
    "call_path",
    &const {
        let [.., calls, wall, cpu, own, states, window] = COLUMNS;
        let path = Column::label("path").titled("call tree").formatted(Format::Path);
        [path, Column::label("function"), calls, wall, cpu, own, states, window]
    },
);
static IRREGULAR: RowType = RowType::data(
    "irregular_calls",
    &[
        Column::count("abandoned"),
        Column::count("jumped"),
        Column::count("exited"),
        Column::count("dropped"),
        Column::count("in_progress"),
        WINDOW,
    ],
);

impl Sums {
    pub(super) fn new(by_thread: bool, with_tree: bool) -> Self {
        Self { by_thread, with_tree, ..Self::default() }
    }

    pub(super) fn function(&mut self, name: &str) -> FunctionId {
        FunctionId(self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        }))
    }

    /// Emits the calls that `event` has ended. `bytes` is scratch space.
    pub(super) fn emit(
        &mut self,
        kind: Kind,
        event: &Event,
        bytes: &mut Vec<u8>,
        context: &mut Context,
    ) {
        for (function, call) in self.ended.iter_mut().flat_map(|ended| ended.drain(..)) {
            bytes.clear();
            bytes.extend(bytemuck::bytes_of(&call).iter().chain(self.names[function.0].as_bytes()));
            context.emit_like(event, kind, bytes);
        }
    }

    /// A function that calls itself stays in one node.
    pub(super) fn node(&mut self, caller: Option<NodeId>, function: FunctionId) -> NodeId {
        if !self.with_tree {
            return NodeId(0);
        }
        let siblings = caller.map_or(&self.roots, |caller| &self.nodes[caller.0].children);
        let known =
            caller.iter().chain(siblings).find(|node| self.nodes[node.0].function == function);
        let depth = caller.map_or(0, |caller| self.nodes[caller.0].depth + 1);
        let is_full = self.nodes.len() >= MAX_NODES || depth >= MAX_TREE_DEPTH;
        known.copied().or(caller.filter(|_| is_full)).unwrap_or_else(|| {
            let node = NodeId(self.nodes.len());
            self.nodes.push(Node { function, depth, children: Vec::new(), sum: Sum::default() });
            caller.map_or(&mut self.roots, |caller| &mut self.nodes[caller.0].children).push(node);
            node
        })
    }

    pub(super) fn count(
        &mut self,
        thread: Identity,
        function: FunctionId,
        times: &Times,
        own_cpu: Nanos,
        ending: Ending,
    ) {
        let (latest, sum) =
            self.sums.entry((self.by_thread.then_some(thread.serial), function)).or_default();
        *latest = *thread;
        sum.add(times, own_cpu);
        self.endings[ending as usize] += 1;
        self.heat.add(function, self.now, times.wall.0);
    }

    pub(super) fn finish(&mut self, context: &mut Context) {
        self.heat.finish(|function| self.names[function.0].clone(), context);
    }

    pub(super) fn count_in_tree(&mut self, node: NodeId, times: &Times, own_cpu: Nanos) {
        if let Some(node) = self.nodes.get_mut(node.0) {
            node.sum.add(times, own_cpu);
        }
    }

    pub(super) fn drop_calls(&mut self, count: u64) {
        self.dropped += count;
    }

    pub(super) fn report(
        &mut self,
        window: Window,
        in_progress: u64,
        context: &mut Context,
    ) -> Outcome {
        let mut sums: Vec<_> = self.sums.drain().collect();
        sums.sort_by_key(|((serial, function), (thread, sum))| {
            (
                serial.map(|serial| (thread.pid, thread.tid, serial)),
                Reverse(sum.times.wall),
                *function,
            )
        });
        if sums.is_empty() {
            context.report(Report::Remark("no call began and ended in this window".into()));
        }
        for ((_, function), (thread, sum)) in &sums {
            let row = CallRow {
                thread: self.by_thread.then_some(*thread),
                ..CallRow::new(&self.names[function.0], sum, window)
            };
            context.report(Report::Row(Row::of(
                if self.by_thread { &BY_THREAD } else { &TOTALS },
                &row,
            )?));
        }
        self.report_tree(&self.roots, &mut Vec::new(), window, context)?;
        self.nodes.iter_mut().for_each(|node| node.sum = Sum::default());

        let ([_, abandoned, jumped, exited], dropped) =
            (std::mem::take(&mut self.endings), std::mem::take(&mut self.dropped));
        let remarks = [
            (
                abandoned,
                "left with no return, as by longjmp or an exception, and timed until last seen",
            ),
            (jumped, "left by a tail call to untraced code, and timed until that jump"),
            (exited, "ended by their thread's exit or exec"),
            (dropped, "not counted, since a gap or a stop touched them or they were too deep"),
            (in_progress, "still in progress, and not yet counted"),
        ];
        let remarks: Vec<_> = remarks.iter().filter(|(count, _)| *count > 0).collect();
        remarks.iter().for_each(|(count, what)| {
            context.report(Report::Remark(format!("calls {what}: {count}")))
        });
        if !remarks.is_empty() {
            let row = IrregularRow { abandoned, jumped, exited, dropped, in_progress, window };
            context.report(Report::Row(Row::of(&IRREGULAR, &row)?));
        }
        Ok(())
    }

    fn has_calls(&self, node: &Node) -> bool {
        node.sum.calls > 0 || node.children.iter().any(|child| self.has_calls(&self.nodes[child.0]))
    }

    fn report_tree<'a>(
        &'a self,
        nodes: &[NodeId],
        path: &mut Vec<&'a str>,
        window: Window,
        context: &mut Context,
    ) -> Outcome {
        let mut nodes: Vec<_> = nodes
            .iter()
            .map(|node| &self.nodes[node.0])
            .filter(|node| self.has_calls(node))
            .collect();
        nodes.sort_by_key(|node| Reverse(node.sum.times.wall));
        for node in nodes {
            let name = &self.names[node.function.0];
            path.push(name);
            let row = CallRow { path: Some(path), ..CallRow::new(name, &node.sum, window) };
            context.report(Report::Row(Row::of(&TREE, &row)?.at_depth(path.len() - 1)));
            self.report_tree(&node.children, path, window, context)?;
            path.pop();
        }
        Ok(())
    }
}
