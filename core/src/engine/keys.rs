//! From a record's key to a thread, which is the engine's most frequent question.

use rustc_hash::FxHashMap;

use crate::ThreadId;
use crate::source::TaskKey;

/// A kernel gives out tids in order, so even this many live threads seldom collide.
const SLOTS: usize = 1 << 17;

/// A live thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle {
    pub(super) id: ThreadId,
    pub(super) is_member: bool,
}

#[derive(Debug)]
pub(super) struct Keys {
    all: FxHashMap<TaskKey, Handle>,
    /// By a key's low bits: zero, or the latest such key in the upper half, then its id, then
    /// whether it is a member, then a one. Pages that no key reaches take no memory.
    recent: Box<[u64]>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { all: FxHashMap::default(), recent: vec![0; SLOTS].into() }
    }
}

impl Keys {
    #[inline(always)]
    pub(super) fn get(&self, key: TaskKey) -> Option<Handle> {
        let slot = self.recent[key.0 as usize % SLOTS];
        if (slot >> 32) as u32 != key.0 {
            return self.get_slowly(key);
        }
        // The idle task's key matches an empty slot, so it is quick too.
        (slot & 1 != 0)
            .then_some(Handle { id: ThreadId(slot as u32 >> 2), is_member: slot & 2 != 0 })
    }

    /// Reads the memory that [`get`](Self::get) will.
    #[inline]
    pub(super) fn touch(&self, key: TaskKey) -> u64 {
        self.recent[key.0 as usize % SLOTS]
    }

    #[inline(never)]
    fn get_slowly(&self, key: TaskKey) -> Option<Handle> {
        self.all.get(&key).copied()
    }

    /// Returns the thread that had the key.
    pub(super) fn insert(&mut self, key: TaskKey, handle: Handle) -> Option<Handle> {
        let low = u64::from(handle.id.0) << 2 | u64::from(handle.is_member) << 1 | 1;
        self.recent[key.0 as usize % SLOTS] = u64::from(key.0) << 32 | low;
        self.all.insert(key, handle)
    }

    pub(super) fn remove(&mut self, key: TaskKey) {
        let slot = &mut self.recent[key.0 as usize % SLOTS];
        if (*slot >> 32) as u32 == key.0 {
            *slot &= !1;
        }
        self.all.remove(&key);
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ThreadId> {
        self.all.values().map(|handle| handle.id)
    }
}
