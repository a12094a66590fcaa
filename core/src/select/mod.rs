//! Choosing events with `-e`: the syntax, filters, and what a device makes of them.

mod attributes;
mod kernel;
mod predicate;
mod selection;
mod selector;
mod syntax;

#[doc(hidden)]
pub use attributes::Attribute;
#[doc(hidden)]
pub use kernel::text_test;
pub use selection::Selection;
#[doc(hidden)]
pub use selection::{Manner, UNSCOPED};
pub use selector::Selector;
pub use syntax::EventList;

pub use crate::operand::{Operand, Scalar};
