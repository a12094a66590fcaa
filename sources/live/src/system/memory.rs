//! Keeps buffers from exhausting the machine. The kernel cannot reclaim them, so it would kill others.

use procfs::{Current, Meminfo};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::perf_setting;

/// How many bytes perf's rings may take for each of `cpus`, if there is a limit.
pub(crate) fn lockable(cpus: usize) -> Option<usize> {
    // The capability lifts the limit, and so does a negative level.
    let is_privileged = capabilities(None).ok()?.effective.contains(CapabilitySet::IPC_LOCK);
    if is_privileged || perf_setting("paranoid")? < 0 {
        return None;
    }
    let free = usize::try_from(perf_setting("mlock_kb")?).ok()? << 10;
    Some(free + getrlimit(Resource::Memlock).current? as usize / cpus)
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
