//! The table of functions: what each has used itself, and with all that it called.

use std::cmp::Reverse;

use prof_core::report::{Column, Report, Row, RowType};
use prof_core::stack::Frame;
use prof_core::{Context, Nanos, Outcome, Window};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Options;
use crate::folding;
use crate::stacks::{OTHERS, bounded, named_late};

/// Text lists this many functions by their own time, and as many again by their total.
const LISTED: usize = 15;

const SELF: Column = Column::percent("self_percent").titled("self(%)");
const TOTAL: Column = Column::percent("total_percent").titled("total(%)");
const SAMPLES: Column = Column::count("self_samples").titled("samples");
const TOTAL_SAMPLES: Column = Column::count("total_samples");
const KERNEL: Column = Column::flag("kernel", "[k]").shown();
const FUNCTION: Column = Column::label("function").titled("function");
const SOURCE: Column = Column::label("source").titled("source").optional();
const FILE: Column = Column::label("file");
const LINE: Column = Column::count("line");
static FLAT: RowType = RowType::table(
    "function",
    &[SELF, SAMPLES, KERNEL, FUNCTION, SOURCE, FILE, LINE, Column::WINDOW],
);
static WITH_CALLERS: RowType = RowType::table(
    "function",
    &[SELF, TOTAL, SAMPLES, TOTAL_SAMPLES, KERNEL, FUNCTION, SOURCE, FILE, LINE, Column::WINDOW],
);
static WALL: RowType = RowType::table(
    "function",
    &[
        SELF,
        TOTAL,
        Column::count("self_samples"),
        TOTAL_SAMPLES,
        Column::duration("self_ns"),
        Column::duration("total_ns").titled("total"),
        Column::duration("off_cpu_ns").titled("off-cpu"),
        KERNEL,
        FUNCTION,
        SOURCE,
        FILE,
        LINE,
        Column::WINDOW,
    ],
);

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub(super) samples: u64,
    /// The sum of their periods. On cycles those differ, since the kernel retunes them to keep the rate.
    pub(super) periods: u64,
    pub(super) off_cpu: Nanos,
}

impl Weight {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.periods = self.periods.saturating_add(other.periods);
        self.off_cpu += other.off_cpu;
    }

    fn at_most(self, whole: Self) -> Self {
        Self {
            samples: self.samples.min(whole.samples),
            periods: self.periods.min(whole.periods),
            off_cpu: self.off_cpu.min(whole.off_cpu),
        }
    }

    /// What shares are made of.
    pub(super) fn amount(self, options: &Options) -> u64 {
        if options.wall { self.time(options.hertz()).0 } else { self.periods }
    }

    pub(super) fn time(self, hertz: u32) -> Nanos {
        Nanos((u128::from(self.samples) * 1_000_000_000 / u128::from(hertz)) as u64) + self.off_cpu
    }
}

#[derive(Default)]
struct Function {
    own: Weight,
    total: Weight,
    /// The latest stack that it was counted for, so that recursion counts once.
    counted_for: u64,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    function: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// Those two, as text shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    kernel: bool,
    self_samples: u64,
    self_percent: f64,
    #[serde(flatten)]
    totals: Option<Totals>,
    #[serde(flatten)]
    times: Option<Times>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Serialize)]
struct Totals {
    total_samples: u64,
    total_percent: f64,
}

#[derive(Serialize)]
struct Times {
    self_ns: Nanos,
    total_ns: Nanos,
    off_cpu_ns: Nanos,
}

#[derive(Default)]
pub(super) struct Functions {
    all: FxHashMap<Frame, Function>,
    pub(super) in_window: Weight,
    /// Since the run began.
    pub(super) stacks_seen: u64,
}

impl Functions {
    /// Takes the frames innermost first.
    pub(super) fn count<'a>(
        &mut self,
        frames: impl Iterator<Item = &'a Frame>,
        weight: Weight,
        options: &Options,
    ) {
        self.stacks_seen += 1;
        self.in_window.add(weight);
        for (depth, frame) in frames.enumerate() {
            let frame = if options.stacks.lines { frame.clone() } else { frame.without_line() };
            let function = bounded(&mut self.all, frame, || Frame::marker(OTHERS));
            if depth == 0 {
                function.own.add(weight);
            }
            if std::mem::replace(&mut function.counted_for, self.stacks_seen) != self.stacks_seen {
                function.total.add(weight);
            }
        }
    }

    /// Reports the window's table, and starts the next.
    pub(super) fn report(
        &mut self,
        window: Window,
        options: &Options,
        context: &mut Context,
    ) -> Outcome {
        let (hertz, wall, whole) =
            (options.hertz(), options.wall, std::mem::take(&mut self.in_window));
        let rename = |frame| context.named_late(&frame);
        let functions =
            named_late(std::mem::take(&mut self.all), rename, |sum: &mut Function, more| {
                sum.own.add(more.own);
                sum.total.add(more.total);
                // One stack can have had several of its addresses.
                sum.total = sum.total.at_most(whole);
            });
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.sort_by(|a, b| a.0.cmp(&b.0));
        let amount = |weight: Weight| weight.amount(options);
        functions
            .sort_by_key(|(_, function)| Reverse((amount(function.own), amount(function.total))));
        // The kernel's entry points are under everything, and would crowd out the program's own.
        // So would whatever starts a thread or runs an interpreter.
        let is_caller = |index: &usize| {
            let frame = &functions[*index].0;
            let is_unnamed_library =
                frame.function_name().is_none() && folding::is_in_c_library(frame);
            (!frame.kernel || options.exclude_user)
                && !folding::says_nothing(frame)
                && !is_unnamed_library
        };
        let mut by_total: Vec<usize> = (0..functions.len()).filter(is_caller).collect();
        by_total.sort_by_key(|index| Reverse(amount(functions[*index].1.total)));
        by_total.truncate(LISTED);

        let callers = options.stacks.wanted();
        let row_type = if wall {
            &WALL
        } else if callers {
            &WITH_CALLERS
        } else {
            &FLAT
        };
        let percent = |weight: Weight| 100.0 * amount(weight) as f64 / amount(whole) as f64;
        for (index, (frame, Function { own, total, .. })) in functions.iter().enumerate() {
            let row = FunctionRow {
                function: &frame.name,
                file: frame.file(),
                line: frame.line(),
                source: frame
                    .file()
                    .and_then(|file| file.rsplit('/').next())
                    .map(|file| frame.line().map_or(file.into(), |line| format!("{file}:{line}"))),
                kernel: frame.kernel,
                self_samples: own.samples,
                self_percent: percent(*own),
                totals: callers.then(|| Totals {
                    total_samples: total.samples,
                    total_percent: percent(*total),
                }),
                times: wall.then(|| Times {
                    self_ns: own.time(hertz),
                    total_ns: total.time(hertz),
                    off_cpu_ns: total.off_cpu,
                }),
                window,
            };
            let is_listed =
                index < LISTED && own.time(hertz) > Nanos(0) || by_total.contains(&index);
            context.report(Report::Row(Row::of(row_type, &row)?.shown_in_text(is_listed)));
        }
        Ok(())
    }
}
