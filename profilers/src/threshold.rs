//! `--than`.

use prof_core::report::Report;
use prof_core::{Error, Nanos, Setup, TypedTime};

pub(crate) fn parse(text: &str) -> Result<TypedTime, Error> {
    TypedTime::parse(text, Nanos(1))
}

/// A bare number is nanoseconds, as in perf-prof, which is seldom what was meant.
pub(crate) fn note_if_bare(than: Option<TypedTime>, setup: &mut Setup) {
    if let Some(count) =
        than.filter(|than| than.bare).map(|than| than.span.0).filter(|count| *count > 0)
    {
        setup.report(Report::Note(format!(
            "--than {count} means {count} nanoseconds; add a unit, as in {count}ms"
        )));
    }
}
