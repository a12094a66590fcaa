//! The table for each event, and the one that describes them.

use prof_core::select::{Attribute, Selector};
use prof_core::stack::Frame;
use prof_core::{Batch, Context, Error, Event, Field, FieldType, FieldValue, Nanos};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, Result, params};

use super::functions;
use crate::chosen::short_name;
use crate::columns::FieldNames;

const METADATA: &str = "event_metadata";
const COMMON: [&str; 5] = ["_time", "_cpu", "_pid", "_tid", "_comm"];

pub(super) struct Table {
    pub(super) name: String,
    /// The event's fields, and their columns' names.
    fields: Vec<(Field, &'static str)>,
    has_stack: bool,
    insertion: String,
    rows: i64,
    /// The times of the first and the last.
    times: Option<(Nanos, Nanos)>,
}

/// Whatever a name has in it, it stays a name.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\"").replace('\0', ""))
}

pub(super) fn plan(selectors: &[Selector]) -> Result<Vec<Table>, Error> {
    let mut tables = Vec::<Table>::new();
    for selector in selectors {
        let name = short_name(selector);
        if tables
            .iter()
            .map(|table| &*table.name)
            .chain([METADATA])
            .any(|known| known.eq_ignore_ascii_case(name))
        {
            return Err(Error::new(format!(
                "two tables would be called {name}; name one with alias="
            )));
        }
        let mut names =
            FieldNames::new(&[&COMMON[..], &["_stack", "common_pid", "_rowid_"]].concat());
        let own =
            selector.event_type.schema.fields.iter().filter(|field| field.ty != FieldType::Stack);
        let fields: Vec<_> = own.map(|field| (field.clone(), names.take(&field.name))).collect();
        let has_stack = selector.has_stack();
        let places = vec!["?"; COMMON.len() + fields.len() + usize::from(has_stack)].join(",");
        let insertion = format!("INSERT INTO main.{} VALUES ({places})", quoted(name));
        tables.push(Table {
            name: name.into(),
            fields,
            has_stack,
            insertion,
            rows: 0,
            times: None,
        });
    }
    Ok(tables)
}

pub(super) fn create(
    tables: &[Table],
    selectors: &[Selector],
    database: &Connection,
) -> Result<()> {
    database.execute_batch(&format!(
        "DROP TABLE IF EXISTS {METADATA};
         CREATE TABLE {METADATA} (table_name TEXT PRIMARY KEY, event_system TEXT, event_name TEXT, event_id INTEGER,
             filter_expression TEXT, has_stack INTEGER, field_count INTEGER, function_list TEXT,
             created_time INTEGER DEFAULT (unixepoch()), sample_count INTEGER DEFAULT 0,
             first_sample_time INTEGER, last_sample_time INTEGER)"
    ))?;
    for (id, (table, selector)) in (1u32..).zip(tables.iter().zip(selectors)) {
        let declare = |(field, name): &(Field, &str)| {
            let ty = match field.ty {
                FieldType::Integer(_) => "INTEGER",
                FieldType::Array(..) => "BLOB",
                _ => "TEXT",
            };
            format!(", {} {ty}", quoted(name))
        };
        let (name, own) =
            (quoted(&table.name), table.fields.iter().map(declare).collect::<String>());
        let stack = if table.has_stack { ", _stack TEXT" } else { "" };
        database.execute_batch(&format!(
            "DROP TABLE IF EXISTS {name};
             CREATE TABLE {name} (_time INTEGER, _cpu INTEGER, _pid INTEGER, _tid INTEGER, _comm TEXT{own}{stack}, common_pid AS (_tid))"
        ))?;
        if let Some(column) = selector.expression(Attribute::Index) {
            let index = quoted(&format!("{} index", table.name));
            // Without quotes, a name that no column has is an error.
            let column =
                column.source().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "");
            database.execute_batch(&format!("CREATE INDEX {index} ON {name} ([{column}])"))?;
        }
        let (system, event) = selector.event_type.schema.name.split_once(':').unwrap_or_default();
        database.execute(
            &format!(
                "INSERT INTO {METADATA} (table_name, event_system, event_name, event_id, filter_expression, has_stack,
                     field_count, function_list) VALUES (?,?,?,?,?,?,?,?)"
            ),
            params![table.name, system, event, id, selector.filter_text(), table.has_stack, table.fields.len() as u32, functions::useful_for(&table.name, selector)],
        )?;
    }
    Ok(())
}

