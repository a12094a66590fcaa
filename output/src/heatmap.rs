//! Draws a heat map as SVG: time from left to right, and values upwards on a logarithmic scale.

use std::ffi::OsString;
use std::fmt::{self, Write as _};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prof_core::Nanos;
use prof_core::report::{HeatCell, Heatmap};

use crate::destination::Destination;
use crate::timeline::escaped;
use crate::{harmless, note, rounded, stream};

const WIDTH: f64 = 1_000.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = 30.0;
const PANEL_HEIGHT: f64 = 220.0;
/// For a panel's title, and under it for its times.
const ABOVE: f64 = 36.0;
const BELOW: f64 = 30.0;
const MIN_ROWS: u8 = 12;

/// A name with no `.svg` gets one, unless it is a stream's.
pub(crate) fn open(path: &Path, report: &Destination) -> Result<Destination> {
    let is_whole = stream::is_stream(path)
        || path.extension().is_some_and(|own| own.eq_ignore_ascii_case("svg"));
    let path = OsString::from_iter([path.as_os_str(), if is_whole { "" } else { ".svg" }.as_ref()]);
    let file = Destination::open(Some(path.as_ref()))?;
    ensure!(!file.is_same_file(report), "the report and the heat map cannot both go to {report}");
    Ok(file)
}

pub(crate) fn write(mut file: Destination, map: &Heatmap, in_cycles: bool) -> Result<()> {
    if map.panels.is_empty() {
        note(&format!("there is nothing to draw, so {file} was not written"));
        return Ok(());
    }
    let mut svg = String::new();
    Picture { map, in_cycles }.draw(&mut svg)?;
    stream::unless_closed(file.write_all(svg.as_bytes()))
        .map(drop)
        .with_context(|| format!("cannot write to {file}"))
}

struct Picture<'a> {
    map: &'a Heatmap,
    in_cycles: bool,
}

/// 1, 2 and 5 times each power of ten.
fn round_numbers() -> impl Iterator<Item = u64> + Clone {
    (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)))
}

