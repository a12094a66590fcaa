//! A still picture. Each column of pixels shows the shares of its time, so the file's size does
//! not depend on the number of stays.

use std::collections::BTreeMap;
use std::io::{self, Write};

use prof_core::{Cpu, Nanos, State, Window};

use super::picture::{LaneSpan, OUTSIDE, Picture, STATES};
use super::spans::{Span, Spans};

const LEFT: usize = 170;
const COLUMNS: usize = 900;
const WIDTH: usize = LEFT + COLUMNS + 30;
const TOP: usize = 56;
const BAR: usize = 18;
const ROW: usize = 22;
const SECTION: usize = 10;
const LETTER: usize = 7;

pub(crate) fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

#[derive(Clone, Copy)]
struct Scale(Window);

impl Scale {
    fn x(self, time: Nanos) -> f64 {
        let share = (time - self.0.start).0 as f64 / (self.0.end - self.0.start).0 as f64;
        share.min(1.0) * COLUMNS as f64
    }

    /// Each column that a span touches, and how much of it.
    fn cover(self, span: &Span) -> impl Iterator<Item = (usize, f64)> {
        let (left, right) = (self.x(span.start), self.x(span.end));
        let columns = left as usize..(right.ceil() as usize).min(COLUMNS);
        columns
            .map(move |column| (column, right.min(column as f64 + 1.0) - left.max(column as f64)))
    }
}

/// A share's height. The least bit of time gets a pixel.
fn height(share: f64) -> usize {
    if share > 1e-9 { ((share * BAR as f64).round() as usize).clamp(1, BAR) } else { 0 }
}

/// Each run of equal columns: its left edge, width and content.
fn runs<T: PartialEq>(columns: &[T]) -> impl Iterator<Item = (usize, usize, &T)> {
    columns.chunk_by(|a, b| a == b).scan(LEFT, |left, run| {
        *left += run.len();
        Some((*left - run.len(), run.len(), &run[0]))
    })
}

pub(super) fn write(out: &mut impl Write, picture: &Picture, top: &[usize]) -> io::Result<()> {
    let scale = Scale(picture.window());
    let cpus = cpu_columns(picture, scale);
    let threads_top = TOP + cpus.len() * ROW + SECTION;
    let requests_top = threads_top + top.len() * ROW;
    let bottom = requests_top + usize::from(!picture.requests.is_empty()) * ROW;
    let waterfall_rows: usize = picture.requests.iter().map(|one| one.causes().len() + 2).sum();
    let height = bottom + 58 + waterfall_rows * ROW;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">
<defs><pattern id="gap" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="2" height="6" fill="#444" opacity="0.55"/></pattern></defs>
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="20" font-size="14">{}</text>"##,
        picture.caption(top.len())
    )?;
    write_axis(out, picture, scale, bottom)?;
    let label = |out: &mut dyn Write, y: usize, text: &str| {
        writeln!(
            out,
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            LEFT - 8,
            y + 13,
            escaped(text)
        )
    };
    for ((cpu, columns), y) in cpus.iter().zip((TOP..).step_by(ROW)) {
        label(out, y, &format!("CPU {cpu}"))?;
        write_cpu(out, picture, columns, y)?;
    }
    for (lane, y) in top.iter().map(|lane| &picture.lanes[*lane]).zip((threads_top..).step_by(ROW))
    {
        label(out, y, &lane.label())?;
        write_thread(out, picture, &lane.spans, scale, y)?;
    }
    if !picture.requests.is_empty() {
        label(out, requests_top, "slowest requests")?;
        write_requests(out, picture, requests_top, bottom + 58)?;
    }
    let mut hidden = [false; COLUMNS];
    for gap in &picture.gaps {
        let left = (scale.x(gap.start) as usize).min(COLUMNS - 1);
        hidden[left..(scale.x(gap.end).ceil() as usize).clamp(left + 1, COLUMNS)].fill(true);
    }
    for (x, width, _) in runs(&hidden).filter(|(.., is_hidden)| **is_hidden) {
        writeln!(
            out,
            r#"<rect class="gap" x="{x}" y="{TOP}" width="{width}" height="{}" fill="url(#gap)"/>"#,
            bottom - TOP
        )?;
    }
    write_legend(out, picture, top, bottom + 12)?;
    writeln!(out, "</svg>")
}

fn write_axis(
    out: &mut impl Write,
    picture: &Picture,
    scale: Scale,
    bottom: usize,
) -> io::Result<()> {
    let Nanos(length) = scale.0.end - scale.0.start;
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let most_ticks = if picture.in_cycles { 6 } else { 10 };
    let step = steps.into_iter().find(|step| length / step <= most_ticks).unwrap_or(length);
    for offset in (0..=length / step).map(|tick| tick * step) {
        let x = LEFT + scale.x(scale.0.start + Nanos(offset)) as usize;
        writeln!(
            out,
            r##"<path d="M{x}.5 {}V{bottom}" stroke="#ddd"/><text x="{x}" y="{}" text-anchor="middle" fill="#555">{}</text>"##,
            TOP - 6,
            TOP - 10,
            picture.length(offset, length)
        )?;
    }
    Ok(())
}

/// For the threads in scope, and for the others: their share of the time, that of their longest
/// run, and its lane.
type CpuColumn = [(f64, f64, usize); 2];

