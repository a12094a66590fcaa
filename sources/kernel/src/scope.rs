//! Whose threads a run watches.

use anyhow::{Result, bail, ensure};
use procfs::process::{Stat, StatFlags};
use prof_core::source::{CensusEntry, Membership, TaskInfo};
use prof_core::{Pid, Thread, Tid};
use rustc_hash::FxHashSet;

use crate::cgroups::Cgroups;
use crate::host;

/// Whose threads a run watches. prof's own are always left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scope {
    /// Everyone's.
    System,
    /// Those of the processes that prof starts once the source is running, and their descendants.
    Launched,
    /// Those of running processes, and single threads.
    #[non_exhaustive]
    Attached {
        /// Processes, with the threads that they start later.
        pids: Vec<Pid>,
        /// Threads.
        tids: Vec<Tid>,
        /// Whether the processes that `pids` start later join.
        children: bool,
        /// How many of the last `pids` were not named, but descend from those that were.
        #[doc(hidden)]
        found: usize,
        /// For a run that goes on after a pause.
        #[doc(hidden)]
        resumed: Option<Resumed>,
    },
    /// Those in some cgroups, for as long as they are.
    Cgroups(Cgroups),
}

/// What it takes to find the processes that joined a scope while nothing was watching.
#[derive(Clone, Debug)]
pub struct Resumed {
    /// Those that were outside it before, whoever their parent is.
    outsiders: FxHashSet<Pid>,
}

fn living_processes() -> impl Iterator<Item = Stat> {
    let all =
        procfs::process::all_processes().into_iter().flatten().filter(|_| host::proc_is_ours());
    all.filter_map(|process| process.ok()?.stat().ok()).filter(|stat| stat.state != 'Z')
}

impl Scope {
    /// [Running processes and single threads](Self::Attached).
    pub fn attached(pids: Vec<Pid>, tids: Vec<Tid>, children: bool) -> Self {
        Self::Attached { pids, tids, children, found: 0, resumed: None }
    }

    /// Adds the processes that descend from those named, unless children are left out. Returns how many.
    #[doc(hidden)]
    pub fn add_descendants(&mut self) -> usize {
        let Self::Attached { pids, children: true, found, .. } = self else { return 0 };
        let ids = |stat: Stat| [stat.pid, stat.ppid].map(|id| Pid(id.cast_unsigned()));
        let mut others: Vec<_> = living_processes().map(ids).collect();
        others.retain(|[pid, _]| !pids.contains(pid) && *pid != host::own_pid());
        let (named, mut next) = (pids.len(), 0);
        while let Some(&parent) = pids.get(next) {
            pids.extend(others.extract_if(.., |[_, own]| *own == parent).map(|[pid, _]| pid));
            next += 1;
        }
        *found = pids.len() - named;
        *found
    }

    /// Its processes that have forked workers, if their later children will join it.
    #[doc(hidden)]
    pub fn forking_processes(&self) -> FxHashSet<Pid> {
        let Self::Attached { pids, children: true, .. } = self else { return FxHashSet::default() };
        let is_worker = |stat: &Stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
        let parents =
            living_processes().filter(is_worker).map(|stat| Pid(stat.ppid.cast_unsigned()));
        parents.filter(|parent| pids.contains(parent)).collect()
    }

