//! Go, whose programs keep their names, lines and frame sizes even when they are stripped.

mod table;

use std::num::NonZero;
use std::path::Path;

use lru::LruCache;
use object::ReadRef;
use prof_core::stack::{Frame, Language, Location};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::arch::{Host, Processor, Registers};
use crate::elf::{Segments, with_elf};
use crate::files::{MappedFile, open_regular};
use crate::walk::{Place, Runtime, Step, Walk};
use table::{Exit, Table};

const MAX_PROGRAMS: NonZero<usize> = NonZero::new(16).unwrap();
const MAX_SITES: usize = 50_000;
const MAX_OTHERS: usize = 10_000;

/// Where to probe a function in the file of a Go program. Its arguments and its stack are untouched there.
pub fn probe_offset(program: &Path, function: &str) -> Option<u64> {
    with_elf(&open_regular(program)?, |elf| {
        let segments = Segments::of(elf);
        let table = table::is_go(elf).then(|| Table::of(elf, &segments))??;
        let start = segments.rest_from(table.address_of(function)?)?.start;
        // The kernel emulates a jump, which is far cheaper than to step over another instruction.
        // Most functions start by comparing the stack with its limit, and jumping if it is too small.
        Some(
            start
                + match elf.data().read_bytes_at(start, 10).ok()? {
                    [0x49, 0x3b, 0x66, 0x10, 0x76 | 0x0f, ..] => 4,
                    [0x4c, 0x8d, 0x64, 0x24, _, 0x4d, 0x3b, 0x66, 0x10, 0x76 | 0x0f] => 9,
                    _ => 0,
                },
        )
    })
}

/// The goroutine that is running.
pub fn current(registers: &Registers) -> Option<u64> {
    registers.get(Host::GOROUTINE)
}

/// That of a function that has just been called.
pub fn first_argument(registers: &Registers) -> Option<u64> {
    // Go's first argument goes where C's result does.
    registers.get(Host::RESULT)
}

pub(super) struct Go {
    /// By a file's serial number.
    programs: LruCache<u64, Program, FxBuildHasher>,
    /// The files that are not Go's.
    others: FxHashSet<u64>,
}

struct Program {
    table: Table,
    segments: Segments,
    /// By an offset in the file. `None` for C code.
    sites: FxHashMap<u64, Option<(Vec<Frame>, Exit)>>,
}

impl Go {
    pub(super) fn new() -> Self {
        Self {
            programs: LruCache::with_hasher(MAX_PROGRAMS, FxBuildHasher),
            others: FxHashSet::default(),
        }
    }

    fn program(&mut self, file: &MappedFile, notes: &mut Vec<String>) -> Option<&mut Program> {
        if self.others.contains(&file.serial) {
            return None;
        }
        let mut load = || {
            with_elf(&file.open()?, |elf| {
                table::is_go(elf).then_some(())?;
                let segments = Segments::of(elf);
                let table = Table::of(elf, &segments);
                notes.extend(table.is_none().then(|| {
                    format!("{:?} is from a version of Go that prof does not know, so it is read as a C program", file.path())
                }));
                Some(Program { table: table?, segments, sites: FxHashMap::default() })
            })
        };
        let program = self.programs.try_get_or_insert_mut(file.serial, || load().ok_or(())).ok();
        if program.is_none() {
            if self.others.len() >= MAX_OTHERS {
                self.others.clear();
            }
            self.others.insert(file.serial);
        }
        program
    }
}

impl Runtime for Go {
    fn step(&mut self, place: &Place, walk: &mut Walk) -> Option<Step> {
        let file = place.mapping.file.as_ref()?;
        let Program { table, segments, sites } = self.program(file, &mut walk.notes)?;
        if sites.len() >= MAX_SITES {
            sites.clear();
        }
        let look_up = || {
            let address = segments.address_of(place.offset())?;
            let (calls, exit) = table.calls_at(address)?;
            let frames = calls.iter().enumerate().map(|(index, call)| {
                let mut location = Location::in_module(&file.name());
                (location.file, location.line) =
                    call.source.map(|(file, line)| (file.into(), line)).unzip();
                (location.language, location.inlined) = (Language::Go, index + 1 < calls.len());
                Frame::function(call.function).at(location)
            });
            // A signal's handler returns to the first byte of this function.
            let next = table
                .calls_at(address + 1)
                .and_then(|(calls, _)| calls.last().map(|it| it.function));
            let is_signal = next.is_some_and(|name| name.starts_with("runtime.sigreturn"));
            (!is_signal).then(|| (frames.collect(), exit))
        };
        let (frames, exit) = sites.entry(place.offset()).or_insert_with(look_up).as_ref()?;
        walk.add(place, frames.iter().cloned());
        let (frame, read) = (&place.registers, walk.reader());
        Some(match exit {
            Exit::FrameSize(size) => Host::by_frame_size(frame, *size, read).into(),
            Exit::Forced(size) => Host::by_frame_size(frame, *size, read)
                .and_then(|caller| Host::before_forced_call(caller, read))
                .map_or(Step::Lost, Step::Interrupted),
            Exit::OtherStack => Step::Lost,
            Exit::None => Step::Outermost,
        })
    }
}

#[cfg(any(test, fuzzing))]
pub(super) fn read_anything(bytes: &[u8]) {
    if let Some(table) = Table::parse(crate::elf::shared(bytes)) {
        table.address_of("main.main");
        (0..8_192).step_by(61).for_each(|address| drop(table.calls_at(address)));
    }
}
