//! What devices and the engine report, as data. The outputs render it.
//!
//! Most reports are [`Row`]s. A row has a [`RowType`], which declares its [`Column`]s: what each
//! value is, and whether text shows it. Every output reads those declarations, so a profiler knows
//! nothing of text, JSON or Prometheus, and never formats a duration itself.
//!
//! # A table
//!
//! Text shows the columns that have a title, in the order declared. JSON has every value.
//!
//! ```
//! use prof_core::report::{Column, Row, RowType};
//! use prof_core::{Distribution, Nanos, Quantiles};
//!
//! static READS: RowType = RowType::table(
//!     "read",
//!     &[
//!         Column::label("file").titled("file"),
//!         Column::size("bytes").titled("bytes"),
//!         // In text: calls, total, min, p50, p95, p99 and max. In Prometheus: a histogram by file.
//!         Column::distribution().shown(),
//!     ],
//! );
//!
//! #[derive(serde::Serialize)]
//! struct Reads {
//!     file: &'static str,
//!     bytes: u64,
//!     #[serde(flatten)]
//!     durations: Quantiles,
//! }
//!
//! let mut durations = Distribution::default();
//! durations.add(Nanos(1_500));
//! let reads = Reads { file: "a.db", bytes: 4_096, durations: durations.quantiles().unwrap() };
//! let row = Row::of(&READS, &reads)?;
//! assert_eq!(row.fields()["p50_ns"], 1_500);
//! assert!(row.undeclared_fields().is_empty());
//! # Ok::<(), prof_core::Error>(())
//! ```
//!
//! # Sentences, trees and nested records
//!
//! In a sentence, a column's title is the words before its value. A tree is reported parent first,
//! and each row gives its [depth](Row::at_depth). The first three rows below print as:
//!
//! ```text
//! worker waited 1.20 s
//!    900 ms  futex     lock_table
//!     woken by a timer
//! ```
//!
//! ```
//! use prof_core::report::{Column, Format, Row, RowType};
//! use serde_json::json;
//!
//! static HEADLINE: RowType = RowType::sentence(
//!     "headline",
//!     &[
//!         Column::comm("comm").shown(),
//!         Column::duration("total_ns").titled(" waited ").formatted(Format::Rounded),
//!     ],
//! );
//! static NODE: RowType = RowType::sentence(
//!     "node",
//!     &[
//!         Column::duration("total_ns").shown().formatted(Format::Aligned).optional(),
//!         Column::label("reason").titled("  ").padded_to(9).optional(),
//!         Column::label("place").titled(" ").optional(),
//!         Column::label("remark").shown().optional(),
//!     ],
//! );
//! // Only JSON has this one. `chain` is a list of records, each with a thread and a stack.
//! static CAUSE: RowType = RowType::data(
//!     "cause",
//!     &[Column::duration("total_ns"), Column::record("chain", &[Column::THREAD, Column::stack("")])],
//! );
//!
//! let node = json!({ "total_ns": 900_000_000, "reason": "futex", "place": "lock_table" });
//! let step = json!({ "tid": 7, "pid": 7, "comm": "worker", "stack": ["main"], "kernel_frames": 0 });
//! let rows = [
//!     Row::of(&HEADLINE, &json!({ "comm": "worker", "total_ns": 1_200_000_000 }))?,
//!     Row::of(&NODE, &node)?.at_depth(1).shown_in_json(false),
//!     Row::of(&NODE, &json!({ "remark": "woken by a timer" }))?.at_depth(2).shown_in_json(false),
//!     Row::of(&CAUSE, &json!({ "total_ns": 900_000_000, "chain": [step] }))?,
//! ];
//! assert!(rows.iter().all(|row| row.undeclared_fields().is_empty()));
//! assert_eq!(rows.map(|row| row.in_text()), [true, true, true, false]);
//! # Ok::<(), prof_core::Error>(())
//! ```
//!
//! # Layouts
//!
//! A row can also be made from a [`Layout`], which only describes its text. Its columns are then
//! derived from the names of its fields. New code should declare them.

mod adapter;
mod column;
mod heatmap;
mod layout;
mod row;
mod row_type;
mod stack_fields;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::stack::{Frame, Frames};
use crate::{Batch, Cpu, Event, Gap, Nanos, Schema, Thread, Window};

pub use column::{Column, ColumnType, Format};
#[doc(hidden)]
pub use heatmap::{HeatCell, Heatmap};
pub use layout::{Cell, Layout, Style, Text};
pub use row::{Row, RowDistribution};
#[doc(hidden)]
pub use row_type::Metric;
pub use row_type::{Form, RowType};
pub use stack_fields::StackFields;

/// Where reports go.
pub trait Output {
    /// Takes one report.
    fn report(&mut self, report: Report);

