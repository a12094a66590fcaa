//! Ties the ids of a pid namespace to the kernel's own.
//!
//! Tracepoint fields hold the kernel's ids; /proc and record headers hold those of our namespace.
//! A thread that was there before us goes by a stand-in until a record shows it under both.

use prof_core::Tid;
use prof_core::source::{TaskKey, What};
use rustc_hash::FxHashMap;

const STAND_IN: u32 = 1 << 31;

/// `None` in the first namespace, where the two are the same.
#[derive(Clone)]
pub(super) struct Keys(Option<FxHashMap<Tid, TaskKey>>);

impl Keys {
    pub(super) fn new(in_namespace: bool) -> Self {
        Self(in_namespace.then(FxHashMap::default))
    }

    pub(super) fn in_namespace(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn of(&self, tid: Tid) -> TaskKey {
        match &self.0 {
            None => TaskKey(tid.0),
            Some(known) => known.get(&tid).copied().unwrap_or(TaskKey(STAND_IN | tid.0)),
        }
    }

    /// Notes that the two are one thread. If that is news, returns what to tell the engine.
    #[inline]
    pub(super) fn learn(&mut self, tid: Tid, key: TaskKey) -> Option<What> {
        // Threads outside the namespace show as 0, and those that have given up their id as -1.
        let known = self.0.as_mut().filter(|_| tid.0 as i32 > 0)?;
        known
            .insert(tid, key)
            .is_none()
            .then_some(What::Rekeyed { old: TaskKey(STAND_IN | tid.0), new: key })
    }
}
