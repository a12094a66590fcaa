//! Exact counts of durations in buckets that never change, so that they can be summed.

use serde::{Serialize, Serializer};

use crate::Nanos;

const BOUNDS: usize = 25;

/// How many durations lie in each bucket. The last has no upper bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buckets([u64; BOUNDS + 1]);

impl Buckets {
    /// The field of a row that holds them, as a list that may leave out the zeros at its end.
    pub const FIELD: &str = "buckets";

    /// The longest duration in each bucket: 1, 2.5 and 5 times each power of ten from a
    /// microsecond, up to 100 seconds.
    pub const BOUNDS: [Nanos; BOUNDS] = {
        let (mut bounds, mut index) = ([Nanos(0); BOUNDS], 0);
        while index < BOUNDS {
            bounds[index] = Nanos([1_000, 2_500, 5_000][index % 3] * 10u64.pow(index as u32 / 3));
            index += 1;
        }
        bounds
    };

    pub(crate) fn add_sorted(&mut self, mut durations: &[Nanos]) {
        while let Some(first) = durations.first() {
            let bucket = Self::BOUNDS.partition_point(|bound| bound < first);
            let bound = Self::BOUNDS.get(bucket).copied().unwrap_or(Nanos::NEVER);
            let count = durations.partition_point(|duration| *duration <= bound);
            self.0[bucket] += count as u64;
            durations = &durations[count..];
        }
    }
}

impl Serialize for Buckets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let used = self.0.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        self.0[..used].serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut buckets = Buckets::default();
        buckets.add_sorted(&[0, 1_000, 1_001, 5_000, 100_000_000_000, u64::MAX].map(Nanos));
        assert_eq!((&buckets.0[..4], &buckets.0[24..]), (&[2, 1, 1, 0][..], &[1, 1][..]));
    }
}
