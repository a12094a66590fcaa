//! Reports as JSON, one object a line.

use std::io::{self, Write};

use prof_core::Counters;
use prof_core::report::Report;
use prof_sources::Backend;
use serde::Serialize;
use serde_json::json;

pub(super) fn write(
    out: &mut impl Write,
    report: &Report,
    events_written: &mut u64,
) -> io::Result<()> {
    match report {
        Report::Row(row) => write_line(out, row.layout().json_type, row.fields()),
        Report::Events(events) => super::events::write_json(out, events, events_written),
        Report::Lost(gap) => write_line(out, "lost", gap),
        _ => Ok(()),
    }
}

pub(super) fn write_summary(
    out: &mut impl Write,
    backend: Backend,
    counters: &Counters,
) -> io::Result<()> {
    let Counters { events, lost, late, gaps, .. } = counters;
    let summary = json!({ "backend": backend.to_string(), "events": events, "lost": lost, "late": late, "gaps": gaps });
    write_line(out, "summary", &summary)
}

fn write_line(out: &mut impl Write, json_type: &str, fields: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a, T> {
        r#type: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    serde_json::to_writer(&mut *out, &Line { r#type: json_type, fields })?;
    out.write_all(b"\n")
}
