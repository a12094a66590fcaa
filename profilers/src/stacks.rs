//! What profilers that show stacks have in common: the options, the JSON fields, and the sums.

use std::hash::Hash;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use prof_core::report::{FlameGraph, Measure, Report};
use prof_core::stack::{Frame, Frames, Stack, StackNeeds};
use prof_core::{Comm, Context, Filter, Setup, State};
use rustc_hash::FxHashMap;

/// A sum keeps this many different stacks apart. The rest go under [`OTHERS`].
const MAX_STACKS: usize = 100_000;
pub(crate) const NO_STACK: &str = "[no stack]";
pub(crate) const OTHERS: &str = "[other stacks]";

// A doc comment here would replace each profiler's own help.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct StackOptions {
    /// Take call stacks. Each of the options below implies this
    #[arg(short = 'g', long, help_heading = "Stacks")]
    pub(crate) call_graph: bool,

    /// Include user frames (the default)
    #[arg(long, overrides_with = "no_user_callchain", help_heading = "Stacks")]
    user_callchain: bool,

    /// Leave user frames out
    #[arg(long, conflicts_with = "no_kernel_callchain", help_heading = "Stacks")]
    no_user_callchain: bool,

    /// Include kernel frames (the default)
    #[arg(long, overrides_with = "no_kernel_callchain", help_heading = "Stacks")]
    kernel_callchain: bool,

    /// Leave kernel frames out
    #[arg(long, help_heading = "Stacks")]
    no_kernel_callchain: bool,

    /// Accepted for compatibility with perf-prof. Python's frames come without it, where prof can take them
    #[arg(long, hide = true)]
    python_callchain: bool,

    /// Give native frames their files and lines, from DWARF, and keep lines apart in flame graphs and profiles
    #[arg(long, help_heading = "Stacks")]
    pub(crate) lines: bool,

    /// Write a flame graph to FILE.svg, FILE.folded or FILE.pb.gz (pprof). Any other name writes both the .svg and the .folded file. A pipe or a device gets folded text, and '' prints that in place of the report
    #[arg(long, value_name = "FILE", help_heading = "Stacks", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub(crate) flame_graph: Option<PathBuf>,
}

impl StackOptions {
    pub(crate) fn wanted(&self) -> bool {
        let parts = [
            self.user_callchain,
            self.no_user_callchain,
            self.kernel_callchain,
            self.no_kernel_callchain,
            self.python_callchain,
            self.lines,
        ];
        self.call_graph || parts.contains(&true) || self.flame_graph.is_some()
    }

    /// A filter that says no more than which parts the stacks of traced events have.
    pub(crate) fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.stacks = self.parts();
        filter
    }

    /// Needs that say which parts stacks have, and not yet when to take any.
    pub(crate) fn parts(&self) -> StackNeeds {
        let mut needs = StackNeeds::default();
        (needs.user, needs.kernel) = (!self.no_user_callchain, !self.no_kernel_callchain);
        needs.lines = self.lines;
        needs
    }
}

/// The frames of a stack, or one that says that there was none.
pub(crate) fn frames_or_placeholder(stack: Option<&Stack>, context: &mut Context) -> Frames {
    let frames = stack.map(|stack| context.frames(stack)).filter(|frames| !frames.is_empty());
    frames.unwrap_or_else(|| [Frame::marker(NO_STACK)].into())
}

/// The same sums, once the frames in their keys have had their last chance of a name.
pub(crate) fn named_late<K: Hash + Eq, V: Default>(
    sums: FxHashMap<K, V>,
    rename: impl FnMut(K) -> K,
    mut add: impl FnMut(&mut V, V),
) -> FxHashMap<K, V> {
    let (keys, values): (Vec<_>, Vec<_>) = sums.into_iter().unzip();
    let mut merged = FxHashMap::<K, V>::default();
    for (key, value) in keys.into_iter().map(rename).zip(values) {
        add(merged.entry(key).or_default(), value);
    }
    merged
}

