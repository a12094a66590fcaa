//! `irq-off`: stretches in which a CPU took no interrupts.

use std::cmp::Reverse;

use prof_core::report::{Column, Format, Measure, Report, Row, RowType, StackFields};
use prof_core::source::Origin;
use prof_core::stack::Frame;
use prof_core::{
    Batch, Context, Cpu, Device, Distribution, FieldType, Filter, Gap, Kind, Nanos, Outcome,
    Schema, Setup, Summary, Thread, Tid, TypedTime, Window,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::columns::{DISTRIBUTION, PID, WINDOW};
use crate::heat::{Heat, HeatOption};
use crate::stacks::{Flame, OTHERS, StackOptions, bounded, frames_or_placeholder};
use crate::threshold;

prof_core::register_profiler!("irq-off", Options => IrqOff, stretch_schema());

const LISTED: usize = 15;

/// Find stretches in which a CPU took no interrupts, and the code that ended them
///
/// A timer rings on each CPU once a period. One that is late was held off, so it arrives in the
/// code that turned interrupts on again. A stretch lasted at least as long as its timer was late,
/// and at most a period longer. If the place is `user` or `idle`, the whole CPU was stopped or
/// slow to wake, as by a hypervisor or firmware.
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof irq-off -d 10                   every stretch, by the function that ended it
  prof irq-off --than 5ms -g -d 60     each long one, with its stack")]
struct Options {
    /// The time between timers. Shorter stretches can be missed (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", default_value = "1ms", value_parser = |text: &str| threshold::parse_at_least(text, Nanos::micros(100)))]
    period: TypedTime,

    /// Print each stretch whose timer was later than this (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// Leave out stretches that ended in user code
    #[arg(long)]
    exclude_user: bool,

    /// Give each CPU its own rows
    #[arg(long)]
    perins: bool,

    #[command(flatten)]
    heatmap: HeatOption,

    #[command(flatten)]
    stacks: StackOptions,
}

fn stretch_schema() -> Schema {
    Schema::new("irq-off:stretch", &[("duration", 0, FieldType::U64)])
}

const COLUMNS: [Column; 5] = [
    Column::label("cpu").titled("cpu").formatted(Format::Number),
    Column::label("place").titled("place"),
    Column::label("function").titled("function"),
    DISTRIBUTION,
    WINDOW,
];
static BY_CPU: RowType = RowType::table("irq_off", &COLUMNS).primary();
static TOTALS: RowType = RowType::table("irq_off", COLUMNS.split_at(1).1).primary();
static LONG: RowType = RowType::sentence(
    "long_irq_off",
    &[
        Column::label("cpu").titled("cpu"),
        Column::duration("duration_ns").titled(" took no interrupt for at least "),
        Column::comm("comm").titled(", in "),
        Column::id("tid").titled("["),
        Column::label("place").titled("] "),
        Column::label("function").titled(" ").optional(),
        Column::stack("").titled("stack").optional(),
        PID,
        WINDOW,
    ],
);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
struct Site {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Cpu>,
    place: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
}

#[derive(Serialize)]
struct SiteRow {
    #[serde(flatten)]
    site: Site,
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct LongRow<'a> {
    #[serde(flatten)]
    site: Site,
    duration_ns: Nanos,
    #[serde(flatten)]
    thread: Thread,
    #[serde(flatten)]
    stack: Option<StackFields<'a>>,
    #[serde(flatten)]
    window: Window,
}

struct IrqOff {
    options: Options,
    emits: Option<Kind>,
    sites: FxHashMap<Site, Distribution>,
    heat: Heat<&'static str>,
    flame: Option<Flame>,
    /// A timer that was lost makes the next look late.
    blind_until: Nanos,
}

impl From<Options> for IrqOff {
    fn from(options: Options) -> Self {
        let (emits, sites, heat, flame, blind_until) = Default::default();
        Self { options, emits, sites, heat, flame, blind_until }
    }
}

/// Where the timer arrived, and the function, unless all that does is turn interrupts on.
fn locate(thread: &Thread, frames: &[Frame]) -> (&'static str, Option<String>) {
    let kernel = &frames[..Frame::count_kernel(frames)];
    let is_helper = |frame: &&Frame| {
        ["unlock_irq", "local_irq_", "rq_unlock"].iter().any(|part| frame.name.contains(part))
    };
    let is_halt =
        |frame: &Frame| ["halt", "idle", "mwait"].iter().any(|part| frame.name.contains(part));
    match kernel.iter().find(|frame| !is_helper(frame)).or(kernel.first()) {
        None => ("user", None),
        Some(frame) if thread.tid == Tid(0) && is_halt(frame) => ("idle", None),
        Some(frame) => ("kernel", Some(frame.name.to_string())),
    }
}

impl Device for IrqOff {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        threshold::note_if_bare(self.options.than, setup);
        let origin = Origin::Events {
            facility: "timers".into(),
            name: format!("late@{}", self.options.period.span.0),
        };
        setup
            .find(&origin)?
            .into_iter()
            .for_each(|(kind, _)| setup.want_narrowed(kind, None, true));
        self.emits = setup.is_producer().then(|| setup.emits(stretch_schema())).transpose()?;
        self.heat = Heat::plan(&self.options.heatmap, setup);
        self.flame = Flame::plan(&self.options.stacks, Measure::Waiting, setup);
        Ok(())
    }

    fn filter(&self) -> Filter {
        let mut filter = self.options.stacks.filter();
        filter.stacks.user &= self.options.stacks.wanted();
        filter.stacks.kernel = true;
        filter
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let Options { period, than, exclude_user, perins, ref stacks, .. } = self.options;
        for event in batch.events() {
            let Some(late) = batch.payload::<Nanos>(event) else { continue };
            let frames = frames_or_placeholder(context.stack(event.stack).as_ref(), context);
            let thread = context.thread(event.thread);
            let (place, function) = locate(&thread, &frames);
            if event.time - late - period.span < self.blind_until || exclude_user && place == "user"
            {
                continue;
            }
            let is_long = than.map(|than| late > than.span);
            if let Some(kind) = self.emits {
                if is_long != Some(false) {
                    context.emit_like(event, kind, batch.bytes(event));
                }
                continue;
            }
            let site = Site { cpu: Some(event.cpu), place, function };
            if is_long == Some(true) {
                let (stack, window) = (
                    stacks.wanted().then_some(StackFields(&frames)),
                    Window { start: event.time - late, end: event.time },
                );
                let row = LongRow { site: site.clone(), duration_ns: late, thread, stack, window };
                context.report(Report::Row(Row::of(&LONG, &row)?.at(event.time)));
            }
            let cpu = site.cpu.filter(|_| perins);
            bounded(&mut self.sites, Site { cpu, ..site }, || Site {
                cpu,
                place,
                function: Some(OTHERS.into()),
            })
            .add(late);
            self.heat.add(place, event.time, late.0);
            self.flame.iter_mut().for_each(|flame| flame.add(thread.comm, &frames, None, late.0));
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        if gap.cause == prof_core::GapCause::Traced || gap.cause.hides_threads() {
            self.blind_until = self.blind_until.max(gap.end);
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        self.heat.cover(window);
        context.report(Report::Heading(window, None));
        let mut rows: Vec<_> = self
            .sites
            .drain()
            .filter_map(|(site, all)| Some(SiteRow { site, summary: all.summary()?, window }))
            .collect();
        rows.sort_by_cached_key(|row| (Reverse(row.summary.total()), row.site.clone()));
        if rows.is_empty() {
            context
                .report(Report::Remark("no timer was more than 100 us late in this window".into()));
        }
        for (rank, row) in rows.iter().enumerate() {
            let row = Row::of(if self.options.perins { &BY_CPU } else { &TOTALS }, row)?;
            context.report(Report::Row(row.shown_in_text(rank < LISTED)));
        }
        if let unlisted @ 1.. = rows.len().saturating_sub(LISTED) {
            context.report(Report::Remark(format!("and {unlisted} more, which JSON has")));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        self.heat.finish(|place| format!("late timers: {place}"), context);
        Flame::finish(self.flame.take(), context);
        Ok(())
    }
}
