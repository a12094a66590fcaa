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
pub use predicate::{Operand, Scalar};
pub use selection::Selection;
#[doc(hidden)]
pub use selection::{Manner, UNSCOPED};
pub use selector::Selector;
pub use syntax::EventList;

use crate::Error;

/// A mistake, with a caret under the byte `at` of `text`.
pub(crate) fn mistake(text: &str, at: usize, message: impl std::fmt::Display) -> Error {
    let column = text.get(..at).map_or(0, |before| before.chars().count());
    Error::new(format!("{message}\n  {text}\n  {}^", " ".repeat(column)))
}
