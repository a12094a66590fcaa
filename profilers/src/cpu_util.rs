//! `cpu-util`: how much of a CPU goes to user code, and how much to the kernel.

use std::collections::BTreeMap;

use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, Format, Metric, Report, Row, RowType};
use prof_core::sched::Sample;
use prof_core::stack::Sampling;
use prof_core::{
    Batch, Context, Cpu, Device, FieldType, Filter, Gap, Kind, Nanos, Outcome, Schema, Setup,
    Thread, Window, sched,
};
use serde::Serialize;

use crate::columns::{COMM, PID, THREAD, WINDOW};
use crate::interruptions::Interruptions;

prof_core::register_profiler!("cpu-util", Options => CpuUtil, sample_schema());

const HERTZ: u32 = 997;
/// With `--perins`, threads after this many in a window share the row that names none.
const MAX_ROWS: usize = 20_000;

/// Show how much of a CPU goes to user code, and how much to the kernel
///
/// Running threads are sampled by a clock of prof's own, so work that keeps in step with the
/// kernel's tick is not missed. 100% is one whole CPU.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof cpu-util -i 1s --perins -d 5     each CPU, every second
  prof cpu-util -p 1234 --perins -d 5   each thread of a process")]
struct Options {
    /// Samples a second on each CPU [default: 997]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=25_000))]
    hertz: Option<u32>,

    /// Give each CPU its own row, or each thread if the scope is not the whole system
    #[arg(long)]
    perins: bool,
}

fn sample_schema() -> Schema {
    Schema::new(
        "cpu-util:sample",
        &[("duration", 0, FieldType::U64), ("in_kernel", 8, FieldType::U64)],
    )
}

static TABLE: RowType = RowType::table("utilization", &[]).primary().with_metrics(Metric::Counter);
const FIGURES: [Column; 5] = [
    Column::percent("user_percent").titled("user(%)"),
    Column::percent("system_percent").titled("system(%)"),
    Column::duration("user_ns").titled("user"),
    Column::duration("system_ns").titled("system"),
    WINDOW,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Everyone,
    Cpu(Cpu),
    Thread(Serial),
}

#[derive(Serialize)]
struct UtilizationRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Cpu>,
    #[serde(flatten)]
    thread: Option<Thread>,
    user_percent: f64,
    system_percent: f64,
    user_ns: Nanos,
    system_ns: Nanos,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct CpuUtil {
    options: Options,
    hertz: u32,
    whole_system: bool,
    emits: Option<Kind>,
    identities: Identities,
    interruptions: Interruptions,
    /// Samples in user code, and in the kernel.
    counts: BTreeMap<Owner, (Thread, [u64; 2])>,
    stopped: Nanos,
}

impl From<Options> for CpuUtil {
    fn from(options: Options) -> Self {
        Self { hertz: options.hertz.unwrap_or(HERTZ), options, ..Self::default() }
    }
}

impl CpuUtil {
    fn time_of(&self, samples: u64) -> Nanos {
        Nanos((u128::from(samples) * 1_000_000_000 / u128::from(self.hertz)) as u64)
    }
}

impl Device for CpuUtil {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.hertz = self.options.hertz.or(setup.default_sample_hz()).unwrap_or(HERTZ);
        [sched::CPU_SAMPLE, sched::ENTER].into_iter().for_each(|kind| setup.want(kind));
        (self.whole_system, self.interruptions) =
            (setup.whole_system(), Interruptions::want(setup));
        self.emits = setup.is_producer().then(|| setup.emits(sample_schema())).transpose()?;
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.stacks.kernel = true;
        filter.stacks.sampling = Some(Sampling {
            hertz: self.hertz,
            in_user: true,
            in_kernel: true,
            by_clock: true,
            callers: false,
        });
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        self.interruptions.sample(batch);
        for event in batch.events() {
            self.identities.see(batch, event);
            if event.kind != sched::CPU_SAMPLE {
                continue;
            }
            let stack =
                batch.payload::<Sample>(event).and_then(|sample| context.stack(sample.stack));
            let in_kernel = stack.is_some_and(|stack| {
                context.frames(&stack).first().is_some_and(|frame| frame.kernel)
            });
            if let Some(kind) = self.emits {
                context.emit(
                    kind,
                    event.time,
                    event.thread,
                    event.cpu,
                    &[self.time_of(1).0, in_kernel.into()],
                );
                continue;
            }
            let thread = self.identities.of(event.thread, context);
            let own = if self.whole_system {
                Owner::Cpu(event.cpu)
            } else {
                Owner::Thread(thread.serial)
            };
            let has_row = self.options.perins
                && (self.counts.len() < MAX_ROWS || self.counts.contains_key(&own));
            let (latest, counts) =
                self.counts.entry(if has_row { own } else { Owner::Everyone }).or_default();
            *latest = *thread;
            counts[usize::from(in_kernel)] += 1;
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
        let observed = window.end - window.start - std::mem::take(&mut self.stopped);
        if self.counts.is_empty() {
            context.report(Report::Remark(
                "no thread in scope was running at a sample in this window".into(),
            ));
        }
        for (owner, (thread, counts)) in std::mem::take(&mut self.counts) {
            let (names, cpu, thread): (&[Column], _, _) = match owner {
                Owner::Everyone => (&[], None, None),
                Owner::Cpu(cpu) => (
                    &[const { Column::label("cpu").titled("cpu").formatted(Format::Number) }],
                    Some(cpu),
                    None,
                ),
                Owner::Thread(_) => (&[THREAD, PID, COMM], None, Some(thread)),
            };
            let [user_ns, system_ns] = counts.map(|samples| self.time_of(samples));
            let [user_percent, system_percent] =
                [user_ns, system_ns].map(|time| 100.0 * time.0 as f64 / observed.0.max(1) as f64);
            let row = UtilizationRow {
                cpu,
                thread,
                user_percent,
                system_percent,
                user_ns,
                system_ns,
                window,
            };
            context.report(Report::Row(Row::of(
                TABLE.with_columns(&[names, &FIGURES].concat()),
                &row,
            )?));
        }
        let sentence = self.interruptions.end_window(window, context)?;
        sentence.into_iter().for_each(|sentence| context.report(Report::Remark(sentence)));
        Ok(())
    }
}
