//! Sends a run's reports through a format to their destination.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use prof_core::report::{Output, Report};
use prof_core::{Counters, Nanos};

use crate::console::note;
use crate::destination::Destination;
use crate::flame::FlameFiles;
use crate::format::Format;
use crate::histogram::Histograms;
use crate::lines::WholeLines;
use crate::loss::Losses;
use crate::renderer::{Out, Renderer, RunEnd};
use crate::stamps::Stamps;
use crate::text::TextWriter;
use crate::{flame, heatmap, stream};

/// Writes a run's reports, its flame graphs and its warning about lost events.
pub struct Printer {
    out: Out,
    /// `None` if reports are not to be written.
    renderer: Option<Box<dyn Renderer>>,
    /// `None` without `--histogram`.
    histograms: Option<Histograms>,
    losses: Losses,
    /// Without one, the warning about losses is a note.
    has_report: bool,
    /// The first write that failed. Nothing is written after it.
    pub(crate) failure: Option<io::Error>,
    flames: Vec<FlameFiles>,
    heatmap: Option<Destination>,
    /// For the stacks that take the place of the report.
    stamps: Option<Stamps>,
    /// The end of the latest window, if the run has several.
    window_end: Option<Nanos>,
    flame_failure: Option<anyhow::Error>,
}

impl Printer {
    /// Writes to a file, or without one to standard output.
    pub fn open(path: Option<&Path>, format: Format, stamps: Stamps) -> Result<Self> {
        let losses = Losses::new(stamps.is_of_file);
        let (renderer, stamps) = (Some(format.renderer(stamps.clone())), Some(stamps));
        Ok(Self {
            has_report: true,
            stamps,
            ..Self::new(Destination::open(path)?, renderer, losses)
        })
    }

    /// Has each window's text replace that of the one before, and fit the terminal.
    #[must_use]
    pub fn redrawing(self) -> Self {
        let Some(mut text) = self.stamps.clone().map(TextWriter::new) else { return self };
        text.redraws = true;
        Self { renderer: Some(Box::new(text)), ..self }
    }

    /// The run has several windows, so stacks that are printed start with their window's time.
    pub fn expect_windows(&mut self) {
        self.window_end = Some(Nanos(0));
    }

    /// For a run whose result is a file. Its few reports go to stderr as text.
    pub fn on_stderr(stamps: Stamps) -> Result<Self> {
        let losses = Losses::new(stamps.is_of_file);
        let mut text = TextWriter::new(stamps);
        text.must_say_something = false;
        Ok(Self::new(Destination::stream(io::stderr())?, Some(Box::new(text)), losses))
    }

    /// Writes no reports. The warning about lost events becomes a note at the end.
    pub fn silent() -> Result<Self> {
        Ok(Self::new(Destination::stream(io::stderr())?, None, Losses::default()))
    }

    /// Also shows each distribution as a histogram.
    #[must_use]
    pub fn with_histograms(self, wanted: bool) -> Self {
        Self { histograms: wanted.then(Histograms::default), ..self }
    }

    fn new(destination: Destination, renderer: Option<Box<dyn Renderer>>, losses: Losses) -> Self {
        let unbroken = destination.longest_unbroken_write();
        let out = WholeLines::new(destination, unbroken);
        Self {
            out,
            renderer,
            histograms: None,
            losses,
            has_report: false,
            failure: None,
            flames: Vec::new(),
            heatmap: None,
            stamps: None,
            window_end: None,
            flame_failure: None,
        }
    }

    /// The window that ends at `now` is thrown away.
    pub fn discard_window(&mut self, now: Nanos) {
        self.losses.discard(now);
        if !self.flames.is_empty() {
            note("reset does not empty the flame graph, which covers the whole run");
        }
    }

    /// Stops writing, as if the reader had gone. That ends the run.
    pub fn close(&mut self) {
        self.failure.get_or_insert(io::ErrorKind::BrokenPipe.into());
    }

