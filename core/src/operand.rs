//! What filters, keys and expressions can name of an event.

use crate::{Cpu, Field, FieldType, FieldValue, Schema, Thread};

/// Something of an event that a filter or a key can name.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// One of its fields.
    Field(Field),
    /// `common_pid`: its thread's id.
    Tid,
    /// `cpu`, unless it has a field of that name.
    Cpu,
    /// `comm`, unless it has a field of that name.
    Comm,
}

/// An operand's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(untagged)]
pub enum Scalar {
    /// A number.
    Number(i128),
    /// Text.
    Text(String),
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Operand {
    /// The error lists what there is.
    pub(crate) fn find(name: &str, schema: &Schema) -> Result<Self, String> {
        let field = schema.fields.iter().find(|field| field.name == name);
        match (field, name) {
            (Some(Field { ty: FieldType::Array(..) | FieldType::Stack, .. }), _) => {
                Err(format!("{name} is neither a number nor text"))
            }
            (Some(field), _) => Ok(Self::Field(field.clone())),
            (_, "common_pid" | "_tid") => Ok(Self::Tid),
            (_, "cpu" | "CPU" | "common_cpu" | "_cpu") => Ok(Self::Cpu),
            (_, "comm" | "COMM" | "common_comm" | "_comm") => Ok(Self::Comm),
            _ => {
                let mut names: Vec<_> = schema.fields.iter().map(|field| &*field.name).collect();
                let common: Vec<_> = ["common_pid", "cpu", "comm", "_pid"]
                    .into_iter()
                    .filter(|name| !names.contains(name))
                    .collect();
                names.extend(common);
                Err(format!("{} has no field {name:?}; it has {}", schema.name, names.join(", ")))
            }
        }
    }

    #[inline]
    pub(crate) fn read<'a>(
        &self,
        bytes: &'a [u8],
        thread: &'a Thread,
        cpu: Cpu,
    ) -> Option<FieldValue<'a>> {
        match self {
            Self::Field(field) => field.read(bytes),
            Self::Tid => Some(FieldValue::Number(thread.tid.0.into())),
            Self::Cpu => Some(FieldValue::Number(cpu.0.into())),
            Self::Comm => Some(FieldValue::Text(thread.comm.bytes())),
        }
    }

    /// Its value for an event, as a key.
    #[inline]
    pub fn value(&self, bytes: &[u8], thread: &Thread, cpu: Cpu) -> Option<Scalar> {
        match self.read(bytes, thread, cpu)? {
            // Every CPU has an idle task of its own, and they all have this id.
            FieldValue::Number(0) if *self == Self::Tid => {
                Some(Scalar::Text(format!("idle/{cpu}")))
            }
            FieldValue::Number(number) => Some(Scalar::Number(number)),
            FieldValue::Text(text) => Some(Scalar::Text(String::from_utf8_lossy(text).into())),
            _ => None,
        }
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Comm | Self::Field(Field { ty: FieldType::Text(_), .. }))
    }
}
