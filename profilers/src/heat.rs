//! `--heatmap`: counts values by time and by size, in bounded memory.

use std::cmp::Reverse;
use std::hash::Hash;
use std::path::PathBuf;

use prof_core::report::{HeatCell, Heatmap, Report};
use prof_core::{Context, Nanos, Setup, Window};
use rustc_hash::FxHashMap;

/// Beyond this, neighbouring columns are merged.
const MAX_COLUMNS: u64 = 200;
const MAX_PANELS: usize = 8;

// A doc comment here would replace each profiler's own help.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct HeatOption {
    /// Draw the values over time to this file
    #[arg(long, value_name = "FILE.svg")]
    heatmap: Option<PathBuf>,
}

impl HeatOption {
    pub(crate) fn is_given(&self) -> bool {
        self.heatmap.is_some()
    }
}

/// It has a panel for each `K`. Without `--heatmap` it does nothing.
pub(crate) struct Heat<K>(Option<Box<Counts<K>>>);

struct Counts<K> {
    path: PathBuf,
    covered: Option<Window>,
    first: Option<Nanos>,
    column_width: u64,
    /// By panel, column on the trace's clock, and row.
    cells: FxHashMap<(K, u64, u8), u64>,
}

impl<K> Default for Heat<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Copy + Ord + Hash> Counts<K> {
    fn make_room(&mut self, length: Nanos) {
        while length.0 / self.column_width >= MAX_COLUMNS {
            self.column_width *= 2;
            for ((key, column, row), count) in std::mem::take(&mut self.cells) {
                *self.cells.entry((key, column / 2, row)).or_default() += count;
            }
        }
    }
}

impl<K: Copy + Ord + Hash> Heat<K> {
    pub(crate) fn plan(option: &HeatOption, setup: &mut Setup) -> Self {
        let Some(path) = option.heatmap.clone().filter(|_| !setup.is_producer()) else {
            return Self(None);
        };
        setup.report(Report::HeatmapAhead(path.clone()));
        let (covered, first, cells) = Default::default();
        Self(Some(Box::new(Counts {
            path,
            covered,
            first,
            column_width: Nanos::millis(1).0,
            cells,
        })))
    }

    #[inline]
    pub(crate) fn add(&mut self, key: K, time: Nanos, value: u64) {
        let Some(counts) = &mut self.0 else { return };
        let first = *counts.first.get_or_insert(time);
        counts.make_room(time - first);
        *counts
            .cells
            .entry((key, time.0 / counts.column_width, Heatmap::row_of(value)))
            .or_default() += 1;
    }

    /// The picture must include this window.
    pub(crate) fn cover(&mut self, Window { start, end }: Window) {
        if let Some(counts) = &mut self.0 {
            let so_far = counts.covered.get_or_insert(Window { start, end });
            *so_far = Window { start: so_far.start.min(start), end: so_far.end.max(end) };
        }
    }

    /// Reports the heat map of durations.
    pub(crate) fn finish(&mut self, title: impl Fn(K) -> String, context: &mut Context) {
        self.finish_as(true, title, context);
    }

    pub(crate) fn finish_as(
        &mut self,
        is_duration: bool,
        title: impl Fn(K) -> String,
        context: &mut Context,
    ) {
        let Some((window, mut counts)) =
            self.0.take().and_then(|counts| Some((counts.covered?, counts)))
        else {
            return;
        };
        counts.make_room(window.end - window.start);
        let Counts { path, column_width, cells, .. } = *counts;
        let (first, mut panels) =
            (window.start.0 / column_width, FxHashMap::<K, Vec<_>>::default());
        for ((key, column, row), count) in cells {
            panels.entry(key).or_default().push(HeatCell {
                column: column.saturating_sub(first) as u16,
                row,
                count,
            });
        }
        let mut panels: Vec<_> = panels.into_iter().collect();
        let total =
            |cell: &HeatCell| u128::from(Heatmap::floor_of(cell.row)) * u128::from(cell.count);
        panels.sort_by_cached_key(|(key, cells)| {
            (Reverse(cells.iter().map(total).sum::<u128>()), *key)
        });
        if panels.len() > MAX_PANELS {
            let note = format!(
                "the heat map has only the {MAX_PANELS} of {} rows with the largest totals",
                panels.len()
            );
            context.report(Report::Note(note));
            panels.truncate(MAX_PANELS);
        }
        panels.iter_mut().for_each(|(_, cells)| cells.sort());
        context.report(Report::Heatmap(Box::new(Heatmap {
            path,
            is_duration,
            window: Window { start: Nanos(first * column_width), ..window },
            column_width: Nanos(column_width),
            panels: panels.into_iter().map(|(key, cells)| (title(key), cells)).collect(),
        })));
    }
}
