//! Descriptions of events, by which a device can read events whose types it does not know.

use crate::Comm;
use crate::stack::StackId;

/// The name and fields of one kind of event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    /// As in `task-state:stay`.
    pub name: String,
    /// The fields.
    pub fields: Vec<Field>,
}

impl Schema {
    /// Describes the event `name` by its fields' names, offsets and types.
    pub fn new(name: &str, fields: &[(&str, usize, FieldType)]) -> Self {
        let fields =
            fields.iter().map(|&(name, offset, ty)| Field { name: name.into(), offset, ty });
        Self { name: name.into(), fields: fields.collect() }
    }
}

/// One field of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Where it starts among the event's bytes.
    pub offset: usize,
    /// How to read it.
    pub ty: FieldType,
}

/// How a field is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldType {
    /// One byte.
    U8,
    /// Four bytes, in the machine's order.
    U32,
    /// Eight bytes, in the machine's order.
    U64,
    /// One byte that indexes these names.
    Symbol(&'static [&'static str]),
    /// A thread's name.
    Comm,
    /// A [`StackId`].
    Stack,
}

/// What a field holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldValue {
    /// A number.
    Unsigned(u64),
    /// A name.
    Text(String),
    /// A stack.
    Stack(StackId),
}

impl Field {
    /// Its value in an event's bytes, or `None` if they do not hold one.
    pub fn read(&self, event: &[u8]) -> Option<FieldValue> {
        use FieldValue::{Text, Unsigned};
        let bytes = event.get(self.offset..)?;
        Some(match self.ty {
            FieldType::U8 => Unsigned((*bytes.first()?).into()),
            FieldType::U32 => Unsigned(u32::from_ne_bytes(*bytes.first_chunk()?).into()),
            FieldType::U64 => Unsigned(u64::from_ne_bytes(*bytes.first_chunk()?)),
            FieldType::Symbol(names) => Text((*names.get(usize::from(*bytes.first()?))?).into()),
            FieldType::Stack => FieldValue::Stack(bytemuck::cast(*bytes.first_chunk::<4>()?)),
            FieldType::Comm => Text(Comm::new(bytes).text().into()),
        })
    }
}
