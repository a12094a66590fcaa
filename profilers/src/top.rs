//! `top`: sums events by a key, the largest first.

use std::borrow::Cow;
use std::cmp::Reverse;

use prof_core::expression::{Expression, Subject, Wanted};
use prof_core::report::{Column, Format, Metric, Report, Row, RowType};
use prof_core::select::{Attribute, EventList, Manner, Operand, Scalar, Selection, Selector};
use prof_core::{Batch, Context, Device, Error, FieldType, Outcome, Producers, Setup, Window};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use crate::chosen::{self, EVENTS_HELP, Forwarder};
use crate::columns::{FieldNames, WINDOW};

prof_core::register_profiler!("top", Options => Top);

/// Keys after this many in a window share one row.
const MAX_ROWS: usize = 100_000;
const OTHER: &[u8] = b"[other]";

/// Sum events by a key, and show the largest first
///
/// Each event adds one to its key's row, or else the value of each top-by= and top-add=. Rows are
/// sorted by the top-by= columns first. comm= names a row, and printkey= formats its key. On a
/// terminal, the table is redrawn every second.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(after_long_help = "\
Examples:
  prof top -e sched:sched_stat_runtime//key=pid/top-by=runtime/              who uses the CPUs
  prof top -e 'raw_syscalls:sys_enter//key=syscall_name(id)/' -p 1234        system calls
  prof top -e sched:sched_process_exec//comm=filename/ --only-comm -- make   a build's programs")]
struct Options {
    #[arg(short, long = "event", value_name = "EVENTS", required = true, help = EVENTS_HELP)]
    events: Vec<EventList>,

    /// The key of each event that has no key=. By default it is the thread
    #[arg(short, long, value_name = "EXPRESSION")]
    key: Option<String>,

    /// Sum by name, and leave the key out
    #[arg(long)]
    only_comm: bool,

    /// List this many rows in text
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    top: usize,
}

/// What one selector's events add.
struct Source {
    key: Option<Expression>,
    name: Option<Expression>,
    /// Each column, and what is added to it if not one.
    values: Vec<(usize, Option<Expression>)>,
}

struct Sum {
    key: Scalar,
    name: Vec<u8>,
    values: Box<[i128]>,
}

#[derive(Default)]
struct Sums {
    rows: Vec<Sum>,
    by_number: FxHashMap<i128, usize>,
    by_text: FxHashMap<Box<[u8]>, usize>,
}

impl Sums {
    #[inline]
    fn of_number(&mut self, key: i128, columns: usize) -> &mut Sum {
        match self.by_number.get(&key) {
            Some(&index) => &mut self.rows[index],
            None if self.rows.len() >= MAX_ROWS => self.of_text(OTHER, columns),
            None => {
                self.by_number.insert(key, self.rows.len());
                self.add(Scalar::Number(key), columns)
            }
        }
    }

    #[inline]
    fn of_text(&mut self, key: &[u8], columns: usize) -> &mut Sum {
        match self.by_text.get(key) {
            Some(&index) => &mut self.rows[index],
            None if self.rows.len() >= MAX_ROWS && key != OTHER => self.of_text(OTHER, columns),
            None => {
                self.by_text.insert(key.into(), self.rows.len());
                self.add(Scalar::Text(String::from_utf8_lossy(key).into()), columns)
            }
        }
    }

    fn add(&mut self, key: Scalar, columns: usize) -> &mut Sum {
        let index = self.rows.len();
        self.rows.push(Sum { key, name: Vec::new(), values: vec![0; columns].into() });
        &mut self.rows[index]
    }
}

#[derive(Default)]
struct Top {
    options: Options,
    selection: Selection,
    forwards: Option<Forwarder>,
    sources: Vec<Source>,
    /// Of the values, in the order typed.
    columns: Vec<Column<'static>>,
    /// Their places, in the order in which they are compared.
    sorted_by: Vec<usize>,
    /// The titles of the key and of the name, if they are shown.
    titles: [Option<&'static str>; 2],
    sums: Sums,
    values: Vec<i128>,
    in_window: u64,
    has_seen_any: bool,
}

impl From<Options> for Top {
    fn from(options: Options) -> Self {
        Self { options, ..Self::default() }
    }
}

fn leaked(text: &str) -> &'static str {
    text.to_owned().leak()
}

/// The name that goes with a key such as `next_pid`, if the event has `next_comm`.
fn name_of_thread(key: &Expression, selector: &Selector) -> Option<Expression> {
    let (schema, name) =
        (&selector.event_type.schema, format!("{}comm", key.source().strip_suffix("pid")?));
    schema.fields.iter().find(|field| field.name == name)?;
    Expression::new(&name, schema, Wanted::Scalar).ok().filter(Expression::is_text)
}

