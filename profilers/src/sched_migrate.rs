//! `sched-migrate`: how often threads change CPUs, and how far they go.

use std::cmp::Reverse;

use prof_core::cpu_times::CpuPlace;
use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, Metric, Report, Row, RowType};
use prof_core::{
    Batch, Context, Cpu, CpuSet, Device, Event, FieldType, Filter, Gap, Kind, Outcome, PerThread,
    Schema, Setup, Thread, Window, sched,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::columns::{COMM, PID, THREAD, WINDOW};

prof_core::register_profiler!("sched-migrate", Options => SchedMigrate, migration_schema());

const DISTANCES: &[&str] = &["same_l2", "same_llc", "same_node", "other_node", "unknown"];
const LISTED: usize = 10;
/// In one window. Later threads count only in the total.
const MAX_ROWS: usize = 20_000;

/// Count how often threads move between CPUs, by what the two CPUs share
///
/// A move is a run on another CPU than the thread's run before. It counts under the nearest thing
/// that the two share: a level 2 cache, the last-level cache, or a memory node.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof sched-migrate -i 1s -d 5              the whole system, and the threads that move most
  prof sched-migrate -p 1234 --detail -d 5   each move of a process's threads")]
struct Options {
    /// Print each move
    #[arg(long)]
    detail: bool,

    /// List every thread that moved, not only the first ten
    #[arg(long)]
    perins: bool,
}

fn migration_schema() -> Schema {
    let fields = [
        ("from", 0, FieldType::U32),
        ("to", 4, FieldType::U32),
        ("distance", 8, FieldType::Symbol(DISTANCES)),
    ];
    Schema::new("sched-migrate:move", &fields)
}

const COLUMNS: [Column; 10] = [
    THREAD,
    PID,
    COMM,
    Column::count("runs").titled("runs"),
    Column::count("moves").titled("moves"),
    Column::count("same_l2").titled("same L2"),
    Column::count("same_llc").titled("same LLC"),
    Column::count("same_node").titled("same node"),
    Column::count("other_node").titled("other node"),
    WINDOW,
];
static TOTAL: RowType =
    RowType::table("migrations", COLUMNS.split_at(3).1).primary().with_metrics(Metric::Counter);
static BY_THREAD: RowType = RowType::table("thread_migrations", &COLUMNS);
static MOVE: RowType = RowType::sentence(
    "migration",
    &[
        Column::comm("comm").shown(),
        Column::id("tid").titled("["),
        Column::id("from").titled("] moved from cpu"),
        Column::id("to").titled(" to cpu"),
        Column::label("distance").titled(": "),
        PID,
        Column::time("time_ns"),
    ],
);

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    runs: u64,
    moves: u64,
    same_l2: u64,
    same_llc: u64,
    same_node: u64,
    other_node: u64,
}

impl Counts {
    fn add(&mut self, distance: Option<usize>) {
        self.runs += 1;
        self.moves += u64::from(distance.is_some());
        let mut by_distance =
            [&mut self.same_l2, &mut self.same_llc, &mut self.same_node, &mut self.other_node]
                .into_iter();
        distance
            .and_then(|distance| by_distance.nth(distance))
            .into_iter()
            .for_each(|count| *count += 1);
    }
}

#[derive(Serialize)]
struct CountsRow {
    #[serde(flatten)]
    thread: Option<Thread>,
    #[serde(flatten)]
    counts: Counts,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct MoveRow {
    #[serde(flatten)]
    thread: Thread,
    from: Cpu,
    to: Cpu,
    distance: &'static str,
    time_ns: prof_core::Nanos,
}

#[derive(Default)]
struct SchedMigrate {
    options: Options,
    emits: Option<Kind>,
    place_kind: Option<Kind>,
    cpus: Option<CpuSet>,
    places: FxHashMap<Cpu, CpuPlace>,
    identities: Identities,
    latest: PerThread<Cpu>,
    total: Counts,
    threads: FxHashMap<Serial, (Thread, Counts)>,
    lacks_places: bool,
}

impl From<Options> for SchedMigrate {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl SchedMigrate {
    /// A place in [`DISTANCES`].
    fn distance(&mut self, from: Cpu, to: Cpu) -> usize {
        let Some((a, b)) = self.places.get(&from).zip(self.places.get(&to)) else {
            self.lacks_places = true;
            return DISTANCES.len() - 1;
        };
        [a.l2 == b.l2, a.llc == b.llc, a.node == b.node]
            .into_iter()
            .take_while(|is_shared| !is_shared)
            .count()
    }

