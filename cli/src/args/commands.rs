//! The options of the subcommands that are not profilers.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use globset::GlobMatcher;
use prof_core::select::EventList;
use prof_core::stay::StayStates;
use prof_core::{Follow, NameFilter, Nanos, Trigger};
use prof_output::Format;
use prof_output::timeline::PictureFormat;
use prof_session::show::{ShowOptions, TraceTime};
use prof_session::sinks::recording::{LongWait, RecordingOptions};
use prof_session::sinks::timeline::TimelineOptions;

use super::guard::TRIGGERS;
use super::values;

/// Record the scheduler's events, and any others, to a file that every profiler can read
#[derive(Debug, Args)]
#[command(after_long_help = "\
Examples:
  prof record -o build.prof -- make -j4              then: prof task-state --input build.prof
  prof record -o app.prof -g --than 1ms -p 1234      with the stacks of waits over 1 ms
  prof record -o why.prof -e why -p 1234 -d 10       with all that `prof why` needs
  prof record -o calls.prof -e syscalls -- ls        with all that `prof syscalls` needs
  prof record -o s.prof --last 5s --on 'blocked>1s'  the five seconds before each long stall")]
pub(super) struct RecordArgs {
    /// Also record these kernel events, or the events that these profilers need
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<EventList>,

    /// Record the stacks of waits, of their wakers, of samples and of the events in -e
    #[arg(short = 'g', long, conflicts_with = "input")]
    call_graph: bool,

    /// Leave user frames out of stacks
    #[arg(long, requires = "call_graph", conflicts_with = "no_kernel_callchain")]
    no_user_callchain: bool,

    /// Leave kernel frames out of stacks
    #[arg(long, requires = "call_graph")]
    no_kernel_callchain: bool,

    /// Give native frames their files and lines, from DWARF
    #[arg(long, conflicts_with = "input")]
    lines: bool,

    /// Also sample running threads this many times a second, for `prof profile`
    #[arg(short = 'F', long = "freq", value_name = "HZ", conflicts_with = "input", value_parser = clap::value_parser!(u32).range(1..=25_000))]
    hertz: Option<u32>,

    /// With -g, take stacks only for waits longer than this. With --last, write a file after each such wait
    #[arg(long, value_name = "TIME", value_parser = values::time_with_unit)]
    than: Option<Nanos>,

    /// Record what `prof why` needs, unless -e names `requests`, and follow wakers outside the scope this far [default with -e why: states]
    #[arg(long, value_enum, value_name = "DEPTH")]
    follow: Option<Follow>,

    /// Record what `prof why --goroutines` needs
    #[arg(long, conflicts_with = "input")]
    goroutines: bool,

    /// Keep only the last TIME, in memory. Write it on SIGUSR2, when --on fires, after a wait longer than --than, and at the end
    #[arg(long, value_name = "TIME", value_parser = values::duration, conflicts_with = "input")]
    last: Option<Nanos>,

    #[arg(long = "on", value_name = "TRIGGER", requires = "last", help = format!("Write a file after such a stall: {TRIGGERS}"))]
    triggers: Vec<Trigger>,

    /// Only threads with these names or globs fire a trigger
    #[arg(long, value_name = "NAMES", requires = "triggers")]
    filter: Option<NameFilter>,

    /// Write a file only after an uninterruptible (D) wait
    #[arg(short = 'D', long, requires_all = ["last", "than"])]
    uninterruptible: bool,

    /// Write a file after any long wait except a sleep (S)
    #[arg(long, requires_all = ["last", "than"], conflicts_with = "uninterruptible")]
    no_interruptible: bool,

    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
}

impl RecordArgs {
    pub(super) fn resolve(self) -> Result<RecordingOptions> {
        let Self { than, last, call_graph, .. } = self;
        ensure!(
            than.is_none() || call_graph || last.is_some(),
            "--than does nothing without -g or --last"
        );
        let states = match (self.uninterruptible, self.no_interruptible) {
            (true, _) => StayStates::Uninterruptible,
            (_, true) => StayStates::NotSleeping,
            _ => StayStates::All,
        };
        let mut options = RecordingOptions::default();
        (options.events, options.follow) = (self.events, self.follow);
        options.stacks_over = call_graph.then(|| than.unwrap_or_default());
        options.without_user_frames = self.no_user_callchain;
        options.without_kernel_frames = self.no_kernel_callchain;
        (options.with_lines, options.goroutines) = (self.lines, self.goroutines);
        options.sample_hz = self.hertz;
        (options.last, options.triggers, options.names) = (last, self.triggers, self.filter);
        options.dump_after = last.and(than).map(|than| LongWait::new(states, than));
        options.overwrite = self.overwrite;
        Ok(options)
    }
}

/// Print a trace's header, then each event with the microseconds since the one before
#[derive(Debug, Args)]
#[command(after_long_help = "\
Examples:
  prof show --input docs/example.prof -N 20
  prof show --input docs/example.prof -e 'switch_*' --filter victim -C 0 --from +10ms --to +60ms")]
