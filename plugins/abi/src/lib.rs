//! The C ABI between prof and its plugins.
//!
//! [`raw`] is the ABI itself, from which `plugins/include/prof.h` is made. [`wire`] turns the
//! engine's types into those and back, for the SDK on one side and the loader on the other.
//! Plugin authors need neither: they use `prof-plugin`, or the header.
//!
//! This crate's Rust API is for prof alone.

#![doc(hidden)]

pub mod raw;
pub mod wire;
