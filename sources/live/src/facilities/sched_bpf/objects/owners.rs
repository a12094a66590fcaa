//! Finds who holds the lock that a blocked thread waits for. One instance serves one survey.

use std::fs;

use procfs::process::Process;
use prof_core::object::{Role, WaitObject};
use prof_core::{Comm, Pid, Thread, Tid};
use prof_kernel::host;
use rustc_hash::FxHashMap;

use super::super::shared::{Object, object_kind};
use super::futex;

#[derive(Default)]
pub(super) struct Owners {
    threads: FxHashMap<(Pid, u32), Thread>,
    /// For each process that waits for a file lock, the one that has it.
    blockers: Option<FxHashMap<u32, u32>>,
}

impl Owners {
    /// `memory` is what there was at a futex word, and empty if that could not be read.
    pub(super) fn fill_in(&mut self, object: &Object, memory: &[u8], fields: &mut WaitObject) {
        match u32::from(object.kind) {
            object_kind::FUTEX_WORD if !memory.is_empty() => {
                let mut words = [0; futex::WORDS];
                bytemuck::bytes_of_mut(&mut words)[..memory.len()].copy_from_slice(memory);
                let Some((role, tid)) = futex::owner(object, words) else { return };
                let owner = self.thread_known_to(Pid(object.pid), tid);
                // Unless the call showed a lock, the words may look like one by chance.
                let is_sibling = owner.pid.0 == object.pid;
                if fields.role == Role::Held || is_sibling {
                    (fields.role, fields.owner) = (role, owner);
                }
            }
            object_kind::FILE_LOCK => {
                let blockers = self.blockers.get_or_insert_with(|| {
                    blockers(&fs::read_to_string("/proc/locks").unwrap_or_default())
                });
                if let Some(&pid) = blockers.get(&object.pid) {
                    fields.owner = thread(pid);
                    // The lock is the whole process's, so any other of its threads could release it.
                    let stat = Process::new(pid.cast_signed()).and_then(|it| it.stat());
                    fields.can_give_up = !stat.is_ok_and(|stat| stat.num_threads == 1);
                }
            }
            _ if object.owner != 0 => fields.owner = thread(object.owner),
            _ => {}
        }
    }

    /// The thread that has this id in the pid namespace of a process.
    fn thread_known_to(&mut self, pid: Pid, tid: u32) -> Thread {
        let look_up = || {
            let process = Process::new(pid.0.cast_signed()).ok()?;
            if process.status().ok()?.nspid.is_none_or(|ids| ids.len() == 1) {
                return Some(thread(tid));
            }
            let mut all = process.tasks().ok()?.flatten().filter_map(|task| task.status().ok());
            let has_it = |ids: &Vec<i32>| ids.last() == Some(&tid.cast_signed());
            let found = all.find(|status| status.nspid.as_ref().is_some_and(has_it))?;
            Some(thread(found.pid.cast_unsigned()))
        };
        *self.threads.entry((pid, tid)).or_insert_with(|| look_up().unwrap_or_default())
    }
}

/// Its pid is 0 if it no longer exists.
fn thread(tid: u32) -> Thread {
    let name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
    let pid = host::process_of(Tid(tid)).unwrap_or_default();
    Thread { tid: Tid(tid), pid, comm: Comm::new(name.strip_suffix(b"\n").unwrap_or(&name)) }
}

/// /proc/locks lists each lock that is held, and under it, after an arrow, those who wait for it.
fn blockers(text: &str) -> FxHashMap<u32, u32> {
    let (mut all, mut holder) = (FxHashMap::default(), None);
    for line in text.lines() {
        let mut words = line.split_whitespace().skip(1).peekable();
        let is_waiter = words.next_if_eq(&"->").is_some();
        let pid = words.nth(3).and_then(|pid| pid.parse::<u32>().ok()).filter(|pid| *pid > 0);
        if is_waiter {
            all.extend(pid.zip(holder));
        } else {
            holder = pid;
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_behind_another_waits_for_the_same_holder() {
        let text = "1: FLOCK  ADVISORY  WRITE 10 fe:00:5 0 EOF\n\
                    1: -> FLOCK  ADVISORY  WRITE 11 fe:00:5 0 EOF\n\
                    1:  -> FLOCK  ADVISORY  WRITE 12 fe:00:5 0 EOF\n\
                    2: OFDLCK ADVISORY  WRITE -1 fe:00:6 0 EOF\n\
                    2: -> POSIX  ADVISORY  WRITE 13 fe:00:6 0 EOF\n";
        assert_eq!(blockers(text), [(11, 10), (12, 10)].into_iter().collect());
    }
}
