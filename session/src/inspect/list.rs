//! Profilers, events and their fields.

use anyhow::{Result, ensure};
use globset::Glob;
use prof_core::Schema;
use prof_core::report::{Column, Report, Row, RowType};
use prof_core::select::EventList;
use prof_core::source::Catalog;
use prof_sources::KernelCatalog;
use serde_json::json;

static PROFILER: RowType = RowType::sentence(
    "profiler",
    &[Column::label("name").shown().padded_to(12), Column::label("about").titled(" ")],
);
static EVENT: RowType = RowType::sentence("event_type", &[Column::label("name").shown()]);
static FIELD: RowType = RowType::sentence(
    "field",
    &[
        Column::label("name").shown().padded_to(24),
        Column::label("field_type").titled(" "),
        Column::label("values").titled(" ").optional(),
    ],
);

/// Adds a row for each registered profiler, each of their events, and each of the kernel's
/// tracepoints. With a `pattern`, which is a glob or a part of a name, it adds only those that
/// match, and the events' fields too.
pub fn list(pattern: Option<&str>, reports: &mut Vec<Report>) -> Result<()> {
    let (with_fields, pattern) = (pattern.is_some(), pattern.unwrap_or_default());
    let glob = Glob::new(pattern)?.compile_matcher();
    let is_chosen = |name: &str| name.contains(pattern) || glob.is_match(name);
    let mut rows = Vec::new();
    for profiler in prof_core::profilers().into_iter().filter(|one| !one.command().is_hide_set()) {
        if is_chosen(profiler.name()) {
            let about = profiler.command().get_about().unwrap_or_default().to_string();
            rows.push(Row::of(&PROFILER, &json!({ "name": profiler.name(), "about": about }))?);
        }
        for schema in profiler.events().iter().filter(|schema| is_chosen(&schema.name)) {
            rows.push(Row::of(&EVENT, &json!({ "name": schema.name }))?.at_depth(1));
            if with_fields {
                add_fields(schema, &mut rows)?;
            }
        }
    }
    let mut catalog = KernelCatalog::default();
    let tracepoints =
        catalog.tracepoints().inspect_err(|error| reports.push(Report::Note(format!("{error:#}"))));
    for name in tracepoints.unwrap_or_default().iter().filter(|name| is_chosen(name)) {
        rows.push(Row::of(&EVENT, &json!({ "name": name }))?);
        if with_fields {
            add_fields(&catalog.describe(name)?, &mut rows)?;
        }
    }
    ensure!(!rows.is_empty(), "no profiler or event matches {pattern:?}");
    reports.extend(rows.into_iter().map(Report::Row));
    Ok(())
}

/// A row for each of these events, and one for each of its fields. A profiler stands for all its events.
pub fn fields_of(lists: &[EventList]) -> Result<Vec<Report>> {
    let (mut catalog, mut rows) = (KernelCatalog::default(), Vec::new());
    let of_profilers = EventList::producers(lists, false)
        .into_iter()
        .filter_map(|one| prof_core::profiler(&one.profiler));
    let mut schemas: Vec<_> = of_profilers.flat_map(|profiler| profiler.events()).collect();
    for origin in lists.iter().flat_map(EventList::origins) {
        schemas.extend(catalog.find(origin)?.into_iter().map(|(_, schema)| schema));
    }
    for schema in schemas {
        rows.push(Row::of(&EVENT, &json!({ "name": schema.name }))?);
        add_fields(&schema, &mut rows)?;
    }
    Ok(rows.into_iter().map(Report::Row).collect())
}

fn add_fields(schema: &Schema, rows: &mut Vec<Row>) -> Result<()> {
    for field in &schema.fields {
        let mut row = json!({ "name": field.name, "field_type": field.ty.to_string() });
        let names: Vec<_> =
            field.names.iter().flat_map(|names| &names.values).map(|(_, name)| &**name).collect();
        if !names.is_empty() {
            row["values"] = names.join("|").into();
        }
        rows.push(Row::of(&FIELD, &row)?.at_depth(2));
    }
    Ok(())
}
