//! `num-dist`: the distribution of a field or an expression.

use prof_core::identity::{Identities, Serial};
use prof_core::report::{Column, Events, Report, Row, RowType};
use prof_core::select::{Attribute, EventList, Manner, Selection};
use prof_core::{
    Batch, Context, Device, Distribution, Error, FieldType, Filter, Kind, Nanos, Outcome,
    Producers, Schema, Setup, Thread, TypedTime, Window, sched,
};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::chosen::{self, EVENTS_HELP};
use crate::columns::{COMM, PID, THREAD, WINDOW};
use crate::heat::{Heat, HeatOption};
use crate::stacks::StackOptions;
use crate::threshold;

prof_core::register_profiler!("num-dist", Options => NumDist, value_schema());

/// With `--perins`, threads after this many in a window share one row.
const MAX_ROWS: usize = 20_000;

/// Show the distribution of a field or an expression
///
/// Give each event the attribute num=, which is the number to look at.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof num-dist -e 'syscalls:sys_exit_read/ret>=0/num=ret/' --histogram -- make    sizes of reads
  prof num-dist -e 'sched:sched_stat_runtime//num=(runtime/1000)/alias=us/' -d 5   time slices
  prof num-dist -e task-state/-S/num=duration/ --heatmap sleeps.svg -p 1234        sleeps")]
struct Options {
    #[arg(short, long = "event", value_name = "EVENTS", required = true, help = EVENTS_HELP)]
    events: Vec<EventList>,

    /// Print each event whose number is above this. A time, such as 10ms, counts as its nanoseconds
    #[arg(long, value_name = "NUMBER", value_parser = threshold::parse)]
    than: Option<TypedTime>,

    /// Give each thread its own rows
    #[arg(long)]
    perins: bool,

    /// With --than, take those events' stacks
    #[arg(short = 'g', long, requires = "than")]
    call_graph: bool,

    #[command(flatten)]
    heatmap: HeatOption,
}

fn value_schema() -> Schema {
    Schema::new("num-dist:value", &[("value", 0, FieldType::U64)])
}

const COLUMNS: [Column; 7] = [
    THREAD,
    PID,
    COMM,
    Column::label("event").titled("event"),
    Column::label("num").titled("num"),
    Column::numbers().shown(),
    WINDOW,
];
static BY_THREAD: RowType = RowType::table("numbers", &COLUMNS).primary();
static TOTALS: RowType = RowType::table("numbers", COLUMNS.split_at(3).1).primary();

#[derive(Default)]
struct NumDist {
    options: Options,
    selection: Selection,
    emits: Option<Kind>,
    identities: Identities,
    /// By thread, or none, and by selector.
    rows: FxHashMap<(Option<Serial>, usize), (Thread, Distribution)>,
    heat: Heat<usize>,
    negative: u64,
    has_seen_any: bool,
}

