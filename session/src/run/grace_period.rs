//! The kernel waits for a grace period of RCU to open a tracepoint, and for one more to close each event.
//! One busy CPU can hold them all up.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};
use rustc_hash::FxHashMap;

const PERIOD: Duration = Duration::from_secs(1);
/// A thread that waits for one usual grace period after another sleeps about fifty times in that period.
const MIN_SLEEPS: u64 = 5;

/// Does `work`, and tells the user at once if that is held up. The sinks cannot be reached meanwhile.
pub(super) fn explain_if_stuck<T>(work: impl FnOnce() -> T) -> T {
    let (is_working, done) = bounded::<()>(0);
    let watch = move || {
        let mut before = FxHashMap::default();
        while done.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            let now = waits();
            let is_slow = |(thread, sleeps): (_, &u64)| {
                before.get(thread).is_some_and(|old| *sleeps < old + MIN_SLEEPS)
            };
            if now.iter().any(is_slow) {
                return prof_output::note(
                    "waiting for the kernel, whose RCU grace periods are being held up. A real-time thread that never \
                     leaves its CPU does that, unless the kernel's threads rcuc/N and ktimers/N have a higher priority",
                );
            }
            before = now;
        }
    };
    std::thread::scope(|threads| {
        // The work matters more than the explanation.
        _ = std::thread::Builder::new().name("prof-watchdog".into()).spawn_scoped(threads, watch);
        let _is_working = is_working;
        work()
    })
}

/// Our threads that wait for a grace period, each with its count of sleeps.
fn waits() -> FxHashMap<PathBuf, u64> {
    let wait_of = |thread: PathBuf| {
        fs::read_to_string(thread.join("wchan")).ok().filter(|place| place.contains("rcu"))?;
        let status = fs::read_to_string(thread.join("status")).ok()?;
        let sleeps =
            status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?;
        Some((thread, sleeps.trim().parse().ok()?))
    };
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.filter_map(|thread| wait_of(thread.path())).collect()
}
