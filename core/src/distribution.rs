//! Statistics of many durations in bounded memory.
//!
//! Few durations are kept as they are. More go into a t-digest. Once there are very many, each few
//! hundred are sorted and thinned to one in sixteen first, which costs a tenth as much. The
//! choice of that one rotates, so the errors cancel.

use serde::Serialize;
use tdigest::{Centroid, TDigest};

use crate::network::{self, COLUMNS, ROWS};
use crate::{Buckets, Nanos};

/// A centroid at the median spans `2 / CENTROIDS` of the ranks, which bounds the error there
/// even when it straddles two humps.
const CENTROIDS: usize = 1_000;
/// Enough to join the digests without merging any centroids.
const ALL_CENTROIDS: usize = 4 * CENTROIDS;
/// Values are sorted and merged this many at a time. Fewer than this give exact quantiles.
const PENDING: usize = ROWS * COLUMNS;
/// Beyond this many, values are thinned. The error in rank that it adds is then about 0.1%.
const UNTHINNED: u64 = 1 << 14;
/// The centroids of a distribution that has been shrunk. Each takes eight bytes.
const SHRUNK_CENTROIDS: usize = 60;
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
    thinned_digest: Option<Box<TDigest>>,
    /// Once shrunk: each centroid's mean and weight, in place of both digests.
    shrunk: Box<[(f32, f32)]>,
    calls: u64,
    total: Nanos,
    min: Nanos,
    max: Nanos,
    buckets: Buckets,
}

/// A distribution as reports show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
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

    /// Frees all but about 800 bytes, after which quantiles are within 6% in rank.
    pub fn shrink(&mut self) {
        if self.merged.is_none() && self.pending.len() <= SHRUNK_CENTROIDS {
            return self.pending.shrink_to_fit();
        }
        if self.pending.is_empty()
            && self.merged.as_ref().is_some_and(|merged| merged.digest.is_empty())
        {
            return;
        }
        let merged = self.merged.get_or_insert_with(Merged::empty);
        merged.sort_and_count(&mut self.pending);
        let values: Vec<_> =
            std::mem::take(&mut self.pending).iter().map(|duration| duration.0 as f64).collect();
        let digest = merged.take_digest(SHRUNK_CENTROIDS, values);
        merged.shrunk =
            digest.centroids().iter().map(|one| (one.mean() as f32, one.weight() as f32)).collect();
    }

    /// The figures, or `None` if nothing was counted.
    pub fn quantiles(mut self) -> Option<Quantiles> {
        if self.merged.is_none() {
            return exact_quantiles(&mut self.pending);
        }
        self.merge_pending();
        let mut merged = self.merged?;
        let Merged { calls, total, min, max, buckets, .. } = *merged;
        let digest = merged.take_digest(ALL_CENTROIDS, Vec::new());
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
        let merged = self.merged.get_or_insert_with(Merged::empty);
        if merged.calls >= UNTHINNED && self.pending.len() == PENDING {
            merged.thin(&self.pending);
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
    fn empty() -> Box<Self> {
        let (thinned, thinned_digest, shrunk, calls, total, max, buckets) = Default::default();
        let (digest, min) = (TDigest::new_with_size(CENTROIDS), Nanos::NEVER);
        Box::new(Self { digest, thinned, thinned_digest, shrunk, calls, total, min, max, buckets })
    }

    fn sort_and_count(&mut self, durations: &mut [Nanos]) {
        bytemuck::must_cast_slice_mut::<_, u64>(durations).sort_unstable();
        self.count(durations);
    }

    fn count(&mut self, durations: &[Nanos]) {
        let Self { mut total, mut min, mut max, .. } = *self;
        for duration in durations {
            (total, min, max) =
                (total + *duration, Nanos(min.0.min(duration.0)), Nanos(max.0.max(duration.0)));
            self.buckets.add(*duration);
        }
        (self.total, self.min, self.max) = (total, min, max);
        self.calls += durations.len() as u64;
    }

    fn thin(&mut self, durations: &[Nanos]) {
        self.count(durations);
        let mut rows = [[0.0; COLUMNS]; ROWS];
        for (column, block) in durations.chunks_exact(ROWS).enumerate() {
            // Through a signed number, which takes one instruction.
            rows.iter_mut().zip(block).for_each(|(row, duration)| {
                row[column] = (duration.0 & i64::MAX as u64) as i64 as f32
            });
        }
        network::sort_columns(&mut rows);
        for column in 0..COLUMNS {
            // Seven steps at a time visit every offset, and keep neighbouring blocks' far apart.
            let offset = (self.calls as usize / ROWS + column) * 7 % THINNING;
            self.thinned
                .extend(rows[offset..].iter().step_by(THINNING).map(|row| f64::from(row[column])));
        }
        if self.thinned.len() >= PENDING {
            self.merge_thinned();
        }
    }

    fn merge_thinned(&mut self) {
        let digest =
            self.thinned_digest.get_or_insert_with(|| TDigest::new_with_size(CENTROIDS).into());
        let mut values = std::mem::take(&mut self.thinned);
        // None is negative, so their bits are in the same order, and are quicker to compare.
        bytemuck::must_cast_slice_mut::<_, u64>(&mut values).sort_unstable();
        **digest = digest.merge_sorted(values);
    }

    /// All that it has and `more`, which is sorted, as one digest of this size. It keeps none.
    fn take_digest(&mut self, size: usize, more: Vec<f64>) -> TDigest {
        let own = std::mem::replace(&mut self.digest, TDigest::new_with_size(CENTROIDS));
        if !self.thinned.is_empty() {
            self.merge_thinned();
        }
        if size == ALL_CENTROIDS && self.thinned_digest.is_none() && self.shrunk.is_empty() {
            return own;
        }
        let parts = |digest: &TDigest, scale: usize| -> Vec<_> {
            digest.centroids().iter().map(|one| (one.mean(), one.weight() * scale as f64)).collect()
        };
        let mut all = parts(&own, 1);
        all.extend(self.thinned_digest.take().iter().flat_map(|thinned| parts(thinned, THINNING)));
        all.extend(
            std::mem::take(&mut self.shrunk)
                .iter()
                .map(|(mean, weight)| (f64::from(*mean), f64::from(*weight))),
        );
        all.extend(more.into_iter().map(|value| (value, 1.0)));
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let count = all.iter().map(|(_, weight)| weight).sum();
        let centroids: Vec<_> =
            all.into_iter().map(|(mean, weight)| Centroid::new(mean, weight)).collect();
        // With more centroids than its size, the crate merges them down.
        TDigest::new(
            centroids,
            self.total.0 as f64,
            count,
            Some(self.max.0 as f64),
            Some(self.min.0 as f64),
            size,
        )
    }
}

/// Sorts `durations` and reads the figures off them, by nearest rank.
fn exact_quantiles(durations: &mut [Nanos]) -> Option<Quantiles> {
    durations.sort_unstable_by_key(|duration| duration.0);
    let (&min_ns, &max_ns) = (durations.first()?, durations.last()?);
    let at = |percent: usize| durations[(durations.len() * percent).div_ceil(100) - 1];
    let mut buckets = Buckets::default();
    durations.iter().for_each(|duration| buckets.add(*duration));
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
