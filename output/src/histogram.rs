//! `--histogram`: a row's distribution as counts by power of two, drawn as the bcc tools draw them.

use std::fmt::Write;

use prof_core::Buckets;
use prof_core::report::{Column, ColumnType, Format, Report, Row};
use serde_json::{Value, json};

use crate::cells;
use crate::stamps::Stamps;

const BAR_WIDTH: u128 = 40;

/// One line of a histogram. Both ends belong to it.
pub(crate) struct Bin {
    low_ns: u64,
    /// `None` if it has no upper end.
    high_ns: Option<u64>,
    count: u64,
}

/// The field that JSON gains.
pub(crate) const COLUMN: Column = Column::record(
    "histogram",
    &[Column::duration("low_ns"), Column::duration("high_ns"), Column::count("count")],
);

fn is_of_numbers(row: &Row) -> bool {
    row.distribution().is_some_and(|distribution| distribution.is_of_numbers)
}

/// The value of that field.
pub(crate) fn to_json(row: &Row, bins: &[Bin]) -> Value {
    let [low, high] = if is_of_numbers(row) { ["low", "high"] } else { ["low_ns", "high_ns"] };
    bins.iter()
        .map(|bin| json!({ low: bin.low_ns, high: bin.high_ns, "count": bin.count }))
        .collect()
}

/// Finds the rows that have a histogram, and remembers why others have none.
#[derive(Default)]
pub(crate) struct Histograms {
    saw_distribution: bool,
    saw_one_without_buckets: bool,
    saw_own_field: bool,
}

impl Histograms {
    /// The row's bins, from the first that is used to the last.
    pub(crate) fn take<'a>(&mut self, report: &'a Report) -> Option<(&'a Row, Vec<Bin>)> {
        let Report::Row(row) = report else { return None };
        let distribution = row.distribution()?;
        self.saw_distribution = true;
        self.saw_own_field |= row.fields().contains_key(COLUMN.field);
        let mut bins = match (distribution.log2_buckets, distribution.buckets) {
            (Some(counts), _) => {
                // As in bcc, 0 and 1 share a line.
                let zeros = counts.first().copied().unwrap_or(0);
                let ones = counts.get(1).copied().unwrap_or(0);
                let counts =
                    [zeros.saturating_add(ones)].into_iter().chain(counts.into_iter().skip(2));
                bins((1..64).map(|bits| (1 << bits) - 1), counts)
            }
            // An older plugin counts only by these bounds. Powers of two would be a guess.
            (None, Some(counts)) => bins(Buckets::BOUNDS.iter().map(|bound| bound.0), counts),
            (None, None) => {
                self.saw_one_without_buckets = true;
                return None;
            }
        };
        bins.truncate(bins.iter().rposition(|bin| bin.count > 0)? + 1);
        bins.drain(..bins.iter().position(|bin| bin.count > 0)?);
        Some((row, bins))
    }

    /// What to tell the user at the end of the run.
    pub(crate) fn notes(&self) -> impl Iterator<Item = &'static str> + use<> {
        let notes = [
            (
                !self.saw_distribution,
                "--histogram had nothing to draw, because no distribution was reported",
            ),
            (
                self.saw_one_without_buckets,
                "--histogram left out the distributions that have no `buckets` field",
            ),
            (
                self.saw_own_field,
                "some rows have a `histogram` field of their own, which JSON keeps unchanged",
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }
}

/// A bin up to each of `highs`, and one for the rest.
fn bins(highs: impl Iterator<Item = u64>, counts: impl IntoIterator<Item = u64>) -> Vec<Bin> {
    let mut next_low = 0;
    let bin = |(high_ns, count): (Option<u64>, u64)| {
        let low_ns = std::mem::replace(&mut next_low, high_ns.map_or(0, |high| high + 1));
        Bin { low_ns, high_ns, count }
    };
    highs.map(Some).chain([None]).zip(counts).map(bin).collect()
}

