//! `hrcount`: how many events fell in each short period. It goes by each event's own time.

use std::collections::BTreeMap;

use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, ColumnType, Format, Metric, Report, Row, RowType};
use prof_core::select::{EventList, Selection};
use prof_core::{
    Batch, Context, Cpu, Device, Error, Gap, GapCause, Nanos, Outcome, Producers, Setup, Thread,
    TypedTime, Window, sched,
};
use serde::Serialize;

use crate::chosen::{self, EVENTS_HELP, Forwarder};
use crate::columns::{COMM, PID, THREAD, WINDOW};
use crate::threshold;

prof_core::register_profiler!("hrcount", Options => HrCount);

/// In one window, for one row and for all.
const MAX_PERIODS: u64 = 10_000;
const MAX_CELLS: usize = 10_000_000;

/// Count events in each short period, to show bursts and lulls
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof hrcount -e sched:sched_switch --period 50ms -i 1s            twenty counts, every second
  prof hrcount -e sched:sched_wakeup --period 1ms -i 20ms --perins  each millisecond, on each CPU")]
struct Options {
    #[arg(short, long = "event", value_name = "EVENTS", required = true, help = EVENTS_HELP)]
    events: Vec<EventList>,

    /// The length of a period. By default it is the whole window (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = |text: &str| threshold::parse_at_least(text, Nanos::micros(1)))]
    period: Option<TypedTime>,

    /// Give each CPU its own rows, or each thread if the scope is not the whole system
    #[arg(long)]
    perins: bool,
}

/// A list of counts, one for each period. It is null for one that lost events.
pub(crate) const COUNTS: Column =
    Column::new("counts", ColumnType::Record).titled("in each period");
static TABLE: RowType = RowType::table("counts", &[]).primary().with_metrics(Metric::Counter);

#[derive(Serialize)]
struct CountsRow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Cpu>,
    #[serde(flatten)]
    thread: Option<Thread>,
    event: &'a str,
    count: u64,
    most: u64,
    counts: Vec<Option<u64>>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Default)]
struct Counts {
    thread: Thread,
    total: u64,
    periods: Vec<u64>,
}

#[derive(Default)]
struct HrCount {
    options: Options,
    selection: Selection,
    forwards: Option<Forwarder>,
    identities: Identities,
    whole_system: bool,
    window_start: Nanos,
    rows: BTreeMap<(Option<Cpu>, Option<Serial>, usize), Counts>,
    cells: usize,
    /// Those that reach into this window.
    gaps: Vec<Gap>,
    is_cut_short: bool,
    has_seen_any: bool,
}

impl From<Options> for HrCount {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

impl HrCount {
    /// A period includes its end, as a window does.
    fn period_of(&self, time: Nanos) -> u64 {
        self.options
            .period
            .map_or(0, |period| (time - self.window_start - Nanos(1)).0 / period.span.0)
    }

    fn row_type(&self) -> &'static RowType {
        let owner: &[Column] = match (self.options.perins, self.whole_system) {
            (false, _) => &[],
            (true, true) => {
                &[const { Column::label("cpu").titled("cpu").formatted(Format::Number) }]
            }
            (true, false) => &[THREAD, PID, COMM],
        };
        let rest = [
            Column::label("event").titled("event"),
            Column::count("count").titled("count"),
            Column::id("most").titled("most"),
            COUNTS,
            WINDOW,
        ];
        TABLE.with_columns(&[owner, &rest].concat())
    }
}

impl Device for HrCount {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.selection = Selection::new(&self.options.events, None, false, setup)?;
        self.forwards = Forwarder::plan(&self.selection, setup)?;
        self.whole_system = setup.whole_system();
        setup.want(sched::ENTER);
        Ok(())
    }

    fn enabled(&mut self, context: &mut Context) -> Outcome {
        self.window_start = context.now();
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if let Some(forwarder) = &self.forwards {
            forwarder.pass_all(&mut self.selection, batch, context);
            return Ok(());
        }
        let mut matches = Vec::new();
        for event in batch.events() {
            self.identities.see(batch, event);
            self.selection.choose(batch, event, context, &mut matches);
            for &selector in &matches {
                let (thread, period) =
                    (self.identities.of(event.thread, context), self.period_of(event.time));
                let cpu = (self.options.perins && self.whole_system).then_some(event.cpu);
                let serial = (self.options.perins && !self.whole_system).then_some(thread.serial);
                let row = self.rows.entry((cpu, serial, selector)).or_default();
                (row.thread, row.total, self.has_seen_any) = (*thread, row.total + 1, true);
                if period < MAX_PERIODS {
                    let added = (period as usize + 1).saturating_sub(row.periods.len());
                    row.periods.resize(row.periods.len() + added, 0);
                    row.periods[period as usize] += 1;
                    self.cells += added;
                }
            }
            if self.cells > MAX_CELLS {
                return Err(Error::new(format!(
                    "a window can have at most {MAX_CELLS} counts; give a shorter -i or a longer --period"
                )));
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.gaps
            .extend((gap.cause == GapCause::Traced || gap.cause.hides_threads()).then_some(*gap));
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.forwards.is_some() {
            return Ok(());
        }
        let periods = self.period_of(window.end) + 1;
        if periods > MAX_PERIODS && !std::mem::replace(&mut self.is_cut_short, true) {
            context.report(Report::Note(format!(
                "only the first {MAX_PERIODS} periods of a window are listed; give a shorter -i"
            )));
        }
        if !self.options.perins {
            (0..self.selection.selectors().len())
                .for_each(|selector| _ = self.rows.entry((None, None, selector)).or_default());
        }
        context.report(Report::Heading(window, None));
        for ((cpu, serial, selector), Counts { thread, total, periods: mut own }) in
            std::mem::take(&mut self.rows)
        {
            own.resize(periods.min(MAX_PERIODS) as usize, 0);
            let (most, mut counts) =
                (own.iter().copied().max().unwrap_or(0), Vec::from_iter(own.into_iter().map(Some)));
            for gap in self
                .gaps
                .iter()
                .filter(|gap| cpu.zip(gap.cpu).is_none_or(|(own, other)| own == other))
            {
                let [first, last] = [gap.start, gap.end].map(|time| self.period_of(time) as usize);
                counts
                    .iter_mut()
                    .take(last.saturating_add(1))
                    .skip(first)
                    .for_each(|count| *count = None);
            }
            let event = &self.selection.selectors()[selector].event_type.label;
            let row = CountsRow {
                cpu,
                thread: serial.map(|_| thread),
                event,
                count: total,
                most,
                counts,
                window,
            };
            context.report(Report::Row(Row::of(self.row_type(), &row)?));
        }
        self.gaps.retain(|gap| gap.end > window.end);
        (self.window_start, self.cells) = (window.end, 0);
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if !self.has_seen_any && self.forwards.is_none() {
            chosen::say_none_happened(context);
        }
        Ok(())
    }
}
