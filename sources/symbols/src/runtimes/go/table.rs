//! The table by which Go's runtime makes its own stack traces, as Go 1.18 and later lay it out.

use object::{Object, ObjectSection, ReadRef};

use crate::arch::{Host, Processor};
use crate::elf::{self, Bytes, Elf, MAX_SECTION_BYTES, Segments};
use crate::memory::Memory;

/// Each version's first bytes: a magic number, padding, and the sizes of an instruction and a pointer.
const SINCE_1_18: [u8; 8] = [0xf0, 0xff, 0xff, 0xff, 0, 0, Host::SHORTEST_INSTRUCTION, 8];
const SINCE_1_20: [u8; 8] = [0xf1, 0xff, 0xff, 0xff, 0, 0, Host::SHORTEST_INSTRUCTION, 8];
const MAX_INLINED: usize = 64;
const MAX_NAME_BYTES: usize = 1_024;
const MAX_STEPS: usize = 1 << 16;

// A function's flags.
const IS_OUTERMOST: u64 = 1;
const SWITCHES_STACKS: u64 = 2;
// Which of a function's tables and data describe inlining.
const INLINED_INDEX: u64 = 2;
const INLINED_TREE: u64 = 3;

pub(super) struct Table {
    bytes: Bytes,
    is_since_1_20: bool,
    count: u64,
    /// The address that functions' offsets count from.
    text: u64,
    // Where each part starts.
    names: u64,
    units: u64,
    files: u64,
    values: u64,
    functions: u64,
    /// The functions' data, which lies elsewhere in the file.
    data: Option<Bytes>,
}

pub(super) struct Call<'a> {
    pub(super) function: &'a str,
    pub(super) source: Option<(&'a str, u32)>,
}

pub(super) enum Exit {
    /// This many bytes lie under the return address.
    FrameSize(u64),
    /// The same, for a call that a signal's handler has forced on the code that it interrupted.
    Forced(u64),
    OtherStack,
    None,
}

pub(super) fn is_go(elf: &Elf) -> bool {
    [".gopclntab", ".go.buildinfo"].iter().any(|name| elf.section_by_name(name).is_some())
}

impl Table {
    pub(super) fn of(elf: &Elf, segments: &Segments) -> Option<Self> {
        // A C linker merges the table into another section.
        let sections = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
        let (address, mut table) = sections.iter().find_map(|name| {
            let (address, bytes) = elf::section(elf, name)?;
            let mut starts = [&SINCE_1_20, &SINCE_1_18]
                .into_iter()
                .flat_map(|magic| memchr::memmem::find_iter(&bytes, magic));
            starts.find_map(|at| {
                Some((address.wrapping_add(at as u64), Self::parse(bytes.range_from(at..))?))
            })
        })?;
        if let Some(module) = find_module(elf, address, address.wrapping_add(table.names)) {
            let word = |index: u64| module.as_slice().number(8 * index, 8);
            table.text = word(22)?;
            let data = segments.rest_from(word(if table.is_since_1_20 { 40 } else { 38 })?);
            table.data = data.and_then(|data| {
                let length = (data.end - data.start).min(MAX_SECTION_BYTES / 8);
                elf.data().read_bytes_at(data.start, length).ok().map(elf::shared)
            });
        }
        (table.text != 0).then_some(table)
    }

    pub(super) fn parse(bytes: Bytes) -> Option<Self> {
        let word = |index: u64| bytes.bytes().number(8 * index, 8);
        let start = |index| word(index).filter(|start| *start < bytes.len() as u64);
        Some(Self {
            is_since_1_20: bytes.starts_with(&SINCE_1_20),
            count: start(1)?,
            text: word(3)?,
            names: start(4)?,
            units: start(5)?,
            files: start(6)?,
            values: start(7)?,
            functions: start(8)?,
            data: None,
            bytes,
        })
    }

    fn half(&self, at: u64) -> Option<u64> {
        self.bytes.bytes().number(at, 4)
    }

