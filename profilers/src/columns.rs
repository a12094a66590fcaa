//! The columns that reports have in common.

use prof_core::Buckets;
use prof_core::report::Column;

pub(crate) const THREAD: Column = Column::id("tid").titled("thread");
pub(crate) const PID: Column = Column::pid("pid");
pub(crate) const COMM: Column = Column::comm("comm").titled("comm");
pub(crate) const CALLS: Column = Column::count("calls").titled("calls");
pub(crate) const TOTAL: Column = Column::duration("total_ns").titled("total");
pub(crate) const DISTRIBUTION: Column = Column::distribution().shown();
pub(crate) const WINDOW: Column = Column::WINDOW;

/// Gives fields to columns whose names come from outside, so that no two clash.
pub(crate) struct FieldNames(Vec<&'static str>);

impl FieldNames {
    pub(crate) fn new(taken: &[&'static str]) -> Self {
        Self(taken.into())
    }

    /// For a row that has a window, and these fields too.
    pub(crate) fn of_row(taken: &[&'static str]) -> Self {
        Self::new(
            &[&["type", "start_ns", "end_ns", Buckets::FIELD, Buckets::LOG2_FIELD], taken].concat(),
        )
    }

    /// The name itself if it is free, and else with `_` after it. It lasts until the program ends.
    pub(crate) fn take(&mut self, name: &str) -> &'static str {
        let mut field = name.to_owned();
        while field.is_empty() || self.0.iter().any(|taken| taken.eq_ignore_ascii_case(&field)) {
            field.push('_');
        }
        let field = field.leak();
        self.0.push(field);
        field
    }
}
