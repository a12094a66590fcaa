//! HotSpot, the usual Java virtual machine.
//!
//! A copy of the stack has all of a thread's frames. What they mean is read from the process a moment
//! later, which needs no agent and no flag.

mod blobs;
mod jvm;
mod layout;
mod methods;
// How its frames are laid out.
#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

use std::io::ErrorKind;
use std::num::NonZero;

use lru::LruCache;
use prof_core::Pid;

use crate::elf::{self, Segments, with_elf};
use crate::memory::{Memory, ProcessMemory};
use crate::spaces::Mapping;
use crate::user_stack::UserStack;
use crate::walk::{Place, Runtime, Step, Walk};
use jvm::Jvm;
use layout::{Layout, SYMBOLS};

const MAX_PROCESSES: NonZero<usize> = NonZero::new(16).unwrap();
const EXITED: &str =
    "a JVM exited before prof could read its methods, so some of its last frames are [unknown]";

/// By a process, and where it has libjvm.
pub(super) struct HotSpot(LruCache<(Pid, u64), Option<Jvm<ProcessMemory>>>);

impl HotSpot {
    pub(super) fn new() -> Self {
        Self(LruCache::new(MAX_PROCESSES))
    }
}

impl Runtime for HotSpot {
    fn step(&mut self, place: &Place, walk: &mut Walk) -> Option<Step> {
        let time = walk.time.filter(|_| place.mapping.file.is_none())?;
        let is_jvm =
            |it: &&Mapping| it.file.as_ref().is_some_and(|file| file.path().ends_with("libjvm.so"));
        // Most frames are of the same process as the one before.
        let latest = self.0.peek_mru().filter(|((pid, _), _)| *pid == walk.user.pid);
        let latest = latest.and_then(|((_, start), _)| {
            walk.code.find(*start).filter(|it| it.addresses.start == *start)
        });
        let library = latest.or_else(|| walk.code.all().iter().find(is_jvm))?;
        let key = (walk.user.pid, library.addresses.start);
        if !self.0.contains(&key) {
            match attach(walk.user, library) {
                Ok(jvm) => self.0.put(key, Some(jvm?)),
                Err(note) => {
                    walk.notes.push(note);
                    self.0.put(key, None)
                }
            };
        }
        let jvm = self.0.get_mut(&key)?.as_mut()?;
        let step = jvm.step(place, time, walk)?;
        if matches!(step, Step::Lost)
            && walk.frames.last().is_some_and(|it| it.frame.function_name().is_none())
            && jvm.has_exited()
        {
            walk.notes.push(EXITED.into());
        }
        Some(step)
    }
}

/// `Ok(None)` if the JVM is still starting.
fn attach(user: &UserStack, library: &Mapping) -> Result<Option<Jvm<ProcessMemory>>, String> {
    let memory = ProcessMemory::open(user.pid, user.tid).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => "prof may not read a JVM's memory, so its stacks have no Java frames; that needs CAP_SYS_PTRACE",
        _ => EXITED,
    })?;
    let Some(file) = &library.file else { return Ok(None) };
    let symbols = file.open().and_then(|file| {
        with_elf(&file, |elf| {
            let bias = Segments::of(elf).bias(library)?;
            Some(
                elf::exported(elf, SYMBOLS)
                    .map(|symbol| symbol.map_or(0, |it| it.wrapping_add(bias))),
            )
        })
    });
    let Some(layout) = symbols.and_then(|symbols| Layout::read(&memory, symbols)) else {
        return Err(match memory.number(library.addresses.start, 1) {
            Some(_) => format!(
                "{:?} is not HotSpot 17, 21 or 25, so its stacks have no Java frames",
                file.path()
            ),
            None => EXITED.into(),
        });
    };
    Ok(Jvm::new(memory, layout))
}

#[cfg(any(test, fuzzing))]
pub(super) fn read_anything(bytes: &[u8]) {
    use std::hash::BuildHasher;

    use crate::arch::{Host, Processor, Register};
    use crate::{Registers, StackCopy};

    let place = |name: &str| rustc_hash::FxBuildHasher.hash_one(name) % 24 * 8;
    for version in [17, 25] {
        let field = |name: &str| {
            (version == 25 || !name.contains("mutable"))
                .then(|| layout::Field { offset: place(name), size: 8 })
        };
        let Some(layout) = Layout::of(version, field, |_| Some(192)) else { continue };
        for at in (0..4_096).step_by(88) {
            methods::Method::read(&bytes, &layout, at)
                .and_then(|method| method.frame(Some(3), false));
            let compiled = blobs::Compiled::read(&bytes, &layout, at, 1_024);
            compiled.and_then(|compiled| compiled.methods_from(&layout, 0));
            let offsets = (at as usize, at as usize + at as usize % 13);
            processor::unfinished_frame(bytes, offsets, 32, &Registers::at(0, at), |_| None);
        }
        let Some(mut jvm) = Jvm::new(bytes, layout) else { continue };
        let user = UserStack::new(
            Pid(0),
            prof_core::Tid(0),
            Registers::default(),
            StackCopy::whole(0, bytes),
        );
        let (code, mapping) =
            (Default::default(), Mapping { addresses: 0..u64::MAX, offset: 0, file: None });
        for at in (0..4_096).step_by(88) {
            let registers = (0..32)
                .map(Register)
                .filter(|one| ![Host::IP, Host::SP].contains(one))
                .fold(Registers::at(at, at / 2), |all, one| {
                    all.with(one, bytes.number(at + u64::from(one.0), 8))
                });
            let place = Place { registers, was_interrupted: at % 16 == 0, mapping: &mapping };
            jvm.step(&place, prof_core::Nanos(0), &mut Walk::new(&user, &code, None, false));
        }
    }
}
