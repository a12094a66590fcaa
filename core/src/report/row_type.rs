//! The declaration of one sort of row.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use super::column::{Column, ColumnType};
use super::layout::Layout;

/// How text shows a sort of row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// Neighbouring rows make a table, with the columns' titles as its header.
    Table,
    /// Each row is one line, with each column's title before its value.
    Sentence,
    /// Text leaves the rows out.
    Data,
}

/// What a row's counts, sizes and durations are to Prometheus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Metric {
    /// Each window's add to those before.
    Counter,
    /// Each window's replace those before.
    Gauge,
}

/// One sort of row: its name and its columns. Declare it as a `static`.
#[derive(Debug)]
pub struct RowType {
    pub(super) declared: Declared<'static>,
    pub(super) text_columns: OnceLock<Vec<Column<'static>>>,
    pub(super) layout: OnceLock<Layout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Declared<'a> {
    name: &'static str,
    form: Form,
    columns: &'a [Column<'static>],
    is_primary: bool,
    indent: u8,
    metric: Option<Metric>,
}

impl PartialEq for RowType {
    fn eq(&self, other: &Self) -> bool {
        self.declared == other.declared
    }
}

impl RowType {
    /// The name is the rows' `type` in JSON.
    pub const fn new(name: &'static str, form: Form, columns: &'static [Column<'static>]) -> Self {
        Self::from_parts(Declared {
            name,
            form,
            columns,
            is_primary: false,
            indent: 2,
            metric: None,
        })
    }

    const fn from_parts(declared: Declared<'static>) -> Self {
        Self { declared, text_columns: OnceLock::new(), layout: OnceLock::new() }
    }

    /// Rows that make a [table](Form::Table).
    pub const fn table(name: &'static str, columns: &'static [Column<'static>]) -> Self {
        Self::new(name, Form::Table, columns)
    }

    /// Rows that are each a [sentence](Form::Sentence).
    pub const fn sentence(name: &'static str, columns: &'static [Column<'static>]) -> Self {
        Self::new(name, Form::Sentence, columns)
    }

    /// Rows that [text leaves out](Form::Data).
    pub const fn data(name: &'static str, columns: &'static [Column<'static>]) -> Self {
        Self::new(name, Form::Data, columns)
    }

    /// Marks the profiler's main result. Its metric is named after the profiler alone.
    #[must_use]
    pub const fn primary(mut self) -> Self {
        self.declared.is_primary = true;
        self
    }

    /// Makes each of its counts, sizes and durations a metric.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_metrics(mut self, metric: Metric) -> Self {
        self.declared.metric = Some(metric);
        self
    }

    /// What [`with_metrics`](Self::with_metrics) chose.
    #[doc(hidden)]
    pub fn metric(&self) -> Option<Metric> {
        self.declared.metric
    }

    /// Indents text by this many columns for each level of a tree, instead of two.
    #[must_use]
    pub const fn indented_by(mut self, columns: u8) -> Self {
        self.declared.indent = columns;
        self
    }

    /// The same with columns that were chosen at run time. Each distinct result is kept until the
    /// program ends, so there must be few.
    pub fn with_columns(&self, columns: &[Column<'static>]) -> &'static Self {
        type Known = HashMap<Declared<'static>, &'static RowType>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let shorter_lived: &HashMap<Declared, _> = &known;
        if let Some(&found) = shorter_lived.get(&Declared { columns, ..self.declared }) {
            return found;
        }
        let declared = Declared { columns: columns.to_vec().leak(), ..self.declared };
        known.entry(declared).or_insert(Box::leak(Box::new(Self::from_parts(declared))))
    }

    /// Its rows' `type` in JSON.
    pub fn name(&self) -> &'static str {
        self.declared.name
    }

    /// How text shows its rows.
    pub fn form(&self) -> Form {
        self.declared.form
    }

    /// Its columns, as declared.
    pub fn columns(&self) -> &'static [Column<'static>] {
        self.declared.columns
    }

    /// Whether it is the profiler's [main result](Self::primary).
    pub fn is_primary(&self) -> bool {
        self.declared.is_primary
    }

    /// By how many columns text indents each level of a tree.
    pub fn indent(&self) -> u8 {
        self.declared.indent
    }

    /// The columns that text shows. A distribution gives one for each of its figures.
    pub(super) fn text_columns(&self) -> &[Column<'static>] {
        self.text_columns.get_or_init(|| {
            let mut shown = Vec::new();
            for column in self.columns().iter().filter(|column| column.title.is_some()) {
                match (column.ty, self.form()) {
                    (ColumnType::Distribution, Form::Table) => shown.extend(column.members),
                    (ColumnType::Distribution, _) => {
                        let titles = [column.title.unwrap_or_default()].into_iter().chain([
                            " calls, total ",
                            ", min ",
                            ", p50 ",
                            ", p95 ",
                            ", p99 ",
                            ", max ",
                        ]);
                        let figures = column.members.iter().zip(titles);
                        shown.extend(figures.map(|(figure, title)| figure.titled(title)));
                    }
                    _ => shown.push(*column),
                }
            }
            shown
        })
    }
}
