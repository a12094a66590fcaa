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

    /// By a duration's leading zeros: the first bucket that it can be in, and that one's bound. No
    /// two bounds have as many, so it is in that one or the next.
    const FIRST: [(usize, Nanos); 65] = {
        let (mut table, mut zeros) = ([(BOUNDS, Nanos::NEVER); 65], 0);
        while zeros <= 64 {
            let mut index = BOUNDS;
            while index > 0 && Self::BOUNDS[index - 1].0.leading_zeros() <= zeros {
                index -= 1;
                table[zeros as usize] = (index, Self::BOUNDS[index]);
            }
            zeros += 1;
        }
        table
    };

    #[inline]
    pub(crate) fn add(&mut self, duration: Nanos) {
        let (bucket, bound) = Self::FIRST[duration.0.leading_zeros() as usize];
        self.0[bucket + usize::from(duration > bound)] += 1;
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
        for duration in [0, 1_000, 1_001, 5_000, 100_000_000_000, u64::MAX] {
            buckets.add(Nanos(duration));
        }
        assert_eq!((&buckets.0[..4], &buckets.0[24..]), (&[2, 1, 1, 0][..], &[1, 1][..]));
    }
}