/// For each CPU on which anything ran.
fn cpu_columns(picture: &Picture, scale: Scale) -> BTreeMap<Cpu, Vec<CpuColumn>> {
    let mut cpus = BTreeMap::new();
    for LaneSpan { lane, span, .. } in picture.in_order(|one| one.span.state == State::Running) {
        let columns = cpus.entry(span.cpu).or_insert_with(|| vec![CpuColumn::default(); COLUMNS]);
        let layer = usize::from(!picture.lanes[lane].is_in_scope());
        for (column, share) in scale.cover(&span) {
            let (busy, longest, owner) = &mut columns[column][layer];
            *busy += share;
            if share > *longest {
                (*longest, *owner) = (share, lane);
            }
        }
    }
    cpus
}

/// A column has a bar for the threads in scope, and one for the others on top of it. Each has the
/// colour of its longest run, and a height for its share of the time.
fn write_cpu(
    out: &mut impl Write,
    picture: &Picture,
    columns: &[CpuColumn],
    y: usize,
) -> io::Result<()> {
    let bars = |&[(own, _, owner), (others, _, other)]: &CpuColumn| {
        let (own, busy) = (height(own), height(own + others));
        let grey = if others > 1e-9 { (busy - own).max(1).min(BAR - own) } else { 0 };
        [(0, own, owner), (own, grey, other)]
    };
    for layer in 0..2 {
        let columns: Vec<_> = columns.iter().map(|column| bars(column)[layer]).collect();
        for (x, width, &(base, height, owner)) in runs(&columns).filter(|(.., bar)| bar.1 > 0) {
            let (lane, top) = (&picture.lanes[owner], y + BAR - base - height);
            let (label, colour) = (lane.label(), lane.colour());
            let title = escaped(&label);
            writeln!(
                out,
                r#"<rect x="{x}" y="{top}" width="{width}" height="{height}" fill="{colour}"><title>{title}</title></rect>"#
            )?;
            let fits = |text: &String| height == BAR && width > LETTER * text.chars().count();
            if let Some(text) = [label, lane.name()].into_iter().find(fits) {
                let (x, y, text) = (x + 3, y + 13, escaped(&text));
                writeln!(out, r#"<text x="{x}" y="{y}" font-size="11">{text}</text>"#)?;
            }
        }
    }
    Ok(())
}

fn write_thread(
    out: &mut impl Write,
    picture: &Picture,
    spans: &Spans,
    scale: Scale,
    y: usize,
) -> io::Result<()> {
    let mut columns = vec![[0.0; STATES.len()]; COLUMNS];
    for span in spans.iter() {
        let shade = picture.shade(&span);
        scale.cover(&span).for_each(|(column, share)| columns[column][shade] += share);
    }
    let columns: Vec<_> = columns.iter().map(|shares| shares.map(height)).collect();
    let mut paths = STATES.map(|_| String::new());
    for (x, width, heights) in runs(&columns) {
        let mut room = BAR;
        for (path, height) in paths.iter_mut().zip(heights).filter(|(_, height)| **height > 0) {
            let height = room.min(*height);
            room -= height;
            *path += &format!("M{x} {}h{width}v{height}h-{width}z", y + room);
        }
    }
    let mut drawn = paths.iter().zip(STATES).filter(|(path, _)| !path.is_empty());
    drawn.try_for_each(|(path, (_, colour))| writeln!(out, r#"<path fill="{colour}" d="{path}"/>"#))
}

/// Marks each on the lane at `lane_y`, and draws it at its own scale from `y` on.
fn write_requests(
    out: &mut impl Write,
    picture: &Picture,
    lane_y: usize,
    mut y: usize,
) -> io::Result<()> {
    let bar = |out: &mut dyn Write, scale: Scale, span: Window, y: usize, fill: &str| {
        let (x, width) = (scale.x(span.start), scale.x(span.end) - scale.x(span.start));
        let (x, width) = (LEFT as f64 + x, width.max(1.0));
        writeln!(
            out,
            r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{BAR}" fill="{fill}"/>"#
        )
    };
    let text = |out: &mut dyn Write, x: usize, y: usize, words: &str| {
        writeln!(out, r#"<text x="{x}" y="{}">{}</text>"#, y + 13, escaped(words))
    };
    let run = Scale(picture.window());
    for (index, request) in picture.requests.iter().enumerate() {
        let span = request.span();
        bar(out, run, span, lane_y, "#c5b8e3")?;
        text(out, LEFT + run.x(span.start) as usize, lane_y, &(index + 1).to_string())?;
        text(out, 10, y + ROW, &request.title(index, picture))?;
        y += 2 * ROW;
        for cause in request.causes() {
            bar(out, Scale(span), span, y, "#f6f6f6")?;
            cause.spans().try_for_each(|part| bar(out, Scale(span), part, y, cause.colour()))?;
            text(out, LEFT + 6, y, &cause.label(picture))?;
            y += ROW;
        }
    }
    Ok(())
}

fn write_legend(
    out: &mut impl Write,
    picture: &Picture,
    top: &[usize],
    y: usize,
) -> io::Result<()> {
    let states = picture.shades(top).into_iter().map(|shade| STATES[shade]);
    let states = states.chain(picture.has_outsiders().then_some(OUTSIDE));
    let mut x = 10;
    for (name, fill) in
        states.chain((!picture.gaps.is_empty()).then_some(("events lost", "url(#gap)")))
    {
        writeln!(
            out,
            r#"<rect x="{x}" y="{y}" width="14" height="14" fill="{fill}"/><text x="{}" y="{}">{name}</text>"#,
            x + 19,
            y + 11
        )?;
        x += 30 + 6 * name.len() + 8;
    }
    let blank = "A CPU is blank while it is idle or nothing is known of it, and a thread while its state is unknown.";
    writeln!(out, r##"<text x="10" y="{}" fill="#555">{blank}</text>"##, y + 34)
}
