//! What it takes to open a probe: the kernel's numbers for probes, and a function's place in its file.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use crate::stacks::readable;

/// The kernel's source of kprobes or uprobes.
pub(crate) struct Pmu {
    pub(crate) number: u32,
    /// The configuration that asks for a return probe.
    pub(crate) on_return: u64,
}

impl Pmu {
    pub(crate) fn find(name: &str) -> Result<Self> {
        let read =
            |file| fs::read_to_string(format!("/sys/bus/event_source/devices/{name}/{file}")).ok();
        let find = || {
            let bit: u32 = read("format/retprobe")?.trim().strip_prefix("config:")?.parse().ok()?;
            Some(Self {
                number: read("type")?.trim().parse().ok()?,
                on_return: 1u64.checked_shl(bit)?,
            })
        };
        find().with_context(|| {
            format!("this kernel has no {name}s (CONFIG_{}_EVENTS)", name.to_uppercase())
        })
    }
}

/// The offset in `path` of a function, named by its symbol or as in its source.
pub(crate) fn locate(function: &str, path: &Path, on_return: bool) -> Result<u64> {
    let metadata = fs::metadata(path).with_context(|| format!("cannot read {path:?}"))?;
    ensure!(metadata.is_file(), "{path:?} is not a file");
    let cache = ReadCache::new(File::open(path).with_context(|| format!("cannot read {path:?}"))?);
    let elf = ElfFile64::<Endianness, _>::parse(&cache)
        .ok()
        .with_context(|| format!("{path:?} is not a whole 64-bit ELF file"))?;
    let is_go = [".go.buildinfo", ".note.go.buildid", ".gopclntab"]
        .iter()
        .any(|name| elf.section_by_name(name).is_some());
    ensure!(
        !(is_go && on_return),
        "{path:?} is a Go program: its stacks move, and a return probe would crash it"
    );

    let functions = elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined());
    let named: Vec<_> = functions
        .filter(|symbol| {
            symbol.name().is_ok_and(|name| name == function || readable(name) == function)
        })
        .collect();
    ensure!(
        named.iter().all(|symbol| symbol.elf_symbol().st_type() != object::elf::STT_GNU_IFUNC),
        "{function} in {path:?} only chooses among other functions when the program starts; probe one of those"
    );
    let mut addresses: Vec<u64> = named.iter().map(ObjectSymbol::address).collect();
    addresses.sort();
    addresses.dedup();
    let address = match addresses[..] {
        [address] => address,
        [] => bail!("{path:?} has no function {function}; it may be inlined, or the file stripped"),
        _ => bail!(
            "{path:?} has {} functions called {function}; give the symbol of one, as `nm` shows it",
            addresses.len()
        ),
    };
    let in_file = elf.segments().find_map(|segment| {
        let (offset, length) = segment.file_range();
        offset
            .checked_add(address.checked_sub(segment.address()).filter(|within| *within < length)?)
    });
    in_file.with_context(|| format!("{function} is in no loaded part of {path:?}"))
}
