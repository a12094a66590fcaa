//! Who a thread is.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use serde::Serialize;

use crate::Comm;
use crate::cpus::grown_to;

macro_rules! visible_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

visible_id! {
    /// A thread's id in the user's pid namespace.
    Tid
}
visible_id! {
    /// A process's id in the user's pid namespace.
    Pid
}

/// A thread as reports name it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Pod, Zeroable,
)]
#[repr(C)]
pub struct Thread {
    /// Its own id.
    pub tid: Tid,
    /// Its process.
    pub pid: Pid,
    /// Its name.
    pub comm: Comm,
}

impl Thread {
    /// Whether it is its process's main thread.
    pub fn is_leader(&self) -> bool {
        self.tid.0 == self.pid.0
    }
}

/// The engine's handle on one thread, the same through renames and `exec`.
///
/// It is good from [`ENTER`](crate::sched::ENTER) to [`LEAVE`](crate::sched::LEAVE), and may then
/// be given to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ThreadId(pub(crate) u32);

impl ThreadId {
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Values are kept in pages, so that a clone with one thread among thousands stays small.
const PAGE: usize = 32;

/// A value for each thread, found without hashing.
#[derive(Debug)]
pub struct PerThread<T>(Vec<Option<Box<[Option<T>; PAGE]>>>);

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerThread<T> {
    /// The thread's value.
    #[inline]
    pub fn get(&self, thread: ThreadId) -> Option<&T> {
        self.0.get(thread.index() / PAGE)?.as_ref()?[thread.index() % PAGE].as_ref()
    }

    /// The thread's value, to change.
    #[inline]
    pub fn get_mut(&mut self, thread: ThreadId) -> Option<&mut T> {
        self.0.get_mut(thread.index() / PAGE)?.as_mut()?[thread.index() % PAGE].as_mut()
    }

    /// Where the thread's value is kept.
    #[inline]
    pub fn slot(&mut self, thread: ThreadId) -> &mut Option<T> {
        let page = grown_to(&mut self.0, thread.index() / PAGE).get_or_insert_default();
        &mut page[thread.index() % PAGE]
    }

    /// Removes the thread's value.
    #[inline]
    pub fn take(&mut self, thread: ThreadId) -> Option<T> {
        self.0.get_mut(thread.index() / PAGE)?.as_mut()?[thread.index() % PAGE].take()
    }

    /// Every value.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (ThreadId, &mut T)> {
        self.slots().filter_map(|(id, slot)| Some((id, slot.as_mut()?)))
    }

    /// Removes the values that `keep` turns down.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for (_, slot) in self.slots() {
            slot.take_if(|value| !keep(value));
        }
    }

    fn slots(&mut self) -> impl Iterator<Item = (ThreadId, &mut Option<T>)> {
        let pages = (0..).step_by(PAGE).zip(&mut self.0);
        let pages = pages.filter_map(|(first, page)| Some((first, page.as_mut()?)));
        pages.flat_map(|(first, page)| (first..).map(ThreadId).zip(page.iter_mut()))
    }
}
