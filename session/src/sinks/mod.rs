//! prof's own outputs. Each uses only what [`Session`](crate::Session) offers to everyone.
//!
//! [`Reports`] and [`Console`] are plain sinks. The others also need a root or a controller, so
//! each has an `attach` function that adds all its parts to a session.

mod console;
pub mod metrics;
mod rate_limit;
pub mod recording;
mod reports;
pub mod screen;
pub mod timeline;

pub use console::{Console, ProgressBar};
pub use rate_limit::RateLimit;
pub use reports::{Reports, ReportsOptions};
