//! Keeps buffers from exhausting the machine. The kernel cannot reclaim them, so it would kill others.

use std::fs;

use procfs::{Current, Meminfo};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// How many bytes perf's rings may take for each of `cpus`, if there is a limit.
pub(crate) fn lockable(cpus: usize) -> Option<usize> {
    let setting = |name: &str| {
        let text = fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}")).ok()?;
        text.trim().parse::<usize>().ok()
    };
    // A negative level lifts the limit.
    setting("paranoid")?;
    capabilities(None).ok().filter(|sets| !sets.effective.contains(CapabilitySet::IPC_LOCK))?;
    Some((setting("mlock_kb")? << 10) + getrlimit(Resource::Memlock).current? as usize / cpus)
}

/// Halves a buffer's size, down to `least`, until its `total` is at most half of the available memory.
pub(crate) fn affordable(
    wanted: usize,
    least: usize,
    total: impl Fn(usize) -> usize,
    notes: &mut Vec<String>,
) -> usize {
    let Some(available) = Meminfo::current().ok().and_then(|facts| facts.mem_available) else {
        return wanted;
    };
    let mut size = wanted;
    while size > least && total(size) as u64 > available / 2 {
        size /= 2;
    }
    if size < wanted {
        notes.push(format!(
            "using buffers of {} KiB, not {} KiB: together they would take more than half of the \
             available memory (-m counts pages of {} KiB for each CPU)",
            size >> 10,
            wanted >> 10,
            rustix::param::page_size() >> 10
        ));
    }
    size
}