impl Top {
    fn plan_columns(&mut self) -> Outcome {
        let (mut fields, mut sorts_first) = (FieldNames::of_row(&["key", "name"]), Vec::new());
        for selector in self.selection.selectors() {
            let is_value = |(name, _): &&(Attribute, Expression)| {
                matches!(name, Attribute::TopBy | Attribute::TopAdd)
            };
            let mut own: Vec<_> =
                selector.expressions().iter().filter(is_value).map(Some).collect();
            own.resize(own.len().max(1), None);
            let mut values = Vec::new();
            for value in own {
                let typed = value.map_or(chosen::short_name(selector), |(_, value)| value.source());
                let title = selector.alias().filter(|_| values.is_empty()).unwrap_or(typed);
                values.push((self.columns.len(), value.map(|(_, value)| value.clone())));
                sorts_first.push(value.is_some_and(|(name, _)| *name == Attribute::TopBy));
                self.columns.push(Column::count(fields.take(title)).titled(leaked(title)));
            }
            let [key, name] =
                [Attribute::Key, Attribute::Comm].map(|one| selector.expression(one).cloned());
            let name = name.or_else(|| name_of_thread(key.as_ref()?, selector));
            if let Some(name) = name.as_ref().filter(|name| !name.is_text()) {
                return Err(Error::new(format!(
                    "comm= needs text, and {} is a number; comm_get() names a thread",
                    name.source()
                )));
            }
            self.sources.push(Source { key, name, values });
        }
        self.sorted_by = (0..self.columns.len()).collect();
        self.sorted_by.sort_by_key(|column| !sorts_first[*column]);

        let key = self.sources.iter().find_map(|source| source.key.as_ref());
        if key.is_some()
            && !self.options.only_comm
            && self.sources.iter().any(|source| source.key.is_none())
        {
            return Err(Error::new(
                "some of these events have key= and others do not; -k gives one to the rest",
            ));
        }
        let name =
            self.sources.iter().find_map(|source| source.name.as_ref()).map(Expression::source);
        let name = name.or((key.is_none() || self.options.only_comm).then_some("comm"));
        let key =
            Some(key.map_or("thread", Expression::source)).filter(|_| !self.options.only_comm);
        self.titles = [key, name].map(|title| title.map(leaked));
        Ok(())
    }

    /// Gives `None` after a fault, and then adds nothing.
    #[inline]
    fn add(&mut self, selector: usize, subject: &Subject) -> Option<()> {
        let (source, columns) = (&self.sources[selector], self.columns.len());
        self.values.clear();
        for (_, value) in &source.values {
            self.values.push(value.as_ref().map_or(Some(1), |value| value.number(subject))?);
        }
        let name = match &source.name {
            Some(name) => Some(name.text(subject)?),
            None => (source.key.is_none() || self.options.only_comm)
                .then(|| Cow::from(subject.thread.comm.bytes())),
        };
        let sum = match &source.key {
            _ if self.options.only_comm => self.sums.of_text(name.as_deref()?, columns),
            Some(key) if key.is_text() => self.sums.of_text(&key.text(subject)?, columns),
            Some(key) => self.sums.of_number(key.number(subject)?, columns),
            None => self.sums.of_number(subject.thread.tid.0.into(), columns),
        };
        if let Some(name) = name.filter(|name| **name != sum.name) {
            sum.name = name.into();
        }
        for ((column, _), value) in source.values.iter().zip(&self.values) {
            sum.values[*column] = sum.values[*column].saturating_add(*value);
        }
        self.in_window += 1;
        Some(())
    }

    /// As `printkey=` has it, or else by its name, or as an address.
    fn shown(&self, key: &Scalar, context: &Context) -> Scalar {
        let selectors = self.selection.selectors();
        let printed = selectors.iter().find_map(|one| one.expression(Attribute::PrintKey));
        let usual =
            || match (&selectors.first().and_then(|first: &Selector| first.key.clone())?, key) {
                (Operand::Field(field), Scalar::Number(number)) => {
                    match (field.name_of(*number), field.ty) {
                        (Some(name), _) => Some(Scalar::Text(name.into())),
                        // The kernel prints every argument of a system call so, even a size.
                        (None, FieldType::Integer(integer))
                            if integer.hex && integer.bits(*number) >> 32 != 0 =>
                        {
                            Some(Scalar::Text(format!("{:#x}", integer.bits(*number))))
                        }
                        _ => None,
                    }
                }
                _ => None,
            };
        printed
            .map_or_else(usual, |printed| printed.of_key(key, context))
            .unwrap_or_else(|| key.clone())
    }

