//! What code each process has mapped where.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use prof_core::source::Record;
use prof_core::{Nanos, Pid, Tid};
use prof_kernel::peek::{Part, Peek, Peeker};
use prof_kernel::{Scope, host};
use rustc_hash::FxHashMap;

use super::files::{Files, MappedFile};
use super::moved_code;
use super::region::{Region, parse_maps_line};

/// How often the maps of exited processes are dropped.
const SWEEP_PERIOD: Nanos = Nanos::seconds(1);

pub enum Change {
    Mapped(Pid, Tid, Region),
    Exec(Pid),
    Forked {
        child: Pid,
        parent: Pid,
    },
    LeaderExited(Pid),
    /// Some changes are missing.
    Lost,
}

#[derive(Clone)]
pub(super) struct Mapping {
    pub(super) addresses: Range<u64>,
    pub(super) offset: u64,
    /// Absent for code made at run time.
    pub(super) file: Option<Arc<MappedFile>>,
}

/// A process's code at one moment, sorted by address. Copies share it until one changes.
#[derive(Clone, Default)]
pub(super) struct CodeMap(Arc<Vec<Mapping>>);

impl CodeMap {
    pub(super) fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.addresses.end <= address);
        self.0.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    pub(super) fn all(&self) -> &[Mapping] {
        &self.0
    }

    /// The last mapping of a file that starts at or before the address.
    pub(super) fn file_before(&self, address: u64) -> Option<&Mapping> {
        let after = self.0.partition_point(|mapping| mapping.addresses.start <= address);
        self.0[..after].iter().rfind(|mapping| mapping.file.is_some())
    }

    /// A program's own code has the lowest address.
    fn listed(&self, pid: Pid) -> impl Iterator<Item = (Pid, Mapping, bool)> {
        let files = self.0.iter().filter(|mapping| mapping.file.is_some()).enumerate();
        files.map(move |(index, mapping)| (pid, mapping.clone(), index == 0))
    }

    /// Unmapping is not reported, so a new mapping replaces whatever it covers.
    pub(super) fn insert(&mut self, new: Mapping) {
        let Range { start, end } = new.addresses;
        let all = Arc::make_mut(&mut self.0);
        let covered = all.partition_point(|old| old.addresses.end <= start)
            ..all.partition_point(|old| old.addresses.start < end);
        let part = |old: &Mapping, addresses: Range<u64>| {
            let offset = old.offset + (addresses.start - old.addresses.start);
            (!addresses.is_empty()).then(|| Mapping { addresses, offset, file: old.file.clone() })
        };
        let before =
            all[covered.clone()].first().and_then(|old| part(old, old.addresses.start..start));
        let after = all[covered.clone()].last().and_then(|old| part(old, end..old.addresses.end));
        all.splice(covered, [before, Some(new), after].into_iter().flatten());
    }
}

#[derive(Clone, Default)]
struct Space {
    /// `None` until a stack needs it, when it is read from /proc.
    code: Option<CodeMap>,
    descends_from_target: bool,
    leader_exited: bool,
}

pub(super) struct Spaces {
    by_pid: FxHashMap<Pid, Space>,
    /// Whether descent says nothing about scope.
    anyone: bool,
    files: Files,
    /// Without one, reading a process's maps waits for as long as they are locked.
    peeker: Option<Peeker>,
    next_sweep: Nanos,
    /// If present, each new mapping of a file is added here, with whether it may be the program's own.
    new_code: Option<Vec<(Pid, Mapping, bool)>>,
}

impl Spaces {
    pub(super) fn new(scope: &Scope, peeker: Option<Peeker>) -> Self {
        let targets = match scope {
            Scope::Launched => Some(vec![host::own_pid()]),
            _ => scope.first_processes(),
        };
        let mut spaces = Self {
            by_pid: FxHashMap::default(),
            anyone: targets.is_none(),
            files: Files::new(),
            peeker,
            next_sweep: Nanos(0),
            new_code: None,
        };
        // Read now, since a target may exit right after its first stack.
        for pid in targets.into_iter().flatten() {
            spaces.by_pid.entry(pid).or_default().descends_from_target = true;
            spaces.code(pid, Tid(pid.0));
        }
        spaces
    }

    /// Starts the list of new code with all that is known.
    pub(super) fn list_new_code(&mut self) {
        let mut list = Vec::new();
        for (pid, space) in &self.by_pid {
            list.extend(space.code.iter().flat_map(|code| code.listed(*pid)));
        }
        self.new_code = Some(list);
    }

    pub(super) fn take_new_code(&mut self) -> impl Iterator<Item = (Pid, Mapping, bool)> {
        self.new_code.iter_mut().flat_map(|list| list.drain(..))
    }

    pub(super) fn take_notes(&mut self, now: Nanos) -> Vec<Record> {
        self.peeker.as_mut().map(|peeker| peeker.take_notes(now)).unwrap_or_default()
    }

    pub(super) fn takes_anyone(&self) -> bool {
        self.anyone
    }

    pub(super) fn may_be_in_scope(&self, pid: Pid) -> bool {
        self.anyone || self.by_pid.get(&pid).is_some_and(|space| space.descends_from_target)
    }