/// The sum for `key`, or for `others()` once there are too many.
pub(crate) fn bounded<K: Hash + Eq, V: Default>(
    sums: &mut FxHashMap<K, V>,
    key: K,
    others: impl FnOnce() -> K,
) -> &mut V {
    let has_room = sums.len() < MAX_STACKS || sums.contains_key(&key);
    sums.entry(if has_room { key } else { others() }).or_default()
}

/// The frame that ends a wait's stack where it would pass for something else.
pub(crate) fn state_frame(state: State) -> Frame {
    match state {
        State::RunDelay => Frame::marker("[run delay]"),
        _ => Frame::marker(format!("[blocked {}]", state.letters())),
    }
}

/// The sums for a flame graph.
pub(crate) struct Flame {
    path: PathBuf,
    measure: Measure,
    has_lines: bool,
    /// Outermost frame first. Time is kept in nanoseconds, so that short waits add up.
    sums: FxHashMap<Vec<Frame>, u64>,
}

impl Flame {
    /// Announces the flame graph, if the options ask for one.
    pub(crate) fn plan(
        options: &StackOptions,
        measure: Measure,
        setup: &mut Setup,
    ) -> Option<Self> {
        let path = options.flame_graph.clone().filter(|_| !setup.is_producer())?;
        setup.report(Report::FlameGraphAhead(path.clone()));
        Some(Self { path, measure, has_lines: options.lines, sums: FxHashMap::default() })
    }

    /// Adds a thread's stack, with `above` on top of it.
    pub(crate) fn add(
        &mut self,
        comm: Comm,
        frames: &[Frame],
        above: impl IntoIterator<Item = Frame>,
        weight: u64,
    ) {
        let mut stack = vec![Frame::function(comm.text())];
        let all = frames.iter().rev().cloned().chain(above);
        stack.extend(all.map(|frame| if self.has_lines { frame } else { frame.without_line() }));
        let sum = bounded(&mut self.sums, stack, || vec![Frame::marker(OTHERS)]);
        *sum = sum.saturating_add(weight);
    }

    /// Makes the weights add up to `total`, each within one of its exact share.
    pub(crate) fn scale_to(&mut self, total: u64) {
        let whole = self.sums.values().map(|weight| u128::from(*weight)).sum::<u128>().max(1);
        let mut sums: Vec<_> = self.sums.iter_mut().collect();
        sums.sort();
        let (mut so_far, mut given) = (0, 0);
        for (_, weight) in sums {
            so_far += u128::from(*weight);
            let due = ((so_far * u128::from(total) + whole / 2) / whole) as u64;
            *weight = due - std::mem::replace(&mut given, due);
        }
    }

    /// Takes what it has so far, if it is printed in place of each window's report.
    pub(crate) fn take_window(&mut self) -> Option<Self> {
        let is_printed = self.path.as_os_str().is_empty();
        is_printed.then(|| Self {
            path: PathBuf::new(),
            sums: std::mem::take(&mut self.sums),
            ..*self
        })
    }

    /// Reports the flame graph, if there is one and the run took place.
    pub(crate) fn finish(flame: Option<Self>, context: &mut Context) {
        let Some(Self { path, measure, sums, .. }) = flame.filter(|_| context.has_run()) else {
            return;
        };
        let rename = |stack: Vec<Frame>| {
            stack.iter().map(|frame| context.named_late(frame)).collect::<Vec<_>>()
        };
        let sums = named_late(sums, rename, |sum: &mut u64, more| *sum = sum.saturating_add(more));
        let unit = if measure.is_duration() { 1_000 } else { 1 };
        let rounded = sums.into_iter().map(|(stack, weight)| (stack, (weight + unit / 2) / unit));
        let mut stacks: Vec<_> = rounded.filter(|(_, weight)| *weight > 0).collect();
        stacks.sort();
        context.report(Report::FlameGraph(FlameGraph { path, measure, stacks }));
    }
}