impl From<Options> for NumDist {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

/// Its event's label, and its `num=`.
fn names(selection: &Selection, selector: usize) -> (&str, &str) {
    let selector = &selection.selectors()[selector];
    (&selector.event_type.label, selector.expression(Attribute::Num).map_or("", |num| num.source()))
}

impl Device for NumDist {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, self.options.call_graph))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        let manner = Manner {
            with_stacks: self.options.call_graph,
            attributes: &[Attribute::Num],
            ..Manner::default()
        };
        self.selection = Selection::in_manner(&self.options.events, manner, setup)?;
        if let Some(bare) =
            self.selection.selectors().iter().find(|one| one.expression(Attribute::Num).is_none())
        {
            let Schema { name, fields } = &bare.event_type.schema;
            let numbers: Vec<_> = fields
                .iter()
                .filter(|one| matches!(one.ty, FieldType::Integer(_)))
                .map(|one| &*one.name)
                .collect();
            return Err(Error::new(format!(
                "say which number, as in {name}//num=FIELD/. It has {}",
                numbers.join(", ")
            )));
        }
        setup.want(sched::ENTER);
        self.emits = setup.is_producer().then(|| setup.emits(value_schema())).transpose()?;
        self.heat = Heat::plan(&self.options.heatmap, setup);
        Ok(())
    }

    fn filter(&self) -> Filter {
        StackOptions::default().filter()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        let (mut matches, mut outliers) = (Vec::new(), Events::default());
        for event in batch.events() {
            self.identities.see(batch, event);
            self.selection.choose(batch, event, context, &mut matches);
            for &index in &matches {
                let (selector, thread) =
                    (&self.selection.selectors()[index], self.identities.of(event.thread, context));
                let subject = chosen::subject(batch, event, &thread, context);
                let Some(value) =
                    selector.expression(Attribute::Num).and_then(|num| num.number(&subject))
                else {
                    continue;
                };
                self.has_seen_any = true;
                let Ok(value) = u64::try_from(value) else {
                    self.negative += 1;
                    continue;
                };
                let is_above = self.options.than.map(|than| value > than.span.0);
                if let Some(kind) = self.emits {
                    if is_above.unwrap_or(true) {
                        context.emit_like(event, kind, &value.to_ne_bytes());
                    }
                    continue;
                }
                if is_above == Some(true) {
                    let frames = selector
                        .stack(batch, event, context)
                        .map(|stack| selector.frames(&stack, context));
                    outliers.push(selector.event_type.clone(), (batch, event), *thread, frames);
                }
                let owner = Some(thread.serial).filter(|serial| {
                    self.options.perins
                        && (self.rows.len() < MAX_ROWS
                            || self.rows.contains_key(&(Some(*serial), index)))
                });
                let row = self.rows.entry((owner, index)).or_default();
                row.0 = *thread;
                row.1.add(Nanos(value));
                self.heat.add(index, event.time, value);
            }
        }
        if !outliers.listed.is_empty() {
            context.report(Report::Events(outliers));
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.emits.is_some() {
            return Ok(());
        }
        self.heat.cover(window);
        context.report(Report::Heading(window, None));
        let mut rows: Vec<_> = self.rows.drain().collect();
        rows.sort_by_key(|((owner, index), (thread, _))| {
            (owner.map(|serial| (thread.pid, thread.tid, serial)), *index)
        });
        if rows.is_empty() {
            context.report(Report::Remark("there was no value in this window".into()));
        }
        for ((owner, index), (thread, values)) in rows {
            if owner.is_none() && self.options.perins {
                context.report(Report::Note(format!(
                    "threads after the first {MAX_ROWS} share a row that names none"
                )));
            }
            let (event, num) = names(&self.selection, index);
            let parts = [
                json!(owner.map(|_| thread)),
                json!({ "event": event, "num": num }),
                numbers(values),
                json!(window),
            ];
            let fields = parts
                .into_iter()
                .filter_map(|part| if let Value::Object(part) = part { Some(part) } else { None });
            let row_type = if owner.is_some() { &BY_THREAD } else { &TOTALS };
            context
                .report(Report::Row(Row::from_typed_fields(row_type, fields.flatten().collect())?));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if !self.has_seen_any && self.emits.is_none() {
            chosen::say_none_happened(context);
        }
        if let negative @ 1.. = self.negative {
            context.report(Report::Note(format!(
                "{negative} values were below zero, and are left out; num=-FIELD shows those"
            )));
        }
        let title = |index| {
            let (event, num) = names(&self.selection, index);
            format!("{event}: {num}")
        };
        self.heat.finish_as(false, title, context);
        Ok(())
    }
}

/// The figures under the names of [`Column::numbers`].
fn numbers(values: Distribution) -> Value {
    let Value::Object(figures) = json!(values.quantiles()) else { return Value::Null };
    figures
        .into_iter()
        .map(|(name, value)| (name.trim_end_matches("_ns").replace("calls", "count"), value))
        .collect()
}