    /// Takes reports that have no time. An output that must hold them can put off making them.
    #[doc(hidden)]
    fn report_untimed(&mut self, reports: Box<dyn Iterator<Item = Report>>) {
        reports.for_each(|report| self.report(report));
    }
}

impl Output for Vec<Report> {
    fn report(&mut self, report: Report) {
        self.push(report);
    }
}

/// One item of a run's output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Report {
    /// In text, the line above a window's tables, with the process if it is a clone's.
    Heading(Window, Option<Thread>),
    /// A JSON object, and a line of text.
    Row(Row),
    /// Events to list. They can be too many to make a row of each.
    Events(Events),
    /// A line that only the text has.
    Remark(String),
    /// Advice or a warning, kept apart from the report.
    Note(String),
    /// Events are missing.
    Lost(Gap),
    /// The user had stopped the run for this part of the current window.
    Stopped(Window),
    /// Every device has reported on this window.
    WindowEnd(Window),
    /// A flame graph will go to this file, so a fault there can be found before the run.
    FlameGraphAhead(PathBuf),
    /// Weighted stacks for a file.
    FlameGraph(FlameGraph),
    /// How much of the threads' time in the current window is unknown.
    ThreadTime(ThreadTime),
    /// A heat map will go to this file.
    #[doc(hidden)]
    HeatmapAhead(PathBuf),
    /// That heat map.
    #[doc(hidden)]
    Heatmap(Box<Heatmap>),
}

/// The time of the threads in scope, from a device that follows their states. The outputs use it
/// in their warning about lost events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadTime {
    /// Their time in scope in this window.
    pub observed: Nanos,
    /// The part of it that lost events hide.
    pub unknown: Nanos,
    /// Their time in scope in earlier windows for which this was not reported.
    pub earlier: Nanos,
    /// The stays that no gap touched, but whose end never came.
    pub unfinished_stays: u64,
}

/// Events in time order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Events {
    /// The events.
    pub listed: Vec<Listed>,
    /// Their fields.
    pub bytes: Vec<u8>,
    /// If they explain the row before them, the stretch of time that it is about.
    pub within: Option<Window>,
}

impl Events {
    /// Adds an event of the batch being shown.
    pub fn push(
        &mut self,
        event_type: Arc<EventType>,
        (batch, event): (Batch, &Event),
        thread: Thread,
        frames: Option<Frames>,
    ) {
        let (start, Event { time, cpu, .. }) = (self.bytes.len(), *event);
        self.bytes.extend_from_slice(batch.bytes(event));
        let fields = start..self.bytes.len();
        self.listed.push(Listed { event_type, time, cpu, thread, fields, frames });
    }
}

/// An event in a list.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// What it is.
    pub event_type: Arc<EventType>,
    /// When.
    pub time: Nanos,
    /// Where.
    pub cpu: Cpu,
    /// To whom.
    pub thread: Thread,
    /// Where its fields are among the list's bytes.
    pub fields: Range<usize>,
    /// Its stack, if that is wanted.
    pub frames: Option<Frames>,
}

/// How to show a kind of event.
#[derive(Debug, PartialEq)]
pub struct EventType {
    /// What to call it.
    pub label: String,
    /// Its fields.
    pub schema: Schema,
}

/// Weighted stacks.
#[derive(Clone, Debug, PartialEq)]
pub struct FlameGraph {
    /// The file, whose ending chooses the format.
    pub path: PathBuf,
    /// What the weights are.
    pub measure: Measure,
    /// Each stack, outermost frame first, and its weight.
    pub stacks: Vec<(Vec<Frame>, u64)>,
}

/// What a flame graph's weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// Microseconds off a CPU.
    Waiting,
    /// Samples on a CPU.
    Samples,
    /// Events.
    Events,
    /// Microseconds on a CPU or off it.
    Wall,
    /// Bytes of memory. It does not cross the plugin ABI.
    #[doc(hidden)]
    Bytes,
}

impl Measure {
    /// What is measured, as a title.
    pub fn title(self) -> &'static str {
        match self {
            Self::Waiting => "Time off the CPU",
            Self::Samples => "Time on the CPU",
            Self::Events => "Events",
            Self::Wall => "Time on and off the CPU",
            Self::Bytes => "Memory",
        }
    }

    /// What is measured, in one word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Samples => "samples",
            Self::Events => "events",
            Self::Wall => "wall",
            Self::Bytes => "bytes",
        }
    }

    /// Whether the weights are microseconds. Otherwise they are counts.
    pub fn is_duration(self) -> bool {
        match self {
            Self::Waiting | Self::Wall => true,
            Self::Samples | Self::Events | Self::Bytes => false,
        }
    }
}
