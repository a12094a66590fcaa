//! How large the rings and maps of one run are.

use anyhow::Result;
use prof_core::source::Needs;
use prof_kernel::host;

use super::decode::SLOT_WORDS;
use super::{summing, traffic};
use crate::feed::Settings;
use crate::system::memory;

/// A quarter of a second of the fastest storm that one CPU can make.
const DEFAULT_RING_BYTES: usize = 2 << 20;
/// For rings that carry nothing but exits.
const EXIT_RING_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) cpus: usize,
    pub(super) slots: usize,
    pub(super) wake_level: usize,
    pub(super) burst_places: usize,
    pub(super) stack_bytes: usize,
    /// That is divided by this if only some waits have their stacks taken.
    pub(super) thrift: usize,
    pub(super) traffic_bytes: usize,
}

impl Sizes {
    pub(super) fn plan(
        settings: &Settings,
        needs: &Needs,
        only_counts: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let cpus = host::possible_cpus()?.iter().last().map_or(1, |last| last.index() + 1);
        let settings = &within_memory(settings, needs, cpus, notes);
        let burst_places = summing::places(needs, cpus);
        // A run that sums sends a bounded stream of stacks, and its buffers may be taken for good.
        let is_eager = needs.summing.is_some_and(|allowance| allowance.is_eager);
        let thrift = if burst_places > 0 && is_eager && cpus <= 8 && settings.pages.is_none() {
            4
        } else {
            1
        };
        let ring_bytes = if only_counts { EXIT_RING_BYTES } else { DEFAULT_RING_BYTES };
        let slots = settings.buffer_bytes(ring_bytes, cpus) / (SLOT_WORDS * size_of::<u64>());
        Ok(Self {
            cpus,
            slots,
            wake_level: settings.wake_level(slots),
            burst_places,
            stack_bytes: settings.stack_bytes(1),
            thrift,
            traffic_bytes: traffic_bytes(settings) / thrift,
        })
    }
}

fn traffic_bytes(settings: &Settings) -> usize {
    (4 * settings.buffer_bytes(DEFAULT_RING_BYTES, 1)).min(1 << 30)
}

/// The settings, with fewer pages if those that were asked for are too many.
fn within_memory(
    asked: &Settings,
    needs: &Needs,
    cpus: usize,
    notes: &mut Vec<String>,
) -> Settings {
    let page = rustix::param::page_size();
    let with = |size: usize| Settings { pages: Some((size / page) as u32), ..asked.clone() };
    let total = |size| {
        let stacks = needs.stacks.any().then(|| with(size).stack_bytes(1));
        let traffic = traffic::kind(needs).map(|_| traffic_bytes(&with(size)));
        size * cpus + stacks.unwrap_or(0) + traffic.unwrap_or(0)
    };
    match asked.pages {
        Some(_) => with(memory::affordable(asked.buffer_bytes(0, cpus), page, total, notes)),
        None => asked.clone(),
    }
}
