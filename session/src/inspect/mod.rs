//! What this prof can do on this machine. These answers need no run, and come as reports, which
//! [`prof_output::print_reports`] prints.

pub mod doctor;
mod list;
mod plugins;
mod usdt;

pub use list::{fields_of, list};
pub use plugins::plugins;
pub use usdt::static_probes;
