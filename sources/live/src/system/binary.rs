//! Finds functions in a program or library, in order to probe them.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache, ReadRef, SymbolKind};
use prof_symbols::readable;

use super::seccomp;

pub(crate) type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// A program or library.
pub(crate) struct Binary<'a> {
    path: &'a Path,
    cache: ReadCache<File>,
}

/// A function that a file defines.
pub(crate) struct Function {
    pub(crate) symbol: String,
    /// As in its source.
    pub(crate) name: String,
    pub(crate) offset: u64,
    size: u64,
    /// Whether it only picks the real function, when the program starts.
    pub(crate) is_ifunc: bool,
}

impl Function {
    /// A compiler moves unlikely code to a symbol of its own, which is jumped to.
    pub(crate) fn is_callable(&self) -> bool {
        !self.symbol.contains(".cold")
    }

    /// Its name without what marks a compiler's specialised copy.
    pub(crate) fn unnumbered(&self) -> &str {
        let marks = [" [clone ", ".constprop.", ".isra.", ".llvm.", ".lto_priv."];
        marks.iter().fold(&self.name, |name, mark| name.split(mark).next().unwrap_or(name))
    }
}

impl<'a> Binary<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Self> {
        let failure = || format!("cannot read {path:?}");
        ensure!(fs::metadata(path).with_context(failure)?.is_file(), "{path:?} is not a file");
        let binary = Self { path, cache: ReadCache::new(File::open(path).with_context(failure)?) };
        let is_script = (&binary.cache).read_bytes_at(0, 2) == Ok(b"#!");
        ensure!(!is_script, "{path:?} is a script; name the program that it runs");
        ensure!(binary.elf().is_some(), "{path:?} is not a whole 64-bit ELF file");
        Ok(binary)
    }

    pub(crate) fn elf(&self) -> Option<Elf<'_>> {
        ElfFile64::parse(&self.cache).ok()
    }

    fn has_section(&self, names: &[&str]) -> bool {
        self.elf().is_some_and(|elf| names.iter().any(|name| elf.section_by_name(name).is_some()))
    }

    pub(crate) fn refuse_go(&self) -> Result<()> {
        let is_go = self.has_section(&[".go.buildinfo", ".note.go.buildid", ".gopclntab"]);
        ensure!(
            !is_go,
            "{:?} is a Go program: its stacks move, and a return probe would crash it",
            self.path
        );
        Ok(())
    }

    pub(crate) fn may_throw(&self) -> bool {
        let throws = |elf: ElfFile64<_, _>| {
            elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("__cxa_throw"))
        };
        self.has_section(&[".gcc_except_table"]) || self.elf().is_some_and(throws)
    }

    pub(crate) fn functions(&self) -> Vec<Function> {
        let Some(elf) = self.elf() else { return Vec::new() };
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let defined =
            symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined());
        let functions = defined.filter_map(|symbol| {
            Some(Function {
                symbol: symbol.name().ok()?.into(),
                name: readable(symbol.name().ok()?),
                offset: offset_of(&elf, symbol.address())?,
                size: symbol.size(),
                is_ifunc: symbol.elf_symbol().st_type() == object::elf::STT_GNU_IFUNC,
            })
        });
        functions.collect()
    }

    pub(crate) fn code(&self, function: &Function) -> Result<Vec<u8>> {
        let code = (&self.cache).read_bytes_at(function.offset, function.size).ok();
        Ok(code.with_context(|| format!("{:?} is cut short", self.path))?.into())
    }
}

/// Much quicker than listing its functions, since it demangles few names.
pub(crate) fn defines(function: &str, path: &Path) -> bool {
    let last_word =
        function.rsplit(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty());
    let is_it = |name: &str| {
        name == function
            || (name.contains(last_word.unwrap_or_default()) || function.contains("operator"))
                && readable(name) == function
    };
    let search = |elf: Elf| {
        let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
        symbols.any(|one| {
            one.kind() == SymbolKind::Text && !one.is_undefined() && one.name().is_ok_and(is_it)
        })
    };
    Binary::open(path).is_ok_and(|binary| binary.elf().is_some_and(search))
}

/// Where an address of the file's own is in it.
pub(crate) fn offset_of(elf: &Elf, address: u64) -> Option<u64> {
    elf.segments().find_map(|segment| {
        let (offset, length) = segment.file_range();
        offset
            .checked_add(address.checked_sub(segment.address()).filter(|within| *within < length)?)
    })
}

/// The offset in `path` of a function, named by its symbol or as in its source.
pub(crate) fn locate(function: &str, path: &Path, on_return: bool) -> Result<u64> {
    let binary = Binary::open(path)?;
    if on_return {
        binary.refuse_go()?;
        ensure!(
            seccomp::return_probes_are_safe(),
            "{}. `prof call-time` times a function without one",
            seccomp::HAZARD
        );
    }
    let mut named = binary.functions();
    named.retain(|one| one.symbol == function || one.name == function);
    ensure!(
        named.iter().all(|one| !one.is_ifunc),
        "{function} in {path:?} only chooses among other functions when the program starts; probe one of those"
    );
    let mut offsets: Vec<u64> = named.iter().map(|one| one.offset).collect();
    offsets.sort();
    offsets.dedup();
    match offsets[..] {
        [offset] => Ok(offset),
        [] => bail!("{path:?} has no function {function}; it may be inlined, or the file stripped"),
        _ => bail!(
            "{path:?} has {} functions called {function}; give the symbol of one, as `nm` shows it",
            offsets.len()
        ),
    }
}
