//! Schemas.

use std::sync::{Arc, Mutex, PoisonError};

use prof_core::{Error, Extent, Field, FieldType, Integer, Names, Schema};

use super::{Lender, Wire, plain, read_all, slice, text, unknown};
use crate::raw::*;

impl Wire for Schema {
    type Raw = prof_schema;

    fn lend(&self, lender: &mut Lender) -> prof_schema {
        let (fields, field_count) = lender.all(&self.fields);
        prof_schema { name: lender.text(&self.name), fields, field_count }
    }

    unsafe fn read(raw: &prof_schema) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            let name = text(raw.name, "an event's name")?;
            Ok(Self { name, fields: read_all(raw.fields, raw.field_count)? })
        }
    }
}

impl Wire for Field {
    type Raw = prof_field;

    fn lend(&self, lender: &mut Lender) -> prof_field {
        let (byte, nothing) = (Integer { size: 1, signed: false, hex: false }, Extent::Fixed(0));
        let (form, integer, extent) = match self.ty {
            FieldType::Integer(integer) => (PROF_FIELD_INTEGER, integer, nothing),
            FieldType::Text(extent) => (PROF_FIELD_TEXT, byte, extent),
            FieldType::Array(integer, extent) => (PROF_FIELD_ARRAY, integer, extent),
            FieldType::Symbol(_) => (PROF_FIELD_SYMBOL, byte, nothing),
            FieldType::Stack => (PROF_FIELD_STACK, Integer { size: 4, ..byte }, nothing),
            _ => (PROF_FIELD_ARRAY, byte, nothing),
        };
        let (extent, length) = match extent {
            Extent::Fixed(length) => (PROF_EXTENT_FIXED, length as u32),
            Extent::Rest => (PROF_EXTENT_REST, 0),
            Extent::Located => (PROF_EXTENT_LOCATED, 0),
            Extent::Relative => (PROF_EXTENT_RELATIVE, 0),
        };
        let mut lend_name = |value, name: &str| prof_name { value, name: lender.text(name) };
        let names = match (self.ty, &self.names) {
            (FieldType::Symbol(names), _) => {
                (0..).zip(names).map(|(value, name)| lend_name(value, name)).collect()
            }
            (_, Some(names)) => {
                names.values.iter().map(|(value, name)| lend_name(*value, name)).collect()
            }
            _ => Vec::new(),
        };
        let (names, name_count) = lender.array(names);
        prof_field {
            name: lender.text(&self.name),
            offset: self.offset as u32,
            length,
            form,
            extent,
            size: integer.size,
            is_signed: integer.signed.into(),
            is_hex: integer.hex.into(),
            is_flags: self.names.as_ref().is_some_and(|names| names.are_flags).into(),
            names,
            name_count,
        }
    }

    unsafe fn read(raw: &prof_field) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let (name, values) = unsafe {
            let read = |named: &prof_name| Ok((named.value, text(named.name, "a value's name")?));
            let values: Result<Vec<_>, Error> =
                slice(raw.names, raw.name_count)?.iter().map(read).collect();
            (plain(text(raw.name, "a field's name")?)?, values?)
        };
        let integer = || match raw.size {
            size @ (1 | 2 | 4 | 8) => {
                Ok(Integer { size, signed: raw.is_signed != 0, hex: raw.is_hex != 0 })
            }
            size => Err(Error::new(format!("the field {name} has {size} bytes, not 1, 2, 4 or 8"))),
        };
        let extent = match raw.extent {
            PROF_EXTENT_FIXED => Extent::Fixed(raw.length as usize),
            PROF_EXTENT_REST => Extent::Rest,
            PROF_EXTENT_LOCATED => Extent::Located,
            PROF_EXTENT_RELATIVE => Extent::Relative,
            other => return Err(unknown("extent", other)),
        };
        let ty = match raw.form {
            PROF_FIELD_INTEGER => FieldType::Integer(integer()?),
            PROF_FIELD_TEXT => FieldType::Text(extent),
            PROF_FIELD_ARRAY => FieldType::Array(integer()?, extent),
            PROF_FIELD_SYMBOL => FieldType::Symbol(symbols(&values)),
            PROF_FIELD_STACK => FieldType::Stack,
            other => return Err(unknown("form of field", other)),
        };
        let has_names = raw.form != PROF_FIELD_SYMBOL && !values.is_empty();
        let names = has_names.then(|| Arc::new(Names { are_flags: raw.is_flags != 0, values }));
        Ok(Self { name, offset: raw.offset as usize, ty, names })
    }
}

/// The names, kept for good, but once however often they are read.
fn symbols(values: &[(u64, String)]) -> &'static [&'static str] {
    static KNOWN: Mutex<Vec<&[&str]>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let names = || values.iter().map(|(_, name)| name);
    known.iter().copied().find(|known| known.iter().eq(names())).unwrap_or_else(|| {
        let kept = &*names().map(|name| &*name.clone().leak()).collect::<Vec<_>>().leak();
        known.push(kept);
        kept
    })
}
