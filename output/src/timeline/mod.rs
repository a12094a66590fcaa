//! Draws who ran on each CPU and what each thread was doing, as SVG, HTML or a Perfetto trace.

mod html;
mod perfetto;
mod picture;
mod requests;
mod spans;
mod svg;

use std::io::{self, Write};
use std::path::Path;

pub use picture::{Chain, Lane, LaneSpan, Picture, Role};
pub use requests::Request;
pub use spans::{Span, Spans};
pub(crate) use svg::escaped;

/// The file format of a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum PictureFormat {
    /// A still picture
    Svg,
    /// A page to zoom and search
    Html,
    /// A trace for Perfetto
    #[value(name = "pftrace")]
    Perfetto,
}

impl PictureFormat {
    /// The format that a file's extension stands for. A pipe or a device gets SVG.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("svg") => Some(Self::Svg),
            Some("html" | "htm") => Some(Self::Html),
            Some("pftrace" | "perfetto-trace") => Some(Self::Perfetto),
            _ => crate::stream::is_stream(path).then_some(Self::Svg),
        }
    }
}

impl Picture {
    /// Writes the picture and returns its caption. The `lanes` busiest threads get a lane each,
    /// except in Perfetto, where all do.
    pub fn write(
        &self,
        out: &mut impl Write,
        format: PictureFormat,
        lanes: Option<usize>,
    ) -> io::Result<String> {
        let top = |default| self.top(lanes.unwrap_or(default));
        let shown = match format {
            PictureFormat::Svg => {
                let top = top(20);
                svg::write(out, self, &top).map(|()| top.len())
            }
            PictureFormat::Html => {
                let top = top(500);
                html::write(out, self, &top).map(|()| top.len())
            }
            PictureFormat::Perfetto => perfetto::write(out, self).map(|()| usize::MAX),
        };
        Ok(self.caption(shown?))
    }
}