pub(super) struct ShowArgs {
    /// Show only events with these names or globs. The part before the colon can be left out
    #[arg(short, long = "event", value_name = "NAMES", value_delimiter = ',', value_parser = values::glob)]
    events: Vec<GlobMatcher>,

    /// Show only threads with these names or globs
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// Start at this time: seconds on the trace's clock, or +TIME after its start
    #[arg(long, value_name = "TIME", value_parser = values::trace_time)]
    from: Option<TraceTime>,

    /// Stop at this time, which is written as for --from
    #[arg(long, value_name = "TIME", value_parser = values::trace_time)]
    to: Option<TraceTime>,
}

impl ShowArgs {
    pub(super) fn resolve(self) -> ShowOptions {
        let mut options = ShowOptions::default();
        (options.events, options.names) = (self.events, self.filter);
        (options.from, options.to) = (self.from, self.to);
        options
    }
}

/// Draw who ran on each CPU, and each busy thread's states, to FILE.svg, FILE.html or FILE.pftrace
#[derive(Debug, Args)]
#[command(after_long_help = "\
Examples:
  prof timeline -o build.html -- make -j4                  a page to zoom and search
  prof timeline -o example.svg --input docs/example.prof   a still picture
  prof timeline -o system.pftrace -d 2                     for Perfetto")]
pub(super) struct TimelineArgs {
    /// Give a lane to this many threads: those that ran or waited for a CPU the longest [default: 20, or 500 in HTML]
    #[arg(long, value_name = "COUNT")]
    top: Option<usize>,

    /// Draw only threads with these names or globs
    #[arg(long, value_name = "NAMES")]
    filter: Option<NameFilter>,

    /// Write this format, whatever the extension of -o is [default for a pipe or a device: svg]
    #[arg(long, value_enum, value_name = "FORM")]
    picture: Option<PictureFormat>,

    /// Take stacks, so that a wait's chain names functions
    #[arg(short = 'g', long, conflicts_with = "input")]
    call_graph: bool,

    /// Draw this many of the slowest requests, each as a waterfall of its causes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    slowest: Option<u32>,
}

impl TimelineArgs {
    pub(super) fn resolve(self) -> TimelineOptions {
        let mut options = TimelineOptions::default();
        (options.format, options.lanes, options.names) = (self.picture, self.top, self.filter);
        (options.has_stacks, options.slowest) = (self.call_graph, self.slowest);
        options
    }
}

/// Watch processes and threads live, on a full screen
///
/// Each row has a bar that shows where its threads' wall time went in the last interval, and its
/// p99 run delay. Enter on a process lists its threads. Enter on a thread shows its top waits. Below
/// them is the latency of the busiest listening addresses. A launched command's output is thrown away.
#[derive(Debug, Args)]
#[command(after_long_help = "\
Keys:
  Up, Down, PgUp, PgDn, Home, End   move         s   sort by the next column
  Enter, Right; Esc, Left           open; close  /   filter by name
  Space or p                        pause        q   quit

Examples:
  prof watch
  prof watch -g -p 1234     with a stack for each of a thread's top waits")]
pub(super) struct WatchArgs {
    /// Take the stacks of waits longer than a millisecond
    #[arg(short = 'g', long)]
    pub(super) call_graph: bool,

    /// Leave out the latency of listening addresses, which costs a little for each request
    #[arg(long)]
    pub(super) no_requests: bool,
}

/// Check what works with this kernel and these privileges, and say how to fix what does not
#[derive(Debug, Args)]
#[command(after_long_help = "\
It opens each backend and feature in turn, and traces no process. The exit status is 1 if no
backend works.

Example:
  prof doctor")]
pub(super) struct DoctorArgs {
    /// Take the running kernel's types from this file, for a kernel that was built without BTF
    #[arg(long, value_name = "FILE")]
    pub(super) btf: Option<PathBuf>,

    /// The format of the report
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}

/// Print a shell's completions, or write the manual pages
#[derive(Debug, Args)]
#[command(after_long_help = "\
Examples:
  prof generate bash
  prof generate man pages")]
pub(crate) struct GenerateArgs {
    /// The shell to print completions for, or `man`
    #[arg(value_parser = ["bash", "fish", "zsh", "man"])]
    pub(crate) what: String,

    /// The folder to write the manual pages to
    #[arg(required_if_eq("what", "man"))]
    pub(crate) folder: Option<PathBuf>,
}

/// List profilers and events. With a pattern, also list the events' fields
#[derive(Debug, Args)]
#[command(after_long_help = "\
Examples:
  prof list               every name
  prof list task-state    a profiler, its events and their fields
  prof list 'sched:*'     the scheduler's tracepoints, with their fields")]
pub(super) struct ListArgs {
    /// A glob, or some text that names must contain
    pub(super) pattern: Option<String>,
}

/// List the plugins that are loaded, and those that were refused
#[derive(Debug, Args)]
#[command(after_long_help = "\
prof loads each --plugin, then every .so in the folders of PROF_PLUGIN_PATH,
/usr/local/lib/prof/plugins and /usr/lib/prof/plugins.

Example:
  prof plugins")]
pub(super) struct PluginsArgs {
    /// The format of the list
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
}
