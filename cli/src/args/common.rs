//! The options that every profiler has.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum, value_parser};
use prof_core::{CpuSet, Nanos};
use prof_output::{Format, Timestamps};
use prof_sources::Settings;

use super::values;

const MAX_PAGES: i64 = 65_536;

// A doc comment here would replace each profiler's own help.
#[derive(Args, Debug)]
pub(super) struct Common {
    /// Run this command, and follow it and its descendants until all have exited. With -p, -t or --cgroups it only sets the run's length, as in `-- sleep 10`
    #[arg(trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,

    /// Attach to these processes, and follow the threads and children that they start later
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..), help_heading = "Scope")]
    pub(super) pids: Vec<u32>,

    /// Attach to these threads only
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u32).range(1..), help_heading = "Scope")]
    pub(super) tids: Vec<u32>,

    /// With -p, leave child processes out
    #[arg(long, requires = "pids", conflicts_with = "cgroups", help_heading = "Scope")]
    pub(super) no_children: bool,

    /// Count only what happens on these CPUs, as in 0,2-3
    #[arg(short = 'C', long, help_heading = "Scope")]
    pub(super) cpus: Option<CpuSet>,

    /// Watch the threads in these cgroups and in the cgroups below them
    #[arg(long, value_name = "PATHS", value_delimiter = ',', conflicts_with_all = ["pids", "tids"], help_heading = "Scope")]
    pub(super) cgroups: Vec<PathBuf>,

    /// Read a recording, a perf.data, a trace.dat or trace text instead of the kernel; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "cgroups", "backend"], help_heading = "Scope")]
    pub(super) input: Option<PathBuf>,

    /// Convert a trace's cycles to time at this frequency, such as 2400000000 or 2.4GHz
    #[arg(long, value_name = "HZ", requires = "input", value_parser = values::hertz, help_heading = "Scope")]
    pub(super) clock_hz: Option<u64>,

    /// Begin this long after the file's start (a bare number is seconds)
    #[arg(id = "prof-from", long = "prof-from", value_name = "TIME", requires = "input", value_parser = values::offset, help_heading = "Scope")]
    pub(super) from: Option<Nanos>,

    /// End this long after the file's start
    #[arg(id = "prof-to", long = "prof-to", value_name = "TIME", requires = "input", value_parser = values::offset, help_heading = "Scope")]
    pub(super) to: Option<Nanos>,

    /// Report this often, not just at the end (a bare number is milliseconds)
    #[arg(short, long, value_name = "TIME", value_parser = values::interval, help_heading = "Run")]
    pub(super) interval: Option<Nanos>,

    /// Stop after this long (a bare number is seconds)
    #[arg(short, long, value_name = "TIME", value_parser = values::duration, help_heading = "Run")]
    pub(super) duration: Option<Nanos>,

    /// Stop after this many events
    #[arg(short = 'N', long = "exit-N", value_name = "COUNT", value_parser = value_parser!(u64).range(1..), help_heading = "Run")]
    pub(super) event_limit: Option<u64>,

    /// Stop once a CPU has more than this many events in a second
    #[arg(
        id = "prof-sampling-limit",
        long = "prof-sampling-limit",
        value_name = "COUNT",
        help_heading = "Run"
    )]
    pub(super) rate_limit: Option<u64>,

    /// Apply --sampling-limit only to these CPUs, and say at the end what their highest rate was
    #[arg(
        id = "prof-perfeval-cpus",
        long = "prof-perfeval-cpus",
        value_name = "CPUS",
        help_heading = "Run"
    )]
    pub(super) rated_cpus: Option<CpuSet>,

    /// Read the commands stop, start, reset and report from this named pipe. prof creates it if it is missing
    #[arg(long, value_name = "FIFO", conflicts_with = "input", help_heading = "Run")]
    pub(super) control: Option<PathBuf>,

    /// Under sudo, run the command as the user who called sudo
    #[arg(long, requires = "command", help_heading = "Run")]
    pub(super) as_user: bool,

    /// Serve /metrics on this loopback port, or on ADDRESS:PORT. Reports are then printed only with -i
    #[arg(long, value_name = "ADDR", conflicts_with = "input", value_parser = values::address, help_heading = "Output")]
    pub(super) prometheus: Option<SocketAddr>,

    /// Label the metrics by thread name or by cgroup. This implies --perins
    #[arg(long, value_enum, requires = "prometheus", help_heading = "Output")]
    pub(super) by: Option<By>,

    /// Write the report to this file
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub(super) output: Option<PathBuf>,

    /// The format of the report
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    pub(super) format: Format,

    /// Also draw each distribution as a histogram
    #[arg(id = "prof-histogram", long = "prof-histogram", help_heading = "Output")]
    pub(super) histogram: bool,

    /// How text shows times
    #[arg(long, value_enum, value_name = "FORM", default_value_t, help_heading = "Output")]
    pub(super) timestamp: Timestamps,

    /// The same as --timestamp monotonic
    #[arg(long, conflicts_with = "timestamp", help_heading = "Output")]
    pub(super) monotonic: bool,

    /// Show times in text as readings of the processor's time-stamp counter
    #[arg(id = "prof-tsc", long = "prof-tsc", conflicts_with_all = ["timestamp", "input"], help_heading = "Output")]
    pub(super) tsc: bool,

    /// Add this to each monotonic or --tsc time in text. It may be negative, or in hexadecimal
    #[arg(id = "prof-clock-offset", long = "prof-clock-offset", value_name = "NUMBER", allow_hyphen_values = true, value_parser = values::wrapping_number, conflicts_with = "timestamp", help_heading = "Output")]
    pub(super) clock_offset: Option<u64>,

    /// Say which backend is used and why, and print the engine's counters at the end. -vv adds a debug log, and -vvv logs every round
    #[arg(short, long, action = ArgAction::Count, help_heading = "Output")]
    pub(super) verbose: u8,

    /// Where the scheduler's events come from
    #[arg(long, value_enum, default_value_t, help_heading = "Kernel")]
    pub(super) backend: BackendChoice,

    /// Take the running kernel's types from this file, for a kernel that was built without BTF
    #[arg(
        id = "prof-btf",
        long = "prof-btf",
        value_name = "FILE",
        conflicts_with = "input",
        help_heading = "Kernel"
    )]
    pub(super) btf: Option<PathBuf>,

    /// Buffer size for each CPU, rounded up to a power of two
    #[arg(short = 'm', long, value_name = "PAGES", value_parser = value_parser!(u32).range(1..=MAX_PAGES), help_heading = "Kernel")]
    pub(super) mmap_pages: Option<u32>,

    /// Read a buffer early once it is this full
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(0..=100), default_value_t = Settings::default().wake_percent, help_heading = "Kernel")]
    pub(super) watermark: u8,

    /// Accepted for compatibility with perf-prof. It does nothing, because events are always ordered
    #[arg(long, help_heading = "Compatibility")]
    order: bool,

    /// Accepted for compatibility with perf-prof. It does nothing, because children are followed without ptrace
    #[arg(long, help_heading = "Compatibility")]
    ptrace: bool,

    /// Accepted for compatibility with perf-prof. It does nothing, because children are always followed
    #[arg(long, help_heading = "Compatibility")]
    inherit: bool,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(super) enum BackendChoice {
    /// The first of the others that works
    #[default]
    Auto,
    /// BPF programs, which cost the least
    Bpf,
    /// Tracepoints through perf_event_open
    Perf,
    /// The kernel's switch records for your own processes. They need no root, but have no wakeups
    Switch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum By {
    /// The thread's name
    Comm,
    /// Its process's cgroup
    Cgroup,
}
