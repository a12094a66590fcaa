//! `stat`: how often events happened. The kernel counts them, and only the totals come here.

mod counter;

use prof_core::report::{Report, Row};
use prof_core::source::Origin;
use prof_core::{
    Batch, Context, Device, Error, Extent, FieldType, Gap, Kind, Nanos, Outcome, Schema, Setup,
    TypedTime, Window,
};

use crate::hrcount::COUNTS;
use crate::threshold;
use counter::{Counter, Status, TABLE};

prof_core::register_profiler!("stat", Options => Stat, count_schema());

/// Count software events, tracepoints and hardware events
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof stat -- make                                   CPU time, switches, faults and cycles
  prof stat -e 'syscalls:sys_enter_*read*' -p 1234    each kind of read by one process
  prof stat -e context-switches -i 1000               the whole machine, once a second")]
struct Options {
    /// The events to count, separated by commas
    ///
    /// Give perf's name for a software or hardware event, such as task-clock, page-faults or
    /// cycles, or a tracepoint as system:event. A tracepoint may be a glob, and may have a filter,
    /// as in sched:sched_switch/prev_pid==1/. The default is the set that `perf stat` counts.
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,

    /// Also list the count in each period of this length. -i must be a multiple of it
    #[arg(long, value_name = "TIME", value_parser = |text: &str| threshold::parse_at_least(text, Nanos::millis(10)))]
    period: Option<TypedTime>,
}

fn count_schema() -> Schema {
    Schema::new(
        "stat:count",
        &[("count", 0, FieldType::U64), ("event", 8, FieldType::Text(Extent::Rest))],
    )
}

/// perf has two names for each of these, and a recording only the one that it was made with.
const SYNONYMS: [[&str; 2]; 5] = [
    ["context-switches", "cs"],
    ["cpu-migrations", "migrations"],
    ["page-faults", "faults"],
    ["cycles", "cpu-cycles"],
    ["branches", "branch-instructions"],
];

fn find(name: &str, setup: &mut Setup) -> Result<Vec<(Kind, Schema)>, Error> {
    let origin = |name: &str| Origin::Totals { facility: "counters".into(), name: name.into() };
    setup.find(&origin(name)).or_else(|error| {
        let mut synonyms = SYNONYMS.iter().filter(|pair| pair.contains(&name)).flatten();
        synonyms.find_map(|synonym| setup.find(&origin(synonym)).ok()).ok_or(error)
    })
}

/// A reading may run past its window's end by a tenth of the window, or by this, without a note.
const MAX_OVERRUN: Nanos = Nanos::millis(25);
/// For a short window it is half of the window, or this.
const MIN_TOLERANCE: Nanos = Nanos::millis(5);
/// A report comes after this many periods, if not sooner.
const MAX_PERIODS: usize = 10_000;

#[derive(Default)]
struct Stat {
    options: Options,
    counters: Vec<Counter>,
    /// As a producer it passes each reading on, and reports nothing.
    forwards: Option<Kind>,
    /// With `--period` the run's windows are periods. This is the user's `-i`, and when the report began.
    report_length: Option<Nanos>,
    report_start: Option<Nanos>,
    stopped: Nanos,
    /// The end of the latest reading's period.
    read_until: Nanos,
    has_noted_overrun: bool,
}

impl From<Options> for Stat {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

/// Splits a list at the commas that are not in a filter.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut in_filter, mut quote) = (false, None);
    let is_separator = move |c: char| {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (None, '/') => in_filter = !in_filter,
            (Some(open), _) if c == open => quote = None,
            _ => {}
        }
        c == ',' && !in_filter && quote.is_none()
    };
    list.split(is_separator).map(str::trim)
}

