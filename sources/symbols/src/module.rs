//! One ELF file: how to unwind through its functions, and what they are called.
//!
//! Both go by the addresses that the file was linked at, so every process shares them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use object::{Object, ObjectSection, ReadCache};
use prof_core::stack::{Frame, Location};

use crate::arch::{Host, Processor};
use crate::debug_files;
use crate::demangle::readable;
use crate::dwarf::Dwarf;
use crate::elf::{self, Elf, Segments, with_elf};
use crate::files::{MappedFile, Version, descriptor_path};
use crate::unwind_tables::UnwindTables;

const ENTRY_CODE_BYTES: u64 = 64;
/// The starts of the names of files whose inlined functions are seldom worth the time to read them.
const RUNTIMES: [&str; 9] =
    ["libc.", "libc-", "libpthread", "ld-", "libstdc++", "libgcc", "libjvm", "libpython", "python"];

/// How much of DWARF is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Symbols,
    Inlined,
    Lines,
}

pub(super) struct Module {
    pub(super) tables: UnwindTables,
    pub(super) segments: Segments,
    /// About how much memory it takes.
    pub(super) bytes: u64,
    /// What the frames of all its functions share.
    location: Arc<Location>,
    entry: u64,
    /// The stubs through which it calls other files. Some linkers give them no unwind table.
    stubs: Vec<Range<u64>>,
    file: File,
    symbols: Vec<Symbols>,
    dwarf: Option<Dwarf>,
    has_lines: bool,
}

struct Symbols {
    file: File,
    version: Option<Version>,
    symbolizer: Symbolizer,
    /// Whether it has the local functions too.
    is_complete: bool,
}

impl Module {
    /// The error completes "the file …".
    pub(super) fn load(
        mapped: &MappedFile,
        detail: Detail,
        notes: &mut Vec<String>,
    ) -> Result<Self, &'static str> {
        let file = mapped.open().ok_or("is gone, changed or out of reach")?;
        let cache = ReadCache::new(&file);
        let elf = Elf::parse(&cache).map_err(|_| "is not a whole 64-bit ELF file")?;
        let segments = Segments::of(&elf);
        let mut tables = UnwindTables::of(&elf, &segments);
        let keep = |file: &File| file.try_clone().map_err(|_| "cannot be kept open");