impl Picture<'_> {
    fn time(&self, time: u64) -> String {
        match time {
            _ if self.in_cycles => format!("{time} cycles"),
            ..1_000 => format!("{time} ns"),
            _ => rounded(Nanos(time)),
        }
    }

    fn value(&self, value: u64) -> String {
        if self.map.is_duration { self.time(value) } else { value.to_string() }
    }

    fn draw(&self, svg: &mut String) -> fmt::Result {
        let step = ABOVE + PANEL_HEIGHT + BELOW;
        let (width, height) = (LEFT + WIDTH + RIGHT, step * self.map.panels.len() as f64 + 20.0);
        writeln!(
            svg,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>"##
        )?;
        for (index, (title, cells)) in self.map.panels.iter().enumerate() {
            writeln!(svg, r#"<g transform="translate({LEFT} {})">"#, ABOVE + step * index as f64)?;
            self.draw_panel(title, cells, svg)?;
            writeln!(svg, "</g>")?;
        }
        let column = self.time(self.map.column_width.0);
        writeln!(
            svg,
            r##"<text x="{LEFT}" y="{}" fill="#555">Time runs from the start of the run, and each column covers {column}. A darker cell has more values.</text></svg>"##,
            height - 8.0
        )
    }

    fn draw_panel(&self, title: &str, cells: &[HeatCell], svg: &mut String) -> fmt::Result {
        let rows = cells.iter().map(|cell| cell.row);
        let (lowest, highest) = (rows.clone().min().unwrap_or(0), rows.max().unwrap_or(0));
        let margin = MIN_ROWS.saturating_sub(highest - lowest).max(2) / 2;
        let (lowest, above) =
            (lowest.saturating_sub(margin), highest.saturating_add(margin).min(251) + 1);
        let row_height = PANEL_HEIGHT / f64::from(above - lowest);
        let top_of = |row: u8| PANEL_HEIGHT - row_height * f64::from(row + 1 - lowest);
        let length = (self.map.window.end - self.map.window.start).0.max(1);
        let x_of = |time: u64| WIDTH * time.min(length) as f64 / length as f64;
        let counts = cells.iter().map(|cell| cell.count);
        let (total, most): (u64, _) = (counts.clone().sum(), counts.max().unwrap_or(1));
        writeln!(
            svg,
            r#"<text y="-10" font-size="15">{} ({total} in all, at most {most} in a cell)</text>"#,
            escaped(&harmless(title))
        )?;

        let shown = Heatmap::floor_of(lowest)..=Heatmap::floor_of(above) - 1;
        let marks = round_numbers().filter(|mark| shown.contains(mark));
        let is_crowded = marks.clone().count() > 10;
        for mark in marks.filter(|mark| !is_crowded || *mark == 10u64.pow(mark.ilog10())) {
            let row = Heatmap::row_of(mark);
            let [floor, ceiling] = [row, row + 1].map(|row| Heatmap::floor_of(row) as f64);
            let y = top_of(row) + row_height * (ceiling - mark as f64) / (ceiling - floor);
            writeln!(
                svg,
                r##"<path d="M-4 {y:.1}H{WIDTH}" stroke="#ddd"/><text x="-8" y="{:.1}" text-anchor="end">{}</text>"##,
                y + 4.0,
                self.value(mark)
            )?;
        }
        let period = round_numbers().find(|period| length / period <= 10).unwrap_or(length);
        for time in (0..=length / period).map(|index| index * period) {
            let (x, y) = (x_of(time), PANEL_HEIGHT + 18.0);
            let label = if time == 0 { "0".into() } else { self.time(time) };
            writeln!(
                svg,
                r##"<path d="M{x:.1} {PANEL_HEIGHT}v4" stroke="#888"/><text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"##
            )?;
        }
        for &HeatCell { column, row, count } in cells {
            let start = u64::from(column) * self.map.column_width.0;
            let (x, y) = (x_of(start), top_of(row));
            let width = (x_of(start.saturating_add(self.map.column_width.0)) - x).max(1.0);
            // One outlier must be seen beside a million others.
            let lightness = 75.0 - 55.0 * (count as f64).ln() / (most as f64).ln().max(1.0);
            let [floor, ceiling] = [row, row + 1].map(|row| self.value(Heatmap::floor_of(row)));
            writeln!(
                svg,
                r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{row_height:.1}" fill="hsl(12,85%,{lightness:.0}%)" shape-rendering="crispEdges"><title>{count} from {floor} to {ceiling}, at {}</title></rect>"#,
                self.time(start)
            )?;
        }
        writeln!(
            svg,
            r##"<rect width="{WIDTH}" height="{PANEL_HEIGHT}" fill="none" stroke="#888"/>"##
        )
    }
}

#[cfg(test)]
mod tests {
    use prof_core::Window;

    use super::*;

    #[test]
    fn the_extremes_are_drawn_and_titles_stay_text() {
        let cell = |column, value, count| HeatCell { column, row: Heatmap::row_of(value), count };
        let map = Heatmap {
            path: "".into(),
            is_duration: true,
            window: Window { start: Nanos(5), end: Nanos::seconds(1) },
            column_width: Nanos::millis(10),
            panels: vec![(
                "<a>&".into(),
                vec![cell(0, 0, 1), cell(3, 2_100, 7), cell(99, u64::MAX, 1)],
            )],
        };
        let mut svg = String::new();
        Picture { map: &map, in_cycles: false }.draw(&mut svg).unwrap();
        assert!(svg.contains("&lt;a&gt;&amp; (9 in all") && !svg.contains("NaN"), "{svg}");
        assert!(svg.contains("<title>7 from 2.05 us to 2.56 us, at 30.0 ms</title>"), "{svg}");
    }
}
