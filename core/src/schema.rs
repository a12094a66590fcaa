//! Descriptions of events, by which a device can read events whose types it does not know.
//!
//! Recordings hold them as `serde` writes them, so the names here are part of that format.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stack::StackId;

/// The name and fields of one kind of event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// As in `task-state:stay`.
    pub name: String,
    /// The fields.
    pub fields: Vec<Field>,
}

impl Schema {
    /// Describes the event `name` by its fields' names, offsets and types.
    pub fn new(name: &str, fields: &[(&str, usize, FieldType)]) -> Self {
        let fields = fields.iter().map(|&(name, offset, ty)| Field {
            name: name.into(),
            offset,
            ty,
            names: None,
        });
        Self { name: name.into(), fields: fields.collect() }
    }
}

/// One field of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Where it starts among the event's bytes.
    pub offset: usize,
    /// How to read it.
    #[serde(rename = "type")]
    pub ty: FieldType,
    /// For an integer, what its values are called.
    pub names: Option<Arc<Names>>,
}

/// How a field is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FieldType {
    /// A number.
    Integer(Integer),
    /// Bytes, up to a NUL.
    Text(Extent),
    /// Numbers.
    Array(Integer, Extent),
    /// One byte that indexes these names.
    #[serde(skip)]
    Symbol(&'static [&'static str]),
    /// A [`StackId`].
    Stack,
}

impl FieldType {
    /// One byte.
    pub const U8: Self = Self::Integer(Integer { size: 1, signed: false, hex: false });
    /// Four bytes.
    pub const U32: Self = Self::Integer(Integer { size: 4, signed: false, hex: false });
    /// Eight bytes.
    pub const U64: Self = Self::Integer(Integer { size: 8, signed: false, hex: false });
    /// Eight bytes, with a sign.
    pub const I64: Self = Self::Integer(Integer { size: 8, signed: true, hex: false });
    /// Eight bytes, shown in hexadecimal.
    pub const ADDRESS: Self = Self::Integer(Integer { size: 8, signed: false, hex: true });
    /// A thread's name.
    pub const COMM: Self = Self::Text(Extent::Fixed(16));
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |integer: &Integer| {
            format!("{}{}", if integer.signed { 'i' } else { 'u' }, 8 * u32::from(integer.size))
        };
        f.write_str(&match self {
            Self::Integer(integer) => name(integer),
            Self::Text(_) => "text".into(),
            Self::Array(integer, _) => name(integer) + "[]",
            Self::Symbol(names) => names.join("|"),
            Self::Stack => "stack".into(),
        })
    }
}

/// A number in the machine's byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Integer {
    /// 1, 2, 4 or 8 bytes.
    pub size: u8,
    /// Whether it can be negative.
    pub signed: bool,
    /// Whether text shows it in hexadecimal.
    pub hex: bool,
}

impl Integer {
    /// The number at the start of `bytes`.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> Option<i128> {
        let bits: u64 = match self.size {
            1 => (*bytes.first()?).into(),
            2 => u16::from_ne_bytes(*bytes.first_chunk()?).into(),
            4 => u32::from_ne_bytes(*bytes.first_chunk()?).into(),
            8 => u64::from_ne_bytes(*bytes.first_chunk()?),
            _ => return None,
        };
        Some(self.fit(bits.into()))
    }

    /// A number's lowest bits, as this type would hold them.
    #[inline]
    pub fn fit(self, number: i128) -> i128 {
        let unused = 128 - 8 * u32::from(self.size.clamp(1, 8));
        if self.signed {
            number << unused >> unused
        } else {
            ((number << unused) as u128 >> unused) as i128
        }
    }

    /// The same bits, with no sign.
    pub fn bits(self, number: i128) -> u64 {
        Self { signed: false, ..self }.fit(number) as u64
    }
}

/// Which bytes a text or an array has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// This many.
    Fixed(usize),
    /// All up to the event's end.
    Rest,
    /// Four bytes give its offset in the event and, in the upper half, its length.
    Located,
    /// The same, with the offset counted from the end of those four bytes.
    Relative,
}

/// What an integer's values are called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// Whether a value is a set of them, rather than one.
    pub are_flags: bool,
    /// Each value's bits and name.
    pub values: Vec<(u64, String)>,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldValue<'a> {
    /// A number.
    Number(i128),
    /// Text that may not be UTF-8.
    Text(&'a [u8]),
    /// Numbers of this type.
    Array(Integer, &'a [u8]),
    /// A stack.
    Stack(StackId),
}

impl Field {
    /// Its value in an event's bytes, or `None` if they do not hold one.
    #[inline]
    pub fn read<'a>(&self, event: &'a [u8]) -> Option<FieldValue<'a>> {
        let bytes = event.get(self.offset..)?;
        let within = |extent| match extent {
            Extent::Fixed(length) => bytes.get(..length),
            Extent::Rest => Some(bytes),
            Extent::Located | Extent::Relative => {
                let location = u32::from_ne_bytes(*bytes.first_chunk()?) as usize;
                let base = if extent == Extent::Relative { self.offset + 4 } else { 0 };
                event.get(base + (location & 0xffff)..)?.get(..location >> 16)
            }
        };
        Some(match self.ty {
            FieldType::Integer(integer) => FieldValue::Number(integer.read(bytes)?),
            FieldType::Symbol(_) => FieldValue::Number((*bytes.first()?).into()),
            FieldType::Text(extent) => {
                FieldValue::Text(within(extent)?.split(|byte| *byte == 0).next()?)
            }
            FieldType::Array(integer, extent) => FieldValue::Array(integer, within(extent)?),
            FieldType::Stack => FieldValue::Stack(bytemuck::cast(*bytes.first_chunk::<4>()?)),
        })
    }

    /// Its value, if that is a number.
    #[inline]
    pub fn number(&self, event: &[u8]) -> Option<i128> {
        if let FieldValue::Number(number) = self.read(event)? { Some(number) } else { None }
    }

    /// What this value of it is called, if anything. Flags are joined by `|`.
    pub fn name_of(&self, number: i128) -> Option<Cow<'_, str>> {
        let (names, mut bits) = match (self.ty, &self.names) {
            (FieldType::Symbol(names), _) => {
                return names.get(number as usize).map(|name| (*name).into());
            }
            (FieldType::Integer(integer), Some(names)) => (names, integer.bits(number)),
            _ => return None,
        };
        if let Some((_, name)) = names.values.iter().find(|(value, _)| *value == bits) {
            return Some(name.into());
        }
        let mut joined = String::new();
        for (flag, name) in names.values.iter().filter(|(flag, _)| names.are_flags && *flag != 0) {
            if bits & flag == *flag {
                bits &= !flag;
                joined.extend([if joined.is_empty() { "" } else { "|" }, name]);
            }
        }
        if bits != 0 && !joined.is_empty() {
            let _ = write!(joined, "|{bits:#x}");
        }
        (!joined.is_empty()).then(|| joined.into())
    }

    /// The value that goes by this name.
    pub(crate) fn value_named(&self, name: &str) -> Option<i128> {
        match self.ty {
            FieldType::Symbol(names) => {
                names.iter().position(|known| *known == name).map(|index| index as i128)
            }
            _ => self
                .names
                .as_ref()?
                .values
                .iter()
                .find(|(_, known)| known == name)
                .map(|(value, _)| (*value).into()),
        }
    }
}