        let name = mapped.name();
        let is_runtime = RUNTIMES.iter().any(|start| name.starts_with(start));
        let wants_dwarf = detail == Detail::Lines || detail == Detail::Inlined && !is_runtime;
        let own_symbols = elf::section_size(&elf, ".symtab");
        let has_dwarf = elf::section_size(&elf, ".debug_info").is_some();
        let is_stripped = own_symbols.is_none() || wants_dwarf && !has_dwarf;
        let debug_file =
            is_stripped.then(|| debug_files::debug_file(&elf, mapped, notes)).flatten();
        let debug_symbols = debug_file.as_ref().and_then(|file| {
            with_elf(file, |debug| {
                tables.add_debug_frame(debug);
                elf::section_size(debug, ".symtab").map(|_| file)
            })
        });
        let symbols = match (own_symbols, debug_symbols) {
            (Some(_), _) => vec![Symbols::new(keep(&file)?, true)],
            (None, Some(debug)) => vec![Symbols::new(keep(debug)?, true)],
            (None, None) => {
                let both = [keep(&file)?].into_iter().chain(debug_files::embedded_symbols(&elf));
                both.map(|file| Symbols::new(file, false)).collect()
            }
        };
        let with_dwarf = debug_file.as_ref().filter(|_| !has_dwarf).unwrap_or(&file);
        let dwarf = wants_dwarf.then(|| Dwarf::load(with_dwarf, mapped, notes)).flatten();
        let stubs =
            elf.sections().filter(|it| it.name().is_ok_and(|name| name.starts_with(".plt")));
        let dwarf_bytes = dwarf.as_ref().map_or(0, |dwarf| dwarf.bytes);
        Ok(Self {
            bytes: tables.bytes + own_symbols.unwrap_or(0).min(1 << 32) * 2 + dwarf_bytes,
            tables,
            segments,
            location: Arc::new(Location::in_module(&name)),
            entry: elf.entry(),
            stubs: stubs.map(|it| it.address()..it.address().saturating_add(it.size())).collect(),
            file: keep(&file)?,
            symbols,
            dwarf,
            has_lines: detail == Detail::Lines,
        })
    }

    /// The address of a byte of the mapping that holds the code, which may start in another segment.
    pub(super) fn address_near_code(&self, offset: u64) -> Option<u64> {
        Some(self.segments.0.iter().find(|segment| segment.is_code)?.address_of(offset))
    }

    /// Whether this is the code that a program starts in. The dynamic loader's has no unwind table.
    pub(super) fn is_entry_code(&self, address: u64) -> bool {
        self.entry != 0
            && address.checked_sub(self.entry).is_some_and(|offset| offset < ENTRY_CODE_BYTES)
    }

    pub(super) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    pub(super) fn is_signal_return(&self, offset: u64) -> bool {
        let mut code = [0; Host::SIGNAL_RETURN.len()];
        self.file.read_exact_at(&mut code, offset).is_ok() && code == Host::SIGNAL_RETURN
    }

    /// The function at an address, after any that are inlined there. `start` is where the unwind
    /// tables say that it begins.
    pub(super) fn frames_at(&self, address: u64, start: Option<u64>) -> Vec<Frame> {
        let symbol = self.symbols.iter().find_map(|symbols| {
            // Nothing but the tables says where a symbol that has no size ends.
            let covers = |symbol: &Sym| match (symbol.size.filter(|size| *size > 0), start) {
                (Some(size), _) => symbol.offset < size,
                (None, Some(start)) => symbol.addr >= start,
                (None, None) => symbols.is_complete && !self.is_stub(address) || symbol.offset == 0,
            };
            symbols.at(address).filter(covers).map(|symbol| readable(&symbol.name))
        });
        let mut all =
            self.dwarf.as_ref().map(|dwarf| dwarf.functions_at(address)).unwrap_or_default();
        let (own_name, source) = all.pop().unwrap_or_default();
        let Some(name) = symbol.or(own_name).filter(|name| !name.is_empty()) else {
            return Vec::new();
        };
        let inlined =
            all.into_iter().filter_map(|(name, source)| Some(self.frame(name?, source, true)));
        inlined.chain([self.frame(name, source, false)]).collect()
    }

    fn frame(&self, name: String, source: Location, is_inlined: bool) -> Frame {
        let has_line = self.has_lines && source.line.is_some();
        if !has_line && !is_inlined {
            return Frame::function(name).at(self.location.clone());
        }
        let mut location = if has_line { source } else { Location::default() };
        (location.module, location.inlined) = (self.location.module.clone(), is_inlined);
        Frame::function(name).at(location)
    }

    /// The variable that the address lies in, and how far in.
    pub(super) fn variable_at(&self, address: u64) -> Option<(String, usize)> {
        let mut found = self.symbols.iter().filter_map(|symbols| symbols.at(address));
        let symbol = found.find(|symbol| Some(symbol.offset) < symbol.size)?;
        Some((readable(&symbol.name), symbol.offset))
    }
}

impl Symbols {
    fn new(file: File, is_complete: bool) -> Self {
        let symbolizer =
            Symbolizer::builder().enable_auto_reload(false).enable_code_info(false).build();
        Self { version: Version::of(&file), file, symbolizer, is_complete }
    }

    fn at(&self, address: u64) -> Option<Sym<'_>> {
        // The symbolizer maps the file, and reading past the end of one that has shrunk is fatal.
        (Version::of(&self.file) == self.version).then_some(())?;
        let file =
            source::Elf { debug_syms: false, ..source::Elf::new(descriptor_path(&self.file)) };
        let found =
            self.symbolizer.symbolize_single(&Source::Elf(file), Input::VirtOffset(address));
        found.ok()?.into_sym()
    }
}