pub(super) fn commit(tables: &[Table], database: &Connection) -> Result<()> {
    let update = format!(
        "UPDATE {METADATA} SET sample_count = ?, first_sample_time = ?, last_sample_time = ? WHERE table_name = ?"
    );
    for table in tables {
        let (first, last) =
            table.times.map(|(first, last)| (first.0.cast_signed(), last.0.cast_signed())).unzip();
        database.prepare_cached(&update)?.execute(params![table.rows, first, last, table.name])?;
    }
    database.execute_batch("COMMIT; BEGIN")
}

/// In bytes.
pub(super) fn size(database: &Connection) -> Result<u64> {
    let pragma = |name| database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?).cast_unsigned())
}

impl Table {
    pub(super) fn inserter<'a>(&self, database: &'a Connection) -> Result<CachedStatement<'a>> {
        database.prepare_cached(&self.insertion)
    }

    #[inline]
    pub(super) fn insert(
        &mut self,
        inserter: &mut CachedStatement,
        selector: &Selector,
        (batch, event): (Batch, &Event),
        context: &mut Context,
    ) -> Result<()> {
        let (thread, mut place) = (context.thread(event.thread), 0);
        let mut bind = |value: ValueRef| {
            place += 1;
            inserter.raw_bind_parameter(place, value)
        };
        let numbers = [
            event.time.0.cast_signed(),
            event.cpu.0.into(),
            thread.pid.0.into(),
            thread.tid.0.into(),
        ];
        numbers.into_iter().try_for_each(|number| bind(ValueRef::Integer(number)))?;
        bind(ValueRef::Text(thread.comm.text().as_bytes()))?;
        for (field, _) in &self.fields {
            match (field.read(batch.bytes(event)), field.ty) {
                (Some(FieldValue::Number(number)), FieldType::Symbol(names)) => {
                    bind(names.get(number as usize).copied().into())
                }
                (Some(FieldValue::Number(number)), _) => bind(ValueRef::Integer(number as i64)),
                (Some(FieldValue::Text(text)), _) => {
                    bind(ValueRef::Text(String::from_utf8_lossy(text).as_bytes()))
                }
                (Some(FieldValue::Array(_, bytes)), _) => bind(ValueRef::Blob(bytes)),
                _ => bind(ValueRef::Null),
            }?;
        }
        if self.has_stack {
            let frames =
                selector.stack(batch, event, context).map(|stack| selector.frames(&stack, context));
            let label =
                |frame: &Frame| Frame::label(&frame.name, frame.file(), frame.line()).into_owned();
            let text =
                frames.map(|frames| frames.iter().map(label).collect::<Vec<_>>().join(" ← "));
            bind(text.as_deref().into())?;
        }
        self.rows += 1;
        self.times.get_or_insert((event.time, event.time)).1 = event.time;
        inserter.raw_execute().map(drop)
    }

    /// Hides the rows so far from queries. A temporary view goes before a table of its name.
    pub(super) fn start_window(&mut self, database: &Connection, keeps_rows: bool) -> Result<()> {
        let name = quoted(&self.name);
        if keeps_rows {
            let rows = self.rows;
            return database.execute_batch(&format!(
                "DROP VIEW IF EXISTS temp.{name}; CREATE TEMP VIEW {name} AS SELECT * FROM main.{name} WHERE _rowid_ > {rows}"
            ));
        }
        (self.rows, self.times) = (0, None);
        database.execute_batch(&format!("DELETE FROM {name}"))
    }
}
