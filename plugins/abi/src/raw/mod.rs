//! The types and constants of `prof.h`. Their comments become the header's.

#![allow(non_camel_case_types, missing_docs)]

mod events;
mod reports;
mod tables;

pub use events::*;
pub use reports::*;
pub use tables::*;
