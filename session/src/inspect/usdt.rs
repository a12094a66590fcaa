//! The static probes of programs and libraries.

use anyhow::Result;
use prof_core::Pid;
use prof_core::report::{Column, Report, Row, RowType};
use prof_sources::internal::{StaticProbe, Target};
use serde_json::json;

static PROBE: RowType = RowType::table(
    "static_probe",
    &[
        Column::label("event").titled("event"),
        Column::label("arguments").titled("arguments"),
        Column::count("sites").titled("sites"),
        Column::flag("semaphore", "semaphore").shown(),
        Column::label("name"),
        Column::label("file"),
    ],
);

/// A row for each static probe that one of `patterns` names, or for each in these processes.
/// A pattern is a file, `NAME@FILE`, or with processes a name alone.
pub fn static_probes(patterns: &[String], pids: &[Pid]) -> Result<Vec<Report>> {
    let (target, mut reports) = (Target::processes(pids.into()), Vec::new());
    for typed in patterns.iter().map(String::as_str).chain(patterns.is_empty().then_some("*")) {
        let is_file =
            !typed.contains('@') && typed != "*" && (pids.is_empty() || typed.contains('/'));
        let found =
            StaticProbe::find(&format!("{}{typed}", if is_file { "*@" } else { "" }), &target)?;
        let lack = || {
            format!(
                "no static probe matches {typed:?}; a program has some only if it was built with them"
            )
        };
        reports.extend(found.is_empty().then(|| Report::Note(lack())));
        for probe in found {
            let types = probe
                .argument_types()
                .into_iter()
                .map(|ty| ty.map_or("unreadable".into(), |ty| ty.to_string()));
            let (name, file) = (&probe.name, probe.file.to_string_lossy());
            let row = json!({
                "event": format!("usdt:{name}@\"{file}\""), "name": name, "file": file,
                "arguments": types.collect::<Vec<_>>().join(", "), "sites": probe.site_count(), "semaphore": probe.has_semaphore(),
            });
            reports.push(Report::Row(Row::of(&PROBE, &row)?));
        }
    }
    Ok(reports)
}
