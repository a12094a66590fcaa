//! Statistics of many durations in bounded memory.

use serde::Serialize;
use tdigest::TDigest;

use crate::Nanos;

/// A centroid at the median spans `2 / CENTROIDS` of the ranks, which bounds the error there
/// even when it straddles two humps.
const CENTROIDS: usize = 500;
/// Values are sorted and merged this many at a time. Fewer than this give exact quantiles.
const PENDING: usize = 2048;

/// Durations: exact count, total, minimum and maximum, and quantiles within 0.5% in rank.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    pending: Vec<Nanos>,
    merged: Option<Box<Merged>>,
}

#[derive(Clone, Debug)]
struct Merged {
    digest: TDigest,
    calls: u64,
    total: Nanos,
    min: Nanos,
    max: Nanos,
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
        let Merged { digest, calls, total, min, max } = *self.merged?;
        let at = |rank| Some(Nanos(digest.estimate_quantile(rank)?.round() as u64).clamp(min, max));
        Some(Quantiles {
            calls,
            total_ns: total,
            min_ns: min,
            p50_ns: at(0.50)?,
            p95_ns: at(0.95)?,
            p99_ns: at(0.99)?,
            max_ns: max,
        })
    }

    #[cold]
    fn merge_pending(&mut self) {
        let Some(exact) = exact_quantiles(&mut self.pending) else { return };
        let merged = self.merged.get_or_insert_with(|| {
            let digest = TDigest::new_with_size(CENTROIDS);
            Box::new(Merged { digest, calls: 0, total: Nanos(0), min: Nanos::NEVER, max: Nanos(0) })
        });
        merged.calls += exact.calls;
        merged.total += exact.total_ns;
        merged.min = merged.min.min(exact.min_ns);
        merged.max = merged.max.max(exact.max_ns);
        let sorted = self.pending.drain(..).map(|duration| duration.0 as f64).collect();
        merged.digest = merged.digest.merge_sorted(sorted);
    }
}

/// Sorts `durations` and reads the figures off them, by nearest rank.
fn exact_quantiles(durations: &mut [Nanos]) -> Option<Quantiles> {
    durations.sort_unstable_by_key(|duration| duration.0);
    let (&min_ns, &max_ns) = (durations.first()?, durations.last()?);
    let at = |percent: usize| durations[(durations.len() * percent).div_ceil(100) - 1];
    Some(Quantiles {
        calls: durations.len() as u64,
        total_ns: durations.iter().fold(Nanos(0), |sum, duration| sum + *duration),
        min_ns,
        p50_ns: at(50),
        p95_ns: at(95),
        p99_ns: at(99),
        max_ns,
    })
}
