//! A compiled expression, and how it is evaluated.

use std::borrow::Cow;

use globset::{Candidate, GlobMatcher};

use super::Subject;
use super::functions::Namer;
use super::operators::Binary;
use super::printf::Piece;
use crate::{Field, FieldValue, Integer};

pub(super) const CHAR: Integer = Integer { size: 1, signed: true, hex: false };
pub(super) const INT: Integer = Integer { size: 4, signed: true, hex: false };
pub(super) const LONG: Integer = Integer { size: 8, signed: true, hex: false };
pub(super) const UNSIGNED_LONG: Integer = Integer { signed: false, ..LONG };

/// A byte of the source.
pub(super) type Place = u16;

#[derive(Debug)]
pub(super) enum Typed {
    Number(Number, Integer),
    Text(Bytes),
    Array(Bytes, Integer),
}

/// It gives 64 bits, with a signed type's sign extended.
#[derive(Debug)]
pub(super) enum Number {
    Constant(u64),
    Field(usize, Integer, Place),
    Tid,
    Pid,
    Cpu,
    /// With whether the operands are signed.
    Binary(Binary, bool, Box<[Self; 2]>, Place),
    Choice(Box<[Self; 3]>),
    Cast(Integer, Box<Self>),
    /// Its lowest bytes, this many, in the other order if the machine's is not the network's.
    FromNetwork(u8, Box<Self>),
    First(Box<Bytes>, Integer, Place),
    Length(Box<Bytes>),
    /// The order of two texts, as -1, 0 or 1, going by at most this many bytes.
    Order(Box<([Bytes; 2], Self)>),
    Matches(Box<(Bytes, GlobMatcher)>),
}

#[derive(Debug)]
pub(super) enum Bytes {
    Constant(Vec<u8>),
    /// Its type is an array of bytes.
    Field(Field, Place),
    Comm,
    /// Without its first bytes.
    After(Box<(Self, Number)>, Place),
    Choice(Box<(Number, [Self; 2])>),
    Name(Namer, Box<Number>),
    Printed(Vec<Piece>),
}

/// Why an expression has no value for some event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fault {
    pub(super) at: Place,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cause {
    Division,
    Shift,
    Index,
    Short,
}

impl Cause {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Division => "this divides by zero",
            Self::Shift => "this shifts by less than 0 or more than 63",
            Self::Index => "this index is out of range",
            Self::Short => "the event ends before this field",
        }
    }

    fn at(self, at: Place) -> Fault {
        Fault { at, cause: self }
    }
}

impl Number {
    /// Most expressions are one field.
    #[inline]
    pub(super) fn evaluate(&self, subject: &Subject) -> Result<u64, Fault> {
        match *self {
            Self::Constant(bits) => Ok(bits),
            Self::Field(offset, integer, at) => {
                let number = subject.bytes.get(offset..).and_then(|bytes| integer.read(bytes));
                Ok(number.ok_or(Cause::Short.at(at))? as u64)
            }
            _ => self.evaluate_any(subject),
        }
    }

    fn evaluate_any(&self, subject: &Subject) -> Result<u64, Fault> {
        Ok(match self {
            Self::Constant(_) | Self::Field(..) => self.evaluate(subject)?,
            Self::Tid => subject.thread.tid.0.into(),
            Self::Pid => subject.thread.pid.0.into(),
            Self::Cpu => subject.cpu.0.into(),
            Self::Binary(operator, is_signed, operands, at) => {
                let left = operands[0].evaluate(subject)?;
                match operator.decided_by(left) {
                    Some(result) => result,
                    None => operator
                        .apply(left, operands[1].evaluate(subject)?, *is_signed)
                        .map_err(|cause| cause.at(*at))?,
                }
            }
            Self::Choice(parts) => {
                parts[if parts[0].evaluate(subject)? != 0 { 1 } else { 2 }].evaluate(subject)?
            }
            Self::Cast(integer, inner) => integer.fit(inner.evaluate(subject)?.into()) as u64,
            Self::FromNetwork(2, inner) => u16::from_be(inner.evaluate(subject)? as u16).into(),
            Self::FromNetwork(_, inner) => u32::from_be(inner.evaluate(subject)? as u32).into(),
            Self::First(bytes, integer, at) => {
                integer.read(&bytes.evaluate(subject)?).ok_or(Cause::Index.at(*at))? as u64
            }
            Self::Length(bytes) => bytes.evaluate(subject)?.len() as u64,
            Self::Order(parts) => {
                let ([left, right], limit) = &**parts;
                let limit = usize::try_from(limit.evaluate(subject)?).unwrap_or(usize::MAX);
                let (left, right) = (left.text(subject)?, right.text(subject)?);
                (left.iter().take(limit).cmp(right.iter().take(limit)) as i64).cast_unsigned()
            }
            Self::Matches(parts) => {
                parts.1.is_match_candidate(&Candidate::from_bytes(&parts.0.text(subject)?)).into()
            }
        })
    }
}

fn narrowed<'a>(bytes: Cow<'a, [u8]>, part: std::ops::Range<usize>) -> Cow<'a, [u8]> {
    match bytes {
        Cow::Borrowed(all) => all[part].into(),
        Cow::Owned(all) => all[part].to_vec().into(),
    }
}

impl Bytes {
    /// Up to the first NUL.
    #[inline]
    pub(super) fn text<'a>(&'a self, subject: &Subject<'a, '_>) -> Result<Cow<'a, [u8]>, Fault> {
        let bytes = self.evaluate(subject)?;
        Ok(match bytes.iter().position(|byte| *byte == 0) {
            Some(end) => narrowed(bytes, 0..end),
            None => bytes,
        })
    }

    fn evaluate<'a>(&'a self, subject: &Subject<'a, '_>) -> Result<Cow<'a, [u8]>, Fault> {
        Ok(match self {
            Self::Constant(bytes) => bytes.into(),
            Self::Field(field, at) => match field.read(subject.bytes) {
                Some(FieldValue::Array(_, bytes)) => bytes.into(),
                _ => return Err(Cause::Short.at(*at)),
            },
            Self::Comm => subject.thread.comm.bytes().into(),
            Self::After(parts, at) => {
                let (bytes, start) = (parts.0.evaluate(subject)?, parts.1.evaluate(subject)?);
                let end = bytes.len();
                let start = usize::try_from(start).ok().filter(|start| *start <= end);
                narrowed(bytes, start.ok_or(Cause::Index.at(*at))?..end)
            }
            Self::Choice(parts) => {
                parts.1[usize::from(parts.0.evaluate(subject)? == 0)].evaluate(subject)?
            }
            Self::Name(namer, number) => namer.name(number.evaluate(subject)?, subject).into(),
            Self::Printed(pieces) => {
                let mut text = Vec::new();
                pieces.iter().try_for_each(|piece| piece.write(subject, &mut text))?;
                text.into()
            }
        })
    }
}
