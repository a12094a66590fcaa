//! Reports as JSON, one object a line.

use std::io::{self, Write};

use prof_core::Counters;
use prof_core::report::{Column, Report, Row};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::histogram::{self, Bin};
use crate::loss::Warning;
use crate::renderer::{Out, Renderer, RunEnd};

pub(crate) struct JsonWriter {
    events_written: u64,
    /// Whether times are cycles, so that no field may be called `_ns`.
    in_cycles: bool,
}

impl JsonWriter {
    pub(crate) fn new(in_cycles: bool) -> Self {
        Self { events_written: 0, in_cycles }
    }

    fn write_line(
        &self,
        out: &mut impl Write,
        json_type: &str,
        fields: &impl Serialize,
        columns: &[Column],
    ) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a, T> {
            r#type: &'a str,
            #[serde(flatten)]
            fields: T,
        }
        let line = Line { r#type: json_type, fields };
        if self.in_cycles
            && let Value::Object(fields) = serde_json::to_value(&line)?
        {
            serde_json::to_writer(&mut *out, &name_in_cycles(&fields, columns))?;
        } else {
            serde_json::to_writer(&mut *out, &line)?;
        }
        out.write_all(b"\n")
    }
}

impl Renderer for JsonWriter {
    fn write(&mut self, out: &mut Out, report: &Report) -> io::Result<()> {
        match report {
            Report::Row(row) if row.in_json() => {
                let columns = if self.in_cycles { row.columns() } else { Vec::new() };
                self.write_line(out, row.name(), &Shown(row), &columns)
            }
            Report::Events(events) => {
                let time_key = if self.in_cycles { "time_cycles" } else { "time_ns" };
                super::events::write_json(out, events, &mut self.events_written, time_key)
            }
            Report::Lost(gap) => self.write_line(out, "lost", gap, Column::WINDOW.members),
            Report::Stopped(stop) => self.write_line(out, "stopped", stop, Column::WINDOW.members),
            _ => Ok(()),
        }
    }

    fn write_with_histogram(&mut self, out: &mut Out, row: &Row, bins: &[Bin]) -> io::Result<()> {
        if !row.in_json() {
            return Ok(());
        }
        let mut fields: Map<_, _> =
            row.json_fields().map(|(name, value)| (name.clone(), value.clone())).collect();
        fields.entry(histogram::COLUMN.field).or_insert(histogram::to_json(row, bins));
        self.write_line(
            out,
            row.name(),
            &fields,
            &[&row.columns()[..], &[histogram::COLUMN]].concat(),
        )
    }

    fn finish(&mut self, out: &mut Out, end: RunEnd) -> io::Result<()> {
        let RunEnd { backend, counters, warning } = end;
        let Counters { events, lost, late, gaps, .. } = counters;
        let counts = json!({ "backend": backend, "events": events, "lost": lost, "late": late, "gaps": gaps });
        #[derive(Serialize)]
        struct Summary {
            #[serde(flatten)]
            counts: Value,
            #[serde(flatten)]
            warning: Option<Warning>,
        }
        self.write_line(out, "summary", &Summary { counts, warning }, &[])
    }
}

struct Shown<'a>(&'a Row);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.json_fields())
    }
}

/// Gives the name of each field that is declared a time the unit of a clock that counts cycles.
fn name_in_cycles(fields: &Map<String, Value>, columns: &[Column]) -> Map<String, Value> {
    let convert = |(name, value): (&String, &Value)| {
        let mut own = columns.iter().filter(|column| column.field == name);
        let is_time = own.clone().any(|column| column.ty.is_time());
        let stem = name.strip_suffix("_ns").filter(|_| is_time);
        let name = stem.map_or(name.clone(), |stem| format!("{stem}_cycles"));
        (name, own.next().map_or(value.clone(), |column| name_members_in_cycles(value, column)))
    };
    fields.iter().map(convert).collect()
}

fn name_members_in_cycles(value: &Value, column: &Column) -> Value {
    match value {
        Value::Object(fields) => name_in_cycles(fields, &column.members_of(fields)).into(),
        Value::Array(values) => {
            values.iter().map(|value| name_members_in_cycles(value, column)).collect()
        }
        _ => value.clone(),
    }
}
