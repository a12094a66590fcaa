//! The answer as JSON and as a flame graph.

use prof_core::report::{Column, Report, Row, RowType, StackFields};
use prof_core::stack::Frame;
use prof_core::{Context, Nanos, Outcome, State, Thread, Window};
use serde::Serialize;
use serde_json::{Map, Value};

use super::ranking::{Chain, Ranking};
use crate::stacks::Flame;
use crate::waits::{Root, Verdict};
use crate::wording::{OBJECT, ObjectFields, STEP, StepFields, doing, name_of_root};

static CAUSE: RowType = RowType::data(
    "cause",
    &[
        Column::THREAD,
        Column::count("calls"),
        Column::duration("total_ns"),
        Column::duration("max_ns"),
        Column::time("max_start_ns"),
        Column::label("root"),
        Column::label("verdict"),
        Column::flag("idle", "idle"),
        Column::duration("beside_idle_cpu_ns"),
        Column::duration("estimated_ns"),
        Column::record("chain", STEP),
        Column::WINDOW,
    ],
);
static DEADLOCK: RowType = RowType::data(
    "deadlock",
    &[
        Column::record("cycle", &[Column::THREAD, OBJECT, Column::stack("")]),
        Column::age("duration_ns"),
        Column::flag("at_least", "at least"),
        Column::WINDOW,
    ],
);
static CRITICAL: RowType = RowType::data(
    "critical",
    &[Column::THREAD, Column::duration("total_ns"), Column::breakdown("states"), Column::WINDOW],
);
static OPEN: RowType = RowType::data(
    "open",
    &[
        Column::THREAD,
        Column::state("state"),
        Column::label("reason"),
        Column::age("duration_ns"),
        Column::flag("at_least", "at least"),
        Column::flag("idle", "idle"),
        Column::stack(""),
        Column::WINDOW,
    ],
);

#[derive(Serialize)]
struct CauseRow<'a> {
    #[serde(flatten)]
    thread: Thread,
    calls: u64,
    total_ns: Nanos,
    max_ns: Nanos,
    max_start_ns: Nanos,
    root: Root,
    verdict: Verdict,
    idle: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    beside_idle_cpu_ns: Option<Nanos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_ns: Option<Nanos>,
    chain: Vec<StepFields<'a>>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct DeadlockRow<'a> {
    cycle: Vec<MemberFields<'a>>,
    duration_ns: Nanos,
    at_least: bool,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct MemberFields<'a> {
    #[serde(flatten)]
    thread: Thread,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<ObjectFields<'a>>,
    #[serde(flatten)]
    stack: StackFields<'a>,
}

#[derive(Serialize)]
struct CriticalRow {
    #[serde(flatten)]
    process: Thread,
    total_ns: Nanos,
    states: Map<String, Value>,
    #[serde(flatten)]
    span: Window,
}

#[derive(Serialize)]
struct OpenRow<'a> {
    #[serde(flatten)]
    thread: Thread,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    duration_ns: Nanos,
    at_least: bool,
    idle: bool,
    #[serde(flatten)]
    stack: StackFields<'a>,
    #[serde(flatten)]
    window: Window,
}

pub(super) fn report(ranking: &Ranking, context: &mut Context) -> Outcome {
    let window = ranking.window;
    let mut report = |row: Row| context.report(Report::Row(row));
    for deadlock in &ranking.deadlocks {
        let cycle = deadlock.cycle.iter().map(|member| MemberFields {
            thread: *member.thread,
            object: member.lock.as_ref().map(|lock| ObjectFields::new("lock", &lock.name)),
            stack: StackFields(&member.frames),
        });
        let (duration_ns, at_least) = (window.end - deadlock.since, deadlock.at_least);
        report(Row::of(
            &DEADLOCK,
            &DeadlockRow { cycle: cycle.collect(), duration_ns, at_least, window },
        )?);
    }
    for whole @ &Chain { leaf, verdict, .. } in ranking.all_chains() {
        let chain: Vec<_> = ranking
            .steps(whole)
            .into_iter()
            .map(|node| {
                StepFields::new(ranking.tables, node, *node.members[0].0, ranking.frames(node))
            })
            .collect();
        let row = CauseRow {
            thread: chain[0].thread,
            calls: leaf.sum.calls,
            total_ns: leaf.sum.total,
            max_ns: leaf.sum.longest.0,
            max_start_ns: leaf.sum.longest.1,
            root: leaf.root,
            verdict,
            idle: verdict == Verdict::Idle,
            beside_idle_cpu_ns: (leaf.root == Root::Runqueue).then_some(leaf.beside_idle_cpu),
            estimated_ns: Some(leaf.estimated).filter(|time| *time > Nanos(0)),
            chain,
            window,
        };
        report(Row::of(&CAUSE, &row)?);
    }
    for segment in ranking.critical_path.iter().flat_map(|path| &path.segments) {
        let states = segment
            .activities()
            .into_iter()
            .map(|(name, time)| (name.into(), time.0.into()))
            .collect();
        report(Row::of(
            &CRITICAL,
            &CriticalRow {
                process: *segment.process,
                total_ns: segment.total(),
                states,
                span: segment.span,
            },
        )?);
    }
    for stuck in &ranking.stuck {
        let past = stuck.wait.past;
        let row = OpenRow {
            thread: *stuck.wait.thread,
            state: past.state,
            reason: past.reason.name(),
            duration_ns: past.end - past.start,
            at_least: stuck.wait.at_least,
            idle: !stuck.is_blocked(),
            stack: StackFields(&stuck.frames),
            window,
        };
        report(Row::of(&OPEN, &row)?);
    }
    Ok(())
}

/// Each step lies on top of the one that it held up.
pub(super) fn draw(ranking: &Ranking, with_idle: bool, flame: &mut Flame) {
    for chain in ranking.all_chains().filter(|chain| with_idle || chain.verdict != Verdict::Idle) {
        let (steps, leaf, mut frames) = (ranking.steps(chain), chain.leaf, Vec::new());
        let label = |words: &str| Frame::marker(format!("[{words}]"));
        for (index, node) in steps.iter().enumerate() {
            if let Some(before) = index.checked_sub(1).map(|index| steps[index]) {
                let link =
                    if before.step.state == Some(State::RunDelay) { "behind" } else { "woken by" };
                frames.push(label(&format!("{link} {}", node.step.group)));
            }
            frames.extend(ranking.frames(node).iter().rev().cloned());
            frames.extend(ranking.cgroup(node).map(|path| label(&format!("cgroup {path}"))));
            frames.extend(node.step.state.map(|_| label(doing(&node.step))));
        }
        frames.extend(name_of_root(leaf.root, &steps[steps.len() - 1].step).map(label));
        flame.add(steps[0].step.group, &[], frames, leaf.sum.total.0);
    }
}
