//! The notes in which a program describes its static probes, in SystemTap's format.

use std::path::Path;

use anyhow::Result;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol};
use prof_core::{FieldType, Integer};
use prof_symbols::{Host, Processor};

use crate::facility::Place;
use crate::system::binary::{Binary, Elf, offset_of};

const NOTE_TYPE: u32 = 3;

/// One of the places in a file at which a probe fires.
#[derive(Debug)]
pub(super) struct Site {
    /// As in `postgresql:query__start`.
    pub(super) name: String,
    pub(super) offset: u64,
    /// The offset of a counter that the program tests first, or 0.
    pub(super) semaphore: u64,
    /// `None` for one that prof cannot read.
    pub(super) arguments: Vec<Option<(FieldType, Place)>>,
}

pub(super) fn sites(path: &Path) -> Result<Vec<Site>> {
    let binary = Binary::open(path)?;
    Ok(binary.elf().and_then(|elf| read(&elf)).unwrap_or_default())
}

fn read(elf: &Elf) -> Option<Vec<Site>> {
    let section = elf.section_by_name(".note.stapsdt")?;
    let mut notes = section.elf_section_header().notes(elf.endian(), elf.data()).ok()??;
    let mut sites = Vec::new();
    while let Ok(Some(note)) = notes.next() {
        let is_probe = note.name() == b"stapsdt" && note.n_type(elf.endian()).0 == NOTE_TYPE;
        sites.extend(is_probe.then(|| site(elf, note.desc())).flatten());
    }
    Some(sites)
}

fn site(elf: &Elf, description: &[u8]) -> Option<Site> {
    let (words, text) = description.split_first_chunk::<24>()?;
    let [address, base, semaphore]: [u64; 3] = bytemuck::cast(*words);
    // A prelinker moves the code, and leaves the notes as they were.
    let shift = elf
        .section_by_name(".stapsdt.base")
        .map_or(0, |section| section.address().wrapping_sub(base));
    let address = address.wrapping_add(shift);
    let mut texts = str::from_utf8(text).ok()?.split('\0');
    let distance = |name: &str| {
        let symbol =
            elf.symbols().chain(elf.dynamic_symbols()).find(|symbol| symbol.name() == Ok(name))?;
        Some(symbol.address().wrapping_sub(address).cast_signed())
    };
    Some(Site {
        name: format!("{}:{}", texts.next()?, texts.next()?),
        offset: offset_of(elf, address)?,
        semaphore: if semaphore == 0 { 0 } else { offset_of(elf, semaphore.wrapping_add(shift))? },
        arguments: texts
            .next()?
            .replace(", ", ",")
            .split_whitespace()
            .map(|text| argument(text, &distance))
            .collect(),
    })
}

/// Reads a size and an operand, as in `-4@%eax`. `distance` is from the probe to a symbol.
fn argument(text: &str, distance: &dyn Fn(&str) -> Option<i64>) -> Option<(FieldType, Place)> {
    let (size, operand) = text.split_once('@').unwrap_or(("8", text));
    let (signed, size) = (size.starts_with('-'), size.trim_start_matches('-').parse().ok()?);
    let ty = [1, 2, 4, 8].contains(&size).then_some(FieldType::Integer(Integer {
        size,
        signed,
        hex: false,
    }))?;
    let place = if cfg!(target_arch = "aarch64") {
        arm64_place(operand, size)
    } else {
        x86_place(operand, size, distance)
    };
    Some((ty, place?))
}

/// The likes of `x0`, `12` and `[sp,12]`.
fn arm64_place(operand: &str, size: u8) -> Option<Place> {
    let Some(inside) = operand.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        let constant = operand.parse().ok().map(|constant| Place { constant, ..Place::default() });
        return constant.or_else(|| Some(Host::register_named(operand)?.into()));
    };
    let (base, offset) = inside.split_once(',').unwrap_or((inside, "0"));
    Some(Place {
        constant: offset.parse().ok()?,
        memory_bytes: Some(size),
        ..Host::register_named(base)?.into()
    })
}

/// The likes of `%eax`, `$1` and `-16(%rbp,%rax,8)`.
fn x86_place(operand: &str, size: u8, distance: &dyn Fn(&str) -> Option<i64>) -> Option<Place> {
    let register = |name: &str| Host::register_named(name.strip_prefix('%')?);
    if let Some(constant) = operand.strip_prefix('$') {
        return Some(Place { constant: constant.parse().ok()?, ..Place::default() });
    }
    let Some((terms, registers)) = operand.strip_suffix(')').and_then(|open| open.split_once('('))
    else {
        return Some(register(operand)?.into());
    };
    let mut registers = registers.split(',');
    let base = register(registers.next()?)?;
    let index = match registers.next() {
        Some(index) => Some((register(index)?, registers.next().unwrap_or("1").parse().ok()?)),
        None => None,
    };
    let term =
        |term: &str| term.parse().ok().or_else(|| distance(term).filter(|_| base == Host::IP));
    let mut terms = terms.split('+').filter(|term| !term.is_empty());
    let constant = terms.try_fold(0i64, |sum, one| sum.checked_add(term(one)?))?;
    Some(Place { base: Some(base), index, constant, memory_bytes: Some(size) })
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_operand() {
        let read = |text| {
            argument(text, &|name| (name == "total").then_some(100))
                .map(|(ty, place)| (ty.to_string(), place))
        };
        let named = |name| Host::register_named(name).unwrap();
        let memory = |base, constant, size| Place {
            constant,
            memory_bytes: Some(size),
            ..named(base).into()
        };
        assert_eq!(read("-4@%r12d"), Some(("i32".into(), named("r12").into())));
        assert_eq!(read("1@$-3"), Some(("u8".into(), Place { constant: -3, ..Place::default() })));
        assert_eq!(read("2@4+total(%rip)"), Some(("u16".into(), memory("rip", 104, 2))));
        let indexed = Place { index: Some((named("rax"), 8)), ..memory("rbp", -16, 8) };
        assert_eq!(read("8@-16(%rbp,%rax,8)"), Some(("u64".into(), indexed)));
        for text in ["8f@%xmm0", "1@%ah", "4@gone(%rip)", "3@%rax", "8@total(%rax)", ""] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