    /// Fails if a picture's file could not be opened or written.
    pub fn check_flames(&mut self) -> Result<()> {
        self.flame_failure.take().map_or(Ok(()), Err)
    }

    fn handle_picture(&mut self, report: &Report) -> Result<()> {
        match report {
            Report::Heading(window, _) => self.window_end = self.window_end.and(Some(window.end)),
            Report::HeatmapAhead(path) => {
                self.heatmap = Some(heatmap::open(path, &self.out.inner)?)
            }
            Report::Heatmap(map) => {
                self.flush();
                let in_cycles = self.stamps.as_ref().is_some_and(|stamps| stamps.in_cycles);
                self.heatmap.take().map_or(Ok(()), |file| heatmap::write(file, map, in_cycles))?;
            }
            // With no name, the folded stacks take the place of the report.
            Report::FlameGraphAhead(path) if path.as_os_str().is_empty() => {
                (self.renderer, self.has_report) = (None, false)
            }
            Report::FlameGraph(graph) if graph.path.as_os_str().is_empty() => {
                let time =
                    self.stamps.as_mut().zip(self.window_end).map(|(stamps, end)| stamps.line(end));
                let root = time.map_or(String::new(), |time| time.replace(' ', ";") + ";");
                let written = flame::folded(graph)
                    .lines()
                    .try_for_each(|line| writeln!(self.out, "{root}{line}"));
                self.failure = self.failure.take().or(written.err());
            }
            Report::FlameGraphAhead(path) => {
                self.flames.push(FlameFiles::open(path, &self.out.inner)?)
            }
            Report::FlameGraph(graph) => {
                // The two may share a stream.
                self.flush();
                if let Some(files) =
                    self.flames.extract_if(.., |files| files.path == graph.path).next()
                {
                    files.write(graph)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes out what has been rendered. Returns whether the output still accepts more.
    pub fn flush(&mut self) -> bool {
        self.render(|renderer, out| renderer.flush(out));
        if self.failure.is_none() {
            self.failure = self.out.flush().err();
        }
        self.failure.is_none()
    }

    /// Writes the last line. A reader that has gone away is no error.
    pub fn finish(&mut self, backend: &str, counters: &Counters) -> Result<()> {
        for note in self.histograms.take().iter().flat_map(Histograms::notes) {
            self.print(&Report::Note(note.into()));
        }
        let mut warning = self.losses.of_run();
        if let Some(warning) = warning.take_if(|_| !self.has_report) {
            self.print(&Report::Note(warning.text));
        }
        self.render(|renderer, out| renderer.finish(out, RunEnd { backend, counters, warning }));
        self.flush();
        match self.failure.take() {
            Some(error) if !stream::is_closed(&error) => {
                Err(error).with_context(|| format!("cannot write to {}", self.out.inner))
            }
            _ => self.check_flames(),
        }
    }

    fn render(&mut self, write: impl FnOnce(&mut dyn Renderer, &mut Out) -> io::Result<()>) {
        if let Some(renderer) = self.renderer.as_mut().filter(|_| self.failure.is_none()) {
            self.failure = write(&mut **renderer, &mut self.out).err();
        }
    }

    /// Takes one report. A failure shows in [`flush`](Self::flush) and [`finish`](Self::finish).
    pub fn print(&mut self, report: &Report) {
        if let Report::Note(text) = report {
            // Keeps the two streams in order on a terminal.
            if self.flush() {
                note(text);
            }
            return;
        }
        if let Err(error) = self.handle_picture(report) {
            self.flame_failure.get_or_insert(error);
        }
        let warning = self.losses.take(report).filter(|_| self.has_report);
        let histogram = self.histograms.as_mut().and_then(|all| all.take(report));
        self.render(|renderer, out| {
            match histogram {
                Some((row, bins)) => renderer.write_with_histogram(out, row, &bins)?,
                None => renderer.write(out, report)?,
            }
            warning.map_or(Ok(()), |warning| renderer.warn(out, &warning))
        });
    }
}

impl Output for Printer {
    fn report(&mut self, report: Report) {
        self.print(&report);
    }
}
