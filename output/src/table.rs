//! Lines up rows under their header.

use std::borrow::Cow;
use std::io::{self, Write};

use prof_core::report::{Column, Form};
use unicode_width::UnicodeWidthStr;

use crate::cells::right_aligned_width;
use crate::harmless;

pub(crate) struct Table {
    columns: Cow<'static, [Column<'static>]>,
    widths: Vec<usize>,
    /// A line a row and a tab after each cell: cells hold no control characters, and a table may
    /// have very many.
    rows: String,
}

impl Table {
    /// `unit` is that of its durations.
    pub(crate) fn new(columns: Cow<'static, [Column<'static>]>, unit: &str) -> Self {
        let titles: Vec<_> = columns
            .iter()
            .map(|column| harmless(&column.title_in(Form::Table, unit)).into())
            .collect();
        let widths =
            columns.iter().map(|column| right_aligned_width(column).unwrap_or(0)).collect();
        let mut table = Self { columns, widths, rows: String::new() };
        table.add(titles.into_iter());
        table
    }

    pub(crate) fn has_columns(&self, columns: &[Column]) -> bool {
        std::ptr::eq(&*self.columns, columns) || *self.columns == *columns
    }

    pub(crate) fn add(&mut self, cells: impl Iterator<Item = String>) {
        for (cell, width) in cells.zip(&mut self.widths) {
            *width = cell.width().max(*width);
            self.rows.extend([&cell, "\t"]);
        }
        self.rows.push('\n');
    }

    /// Writes at most this many lines, with the header.
    pub(crate) fn write(self, out: &mut impl Write, room: usize) -> io::Result<()> {
        for row in self.rows.lines().take(room) {
            let mut line = String::new();
            for ((cell, width), column) in row.split('\t').zip(&self.widths).zip(&*self.columns) {
                let padding = " ".repeat(width - cell.width());
                line.extend(if right_aligned_width(column).is_some() {
                    [&padding, cell, " "]
                } else {
                    [cell, &padding, " "]
                });
            }
            writeln!(out, "{}", line.trim_end_matches(' '))?;
        }
        Ok(())
    }
}