impl Device for Stat {
    fn init(&mut self, setup: &mut Setup) -> Outcome {
        self.forwards = setup.is_producer().then(|| setup.emits(count_schema())).transpose()?;
        if setup.take_event_limit().is_some() {
            return Err(Error::new(
                "-N does not apply, because the kernel does the counting; use -d",
            ));
        }
        if let Some(TypedTime { span: period, .. }) = self.options.period {
            self.report_length = setup.shorten_windows(period)?;
            if self.report_length.is_some_and(|length| length.0 % period.0 != 0) {
                return Err(Error::new("-i must be a multiple of --period"));
            }
        }
        let lists = &self.options.events;
        // That is the usual set on a live kernel, and every counter that a recording has.
        let usual = lists.is_empty().then_some("*");
        for name in lists.iter().flat_map(|list| split(list)).chain(usual) {
            for (kind, schema) in find(name, setup)? {
                if self.counters.iter().all(|known| known.kind != kind) {
                    setup.want(kind);
                    self.counters.push(Counter::new(kind, &schema)?);
                }
            }
        }
        Ok(())
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        for event in batch.events() {
            let Some(counter) = self.counters.iter_mut().find(|one| one.kind == event.kind) else {
                continue;
            };
            let (reading, period) = counter.add(batch.bytes(event)).ok_or_else(|| {
                Error::new(format!("cannot understand a reading of {}", counter.name))
            })?;
            counter.in_period.add(reading);
            self.read_until = self.read_until.max(event.time + period);
            if let Some((kind, count @ 1..)) = self.forwards.zip(reading.scaled()) {
                context.emit_like(
                    event,
                    kind,
                    &[&count.to_ne_bytes(), counter.name.as_bytes()].concat(),
                );
            }
        }
        Ok(())
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.stopped += gap.stopped_time();
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.note_overrun(window, context);
        let Some(window) = self.end_period(window, context) else { return Ok(()) };
        let watched = window.end - window.start - std::mem::take(&mut self.stopped);
        let with_counts = || TABLE.with_columns(&[TABLE.columns(), &[COUNTS]].concat());
        let row_type = self.options.period.map_or(&TABLE, |_| with_counts());
        let rows: Vec<_> =
            self.counters.iter().map(|counter| counter.row(window, watched)).collect();
        if self.forwards.is_none() {
            context.report(Report::Heading(window, None));
            for row in &rows {
                context.report(Report::Row(Row::of(row_type, row)?));
            }
        }
        let statuses: Vec<_> = rows.iter().map(|row| row.status).collect();
        self.explain(&statuses, context);
        self.counters
            .iter_mut()
            .for_each(|counter| (counter.total, counter.periods) = Default::default());
        Ok(())
    }
}

impl Stat {
    /// Gives the time that a report must now cover, if one is due.
    fn end_period(&mut self, period: Window, context: &Context) -> Option<Window> {
        if self.options.period.is_none() {
            return Some(period);
        }
        for counter in &mut self.counters {
            let is_counted =
                !matches!(counter.status, Some(Status::NotSupported | Status::NotPermitted));
            counter
                .periods
                .push(std::mem::take(&mut counter.in_period).scaled().filter(|_| is_counted));
        }
        let start = *self.report_start.get_or_insert(period.start);
        let is_full = self.counters.first().is_some_and(|first| first.periods.len() >= MAX_PERIODS);
        let is_due = is_full
            || !context.may_have_more_windows()
            || self.report_length.is_some_and(|length| period.end - start >= length);
        self.report_start.take_if(|_| is_due).map(|start| Window { start, ..period })
    }

    fn note_overrun(&mut self, window: Window, context: &mut Context) {
        let length = window.end - window.start;
        let tolerance =
            MAX_OVERRUN.clamp(Nanos(length.0 / 10), Nanos(length.0 / 2).max(MIN_TOLERANCE));
        let overruns = self.read_until - window.end > tolerance;
        if overruns
            && self.forwards.is_none()
            && !std::mem::replace(&mut self.has_noted_overrun, true)
        {
            context.report(Report::Note(
                "a window ended between two readings of the counters, so it includes some later \
                 events; with a recording, make -i and -d multiples of 100 ms"
                    .into(),
            ));
        }
    }

    /// Gives one note for each status that is new to some counters.
    fn explain(&mut self, statuses: &[Status], context: &mut Context) {
        let mut notes: Vec<(&str, Vec<&str>)> = Vec::new();
        for (counter, status) in self.counters.iter_mut().zip(statuses) {
            let Some(text) = status.explanation().filter(|_| counter.explained != *status) else {
                continue;
            };
            counter.explained = *status;
            match notes.iter_mut().find(|(known, _)| *known == text) {
                Some((_, names)) => names.push(&counter.name),
                None => notes.push((text, vec![&counter.name])),
            }
        }
        for (text, names) in notes {
            context.report(Report::Note(format!("{text}: {}", names.join(", "))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_may_hold_commas_and_quoted_slashes() {
        let found: Vec<_> = split(r#"cs, a:b/x=="/,"||y==1,2/,c:*"#).collect();
        assert_eq!(found, ["cs", r#"a:b/x=="/,"||y==1,2/"#, "c:*"]);
    }
}
