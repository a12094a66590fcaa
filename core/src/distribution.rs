//! Statistics of many durations in bounded memory.
//!
//! Few durations are kept as they are. More go into a t-digest. Once there are very many, each few
//! hundred are sorted and thinned to one in sixteen first, which costs a quarter as much. The
//! choice of that one rotates, so the errors cancel.

use serde::Serialize;
use tdigest::{Centroid, TDigest};

use crate::{Buckets, Nanos};

/// A centroid at the median spans `2 / CENTROIDS` of the ranks, which bounds the error there
/// even when it straddles two humps.
const CENTROIDS: usize = 500;
/// Values are sorted and merged this many at a time. Fewer than this give exact quantiles.
const PENDING: usize = 2048;
/// Beyond this many, values are thinned. The error in rank that it adds is then about 0.05%.
const UNTHINNED: u64 = 1 << 16;
const THINNING_BLOCK: usize = 256;
const THINNING: usize = 16;

/// Durations: exact count, total, minimum and maximum, and quantiles within 0.5% in rank.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    pending: Vec<Nanos>,
    merged: Option<Box<Merged>>,
}

#[derive(Clone, Debug)]
struct Merged {
    digest: TDigest,
    /// Each value in these two stands for `THINNING`.
    thinned: Vec<f64>,
    thinned_digest: TDigest,
    calls: u64,
    total: Nanos,
    min: Nanos,
    max: Nanos,
    buckets: Buckets,
}

/// A distribution as reports show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Quantiles {
    /// How many durations.
    pub calls: u64,
    /// Their sum.
    pub total_ns: Nanos,
    /// The shortest.
    pub min_ns: Nanos,
    /// The median.
    pub p50_ns: Nanos,
    /// The 95th percentile.
    pub p95_ns: Nanos,
    /// The 99th percentile.
    pub p99_ns: Nanos,
    /// The longest.
    pub max_ns: Nanos,
    /// For metrics. Neither text nor JSON shows it.
    pub buckets: Buckets,
}

impl Distribution {
    /// Counts one duration.
    #[inline]
    pub fn add(&mut self, duration: Nanos) {
        self.pending.push(duration);
        if self.pending.len() >= PENDING {
            self.merge_pending();
        }
    }

    /// The figures, or `None` if nothing was counted.
    pub fn quantiles(mut self) -> Option<Quantiles> {
        if self.merged.is_none() {
            return exact_quantiles(&mut self.pending);
        }
        self.merge_pending();
        let mut merged = self.merged?;
        merged.merge_thinned();
        let Merged { calls, total, min, max, buckets, .. } = *merged;
        let digest = merged.whole_digest();
        let at = |rank| Some(Nanos(digest.estimate_quantile(rank)?.round() as u64).clamp(min, max));
        Some(Quantiles {
            calls,
            total_ns: total,
            min_ns: min,
            p50_ns: at(0.50)?,
            p95_ns: at(0.95)?,
            p99_ns: at(0.99)?,
            max_ns: max,
            buckets,
        })
    }

    #[cold]
    fn merge_pending(&mut self) {
        let merged = self.merged.get_or_insert_with(|| {
            let [digest, thinned_digest] = [CENTROIDS; 2].map(TDigest::new_with_size);
            let (total, min, max) = (Nanos(0), Nanos::NEVER, Nanos(0));
            Box::new(Merged {
                digest,
                thinned: Vec::new(),
                thinned_digest,
                calls: 0,
                total,
                min,
                max,
                buckets: Buckets::default(),
            })
        });
        if merged.calls >= UNTHINNED && self.pending.len() == PENDING {
            self.pending.chunks_exact_mut(THINNING_BLOCK).for_each(|block| merged.thin(block));
        } else {
            merged.sort_and_count(&mut self.pending);
            merged.digest = merged
                .digest
                .merge_sorted(self.pending.iter().map(|duration| duration.0 as f64).collect());
        }
        self.pending.clear();
    }
}

impl Merged {
    fn sort_and_count(&mut self, durations: &mut [Nanos]) {
        bytemuck::must_cast_slice_mut::<_, u64>(durations).sort_unstable();
        self.buckets.add_sorted(durations);
        self.calls += durations.len() as u64;
        self.total = durations.iter().fold(self.total, |sum, duration| sum + *duration);
        self.min = durations.first().map_or(self.min, |least| self.min.min(*least));
        self.max = durations.last().map_or(self.max, |most| self.max.max(*most));
    }

    fn thin(&mut self, block: &mut [Nanos]) {
        self.sort_and_count(block);
        // Seven steps at a time visit every offset, and keep neighbouring blocks' far apart.
        let offset = (self.calls as usize / THINNING_BLOCK * 7) % THINNING;
        self.thinned
            .extend(block[offset..].iter().step_by(THINNING).map(|duration| duration.0 as f64));
        if self.thinned.len() >= PENDING {
            self.merge_thinned();
        }
    }

    fn merge_thinned(&mut self) {
        self.thinned_digest = self.thinned_digest.merge_unsorted(std::mem::take(&mut self.thinned));
    }

    fn whole_digest(self) -> TDigest {
        if self.thinned_digest.is_empty() {
            return self.digest;
        }
        let (thinned, scale) = (self.thinned_digest, THINNING as f64);
        let centroids =
            thinned.centroids().iter().map(|one| Centroid::new(one.mean(), one.weight() * scale));
        let (sum, count) = (thinned.sum() * scale, thinned.count() * scale);
        let scaled =
            TDigest::new(centroids.collect(), sum, count, thinned.max(), thinned.min(), CENTROIDS);
        TDigest::merge_digests(vec![self.digest, scaled])
    }
}

/// Sorts `durations` and reads the figures off them, by nearest rank.
fn exact_quantiles(durations: &mut [Nanos]) -> Option<Quantiles> {
    durations.sort_unstable_by_key(|duration| duration.0);
    let (&min_ns, &max_ns) = (durations.first()?, durations.last()?);
    let at = |percent: usize| durations[(durations.len() * percent).div_ceil(100) - 1];
    let mut buckets = Buckets::default();
    buckets.add_sorted(durations);
    Some(Quantiles {
        buckets,
        calls: durations.len() as u64,
        total_ns: durations.iter().fold(Nanos(0), |sum, duration| sum + *duration),
        min_ns,
        p50_ns: at(50),
        p95_ns: at(95),
        p99_ns: at(99),
        max_ns,
    })
}
