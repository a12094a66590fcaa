//! What a pair of probes adds to a call, measured on a function of prof's own.

use std::hint::black_box;

use anyhow::{Context, Result};
use procfs::process::Process;
use prof_core::source::{Origin, Role};
use prof_core::{Nanos, Tid};
use prof_kernel::host;

use crate::perf::{Observed, PerfEvent, Ring};
use crate::system::seccomp;

const BURSTS: usize = 9;
const CALLS: u64 = 100;
/// Room for all the calls' records.
const RING_BYTES: usize = 256 << 10;

#[inline(never)]
extern "C" fn probed(depth: u32) -> u32 {
    if black_box(depth) == 0 { 0 } else { black_box(probed(depth - 1)) + depth }
}

/// The median time of a call.
fn time_calls() -> Nanos {
    let mut bursts = [(); BURSTS].map(|()| {
        let start = host::now();
        (0..CALLS).for_each(|_| _ = black_box(probed as extern "C" fn(u32) -> u32)(0));
        (host::now() - start).0 / CALLS
    });
    bursts.sort();
    Nanos(bursts[BURSTS / 2])
}

/// Does some work while these probes are on, and write their records as usual.
fn with_probes<T>(origins: &[Origin], work: impl FnOnce() -> T) -> Result<T> {
    let open = |origin| {
        let plan = super::plan(origin)?.0;
        let mut attributes = plan.attributes;
        attributes.config1 = plan.target.as_ref().map_or(0, |file| file.as_ptr() as u64);
        attributes.read_format = 0;
        let event = PerfEvent::open(&mut attributes, Observed::Thread(Tid(0)), None)?;
        let ring = Ring::map(&event, RING_BYTES)?;
        event.enable()?;
        Ok((event, ring))
    };
    let (probes, result) = (origins.iter().map(open).collect::<Result<Vec<_>>>()?, work());
    // The kernel takes a while to remove each.
    std::thread::spawn(move || drop(probes));
    Ok(result)
}

pub(super) fn measure_cost() -> Result<Nanos> {
    let address = probed as *const () as u64;
    let maps = Process::myself()?.maps()?;
    let map = maps
        .iter()
        .find(|map| (map.address.0..map.address.1).contains(&address))
        .context("prof's code is not mapped")?;
    let offset = address - map.address.0 + map.offset;
    let site = |role| Origin::Site {
        function: "prof's own".into(),
        file: "/proc/self/exe".into(),
        offset,
        role,
    };
    let bare = time_calls();
    let cost = |sites: &[Origin]| with_probes(sites, || time_calls() - bare);
    if seccomp::return_probes_are_safe() {
        cost(&[site(Role::Enter), site(Role::Return)])
    } else {
        // A probe on a way out costs about as much as one on the way in.
        cost(&[site(Role::Enter)]).map(|one| one + one)
    }
}
