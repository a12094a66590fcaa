//! What the profilers of latency have in common. Each says what starts and ends a span; this
//! splits spans by state, sums them up, and prints the long ones with what happened within them.

mod detail;
mod history;
mod pair;
mod rows;
mod split;
mod syscall;

use prof_core::identity::{Identities, Identity};
use prof_core::report::Report;
use prof_core::select::{Attribute, EventList, Manner, Scalar, Selection};
use prof_core::{
    Batch, Context, Cpu, Error, Event, Filter, Gap, GapCause, Histogram, Kind, Nanos, Outcome,
    Payload, Schema, Setup, ThreadId, TypedTime, Window, sched,
};

use crate::chosen;
use crate::heat::{Heat, HeatOption};
use crate::stacks::StackOptions;
use crate::threshold;
use detail::{Detail, Word, WordParser};
use history::{History, Outlier};
pub(crate) use pair::{Pair, Path};
pub(crate) use rows::{Form, Label};
use rows::{Owner, Table};
use split::{ByState, Split};
pub(crate) use syscall::Syscall;

// A doc comment here would replace each profiler's own help.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("limit").args(["than", "only_than", "lower"]).multiple(true))]
pub(crate) struct LatencyOptions {
    /// Print each pair, call or delay that takes longer than this (a bare number is nanoseconds)
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// The same, and report only the windows that have one
    #[arg(long, value_name = "TIME", value_parser = threshold::parse, conflicts_with = "than")]
    only_than: Option<TypedTime>,

    /// Print each that takes less than this
    #[arg(long, value_name = "TIME", value_parser = threshold::parse)]
    lower: Option<TypedTime>,

    /// With --than, list the events in between: all, or those of the same CPU, process, thread or key. The list can also have -TIME and +TIME, for events before and after; 1 or 2, to compare only with the start or the end; and hide<TIME, to thin out events that are closer together
    #[arg(long, value_parser = WordParser, value_name = "WHICH", requires = "limit", num_args = 0..=1, value_delimiter = ',', require_equals = true, default_missing_value = "all")]
    detail: Vec<Word>,

    /// Give each key, or each thread, its own rows
    #[arg(long)]
    pub(crate) perins: bool,

    #[command(flatten)]
    heatmap: HeatOption,
}

impl LatencyOptions {
    /// Whether a span of this length is printed, if any are.
    #[inline]
    fn picks(&self, length: Nanos) -> Option<bool> {
        let is_long = self.than.or(self.only_than).map(|than| length > than.span);
        is_long.max(self.lower.map(|lower| length < lower.span))
    }
}

/// Where a span began.
#[derive(Clone, Debug)]
pub(crate) struct Start {
    pub(crate) time: Nanos,
    pub(crate) id: ThreadId,
    cpu: Cpu,
    pub(crate) thread: Identity,
    so_far: Option<ByState>,
}

/// A span that has ended.
pub(crate) struct Span {
    pub(crate) start: Start,
    pub(crate) label: Label,
    /// `None` if spans go by thread.
    pub(crate) key: Option<Scalar>,
    pub(crate) failed: bool,
}

#[derive(Default)]
pub(crate) struct Latency {
    pub(crate) selection: Selection,
    options: LatencyOptions,
    identities: Identities,
    split: Option<Split>,
    history: Option<History>,
    table: Table,
    heat: Heat<Label>,
    /// Whether a span has been printed in this window.
    has_outlier: bool,
    has_reported: bool,
    /// As a producer it emits spans of this kind, and reports nothing.
    emits: Option<Kind>,
    /// A span that starts before this touches a gap.
    blind_until: Nanos,
    /// In this window, the starts that were given up.
    unmatched: u64,
    spans: u64,
    /// `-N`.
    limit: u64,
}

impl Latency {
    pub(crate) fn new(
        form: Form,
        event: Schema,
        options: &LatencyOptions,
        lists: &[EventList],
        key: Option<&str>,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        threshold::note_if_bare(options.than, setup);
        let attributes: &[_] = match form {
            Form::Pairs => &[Attribute::Key, Attribute::PrintKey, Attribute::Role],
            Form::Nested => &[Attribute::Key, Attribute::PrintKey],
            Form::Syscalls | Form::RunDelays => &[Attribute::Key],
        };
        let selection =
            Selection::in_manner(lists, Manner { key, attributes, ..Manner::default() }, setup)?;
        [sched::ENTER, sched::LEAVE].into_iter().for_each(|kind| setup.want(kind));
        Ok(Self {
            split: (form != Form::RunDelays).then(|| Split::new(&selection, setup)).flatten(),
            history: (!options.detail.is_empty())
                .then(|| History::new(Detail::of(&options.detail))),
            heat: Heat::plan(&options.heatmap, setup),
            table: Table::new(form),
            selection,
            options: options.clone(),
            emits: setup.is_producer().then(|| setup.emits(event)).transpose()?,
            limit: setup.take_event_limit().unwrap_or(u64::MAX),
            ..Self::default()
        })
    }

    /// Events with the `stack` attribute get both parts of it.
    pub(crate) fn filter() -> Filter {
        StackOptions::default().filter()
    }

    /// Whether one distribution for each label is all that is asked for.
    pub(crate) fn needs_only_totals(&self) -> bool {
        let LatencyOptions { perins, heatmap, .. } = &self.options;
        self.options.picks(Nanos(0)).is_none()
            && !perins
            && !heatmap.is_given()
            && self.emits.is_none()
    }

    /// Takes spans that the source has counted.
    pub(crate) fn add_counted(&mut self, label: Label, lengths: &Histogram) {
        self.spans += lengths.count();
        self.table.add_counted(label, lengths);
    }

