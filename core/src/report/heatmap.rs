//! How many values fell in each range of time and of size.

use std::path::PathBuf;

use crate::{Nanos, Window};

/// A picture of values over time, with a panel for each sort of value.
#[derive(Clone, Debug, PartialEq)]
pub struct Heatmap {
    /// The file.
    pub path: PathBuf,
    /// Whether the values are durations.
    pub is_duration: bool,
    /// The time that it covers.
    pub window: Window,
    /// The time that each column covers.
    pub column_width: Nanos,
    /// Each one's title, and the cells that are not empty.
    pub panels: Vec<(String, Vec<HeatCell>)>,
}

/// One cell of a [`Heatmap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeatCell {
    /// From the left.
    pub column: u16,
    /// From the bottom. See [`Heatmap::row_of`].
    pub row: u8,
    /// How many values it has.
    pub count: u64,
}

impl Heatmap {
    /// There are four rows to each power of two.
    #[inline]
    pub fn row_of(value: u64) -> u8 {
        let dropped = (value | 4).ilog2() - 2;
        (4 * u64::from(dropped) + (value >> dropped)) as u8
    }

    /// The least value in a row.
    pub fn floor_of(row: u8) -> u64 {
        let dropped = (row / 4).saturating_sub(1);
        u64::from(row - 4 * dropped).saturating_mul(1 << dropped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_starts_where_the_one_below_ends() {
        assert_eq!([0, 7, 8, 9, 10, u64::MAX].map(Heatmap::row_of), [0, 7, 8, 8, 9, 251]);
        for row in 1..=251 {
            let floor = Heatmap::floor_of(row);
            assert_eq!([floor - 1, floor].map(Heatmap::row_of), [row - 1, row]);
        }
    }
}
