//! `--than`, and other times that perf-prof takes as nanoseconds.

use prof_core::report::Report;
use prof_core::{Error, Nanos, Setup, TypedTime};

pub(crate) fn parse(text: &str) -> Result<TypedTime, Error> {
    TypedTime::parse(text, Nanos(1))
}

/// The same for `--period`.
pub(crate) fn parse_at_least(text: &str, least: Nanos) -> Result<TypedTime, Error> {
    let too_short = || {
        Error::new(format!("the shortest is {}us; a bare number is nanoseconds", least.0 / 1_000))
    };
    Some(parse(text)?).filter(|time| time.span >= least).ok_or_else(too_short)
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
