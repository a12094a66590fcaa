//! The columns that tables have in common.

use prof_core::report::{Cell, Style};

pub(crate) const THREAD: Cell = Cell("thread", "tid", Style::Number);
pub(crate) const COMM: Cell = Cell("comm", "comm", Style::Name);
pub(crate) const CALLS: Cell = Cell("calls", "calls", Style::Number);
pub(crate) const TOTAL: Cell = Cell("total(us)", "total_ns", Style::Micros);
pub(crate) const MIN: Cell = Cell("min(us)", "min_ns", Style::Micros);
pub(crate) const P50: Cell = Cell("p50(us)", "p50_ns", Style::Micros);
pub(crate) const P95: Cell = Cell("p95(us)", "p95_ns", Style::Micros);
pub(crate) const P99: Cell = Cell("p99(us)", "p99_ns", Style::Micros);
pub(crate) const MAX: Cell = Cell("max(us)", "max_ns", Style::Micros);