    fn row_type(&self, has_text_keys: bool) -> &'static RowType {
        static TABLE: RowType = RowType::table("top", &[]).primary().with_metrics(Metric::Counter);
        let [key, name] = self.titles;
        let format = if has_text_keys { Format::Default } else { Format::Number };
        let key = key.map(|title| Column::label("key").titled(title).formatted(format));
        let name = name.map(|title| Column::label("name").titled(title));
        let all: Vec<_> =
            key.into_iter().chain(self.columns.clone()).chain(name).chain([WINDOW]).collect();
        TABLE.with_columns(&all)
    }
}

/// JSON has no wider whole numbers.
fn to_json(number: i128) -> Value {
    serde_json::Number::from_i128(number).map_or(json!(number as f64), Value::Number)
}

impl Device for Top {
    fn producers(&self) -> Result<Producers, Error> {
        Ok(EventList::producers(&self.options.events, false))
    }

    fn init(&mut self, setup: &mut Setup) -> Outcome {
        use Attribute::*;
        let (key, attributes) =
            (self.options.key.as_deref(), &[Key, PrintKey, Comm, TopBy, TopAdd]);
        self.selection = Selection::in_manner(
            &self.options.events,
            Manner { key, attributes, ..Manner::default() },
            setup,
        )?;
        self.forwards = Forwarder::plan(&self.selection, setup)?;
        self.plan_columns()
    }

    fn sample(&mut self, batch: Batch, context: &mut Context) -> Outcome {
        if let Some(forwarder) = &self.forwards {
            forwarder.pass_all(&mut self.selection, batch, context);
            return Ok(());
        }
        let mut matches = Vec::new();
        for event in batch.events() {
            self.selection.choose(batch, event, context, &mut matches);
            for &selector in &matches {
                self.add(
                    selector,
                    &chosen::subject(batch, event, &context.thread(event.thread), context),
                );
            }
        }
        Ok(())
    }

    fn interval(&mut self, window: Window, context: &mut Context) -> Outcome {
        if self.forwards.is_some() {
            return Ok(());
        }
        let (Sums { mut rows, by_text, .. }, events) =
            (std::mem::take(&mut self.sums), std::mem::take(&mut self.in_window));
        self.has_seen_any |= events > 0;
        let order = |sum: &Sum| {
            self.sorted_by.iter().map(|column| Reverse(sum.values[*column])).collect::<Vec<_>>()
        };
        rows.sort_by_cached_key(|sum| (order(sum), sum.key.clone()));
        context.report(Report::Heading(window, None));
        let listed = if rows.len() > self.options.top {
            format!(", of which --top lists {}", self.options.top)
        } else {
            String::new()
        };
        context.report(Report::Remark(format!("events: {events}; rows: {}{listed}", rows.len())));
        if rows.len() > MAX_ROWS && by_text.contains_key(OTHER) {
            context.report(Report::Note(format!(
                "there were over {MAX_ROWS} keys, and the later ones are summed as [other]"
            )));
        }
        let keys: Vec<_> = rows.iter().map(|sum| self.shown(&sum.key, context)).collect();
        let row_type = self.row_type(keys.iter().any(|key| matches!(key, Scalar::Text(_))));
        for (index, (sum, key)) in rows.iter().zip(keys).enumerate() {
            let mut fields = Map::new();
            fields.extend(self.titles[0].map(|_| ("key".into(), json!(key))));
            fields.extend(
                self.columns
                    .iter()
                    .zip(&sum.values)
                    .map(|(column, value)| (column.field.into(), to_json(*value))),
            );
            let name = match &sum.key {
                Scalar::Text(key) if self.options.only_comm || key.as_bytes() == OTHER => {
                    key.into()
                }
                _ => String::from_utf8_lossy(&sum.name),
            };
            fields.extend(self.titles[1].map(|_| ("name".into(), json!(name))));
            fields.extend([
                ("start_ns".into(), json!(window.start)),
                ("end_ns".into(), json!(window.end)),
            ]);
            context.report(Report::Row(
                Row::from_typed_fields(row_type, fields)?.shown_in_text(index < self.options.top),
            ));
        }
        Ok(())
    }

    fn deinit(&mut self, context: &mut Context) -> Outcome {
        if !self.has_seen_any && self.forwards.is_none() {
            chosen::say_none_happened(context);
        }
        Ok(())
    }
}
