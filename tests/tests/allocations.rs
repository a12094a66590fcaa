//! The engine allocates for threads and batches, never for each event. It has a program of its
//! own because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prof_profilers as _;
use prof_tests::replay::{alone, started, whole_system};
use prof_tests::simulator::{Simulation, drain};

struct Counting;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

// SAFETY: it passes every call on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn there_is_no_allocation_per_event() {
    let simulation = Simulation::run(1, 8, 100, 500_000);
    let rounds = drain(&simulation.buffers, simulation.end, 50, 1);
    let mut engine = started(alone("task-state --than 1m"), whole_system());
    let before = ALLOCATIONS.load(Relaxed);
    rounds.into_iter().for_each(|mut round| engine.feed(&mut round));
    let (allocations, events) = (ALLOCATIONS.load(Relaxed) - before, engine.counters().events);
    assert!(events > 400_000);
    assert!(
        allocations > 0 && allocations < events / 200,
        "{allocations} allocations for {events} events"
    );
}
