//! The user's queries, and their rows.

use prof_core::report::{Column, Format, Metric, Report, Row, RowType};
use prof_core::{Context, Error, Outcome, Window};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection};
use serde_json::{Map, Value, json};

use super::tables::Table;
use super::{BUILT_IN, failure};
use crate::columns::{FieldNames, WINDOW};

/// Of one query in one window.
const MAX_ROWS: usize = 100_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

static ROWS: RowType = RowType::table("row", &[]).primary().with_metrics(Metric::Gauge);

pub(super) struct Query {
    text: String,
    /// Its place among the queries, from 1.
    number: usize,
    /// Each one's field in JSON, and its title.
    columns: Vec<(&'static str, &'static str)>,
}

/// Finds their mistakes before the run.
pub(super) fn check(
    text: &str,
    database: &Connection,
    tables: &[Table],
) -> Result<Vec<Query>, Error> {
    let explain = |error: rusqlite::Error| {
        let own = tables
            .iter()
            .map(|table| &*table.name)
            .chain(["event_metadata"])
            .collect::<Vec<_>>()
            .join(", ");
        let built_in = BUILT_IN.map(|(name, _)| name).join(", ");
        Error::new(match error.to_string() {
            words if words.contains("no such table") => {
                format!("{words}. There are {own}, and after FROM or JOIN also {built_in}")
            }
            words if words.contains("no such column") => {
                format!("{words}. `prof list EVENT` shows an event's fields")
            }
            words => words,
        })
    };
    let (mut statements, mut queries) = (Batch::new(database, text), Vec::new());
    while let Some(statement) = statements.next().map_err(explain)? {
        let text = statement.expanded_sql().unwrap_or_default().trim().to_owned();
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(Error::new(format!("--query can only read, and this is no query: {text}")));
        }
        let mut fields = FieldNames::of_row(&["query"]);
        let columns = statement
            .column_names()
            .map(|name| (fields.take(name), &*name.to_owned().leak()))
            .collect();
        queries.push(Query { text, number: queries.len() + 1, columns });
    }
    if queries.is_empty() { Err(Error::new("--query has no query in it")) } else { Ok(queries) }
}

fn to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        // JSON has no infinity.
        ValueRef::Real(number) if number.is_infinite() => number.to_string().into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
        }
    }
}

impl Query {
    /// Also says whether there were more.
    fn run(&self, database: &Connection) -> rusqlite::Result<(Vec<Vec<Value>>, bool)> {
        let mut statement = database.prepare(&self.text)?;
        let (mut rows, mut all, mut bytes) = (statement.raw_query(), Vec::new(), 0);
        while let Some(row) = rows.next()? {
            if all.len() == MAX_ROWS || bytes > MAX_TEXT_BYTES {
                return Ok((all, true));
            }
            let values = (0..self.columns.len())
                .map(|index| row.get_ref(index).map(to_json))
                .collect::<Result<Vec<_>, _>>()?;
            bytes += values.iter().filter_map(Value::as_str).map(str::len).sum::<usize>();
            all.push(values);
        }
        Ok((all, false))
    }

    /// To Prometheus, what a query works out is a value, and a plain column or text is a label.
    fn row_type(&self, rows: &[Vec<Value>], is_one_of_many: bool) -> &'static RowType {
        let column = |(index, &(field, title)): (usize, &(&'static str, &'static str))| {
            let is_text = rows.iter().any(|row| row[index].is_string());
            let is_key = index + 1 < self.columns.len() && self.is_grouped_by(index, title);
            match (is_text, is_key) {
                (true, _) => Column::label(field),
                (_, true) => Column::label(field).formatted(Format::Number),
                _ => Column::count(field),
            }
            .titled(title)
        };
        let number = if is_one_of_many { Column::label("query") } else { Column::id("query") };
        ROWS.with_columns(
            &self
                .columns
                .iter()
                .enumerate()
                .map(column)
                .chain([number, WINDOW])
                .collect::<Vec<_>>(),
        )
    }

    fn is_grouped_by(&self, index: usize, title: &str) -> bool {
        let text = self.text.to_lowercase();
        let words =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let mut keys = words
            .skip_while(|word| *word != "group")
            .take_while(|word| !["having", "order", "limit"].contains(word));
        keys.any(|word| word.eq_ignore_ascii_case(title) || word.parse() == Ok(index + 1))
    }

    pub(super) fn report(
        &self,
        database: &Connection,
        is_one_of_many: bool,
        window: Window,
        context: &mut Context,
    ) -> Outcome {
        let (rows, has_more) = self.run(database).map_err(failure)?;
        if is_one_of_many {
            context
                .report(Report::Remark(self.text.split_whitespace().collect::<Vec<_>>().join(" ")));
        }
        if rows.is_empty() {
            context.report(Report::Remark("the query gave no rows".into()));
        }
        let (row_type, count) = (self.row_type(&rows, is_one_of_many), rows.len());
        for values in rows {
            let mut fields: Map<_, _> =
                self.columns.iter().map(|(field, _)| (*field).to_owned()).zip(values).collect();
            let common = [
                ("query", json!(self.number)),
                ("start_ns", json!(window.start)),
                ("end_ns", json!(window.end)),
            ];
            fields.extend(common.map(|(name, value)| (name.to_owned(), value)));
            context.report(Report::Row(Row::from_typed_fields(row_type, fields)?));
        }
        if has_more {
            context.report(Report::Note(format!(
                "only the first {count} rows of a query are shown; --output2 keeps every event"
            )));
        }
        Ok(())
    }
}
