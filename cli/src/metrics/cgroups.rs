//! Each process's cgroup. A short-lived one is gone when its rows come, so it is looked up at birth.

use std::cell::RefCell;
use std::rc::Rc;

use prof_core::Pid;
use prof_core::source::{Knowledge, Record, What, Witness};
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
            by_pid.extend(read(pid).map(|path| (pid, (path, *window))));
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
                let path = read(child.thread.pid).or_else(inherited);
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

fn read(pid: Pid) -> Option<Rc<str>> {
    choose(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/cgroup")).ok()?))
        .map(Rc::from)
}

/// That of the CPU controller of version 1, unless that is the root; else that of version 2.
fn choose(listing: &str) -> Option<&str> {
    let all = listing.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let of = |wanted| all.clone().find(|(names, _)| names.split(',').any(|name| name == wanted));
    let chosen = of("cpu").filter(|(_, path)| *path != "/").or(of("")).or(of("name=systemd"));
    chosen.map(|(_, path)| path.trim_end_matches(" (deleted)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hierarchy_that_schedules_comes_first() {
        assert_eq!(choose("0::/a:b.service\n"), Some("/a:b.service"));
        assert_eq!(choose("3:cpuset:/x\n2:cpu,cpuacct:/pod\n0::/unit\n"), Some("/pod"));
        assert_eq!(choose("2:cpu:/\n0::/unit (deleted)\n"), Some("/unit"));
    }
}
