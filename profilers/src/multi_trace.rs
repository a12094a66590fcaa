//! `multi-trace`: the time between events that have the same key.

use prof_core::report::{Column, Report, Row, RowType};
use prof_core::select::{Attribute, EventList, Operand, Scalar, Selector};
use prof_core::stay::Stay;
use prof_core::{
    Batch, Context, Device, Error, Event, Filter, Gap, Nanos, Outcome, Producers, Setup, Thread,
    Window, sched,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::chosen;
use crate::columns::PID;
use crate::latency::{Form, Label, Latency, LatencyOptions, Pair, Span, Start};

prof_core::register_profiler!("multi-trace", Options => MultiTrace, Pair::schema(EVENT));

const EVENT: &str = "multi-trace:pair";
/// How many starts with no end `--impl pair` lists in text.
const LISTED: usize = 100;
/// When this many starts are waiting for their end, the older half is given up.
const MAX_OPEN: usize = 131_072;

/// Show the time from one event to another, paired by a key
///
/// Each -e is one step. An event of one step starts a pair, and the next event of the following
/// step with the same key ends it. With task-state among the events, every pair
/// is split by what its thread was doing.
#[derive(Clone, Debug, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof multi-trace -e irq:softirq_entry -e irq:softirq_exit -d 5
  prof multi-trace -e syscalls:sys_enter_fsync -e 'syscalls:sys_exit_fsync,task-state' \\
      -k common_pid --than 1ms --detail=sametid -- sync /tmp")]
struct Options {
    /// The events of one step. Give -e once for each step, and at least twice
    #[arg(short, long = "event", value_name = "EVENTS", required = true)]
    events: Vec<EventList>,

    /// The field or expression by which events are paired, unless they have key=. By default it is the CPU
    #[arg(short, long, value_name = "FIELD")]
    key: Option<String>,

    /// Let the first step follow the last. With one -e, that gives the time between its events
    #[arg(long)]
    cycle: bool,

    /// With pair, also list the starts that have had no end when the run ends
    #[arg(long = "impl", value_name = "NAME", default_value = "delay", value_parser = ["delay", "pair"])]
    implementation: String,

    #[command(flatten)]
    latency: LatencyOptions,
}

static UNPAIRED: RowType = RowType::sentence(
    "unpaired",
    &[
        Column::comm("comm").shown(),
        Column::id("tid").titled("["),
        Column::label("from").titled("] "),
        Column::id("key").titled(", key "),
        Column::duration("duration_ns").titled(", has had no end for "),
        Column::time("start_ns"),
        PID,
    ],
);

#[derive(Serialize)]
struct UnpairedRow<'a> {
    #[serde(flatten)]
    thread: Thread,
    from: &'a str,
    key: &'a Scalar,
    duration_ns: Nanos,
    start_ns: Nanos,
}

struct MultiTrace {
    options: Options,
    latency: Latency,
    /// By step and key: the selector that started it, and the start.
    open: FxHashMap<(usize, Scalar), (usize, Start)>,
    steps: usize,
}

impl From<Options> for MultiTrace {
    fn from(options: Options) -> Self {
        Self { options, latency: Latency::default(), open: FxHashMap::default(), steps: 0 }
    }
}