    /// Takes note of any event, and puts the selectors that chose it in `matches`.
    #[inline]
    pub(crate) fn see(
        &mut self,
        batch: Batch,
        event: &Event,
        context: &Context,
        matches: &mut Vec<usize>,
    ) {
        self.identities.see(batch, event);
        self.selection.choose(batch, event, context, matches);
        if let Some(split) = &mut self.split {
            split.see(batch, event);
        }
        if let Some((history, &index)) = self.history.as_mut().zip(matches.first()) {
            let thread = self.identities.of(event.thread, context);
            history.add(index, &self.selection.selectors()[index], thread, batch, event, context);
        }
    }

    /// The value of a selector's key for an event, or else the event's CPU.
    #[inline]
    pub(crate) fn key(
        &self,
        selector: usize,
        batch: Batch,
        event: &Event,
        context: &Context,
    ) -> Option<Scalar> {
        let thread = context.thread(event.thread);
        self.selection.selectors()[selector]
            .key_of(&chosen::subject(batch, event, &thread, context))
    }

    pub(crate) fn has_key(&self, selector: usize) -> bool {
        self.selection.selectors()[selector].expression(Attribute::Key).is_some()
    }

    /// Starts a span at an event, or at an earlier `time` if spans are not split by state.
    #[inline]
    pub(crate) fn start(&mut self, event: &Event, time: Nanos, context: &Context) -> Start {
        let so_far = self.split.as_mut().map(|split| split.up_to(event.thread, event));
        Start {
            time,
            id: event.thread,
            cpu: event.cpu,
            thread: self.identities.of(event.thread, context),
            so_far,
        }
    }

    /// Counts a start that no end will match.
    pub(crate) fn give_up(&mut self, starts: usize) {
        self.unmatched += starts as u64;
    }

    /// Ends a span at an event. A producer emits it, with these `fields`.
    #[inline]
    pub(crate) fn end<P: Payload>(
        &mut self,
        mut span: Span,
        fields: impl FnOnce() -> P,
        event: &Event,
        context: &mut Context,
    ) -> Outcome {
        if self.spans == self.limit {
            return Ok(());
        }
        if span.start.time < self.blind_until {
            self.unmatched += 1;
            return Ok(());
        }
        self.spans += 1;
        if self.spans == self.limit {
            context.close();
        }
        let window = Window { start: span.start.time, end: event.time };
        let is_long = self.options.picks(window.end - window.start);
        if let Some(kind) = self.emits {
            if is_long.unwrap_or(true) {
                context.emit_like(event, kind, bytemuck::bytes_of(&fields()));
            }
            return Ok(());
        }
        if span.start.id == event.thread {
            span.start.thread.thread = context.thread(event.thread);
        }
        let states = self.split.as_mut().zip(span.start.so_far).map(|(split, before)| {
            split.up_to(span.start.id, event).since(&before, window.end - window.start)
        });
        if is_long == Some(true) {
            self.has_outlier = true;
            let row = self.table.outlier(&span, window, states, &self.selection, context)?;
            match &mut self.history {
                Some(history) => {
                    let ends = [
                        (span.start.thread, span.start.cpu),
                        (self.identities.of(event.thread, context), event.cpu),
                    ];
                    history.explain(
                        Outlier { row, window, ends, key: span.key.clone() },
                        &self.selection,
                        context,
                    )?
                }
                None => context.report(Report::Row(row)),
            }
        }
        self.heat.add(span.label, event.time, (window.end - window.start).0);
        let owner =
            if self.options.perins { Owner::of(&span, &self.selection) } else { Owner::Everyone };
        self.table.add(span, window.end - window.start, states, owner);
        Ok(())
    }

    /// Forgets a thread. It comes last, since a span may end as its thread does.
    pub(crate) fn after(&mut self, event: &Event) {
        if let Some(split) = self.split.as_mut().filter(|_| event.kind == sched::LEAVE) {
            split.forget(event.thread);
        }
    }

    /// Prints the spans that have waited for the events after them.
    pub(crate) fn catch_up(&mut self, context: &mut Context) -> Outcome {
        self.history
            .iter_mut()
            .try_for_each(|history| history.report_due(context.now(), &self.selection, context))
    }

    /// Returns whether spans may have lost their ends.
    pub(crate) fn lost(&mut self, gap: &Gap) -> bool {
        // A switch that the kernel did not trace ends no span, and is unknown time in a split.
        let is_blind = gap.cause == GapCause::Traced || gap.cause.hides_threads();
        if is_blind {
            self.blind_until = self.blind_until.max(gap.end + Nanos(1));
        }
        is_blind
    }

    /// `open` starts are still waiting for their end.
    pub(crate) fn interval(
        &mut self,
        window: Window,
        open: usize,
        context: &mut Context,
    ) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        self.catch_up(context)?;
        self.heat.cover(window);
        if !std::mem::take(&mut self.has_outlier) && self.options.only_than.is_some() {
            (self.table, self.unmatched) = (Table::new(self.table.form), 0);
            return Ok(());
        }
        self.has_reported = true;
        context.report(Report::Heading(window, None));
        self.table.report(window, &self.selection, context)?;
        rows::report_unmatched(window, std::mem::take(&mut self.unmatched), open, context)
    }

    /// `reason` is the likely one for an empty result.
    pub(crate) fn deinit(&mut self, reason: &str, context: &mut Context) -> Outcome {
        self.history
            .iter_mut()
            .try_for_each(|history| history.report_due(Nanos::NEVER, &self.selection, context))?;
        if context.has_run() && self.emits.is_none() {
            match self.spans {
                0 => context.report(Report::Note(reason.into())),
                all if !self.has_reported => context
                    .report(Report::Note(format!("none of {all} took longer than --only-than"))),
                _ => {}
            }
        }
        self.heat.finish(|label| label.title(&self.selection), context);
        Ok(())
    }
}
