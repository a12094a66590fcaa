//! The profilers built into prof. Each registers itself, so linking this crate is enough to get
//! its subcommand. None of them knows where its events come from.

#![forbid(unsafe_code)]

mod profile;
mod stacks;
pub mod task_state;
