//! Names the addresses of data, such as locks, from symbol tables. It reads no process's memory.

use std::num::NonZero;

use lru::LruCache;
use prof_core::source::Record;
use prof_core::{Nanos, Pid, Tid};
use prof_kernel::Scope;
use prof_kernel::peek::Peeker;

use super::arch::{Host, Processor};
use super::kernel::KernelNames;
use super::module::{Detail, Module};
use super::spaces::{CodeMap, Spaces};

const MAX_PROCESSES: NonZero<usize> = NonZero::new(256).unwrap();
const MAX_MODULES: NonZero<usize> = NonZero::new(16).unwrap();
const MAX_NAMES: NonZero<usize> = NonZero::new(16_384).unwrap();
/// A process may have loaded a library or run `exec` since, so older maps are read again.
const MAP_LIFETIME: Nanos = Nanos::seconds(1);
/// A file's variables lie no further than this from its code.
const MAX_DISTANCE: u64 = 1 << 30;
/// A lock's futex word lies within this many bytes of its start.
const LOCK_BYTES: usize = 16;

pub struct Variables {
    kernel: KernelNames,
    spaces: Spaces,
    maps: LruCache<Pid, (Nanos, CodeMap)>,
    /// By a file's serial number.
    modules: LruCache<u64, Option<Module>>,
    /// By a file's serial number, and the address that it was linked at.
    names: LruCache<(u64, u64), Option<String>>,
}

impl Default for Variables {
    fn default() -> Self {
        Self {
            kernel: KernelNames::new(),
            spaces: Spaces::new(&Scope::System, Some(Peeker::default())),
            maps: LruCache::new(MAX_PROCESSES),
            modules: LruCache::new(MAX_MODULES),
            names: LruCache::new(MAX_NAMES),
        }
    }
}

impl Variables {
    /// The name of the lock at an address of a process, if it is a variable that has a symbol.
    pub fn lock_in(&mut self, pid: Pid, tid: Tid, address: u64, now: Nanos) -> Option<String> {
        let (read_at, code) = self.maps.get_or_insert_mut(pid, Default::default);
        if *read_at + MAP_LIFETIME < now || *read_at == Nanos(0) {
            let current = self.spaces.current_code(pid, tid);
            // The map of a process that has just exited is still the right one.
            if current.file_before(u64::MAX).is_some() {
                *code = current;
            }
            *read_at = now;
        }
        let mapping = code.file_before(address)?;
        let distance = Some(address - mapping.addresses.start).filter(|it| *it < MAX_DISTANCE)?;
        let file = mapping.file.as_ref()?;
        let look_up = || {
            let module = self.modules.get_or_insert(file.serial, || {
                Module::load(file, Detail::Symbols, &mut Vec::new()).ok()
            });
            let module = module.as_ref()?;
            module
                .variable_at(module.address_near_code(mapping.offset + distance)?)
                .map(with_offset)
        };
        self.names.get_or_insert((file.serial, mapping.offset + distance), look_up).clone()
    }

    /// Says whose maps could not be read in time.
    pub fn take_notes(&mut self, now: Nanos) -> Vec<Record> {
        self.spaces.take_notes(now)
    }

    /// The name of a lock in the kernel, which lists its variables only if it was built to.
    pub fn lock_in_kernel(&self, address: u64) -> Option<String> {
        // Most locks are on the heap, and reading the kernel's symbols takes long.
        (address >= Host::KERNEL_IMAGE).then(|| self.kernel.variable_at(address))?
    }
}

fn with_offset((name, offset): (String, usize)) -> String {
    if offset < LOCK_BYTES { name } else { format!("{name}+{offset:#x}") }
}
