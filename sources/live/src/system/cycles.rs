//! The processor's own counter of time.

use std::time::Duration;

use prof_core::Nanos;
use prof_kernel::host;

/// Long enough to give the counter's rate to about a part in a million.
const SPAN: Duration = Duration::from_millis(50);

#[cfg(target_arch = "x86_64")]
fn read() -> Option<u64> {
    // SAFETY: every x86-64 processor has the instruction, which touches no memory.
    Some(unsafe { std::arch::x86_64::_rdtsc() })
}

#[cfg(not(target_arch = "x86_64"))]
fn read() -> Option<u64> {
    None
}

/// Two moments, and the counter's reading at each. `None` if prof cannot read it on this processor.
pub fn time_cycles() -> Option<[(Nanos, u64); 2]> {
    let once = |_| read().map(|before| (before, host::now(), read().unwrap_or(before)));
    let closest = || {
        let (before, time, after) = (0..32)
            .filter_map(once)
            .min_by_key(|(before, _, after)| after.wrapping_sub(*before))?;
        Some((time, before.midpoint(after)))
    };
    let first = closest()?;
    std::thread::sleep(SPAN);
    Some([first, closest()?])
}