impl Device for MultiTrace {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let Options { events, key, latency, cycle, .. } = &self.options;
        self.latency =
            Latency::new(Form::Pairs, Pair::schema(EVENT), latency, events, key.as_deref(), setup)?;
        // Beside other events, stays are there for the split: as ends, they would cut every pair short.
        let selectors = self.latency.selection.selectors().to_vec();
        let is_stay = |selector: &Selector| selector.event_type.schema.name == Stay::NAME;
        for (index, stay) in selectors.iter().enumerate().filter(|(_, selector)| is_stay(selector))
        {
            if selectors
                .iter()
                .any(|other| other.list == stay.list && !other.untraced && !is_stay(other))
            {
                self.latency.selection.untrace(index);
            }
        }
        let traced =
            || self.latency.selection.selectors().iter().filter(|selector| !selector.untraced);
        let steps = traced().map(|selector| selector.list + 1).max().unwrap_or(0);
        if steps < 2 - usize::from(*cycle)
            || (0..steps).any(|step| !traced().any(|selector| selector.list == step))
        {
            return Err(Error::new(
                "multi-trace needs -e at least twice, or --cycle, and each -e needs an event that is not marked untraced",
            ));
        }
        self.steps = steps;
        Ok(())
    }

    fn filter(&self) -> Filter {
        Latency::filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let mut matches = Vec::new();
        for event in batch.events() {
            self.latency.see(batch, event, context, &mut matches);
            matches.retain(|index| !self.latency.selection.selectors()[*index].untraced);
            // An event that is in two steps ends the earlier pair before it starts the next.
            for &index in matches.iter().rev() {
                let step = self.latency.selection.selectors()[index].list;
                let Some(key) = self.latency.key(index, batch, event, context) else { continue };
                let (cycle, [may_start, may_end]) =
                    (self.options.cycle, self.roles(index, batch, event, context));
                if let Some(before) =
                    step.checked_sub(1).or(cycle.then_some(self.steps - 1)).filter(|_| may_end)
                {
                    self.end(before, index, key.clone(), event, context)?;
                }
                if may_start && (cycle || step + 1 < self.steps) {
                    self.start(step, index, key, event, context);
                }
            }
            if event.kind == sched::LEAVE {
                self.forget_thread(event, context);
            }
            self.latency.after(event);
        }
        self.latency.catch_up(context)
    }

    fn lost(&mut self, gap: &Gap, _: &mut Context) -> Outcome {
        self.latency.lost(gap);
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        self.latency.interval(window, self.open.len(), context)
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if self.options.implementation == "pair" {
            self.report_unpaired(context)?;
        }
        self.latency.deinit(
            "no pair was found: the events did not happen in scope, or their keys differ (see -k)",
            context,
        )
    }
}

impl MultiTrace {
    /// Whether the event may start a pair, and whether it may end one.
    #[inline]
    fn roles(&self, selector: usize, batch: Batch, event: &Event, context: &Context) -> [bool; 2] {
        let Some(role) = self.latency.selection.selectors()[selector].expression(Attribute::Role)
        else {
            return [true; 2];
        };
        let bits = role
            .number(&chosen::subject(batch, event, &context.thread(event.thread), context))
            .unwrap_or(0);
        [1, 2].map(|bit| bits & bit != 0)
    }

    fn report_unpaired(&self, context: &mut Context) -> Outcome {
        let mut open: Vec<_> = self.open.iter().collect();
        open.sort_by_key(|(key, (_, start))| (start.time, *key));
        for (rank, ((_, key), (selector, start))) in open.iter().enumerate() {
            let from = &self.latency.selection.selectors()[*selector].event_type.label;
            let row = UnpairedRow {
                thread: *start.thread,
                from,
                key,
                duration_ns: context.now() - start.time,
                start_ns: start.time,
            };
            context.report(Report::Row(Row::of(&UNPAIRED, &row)?.shown_in_text(rank < LISTED)));
        }
        if let unlisted @ 1.. = open.len().saturating_sub(LISTED) {
            context.report(Report::Remark(format!("and {unlisted} later ones, which JSON has")));
        }
        Ok(())
    }

    fn start(
        &mut self,
        step: usize,
        selector: usize,
        key: Scalar,
        event: &Event,
        context: &Context,
    ) {
        if self.open.len() >= MAX_OPEN {
            let mut times: Vec<_> = self.open.values().map(|(_, start)| start.time).collect();
            let middle = *times.select_nth_unstable(MAX_OPEN / 2).1;
            self.latency
                .give_up(self.open.extract_if(|_, (_, start)| start.time <= middle).count());
        }
        let start = self.latency.start(event, event.time, context);
        let replaced = self.open.insert((step, key), (selector, start));
        self.latency.give_up(replaced.iter().count());
    }

    fn end(
        &mut self,
        step: usize,
        selector: usize,
        key: Scalar,
        event: &Event,
        context: &mut Context,
    ) -> Outcome {
        let Some(((_, key), (from, start))) = self.open.remove_entry(&(step, key)) else {
            return Ok(());
        };
        let pair = Pair::new(&start, event, Some(&key), step);
        let span =
            Span { start, label: Label::Selectors(from, selector), key: Some(key), failed: false };
        self.latency.end(span, || pair, event, context)
    }

    /// A start that goes by a thread's id must not be ended by the next thread to get that id.
    fn forget_thread(&mut self, event: &Event, context: &Context) {
        let key = Scalar::Number(context.thread(event.thread).tid.0.into());
        for step in 0..self.options.events.len() {
            let entry = (step, key.clone());
            let by_tid = |(selector, _): &(usize, Start)| {
                self.latency.selection.selectors()[*selector].key == Some(Operand::Tid)
            };
            if self.open.get(&entry).is_some_and(by_tid) {
                self.open.remove(&entry);
                self.latency.give_up(1);
            }
        }
    }
}
