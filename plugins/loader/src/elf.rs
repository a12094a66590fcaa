//! What can be told of a file before the dynamic linker runs any of it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectKind, ObjectSegment, ObjectSymbol, ReadCache};

pub(crate) const ENTRY: &str = "prof_plugin_entry";

pub(crate) fn check(path: &Path) -> Result<()> {
    // Opening a pipe would wait for its writer.
    let facts = path.metadata()?;
    ensure!(facts.is_file(), "it is not a file");
    let mut file = File::open(path)?;
    let mut magic = Vec::new();
    (&mut file).take(4).read_to_end(&mut magic)?;
    ensure!(magic == b"\x7fELF", "it is not an ELF file");
    let cache = ReadCache::new(file);
    let elf = object::File::parse(&cache).context("it is a damaged ELF file")?;
    ensure!(elf.kind() == ObjectKind::Dynamic, "it is not a shared library");
    // The linker would map past the end, and die of it.
    let is_whole = |(start, length): (u64, u64)| start.saturating_add(length) <= facts.len();
    ensure!(elf.segments().all(|segment| is_whole(segment.file_range())), "it is cut short");
    if !elf.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok(ENTRY)) {
        bail!("it does not export {ENTRY}, so it is no plugin of prof's");
    }
    Ok(())
}
