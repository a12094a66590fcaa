//! What live capture, file formats and symbols all need to know about Linux: the host, the scope
//! of a run, the layout of tracepoints, and why threads block.
//!
//! This crate is internal. `prof-sources` exports the parts that are stable.

#![allow(missing_docs, reason = "items are public only so that prof's own crates can share them")]

pub mod cgroups;
pub mod host;
pub mod peek;
pub mod reasons;
pub mod records;
mod scope;
mod started;
pub mod tracepoints;

pub use cgroups::Cgroups;
pub use scope::Scope;
pub use started::{Backend, Started};
