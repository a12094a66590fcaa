//! Reports as text or JSON.

use std::path::PathBuf;

use anyhow::Result;
use prof_core::Nanos;
use prof_core::report::Report;
use prof_output::{Format, Printer, ShownClock, Stamps, Timestamps};
use prof_sources::{Header, Input, host};

use crate::{End, Flow, Session, Sink, Start};

/// Where and how to write reports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReportsOptions {
    /// The file, if not standard output.
    pub path: Option<PathBuf>,
    /// Text or JSON.
    pub format: Format,
    /// How text shows times.
    pub timestamps: Timestamps,
    /// Whether each time in text is followed by the time since the line before.
    pub with_deltas: bool,
    /// Whether each distribution is also shown as a histogram.
    pub with_histograms: bool,
    /// The clock that monotonic times are shown by.
    pub clock: ShownClock,
    /// Whether each window's text replaces the one before, on a terminal.
    pub redraws: bool,
}

/// Writes reports as text or JSON, with their flame graphs and the warning about lost events.
/// Notes are left to [`Console`](super::Console).
pub struct Reports {
    printer: Printer,
    /// Whether the run's result goes elsewhere.
    is_aside: bool,
    has_started: bool,
}

impl Reports {
    /// Opens the output. An existing file is left as it is until there is something to write.
    pub fn open(session: &Session, options: &ReportsOptions) -> Result<Self> {
        let stamps = stamps(session, options.timestamps)
            .with_steps(options.with_deltas)
            .by_clock(options.clock);
        let printer = Printer::open(options.path.as_deref(), options.format, stamps)?
            .with_histograms(options.with_histograms);
        let printer = if options.redraws { printer.redrawing() } else { printer };
        Ok(Self { printer, is_aside: false, has_started: false })
    }

    /// For a run whose result is a file. The few reports that it has go to stderr, as text.
    pub fn on_stderr(session: &Session, timestamps: Timestamps) -> Result<Self> {
        let printer = Printer::on_stderr(stamps(session, timestamps))?;
        Ok(Self { printer, is_aside: true, has_started: false })
    }

    /// Prints no reports, only the warning about lost events, on stderr at the end.
    pub fn silent() -> Result<Self> {
        Ok(Self { printer: Printer::silent()?, is_aside: true, has_started: false })
    }
}

fn stamps(session: &Session, timestamps: Timestamps) -> Stamps {
    let file = session.input().map(Input::header);
    let wall_offset = file.map_or(Some(host::wall_offset()), |file| file.clock.wall_offset_ns);
    Stamps::of(timestamps, wall_offset, file.is_some_and(Header::is_in_cycles), file.is_some())
}

impl Sink for Reports {
    fn start(&mut self, start: &mut Start) -> Result<()> {
        if start.plan.interval.is_some() {
            self.printer.expect_windows();
        }
        self.has_started = true;
        Ok(())
    }

    fn report(&mut self, report: &Report) {
        if !matches!(report, Report::Note(_)) {
            self.printer.print(report);
        }
    }

    fn discard_window(&mut self, now: Nanos) {
        self.printer.discard_window(now);
    }

    fn flush(&mut self) -> Result<Flow> {
        // Later, a flame graph that fails must not cost the user the rest of the report.
        if !self.has_started {
            self.printer.check_flames()?;
        }
        Ok(if self.printer.flush() { Flow::Open } else { Flow::Closed })
    }

    fn finish(&mut self, end: &mut End) -> Result<()> {
        if self.is_aside && end.is_cut_short {
            self.printer.close();
        }
        self.printer.finish(&end.header.backend, &end.counters)
    }
}
