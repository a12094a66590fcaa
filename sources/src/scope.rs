//! Whose threads a run watches.

use anyhow::{Result, bail, ensure};
use prof_core::source::{CensusEntry, Membership};
use prof_core::{Pid, Thread, Tid};

use crate::{Cgroups, census, host};

/// Whose threads a run watches. prof's own are always left out.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Everyone's.
    System,
    /// Those of the processes that prof starts once the source is running, and their descendants.
    Launched,
    /// Those of running processes, and single threads.
    Attached {
        /// Processes, with the threads that they start later.
        pids: Vec<Pid>,
        /// Threads.
        tids: Vec<Tid>,
        /// Whether the processes that `pids` start later join.
        children: bool,
    },
    /// Those in some cgroups, for as long as they are.
    Cgroups(Cgroups),
}

impl Scope {
    /// Checks that the processes and threads named exist, with no need of privilege.
    pub(crate) fn check(&self) -> Result<()> {
        let Self::Attached { pids, tids, .. } = self else { return Ok(()) };
        if !host::proc_is_ours() {
            return Ok(());
        }
        for pid in pids {
            match census::process_of(Tid(pid.0)) {
                None => bail!("no process has pid {pid}"),
                Some(owner) if owner != *pid => {
                    bail!("{pid} is a thread of process {owner}: use -t {pid} or -p {owner}")
                }
                Some(_) => {}
            }
        }
        for tid in tids {
            ensure!(census::process_of(*tid).is_some(), "no thread has tid {tid}");
        }
        Ok(())
    }

    /// Checks that the first census found everyone who was named.
    pub(crate) fn check_found(&self, entries: &[CensusEntry]) -> Result<()> {
        let Self::Attached { pids, tids, .. } = self else { return Ok(()) };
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
    pub(crate) fn first_processes(&self) -> Option<Vec<Pid>> {
        match self {
            Self::Launched => Some(Vec::new()),
            Self::Attached { pids, tids, .. } => {
                let owners = tids.iter().filter_map(|tid| census::process_of(*tid));
                Some(pids.iter().copied().chain(owners).collect())
            }
            Self::System | Self::Cgroups(_) => None,
        }
    }

    /// The thread's membership, if `-p` or `-t` names it.
    pub(crate) fn names(&self, thread: &Thread) -> Option<Membership> {
        let Self::Attached { pids, tids, children } = self else { return None };
        let by_process = if *children { Membership::Family } else { Membership::Process };
        let by_thread = tids.contains(&thread.tid).then_some(Membership::Thread);
        pids.contains(&thread.pid).then_some(by_process).or(by_thread)
    }

    /// Marks who is in scope. After the first census, the engine knows descent better than a
    /// census does, and most entries are left to it.
    pub(crate) fn judge(&self, entries: &mut [CensusEntry], is_first: bool) {
        use Membership::{Family, Outside};
        let in_cgroups = match self {
            Self::Cgroups(cgroups) => cgroups.threads(),
            _ => Default::default(),
        };
        let own = host::own_pid();
        for entry in entries {
            let Thread { tid, pid, .. } = entry.sighting.thread;
            entry.sighting.membership = match self {
                _ if pid == own => Some(Outside),
                Self::System => Some(Family),
                Self::Cgroups(_) => Some(if in_cgroups.contains(&tid) { Family } else { Outside }),
                Self::Launched if !is_first && entry.parent == own => Some(Family),
                _ if !is_first => None,
                _ => self.names(&entry.sighting.thread).or(Some(Outside)),
            };
        }
    }
}
