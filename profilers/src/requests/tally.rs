//! One service's durations, and what requests of each length spent their time on.
//!
//! Which requests are the slowest 1% is known only at the end. So causes are summed in bins by
//! duration. Every request of a rare length is explained, and a sample of those of a common one.

use std::hash::BuildHasher;
use std::ops::Range;

use prof_core::{Distribution, Nanos, Window};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::waits::{NodeId, Root, Share};

/// Each power of two has two to this power of bins.
const BIN_BITS: u32 = 3;
/// A bin's rate of sampling halves each time that it has had about this many more explained.
const SAMPLES: u64 = 64;

/// Whether it is over `--than`, then its length.
type BinKey = (bool, u32);

#[derive(Default)]
struct Bin {
    count: u64,
    total: Nanos,
    /// The weighted length of those that were explained.
    explained: f64,
    /// With the weighted number of requests that had each.
    shares: FxHashMap<(NodeId, Root), (Share, u64)>,
    weight: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) durations: Distribution,
    pub(super) longest: Nanos,
    count: u64,
    bins: FxHashMap<BinKey, Bin>,
}

/// Some requests, taken together.
#[derive(Default)]
pub(super) struct Band {
    pub(super) count: u64,
    pub(super) mean: Nanos,
    /// The time for each request on average, and how many of them had it.
    pub(super) shares: FxHashMap<(NodeId, Root), (Share, f64)>,
}

fn key_of(span: Window, is_slow: bool) -> BinKey {
    let Nanos(length) = span.end - span.start;
    let shift = length.max(1).ilog2().saturating_sub(BIN_BITS);
    (is_slow, (shift << BIN_BITS) + (length >> shift) as u32)
}

/// A request that is passed over stays so as the bin grows, so the choice can be made early.
fn weight_in(count: u64, span: Window) -> Option<u64> {
    let stride = (count / SAMPLES).next_power_of_two();
    FxBuildHasher.hash_one(span.start).is_multiple_of(stride).then_some(stride)
}

impl Tally {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn count_slow(&self) -> u64 {
        self.bins.iter().filter(|((is_slow, _), _)| *is_slow).map(|(_, bin)| bin.count).sum()
    }

    /// For how many requests this one's explanation would stand, if it is wanted.
    #[inline]
    pub(super) fn weight_of(&self, span: Window, is_slow: bool) -> Option<u64> {
        weight_in(self.bins.get(&key_of(span, is_slow)).map_or(0, |bin| bin.count), span)
    }

    #[inline]
    pub(super) fn add(&mut self, span: Window, is_slow: bool, shares: Option<&[Share]>) {
        self.longest = self.longest.max(span.end - span.start);
        let duration = span.end - span.start;
        self.durations.add(duration);
        self.count += 1;
        let bin = self.bins.entry(key_of(span, is_slow)).or_default();
        if let Some((shares, weight)) = shares.zip(weight_in(bin.count, span)) {
            bin.explained += duration.0 as f64 * weight as f64;
            bin.weight += weight;
            for share in shares {
                let entry = bin.shares.entry((share.node, share.root));
                let (sum, requests) = entry.or_insert_with(|| (share.emptied(), 0));
                sum.add(share, weight as f64);
                *requests += weight;
            }
        }
        (bin.count, bin.total) = (bin.count + 1, bin.total + duration);
    }

    /// The requests with these places, counted from the quickest.
    pub(super) fn band(&self, places: Range<u64>) -> Band {
        let mut bins: Vec<_> = self.bins.iter().collect();
        bins.sort_by_key(|(key, _)| **key);
        let mut band = Band { count: places.end - places.start, ..Band::default() };
        let (mut passed, mut mean) = (0, 0.0);
        for (_, bin) in bins {
            let taken = places.end.min(passed + bin.count).saturating_sub(places.start.max(passed));
            passed += bin.count;
            if taken == 0 {
                continue;
            }
            let time = bin.total.0 as f64 / bin.count as f64 * taken as f64 / band.count as f64;
            mean += time;
            for (key, (share, requests)) in &bin.shares {
                let sum = band.shares.entry(*key).or_insert_with(|| (share.emptied(), 0.0));
                sum.0.add(share, time / bin.explained);
                sum.1 += taken as f64 * *requests as f64 / bin.weight as f64;
            }
        }
        Band { mean: Nanos(mean.round() as u64), ..band }
    }
}