    /// `None` unless a text starts just there.
    fn text_at(&self, part: u64, offset: u64) -> Option<&str> {
        let (before, rest) = self.bytes.split_at_checked((part + offset) as usize)?;
        let text = &rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_NAME_BYTES)])?];
        str::from_utf8(text)
            .ok()
            .filter(|text| !text.is_empty() && (offset == 0 || before.last() == Some(&0)))
    }

    pub(super) fn address_of(&self, name: &str) -> Option<u64> {
        let mut entries = (0..self.count).map_while(|index| {
            let entry = self.functions + 8 * index;
            Some((
                self.half(entry)?,
                Function { table: self, at: self.functions + self.half(entry + 4)? },
            ))
        });
        let is_it = |function: &Function| {
            function.field(1).and_then(|at| self.text_at(self.names, at)) == Some(name)
        };
        self.text.checked_add(entries.find(|(_, function)| is_it(function))?.0)
    }

    /// The functions at an address, innermost first, and the way to their caller.
    pub(super) fn calls_at(&self, address: u64) -> Option<(Vec<Call<'_>>, Exit)> {
        let offset = address.checked_sub(self.text)?;
        let start_of = |index: u64| self.half(self.functions + 8 * index);
        // The index has one more entry, for the end of the last function.
        (start_of(0)?..start_of(self.count)?).contains(&offset).then_some(())?;
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            if start_of(middle)? <= offset { low = middle } else { high = middle }
        }
        let at = self.functions + self.half(self.functions + 8 * low + 4)?;
        let (function, mut pc) = (Function { table: self, at }, offset - start_of(low)?);
        let name = self.text_at(self.names, function.field(1)?)?;
        let size = function.value(function.field(4)?, pc)?;
        let exit = match function.byte(1)? {
            // `mcall` has parked the goroutine that called it.
            flags if flags & IS_OUTERMOST != 0 || name == "runtime.mcall" => Exit::None,
            flags if flags & SWITCHES_STACKS != 0 => Exit::OtherStack,
            _ if ["runtime.asyncPreempt", "runtime.sigpanic"].contains(&name) => {
                Exit::Forced(size.into())
            }
            _ => Exit::FrameSize(size.into()),
        };

        let mut calls = Vec::new();
        while let Some(index) = function.inlined_index(pc) {
            match function.inlined(index).filter(|_| calls.len() < MAX_INLINED) {
                Some((inlined, callers_pc)) => {
                    calls.push(Call { function: inlined, source: function.source(pc) });
                    pc = callers_pc;
                }
                // The line would be that of another function.
                None => return Some((vec![Call { function: name, source: None }], exit)),
            }
        }
        calls.push(Call { function: name, source: function.source(pc) });
        Some((calls, exit))
    }
}

/// The runtime's description of the program, which starts with these two addresses.
fn find_module(elf: &Elf, table: u64, names: u64) -> Option<Vec<u8>> {
    let start = [table, names].map(u64::to_le_bytes).concat();
    [".go.module", ".noptrdata"].iter().find_map(|name| {
        let section = elf.section_by_name(name).filter(|it| it.size() <= MAX_SECTION_BYTES)?;
        let bytes = section.data().ok()?;
        bytes.exactly(memchr::memmem::find(bytes, &start)? as u64, 41 * 8)
    })
}

struct Function<'a> {
    table: &'a Table,
    at: u64,
}

impl<'a> Function<'a> {
    fn field(&self, index: u64) -> Option<u64> {
        self.table.half(self.at + 4 * index)
    }

    /// How many 32-bit fields come before the lists of its tables and data.
    fn fixed_fields(&self) -> u64 {
        if self.table.is_since_1_20 { 11 } else { 10 }
    }

    /// One of the bytes of the last fixed field.
    fn byte(&self, index: u64) -> Option<u64> {
        Some(self.field(self.fixed_fields() - 1)? >> (8 * index) & 0xff)
    }

    /// Looks in a list of steps, each of which changes the value and moves on by some instructions.
    fn value(&self, list: u64, pc: u64) -> Option<u32> {
        let mut rest =
            self.table.bytes.get((self.table.values + list) as usize..).filter(|_| list != 0)?;
        let mut next = || {
            let mut slice = gimli::EndianSlice::new(rest, gimli::LittleEndian);
            let number = gimli::leb128::read::unsigned(&mut slice).ok()?;
            rest = slice.slice();
            u32::try_from(number).ok()
        };
        let (mut value, mut end) = (-1i32, 0);
        for step in 0..MAX_STEPS {
            let change = next().filter(|change| *change != 0 || step == 0)?;
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end += u64::from(next()?) * u64::from(Host::SHORTEST_INSTRUCTION);
            if pc < end {
                return u32::try_from(value).ok();
            }
        }
        None
    }

    fn source(&self, pc: u64) -> Option<(&'a str, u32)> {
        let (table, file) = (self.table, self.value(self.field(5)?, pc)?);
        let name = table.half(table.units + 4 * (self.field(8)? + u64::from(file)))?;
        Some((table.text_at(table.files, name)?, self.value(self.field(6)?, pc)?))
    }

    fn inlined_index(&self, pc: u64) -> Option<u64> {
        (self.field(7)? > INLINED_INDEX).then_some(())?;
        self.value(self.field(self.fixed_fields() + INLINED_INDEX)?, pc).map(u64::from)
    }

    /// An inlined function's name, and an instruction that has the line of its call.
    fn inlined(&self, index: u64) -> Option<(&'a str, u64)> {
        (self.byte(3)? > INLINED_TREE).then_some(())?;
        let tree = self.field(self.fixed_fields() + self.field(7)? + INLINED_TREE)?;
        let (size, name) = if self.table.is_since_1_20 { (16, 4) } else { (20, 12) };
        let field =
            |offset: u64| self.table.data.as_ref()?.bytes().number(tree + size * index + offset, 4);
        let callers_pc = field(name + 4)?;
        // A caller comes before all that is inlined into it. Data from a wrong place seldom passes.
        self.value(self.field(4)?, callers_pc)
            .filter(|_| self.inlined_index(callers_pc) < Some(index))?;
        Some((
            self.table.text_at(self.table.names, Some(field(name)?).filter(|name| *name != 0)?)?,
            callers_pc,
        ))
    }
}
