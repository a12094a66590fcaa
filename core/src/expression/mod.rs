//! C-like expressions over an event's fields. They are typed and compiled once, and have no loops
//! or variables, so each takes a bounded time.

mod functions;
mod operators;
mod parser;
mod printf;
mod scanner;
#[cfg(test)]
mod tests;
mod tree;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::operand::Scalar;
use crate::{Context, Cpu, Error, Extent, FieldType, Schema, Thread};
use tree::{Fault, Typed};

const MAX_LENGTH: usize = 4_096;

/// What is wrong, and at which byte.
pub(crate) type Parsed<T> = Result<T, (usize, String)>;

/// A mistake, with a caret under the byte `at` of `text`.
pub(crate) fn mistake(text: &str, at: usize, message: impl std::fmt::Display) -> Error {
    let column = text.get(..at).map_or(0, |before| before.chars().count());
    Error::new(format!("{message}\n  {text}\n  {}^", " ".repeat(column)))
}

/// A compiled expression.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    value: Typed,
    has_faulted: AtomicBool,
}

/// What an expression must give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// A number.
    Number,
    /// A number or text.
    Scalar,
}

/// The event that an expression is about.
#[derive(Clone, Copy)]
pub struct Subject<'a, 'c> {
    /// Its fields.
    pub bytes: &'a [u8],
    /// Its thread.
    pub thread: &'a Thread,
    /// Its CPU.
    pub cpu: Cpu,
    /// For names, and for the note on a fault.
    pub context: &'a Context<'c>,
}

impl Expression {
    /// Compiles `source` for events with this schema. An error has a caret under its place.
    pub fn new(source: &str, schema: &Schema, wanted: Wanted) -> Result<Self, Error> {
        Self::parse(source, schema, wanted).map_err(|(at, why)| mistake(source, at, why))
    }

    pub(crate) fn parse(source: &str, schema: &Schema, wanted: Wanted) -> Parsed<Self> {
        if source.len() > MAX_LENGTH {
            return Err((0, format!("an expression can be at most {MAX_LENGTH} bytes long")));
        }
        let value = parser::parse(source, schema)?;
        match (&value, wanted) {
            (Typed::Number(..), _) | (Typed::Text(_), Wanted::Scalar) => {}
            (Typed::Text(_), _) => return Err((0, "this is text, and a number is needed".into())),
            (Typed::Array(..), _) => return Err((0, "this is an array; give it an index".into())),
        }
        let (source, has_faulted) = (source.into(), AtomicBool::new(false));
        Ok(Self(Arc::new(Compiled { source, value, has_faulted })))
    }

    /// The schema for an expression whose one variable is `key`, the value of this one.
    pub(crate) fn as_key(&self) -> Schema {
        let ty = match self.0.value {
            Typed::Number(_, integer) if integer.signed => FieldType::I64,
            Typed::Number(..) => FieldType::U64,
            _ => FieldType::Text(Extent::Rest),
        };
        Schema::new("printkey", &[("key", 0, ty)])
    }

    /// As it was typed.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Whether it gives text.
    pub fn is_text(&self) -> bool {
        matches!(self.0.value, Typed::Text(_))
    }

    /// Its value, if that is a number. After a fault it has none, and the first gets a note.
    #[inline]
    pub fn number(&self, subject: &Subject) -> Option<i128> {
        let Typed::Number(number, integer) = &self.0.value else { return None };
        let bits = self.checked(number.evaluate(subject), subject)?;
        Some(if integer.signed { bits.cast_signed().into() } else { bits.into() })
    }

    /// The same for text.
    #[inline]
    pub fn text<'a>(&'a self, subject: &Subject<'a, '_>) -> Option<Cow<'a, [u8]>> {
        let Typed::Text(bytes) = &self.0.value else { return None };
        self.checked(bytes.text(subject), subject)
    }

    /// The same for either.
    #[inline]
    pub fn scalar(&self, subject: &Subject) -> Option<Scalar> {
        match self.is_text() {
            true => Some(Scalar::Text(String::from_utf8_lossy(&self.text(subject)?).into())),
            false => self.number(subject).map(Scalar::Number),
        }
    }

    /// The value of one that was compiled [for a key](Self::as_key).
    pub fn of_key(&self, key: &Scalar, context: &Context) -> Option<Scalar> {
        let bytes = match key {
            Scalar::Number(number) => (*number as u64).to_ne_bytes().to_vec(),
            Scalar::Text(text) => text.as_bytes().to_vec(),
        };
        self.scalar(&Subject { bytes: &bytes, thread: &Thread::default(), cpu: Cpu(0), context })
    }

    #[inline]
    fn checked<T>(&self, outcome: Result<T, Fault>, subject: &Subject) -> Option<T> {
        outcome.inspect_err(|fault| self.note(*fault, subject.context)).ok()
    }

    #[cold]
    fn note(&self, Fault { at, cause }: Fault, context: &Context) {
        if !self.0.has_faulted.swap(true, Ordering::Relaxed) {
            let text =
                format!("{}, so prof leaves out each event for which it happens", cause.words());
            context.services.note(mistake(&self.0.source, at.into(), text).to_string());
        }
    }
}
