//! Reports as text.

use std::io::{self, Write};

use prof_core::report::{ColumnType, Form, Format, Report, Row};
use prof_core::{Nanos, Thread, Window};

use crate::escape::harmless;
use crate::histogram::{self, Bin};
use crate::loss::Warning;
use crate::renderer::{Out, Renderer, RunEnd};
use crate::stack_text::StackTexts;
use crate::stamps::Stamps;
use crate::table::Table;
use crate::{cells, events};

pub(crate) struct TextWriter {
    stamps: Stamps,
    stacks: StackTexts,
    table: Option<Table>,
    /// They follow the table.
    histograms: String,
    /// The part of this window for which the run was stopped.
    stopped: Nanos,
    wrote_anything: bool,
    /// Whether silence would be taken for an answer.
    pub(crate) must_say_something: bool,
    /// Whether it lists events, among which a gap has its place.
    is_stream: bool,
    /// Whether each window's report replaces the one before on a terminal.
    pub(crate) redraws: bool,
}

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";
/// The heading, remarks and a warning need these.
const RESERVED_LINES: u16 = 5;

fn room_on_terminal() -> usize {
    let rows = ratatui::crossterm::terminal::size().map_or(24, |(_, rows)| rows);
    rows.saturating_sub(RESERVED_LINES).max(2).into()
}

impl TextWriter {
    pub(crate) fn new(stamps: Stamps) -> Self {
        Self {
            stamps,
            stacks: StackTexts::default(),
            table: None,
            histograms: String::new(),
            stopped: Nanos(0),
            wrote_anything: false,
            must_say_something: true,
            is_stream: false,
            redraws: false,
        }
    }

    /// Shows where a list of events has a hole.
    fn mark(&self, out: &mut impl Write, what: &str, length: Nanos) -> io::Result<()> {
        if !self.is_stream {
            return Ok(());
        }
        writeln!(out, "-- {what} for {} {}", self.stamps.span(length), self.stamps.unit())
    }

    /// Ends the table being gathered, which no later row may join.
    fn end_table(&mut self, out: &mut impl Write) -> io::Result<()> {
        let room = if self.redraws { room_on_terminal() } else { usize::MAX };
        self.table.take().map_or(Ok(()), |table| table.write(out, room))?;
        out.write_all(std::mem::take(&mut self.histograms).as_bytes())
    }

    fn write_heading(
        &mut self,
        out: &mut impl Write,
        window: Window,
        process: Option<Thread>,
    ) -> io::Result<()> {
        self.end_table(out)?;
        self.stacks.forget();
        let blank = if self.wrote_anything { "\n" } else { "" };
        // The first report leaves any notes above it in sight.
        let blank = if self.redraws && self.wrote_anything { CLEAR_SCREEN } else { blank };
        let Nanos(length) = window.end - window.start;
        let length = if self.stamps.in_cycles {
            format!("{length} cycles")
        } else {
            format!("{:.3} s", length as f64 / 1e9)
        };
        let stopped = match self.stopped {
            Nanos(0) => String::new(),
            Nanos(time) => format!(", stopped for {:.3} s of it", time as f64 / 1e9),
        };
        let process = process
            .map(|process| format!("  process {} {}", process.pid, harmless(&process.comm.text())));
        writeln!(
            out,
            "{blank}{}  ({length}{stopped}){}",
            self.stamps.line(window.end),
            process.unwrap_or_default()
        )
    }

    fn write_row(&mut self, out: &mut impl Write, row: &Row) -> io::Result<()> {
        if row.form() == Form::Table {
            self.add_to_table(out, row)
        } else {
            self.write_sentence(out, row)
        }
    }

