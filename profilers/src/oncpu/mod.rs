//! `oncpu`: how busy each CPU was, and with whom.

mod priorities;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use prof_core::counting::Request;
use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, Format, Report, Row, RowType};
use prof_core::stay::StayRequest;
use prof_core::{
    Batch, Comm, Context, Cpu, Device, Error, FieldType, Filter, Gap, Kind, NameFilter, Nanos,
    Outcome, PerThread, Pid, Priorities, Producers, Schema, Setup, State, Thread, Tid, Window,
    sched,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::columns::{COMM, PID, THREAD, TOTAL, WINDOW};
use crate::stays::{self, Stays};
use priorities::PriorityFilter;

prof_core::register_profiler!("oncpu", Options => OnCpu, run_schema());

/// The rows of this many exited threads are reported without waiting for the window's end.
const MAX_EXITED: usize = 4_096;

/// A thread's time on the event's CPU. A run that crosses a window's end comes in parts.
fn run_schema() -> Schema {
    Schema::new("oncpu:run", &[("start", 0, FieldType::U64), ("duration", 8, FieldType::U64)])
}

/// Show how busy each CPU was and who ran on it; for a process, which CPUs its threads ran on
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof oncpu -i 1s -d 5      each CPU, and its busiest threads
  prof oncpu -p 1234 -d 5    each thread, and its CPUs")]
struct Options {
    /// For the whole system, list this many threads of each CPU in text
    #[arg(long, value_name = "COUNT", default_value_t = 5)]
    top: usize,

    /// List every thread
    #[arg(long, conflicts_with = "top")]
    perins: bool,

    /// Count only threads with these names or globs, as in 'java,python*'
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// Count only runs at these priorities, as in 0-99,120. Real-time ones are under 100, and nice 0 is 120
    #[arg(long, value_name = "LIST")]
    prio: Option<Priorities>,

    /// Also give each row's longest run
    #[arg(long)]
    detail: bool,

    /// Put threads of one name in one row
    #[arg(long)]
    only_comm: bool,
}

const CPU: Column = Column::label("cpu").titled("cpu").formatted(Format::Number);
const RUNS: Column = Column::count("runs").titled("runs");
const SHARE: Column = Column::percent("percent").titled("of cpu(%)");
static CPUS: RowType = RowType::table("cpu", &[CPU, SHARE.titled("busy(%)"), TOTAL, RUNS, WINDOW]);
static BY_CPU: RowType =
    RowType::table("oncpu", &[CPU, THREAD, PID, COMM, SHARE, TOTAL, RUNS, WINDOW]);
static BY_THREAD: RowType =
    RowType::table("oncpu", &[THREAD, PID, COMM, CPU, SHARE, TOTAL, RUNS, WINDOW]);

#[derive(Clone, Copy, Default, Serialize)]
struct Sum {
    total_ns: Nanos,
    /// A run counts in each window that it has time in.
    runs: u64,
    /// Only with `--detail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_ns: Option<Nanos>,
}

#[derive(Serialize)]
struct CpuRow {
    cpu: Cpu,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<Tid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Pid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comm: Option<Comm>,
    percent: f64,
    #[serde(flatten)]
    sum: Sum,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct OnCpu {
    options: Options,
    stays: Stays,
    whole_system: bool,
    /// As a producer it emits runs of this kind, and reports nothing.
    emits: Option<Kind>,
    reached: PerThread<Nanos>,
    identities: Identities,
    sums: FxHashMap<(Cpu, Owner), (Thread, Sum)>,
    /// Those threads in `sums` that have exited.
    exited: FxHashSet<Owner>,
    /// How many of this window's rows that are out already were left out of the text.
    unlisted: usize,
    window_start: Nanos,
    /// The part of this window for which the run was stopped.
    stopped: Nanos,
    /// Every CPU that has been heard of.
    cpus: BTreeMap<Cpu, Sum>,
    priorities: Option<PriorityFilter>,
    lacks_priorities: bool,
}

impl From<Options> for OnCpu {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl Device for OnCpu {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(vec![StayRequest::default().of_names(self.options.filter.as_ref()).into()])
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.stays = Stays::want(setup)?;
        [sched::ENTER, sched::LEAVE].into_iter().for_each(|kind| setup.want(kind));
        self.priorities = self
            .options
            .prio
            .clone()
            .map(|wanted| PriorityFilter::want(wanted, setup))
            .transpose()?;
        self.whole_system = setup.whole_system();
        self.emits = setup.is_producer().then(|| setup.emits(run_schema())).transpose()?;
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = stays::filter(self.options.filter.as_ref());
        let needs_events = self.emits.is_some()
            || self.options.filter.is_some()
            || self.options.prio.is_some()
            || self.options.detail;
        filter.counting = (!needs_events).then_some(Request { runs: true, ..Request::default() });
        filter
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.window_start = context.now();
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            self.identities.see(batch, event);
            if self.priorities.as_mut().is_some_and(|priorities| priorities.see(batch, event)) {
                continue;
            }
            if event.kind == sched::LEAVE {
                self.reached.take(event.thread);
                if self.emits.is_none()
                    && !self.options.only_comm
                    && batch.payload(event) == Some(true)
                {
                    self.exit(
                        self.identities.of(event.thread, context).serial,
                        event.time,
                        context,
                    )?;
                }
                continue;
            }
            let reached = self.reached.slot(event.thread).get_or_insert_default();
            let taken = self.stays.take(batch, event, reached).map(|stay| (stay, 1));
            let Some((stay, runs)) = taken.or_else(|| stays::sum(batch, event, *reached)) else {
                continue;
            };
            if let Some(priorities) =
                self.priorities.as_ref().filter(|_| stay.state == State::Running)
            {
                let passes =
                    priorities.passes(event.cpu, Window { start: stay.start, end: event.time });
                self.lacks_priorities |= passes.is_none() && stay.duration > Nanos::millis(10);
                if passes != Some(true) {
                    continue;
                }
            }
            if let Some(kind) = self.emits {
                if stay.state == State::Running {
                    context.emit(
                        kind,
                        event.time,
                        event.thread,
                        event.cpu,
                        &[stay.start, stay.duration],
                    );
                }
                continue;
            }
            let of_cpu = self.cpus.entry(event.cpu).or_default();
            if stay.state == State::Running {
                let identity = self.identities.of(event.thread, context);
                let owner = if self.options.only_comm {
                    Owner::Name(identity.comm)
                } else {
                    Owner::Thread(identity.serial)
                };
                let (thread, own) = self.sums.entry((event.cpu, owner)).or_default();
                *thread = identity.thread;
                for sum in [of_cpu, own] {
                    let max_ns = sum.max_ns.max(self.options.detail.then_some(stay.duration));
                    *sum = Sum {
                        total_ns: sum.total_ns + stay.duration,
                        runs: sum.runs + runs,
                        max_ns,
                    };
                }
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.stopped += gap.stopped_time();
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        context.report(Report::Heading(window, None));
        let has_run = self.cpus.values().any(|sum| sum.runs > 0);
        for (cpu, sum) in std::mem::take(&mut self.cpus) {
            context.report(Report::Row(Row::of(
                self.shaped(&CPUS),
                &self.row(window, cpu, None, sum),
            )?));
            self.cpus.insert(cpu, Sum::default());
        }
        if !has_run {
            context.report(Report::Remark("no thread in scope ran in this window".into()));
        }
        if std::mem::take(&mut self.lacks_priorities) {
            let note = "a thread that has not left its CPU since the start has no known priority, and is left out";
            context.report(Report::Note(note.into()));
        }
        let sums = self.sums.drain().collect();
        for (is_listed, entry) in self.ranked(sums) {
            self.report_thread(window, entry, is_listed, context)?;
        }
        let unlisted = std::mem::take(&mut self.unlisted);
        if unlisted > 0 {
            context.report(Report::Remark(format!("and {unlisted} more; --perins lists them all")));
        }
        (self.exited, self.stopped, self.window_start) =
            (FxHashSet::default(), Nanos(0), window.end);
        Ok(())
    }
}

/// Whose a row is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Thread(Serial),
    Name(Comm),
}

type Entry = ((Cpu, Owner), (Thread, Sum));

impl OnCpu {
    fn lists_all(&self) -> bool {
        !self.whole_system || self.options.perins
    }

    fn row(&self, window: Window, cpu: Cpu, thread: Option<Thread>, sum: Sum) -> CpuRow {
        let observed = window.end - window.start - self.stopped;
        let percent = 100.0 * sum.total_ns.0 as f64 / observed.0.max(1) as f64;
        let ids = thread.filter(|_| !self.options.only_comm).map(|thread| (thread.tid, thread.pid));
        let (tid, pid) = ids.unzip();
        CpuRow { cpu, tid, pid, comm: thread.map(|thread| thread.comm), percent, sum, window }
    }

    /// With the columns that the options add and take away.
    fn shaped(&self, row_type: &'static RowType) -> &'static RowType {
        let Options { detail, only_comm, .. } = self.options;
        if !detail && !only_comm {
            return row_type;
        }
        let kept = row_type
            .columns()
            .iter()
            .copied()
            .filter(|column| !only_comm || ![THREAD, PID].contains(column));
        row_type.with_columns(
            &kept
                .chain(detail.then_some(Column::duration("max_ns").titled("longest")))
                .collect::<Vec<_>>(),
        )
    }

    /// Puts them in the order of their rows, each with whether the text lists it.
    fn ranked(&self, mut entries: Vec<Entry>) -> Vec<(bool, Entry)> {
        entries.sort_by_key(|((cpu, serial), (thread, sum))| {
            (
                (!self.whole_system).then_some((
                    (!self.options.only_comm).then_some((thread.pid, thread.tid)),
                    *serial,
                )),
                *cpu,
                Reverse(sum.total_ns),
                (thread.tid, *serial),
            )
        });
        let ranked =
            entries.chunk_by(|a, b| a.0.0 == b.0.0).flat_map(|of_cpu| of_cpu.iter().enumerate());
        ranked.map(|(rank, entry)| (self.lists_all() || rank < self.options.top, *entry)).collect()
    }

    fn report_thread(
        &mut self,
        window: Window,
        entry: Entry,
        is_listed: bool,
        context: &mut Context,
    ) -> Outcome {
        let ((cpu, _), (thread, sum)) = entry;
        let row_type = if self.whole_system { &BY_CPU } else { &BY_THREAD };
        let row = Row::of(self.shaped(row_type), &self.row(window, cpu, Some(thread), sum))?;
        context.report(Report::Row(row.shown_in_text(is_listed)));
        self.unlisted += usize::from(!is_listed);
        Ok(())
    }

    /// Once many have exited, reports their rows, but for those that may yet be among a CPU's busiest.
    fn exit(&mut self, serial: Serial, now: Nanos, context: &mut Context) -> Outcome {
        self.exited.insert(Owner::Thread(serial));
        let kept =
            if self.lists_all() { 0 } else { self.options.top.saturating_mul(self.cpus.len()) };
        if self.exited.len() < MAX_EXITED.saturating_add(kept) {
            return Ok(());
        }
        let (so_far, exited) =
            (Window { start: self.window_start, end: now }, std::mem::take(&mut self.exited));
        let done = self.sums.extract_if(|(_, serial), _| exited.contains(serial)).collect();
        if self.lists_all() {
            context.report(Report::Heading(so_far, None));
        }
        for (is_listed, entry @ (key, value)) in self.ranked(done) {
            if is_listed && !self.lists_all() {
                self.sums.insert(key, value);
                self.exited.insert(key.1);
            } else {
                self.report_thread(so_far, entry, is_listed, context)?;
            }
        }
        Ok(())
    }
}
