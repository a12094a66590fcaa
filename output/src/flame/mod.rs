//! Writes flame graphs, in the formats that their files' endings ask for.

mod differential;
mod pprof;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use prof_core::report::{FlameGraph, Measure};
use prof_core::stack::{Frame, FrameKind};

use super::destination::Destination;
use super::{harmless, note, stream};
pub use differential::Differential;

/// Narrower frames are left out of a picture.
const NARROWEST_PERCENT: f64 = 0.05;
const TALLEST_UPRIGHT: usize = 55;

#[derive(Clone, Copy)]
enum Format {
    Folded,
    Svg,
    Pprof,
}

/// The files of one flame graph.
pub(super) struct FlameFiles {
    pub(super) path: PathBuf,
    files: Vec<(Format, Destination)>,
}

impl FlameFiles {
    pub(super) fn open(path: &Path, report: &Destination) -> Result<Self> {
        let endings =
            [(".folded", Format::Folded), (".svg", Format::Svg), (".pb.gz", Format::Pprof)];
        let name = path.to_string_lossy().to_lowercase();
        let files: Vec<_> = match endings.iter().find(|(ending, _)| name.ends_with(ending)) {
            Some((_, format)) => vec![(*format, Destination::open(Some(path))?)],
            None if stream::is_stream(path) => {
                vec![(Format::Folded, Destination::open(Some(path))?)]
            }
            None => {
                let with_ending = |&(ending, format): &(&str, Format)| {
                    let path = OsString::from_iter([path.as_os_str(), ending.as_ref()]);
                    Ok((format, Destination::open(Some(path.as_ref()))?))
                };
                endings[..2].iter().map(with_ending).collect::<Result<_>>()?
            }
        };
        ensure!(
            !files.iter().any(|(_, file)| file.is_same_file(report)),
            "the report and the flame graph cannot both go to {report}"
        );
        Ok(Self { path: path.into(), files })
    }

    pub(super) fn write(self, graph: &FlameGraph) -> Result<()> {
        if graph.stacks.is_empty() {
            note(&format!("there is no stack to draw, so {:?} was not written", self.path));
            return Ok(());
        }
        for (format, mut file) in self.files {
            let bytes = match format {
                Format::Folded => Ok(folded(graph).into_bytes()),
                Format::Svg => svg(graph),
                Format::Pprof => pprof::encode(graph),
            };
            bytes
                .and_then(|bytes| stream::unless_closed(file.write_all(&bytes)))
                .with_context(|| format!("cannot write to {file}"))?;
        }
        Ok(())
    }
}

/// A name that the folded format cannot take for anything else: a separator, a comment, or a
/// second weight.
fn folded_name(frame: &Frame) -> String {
    let mut name = harmless(&Frame::label(frame.name.trim(), frame.file(), frame.line()))
        .replace(';', ":")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    if let Some(space) = name.rfind(' ').filter(|space| is_number(&name[space + 1..])) {
        name.replace_range(space..=space, "_");
    }
    let prefix = if name.is_empty() || name.starts_with('#') { "_" } else { "" };
    format!("{prefix}{name}{}", if frame.kernel { "_[k]" } else { "" })
}

pub(super) fn folded(graph: &FlameGraph) -> String {
    let line = |(frames, weight): &(Vec<Frame>, u64)| {
        format!("{} {weight}\n", frames.iter().map(folded_name).collect::<Vec<_>>().join(";"))
    };
    graph.stacks.iter().map(line).collect()
}

fn svg(graph: &FlameGraph) -> std::io::Result<Vec<u8>> {
    let title = graph.measure.title();
    let unit = if graph.measure.is_duration() { "us" } else { graph.measure.name() };
    let mut colors = PaletteMap::default();
    for frame in graph.stacks.iter().flat_map(|(frames, _)| frames) {
        colors.insert(folded_name(frame), color(frame, graph.measure));
    }
    colors.insert("", color(&Frame::marker("[all]"), graph.measure));
    let mut options = Options::default();
    options.min_width = NARROWEST_PERCENT;
    // A browser shows the top first, which in a tall graph is nearly empty.
    if graph.stacks.iter().any(|(frames, _)| frames.len() > TALLEST_UPRIGHT) {
        options.direction = Direction::Inverted;
    }
    options.title = title.into();
    options.subtitle = Some("kernel frames are orange; grey ones are not functions".into());
    options.count_name = unit.into();
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut colors);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, folded(graph).lines(), &mut svg).map(|()| svg)
}

/// The shade follows the name, so that a function looks the same in every graph.
fn color(frame: &Frame, measure: Measure) -> Color {
    let shade =
        frame.name.bytes().fold(0u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte)) % 40;
    let (r, g, b) = match measure {
        _ if frame.kind == FrameKind::Marker => (175, 175, 175),
        _ if frame.kernel => (215, 150, 60),
        Measure::Samples => (215, 100, 90),
        _ => (110, 155, 215),
    };
    Color { r: r + shade, g: g + shade, b: b + shade }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn graph() -> FlameGraph {
        let hostile = ["# x\n\x1b;<b>\"&", "worker 1"].map(Frame::user).to_vec();
        let plain =
            vec![Frame::user("app"), Frame::user("main"), Frame::new("schedule".into(), true)];
        FlameGraph {
            path: PathBuf::new(),
            measure: Measure::Waiting,
            stacks: vec![(hostile, 250), (plain, 750)],
        }
    }

    #[test]
    fn names_stay_text_in_folded_stacks() {
        assert_eq!(
            folded(&graph()),
            "_# x\\n\\x1b:<b>\"&;worker_1 250\napp;main;schedule_[k] 750\n"
        );
    }

    #[test]
    fn names_stay_text_in_svg() {
        let svg = String::from_utf8(svg(&graph()).unwrap()).unwrap();
        assert!(
            svg.contains(":&lt;b&gt;&quot;&amp; (250 us, 25.00%)")
                && svg.contains("schedule (750 us, 75.00%)")
        );
        assert!(!svg.contains("<b>") && !svg.contains('\x1b'));
    }
}