/// Adds a blank line, a line that says which row this is, and the histogram.
pub(crate) fn draw(text: &mut String, stamps: &Stamps, row: &Row, bins: &[Bin]) {
    let high = |bin: &Bin| bin.high_ns.map_or("inf".into(), |high| high.to_string());
    let width = bins
        .iter()
        .map(|bin| high(bin).len().max(bin.low_ns.to_string().len()))
        .fold(10, usize::max);
    let most = bins.iter().map(|bin| bin.count).fold(1, u64::max);
    let count_width = most.to_string().len().max(8);
    let unit = if stamps.in_cycles { "cycles" } else { "nsecs" };
    let unit = if is_of_numbers(row) { "value" } else { unit };
    // Writing to a string cannot fail.
    let _ = writeln!(text, "\n{}", caption(stamps, row));
    let _ =
        writeln!(text, "{unit:>width$}    {:width$} : {:count_width$}  distribution", "", "count");
    for bin in bins {
        let stars = "*".repeat((u128::from(bin.count) * BAR_WIDTH / u128::from(most)) as usize);
        let (low, high, count, bar_width) = (bin.low_ns, high(bin), bin.count, BAR_WIDTH as usize);
        let _ = writeln!(
            text,
            "{low:>width$} -> {high:<width$} : {count:<count_width$} |{stars:bar_width$}|"
        );
    }
}

/// The values that tell the row from the others in its table, as in "tid = 7, state = S".
fn caption(stamps: &Stamps, row: &Row) -> String {
    use ColumnType::*;
    let columns = row.columns();
    let names_the_row = |shown: &&Column| {
        let is_name = |own: &Column| matches!(own.ty, Label | Id | Pid | Comm | State | Waker);
        shown.ty == Waker || columns.iter().any(|own| own.field == shown.field && is_name(own))
    };
    let part = |column: &Column| {
        let value =
            cells::render(stamps, row, &column.formatted(Format::Default).padded_to(0).optional())?;
        Some(format!("{} = {value}", column.field))
    };
    let parts: Vec<_> = row.text_columns().iter().filter(names_the_row).filter_map(part).collect();
    if parts.is_empty() { row.name().into() } else { parts.join(", ") }
}

#[cfg(test)]
mod tests {
    use prof_core::report::{Cell, Layout, RowType, Style, Text};
    use prof_core::{Distribution, Nanos};

    use super::*;
    use crate::Format::{Json, Text as Plain};
    use crate::tests::printed;

    fn reads(file: &str, durations: &[u64]) -> Row {
        static READS: RowType =
            RowType::table("read", &[Column::label("file").titled("file"), Column::distribution()]);
        let mut distribution = Distribution::default();
        durations.iter().for_each(|duration| distribution.add(Nanos(*duration)));
        let mut fields = json!(distribution.quantiles());
        fields["file"] = file.into();
        Row::of(&READS, &fields).unwrap()
    }

    fn drawn(format: crate::Format, in_cycles: bool, rows: &[Row]) -> String {
        printed(format, in_cycles, |printer| printer.with_histograms(true), rows)
    }

    #[test]
    fn each_listed_row_is_drawn_under_the_table() {
        let rows = [
            reads("a\n", &[1_024, 2_047, 4_096]),
            reads("b", &[0, 1]),
            reads("c", &[5]).shown_in_text(false),
        ];
        let expected = r"file
a\n
b

file = a\n
     nsecs               : count     distribution
      1024 -> 2047       : 2        |****************************************|
      2048 -> 4095       : 0        |                                        |
      4096 -> 8191       : 1        |********************                    |

file = b
     nsecs               : count     distribution
         0 -> 1          : 2        |****************************************|
";
        assert_eq!(drawn(Plain, false, &rows), expected);
    }

    #[test]
    fn json_has_the_same_bins_in_the_clocks_unit() {
        let bins = |in_cycles| {
            let line = drawn(Json, in_cycles, &[reads("a", &[2, 3])]);
            serde_json::from_str::<Value>(&line).unwrap()["histogram"].take()
        };
        assert_eq!(bins(false), json!([{ "low_ns": 2, "high_ns": 3, "count": 2 }]));
        assert_eq!(bins(true), json!([{ "low_cycles": 2, "high_cycles": 3, "count": 2 }]));
    }

    #[test]
    fn an_older_plugins_buckets_are_drawn_with_their_own_bounds() {
        static OLD: Layout =
            Layout { json_type: "old", text: Text::Line(&[Cell("p50 ", "p50_ns", Style::Micros)]) };
        let row =
            |buckets: &[u64]| Row::new(&OLD, &json!({ "p50_ns": 1, "buckets": buckets })).unwrap();
        let text = drawn(
            Plain,
            false,
            &[row(&[0, 3]), row(&[&[0; 25][..], &[u64::MAX, 9]].concat()), row(&[])],
        );
        assert!(
            text.contains("1001 -> 2500       : 3 ") && text.contains("100000000001 -> inf "),
            "{text}"
        );
        assert_eq!(text.matches("->").count(), 2);
    }
}