    /// The same scope for after a pause, given the threads that were alive before.
    #[doc(hidden)]
    pub fn resumed(&self, threads: &[TaskInfo]) -> Self {
        let children = match self {
            Self::System | Self::Cgroups(_) => return self.clone(),
            Self::Launched => true,
            Self::Attached { children, .. } => *children,
        };
        let having = |wanted: &'static [Membership]| {
            let chosen = threads
                .iter()
                .filter(|one| one.membership.is_some_and(|own| wanted.contains(&own)));
            chosen.map(|one| one.thread)
        };
        let mut pids: FxHashSet<_> =
            having(&[Membership::Process, Membership::Family]).map(|thread| thread.pid).collect();
        let outsiders =
            threads.iter().map(|one| one.thread.pid).filter(|pid| !pids.contains(pid)).collect();
        // prof adopts a launched command's orphans.
        pids.extend(matches!(self, Self::Launched).then(host::own_pid));
        let tids = having(&[Membership::Thread]).map(|thread| thread.tid).collect();
        Self::Attached {
            pids: pids.into_iter().collect(),
            tids,
            children,
            found: 0,
            resumed: Some(Resumed { outsiders }),
        }
    }

    /// Whether it is of chosen processes and threads, all of which have gone.
    #[doc(hidden)]
    pub fn has_gone(&self) -> bool {
        let Self::Attached { pids, tids, .. } = self else { return false };
        let mut all = pids.iter().map(|pid| Tid(pid.0)).chain(tids.iter().copied());
        host::proc_is_ours() && all.all(|tid| host::process_of(tid).is_none())
    }

    /// The processes that are in scope by descent since a pause.
    fn newcomers(&self, entries: &[CensusEntry]) -> FxHashSet<Pid> {
        let Self::Attached { pids, children: true, resumed: Some(resumed), .. } = self else {
            return FxHashSet::default();
        };
        let mut family: FxHashSet<Pid> = pids.iter().copied().collect();
        loop {
            let is_new = |entry: &&CensusEntry| {
                let pid = entry.sighting.thread.pid;
                family.contains(&entry.parent)
                    && !family.contains(&pid)
                    && !resumed.outsiders.contains(&pid)
            };
            let generation: Vec<_> =
                entries.iter().filter(is_new).map(|entry| entry.sighting.thread.pid).collect();
            if generation.is_empty() {
                return family;
            }
            family.extend(generation);
        }
    }

    /// Checks that the processes and threads named exist, with no need of privilege.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let Self::Attached { pids, tids, found, resumed: None, .. } = self else { return Ok(()) };
        if !host::proc_is_ours() {
            return Ok(());
        }
        for pid in &pids[..pids.len().saturating_sub(*found)] {
            match host::process_of(Tid(pid.0)) {
                None => bail!("no process has pid {pid}"),
                Some(owner) if owner != *pid => {
                    bail!("{pid} is a thread of process {owner}: use -t {pid} or -p {owner}")
                }
                Some(_) => {}
            }
        }
        for tid in tids {
            ensure!(host::process_of(*tid).is_some(), "no thread has tid {tid}");
        }
        Ok(())
    }

    /// Checks that the first census found everyone who was named.
    #[doc(hidden)]
    pub fn check_found(&self, entries: &[CensusEntry]) -> Result<()> {
        let Self::Attached { pids, tids, found, resumed: None, .. } = self else { return Ok(()) };
        let pids = &pids[..pids.len().saturating_sub(*found)];
        let found = |test: &dyn Fn(&Thread) -> bool| {
            entries.iter().any(|entry| test(&entry.sighting.thread))
        };
        for pid in pids {
            ensure!(found(&|thread| thread.pid == *pid), "process {pid} has exited");
        }
        for tid in tids {
            ensure!(found(&|thread| thread.tid == *tid), "thread {tid} has exited");
        }
        Ok(())
    }

    /// The processes that have threads in scope at the start, if they can be told beforehand.
    #[doc(hidden)]
    pub fn first_processes(&self) -> Option<Vec<Pid>> {
        match self {
            Self::Launched => Some(Vec::new()),
            Self::Attached { resumed: Some(_), .. } => None,
            Self::Attached { pids, tids, .. } => {
                let owners = tids.iter().filter_map(|tid| host::process_of(*tid));
                Some(pids.iter().copied().chain(owners).collect())
            }
            Self::System | Self::Cgroups(_) => None,
        }
    }

    /// The thread's membership, if `-p` or `-t` names it.
    #[doc(hidden)]
    pub fn names(&self, thread: &Thread) -> Option<Membership> {
        let Self::Attached { pids, tids, children, .. } = self else { return None };
        let by_process = if *children { Membership::Family } else { Membership::Process };
        let by_thread = tids.contains(&thread.tid).then_some(Membership::Thread);
        pids.contains(&thread.pid).then_some(by_process).or(by_thread)
    }

    /// The threads that are now in the scope's cgroups, if it has any.
    #[doc(hidden)]
    pub fn cgroup_threads(&self) -> FxHashSet<Tid> {
        match self {
            Self::Cgroups(cgroups) => cgroups.threads(),
            _ => FxHashSet::default(),
        }
    }

    /// Marks who is in scope. After the first census, the engine knows descent better than a
    /// census does, and most entries are left to it.
    ///
    /// `in_cgroups` has the [`cgroup_threads`](Self::cgroup_threads) from before the census, since
    /// a thread that has exited by now is in no cgroup.
    #[doc(hidden)]
    pub fn judge(
        &self,
        entries: &mut [CensusEntry],
        is_first: bool,
        mut in_cgroups: FxHashSet<Tid>,
    ) {
        use Membership::{Family, Outside};
        in_cgroups.extend(self.cgroup_threads());
        let (own, newcomers) = (host::own_pid(), self.newcomers(entries));
        for entry in entries {
            let Thread { tid, pid, .. } = entry.sighting.thread;
            entry.sighting.membership = match self {
                _ if pid == own => Some(Outside),
                Self::System => Some(Family),
                Self::Cgroups(_) => Some(if in_cgroups.contains(&tid) { Family } else { Outside }),
                Self::Launched if !is_first && entry.parent == own => Some(Family),
                _ if !is_first => None,
                _ if newcomers.contains(&pid) => Some(Family),
                _ => self.names(&entry.sighting.thread).or(Some(Outside)),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use prof_core::State;
    use prof_core::sched::Reason;
    use prof_core::source::TaskKey;

    use super::*;

    #[test]
    fn a_thread_that_exits_during_a_census_was_in_its_cgroup() {
        let emptied = Scope::Cgroups(Cgroups { hierarchy: 0, chosen: Vec::new() });
        let mut entries = [7, 8].map(|tid| {
            let thread = Thread { tid: Tid(tid), ..Thread::default() };
            CensusEntry {
                sighting: TaskInfo::new(TaskKey(tid), thread, None),
                parent: Pid(1),
                state: State::Running,
                reason: Reason::None,
                switches: None,
            }
        });
        emptied.judge(&mut entries, false, [Tid(7)].into_iter().collect());
        assert_eq!(
            entries.map(|entry| entry.sighting.membership),
            [Some(Membership::Family), Some(Membership::Outside)]
        );
    }
}
