//! Each process's cgroup. A short-lived one is gone when its rows come, so it is looked up at birth.

use std::cell::RefCell;
use std::rc::Rc;

use prof_core::Pid;
use prof_core::source::{Knowledge, Record, What, Witness};
use prof_sources::internal::cgroup_of;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub(super) struct Cgroups(Rc<RefCell<Known>>);

#[derive(Default)]
struct Known {
    /// Each process's cgroup, and the window in which it was last looked up.
    by_pid: FxHashMap<Pid, (Rc<str>, u64)>,
    window: u64,
}

impl Cgroups {
    /// As of now, or else as last known.
    pub(super) fn of(&self, pid: Pid) -> Option<Rc<str>> {
        let Known { by_pid, window } = &mut *self.0.borrow_mut();
        if by_pid.get(&pid).is_none_or(|(_, seen)| seen != window) {
            by_pid.extend(cgroup_of(pid).map(|path| (pid, (path, *window))));
        }
        by_pid.get(&pid).map(|(path, _)| path.clone())
    }

    /// Forgets the processes that have gone. One that has just done so has rows still to come.
    pub(super) fn end_window(&self) {
        let Known { by_pid, window } = &mut *self.0.borrow_mut();
        by_pid.retain(|pid, (_, seen)| {
            if *seen + 1 < *window && std::path::Path::new(&format!("/proc/{pid}")).exists() {
                *seen = *window - 1;
            }
            *seen + 2 > *window
        });
        *window += 1;
    }
}

impl Witness for Cgroups {
    #[inline]
    fn saw(&mut self, record: &Record, _: bool, knowledge: &mut dyn Knowledge) {
        match &record.what {
            What::Born(child, parent) if child.thread.is_leader() => {
                let inherited = || self.of(knowledge.sighting(*parent)?.thread.pid);
                let path = cgroup_of(child.thread.pid).or_else(inherited);
                let Known { by_pid, window } = &mut *self.0.borrow_mut();
                // It may yet be moved, so this does not count as a look in this window.
                by_pid
                    .extend(path.map(|path| (child.thread.pid, (path, window.saturating_sub(1)))));
            }
            What::Listed(entry) => _ = self.of(entry.sighting.thread.pid),
            _ => {}
        }
    }
}