    fn ran(&mut self, event: &Event, context: &mut Context) -> Outcome {
        let (to, from) = (
            event.cpu,
            self.latest.slot(event.thread).replace(event.cpu).filter(|from| *from != event.cpu),
        );
        if self
            .cpus
            .as_ref()
            .is_some_and(|cpus| !cpus.contains(to) && !from.is_some_and(|from| cpus.contains(from)))
        {
            return Ok(());
        }
        let (thread, distance) =
            (self.identities.of(event.thread, context), from.map(|from| self.distance(from, to)));
        match (from.zip(distance), self.emits) {
            (Some((from, distance)), Some(kind)) => {
                let cpus = [from, to].map(|cpu| u32::from(cpu.0).to_ne_bytes());
                context.emit_like(event, kind, &[cpus.as_flattened(), &[distance as u8]].concat());
            }
            (Some((from, distance)), None) if self.options.detail => {
                let row = MoveRow {
                    thread: *thread,
                    from,
                    to,
                    distance: DISTANCES[distance],
                    time_ns: event.time,
                };
                context.report(Report::Row(Row::of(&MOVE, &row)?.at(event.time)));
            }
            _ => {}
        }
        self.total.add(distance);
        if self.emits.is_none()
            && (self.threads.len() < MAX_ROWS || self.threads.contains_key(&thread.serial))
        {
            let (latest, counts) = self.threads.entry(thread.serial).or_default();
            *latest = *thread;
            counts.add(distance);
        }
        Ok(())
    }
}

impl Device for SchedMigrate {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.place_kind =
            setup.find(&CpuPlace::origin()).ok().and_then(|found| Some(found.first()?.0));
        let kinds = [sched::ENTER, sched::LEAVE, sched::SWITCH_IN, sched::SWITCH_OUT];
        kinds.into_iter().chain(self.place_kind).for_each(|kind| setup.want(kind));
        self.cpus = setup.cpus().cloned();
        self.emits = setup.is_producer().then(|| setup.emits(migration_schema())).transpose()?;
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.every_cpu = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            self.identities.see(batch, event);
            match event.kind {
                sched::SWITCH_IN => self.ran(event, context)?,
                // The kernel may have hidden the switch to it.
                sched::SWITCH_OUT
                    if self.latest.get(event.thread).is_some_and(|cpu| *cpu != event.cpu) =>
                {
                    self.ran(event, context)?
                }
                sched::SWITCH_OUT => *self.latest.slot(event.thread) = Some(event.cpu),
                sched::LEAVE => drop(self.latest.take(event.thread)),
                kind if Some(kind) == self.place_kind => {
                    self.places.extend(batch.payload(event).map(|place| (event.cpu, place)))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        if gap.cause.hides_threads() {
            self.latest = PerThread::default();
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        context.report(Report::Heading(window, None));
        context.report(Report::Row(Row::of(
            &TOTAL,
            &CountsRow { thread: None, counts: std::mem::take(&mut self.total), window },
        )?));
        if self.threads.len() >= MAX_ROWS {
            context.report(Report::Note(format!(
                "threads after the first {MAX_ROWS} count only in the total"
            )));
        }
        let mut movers: Vec<_> =
            self.threads.drain().filter(|(_, (_, counts))| counts.moves > 0).collect();
        movers.sort_by_key(|(serial, (_, counts))| (Reverse(counts.moves), *serial));
        let listed = if self.options.perins { usize::MAX } else { LISTED };
        for (rank, &(_, (thread, counts))) in movers.iter().enumerate() {
            let row = Row::of(&BY_THREAD, &CountsRow { thread: Some(thread), counts, window })?;
            context.report(Report::Row(row.shown_in_text(rank < listed)));
        }
        if let unlisted @ 1.. = movers.len().saturating_sub(listed) {
            context.report(Report::Remark(format!("and {unlisted} more; --perins lists them all")));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if self.lacks_places {
            let note = "the trace does not say which caches some CPUs share, so their moves have no distance";
            context.report(Report::Note(note.into()));
        }
        Ok(())
    }
}
