//! From what a backend captures to named frames.
//!
//! The reader's thread does only the quick part: it keeps each process's map of code up to date,
//! and joins each capture with the map of its moment. The result stands alone, so the [`Namer`]
//! can unwind it whenever a device asks, even after the process has gone.
//!
//! This crate is internal. `prof-sources` exports the parts that are stable.

#![allow(missing_docs, reason = "items are public only so that prof's own crates can share them")]

mod arch;
mod blocked;
mod capture;
mod debug_files;
mod demangle;
mod dwarf;
mod elf;
mod file_identity;
mod files;
mod jit;
mod kallsyms;
mod kernel;
mod kernel_image;
mod memory;
mod module;
mod moved_code;
mod namer;
mod native;
pub mod recorded;
mod region;
mod runtimes;
mod spaces;
mod unwind_tables;
mod user_stack;
mod variables;
mod walk;

pub use arch::{Host, Processor, Register, Registers, registers_tell_compat};
pub use capture::{Capture, Locator};
pub use demangle::readable;
pub use namer::Namer;
pub use region::Region;
#[cfg(fuzzing)]
pub use runtimes::read_anything;
pub use runtimes::{go, python};
pub use spaces::Change;
pub use user_stack::{Call, Interpreted, StackCopy, UserStack};
pub use variables::Variables;