    fn add_to_table(&mut self, out: &mut impl Write, row: &Row) -> io::Result<()> {
        let (columns, unit) = (row.text_columns(), self.stamps.unit());
        let is_new = |table: &Table| !table.has_columns(&columns);
        if self.table.as_ref().map_or(!self.histograms.is_empty(), is_new) {
            self.end_table(out)?;
            writeln!(out)?;
        }
        let cells = columns.iter().enumerate().map(|(index, column)| {
            let mut cell = cells::render(&self.stamps, row, column).unwrap_or_default();
            let is_list = column.ty == ColumnType::Breakdown && column.format == Format::Default;
            if is_list && row.fields().contains_key(column.field) {
                cell.insert(0, ' ');
            }
            // A path shows its own depth.
            if index == 0 && column.format != Format::Path {
                cell.insert_str(0, &" ".repeat(row.indent()));
            }
            cell
        });
        self.table.get_or_insert_with(|| Table::new(columns.clone(), unit)).add(cells);
        Ok(())
    }

    fn write_sentence(&mut self, out: &mut impl Write, row: &Row) -> io::Result<()> {
        self.end_table(out)?;
        let mut line = row.time().map_or(String::new(), |time| self.stamps.line(time) + " ");
        line.extend(std::iter::repeat_n(' ', row.indent()));
        let (columns, unit) = (row.text_columns(), self.stamps.unit());
        for column in &*columns {
            if column.ty == ColumnType::Stack {
                if let Some((names, in_kernel)) = cells::stack(row, column) {
                    line += &self.stacks.render(column.title.unwrap_or_default(), names, in_kernel);
                }
            } else if let Some(value) = cells::render(&self.stamps, row, column) {
                line.extend([&*column.title_in(Form::Sentence, unit), &value]);
                if column.needs_unit() && column.ty != ColumnType::Breakdown {
                    line.extend([" ", unit]);
                }
            }
        }
        let is_padded = columns.iter().any(|column| column.width > 0);
        writeln!(out, "{}", if is_padded { line.trim_end_matches(' ') } else { &line })
    }
}

impl Renderer for TextWriter {
    fn write(&mut self, out: &mut Out, report: &Report) -> io::Result<()> {
        match report {
            Report::Row(row) if row.in_text() => self.write_row(out, row)?,
            Report::Events(listed) => {
                self.end_table(out)?;
                self.is_stream |= listed.within.is_none();
                events::write_text(out, listed, &mut self.stamps, &mut self.stacks)?;
            }
            Report::Heading(window, process) => self.write_heading(out, *window, *process)?,
            Report::Remark(remark) => {
                self.end_table(out)?;
                writeln!(out, "{}", harmless(remark))?;
            }
            Report::WindowEnd(_) => {
                self.stopped = Nanos(0);
                return self.end_table(out);
            }
            Report::Lost(gap) => {
                let cpu = gap.cpu.map_or(String::new(), |cpu| format!(" on CPU {cpu}"));
                return self.mark(out, &format!("gap{cpu}"), gap.end - gap.start);
            }
            Report::Stopped(stop) => {
                self.stopped += stop.end - stop.start;
                return self.mark(out, "stopped", stop.end - stop.start);
            }
            _ => return Ok(()),
        }
        self.wrote_anything = true;
        Ok(())
    }

    fn write_with_histogram(&mut self, out: &mut Out, row: &Row, bins: &[Bin]) -> io::Result<()> {
        if row.in_text() {
            self.write_row(out, row)?;
            histogram::draw(&mut self.histograms, &self.stamps, row, bins);
            self.wrote_anything = true;
        }
        Ok(())
    }

    fn warn(&mut self, out: &mut Out, warning: &Warning) -> io::Result<()> {
        writeln!(out, "{}", warning.text)
    }

    fn flush(&mut self, out: &mut Out) -> io::Result<()> {
        self.end_table(out)
    }

    fn finish(&mut self, out: &mut Out, _: RunEnd) -> io::Result<()> {
        self.end_table(out)?;
        if !self.wrote_anything && self.must_say_something {
            writeln!(out, "nothing to report: nothing in scope matched")?;
        }
        Ok(())
    }
}
