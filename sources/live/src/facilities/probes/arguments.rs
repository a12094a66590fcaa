//! What a probe reads: a function's arguments or result, named and typed as in `open(path:string,flags:s32)`.

use anyhow::{Context, Result, ensure};
use prof_core::{Extent, Field, FieldType, Integer};
use prof_symbols::{Host, Processor, Register};

use crate::facility::{Argument, MAX_STRINGS, SampledEvent};

/// Each value takes a word, after the fields that any probe has.
const FIRST_VALUE: usize = 24;
const TYPES: &str = "string, int, long, or s, u or x with 8, 16, 32 or 64";

/// What the user said of each argument in turn. `_` says nothing.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Signature(pub(crate) Vec<Option<(String, Option<FieldType>)>>);

impl Signature {
    /// Splits it from the name before it.
    pub(crate) fn split(text: &str) -> Result<(&str, Self)> {
        let parts = text.strip_suffix(')').and_then(|open| open.rsplit_once('('));
        // `operator()` is a name.
        let Some((name, list)) = parts.filter(|(_, list)| !list.is_empty()) else {
            return Ok((text, Self::default()));
        };
        let all = list
            .split(',')
            .map(str::trim)
            .map(|item| (item != "_").then(|| declaration(item)).transpose());
        let all: Vec<_> = all.collect::<Result<_>>()?;
        let named: Vec<_> = all.iter().flatten().collect();
        for (index, (name, _)) in named.iter().enumerate() {
            ensure!(
                named[..index].iter().all(|(earlier, _)| earlier != name),
                "two arguments are called {name}"
            );
        }
        let strings = named.iter().filter(|(_, ty)| matches!(ty, Some(FieldType::Text(_)))).count();
        ensure!(strings <= MAX_STRINGS, "a probe can read at most {MAX_STRINGS} strings");
        Ok((name.trim_end(), Self(all)))
    }

    /// Those of a function's entry or return.
    pub(crate) fn of_function(mut self, on_return: bool) -> Result<Vec<Argument>> {
        let registers: &[Register] = if on_return { &[Host::RESULT] } else { &Host::ARGUMENTS };
        ensure!(
            !on_return || self.0.len() <= 1,
            "a return probe has one value, which is the function's result"
        );
        ensure!(
            self.0.len() <= registers.len(),
            "prof can read only a function's first {} arguments",
            registers.len()
        );
        if on_return && self.0.is_empty() {
            self.0.push(Some(("retval".into(), None)));
        }
        let argument = |(declared, register): (Option<(String, Option<FieldType>)>, &Register)| {
            declared.map(|(name, ty)| Argument {
                name,
                ty: ty.unwrap_or(FieldType::I64),
                place: (*register).into(),
            })
        };
        Ok(self.0.into_iter().zip(registers).filter_map(argument).collect())
    }
}

fn declaration(text: &str) -> Result<(String, Option<FieldType>)> {
    let (name, ty) =
        text.split_once(':').map_or((text, None), |(name, ty)| (name.trim(), Some(ty.trim())));
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_name, "expected each argument as name:type, and not {text:?}");
    let parse =
        |ty: &str| field_type(ty).with_context(|| format!("there is no type {ty:?}; give {TYPES}"));
    Ok((name.into(), ty.map(parse).transpose()?))
}

fn field_type(name: &str) -> Option<FieldType> {
    let (letter, bits) = match name {
        "string" => return Some(FieldType::Text(Extent::Located)),
        "int" => ("s", "32"),
        "long" => ("s", "64"),
        _ => name.split_at_checked(1).filter(|(letter, _)| "sux".contains(letter))?,
    };
    let size = 1 << ["8", "16", "32", "64"].iter().position(|known| *known == bits)?;
    Some(FieldType::Integer(Integer { size, signed: letter == "s", hex: letter == "x" }))
}

pub(crate) fn fields(arguments: &[Argument]) -> impl Iterator<Item = Field> {
    let field = |(one, offset): (&Argument, usize)| Field {
        name: one.name.clone(),
        offset,
        ty: one.ty,
        names: None,
    };
    arguments.iter().zip((FIRST_VALUE..).step_by(8)).map(field)
}

/// Has the event give these. Registers come with any sample, but memory takes a BPF program.
pub(crate) fn fetch(arguments: Vec<Argument>, event: &mut SampledEvent) {
    if arguments.is_empty() {
        return;
    }
    // The kernel knows nothing of these fields.
    event.plan.optional_filter = None;
    if arguments.iter().any(|one| one.is_string() || one.place.memory_bytes.is_some()) {
        event.arguments = arguments;
        return;
    }
    event.plan.add_probed_registers();
    event.write_fields = Some(Box::new(move |sample, _, bytes| {
        let (start, registers) = (bytes.len(), sample.probed_registers()?);
        bytes.extend_from_slice(sample.fields);
        bytes.resize(start + FIRST_VALUE, 0);
        for Argument { place, .. } in &arguments {
            let value = place
                .base
                .map_or(Some(place.constant.cast_unsigned()), |base| registers.get(base))?;
            bytes.extend_from_slice(&value.to_ne_bytes());
        }
        Some(())
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(text: &str, on_return: bool) -> Result<String> {
        let (name, signature) = Signature::split(text)?;
        let all = signature.of_function(on_return)?;
        let each = all.iter().map(|one| {
            format!(" {}:{}@{}", one.name, one.ty, one.place.base.unwrap().in_pt_regs())
        });
        Ok(name.to_owned() + &each.collect::<String>())
    }

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn a_signature_names_and_types_registers_in_order() {
        assert_eq!(described("f(_, path:string ,n)", false).unwrap(), "f path:text@13 n:i64@12");
        assert_eq!(described("A::operator()", true).unwrap(), "A::operator() retval:i64@10");
        assert_eq!(described("A::operator()(fd:int)", true).unwrap(), "A::operator() fd:i32@10");
        for (text, words) in [
            ("f(a:float)", "no type"),
            ("f(char *a)", "name:type"),
            ("f(a,,b)", "name:type"),
            ("f(a,a)", "two arguments"),
            ("f(a,b,c,d,e,f,g)", "first 6"),
        ] {
            assert!(described(text, false).unwrap_err().to_string().contains(words), "{text}");
        }
    }
}
