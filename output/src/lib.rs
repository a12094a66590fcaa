//! Renders prof's reports.
//!
//! A [`Printer`] takes a run's reports and writes them in a [`Format`] to a [`Destination`]. It
//! also writes flame graphs, and the warning about lost events. The other outputs are
//! [`prometheus`], [`timeline`] and [`screen`].
//!
//! An output learns what a row's values are from the [columns](prof_core::report::Column) that the
//! row declares, and knows no profiler. To add a format, implement `Renderer` in a new file and
//! name it in `format.rs`.

mod cells;
mod console;
mod cover;
mod destination;
mod escape;
mod events;
mod flame;
mod format;
mod heatmap;
mod histogram;
mod json;
mod lines;
mod listing;
mod loss;
mod printer;
pub mod progress;
pub mod prometheus;
mod renderer;
pub mod screen;
mod stack_text;
mod stamps;
pub mod stream;
mod table;
mod text;
pub mod timeline;

use console::held_notes;
pub use console::{is_screen_up, note, print};
pub use destination::Destination;
pub use escape::harmless;
pub use flame::Differential;
pub use format::Format;
pub use listing::{print_reports, write_reports};
pub use printer::Printer;
pub use stamps::{ShownClock, Stamps, Timestamps, rounded};

#[cfg(test)]
mod tests;