    pub(super) fn code(&mut self, pid: Pid, tid: Tid) -> CodeMap {
        let space = self.by_pid.entry(pid).or_default();
        if space.code.is_none() {
            let mut code = CodeMap::default();
            for region in read_code(self.peeker.as_mut(), pid, tid) {
                code.insert(mapping(&mut self.files, tid, region));
            }
            self.new_code.iter_mut().for_each(|list| list.extend(code.listed(pid)));
            // Nothing means that the thread has gone or the maps are locked. Another look may do better.
            space.leader_exited |= code.0.is_empty();
            space.code = Some(code).filter(|code| !code.0.is_empty());
        }
        space.code.clone().unwrap_or_default()
    }

    /// For a user that is told of no changes.
    pub(super) fn current_code(&mut self, pid: Pid, tid: Tid) -> CodeMap {
        let earlier = std::mem::take(&mut self.by_pid);
        let code = self.code(pid, tid);
        drop(earlier);
        self.files.sweep();
        code
    }

    pub(super) fn apply(&mut self, time: Nanos, change: Change) {
        match change {
            Change::Mapped(pid, tid, region) => {
                if let Some(code) = self.by_pid.get_mut(&pid).and_then(|space| space.code.as_mut())
                {
                    let start = region.addresses.start;
                    let replaces_file = code.find(start).is_some_and(|old| old.file.is_some());
                    let is_same = |now: &Region| now.addresses.contains(&start) && now.inode != 0;
                    let may_be_moved = replaces_file && moved_code::is_anonymous(&region);
                    let moved = may_be_moved.then(|| {
                        read_code(self.peeker.as_mut(), pid, tid).into_iter().find(is_same)
                    });
                    let new = mapping(&mut self.files, tid, moved.flatten().unwrap_or(region));
                    if let Some(list) = self.new_code.as_mut().filter(|_| new.file.is_some()) {
                        list.push((pid, new.clone(), code.0.is_empty()));
                    }
                    code.insert(new);
                }
            }
            Change::Exec(pid) if self.anyone || self.by_pid.contains_key(&pid) => {
                self.by_pid.entry(pid).or_default().code = Some(CodeMap::default());
            }
            Change::Exec(_) => {}
            Change::Forked { child, parent } => {
                // The child may be gone before anyone looks, but its parent is likely still there.
                if self.anyone {
                    self.code(parent, Tid(parent.0));
                }
                match self.by_pid.get(&parent) {
                    Some(space) => {
                        self.by_pid.insert(child, Space { leader_exited: false, ..space.clone() })
                    }
                    None => self.by_pid.remove(&child),
                };
            }
            Change::LeaderExited(pid) => {
                self.by_pid.get_mut(&pid).into_iter().for_each(|space| space.leader_exited = true)
            }
            Change::Lost => {
                self.anyone = true;
                self.by_pid.clear();
            }
        }
        if time >= self.next_sweep {
            self.sweep(time);
        }
    }

    /// Other threads can outlive a leader, so only /proc can tell that a process has gone.
    fn sweep(&mut self, now: Nanos) {
        self.by_pid.retain(|pid, space| {
            !space.leader_exited || Path::new(&format!("/proc/{pid}")).exists()
        });
        self.files.sweep();
        self.next_sweep = now + SWEEP_PERIOD;
    }
}

fn mapping(files: &mut Files, tid: Tid, region: Region) -> Mapping {
    Mapping { file: files.find(tid, &region), addresses: region.addresses, offset: region.offset }
}

/// The executable mappings that a process has now.
fn read_code(peeker: Option<&mut Peeker>, pid: Pid, tid: Tid) -> Vec<Region> {
    if !host::proc_is_ours() {
        return Vec::new();
    }
    let peek = Peek { pid, tid, part: Part::Maps };
    let text = peeker.map_or_else(|| peek.read(), |peeker| peeker.read(peek)).unwrap_or_default();
    let lines = text.split(|byte| *byte == b'\n').filter_map(parse_maps_line);
    let (all, is_code): (Vec<_>, Vec<_>) = lines.unzip();
    let restored = |index: usize| {
        let moved =
            moved_code::is_anonymous(&all[index]).then(|| moved_code::original(tid, &all, index));
        moved.flatten().unwrap_or_else(|| all[index].clone())
    };
    (0..all.len()).filter(|index| is_code[*index]).map(restored).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_replaces_only_what_it_covers_and_leaves_copies_alone() {
        let mut code = CodeMap::default();
        let map = |code: &mut CodeMap, addresses, offset| {
            code.insert(Mapping { addresses, offset, file: None })
        };
        map(&mut code, 100..200, 1_000);
        map(&mut code, 300..400, 3_000);
        let earlier = code.clone();
        map(&mut code, 120..130, 0);
        map(&mut code, 190..310, 7_000);
        let offset = |code: &CodeMap, at| {
            code.find(at).map(|found| found.offset + at - found.addresses.start)
        };
        assert_eq!(
            [99, 119, 120, 130, 250, 310, 400].map(|at| offset(&code, at)),
            [None, Some(1_019), Some(0), Some(1_030), Some(7_060), Some(3_010), None]
        );
        assert_eq!([120, 250].map(|at| offset(&earlier, at)), [Some(1_020), None]);
    }
}
